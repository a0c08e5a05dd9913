// A value with its first two derivatives. An activation's formula gives f and f′, so evaluating it
// on one of these gives f″ and f‴ too, and no formula is written twice.
#pragma once

#include "formulas/activations.hpp"

namespace fastmlp {

template <class V>
struct Taylor {
  V value, first, second;

  FASTMLP_INLINE Taylor(V x, V dx, V ddx) : value(x), first(dx), second(ddx) {}
  FASTMLP_INLINE explicit Taylor(double constant) : value(constant), first(0), second(0) {}

  // g of this, from g, g′ and g″ at its value.
  FASTMLP_INLINE Taylor through(V g, V dg, V ddg) const {
    return {g, dg * first, mul_add(ddg * first, first, dg * second)};
  }

  friend FASTMLP_INLINE Taylor operator-(Taylor a) { return {-a.value, -a.first, -a.second}; }
  friend FASTMLP_INLINE Taylor operator+(Taylor a, Taylor b) {
    return {a.value + b.value, a.first + b.first, a.second + b.second};
  }
  friend FASTMLP_INLINE Taylor operator-(Taylor a, Taylor b) {
    return {a.value - b.value, a.first - b.first, a.second - b.second};
  }
  friend FASTMLP_INLINE Taylor operator*(Taylor a, Taylor b) {
    const V mixed = (a.first + a.first) * b.first;
    return {a.value * b.value, mul_add(a.first, b.value, a.value * b.first),
            mul_add(a.second, b.value, mul_add(a.value, b.second, mixed))};
  }
  friend FASTMLP_INLINE Taylor operator/(Taylor a, Taylor b) {
    const V inverse = V(1) / b.value, q = a.value * inverse;
    const V dq = (a.first - q * b.first) * inverse;
    return {q, dq, (a.second - (dq + dq) * b.first - q * b.second) * inverse};
  }
  friend FASTMLP_INLINE auto operator>(Taylor a, Taylor b) { return a.value > b.value; }

  template <class Condition>
  friend FASTMLP_INLINE Taylor select(Condition condition, Taylor a, Taylor b) {
    return {select(condition, a.value, b.value), select(condition, a.first, b.first),
            select(condition, a.second, b.second)};
  }
  // At a tie these take the side that the formulas' own `z > 0` takes.
  friend FASTMLP_INLINE Taylor abs(Taylor a) { return select(a.value > V(0), a, -a); }
  friend FASTMLP_INLINE Taylor min(Taylor a, Taylor ceiling) {
    return select(a > ceiling, ceiling, a);
  }
  friend FASTMLP_INLINE Taylor max(Taylor a, Taylor floor) {
    return select(a.value <= floor.value, floor, a);
  }

  friend FASTMLP_INLINE Taylor mul_add(Taylor a, Taylor b, Taylor c) { return a * b + c; }
  friend FASTMLP_INLINE Taylor exponential(Taylor a) {
    // Finite derivatives let 1 / (1 + ∞) have derivatives of zero.
    const V e = exponential(a.value), finite = min(e, V(kIsSingle<V> ? 1e38 : 1e307));
    return a.through(e, finite, finite);
  }
  friend FASTMLP_INLINE Taylor exponential_minus_one(Taylor a) {
    const V e = exponential(a.value);
    return a.through(exponential_minus_one(a.value), e, e);
  }
  friend FASTMLP_INLINE Taylor log1p(Taylor a) {
    const V inverse = V(1) / (V(1) + a.value);
    return a.through(log1p(a.value), inverse, -inverse * inverse);
  }
  friend FASTMLP_INLINE Taylor sqrt(Taylor a) {
    const V root = sqrt(a.value), slope = V(0.5) / root;
    return a.through(root, slope, V(-0.5) * slope / a.value);
  }
  friend FASTMLP_INLINE Taylor sin(Taylor a) {
    const auto [sine, cosine] = Sine::at(a.value);
    return a.through(sine, cosine, -sine);
  }
  friend FASTMLP_INLINE Taylor cos(Taylor a) {
    const auto [sine, cosine] = Sine::at(a.value);
    return a.through(cosine, -sine, -cosine);
  }
  friend FASTMLP_INLINE Taylor hyperbolic_tangent(Taylor a) {
    const auto [t, slope] = Tanh::at(a.value);
    return a.through(t, slope, V(-2) * t * slope);
  }
  friend FASTMLP_INLINE Taylor scaled_normal_tail(Taylor a) {
    const V tail = scaled_normal_tail(a.value);
    const V slope = mul_add(a.value, tail, V(-0.3989422804014327));
    return a.through(tail, slope, mul_add(a.value, slope, tail));
  }
};

// What softmax and layer norm are made of, beside sums and products.

struct Reciprocal {
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    const V a = V(1) / z;
    return {a, -(a * a)};
  }
};

struct InverseRoot {
  template <class V>
  static FASTMLP_INLINE Activated<V> at(V z) {
    const V a = V(1) / sqrt(z);
    return {a, V(-0.5) * a * a * a};
  }
};

template <class... Formulas>
TypeList<Formulas..., Reciprocal, InverseRoot> with_helpers(TypeList<Formulas...>);

// An activation has the same index here as in its own list.
using Curves = decltype(with_helpers(Activations{}));

}  // namespace fastmlp
