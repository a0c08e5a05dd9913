// Kernels for normal equations. A matrix is kept as panels of kPanel columns, each with its rows
// end to end, so that every factor of every product is read in the order in which it lies.
#pragma once

#include "base/view.hpp"

namespace fastmlp {

// It is whole register tiles on every instruction set.
inline constexpr Index kPanel = 24;

// A tile is kPanel rows of a panel.
struct PanelKernels {
  // panel = fromᵀ, where `from` has kPanel rows at most.
  void (*transpose)(Matrix<const double> from, double* panel);
  // panel[p][c] = left[c][p] · right[c][p], for `cols` columns. The factors are whole cache lines.
  void (*transpose_products)(const double* const* left, const double* const* right, Index cols,
                             Index rows, double* panel);
  // tile += aᵀ · b. The tile after it is fetched meanwhile.
  void (*add_product)(const double* a, const double* b, Index rows, double* tile);
  // across += panelᵀ · down
  void (*add_columns)(const double* panel, Index rows, const double* down, double* across);
  // down += panel · across
  void (*add_rows)(const double* panel, Index rows, const double* across, double* down);
  // Replaces -Uᵀ · U with the upper triangle U. False if there is no such U.
  bool (*factor)(double* tile);
  // Replaces -Uᵀ · X with X.
  void (*solve)(const double* upper, double* tile);
};

}  // namespace fastmlp
