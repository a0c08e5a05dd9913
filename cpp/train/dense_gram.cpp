#include "train/dense_gram.hpp"

#include <array>

namespace fastmlp {
namespace {

Index pairs_of(Index count) { return count * (count + 1) / 2; }
Index pair_index(Index i, Index k) { return pairs_of(std::max(i, k)) + min(i, k); }

// `unit(i)` has a cell for each of `points`.
template <class F>
void store_pairs(const PanelKernels& kernels, Index units, F unit, Index points, const Panels& to,
                 Index first_row) {
  std::array<const double*, kPanel> left, right;
  Index panel = 0, filled = 0;
  for (Index i = 0; i < units; ++i) {
    for (Index k = 0; k <= i; ++k) {
      left[filled] = unit(i);
      right[filled++] = unit(k);
      if (filled < kPanel && k + 1 < units) continue;
      kernels.transpose_products(left.data(), right.data(), std::exchange(filled, 0), points,
                                 to.at(panel++, first_row));
    }
  }
}

}  // namespace

Range DenseGram::panels_within(const JetStep& step) {
  const Index first = ceil_div(step.factor.column, kPanel);
  return {first, std::max(first, (step.factor.column + inputs(step) * step.out.width) / kPanel)};
}

bool DenseGram::saves_work(const JetStep& step) {
  if (step.kind != JetStep::dense || !step.factor.learns()) return false;
  const Index down = ceil_div(pairs_of(inputs(step)), kPanel);
  const Index across = ceil_div(pairs_of(step.out.width), kPanel);
  const Index storing = (down + across) / 2;  // in tiles that take as long
  return down * across + storing < pairs_of(panels_within(step).size());
}

DenseGram::DenseGram(Backend<double>& backend, const JetStep& step, Index rows)
    : backend_(backend),
      step_(step),
      input_pairs_(backend.device, rows, pairs_of(inputs(step))),
      adjoint_pairs_(backend.device, rows, pairs_of(step.out.width)),
      sums_(Buffer<double>::uninitialised(backend.device,
                                          input_pairs_.count * adjoint_pairs_.count * kTile)) {}

void DenseGram::store(const JetPass<double>& pass, Index count, Index first_row) const {
  const JetBlock<double>& block = pass.block();
  const std::vector<double> ones(block.points, 1);
  const auto input = [&](Index i) {
    return i < step_.in.width ? block.value(step_.in, i) : ones.data();
  };
  const auto adjoint = [&](Index j) { return block.adjoint(step_.out, j); };
  const PanelKernels& kernels = *backend_.panel_kernels();
  store_pairs(kernels, inputs(step_), input, count, input_pairs_, first_row);
  store_pairs(kernels, step_.out.width, adjoint, count, adjoint_pairs_, first_row);
}

void DenseGram::add(Index rows, Heartbeat& heartbeat) {
  const auto tile = [&](Index row, Index col) {
    return sums_.data() + (col * input_pairs_.count + row) * kTile;
  };
  add_products(backend_, input_pairs_, adjoint_pairs_, rows, tile, heartbeat);
}

void DenseGram::write_to(Gram& gram) const {
  const Range within = panels();
  const Index units = step_.out.width, panel_cells = input_pairs_.count * kTile;
  std::vector<Index> across(units * units);  // a pair of adjoints' place in `sums_`
  for (Index cell = 0; cell < units * units; ++cell) {
    const Index pair = pair_index(cell / units, cell % units);
    across[cell] = pair / kPanel * panel_cells + pair % kPanel;
  }
  const auto cost = static_cast<double>(64 * pairs_of(within.size()) * kTile);
  backend_.for_blocks(within.size(), cost, [&](Index block) {
    const Index panel = within.begin + block, first = panel * kPanel - step_.factor.column;
    double* to = gram.sums(within.begin, panel);
    for (Index row = first - block * kPanel; row < first + kPanel; ++row) {
      const Index i = row / units, *places = &across[row % units * units];
      for (Index k = first / units, l = first % units, left = kPanel; left > 0; ++k, l = 0) {
        const double* from = sums_.data() + pair_index(i, k) * kPanel;
        for (; l < units && left > 0; ++l, --left) *to++ = from[places[l]];
      }
    }
  });
}

}  // namespace fastmlp
