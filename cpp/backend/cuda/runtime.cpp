#include "backend/cuda/runtime.hpp"

#include <cstdio>
#include <string>
#include <utility>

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

void report(cudaError_t status, const char* doing) noexcept {
  if (status == cudaSuccess || status == cudaErrorCudartUnloading) return;
  std::fprintf(stderr, "fastmlp: CUDA failed (%s: %s)\n", doing, cudaGetErrorString(status));
}

cudaStream_t stream() {
  // Kept in a plain variable too, for buffers that are released after `owner` as the thread ends.
  thread_local cudaStream_t current = nullptr;
  thread_local struct Owner {
    Owner() {
      check(cudaStreamCreateWithFlags(&current, cudaStreamNonBlocking), "creating a stream");
    }
    ~Owner() { report(cudaStreamDestroy(std::exchange(current, nullptr)), "releasing a stream"); }
  } owner;
  return current;
}

namespace {

int current_gpu() {
  int count = 0, ordinal = 0;
  check(cudaGetDeviceCount(&count), "looking for a GPU");
  check(cudaGetDevice(&ordinal), "looking for a GPU");
  return ordinal;
}

class Gpu final : public Device {
 public:
  // A pool of our own keeps freed memory for the next call, and leaves the default pool alone.
  Gpu() : Device(false) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = gpu_ordinal();
    check(cudaMemPoolCreate(&pool_, &properties), "creating a memory pool");
    std::uint64_t kept_bytes = 1 << 30;
    check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept_bytes),
          "creating a memory pool");
  }

  void* allocate(std::size_t bytes, Access access) override {
    if (current_gpu() != gpu_ordinal()) {
      throw std::runtime_error("fastmlp runs on GPU " + std::to_string(gpu_ordinal()) +
                               ", and another is current");
    }
    void* memory = nullptr;
    check(access == device_only ? cudaMallocFromPoolAsync(&memory, bytes, pool_, stream())
          : access == host_too  ? cudaMallocManaged(&memory, bytes)
                                : cudaMalloc(&memory, bytes),
          "allocating");
    return memory;
  }

  void release(void* memory, std::size_t, Access access) noexcept override {
    if (access == device_only) return report(cudaFreeAsync(memory, stream()), "freeing");
    report(cudaFree(memory), "freeing");  // which waits for whatever may still be using it
  }

  void copy(void* to, const void* from, std::size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "copying");
    finish();
  }

  void clear(void* memory, std::size_t bytes) override {
    check(cudaMemsetAsync(memory, 0, bytes, stream()), "clearing memory");
  }

  void finish() override { check(cudaStreamSynchronize(stream()), "running kernels"); }

 private:
  cudaMemPool_t pool_;
};

}  // namespace
}  // namespace cuda

const char* cuda_build() { return FASTMLP_CUDA_BUILD; }

int gpu_ordinal() {
  static const int ordinal = cuda::current_gpu();
  return ordinal;
}

// Never destroyed, because threads release their scratch memory as they exit.
Device& cuda_device() {
  static Device& device = *new cuda::Gpu;
  return device;
}

void wait_for_default_stream() {
  cuda::check(cudaStreamSynchronize(cudaStreamLegacy), "waiting for an input");
}

}  // namespace fastmlp
