#pragma once

#include "backend/operations/activate.hpp"
#include "backend/precision.hpp"

namespace fastmlp {

// c = a · b and what follows it. At most one of `activation` and `activation gradient` is set.
template <class T>
struct Gemm {
  enum Transposed { neither, left, right };

  Matrix<const T> a, b;  // as stored
  Matrix<T> c;
  Transposed transposed = neither;
  bool accumulate = false;  // add to c; only with a transposed a
  // What a and b are rounded to, if the device gains by it. int8 needs `packed`.
  Precision precision = Precision::full;
  const T* bias = nullptr;
  Activation<T> activation = {};
  ActivationGradient<T> activation_gradient = {};
  // In a layer's product: rows of the whole batch, of which c holds a block. A choice that changes
  // the rounding goes by this, so that results do not depend on how the batch was cut.
  Index batch_rows = 0;
  const PackedFactor* packed = nullptr;  // b at that precision, if b is not transposed

  FASTMLP_INLINE bool fuses_relu() const {
    return activation.kind == kRelu && !activation.derivative;
  }
  FASTMLP_INLINE Index depth() const { return transposed == left ? a.rows : a.cols; }
};

}  // namespace fastmlp
