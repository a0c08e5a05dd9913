// Products of a matrix and a vector, for shapes where tiles would leave the CPU idle.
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

// c = xᵀ · b for a b of few columns. A tile of one row would wait on each sum in turn, so this
// keeps several, over interleaved rows.
template <class T>
__attribute__((noinline, flatten)) void vector_times_matrix(const T* x, Matrix<const T> b, T* c,
                                                            bool accumulate) {
  using V = Vector<T>;
  constexpr int kChains = 8;
  for (Index col = 0; col < b.cols; col += kLanes<T>) {
    Tile<T, kChains, 1> chains;
    chains.each([](V& sum, int, Index) { sum = V(0); });
    const auto add = [&](V& sum, Index k) { sum = fma(V(x[k]), load(b.row(k) + col), sum); };
    Index k = 0;
    for (; k + kChains <= b.rows; k += kChains)
      chains.each([&](V& sum, int i, Index) { add(sum, k + i); });
    V total = accumulate ? load(c + col) : V(0);
    for (; k < b.rows; ++k) add(total, k);
    chains.each([&](V& sum, int, Index) { total += sum; });
    total.store_unaligned(c + col);
  }
}

}  // namespace fastmlp::FASTMLP_ISA
