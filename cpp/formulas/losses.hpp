// Each loss gives one cell's loss and its derivative from the same expression.
// z is the network's output and y the target. The third argument is the loss's `setting`.
#pragma once

#include <limits>

#include "formulas/activations.hpp"

namespace fastmlp {

template <class V>
struct Penalised {
  V loss, gradient;
};

// What a loss has unless it says otherwise: no setting, and any finite target.
struct PlainLoss {
  static constexpr double lowest = -std::numeric_limits<double>::infinity(), highest = -lowest;
};

struct SquaredError : PlainLoss {
  static constexpr const char* name = "squared_error";
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V) {
    return {(z - y) * (z - y), V(2) * (z - y)};
  }
};

struct Quantile : PlainLoss {
  static constexpr const char* name = "quantile";
  static constexpr const char* setting = "levels";
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V level) {
    const V gradient = select(z > y, V(1) - level, select(z < y, -level, V(0)));
    return {gradient * (z - y), gradient};
  }
};

struct AbsoluteError : PlainLoss {
  static constexpr const char* name = "absolute_error";
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V) {
    return {abs(z - y), V(2) * Quantile::at(z, y, V(0.5)).gradient};
  }
};

struct Huber : PlainLoss {
  static constexpr const char* name = "huber";
  static constexpr const char* setting = "delta";
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V delta) {
    const V clipped = min(max(z - y, -delta), delta);
    return {clipped * (z - y - V(0.5) * clipped), clipped};
  }
};

// z is the logit.
struct BinaryCrossEntropy : PlainLoss {
  static constexpr const char* name = "binary_cross_entropy";
  static constexpr const char* setting = "label_smoothing";
  static constexpr double lowest = 0, highest = 1;
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V smoothing) {
    const V target = mul_add(smoothing, V(0.5) - y, y);
    // softplus(z) - z·target, arranged so that nothing cancels at large |z|.
    const auto tail = Softplus::at(-abs(z));
    const V excess = select(z > V(0), V(1) - target, -target);
    return {mul_add(z, excess, tail.value),
            excess + select(z > V(0), -tail.derivative, tail.derivative)};
  }
};

// z is the logarithm of the rate. The term log(y!) is left out.
struct Poisson : PlainLoss {
  static constexpr const char* name = "poisson";
  static constexpr double lowest = 0;
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V) {
    const V rate = exponential(z);
    return {rate - y * z, rate - y};
  }
};

// z is the logarithm of the mean. Terms without z are left out, here and in the next.
struct Gamma : PlainLoss {
  static constexpr const char* name = "gamma";
  static constexpr double lowest = std::numeric_limits<float>::min();
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V) {
    const V ratio = y * exponential(-z);
    return {z + ratio, V(1) - ratio};
  }
};

// For a power between 1 and 2, where it has mass at zero.
struct Tweedie : PlainLoss {
  static constexpr const char* name = "tweedie";
  static constexpr const char* setting = "power";
  static constexpr double lowest = 0;
  template <class V>
  static FASTMLP_INLINE Penalised<V> at(V z, V y, V power) {
    const V rising = exponential((V(2) - power) * z), falling = y * exponential((V(1) - power) * z);
    return {rising / (V(2) - power) + falling / (power - V(1)), rising - falling};
  }
};

// Cross-entropy and the Gaussian likelihood couple a row's cells, so each is an operation.
using CellLosses = TypeList<SquaredError, AbsoluteError, Huber, Quantile, BinaryCrossEntropy,
                            Poisson, Gamma, Tweedie>;

}  // namespace fastmlp
