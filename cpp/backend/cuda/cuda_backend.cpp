#include "backend/cuda/cuda_backend.hpp"

#include <cstring>
#include <map>
#include <stdexcept>

#include "backend/cuda/gpu.hpp"
#include "backend/cuda/operations.hpp"
#include "backend/cuda/tasks.hpp"
#include "backend/memory.hpp"

namespace fastmlp {
namespace cuda {
namespace {

// A launch cannot be interrupted, so no block is "long".
constexpr Tuning kTuning{.whole_batches = true,
                         .loss_group_rows = 1,
                         .strip_length = 64,
                         .column_run_rows = 16,
                         .with_large_weights = {512 << 20, kRowAlignment, 1 << 16},
                         .update_cost = 32,
                         .slice_cost = 1e11,
                         .long_block_cost = 1e300};

// The fewest rows in a part of a sum: for a warp that walks them, and for a group of a product.
constexpr Index kLeastPartRows = 32, kLeastGroupRows = 32;

template <class T>
class CudaBackend final : public Backend<T> {
 public:
  explicit CudaBackend(Gpu& gpu) : Backend<T>(gpu, kTuning), gpu_(gpu) { load_cublas(); }

  void gemm(const Gemm<T>& whole) override {
    if (whole.c.rows == 0) return;
    Gemm<T> p = whole;
    const bool drops = p.activation.dropout.rate > 0;
    if (drops) p.activation = {};
    const Route route = route_for(p);
    if (route == Route::cublas) {
      call_cublas(p);
      p.accumulate = false;
    }
    if (route != Route::cublas || p.bias || p.activation_gradient.values ||
        !p.activation.is_identity()) {
      run_tiles(p, route);
    }
    if (drops) this->run(Activate<T>{p.c, p.c, whole.activation});
  }

  void require(Precision precision) const override {
    if (precision == Precision::full || (precision == Precision::bfloat16 && kIsSingle<T>)) return;
    throw std::invalid_argument(
        "the CUDA back end has no int8 products, and bfloat16 needs float32 parameters");
  }

  void for_blocks(Index count, double, FunctionRef<void(Index)> fn) override {
    gpu_.queue().branch(count, fn);
  }

  void alongside(FunctionRef<void()> first, FunctionRef<void()> second) override {
    gpu_.queue().branch(2, [&](Index i) { i == 0 ? first() : second(); });
  }

  int parallelism(double) const override { return 1; }

  void repeat(Index times, FunctionRef<void()> step) override { gpu_.queue().repeat(times, step); }

 private:
  void launch(int kind, const void* address, Work) override {
    Operations<T>::visit(kind, address, [&](const auto& operation) { enqueue(operation); });
  }

  template <class Operation>
  void enqueue(const Operation& operation) {
    const Work work = operation.work();
    Task task = task_for(work);
    task.kind = GpuOperations<T>::template index_of<Operation>;
    store(operation, task);
    if constexpr (requires { operation.sum; }) {
      add_sum(task, operation.sum, kLeastPartRows);
    } else {
      gpu_.queue().add(kernel<T>(), task, work.are);
    }
  }

  void run_tiles(const Gemm<T>& p, Route route) {
    Task task;
    const TiledProduct<T> product = tile(p, route, task);
    store(product, task);
    if (route != Route::by_tiles)
      return gpu_.queue().add(kernel<T>(), task, work_by_rows(p.c, 0).are);
    if (p.transposed != p.left) return gpu_.queue().add(kernel<T>(), task, {});
    add_sum(task, {{0, p.depth()}, p.c, p.accumulate}, kLeastGroupRows << product.log_groups);
  }

  void add_sum(Task task, const RowSum<T>& sum, Index least_rows) {
    const Index cells = sum.total.rows * sum.total.stride;
    const Index parts = cut_into_parts(task, sum.rows.size(), least_rows, cells * Index{sizeof(T)});
    const auto totals = Buffer<T>::uninitialised(gpu_, parts > 1 ? parts * cells : 0);
    task.part_totals = totals.data();
    gpu_.queue().add(kernel<T>(), task, {});
    if (parts > 1) enqueue(SumParts<T>{totals.data(), parts, sum.total, sum.accumulate});
  }

  void call_cublas(Gemm<T> p) {
    const bool rounded = p.precision == Precision::bfloat16 && gpu_.has_bfloat16();
    Buffer<Quad<std::uint16_t>> copies[2];
    for_blocks(rounded ? 2 : 0, 0, [&](Index i) {
      Matrix<const T>& factor = i == 0 ? p.a : p.b;
      copies[i] = Buffer<Quad<std::uint16_t>>::uninitialised(gpu_, factor.rows * factor.stride / 4);
      enqueue(RoundToBfloat16{reinterpret_cast<const Quad<float>*>(factor.data), copies[i].data(),
                              copies[i].size()});
      factor.data = reinterpret_cast<const T*>(copies[i].data());
    });
    gpu_.queue().add([p, rounded](Cublas& cublas) { cublas.gemm(p, rounded); });
  }

  template <class Operation>
  static void store(const Operation& operation, Task& task) {
    static_assert(sizeof operation <= sizeof task.operation);
    std::memcpy(task.operation, &operation, sizeof operation);
  }

  Gpu& gpu_;
};

}  // namespace
}  // namespace cuda

template <class T>
Backend<T>& cuda_backend(int ordinal) {
  static std::mutex mutex;
  static auto& backends = *new std::map<int, cuda::CudaBackend<T>>;
  cuda::Gpu& gpu = cuda::Gpu::numbered(ordinal);
  const std::lock_guard lock(mutex);
  return backends.try_emplace(ordinal, gpu).first->second;
}

template Backend<float>& cuda_backend(int);
template Backend<double>& cuda_backend(int);

}  // namespace fastmlp
