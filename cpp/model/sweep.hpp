// Takes any number of rows through a network, a cache-sized block at a time, so that no
// intermediate result ever has the input's length.
#pragma once

#include <algorithm>

#include "base/heartbeat.hpp"
#include "model/staging.hpp"

namespace fastmlp {

// The most rows that one block should have.
// `streamed_cells` of each row are read in place and only once, so they need no room in the cache.
template <class T>
Index most_block_rows(const Network<T>& network, const WorkspaceLayout<T>& layout,
                      Index streamed_cells = 0) {
  const Index cells = layout.cells_per_row();
  const Tuning& tuning = network.backend.tuning;
  const auto fitting = [](const Tuning::RowBlock& block, Index row_cells) {
    const Index rows = block.bytes / (row_cells * Index{sizeof(T)});
    return std::clamp(rows / kRowAlignment * kRowAlignment, block.least_rows, block.most_rows);
  };
  if (network.flat_size() * Index{sizeof(T)} > tuning.large_weights_bytes) {
    return fitting(tuning.with_large_weights, cells);
  }
  const auto [bytes, least, most] = tuning.with_small_weights;
  return min(fitting({bytes, least, most}, cells - streamed_cells),
             fitting({tuning.streamed_block_bytes, least, most}, cells));
}

// Rows per block when `rows` of them are to be shared out. The thread count has a say only where
// the cut cannot show in the result.
template <class T>
Index block_rows(const Network<T>& network, Index rows, Index most, double cost) {
  constexpr Index kLeast = 32;
  // Every block reads all the weights. Where those outweigh the rows' own values, it is better to
  // have one block, and to share out each product's columns.
  const Index values = rows * (network.inputs() + network.workspace(false).cells_per_row());
  const bool few = rows < 2 * kLeast || (rows <= most && network.flat_size() > 4 * values);
  const Index threads = few                          ? 1
                        : network.uses_library(rows) ? 2
                                                     : network.backend.parallelism(cost);
  if (threads == 1 && rows <= most) return round_up(rows, kRowAlignment);
  const Index blocks = round_up(ceil_div(rows, most), threads);
  return min(round_up(std::max(ceil_div(rows, blocks), kLeast), kRowAlignment), most);
}

template <class T>
struct Sweep {
  const Network<T>& network;
  const InputReader<T>& input;
  Heartbeat& heartbeat;
  bool derivatives = false;
  double passes = 1;  // the cost of a row, in passes forward
  Index rows = input.array().rows();
  const Index* subset = nullptr;
  Index target_cols = 1;
  bool in_place = false;  // for a plain input, which `fn` then has to check
  WorkspaceLayout<T> layout = network.workspace(derivatives);

  // Calls fn(pass, selection, faults) for each block, with its input loaded.
  template <class F>
  void run(F fn) {
    if (rows == 0) return;
    Backend<T>& backend = network.backend;
    const Slot input_slot = input.reserve(layout);
    const double cost = passes * static_cast<double>(rows) * network.cost_per_row(input.array());
    const bool reads_in_place = in_place && !subset;
    Index length = kRowAlignment;
    if (rows > kRowAlignment) {
      const Index streamed_cells = reads_in_place ? input_slot.stride : 0;
      length = block_rows(network, rows, most_block_rows(network, layout, streamed_cells), cost);
    }
    // The array's last block is copied, so it is a short one if that is worth reading the weights
    // again.
    const bool has_tail = reads_in_place && length > kRowAlignment &&
                          network.flat_size() < length * input_slot.stride;
    const Range body{0, has_tail ? input.rows_in_place() / kRowAlignment * kRowAlignment : rows};
    const Index body_blocks = ceil_div(body.end, length), blocks = body_blocks + (body.end < rows);
    Faults faults;
    const Mirror<Faults> device_faults(backend.device, &faults, 1);
    const auto run_block = [&](Index block) {
      if (block > 0) heartbeat.beat();
      const Range span = block < body_blocks ? body.piece(block, length) : Range{body.end, rows};
      const Scratch scratch(backend.device, layout.bytes(length));
      Pass<T> pass{.backend = backend,
                   .parameters = network.parameters(),
                   .workspace = scratch.as<T>(),
                   .capacity = length,
                   .rows = {0, span.size()},
                   .derivatives = derivatives,
                   .batch_rows = rows};
      const Selection selection{span.begin, subset};
      if (!input.attach(pass, input_slot, selection, in_place)) {
        input.load(pass, selection, device_faults.data());
      } else {
        pass.spare_input = pass.view(input_slot);
      }
      fn(pass, selection, device_faults.data());
    };
    blocks == 1 ? run_block(0) : backend.for_blocks(blocks, cost, run_block);
    device_faults.download();
    if (faults.any()) raise_faults(faults, network.inputs(), target_cols);
  }
};

}  // namespace fastmlp
