// The formats, as gemm.hpp describes them, that round a GEMM's factors while they pack them.
#pragma once

#include "backend/cpu/kernels/dot_instructions.hpp"
#include "backend/cpu/kernels/gemm.hpp"

namespace fastmlp::FASTMLP_ISA {

struct RoundedScratch : GemmScratch<float> {
  static constexpr Index kStripStride = padded_stride<float>(kTuning.kc);

  float left[kTuning.mc * padded_stride<float>(kTuning.block_depth)];
  float strip[kLanes<float> * kStripStride];  // some rows of b, on their way to being transposed
};

// Rows of words are written in whole vectors, even where they have a single column.
FASTMLP_INLINE Index word_stride(Index cols) {
  return padded_stride<float>(round_up(cols, kLine<float>));
}

// The `count` cells from `from`, and zeros in any lanes beyond them.
FASTMLP_INLINE Floats load_first(const float* from, Index count) {
  if (count >= kLanes<float>) return load(from);
  return count > 0 ? first_lanes(load(from), count) : Floats(0);
}

template <class Arithmetic>
struct Bfloat16Format : Arithmetic {
  using Scratch = RoundedScratch;
  static constexpr bool kRounds = true;

  static LeftBlock<float> left(const Gemm<float>& p, Range rows, Range terms, Scratch& scratch) {
    const Matrix<const float> a = left_part(p, rows, terms);
    if (p.transposed == p.left) {
      return {pack_down(a, scratch.left, word_stride(a.cols))};
    }
    return {pack_along(a, scratch.left, word_stride(ceil_div(a.cols, 2)))};
  }

  static Matrix<const float> right(const Gemm<float>& p, Range terms, Range cols,
                                   Scratch& scratch) {
    const Matrix<const float> b = stored_right_part<Bfloat16Format>(p, terms, cols);
    if (p.packed) return b;
    const Index stride = round_up(cols.size(), kLanes<float>);
    if (p.transposed != p.right) return pack_down(b, scratch.packed, stride);
    for (Index i = 0; i < ceil_div(b.rows, kLanes<float>); ++i) {
      const Range part = Range{0, b.rows}.piece(i, kLanes<float>);
      transpose(pack_along(b.row_range(part), scratch.strip, Scratch::kStripStride),
                scratch.packed + part.begin, stride);
    }
    return {scratch.packed, ceil_div(terms.size(), 2), cols.size(), stride};
  }

  static void pack(Matrix<const float> weights, Matrix<float> words) {
    pack_down(weights, words.data, words.stride);
  }

 private:
  // For terms that run along the rows.
  static __attribute__((noinline, flatten)) Matrix<const float> pack_along(Matrix<const float> m,
                                                                           float* to,
                                                                           Index stride) {
    constexpr Index kWidth = kLanes<float>;
    for (Index r = 0; r < m.rows; ++r) {
      const float* from = m.row(r);
      float* words = to + r * stride;
      Index left = m.cols;
      for (; left >= 2 * kWidth; left -= 2 * kWidth, from += 2 * kWidth, words += kWidth)
        Arithmetic::pair_along(load(from), load(from + kWidth)).store_unaligned(words);
      if (left == 0) continue;
      Arithmetic::pair_along(load_first(from, left), load_first(from + kWidth, left - kWidth))
          .store_unaligned(words);
    }
    return {to, m.rows, ceil_div(m.cols, 2), stride};
  }

  // For terms that run down the columns.
  static __attribute__((noinline, flatten)) Matrix<const float> pack_down(Matrix<const float> m,
                                                                          float* to, Index stride) {
    for (Index r = 0; r < m.rows; r += 2) {
      for (Index c = 0; c < m.cols; c += kLanes<float>) {
        const Floats below = r + 1 < m.rows ? load(m.row(r + 1) + c) : Floats(0);
        Arithmetic::pair_across(load(m.row(r) + c), below).store_unaligned(to + r / 2 * stride + c);
      }
    }
    return {to, ceil_div(m.rows, 2), m.cols, stride};
  }
};

// A cell beyond its grid takes the nearest level, and the rest of it is multiplied in float32, as
// outliers are in LLM.int8() (Dettmers et al., 2022). So nothing wraps around, and nothing is lost.
template <class Arithmetic>
struct Int8Format : Arithmetic {
  using Scratch = RoundedScratch;
  using Arithmetic::kTerms;
  static constexpr bool kRounds = true;

