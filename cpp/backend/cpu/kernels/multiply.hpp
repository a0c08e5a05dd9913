// Cuts a product into panels that fit the caches, and picks the kernel for them.
#pragma once

#include "backend/cpu/kernel_table.hpp"
#include "backend/cpu/kernels/dots.hpp"
#include "backend/cpu/kernels/transpose.hpp"
#include "backend/cpu/kernels/vector_lanes.hpp"
#include "backend/cpu/kernels/zeros.hpp"

namespace fastmlp::FASTMLP_ISA {

// A slab is the part of a that is taken through all of b's panels before moving on.
inline constexpr Index kSlabRows = 256, kSlabDepth = 2048;
inline constexpr Index kDenseDepth = 256;

template <class T>
struct ProductScratch {
  T packed_b[kDenseDepth * kRowVectors * kLanes<T>];
  TermMask masks[kSlabRows * kSlabDepth / kMaskTerms];
};

template <class T>
bool skipping_zeros_pays(const Product<T>& p, Index vectors) {
  if (vectors < 3 || p.a.cols == 1 || p.depth() < 16 || p.depth() * vectors < 512) return false;
  // Cycles per term and panel: the sparse tile is bound by latency, whatever its width.
  const auto dense = static_cast<float>(vectors) / 2;
  const auto sparse = 5 * static_cast<float>(ceil_div(vectors, kRowVectors));
  return (estimate_density(p.a) + 0.1f) * sparse < dense;
}

template <class T>
void multiply_slab(const Product<T>& p, Range rows, Range depth, bool sparse,
                   ProductScratch<T>& scratch) {
  const bool down = p.transposed == p.left;
  const Matrix<const T> a =
      down ? p.a.row_range(depth).col_range(rows) : p.a.row_range(rows).col_range(depth);
  if (sparse) down ? mask_columns(a, scratch.masks) : mask_rows(a, scratch.masks);
  const Index widest = sparse || rows.size() == 1 ? kRowVectors : kTarget.tile_vectors;
  const Index stretch = sparse ? kMaskTerms : kDenseDepth;
  const Index vectors = ceil_div(p.c.cols, kLanes<T>);

  Panel<T> panel;
  panel.rows = rows.size();
  panel.a_row_step = down ? 1 : a.stride;
  panel.a_depth_step = down ? a.stride : 1;
  panel.c_stride = p.c.stride;
  for (Index done = 0, width; done < vectors; done += width) {
    // The last two panels share what is left, so that neither is very narrow.
    const Index left = vectors - done;
    width = left <= widest ? left : left < 2 * widest ? (left + 1) / 2 : widest;
    const Range cols{done * kLanes<T>, at_most((done + width) * kLanes<T>, p.c.cols)};
    panel.c = p.c.row(rows.begin) + cols.begin;
    for (Index k = depth.begin; k < depth.end; k += stretch) {
      const Range terms{k, at_most(k + stretch, depth.end)};
      panel.depth = terms.size();
      panel.a = a.data + (k - depth.begin) * panel.a_depth_step;
      if (p.transposed == p.right) {
        panel.b = scratch.packed_b;
        panel.b_stride = width * kLanes<T>;
        transpose(p.b.row_range(cols).col_range(terms), scratch.packed_b, panel.b_stride);
      } else {
        panel.b = p.b.row(k) + cols.begin;
        panel.b_stride = p.b.stride;
      }
      const bool resumes = k > 0 || p.accumulate, last = terms.end == p.depth();
      panel.start = resumes ? panel.c : p.bias ? p.bias + cols.begin : nullptr;
      panel.start_stride = resumes ? p.c.stride : 0;
      panel.relu = last && p.activation.kind == kRelu && !p.activation.slope;
      panel.gate = last && p.gate.values
                       ? Gate<T>{p.gate.values.row_range(rows).col_range(cols), p.gate.from_relu}
                       : Gate<T>{};
      if (sparse) {
        sparse_panel(panel, width, scratch.masks + (k - depth.begin) / kMaskTerms * panel.rows);
      } else {
        dense_panel(panel, width);
      }
    }
  }
}

template <class T>
void multiply_by_tiles(const Product<T>& p, void* memory) {
  static_assert(sizeof(ProductScratch<T>) <= kProductScratchBytes);
  const bool sparse = skipping_zeros_pays(p, ceil_div(p.c.cols, kLanes<T>));
  for (Index r = 0; r < p.c.rows; r += kSlabRows) {
    for (Index k = 0; k < p.depth(); k += kSlabDepth) {
      multiply_slab(p, {r, at_most(r + kSlabRows, p.c.rows)},
                    {k, at_most(k + kSlabDepth, p.depth())}, sparse,
                    *static_cast<ProductScratch<T>*>(memory));
    }
  }
}

// A single column lies in memory as a single row does.
template <class T>
FASTMLP_INLINE Matrix<T> as_row(Matrix<T> column) {
  return {column.data, 1, column.rows, column.rows};
}

template <class T>
void multiply(const Product<T>& p, void* scratch) {
  constexpr Index kTooFewRowsToTranspose = 3;
  if (p.c.stride == 1 && p.transposed != p.left) {
    matrix_times_vector(p.a, p.b.data, p.c.data, p.gate.values.data, p);
  } else if (p.c.stride == 1 && p.a.stride == 1) {
    matrix_times_vector(as_row(p.a), p.b.data, p.c.data, p.gate.values.data, p);
  } else if (p.c.stride == 1) {  // cᵀ = bᵀ · a
    multiply_by_tiles<T>({.a = as_row(p.b), .b = p.a, .c = as_row(p.c), .accumulate = p.accumulate},
                         scratch);
  } else if (p.transposed == p.right && p.b.stride == 1) {
    Product<T> outer = p;
    outer.b = as_row(p.b);
    outer.transposed = p.neither;
    multiply_by_tiles(outer, scratch);
  } else if (p.transposed == p.right && p.batch_rows <= kTooFewRowsToTranspose && p.depth() >= 32) {
    for (Index r = 0; r < p.c.rows; ++r) {
      VectorLanes<T>{}.clear_padding(p.c, r);
      const T* gate = p.gate.values ? p.gate.values.row(r) : nullptr;
      matrix_times_vector(p.b, p.a.row(r), p.c.row(r), gate, p);
    }
  } else {
    multiply_by_tiles(p, scratch);
  }
}

}  // namespace fastmlp::FASTMLP_ISA
