#pragma once

#include "backend/memory.hpp"
#include "backend/panels.hpp"
#include "base/heartbeat.hpp"

namespace fastmlp {

inline constexpr Index kTile = kPanel * kPanel;
// So many rows of a few panels stay in the second-level cache while the other panels go by.
inline constexpr Index kSliceRows = 256;

// A matrix in panels, as backend/panels.hpp describes them. The last panel is padded with zeros.
class Panels {
 public:
  Panels(Device& device, Index its_rows, Index cols)
      : rows(its_rows), count(ceil_div(cols, kPanel)), cells_(device, count * rows * kPanel) {}

  double* at(Index panel, Index row = 0) const {
    return cells_.data() + (panel * rows + row) * kPanel;
  }

  Index rows, count;

 private:
  Buffer<double> cells_;
};

// Adds aᵀ · b, over their first `rows`, to the tiles for which `tile(a's panel, b's)` is not null.
// Each cell is summed in one order, so the thread count changes no bit.
inline void add_products(Backend<double>& backend, const Panels& a, const Panels& b, Index rows,
                         FunctionRef<double*(Index, Index)> tile, Heartbeat& heartbeat) {
  constexpr Index kGroup = 8;
  const PanelKernels& kernels = *backend.panel_kernels();
  const Index slices = ceil_div(rows, kSliceRows), slice_rows = ceil_div(rows, slices);
  // Few panels take several slices in one meeting of the threads.
  const Index at_once = ceil_div(kGroup, a.count), groups = ceil_div(a.count, kGroup);
  const auto cost =
      static_cast<double>(a.count * b.count * min(at_once * slice_rows, rows) * kTile);
  for (Index run = 0; run < ceil_div(slices, at_once); ++run) {
    const Range these = Range{0, slices}.piece(run, at_once);
    backend.for_blocks(groups * b.count, cost, [&](Index block) {
      const Range group = Range{0, a.count}.piece(block / b.count, kGroup);
      const Index col = block % b.count;
      for (Index s = these.begin; s < these.end; ++s) {
        const Range slice = Range{0, rows}.piece(s, slice_rows);
        for (Index row = group.begin; row < group.end; ++row) {
          if (double* sums = tile(row, col))
            kernels.add_product(a.at(row, slice.begin), b.at(col, slice.begin), slice.size(), sums);
        }
      }
      heartbeat.beat();
    });
  }
}

}  // namespace fastmlp
