// A product as dot products of a's rows with b's, for shapes where tiles would waste their lanes.
#pragma once

#include "backend/cpu/kernels/tiles.hpp"
#include "backend/product.hpp"

namespace fastmlp::FASTMLP_ISA {

template <class T, int Count>
FASTMLP_INLINE void dot_rows(Matrix<const T> m, Index first, const T* x, T* results) {
  using V = Vector<T>;
  V sums[Count];
  FASTMLP_UNROLL
  for (V& sum : sums) sum = V(0);
  Index k = 0;
  for (; k + kLanes<T> <= m.cols; k += kLanes<T>) {
    FASTMLP_UNROLL
    for (int i = 0; i < Count; ++i) sums[i] = fma(load(m.row(first + i) + k), load(x + k), sums[i]);
  }
  FASTMLP_UNROLL
  for (int i = 0; i < Count; ++i) {
    // A single column has no padding: what follows it must not count.
    if (k < m.cols) sums[i] += first_lanes(load(m.row(first + i) + k) * load(x + k), m.cols - k);
    results[i] = reduce_add(sums[i]);
  }
}

// out = m · x, finished as `p` says. `gate` runs beside `out`.
template <class T>
__attribute__((noinline, flatten)) void matrix_times_vector(Matrix<const T> m, const T* x, T* out,
                                                            const T* gate, const Product<T>& p) {
  constexpr int kTogether = 4;
  const bool relu = p.activation.kind == kRelu && !p.activation.slope;
  const T bias = p.bias ? *p.bias : 0;
  const auto finish = [&](Index r, T sum) {
    sum += p.accumulate ? out[r] : bias;
    out[r] = gate ? p.gate.apply(sum, gate[r]) : relu ? Relu::at(sum).value : sum;
  };
  T sums[kTogether];
  Index r = 0;
  for (; r + kTogether <= m.rows; r += kTogether) {
    dot_rows<T, kTogether>(m, r, x, sums);
    for (int i = 0; i < kTogether; ++i) finish(r + i, sums[i]);
  }
  for (; r < m.rows; ++r) {
    dot_rows<T, 1>(m, r, x, sums);
    finish(r, sums[0]);
  }
}

}  // namespace fastmlp::FASTMLP_ISA
