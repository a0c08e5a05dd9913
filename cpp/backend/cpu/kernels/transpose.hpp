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

template <class T, unsigned Side = 1>
FASTMLP_INLINE void transpose_square(Vector<T>* rows) {
  if constexpr (!std::is_base_of_v<xsimd::avx512f, Arch>) {
    xsimd::transpose(rows, rows + kLanes<T>);
  } else if constexpr (Side < kLanes<T>) {  // xsimd's own goes through memory at this width
    using Lane = xsimd::as_unsigned_integer_t<T>;
    FASTMLP_UNROLL
    for (unsigned r = 0; r < kLanes<T>; ++r) {
      if (r & Side) continue;
      const Vector<T> x = rows[r], y = rows[r + Side];
      rows[r] = shuffle(y, x, xsimd::make_batch_constant<Lane, BlockSwap<Side, true>, Arch>());
      rows[r + Side] =
          shuffle(y, x, xsimd::make_batch_constant<Lane, BlockSwap<Side, false>, Arch>());
    }
    transpose_square<T, 2 * Side>(rows);
  }
}

// Writes fromᵀ, with its rows padded with zeros to whole vectors.
template <class T>
__attribute__((noinline, flatten)) void transpose(Matrix<const T> from, T* to, Index to_stride) {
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

}  // namespace fastmlp::FASTMLP_ISA
