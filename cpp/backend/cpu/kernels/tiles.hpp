// Register tiles: a few rows by a few vectors of c, summed over a kc block.
// Every tile adds a cell's terms one by one, in the same order. So a row's result depends neither
// on the tile's shape nor on its neighbours, and leaving out terms that are zero changes nothing.
#pragma once

#include "backend/cpu/kernels/target.hpp"
#include "backend/operations/activate.hpp"

#define FASTMLP_UNROLL _Pragma("GCC unroll 16")

namespace fastmlp::FASTMLP_ISA {

// Memory that the next panel will read. Its rows lie too far apart for the hardware to foresee, so
// the kernel asks for a little of it between tiles.
struct Upcoming {
  const char* row = nullptr;
  Index rows = 0, row_bytes = 0, stride_bytes = 0;

  template <class T>
  static FASTMLP_INLINE Upcoming of(Matrix<const T> m) {
    constexpr Index kSize = sizeof(T);
    return {reinterpret_cast<const char*>(m.data), m.rows, m.cols * kSize, m.stride * kSize};
  }

  FASTMLP_INLINE void fetch(Index count) {
    for (; count > 0 && rows > 0; --count, --rows, row += stride_bytes) {
      for (Index offset = 0; offset < row_bytes; offset += 64)
        __builtin_prefetch(row + offset, 0, 2);
    }
  }
};

// How a tile multiplies. dot_instructions.hpp has those whose words hold several rounded terms.
struct PlainArithmetic {
  static constexpr Index kTerms = 1;  // in a word of a or b
  // If set, sums start at zero. `as_number` of each is scaled, and then added to its start.
  static constexpr bool kScalesSums = false;

  template <class V>
  static FASTMLP_INLINE V multiply_add(V a, V b, V sum) {
    return fma(a, b, sum);
  }
};

// A column panel of a product, over one kc block.
template <class T>
struct Panel {
  Index rows, depth;
  const T* a;
  Index a_row_step, a_depth_step;
  const T* b;
  Index b_stride;
  T* c;
  Index c_stride;
  const T* start;  // what the sums start from: a bias (of stride 0), c itself, or null for zeros
  Index start_stride;
  bool relu;  // this and the activation gradient are set on the last kc block only
  ActivationGradient<T> activation_gradient;
  Upcoming next_a, next_b;
  Index b_lead;    // if not 0, the first tile asks for the part of b that lies this far ahead
  bool streams_a;  // each tile asks for the next one's rows of a, a little with every term
  // For rounded factors: each column's scale, and memory to ask for in the course of the panel.
  const T* scales;
  const char* later;
  Index later_bytes;
};

template <class T, int Rows, int Vectors, class Arithmetic = PlainArithmetic>
struct Tile {
  using V = Vector<T>;

  V sums[Rows][Vectors];

  template <class F>
  FASTMLP_INLINE void each(F fn) {
    FASTMLP_UNROLL
    for (int r = 0; r < Rows; ++r) {
      FASTMLP_UNROLL
      for (int v = 0; v < Vectors; ++v) fn(sums[r][v], r, v * kLanes<T>);
    }
  }

  FASTMLP_INLINE void begin(const Panel<T>& p, Index row) {
    if (Arithmetic::kScalesSums || !p.start) return each([](V& sum, int, Index) { sum = V(0); });
    const Index stride = p.start_stride;
    const T* start = p.start + row * stride;
    each([&](V& sum, int r, Index col) { sum = load(start + r * stride + col); });
  }

  // Adds the outer product of a column of a and a row of b.
  FASTMLP_INLINE void add(const T* a, Index a_row_step, const T* b) {
    V b_row[Vectors];
    FASTMLP_UNROLL
    for (int v = 0; v < Vectors; ++v) b_row[v] = load(b + v * kLanes<T>);
    FASTMLP_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const V factor(a[r * a_row_step]);
      FASTMLP_UNROLL
      for (int v = 0; v < Vectors; ++v)
        sums[r][v] = Arithmetic::multiply_add(factor, b_row[v], sums[r][v]);
    }
  }

  FASTMLP_INLINE void end(const Panel<T>& p, Index row) {
    if constexpr (Arithmetic::kScalesSums) {
      const T* start = p.start + row * p.start_stride;
      each([&](V& sum, int r, Index col) {
        sum = fma(Arithmetic::as_number(sum), load(p.scales + col),
                  load(start + r * p.start_stride + col));
      });
    }
    const Index stride = p.c_stride;
    T* c = p.c + row * stride;
    const auto write = [&](auto finish) {
      each([&](V& sum, int r, Index col) {
        finish(sum, r, col).store_unaligned(c + r * stride + col);
      });
    };
    if (!Arithmetic::kScalesSums && p.activation_gradient.values) {
      const ActivationGradient<T> activation_gradient = p.activation_gradient;
      write([&](V sum, int r, Index col) {
        return activation_gradient.apply(sum, load(activation_gradient.values.row(row + r) + col));
      });
    } else if (p.relu) {
      write([](V sum, int, Index) { return Relu::at(sum).value; });
    } else {
      write([](V sum, int, Index) { return sum; });
    }
  }
};

