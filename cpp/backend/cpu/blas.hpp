#pragma once

#include <string>

#include "backend/product.hpp"

namespace fastmlp {

// c = a · b, or c += a · b, on the calling thread. What follows the product is left to the caller.
template <class T>
void blas_multiply(const Product<T>& product);

std::string blas_description();

}  // namespace fastmlp
