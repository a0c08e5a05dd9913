// A stand-in for the CUDA runtime, so that the back end's own source runs without a GPU. It is
// strict where a real one is unforgiving:
//
// - Work is queued, and runs only when something waits for it.
// - The host faults if it touches device memory, which starts out full of NaNs.
// - The threads of a warp run apart, and meet only in shuffles and barriers.
// - Allocating, freeing or waiting during a capture is an error.
//
// SIMULATED_GPU=no_driver or no_device gives that failure. Device memory is limited to 1 GiB.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>

#define FASTMLP_WARP 4  // each thread is a fiber, and 32 would be slow
#define __global__
#define __device__

enum cudaError_t {
  cudaSuccess,
  cudaErrorMemoryAllocation,
  cudaErrorCudartUnloading,
  cudaErrorStubLibrary,
  cudaErrorInsufficientDriver,
  cudaErrorNoDevice,
  cudaErrorInvalidValue,
  cudaErrorStreamCaptureUnsupported,
  cudaErrorUnknown
};
enum { cudaStreamNonBlocking, cudaStreamCaptureModeThreadLocal, cudaMemcpyDefault };
enum { cudaMemAllocationTypePinned, cudaMemLocationTypeDevice, cudaMemPoolAttrReleaseThreshold };

using cudaStream_t = struct SimulatedStream*;
using cudaGraph_t = struct SimulatedGraph*;
using cudaGraphExec_t = SimulatedGraph*;
using cudaMemPool_t = void*;
inline constexpr cudaStream_t cudaStreamLegacy = nullptr;

struct dim3 {
  unsigned x;
  constexpr dim3(unsigned count = 0) : x(count) {}
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  cudaStream_t stream;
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
cudaError_t cudaStreamCreateWithFlags(cudaStream_t*, unsigned);
cudaError_t cudaStreamDestroy(cudaStream_t);
cudaError_t cudaStreamSynchronize(cudaStream_t);
cudaError_t cudaMemPoolCreate(cudaMemPool_t*, const cudaMemPoolProps*);
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void*);
cudaError_t cudaMalloc(void**, std::size_t);
cudaError_t cudaMallocManaged(void**, std::size_t);
cudaError_t cudaMallocFromPoolAsync(void**, std::size_t, cudaMemPool_t, cudaStream_t);
cudaError_t cudaFree(void*);
cudaError_t cudaFreeAsync(void*, cudaStream_t);
cudaError_t cudaMemcpyAsync(void*, const void*, std::size_t, int, cudaStream_t);
cudaError_t cudaMemsetAsync(void*, int, std::size_t, cudaStream_t);
cudaError_t cudaStreamBeginCapture(cudaStream_t, int);
cudaError_t cudaStreamEndCapture(cudaStream_t, cudaGraph_t*);
cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t*, cudaGraph_t, unsigned long long);
cudaError_t cudaGraphLaunch(cudaGraphExec_t, cudaStream_t);
cudaError_t cudaGraphDestroy(cudaGraph_t);
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t);

namespace simulated {

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);
bool is_device_memory(const void* address);
void run_grid(dim3 grid, dim3 block, const std::function<void()>& thread);
// Every thread of the warp offers a value, and gets that of the thread `lane ^ step`.
double exchange(double value, int step);

}  // namespace simulated

// Only one kernel runs at a time.
extern dim3 blockIdx, threadIdx;

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
  if (config->gridDim.x == 0) return cudaErrorInvalidValue;
  return simulated::enqueue(config->stream, [=, shape = *config] {
    simulated::run_grid(shape.gridDim, shape.blockDim, [&] { kernel(arguments...); });
  });
}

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
