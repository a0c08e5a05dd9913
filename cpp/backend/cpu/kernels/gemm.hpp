// Cuts a GEMM into panels that fit the caches, and picks the kernel for them.
#pragma once

#include "backend/cpu/kernel_table.hpp"
#include "backend/cpu/kernels/dots.hpp"
#include "backend/cpu/kernels/transpose.hpp"
#include "backend/cpu/kernels/vector_lanes.hpp"
#include "backend/cpu/kernels/zeros.hpp"

namespace fastmlp::FASTMLP_ISA {

template <class T>
struct GemmScratch {
  T packed[kTuning.kc * kRowVectors * kLanes<T>];
  TermMask masks[kTuning.mc * kTuning.block_depth / kMaskTerms];
};

// These return the parts as they are stored.
template <class T>
FASTMLP_INLINE Matrix<const T> left_part(const Gemm<T>& p, Range rows, Range terms) {
  return p.transposed == p.left ? p.a.row_range(terms).col_range(rows)
                                : p.a.row_range(rows).col_range(terms);
}

template <class T>
FASTMLP_INLINE Matrix<const T> right_part(const Gemm<T>& p, Range terms, Range cols) {
  return p.transposed == p.right ? p.b.row_range(cols).col_range(terms)
                                 : p.b.row_range(terms).col_range(cols);
}

// Not 0 where a product has been cut by columns.
FASTMLP_INLINE Index first_packed_col(const Gemm<float>& p) { return p.b.data - p.packed->weights; }

// The same of b, or of its words if it is packed.
template <class Format, class T>
FASTMLP_INLINE Matrix<const T> stored_right_part(const Gemm<T>& p, Range terms, Range cols) {
  if constexpr (Format::kRounds) {
    if (p.packed) {
      return p.packed->words
          .row_range({terms.begin / Format::kTerms, ceil_div(terms.end, Format::kTerms)})
          .col_range({first_packed_col(p) + cols.begin, first_packed_col(p) + cols.end});
    }
  }
  return right_part(p, terms, cols);
}

template <class T>
struct LeftBlock {
  Matrix<const T> words;     // transposed if a is
  bool has_begun_c = false;  // the tiles are to go on from what c holds
};

// A format is a tile's arithmetic, and the way from blocks of the factors to the words that it
// reads. This one reads them where they lie; rounded_formats.hpp has the others.
template <class T>
struct PlainFormat : PlainArithmetic {
  using Scratch = GemmScratch<T>;
  static constexpr bool kRounds = false;

  static FASTMLP_INLINE LeftBlock<T> left(const Gemm<T>& p, Range rows, Range terms, Scratch&) {
    return {left_part(p, rows, terms)};
  }

