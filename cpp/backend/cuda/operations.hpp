// The operations that only a GPU needs.
#pragma once

#include "backend/operations/all.hpp"

namespace fastmlp::cuda {

// Four neighbouring cells, which are loaded and stored at once.
template <class T>
struct alignas(sizeof(T) < 4 ? 8 : 16) Quad {
  T at[4];
};

// Adds up, in order, the totals that the parts of a `RowSum` have left end to end.
template <class T>
struct SumParts {
  static constexpr Index kItemCells = 32;

  const T* parts;
  Index count;
  Matrix<T> total;
  bool accumulate;

  Work work() const { return {ceil_div(total.rows * total.stride, kItemCells)}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    const Index size = total.rows * total.stride, first = items.begin * kItemCells;
    lanes.each(min(items.end * kItemCells, size) - first, [&](Index i) {
      const Index cell = first + i;
      if (cell % total.stride >= total.cols) return;
      T sum = accumulate ? total.data[cell] : 0;
#pragma unroll 8
      for (Index part = 0; part < count; ++part) sum += parts[part * size + cell];
      total.data[cell] = sum;
    });
  }
};

// To the nearest, with ties to even, for cuBLAS.
struct RoundToBfloat16 {
  static constexpr Index kItemQuads = 32;

  const Quad<float>* in;
  Quad<std::uint16_t>* out;
  Index quads;

  Work work() const { return {ceil_div(quads, kItemQuads)}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    const Index first = items.begin * kItemQuads;
    lanes.each(min(items.end * kItemQuads, quads) - first, [&](Index i) {
      const Quad<float> cells = in[first + i];
      Quad<std::uint16_t> rounded;
      for (int j = 0; j < 4; ++j) {
        std::uint32_t bits;
        memcpy(&bits, &cells.at[j], sizeof bits);
        if (cells.at[j] == cells.at[j]) bits += 0x7fff + (bits >> 16 & 1);  // NaN could wrap around
        rounded.at[j] = static_cast<std::uint16_t>(bits >> 16);
      }
      out[first + i] = rounded;
    });
  }
};

template <class T>
using GpuOperations = typename Operations<T>::template With<SumParts<T>, RoundToBfloat16>;

}  // namespace fastmlp::cuda