  static __attribute__((noinline)) LeftBlock<float> left(const Gemm<float>& p, Range rows,
                                                         Range terms, Scratch& scratch) {
    const Matrix<const float> a = left_part(p, rows, terms);
    const Index depth = ceil_div(a.cols, kTerms), stride = word_stride(depth);
    const float* lows = p.packed->grids.lows + terms.begin;
    const float* inverse_steps = p.packed->inverse_steps + terms.begin;
    bool has_begun = terms.begin > 0;
    for (Index r = 0; r < a.rows; ++r) {
      const float* cells = a.row(r);
      float* words = scratch.left + r * stride;
      // Calls fn(k, levels) on each vector of the row, with kRounder added to its levels.
      const auto along_row = [&](auto fn) {
        const auto visit = [&](Index k, Floats x) {
          fn(k, fma(x - load(lows + k), load(inverse_steps + k), Floats(kRounder)));
        };
        Index k = 0;
        for (; k + kLanes<float> <= a.cols; k += kLanes<float>) visit(k, load(cells + k));
        if (k < a.cols) visit(k, load_first(cells + k, a.cols - k));
      };
      const auto store = [&](Index k, Floats levels) {
        Arithmetic::store_levels(levels, words + static_cast<std::size_t>(k) / kTerms);
      };
      Integers stray(0);
      along_row([&](Index k, Floats levels) {
        stray |= stray_bits(levels);
        store(k, levels);
      });
      if (!any(is_beyond(stray))) continue;
      if (!has_begun) begin_with_bias(p, rows);
      has_begun = true;
      along_row([&](Index k, Floats levels) {
        const auto beyond = is_beyond(stray_bits(levels));
        if (!any(beyond)) return;
        const Floats lowest(kRounder), highest(kRounder + Quantisation::kTopInputLevel);
        const Floats nearest = select(levels > lowest, min(levels, highest), lowest);
        store(k, nearest);
        add_excess(p, rows.begin + r, terms.begin + k, nearest - lowest, beyond.mask());
      });
    }
    return {{scratch.left, a.rows, depth, stride}, has_begun};
  }

  static Matrix<const float> right(const Gemm<float>& p, Range terms, Range cols, Scratch&) {
    return stored_right_part<Int8Format>(p, terms, cols);
  }

  static void pack(Matrix<const float> levels, Matrix<float> words) {
    using Term = typename Arithmetic::Term;
    for (Index k = 0; k < levels.rows; ++k) {
      char* row = reinterpret_cast<char*>(words.row(k / kTerms)) + k % kTerms * sizeof(Term);
      for (Index c = 0; c < levels.cols; ++c) {
        const auto level = static_cast<Term>(levels.row(k)[c]);
        __builtin_memcpy(row + c * sizeof(float), &level, sizeof level);
      }
    }
  }

 private:
  // Bits above the top level are set by a cell beyond its grid, and by one that is not finite.
  static FASTMLP_INLINE Integers stray_bits(Floats levels) {
    return bits_of(levels) ^ bits_of(Floats(kRounder));
  }
  static FASTMLP_INLINE auto is_beyond(Integers stray) {
    return (stray & Integers(~Quantisation::kTopInputLevel)) != Integers(0);
  }

  static void begin_with_bias(const Gemm<float>& p, Range rows) {
    const Matrix<float> c = p.c;
    const float* bias = p.bias;
    for (Index r = rows.begin; r < rows.end; ++r) {
      for (Index j = 0; j < c.cols; j += kLanes<float>)
        load(bias + j).store_unaligned(c.row(r) + j);
    }
  }

  // For each of `lanes`, adds to c's row what its cell has beyond its level.
  static void add_excess(const Gemm<float>& p, Index row, Index first_term, Floats levels,
                         std::uint64_t lanes) {
    const Quantisation& grids = p.packed->grids;
    const Floats rounded =
        fma(levels, load(grids.steps + first_term), load(grids.lows + first_term));
    float excesses[kLanes<float>];
    (load(p.a.row(row) + first_term) - rounded).store_unaligned(excesses);
    float* c = p.c.row(row);
    for (const Index cols = p.c.cols; lanes != 0; lanes &= lanes - 1) {
      const Index lane = __builtin_ctzll(lanes);
      const Floats excess(excesses[lane]);
      const float* weights = p.b.row(first_term + lane);
      for (Index j = 0; j < cols; j += kLanes<float>)
        fma(excess, load(weights + j), load(c + j)).store_unaligned(c + j);
    }
  }
};

}  // namespace fastmlp::FASTMLP_ISA
