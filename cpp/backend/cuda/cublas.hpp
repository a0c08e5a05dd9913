#pragma once

#include "backend/gemm.hpp"

namespace fastmlp::cuda {

// Throws if cuBLAS cannot be found.
void load_cublas();

// Issues c = a · b, or c += a · b. What follows the product is left to the caller.
template <class T>
void cublas_gemm(const Gemm<T>& product);

}  // namespace fastmlp::cuda
