// The matrix of normal equations, and its Cholesky factor. Each cell is summed in one order, so the
// thread count changes no bit.
#pragma once

#include "train/panels.hpp"

namespace fastmlp {

// Aᵀ · A, which the caller adds up.
class Gram {
 public:
  Gram(Backend<double>& backend, Index side);

  void clear() { sums_.clear(); }
  // A tile of it, for `row` ≤ `col`. The next row's follows it.
  double* sums(Index row, Index col) { return tile(sums_, row, col); }
  double trace() const;

  // Factors Aᵀ · A + shift · I. False if rounding has left that without a factor.
  bool factor(double shift, Heartbeat& heartbeat);
  // Multiplies `x`, which is padded to whole panels, by the inverse of that.
  void solve(double* x) const;

 private:
  // Only the upper triangle is kept: panel `col` has the tiles from 0 to `col`.
  static double* tile(const Buffer<double>& matrix, Index row, Index col) {
    return matrix.data() + (col * (col + 1) / 2 + row) * kTile;
  }
  bool factor_tiles(Range rows, Index col, double shift);

  Backend<double>& backend_;
  const PanelKernels& kernels_;
  Index panels_;
  Buffer<double> sums_, upper_;
};

}  // namespace fastmlp
