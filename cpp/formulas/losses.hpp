// Each loss gives one cell's loss and its derivative from the same expression.
// z is the network's output, y the target and `knob` the loss's own setting.
#pragma once

#include "formulas/activations.hpp"

namespace fastmlp {

template <class V>
struct Penalised {
  V loss, gradient;
};

struct SquaredError {
  static constexpr const char* name = "squared_error";
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V) {
    return {(z - y) * (z - y), V(2) * (z - y)};
  }
};

struct Quantile {
  static constexpr const char* name = "quantile";
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V level) {
    const V gradient = select(z > y, V(1) - level, select(z < y, -level, V(0)));
    return {gradient * (z - y), gradient};
  }
};

struct AbsoluteError {
  static constexpr const char* name = "absolute_error";
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V) {
    return {abs(z - y), V(2) * Quantile::at(z, y, V(0.5)).gradient};
  }
};

struct Huber {
  static constexpr const char* name = "huber";
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V delta) {
    const V clipped = no_more_than(no_less_than(z - y, -delta), delta);
    return {clipped * (z - y - V(0.5) * clipped), clipped};
  }
};

// z is the logit.
struct BinaryCrossEntropy {
  static constexpr const char* name = "binary_cross_entropy";
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V smoothing) {
    const V target = mul_add(smoothing, V(0.5) - y, y);
    // softplus(z) - z·target, arranged so that nothing cancels at large |z|.
    const auto tail = Softplus::at(-abs(z));
    const V excess = select(z > V(0), V(1) - target, -target);
    return {mul_add(z, excess, tail.value), excess + select(z > V(0), -tail.slope, tail.slope)};
  }
};

// z is the logarithm of the rate. The term log(y!) is left out.
struct Poisson {
  static constexpr const char* name = "poisson";
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V) {
    const V rate = exponential(z);
    return {rate - y * z, rate - y};
  }
};

// Cross-entropy and the Gaussian likelihood couple a row's cells, so each is an operation.
using CellLosses =
    TypeList<SquaredError, AbsoluteError, Huber, Quantile, BinaryCrossEntropy, Poisson>;

}  // namespace fastmlp
