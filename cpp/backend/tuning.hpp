// How a back end wants work cut up. Each instruction set, and the GPU, has one table of these.
// A cost is the multiply-adds of a GEMM that take as long.
#pragma once

#include "base/view.hpp"

namespace fastmlp {

inline constexpr Index kNever = Index{1} << 40;

struct Tuning {
  // The device has no cache to keep a block in, and is slow to ask. So a batch is one block.
  bool whole_batches = false;
  Index loss_group_rows = 0;       // rows that share a partial sum of the loss
  Index strip_length = 0;          // cells of a flat buffer that share one
  Index column_run_rows = kNever;  // the most that one item walks down a column
  // A GEMM with no side shorter than this goes to a library whose rounding depends on its rows.
  Index library_from = kNever;

  // Blocks of rows. Each block reads all the weights, so where those are large, so are the blocks.
  struct RowBlock {
    Index bytes, least_rows, most_rows;
  };
  Index large_weights_bytes = 0;
  RowBlock with_large_weights = {}, with_small_weights = {};
  Index streamed_block_bytes = 0;  // the most of a block, with the rows that it reads in place
  Index in_place_units = 0;  // a first layer with no more reads a caller's array where it lies
  // The last layers that write a caller's array themselves.
  Index direct_output_least_units = kNever, direct_output_inputs_below = 0;

  // Shards of a batch, and their micro-batches: see train/plan.hpp.
  Index most_shards = 1, least_shard_rows = 0;
  double least_shard_cost = 0;
  Index wide_from_rows = 0;  // a network is wide if its gradient is as large as this many rows
  Index micro_batch_bytes = 0, micro_batch_rows = 0, wide_micro_batch_rows = 0;

  // Blocks of parameters: small enough that the gradient is still in cache for the update, and
  // with enough rows to pay for reading the deltas.
  Index parameter_block_bytes = kNever, least_parameter_rows = 0;
  double update_cost = 0;  // of one parameter

  double slice_cost = 0;       // of the steps between two looks at the state: a few milliseconds
  double long_block_cost = 0;  // too long to keep Ctrl-C waiting for
};

}  // namespace fastmlp
