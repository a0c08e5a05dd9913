// Products of a matrix and a vector, for shapes where tiles would leave the CPU idle.
#pragma once

#include "backend/cpu/kernels/transpose.hpp"
#include "backend/cpu/kernels/vector_lanes.hpp"
#include "backend/gemm.hpp"

namespace fastmlp::FASTMLP_ISA {

// c = a · bᵀ for `Rows` rows of a at a time, and `Cols` rows of b.
template <class T, int Rows, int Cols>
__attribute__((noinline, flatten)) void dot_tiles(Matrix<const T> a, Matrix<const T> b, Matrix<T> c,
                                                  bool accumulate) {
  using V = Vector<T>;
  for (Index row = 0; row < a.rows; row += Rows) {
    Tile<T, Rows, Cols> tile;
    tile.each([](V& sum, int, Index) { sum = V(0); });
    const auto add = [&](auto fetch) {
      tile.each([&](V& sum, int r, Index lane) {
        sum = fma(fetch(a.row(row + r)), fetch(b.row(lane / kLanes<T>)), sum);
      });
    };
    Index k = 0;
    for (; k + kLanes<T> <= a.cols; k += kLanes<T>) add([k](const T* p) { return load(p + k); });
    // A single column or a caller's array has no padding: what follows must not count.
    if (k < a.cols) add([&](const T* p) { return first_lanes(load(p + k), a.cols - k); });
    V sums[Rows * Cols];
    tile.each([&](V& sum, int r, Index lane) { sums[r * Cols + lane / kLanes<T>] = sum; });
    sum_lanes<T, Rows * Cols>(sums);
    alignas(64) T totals[round_up(Rows * Cols, kLanes<T>)];
    for (Index i = 0; i < Rows * Cols; i += kLanes<T>)
      sums[i / kLanes<T>].store_aligned(totals + i);
    if (Cols == 1 && c.stride == 1 && !accumulate) {
      __builtin_memcpy(c.row(row), totals, Rows * sizeof(T));
      continue;
    }
    tile.each([&](V&, int r, Index lane) {
      const T total = totals[r * Cols + lane / kLanes<T>];
      T& cell = c.row(row + r)[lane / kLanes<T>];
      cell = accumulate ? cell + total : total;
    });
  }
}

// c = a · bᵀ, plus c itself if `accumulate`. Every tile shape sums a cell in the same order.
template <class T>
void dot_products(Matrix<const T> a, Matrix<const T> b, Matrix<T> c, bool accumulate) {
  constexpr int kRows = 4, kCols = kTuning.tile_vectors;
  const auto cover = [&]<int Rows, int Cols>(Range rows) {
    for (Index first = 0; first < b.rows && rows.size() > 0; first += Cols) {
      const Range cols{first, min(first + Cols, b.rows)};
      with_constant<Cols>(cols.size(), [&](auto count) {
        dot_tiles<T, Rows, count>(a.row_range(rows), b.row_range(cols),
                                  c.row_range(rows).col_range(cols), accumulate);
      });
    }
  };
  const Index tall = b.rows == 1 ? a.rows / 8 * 8 : 0, whole = a.rows / kRows * kRows;
  cover.template operator()<8, 1>({0, tall});
  cover.template operator()<kRows, kCols>({tall, whole});
  cover.template operator()<1, kRowVectors>({whole, a.rows});
}

// Applies what the tiles apply before they store.
template <class T>
__attribute__((noinline, flatten)) void apply_epilogue(const Gemm<T>& p) {
  if (!p.bias && !p.activation_gradient.values && !p.fuses_relu()) return;
  VectorLanes<T>{}.over({0, p.c.rows}, p.c.cols, [&](auto at) {
    auto sum = at.load(p.c);
    if (p.bias) sum += at.per_column(p.bias);
    if (p.activation_gradient.values)
      sum = p.activation_gradient.apply(sum, at.load(p.activation_gradient.values));
    at.store(p.c, p.fuses_relu() ? Relu::at(sum).value : sum);
  });
}

// c = xᵀ · b. A tile of one row would wait on each sum in turn, so this keeps several, over
// interleaved rows.
template <class T, int Vectors>
__attribute__((noinline, flatten)) void chained_tile(const T* x, const Matrix<const T>& b, T* c,
                                                     bool accumulate) {
  using V = Vector<T>;
  constexpr int kChains = 4;
  Tile<T, 1, Vectors> chains[kChains];
  FASTMLP_UNROLL
  for (auto& chain : chains) chain.each([](V& sum, int, Index) { sum = V(0); });
  Index k = 0;
  for (; k + kChains <= b.rows; k += kChains) {
    FASTMLP_UNROLL
    for (int i = 0; i < kChains; ++i) chains[i].add(x + k + i, 0, b.row(k + i));
  }
  for (; k < b.rows; ++k) chains[0].add(x + k, 0, b.row(k));
  chains[0].each([&](V& total, int, Index col) {
    FASTMLP_UNROLL
    for (int i = 1; i < kChains; ++i) total += chains[i].sums[0][col / kLanes<T>];
    if (accumulate) total += load(c + col);
    first_lanes(total, b.cols - col).store_unaligned(c + col);
  });
}

template <class T>
void vector_times_matrix(const T* x, Matrix<const T> b, T* c, bool accumulate) {
  constexpr Index kWidth = kTuning.tile_vectors * kLanes<T>;
  for (Index i = 0; i < ceil_div(b.cols, kWidth); ++i) {
    const Range cols = Range{0, b.cols}.piece(i, kWidth);
    with_constant<kTuning.tile_vectors>(ceil_div(cols.size(), kLanes<T>), [&](auto vectors) {
      chained_tile<T, vectors>(x, b.col_range(cols), c + cols.begin, accumulate);
    });
  }
}

// c = a · factor, for single columns.
template <class T>
__attribute__((noinline, flatten)) void scale_column(Matrix<const T> a, T factor, Matrix<T> c) {
  VectorLanes<T>{}.over({0, c.rows}, 1, [&](auto at) { at.store(c, at.load(a) * factor); });
}

}  // namespace fastmlp::FASTMLP_ISA