template <class T, int Rows, int Vectors, class Format>
__attribute__((noinline, flatten)) void dense_tiles(const Panel<T>& p, Range rows) {
  const Index a_row_step = p.a_row_step, a_depth_step = p.a_depth_step, b_stride = p.b_stride;
  Upcoming next = p.next_b, next_a = rows.begin == 0 ? p.next_a : Upcoming{};
  const Index pace = next.rows ? ceil_div(next.rows * Rows, p.rows) : 0;
  next_a.fetch(Rows);  // a is fetched one tile ahead
  const char* later = Format::kRounds ? p.later : nullptr;
  const Index later_step = Format::kRounds && rows.begin == 0 && p.later_bytes > 0
                               ? min(ceil_div(p.later_bytes * Rows, rows.end * p.depth), 128)
                               : 0;
  for (Index row = rows.begin; row < rows.end; row += Rows) {
    next.fetch(pace);
    next_a.fetch(Rows);
    Tile<T, Rows, Vectors, Format> tile;
    tile.begin(p, row);
    const T *a = p.a + row * a_row_step, *b = p.b;
    Index left = p.depth;
    const auto sum = [&](auto look_ahead) {
      do {
        look_ahead();
        tile.add(a, a_row_step, b);
        a += a_depth_step;
        b += b_stride;
      } while (--left);
    };
    if (const Index lead = row == 0 ? p.b_lead : 0) {
      sum([&] {
        for (Index i = 0; i < Vectors * kLanes<T>; i += kLine<T>)
          __builtin_prefetch(b + lead + i, 0, 2);
      });
    } else if (later_step > 0) {
      sum([&] {
        __builtin_prefetch(later + later_step / 2, 0, 2);
        __builtin_prefetch(later += later_step, 0, 2);
      });
    } else if (!Format::kRounds && p.streams_a) {
      const T* ahead = a + Rows * a_row_step;
      sum([&] { __builtin_prefetch(ahead += Rows, 0, 2); });
    } else {
      sum([] {});
    }
    tile.end(p, row);
  }
}

// A tile of one row needs this many vectors to hide the latency of a multiply-add.
inline constexpr int kRowVectors = 8;

template <class T, class Format>
void dense_panel(const Panel<T>& p, Index vectors) {
  if (p.rows == 1) {
    return with_constant<kRowVectors>(vectors,
                                      [&](auto v) { dense_tiles<T, 1, v, Format>(p, {0, 1}); });
  }
  with_constant<kTuning.tile_vectors>(vectors, [&](auto v) {
    constexpr int kVectors = v, kRows = kTuning.tile_rows[kVectors];
    const Index whole = p.rows / kRows * kRows;
    if (whole > 0) dense_tiles<T, kRows, kVectors, Format>(p, {0, whole});
    with_constant<kRows - 1>(
        p.rows - whole, [&](auto r) { dense_tiles<T, r, kVectors, Format>(p, {whole, p.rows}); });
  });
}

// The terms of a row, in a kc block, whose factor from a is not zero.
using TermMask = std::uint64_t;
inline constexpr Index kMaskTerms = 64;

// One row at a time, visiting only the terms in its mask. Each multiply-add needs a load, so this
// pays only while the kc block of b stays in the first-level cache.
template <class T, int Vectors>
__attribute__((noinline, flatten)) void sparse_tiles(const Panel<T>& p, const TermMask* masks) {
  const Index a_depth_step = p.a_depth_step, b_stride = p.b_stride;
  const T* b = p.b;
  Upcoming next_a = p.next_a, next_b = p.next_b;
  const Index a_pace = ceil_div(next_a.rows, p.rows), b_pace = ceil_div(next_b.rows, p.rows);
  for (Index row = 0; row < p.rows; ++row) {
    next_a.fetch(a_pace);
    next_b.fetch(b_pace);
    Tile<T, 1, Vectors> tile;
    tile.begin(p, row);
    const T* a = p.a + row * p.a_row_step;
    for (TermMask mask = masks[row]; mask != 0; mask &= mask - 1) {
      const Index k = __builtin_ctzll(mask);
      tile.add(a + k * a_depth_step, 0, b + k * b_stride);
    }
    tile.end(p, row);
  }
}

template <class T>
void sparse_panel(const Panel<T>& p, Index vectors, const TermMask* masks) {
  with_constant<kRowVectors>(vectors, [&](auto v) { sparse_tiles<T, v>(p, masks); });
}

}  // namespace fastmlp::FASTMLP_ISA
