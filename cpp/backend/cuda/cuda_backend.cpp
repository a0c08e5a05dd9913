#include "backend/cuda/cuda_backend.hpp"

#include <stdexcept>

#include "backend/cuda/cublas.hpp"
#include "backend/cuda/kernels.hpp"
#include "backend/cuda/runtime.hpp"

namespace fastmlp {
namespace cuda {
namespace {

// None of these was measured on a GPU. A recorded step cannot be interrupted, so none is "long".
constexpr Tuning kTuning{.whole_batches = true,
                         .loss_group_rows = 1,
                         .strip_length = 256,
                         .with_large_weights = {512 << 20, kRowAlignment, 1 << 16},
                         .update_cost = 32,
                         .slice_cost = 3e11,
                         .long_block_cost = 1e300};

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using Replay = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

// In thread-local mode, other threads may go on allocating while this one records.
Replay record(FunctionRef<void()> step) {
  cudaGraph_t recorded = nullptr;
  check(cudaStreamBeginCapture(stream(), cudaStreamCaptureModeThreadLocal), "recording a step");
  try {
    step();
  } catch (...) {  // the stream is of no use until its capture has ended
    report(cudaStreamEndCapture(stream(), &recorded), "abandoning a recording");
    const Graph discarded(recorded);
    throw;
  }
  check(cudaStreamEndCapture(stream(), &recorded), "recording a step");
  const Graph graph(recorded);
  cudaGraphExec_t replay = nullptr;
  check(cudaGraphInstantiateWithFlags(&replay, recorded, 0), "preparing a recorded step");
  return Replay(replay);
}

template <class T>
class CudaBackend final : public Backend<T> {
 public:
  CudaBackend() : Backend<T>(cuda_device(), kTuning) { load_cublas(); }

  void gemm(const Gemm<T>& product) override {
    cublas_gemm(product);
    this->apply_epilogue(product);
  }

  void require(Precision precision) const override {
    if (precision == Precision::full) return;
    throw std::invalid_argument("the CUDA back end has no bfloat16 or int8 products: use the CPU");
  }

  void for_blocks(Index count, double, FunctionRef<void(Index)> fn) override {
    for (Index i = 0; i < count; ++i) fn(i);
  }

  int parallelism(double) const override { return 1; }

  // The first step runs as it is, because it may allocate, which a recording must not.
  void repeat(Index times, FunctionRef<void()> step) override {
    constexpr Index kFewestWorthRecording = 4;
    if (times < kFewestWorthRecording) return for_blocks(times, 0, [&](Index) { step(); });
    step();
    const Replay replay = record(step);
    for (Index i = 1; i < times; ++i)
      check(cudaGraphLaunch(replay.get(), stream()), "replaying a step");
    this->device.finish();
  }

 private:
  void launch(int kind, const void* operation, Work work) override {
    cuda::launch<T>(kind, operation, work.items);
  }
};

}  // namespace
}  // namespace cuda

template <class T>
Backend<T>& cuda_backend() {
  static Backend<T>& backend = *new cuda::CudaBackend<T>;
  return backend;
}

template Backend<float>& cuda_backend();
template Backend<double>& cuda_backend();

}  // namespace fastmlp
