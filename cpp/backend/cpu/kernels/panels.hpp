// The kernels that backend/panels.hpp describes.
#pragma once

#include "backend/cpu/kernels/near_product.hpp"
#include "backend/panels.hpp"

namespace fastmlp::FASTMLP_ISA {

inline constexpr Index kPanelVectors = kPanel / kLanes<double>;

inline void transpose_to_panel(Matrix<const double> from, double* panel) {
  transpose(from, panel, kPanel);
}

__attribute__((flatten)) inline void transpose_products(const double* const* left,
                                                        const double* const* right, Index cols,
                                                        Index rows, double* panel) {
  constexpr Index kRowsAtOnce = 32;
  alignas(64) double products[kPanel * kRowsAtOnce];
  for (Index first = 0; first < rows; first += kRowsAtOnce) {
    const Index count = min(kRowsAtOnce, rows - first);
    for (Index c = 0; c < cols; ++c) {
      for (Index r = 0; r < count; r += kLanes<double>)
        (load(left[c] + first + r) * load(right[c] + first + r))
            .store_aligned(products + c * kRowsAtOnce + r);
    }
    transpose_inline<double>({products, cols, count, kRowsAtOnce}, panel + first * kPanel, kPanel);
  }
}

inline void add_product(const double* a, const double* b, Index rows, double* tile) {
  if (rows == 0) return;
  Panel<double> panel{};
  panel.rows = panel.a_depth_step = panel.b_stride = panel.c_stride = panel.start_stride = kPanel;
  panel.depth = rows;
  panel.a = a;
  panel.a_row_step = 1;
  panel.b = b;
  panel.start = panel.c = tile;
  panel.next_b = Upcoming::of<double>({tile + kPanel * kPanel, kPanel, kPanel, kPanel});
  near_product(panel, kPanelVectors);
}

inline void add_columns(const double* panel, Index rows, const double* down, double* across) {
  vector_times_matrix<double>(down, {panel, rows, kPanel, kPanel}, across, true);
}

inline void add_rows(const double* panel, Index rows, const double* across, double* down) {
  dot_products<double>({panel, rows, kPanel, kPanel}, {across, 1, kPanel, kPanel},
                       {down, rows, 1, 1}, true);
}

// Adds to a row of `tile` what the rows above it, which are solved, have contributed to it.
FASTMLP_INLINE void eliminate(const double* upper, double* tile, Index row) {
  Tile<double, 1, kPanelVectors> sums;
  double* cells = tile + row * kPanel;
  sums.each([&](auto& sum, int, Index col) { sum = load(cells + col); });
  for (Index k = 0; k < row; ++k) sums.add(upper + k * kPanel + row, 0, tile + k * kPanel);
  sums.each([&](auto& sum, int, Index col) { sum.store_unaligned(cells + col); });
}

FASTMLP_INLINE void scale_row(double* cells, double factor) {
  for (Index col = 0; col < kPanel; col += kLanes<double>)
    (load(cells + col) * factor).store_unaligned(cells + col);
}

__attribute__((flatten)) inline bool factor_tile(double* tile) {
  for (Index row = 0; row < kPanel; ++row) {
    eliminate(tile, tile, row);
    double* cells = tile + row * kPanel;
    if (!(cells[row] < 0)) return false;
    for (Index col = 0; col < row; ++col) cells[col] = 0;
    scale_row(cells, -1 / __builtin_sqrt(-cells[row]));
  }
  return true;
}

__attribute__((flatten)) inline void solve_tile(const double* upper, double* tile) {
  for (Index row = 0; row < kPanel; ++row) {
    eliminate(upper, tile, row);
    scale_row(tile + row * kPanel, -1 / upper[row * kPanel + row]);
  }
}

}  // namespace fastmlp::FASTMLP_ISA
