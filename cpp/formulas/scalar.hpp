// Formulas are templates over a value type V: an xsimd batch, whose functions are found by
// argument-dependent lookup, or a plain number, whose functions are these.
#pragma once

#include <cmath>
#include <concepts>

#include "base/portable.hpp"

namespace fastmlp {

using std::abs, std::cos, std::floor, std::log, std::log1p, std::sin, std::sqrt;

template <class V>
inline constexpr bool kIsSingle = sizeof(typename V::value_type) == 4;
template <std::floating_point T>
inline constexpr bool kIsSingle<T> = sizeof(T) == 4;

template <std::floating_point T>
FASTMLP_INLINE T select(bool condition, T if_true, T if_false) {
  return condition ? if_true : if_false;
}

// a·b + c, as one instruction where there is one.
template <class V>
FASTMLP_INLINE V mul_add(V a, V b, V c) {
  if constexpr (std::floating_point<V>) {
    return a * b + c;
  } else {
    return fma(a, b, c);
  }
}

// Both return `x` if it is NaN, as xsimd's do for vectors.
template <std::floating_point T>
FASTMLP_INLINE T max(T x, T floor) {
  return x < floor ? floor : x;
}

template <std::floating_point T>
FASTMLP_INLINE T min(T x, T ceiling) {
  return x > ceiling ? ceiling : x;
}

}  // namespace fastmlp
