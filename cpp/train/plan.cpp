#include "train/plan.hpp"

#include <bit>

#include "model/sweep.hpp"

namespace fastmlp {
namespace {

// The length of the fewest equal pieces that are no longer than about `most`.
Index even_length(Index total, Index most, Index unit) {
  return round_up(ceil_div(total, ceil_div(total, most)), unit);
}

}  // namespace

template <class T>
BatchPlan plan_batch(const Network<T>& network, const Dataset<T>& data, Index rows,
                     bool indivisible) {
  constexpr Index kMostShares = 32, kLeastShareRows = 64, kWideRoundRows = 1024;
  constexpr double kLeastShareCost = 700'000;

  const Index whole = round_up(rows, kRowAlignment);
  if (indivisible) return {rows, whole, whole, 1, true};
  WorkspaceLayout<T> layout = network.workspace(true);
  data.input().reserve(layout);
  const Index most = most_block_rows(network, layout);
  if (network.backend.granularity.whole_batches) return {rows, at_most(whole, most), most, 1};

  // Below this many rows, a share's gradient is larger than its activations.
  const Index break_even = std::max(network.flat_size() / layout.cells_per_row(), kLeastShareRows);
  const double cost = 3 * static_cast<double>(rows) * network.cost_per_row(data.input().array());
  const Index worthwhile =
      std::min({rows / break_even, static_cast<Index>(cost / kLeastShareCost), kMostShares});
  if (break_even > 256 || (worthwhile < 2 && cost >= 2 * kLeastShareCost)) {
    const Index round_rows = even_length(rows, at_most(4 * most, kWideRoundRows), kRowAlignment);
    return {rows, round_rows, most, 1};
  }
  const auto shares = std::bit_floor(static_cast<std::uint64_t>(std::max<Index>(worthwhile, 1)));
  const Index share_rows = ceil_div(rows, static_cast<Index>(shares));
  const Index in_cache = at_most((320 << 10) / (layout.cells_per_row() * Index{sizeof(T)}), 512);
  const Index round_rows =
      even_length(share_rows, std::max(in_cache, 2 * break_even), kRowAlignment);
  return {share_rows, round_rows, round_rows, ceil_div(rows, share_rows)};
}

template <class T>
std::vector<ParameterBlock> plan_parameters(const Network<T>& network,
                                            const std::vector<double>& rates) {
  // Small enough that a block's gradient is still in cache for the update, and with enough rows to
  // pay for reading the deltas.
  constexpr Index kCells = (128 << 10) / sizeof(T), kLeastRows = 128;

  std::vector<ParameterBlock> blocks;
  Index strips = 0;
  for (const Tensor& tensor : network.tensors()) {
    if (tensor.role == Tensor::statistic || rates[tensor.layer] == 0) continue;
    const Index most = network.backend.granularity.whole_batches || tensor.role == Tensor::coupled
                           ? tensor.rows
                           : std::max(kCells / tensor.stride, kLeastRows);
    const Index length = even_length(tensor.rows, most, kRowAlignment);
    for (Index i = 0; i < ceil_div(tensor.rows, length); ++i) {
      const Range rows = Range{0, tensor.rows}.piece(i, length);
      const Strips cells = network.backend.strips(round_up(rows.size() * tensor.stride, kLine<T>));
      blocks.push_back({&tensor, rows, tensor.start + rows.begin * tensor.stride, cells, strips});
      strips += cells.count();
    }
  }
  return blocks;
}

template BatchPlan plan_batch(const Network<float>&, const Dataset<float>&, Index, bool);
template BatchPlan plan_batch(const Network<double>&, const Dataset<double>&, Index, bool);
template std::vector<ParameterBlock> plan_parameters(const Network<float>&,
                                                     const std::vector<double>&);
template std::vector<ParameterBlock> plan_parameters(const Network<double>&,
                                                     const std::vector<double>&);

}  // namespace fastmlp
