// Each activation gives its value and its derivative at z. NaN in gives NaN out.
#pragma once

#include "base/type_list.hpp"
#include "formulas/approximations.hpp"

namespace fastmlp {

template <class V>
struct Activated {
  V value, derivative;
};

struct Linear {
  static constexpr const char* name = "linear";
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    return {z, V(1)};
  }
};

struct Relu {
  static constexpr const char* name = "relu";
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    return {max(z, V(0)), select(z > V(0), V(1), V(0))};
  }
};

struct LeakyRelu {
  static constexpr const char* name = "leaky_relu";
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    const V derivative = select(z > V(0), V(1), V(0.01));
    return {z * derivative, derivative};
  }
};

struct Sigmoid {
  static constexpr const char* name = "sigmoid";
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    const V a = V(1) / (V(1) + exponential(-z));
    return {a, a * (V(1) - a)};
  }
};

struct Tanh {
  static constexpr const char* name = "tanh";
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    const V a = hyperbolic_tangent(z);
    return {a, V(1) - a * a};
  }
};

struct Gelu {
  static constexpr const char* name = "gelu";
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    const V bell = exponential(V(-0.5) * z * z), tail = bell * scaled_normal_tail(abs(z));
    const V normal_cdf = select(z > V(0), V(1) - tail, tail);
    return {z * normal_cdf, mul_add(z, V(0.3989422804014327) * bell, normal_cdf)};
  }
};

struct Silu {
  static constexpr const char* name = "silu";
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    const auto sigmoid = Sigmoid::at(z);
    return {z * sigmoid.value, mul_add(z, sigmoid.derivative, sigmoid.value)};
  }
};

struct Elu {
  static constexpr const char* name = "elu";
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    const V negative = min(z, V(0));
    return {select(z > V(0), z, exponential_minus_one(negative)), exponential(negative)};
  }
};

struct Softplus {
  static constexpr const char* name = "softplus";
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    const V small = exponential(-abs(z));
    return {max(z, V(0)) + log1p(small), select(z > V(0), V(1), small) / (V(1) + small)};
  }
};

struct Sine {
  static constexpr const char* name = "sine";
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    return {sin(z), cos(z)};
  }
};

struct Exponential {
  static constexpr const char* name = "exp";
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    const V a = exponential(z);
    return {a, a};
  }
};

// Softmax couples a row's cells, so it is a layer of its own.
using Activations =
    TypeList<Linear, Relu, LeakyRelu, Sigmoid, Tanh, Gelu, Silu, Elu, Softplus, Sine, Exponential>;

inline constexpr int kLinear = Activations::index_of<Linear>;
inline constexpr int kRelu = Activations::index_of<Relu>;

}  // namespace fastmlp
