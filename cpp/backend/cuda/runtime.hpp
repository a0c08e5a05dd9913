// Checked calls into the CUDA runtime, and this thread's stream.
#pragma once

#include <cuda_runtime.h>

#include <memory>

namespace fastmlp::cuda {

// Throws OutOfDeviceMemory or std::runtime_error, naming what was being done.
void check(cudaError_t status, const char* doing);

// For destructors, which cannot throw: prints the error.
void report(cudaError_t status, const char* doing) noexcept;

// Each thread has its own, which does not wait for other libraries' default stream.
cudaStream_t stream();

// Owns a handle that `Destroy` destroys.
template <class Handle, cudaError_t (*Destroy)(Handle)>
struct Destroyer {
  void operator()(Handle handle) const { report(Destroy(handle), "releasing a handle"); }
};

template <class Handle, cudaError_t (*Destroy)(Handle)>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle, Destroy>>;

}  // namespace fastmlp::cuda