  static FASTMLP_INLINE Matrix<const T> right(const Gemm<T>& p, Range terms, Range cols,
                                              Scratch& scratch) {
    if (p.transposed != p.right) return right_part(p, terms, cols);
    const Index stride = round_up(cols.size(), kLanes<T>);
    transpose(right_part(p, terms, cols), scratch.packed, stride);
    return {scratch.packed, terms.size(), cols.size(), stride};
  }
};

// Whether b is packed, and leaves room in the second-level cache.
template <class Format, class T>
FASTMLP_INLINE bool is_packed_and_near(const Gemm<T>& p) {
  return Format::kRounds && p.packed &&
         p.packed->words.rows * p.c.cols * Index{sizeof(T)} <= kTuning.l2_bytes / 2;
}

// Of dense tiles. Those of one vector are bound by their loads, and very small ones by latency.
template <class T>
float cycles_per_term(Index rows, Index cols) {
  const auto vectors = static_cast<float>(ceil_div(cols, kLanes<T>));
  const float per_row = max(kTuning.vector_cycles * vectors, kTuning.row_cycles);
  return max(static_cast<float>(rows) * per_row, kTuning.latency_cycles);
}

// The time to multiply `a` into `cols` columns when its zeros are skipped, as a fraction of the
// time when they are not.
template <class T>
float skipping_cost(Matrix<const T> a, Index depth, Index cols) {
  const Index vectors = ceil_div(cols, kLanes<T>);
  if (a.cols == 1 || vectors < kTuning.skipping_least_vectors ||
      depth < kTuning.skipping_least_depth || depth * vectors < kTuning.skipping_least_work) {
    return 1;
  }
  // Cycles per term: a sparse tile is bound by its loads or, if it is narrow, by latency.
  const float dense = kTuning.vector_cycles * static_cast<float>(vectors);
  const float sparse =
      max(kTuning.skipping_slowdown * dense,
          kTuning.latency_cycles * static_cast<float>(ceil_div(vectors, kRowVectors)));
  return min((estimate_density(a) + kTuning.masking_density) * sparse / dense, 1.0f);
}

template <class T, class Format>
void gemm_block(const Gemm<T>& p, Range rows, Range depth, bool sparse,
                typename Format::Scratch& scratch) {
  constexpr bool kRounds = Format::kRounds;
  const bool down = p.transposed == p.left;
  const LeftBlock<T> block = Format::left(p, rows, depth, scratch);
  const Matrix<const T> a = block.words;
  if (!kRounds && sparse) down ? mask_columns(a, scratch.masks) : mask_rows(a, scratch.masks);
  const Index widest = sparse || rows.size() == 1 ? kRowVectors : kTuning.tile_vectors;
  const Index vectors = ceil_div(p.c.cols, kLanes<T>);
  const bool is_plain = !sparse && p.transposed == p.neither && (!kRounds || p.packed);
  // A single panel reads a only once, so it takes whole rows, in the order in which they lie.
  const bool streams = !kRounds && is_plain && vectors <= widest;
  const Index kc = sparse    ? kMaskTerms
                   : streams ? kTuning.block_depth
                             : kTuning.kc * Format::kTerms;

  const Matrix<const T> b =
      kRounds ? stored_right_part<Format>(p, {0, p.depth()}, {0, p.c.cols}) : p.b;
  const Index b_bytes = b.rows * b.cols * Index{sizeof(T)};
  const bool is_near = is_packed_and_near<Format>(p);
  const bool leads =
      is_plain && rows.size() > 1 && rows.size() < kTuning.few_rows && b_bytes > kTuning.l2_bytes;
  const bool far = !leads && !is_near && rows.size() >= 16 && b_bytes > kTuning.near_bytes;
  const bool a_is_far =
      !kRounds && !down && !streams && a.rows * a.cols * Index{sizeof(T)} > kTuning.l2_bytes / 2;

  Panel<T> panel;
  panel.rows = rows.size();
  panel.a_row_step = down ? 1 : a.stride;
  panel.a_depth_step = down ? a.stride : 1;
  panel.c_stride = p.c.stride;
  panel.streams_a = streams && rows.size() > 1 && depth.size() > kLine<T>;
  panel.b_lead = leads ? kTuning.lead_rows * b.stride : 0;
  // Rounding a's next block would wait for memory, so the panels share the task of asking for it.
  Index later_bytes = 0;
  if constexpr (kRounds) {
    if (is_near && rows.size() >= kRowAlignment)
      later_bytes = kTuning.packed_mc * p.a.stride * Index{sizeof(T)};
    panel.later = reinterpret_cast<const char*>(p.a.row(later_bytes > 0 ? rows.end : 0));
    panel.later_bytes = 0;
  }
  for (Index done = 0, width; done < vectors; done += width) {
    // The last two panels share what is left, so that neither is very narrow.
    const Index left = vectors - done;
    width = left <= widest ? left : left < 2 * widest ? (left + 1) / 2 : widest;
    const Range cols{done * kLanes<T>, min((done + width) * kLanes<T>, p.c.cols)};
    panel.c = p.c.row(rows.begin) + cols.begin;
    for (Index k = depth.begin; k < depth.end; k += kc) {
      const Range terms{k, min(k + kc, depth.end)};
      const Matrix<const T> words = Format::right(p, terms, cols, scratch);
      panel.depth = ceil_div(terms.size(), Format::kTerms);
      panel.a = a.data + (k - depth.begin) / Format::kTerms * panel.a_depth_step;
      panel.b = words.data;
      panel.b_stride = words.stride;
      if constexpr (Format::kScalesSums) {
        panel.scales = p.packed->grids.scales + first_packed_col(p) + cols.begin;
      }
      if (later_bytes > 0) {
        panel.later += panel.later_bytes;
        panel.later_bytes = later_bytes * width * terms.size() / (vectors * p.depth());
      }
      const bool resumes = k > 0 || p.accumulate || block.has_begun_c;
      const bool last = terms.end == p.depth();
      panel.start = resumes ? panel.c : p.bias ? p.bias + cols.begin : nullptr;
      panel.start_stride = resumes ? p.c.stride : 0;
      panel.relu = last && p.fuses_relu();
      panel.activation_gradient =
          last && p.activation_gradient.values
              ? ActivationGradient<T>{p.activation_gradient.values.row_range(rows).col_range(cols),
                                      p.activation_gradient.from_relu}
              : ActivationGradient<T>{};
      if (far) {
        // After a panel's last kc block comes the first one of the next panel.
        const bool wraps = terms.end == depth.end;
        const Range next_terms = Range{wraps ? depth.begin : terms.end, depth.end}.piece(0, kc);
        const Range next_cols = wraps ? Range{cols.end, p.c.cols}.piece(0, cols.size()) : cols;
        panel.next_a = Upcoming::of(left_part(p, rows, next_terms));
        panel.next_b = Upcoming::of(stored_right_part<Format>(p, next_terms, next_cols));
      }
      if (!kRounds && sparse) {
        sparse_panel(panel, width, scratch.masks + (k - depth.begin) / kMaskTerms * panel.rows);
      } else {
        panel.next_a = a_is_far && done == 0 ? Upcoming::of(left_part(p, rows, terms)) : Upcoming{};
        dense_panel<T, Format>(panel, width);
      }
    }
  }
}

// The driver of every precision. `sparse` skips the zeros of a, unless the format rounds.
template <class T, class Format = PlainFormat<T>>
void gemm_blocked(const Gemm<T>& p, bool sparse, typename Format::Scratch& scratch) {
  const Index mc = is_packed_and_near<Format>(p) ? kTuning.packed_mc : kTuning.mc;
  for (Index r = 0; r * mc < p.c.rows; ++r) {
    for (Index k = 0; k < ceil_div(p.depth(), kTuning.block_depth); ++k) {
      gemm_block<T, Format>(p, Range{0, p.c.rows}.piece(r, mc),
                            Range{0, p.depth()}.piece(k, kTuning.block_depth), sparse, scratch);
    }
  }
}

// c = aᵀ · b by way of cᵀ = bᵀ · a. That fills more lanes when c is narrow, as in a last layer. It
// also skips the zeros of b: a first layer's deltas have many, and its inputs often none.
template <class T>
void gemm_mirrored(const Gemm<T>& p, bool sparse, GemmScratch<T>& scratch) {
  constexpr Index kWidth = kRowVectors * kLanes<T>;
  for (Index i = 0; i < ceil_div(p.c.rows, kWidth); ++i) {
    for (Index j = 0; j < ceil_div(p.c.cols, kTuning.kc); ++j) {
      const Range rows = Range{0, p.c.rows}.piece(i, kWidth),
                  cols = Range{0, p.c.cols}.piece(j, kTuning.kc);
      const Matrix<T> part = p.c.row_range(rows).col_range(cols);
      const Matrix<T> mirror{scratch.packed, cols.size(), rows.size(), kWidth};
      if (p.accumulate) transpose<T>(part, mirror.data, mirror.stride);
      gemm_blocked<T>({p.b.col_range(cols), p.a.col_range(rows), mirror, p.left, p.accumulate},
                      sparse, scratch);
      transpose<T>(mirror, part.data, part.stride);
    }
  }
}

template <class T>
void gemm_by_tiles(const Gemm<T>& p, void* memory) {
  static_assert(sizeof(GemmScratch<T>) <= kGemmScratchBytes);
  auto& scratch = *static_cast<GemmScratch<T>*>(memory);
  const float cost = skipping_cost(p.a, p.depth(), p.c.cols);
  if (p.transposed == p.left && p.depth() >= kTuning.transposing_least_depth) {
    const float mirrored = skipping_cost(p.b, p.depth(), p.c.rows);
    const float transposing = kTuning.transposing_terms / static_cast<float>(p.depth());
    if ((mirrored + transposing) * cycles_per_term<T>(p.c.cols, p.c.rows) <
        cost * cycles_per_term<T>(p.c.rows, p.c.cols)) {
      return gemm_mirrored(p, mirrored < 1, scratch);
    }
  }
  gemm_blocked(p, cost < 1, scratch);
}

// A single column lies in memory as a single row does.
template <class T>
FASTMLP_INLINE Matrix<T> as_row(Matrix<T> column) {
  return {column.data, 1, column.rows, column.rows};
}

// Tiles fill their lanes across c, and dot products along the depth.
template <class T>
bool is_too_narrow_for_tiles(const Gemm<T>& p) {
  constexpr auto kMostCols = static_cast<Index>(kTuning.tiles_win_from * kLanes<T>);
  if (p.c.stride != kLine<T> || p.c.cols > kMostCols) return false;
  const Index cycles_per_dot =
      ceil_div(p.depth(), kLanes<T>) * kTuning.dot_cycles_per_3_vectors / 3 +
      kTuning.dot_sum_cycles;
  return static_cast<double>(p.c.cols * cycles_per_dot) <
         kTuning.narrow_tile_cycles * static_cast<double>(p.depth());
}

// As dot products with the columns of b.
template <class T>
void gemm_by_dots(const Gemm<T>& p, void* memory) {
  T* packed = static_cast<GemmScratch<T>*>(memory)->packed;
  constexpr Index kDepth = kTuning.kc * kRowVectors;
  for (Index r = 0; r < p.c.rows; ++r) VectorLanes<T>{}.clear_padding(p.c, r);
  for (Index k = 0; k < ceil_div(p.depth(), kDepth); ++k) {
    const Range terms = Range{0, p.depth()}.piece(k, kDepth);
    Matrix<const T> columns = right_part(p, terms, {0, p.c.cols});
    if (p.transposed != p.right) {
      const Index stride = round_up(terms.size(), kLanes<T>);
      transpose(columns, packed, stride);
      columns = {packed, p.c.cols, terms.size(), stride};
    }
    const Index length = round_up(ceil_div(kTuning.l1_bytes / sizeof(T), terms.size()), 4);
    for (Index r = 0; r < ceil_div(p.c.rows, length); ++r) {
      const Range rows = Range{0, p.c.rows}.piece(r, length);
      dot_products(left_part(p, rows, terms), columns, p.c.row_range(rows), k > 0);
    }
  }
  apply_epilogue(p);
}

// For a weight's or a bias's gradient.
template <class T>
void gemm_down_columns(const Gemm<T>& p, void* scratch) {
  if (p.c.stride == 1 && p.a.stride == 1) {
    dot_products(as_row(p.a), as_row(p.b), p.c, p.accumulate);
  } else if (p.c.stride == 1) {
    vector_times_matrix(p.b.data, p.a, p.c.data, p.accumulate);
  } else if (p.a.stride == 1) {
    vector_times_matrix(p.a.data, p.b, p.c.data, p.accumulate);
  } else {
    gemm_by_tiles(p, scratch);
  }
}

template <class T>
void gemm(const Gemm<T>& p, void* scratch) {
  constexpr Index kTooFewRowsToTranspose = 3;
  const bool flipped = p.transposed == p.right;
  if (p.transposed == p.left) {
    gemm_down_columns(p, scratch);
  } else if (p.c.stride == 1) {
    p.a.stride == 1 ? scale_column(p.a, *p.b.data, p.c)
                    : dot_products(p.a, flipped ? p.b : as_row(p.b), p.c, false);
    apply_epilogue(p);
  } else if (flipped && p.b.stride == 1) {
    Gemm<T> outer = p;
    outer.b = as_row(p.b);
    outer.transposed = p.neither;
    gemm_by_tiles(outer, scratch);
  } else if (is_too_narrow_for_tiles(p) || (flipped && p.batch_rows <= kTooFewRowsToTranspose &&
                                            p.depth() >= kTuning.transposing_least_depth)) {
    gemm_by_dots(p, scratch);
  } else {
    gemm_by_tiles(p, scratch);
  }
}

}  // namespace fastmlp::FASTMLP_ISA
