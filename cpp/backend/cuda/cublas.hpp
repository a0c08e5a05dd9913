#pragma once

#include "backend/cuda/cublas_api.hpp"
#include "backend/gemm.hpp"

namespace fastmlp::cuda {

// Throws if cuBLAS cannot be found.
void load_cublas();

// A handle of cuBLAS on one stream of the current GPU. It is never destroyed.
class Cublas {
 public:
  explicit Cublas(cudaStream_t stream);

  // Issues c = a · b, or c += a · b. What follows the product is left to the caller. With
  // `rounded`, the data of a and b are bfloat16.
  template <class T>
  void gemm(const Gemm<T>& product, bool rounded) const;

 private:
  cublas::Handle handle_;
};

}  // namespace fastmlp::cuda
