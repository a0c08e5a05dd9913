// The matrix of normal equations, and its Cholesky factor. Each cell is summed in one order, so the
// thread count changes no bit.
#pragma once

#include "backend/memory.hpp"
#include "backend/panels.hpp"
#include "base/heartbeat.hpp"

namespace fastmlp {

// A matrix in panels, as backend/panels.hpp describes them. The last panel is padded with zeros.
class Panels {
 public:
  Panels(Device& device, Index its_rows, Index cols)
      : rows(its_rows), count(ceil_div(cols, kPanel)), cells_(device, count * rows * kPanel) {}

  double* at(Index panel, Index row = 0) const {
    return cells_.data() + (panel * rows + row) * kPanel;
  }

  const Index rows, count;

 private:
  Buffer<double> cells_;
};

// Aᵀ · A, for an A that comes some rows at a time.
class Gram {
 public:
  Gram(Backend<double>& backend, Index side);

  void clear() { sums_.clear(); }
  // The first `rows` of `a`.
  void add(const Panels& a, Index rows, Heartbeat& heartbeat);
  double trace() const;

  // Factors Aᵀ · A + shift · I. False if rounding has left that without a factor.
  bool factor(double shift, Heartbeat& heartbeat);
  // Multiplies `x`, which is padded to whole panels, by the inverse of that.
  void solve(double* x) const;

 private:
  // Only the upper triangle is kept: panel `col` has the tiles from 0 to `col`.
  static double* tile(const Buffer<double>& matrix, Index row, Index col) {
    return matrix.data() + (col * (col + 1) / 2 + row) * kPanel * kPanel;
  }
  bool factor_tiles(Range rows, Index col, double shift);

  Backend<double>& backend_;
  const PanelKernels& kernels_;
  Index panels_;
  Buffer<double> sums_, upper_;
};

}  // namespace fastmlp
