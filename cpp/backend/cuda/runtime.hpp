// Checked calls into the CUDA runtime.
#pragma once

#include <cuda_runtime.h>

namespace fastmlp::cuda {

// Throws OutOfDeviceMemory or std::runtime_error, naming what was being done.
void check(cudaError_t status, const char* doing);

// A child that was forked after CUDA's first use has its parent's handles, which are void there.
bool is_forked();

// Makes a GPU current for a scope. Other libraries then find the one that they left.
class OnGpu {
 public:
  explicit OnGpu(int ordinal);
  ~OnGpu();
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

 private:
  int ordinal_, previous_;
};

}  // namespace fastmlp::cuda
