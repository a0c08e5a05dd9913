#pragma once

#include "backend/cpu/kernels/tiles.hpp"

namespace fastmlp::FASTMLP_ISA {

// Picks lanes from two vectors so as to swap the off-diagonal blocks of side `Side`.
// The lower row comes first: the other way round, xsimd 14.1 mistakes one pattern for a zip.
template <unsigned Side, bool Upper>
struct BlockSwap {
  static constexpr unsigned get(unsigned lane, unsigned lanes) {
    if (Upper) return lane & Side ? lane - Side : lanes + lane;
    return lane & Side ? lane : lanes + lane + Side;
  }
};

template <unsigned Side, bool Upper, class T>
FASTMLP_INLINE Vector<T> swap_blocks(Vector<T> upper, Vector<T> lower) {
  using Lane = xsimd::as_unsigned_integer_t<T>;
  return shuffle(lower, upper, xsimd::make_batch_constant<Lane, BlockSwap<Side, Upper>, Arch>());
}

// Sums each of `Count` vectors across its lanes, in an order that does not depend on `Count`. The
// sums end up next to each other at the start of `vectors`.
template <class T, int Count, unsigned Side = 1>
FASTMLP_INLINE void sum_lanes(Vector<T>* vectors) {
  if constexpr (Side < kLanes<T>) {
    FASTMLP_UNROLL
    for (int i = 0; i < Count; i += 2) {
      const Vector<T> x = vectors[i], y = vectors[i + (i + 1 < Count)];
      vectors[i / 2] = swap_blocks<Side, true, T>(x, y) + swap_blocks<Side, false, T>(x, y);
    }
    sum_lanes<T, (Count + 1) / 2, 2 * Side>(vectors);
  }
}

template <class T, unsigned Side = 1>
FASTMLP_INLINE void transpose_square(Vector<T>* rows) {
  if constexpr (!std::is_base_of_v<xsimd::avx512f, Arch>) {
    xsimd::transpose(rows, rows + kLanes<T>);
  } else if constexpr (Side < kLanes<T>) {  // xsimd's own goes through memory at this width
    FASTMLP_UNROLL
    for (unsigned r = 0; r < kLanes<T>; ++r) {
      if (r & Side) continue;
      const Vector<T> x = rows[r], y = rows[r + Side];
      rows[r] = swap_blocks<Side, true, T>(x, y);
      rows[r + Side] = swap_blocks<Side, false, T>(x, y);
    }
    transpose_square<T, 2 * Side>(rows);
  }
}

// Writes fromᵀ, with its rows padded with zeros to whole vectors.
template <class T>
FASTMLP_INLINE void transpose_inline(Matrix<const T> from, T* to, Index to_stride) {
  constexpr Index kSide = kLanes<T>;
  for (Index r = 0; r < from.rows; r += kSide) {
    for (Index c = 0; c < from.cols; c += kSide) {
      Vector<T> square[kSide];
      FASTMLP_UNROLL
      for (Index i = 0; i < kSide; ++i) {
        square[i] = r + i < from.rows ? load(from.row(r + i) + c) : Vector<T>(0);
      }
      transpose_square<T>(square);
      FASTMLP_UNROLL
      for (Index i = 0; i < kSide; ++i) {
        if (c + i < from.cols) square[i].store_unaligned(to + (c + i) * to_stride + r);
      }
    }
  }
}

template <class T>
__attribute__((noinline, flatten)) void transpose(const Matrix<const T>& from, T* to,
                                                  Index to_stride) {
  transpose_inline(from, to, to_stride);
}

}  // namespace fastmlp::FASTMLP_ISA
