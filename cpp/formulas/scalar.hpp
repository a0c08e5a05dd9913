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

// Both return `x` if it is NaN.
template <class V>
FASTMLP_INLINE V no_less_than(V x, V floor) {
  if constexpr (std::floating_point<V>) {
    return x < floor ? floor : x;
  } else {
    return max(x, floor);
  }
}

template <class V>
FASTMLP_INLINE V no_more_than(V x, V ceiling) {
  if constexpr (std::floating_point<V>) {
    return x > ceiling ? ceiling : x;
  } else {
    return min(x, ceiling);
  }
}

}  // namespace fastmlp
