#include "train/plan.hpp"

#include <algorithm>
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
BatchPlan plan_batch(const Network<T>& network, const Subset<T>& data, Index rows,
                     bool indivisible) {
  const Tuning& tuning = network.backend.tuning;
  const Index whole = round_up(rows, kRowAlignment);
  if (indivisible) return {rows, whole, whole, 1, true};
  WorkspaceLayout<T> layout = network.workspace(true);
  data.input().reserve(layout);
  const Index most = most_block_rows(network, layout);
  if (tuning.whole_batches) return {rows, min(whole, most), most, 1};

  // Each block of rows works a coupled tensor through anew, so the blocks are few and large.
  if (std::ranges::count(network.tensors(), Tensor::coupled, &Tensor::role)) {
    const Index micro_batch_rows = even_length(rows, tuning.micro_batch_rows, kRowAlignment);
    return {rows, micro_batch_rows, micro_batch_rows, 1};
  }

  // Below this many rows, a shard's gradient is larger than its activations.
  const Index break_even =
      std::max(network.flat_size() / layout.cells_per_row(), tuning.least_shard_rows);
  const double cost = 3 * static_cast<double>(rows) * network.cost_per_row(data.input().array());
  const Index worthwhile = std::min(
      {rows / break_even, static_cast<Index>(cost / tuning.least_shard_cost), tuning.most_shards});
  if (break_even > tuning.wide_from_rows ||
      (worthwhile < 2 && cost >= 2 * tuning.least_shard_cost)) {
    const Index micro_batch_rows =
        even_length(rows, min(4 * most, tuning.wide_micro_batch_rows), kRowAlignment);
    return {rows, micro_batch_rows, most, 1};
  }
  const auto shards = std::bit_floor(static_cast<std::uint64_t>(std::max<Index>(worthwhile, 1)));
  const Index shard_rows = ceil_div(rows, static_cast<Index>(shards));
  const Index in_cache = min(tuning.micro_batch_bytes / (layout.cells_per_row() * Index{sizeof(T)}),
                             tuning.micro_batch_rows);
  const Index micro_batch_rows =
      even_length(shard_rows, std::max(in_cache, 2 * break_even), kRowAlignment);
  return {shard_rows, micro_batch_rows, micro_batch_rows, ceil_div(rows, shard_rows)};
}

template <class T>
std::vector<ParameterBlock> plan_parameters(const Network<T>& network,
                                            const std::vector<double>& rates) {
  const Tuning& tuning = network.backend.tuning;
  const Index block_cells = tuning.parameter_block_bytes / Index{sizeof(T)};
  std::vector<ParameterBlock> blocks;
  Index strips = 0;
  for (const Tensor& tensor : network.tensors()) {
    if (!tensor.learns() || rates[tensor.layer] == 0) continue;
    const Index most = tensor.role == Tensor::coupled
                           ? tensor.rows
                           : std::max(block_cells / tensor.stride, tuning.least_parameter_rows);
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

template BatchPlan plan_batch(const Network<float>&, const Subset<float>&, Index, bool);
template BatchPlan plan_batch(const Network<double>&, const Subset<double>&, Index, bool);
template std::vector<ParameterBlock> plan_parameters(const Network<float>&,
                                                     const std::vector<double>&);
template std::vector<ParameterBlock> plan_parameters(const Network<double>&,
                                                     const std::vector<double>&);

}  // namespace fastmlp
