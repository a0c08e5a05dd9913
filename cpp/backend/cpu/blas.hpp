#pragma once

#include <string>

#include "backend/gemm.hpp"

namespace fastmlp {

// c = a · b, or c += a · b, on the calling thread. What follows the product is left to the caller.
template <class T>
void blas_gemm(const Gemm<T>& product);

std::string blas_description();

}  // namespace fastmlp
