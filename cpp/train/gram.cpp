#include "train/gram.hpp"

#include <algorithm>

namespace fastmlp {

Gram::Gram(Backend<double>& backend, Index side)
    : backend_(backend),
      kernels_(*backend.panel_kernels()),
      panels_(ceil_div(side, kPanel)),
      sums_(backend.device, panels_ * (panels_ + 1) / 2 * kTile),
      upper_(Buffer<double>::uninitialised(backend.device, sums_.size())) {}

double Gram::trace() const {
  double sum = 0;
  for (Index panel = 0; panel < panels_; ++panel) {
    for (Index i = 0; i < kPanel; ++i) sum += tile(sums_, panel, panel)[i * (kPanel + 1)];
  }
  return sum;
}

// The tiles above `rows` are done in all panels, and the panels `rows` are done unless `col` is
// one.
bool Gram::factor_tiles(Range rows, Index col, double shift) {
  // The tiles start out negated, so that the products can be added.
  std::transform(tile(sums_, rows.begin, col), tile(sums_, rows.end, col),
                 tile(upper_, rows.begin, col), std::negate{});
  const auto add_above = [&](Index row, Range cells) {
    kernels_.add_product(tile(upper_, 0, row) + cells.begin * kPanel,
                         tile(upper_, 0, col) + cells.begin * kPanel, cells.size(),
                         tile(upper_, row, col));
  };
  const Range done{0, rows.begin * kPanel};
  for (Index slice = 0; slice < ceil_div(done.end, kSliceRows); ++slice) {
    for (Index row = rows.begin; row < rows.end; ++row)
      add_above(row, done.piece(slice, kSliceRows));
  }
  for (Index row = rows.begin; row < rows.end; ++row) {
    add_above(row, {done.end, row * kPanel});
    double* cells = tile(upper_, row, col);
    if (row == col) {
      for (Index i = 0; i < kPanel; ++i) cells[i * (kPanel + 1)] -= shift;
      return kernels_.factor(cells);
    }
    kernels_.solve(tile(upper_, row, row), cells);
  }
  return true;
}

bool Gram::factor(double shift, Heartbeat& heartbeat) {
  constexpr Index kRowsOfTiles = 4;
  for (Index g = 0; g < ceil_div(panels_, kRowsOfTiles); ++g) {
    const Range rows = Range{0, panels_}.piece(g, kRowsOfTiles);
    for (Index col = rows.begin; col < rows.end; ++col) {
      if (!factor_tiles({rows.begin, col + 1}, col, shift)) return false;
    }
    const Index cols = panels_ - rows.end;
    const auto cost = static_cast<double>(cols * rows.size() * rows.end * kPanel * kTile);
    backend_.for_blocks(cols, cost, [&](Index i) {
      heartbeat.beat();
      factor_tiles(rows, rows.end + i, shift);
    });
  }
  return true;
}

void Gram::solve(double* x) const {
  alignas(64) double own[kPanel];
  for (Index panel = 0; panel < panels_; ++panel) {
    const double* diagonal = tile(upper_, panel, panel);
    double* part = x + panel * kPanel;
    std::fill_n(own, kPanel, 0.0);
    kernels_.add_columns(tile(upper_, 0, panel), panel * kPanel, x, own);
    for (Index i = 0; i < kPanel; ++i) {
      const double* row = diagonal + i * kPanel;
      const double solved = part[i] = (part[i] - own[i]) / row[i];
      for (Index j = i + 1; j < kPanel; ++j) own[j] += row[j] * solved;
    }
  }
  for (Index panel = panels_ - 1; panel >= 0; --panel) {
    const double* diagonal = tile(upper_, panel, panel);
    double* part = x + panel * kPanel;
    for (Index i = kPanel - 1; i >= 0; --i) {
      const double solved = part[i] /= diagonal[i * (kPanel + 1)];
      for (Index j = 0; j < i; ++j) part[j] -= diagonal[j * kPanel + i] * solved;
      own[i] = -solved;
    }
    kernels_.add_rows(tile(upper_, 0, panel), panel * kPanel, own, x);
  }
}

}  // namespace fastmlp
