// Functions for which xsimd's own are too slow or, in double precision, too coarse.
#pragma once

#include <cstdint>

#include "formulas/scalar.hpp"

namespace fastmlp {

// c0 + c1·x + c2·x² + …
template <class V, class... Higher>
FASTMLP_INLINE V polynomial(V x, double c0, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return V(c0);
  } else {
    return mul_add(polynomial(x, higher...), x, V(c0));
  }
}

// exp(x) = power · (1 + excess), for a vector x. The power of two is made from its bits, and the
// excess is interpolated at Chebyshev nodes, with a relative error of 1.0e-8 in single precision
// and 1.6e-17 in double. The power is zero or infinite at the ends of the range.
template <class V>
struct SplitExponential {
  V power, excess;

  FASTMLP_INLINE explicit SplitExponential(V x) {
    constexpr bool kSingle = kIsSingle<V>;
    using Bits = std::conditional_t<kSingle, std::int32_t, std::int64_t>;
    // Adding this rounds to a whole number, and leaves the biased exponent in the lowest bits.
    const V rounder(kSingle ? 0x1.8p23 + 127 : 0x1.8p52 + 1023);
    x = min(max(x, V(kSingle ? -88 : -709)), V(kSingle ? 89 : 710));
    const V rounded = mul_add(x, V(1.4426950408889634), rounder), n = rounded - rounder;
    // log 2 comes in two parts, of which the first multiplies exactly.
    V r = mul_add(n, V(kSingle ? -0x1.62e4p-1 : -0x1.62e42feep-1), x);
    r = mul_add(n, V(kSingle ? -1.4286068203094173e-6 : -1.9082149292705877e-10), r);
    power =
        bitwise_cast<typename V::value_type>(bitwise_cast<Bits>(rounded) << (kSingle ? 23 : 52));
    const V curve =
        kSingle ? polynomial(r, 0.5, 0.16666576989698775, 0.041666554617204574,
                             0.008363179052722578, 0.0013926183587713494)
                : polynomial(r, 0.5000000000000001, 0.16666666666666669, 0.04166666666662413,
                             0.008333333333330062, 0.0013888888917213717, 0.00019841269863053618,
                             2.4801521295954376e-05, 2.7557268459997064e-06, 2.7620088445409746e-07,
                             2.510038549551032e-08);
    excess = mul_add(curve, r * r, r);
  }
};

template <class V>
FASTMLP_INLINE V exponential(V x) {
  if constexpr (std::floating_point<V>) {
    return std::exp(x);
  } else {
    const SplitExponential<V> split(x);
    return split.power * (V(1) + split.excess);
  }
}

// exp(x) - 1, without the cancellation near zero.
template <class V>
FASTMLP_INLINE V exponential_minus_one(V x) {
  if constexpr (std::floating_point<V>) {
    return std::expm1(x);
  } else {
    const SplitExponential<V> split(x);
    return mul_add(split.power, split.excess, split.power - V(1));
  }
}

// In single precision, a minimax rational fit on [0, 9.02] with a relative error of 2.2e-8.
template <class V>
FASTMLP_INLINE V hyperbolic_tangent(V z) {
  if constexpr (kIsSingle<V>) {
    const V u = min(z * z, V(81.36));
    const V p = polynomial(u, 1, 0.133826915, 3.49746252e-3, 2.06358955e-5, 1.33843796e-8);
    const V q = polynomial(u, 1, 0.467160127, 2.58843798e-2, 3.28852498e-4, 7.79028810e-7);
    return max(min(z * p / q, V(1)), V(-1));
  } else if constexpr (std::floating_point<V>) {
    return std::tanh(z);
  } else {
    const V less_one = exponential_minus_one(min(z + z, V(40)));
    return less_one / (less_one + V(2));
  }
}

// Φ(-x) / exp(-x²/2) for x ≥ 0: a least-squares fit in t = 4 / (4 + x) at Chebyshev nodes, with a
// relative error of 1.4e-8 in single precision and 1.6e-16 in double.
template <class V>
FASTMLP_INLINE V scaled_normal_tail(V x) {
  const V t = V(4) / (V(4) + x), u = mul_add(V(2), t, V(-1));
  if constexpr (kIsSingle<V>) {
    return t * polynomial(u, 0.188821285, 0.151974157, 0.0967841646, 0.0466306144, 0.0151017793,
                          0.00188260816, -0.000882152009, -0.000393373759, 5.13859337e-05,
                          2.95338603e-05);
  } else {
    return t * polynomial(u, 0.18882128260393788, 0.15197416049297269, 0.096784350185552148,
                          0.04663046448994855, 0.015099143722797281, 0.0018850472406481467,
                          -0.00086992309277502539, -0.00040770459999322475, 3.3336083291667021e-05,
                          5.7773622961298334e-05, -4.7706403734646013e-07, -8.7856584470562152e-06,
                          1.7902147234185717e-07, 1.4785621185832107e-06, -1.5666425843298004e-07,
                          -2.5273241967301193e-07, 6.6020402994105217e-08, 3.594903977516223e-08,
                          -1.8635616744243275e-08, -1.90866695361485e-09, 2.8747140165182913e-09,
                          -5.136429071016026e-10);
  }
}

}  // namespace fastmlp
