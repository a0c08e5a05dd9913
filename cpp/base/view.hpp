// Views of memory that something else owns, and that may be on a GPU.
#pragma once

#include <cstdint>

#include "base/portable.hpp"

namespace fastmlp {

using Index = std::int64_t;

FASTMLP_INLINE constexpr Index ceil_div(Index n, Index unit) { return (n + unit - 1) / unit; }
FASTMLP_INLINE constexpr Index round_up(Index n, Index unit) { return ceil_div(n, unit) * unit; }
FASTMLP_INLINE constexpr Index min(Index n, Index limit) { return n < limit ? n : limit; }

struct Range {
  Index begin = 0, end = 0;

  FASTMLP_INLINE Index size() const { return end - begin; }

  // The `index`th piece of `length` elements. The last one may be shorter.
  FASTMLP_INLINE Range piece(Index index, Index length) const {
    return {begin + index * length, min(begin + (index + 1) * length, end)};
  }
};

// Elements in a cache line, which is also the widest vector.
template <class T>
inline constexpr Index kLine = 64 / sizeof(T);

// Blocks of rows start at a multiple of this, so that no vector reaches into the next block.
inline constexpr Index kRowAlignment = 16;

// Rows are padded to whole vectors, so that kernels need no masked loads, and the padding that a
// kernel touches holds zeros. A single column is the exception: it is stored as one dense vector.
template <class T>
FASTMLP_INLINE constexpr Index padded_stride(Index cols) {
  if (cols == 1) return 1;
  const Index lines = ceil_div(cols, kLine<T>);
  // At a multiple of 1 KiB, the rows of a column panel would all compete for a few cache sets.
  return (lines % 16 == 0 ? lines + 1 : lines) * kLine<T>;
}

// A row-major matrix, padded as `padded_stride` says.
template <class T>
struct Matrix {
  T* data = nullptr;
  Index rows = 0, cols = 0, stride = 0;

  FASTMLP_INLINE T* row(Index r) const { return data + r * stride; }
  FASTMLP_INLINE Matrix row_range(Range r) const { return {row(r.begin), r.size(), cols, stride}; }
  FASTMLP_INLINE Matrix col_range(Range c) const {
    return {data + c.begin, rows, c.size(), stride};
  }
  FASTMLP_INLINE explicit operator bool() const { return data != nullptr; }
  FASTMLP_INLINE operator Matrix<const T>() const { return {data, rows, cols, stride}; }
};

}  // namespace fastmlp
