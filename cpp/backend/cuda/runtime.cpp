#include "backend/cuda/runtime.hpp"

#include <pthread.h>

#include <string>

#include "backend/cuda/cuda_backend.hpp"
#include "base/errors.hpp"

namespace fastmlp {
namespace cuda {

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) return;
  (void)cudaGetLastError();  // or the next library to ask would take it for its own
  const std::string detail =
      std::string(" (").append(doing).append(": ").append(cudaGetErrorString(status)).append(")");
  switch (status) {
    case cudaErrorMemoryAllocation:
      throw OutOfDeviceMemory(
          "the GPU is out of memory: use smaller batches, or pass the data in chunks" + detail);
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
      throw std::runtime_error("no NVIDIA driver is installed, or it is too old for this build" +
                               detail);
    case cudaErrorNoDevice:
      throw std::runtime_error("the NVIDIA driver finds no GPU; see CUDA_VISIBLE_DEVICES" + detail);
    default:
      throw std::runtime_error("CUDA failed" + detail);
  }
}

bool is_forked() {
  static bool forked = [] {
    pthread_atfork(nullptr, nullptr, [] { forked = true; });
    return false;
  }();
  return forked;
}

namespace {

int current_gpu() {
  if (is_forked()) {
    throw std::runtime_error(
        "CUDA cannot be used in a forked child: start processes with 'spawn', or move the network "
        "to the CPU first");
  }
  int ordinal = 0;
  check(cudaGetDevice(&ordinal), "looking for a GPU");
  return ordinal;
}

}  // namespace

OnGpu::OnGpu(int ordinal) : ordinal_(ordinal), previous_(current_gpu()) {
  if (previous_ != ordinal_) check(cudaSetDevice(ordinal_), "choosing a GPU");
}

OnGpu::~OnGpu() {
  if (previous_ != ordinal_) (void)cudaSetDevice(previous_);
}

}  // namespace cuda

const char* cuda_build() { return FASTMLP_CUDA_BUILD; }

int default_gpu() {
  static const int ordinal = cuda::current_gpu();
  return ordinal;
}

void wait_for_default_stream(int ordinal) {
  const cuda::OnGpu current(ordinal);
  cuda::check(cudaStreamSynchronize(cudaStreamLegacy), "waiting for an input");
}

}  // namespace fastmlp
