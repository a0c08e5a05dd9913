// A stand-in for the CUDA runtime, so that the back end's own source runs without a GPU. It is
// strict where a real one is unforgiving:
//
// - Work is queued, and runs only when something waits for it.
// - The host faults if it touches device memory, which starts out full of NaNs.
// - Threads run apart, and meet only in shuffles and barriers. Blocks run last to first.
// - There are two GPUs. A stream, a pool and a handle of cuBLAS work only while theirs is current.
// - There is no managed memory, no capture of graphs, and nothing that synchronises a whole GPU.
//
// SIMULATED_GPU=no_driver or no_device gives that failure. Device memory is limited to 1 GiB.
// Tests read what has happened through `simulated_counts`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

// Each thread is a fiber, and many would be slow.
#define FASTMLP_WARP 4
#define FASTMLP_WARPS 4

#define __global__
#define __device__
#define __grid_constant__
#define __launch_bounds__(...)
#define __forceinline__ inline
#define __shared__ static  // blocks run one at a time between the grid's barriers

enum cudaError_t {
  cudaSuccess,
  cudaErrorMemoryAllocation,
  cudaErrorCudartUnloading,
  cudaErrorStubLibrary,
  cudaErrorInsufficientDriver,
  cudaErrorNoDevice,
  cudaErrorInvalidValue,
  cudaErrorUnknown
};
enum { cudaStreamNonBlocking, cudaMemcpyDefault };
enum { cudaMemAllocationTypePinned, cudaMemLocationTypeDevice, cudaMemPoolAttrReleaseThreshold };
enum { cudaDevAttrMultiProcessorCount, cudaDevAttrComputeCapabilityMajor };

using cudaStream_t = struct SimulatedStream*;
using cudaMemPool_t = int;
inline constexpr cudaStream_t cudaStreamLegacy = nullptr;

struct dim3 {
  unsigned x;
  constexpr dim3(unsigned count = 0) : x(count) {}
};
struct cudaMemPoolProps {
  int allocType;
  struct {
    int type, id;
  } location;
};

cudaError_t cudaGetLastError();
const char* cudaGetErrorString(cudaError_t);
cudaError_t cudaGetDeviceCount(int*);
cudaError_t cudaGetDevice(int*);
cudaError_t cudaSetDevice(int);
cudaError_t cudaDeviceGetAttribute(int*, int, int);
cudaError_t cudaStreamCreateWithFlags(cudaStream_t*, unsigned);
cudaError_t cudaStreamSynchronize(cudaStream_t);
cudaError_t cudaMemPoolCreate(cudaMemPool_t*, const cudaMemPoolProps*);
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void*);
cudaError_t cudaMalloc(void**, std::size_t);
cudaError_t cudaMallocFromPoolAsync(void**, std::size_t, cudaMemPool_t, cudaStream_t);
cudaError_t cudaFree(void*);
cudaError_t cudaFreeAsync(void*, cudaStream_t);
cudaError_t cudaMemcpyAsync(void*, const void*, std::size_t, int, cudaStream_t);
cudaError_t cudaMemsetAsync(void*, int, std::size_t, cudaStream_t);

namespace simulated {

inline constexpr int kMultiprocessors = 3;

struct Counts {
  std::int64_t launches[2];  // on each GPU, cuBLAS's included
  std::int64_t uploaded_bytes, downloaded_bytes, waits;
  std::int64_t cublas_handles, bfloat16_products;
};
void count(std::int64_t Counts::* what, std::int64_t amount = 1);

enum Meeting { of_warp, of_block, of_grid, at_end };

// Counts as a launch.
cudaError_t launch(cudaStream_t stream, std::function<void()> work);
// Of the current GPU.
bool is_device_memory(const void* address);
void run_grid(dim3 grid, const std::function<void()>& thread);
void meet(Meeting meeting);
// Every thread of the warp offers a value, and gets that of the thread `lane ^ step`.
double exchange(double value, int step);

}  // namespace simulated

// Only one kernel runs at a time.
extern dim3 gridDim, blockIdx, threadIdx;

template <class Kernel>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int, std::size_t) {
  return *blocks = 1, cudaSuccess;
}

template <class Parameter>
cudaError_t cudaLaunchCooperativeKernel(void (*kernel)(Parameter), dim3 grid, dim3 block,
                                        void** arguments, std::size_t, cudaStream_t stream) {
  if (grid.x == 0 || grid.x > simulated::kMultiprocessors ||
      block.x != FASTMLP_WARP * FASTMLP_WARPS)
    return cudaErrorInvalidValue;
  return simulated::launch(stream, [=, argument = *static_cast<Parameter*>(*arguments)] {
    simulated::run_grid(grid, [&] { kernel(argument); });
  });
}

using std::min;

inline void __syncthreads() { simulated::meet(simulated::of_block); }

template <class T>
T __shfl_xor_sync(unsigned, T value, int step) {
  return static_cast<T>(simulated::exchange(value, step));
}

inline void __syncwarp() { simulated::exchange(0, 0); }

inline void atomicMin(unsigned long long* slot, unsigned long long value) {
  unsigned long long old;
  std::memcpy(&old, slot, sizeof old);
  if (value < old) std::memcpy(slot, &value, sizeof value);
}
