// How a step's work is cut up. Only shapes decide it, never the thread count, so one seed gives the
// same bits on any number of threads.
#pragma once

#include <vector>

#include "train/subset.hpp"

namespace fastmlp {

// A batch is cut into shards, each with a gradient of its own, and a shard is worked through in
// micro-batches that fit a cache. A narrow network has many shards, because its gradient is less to
// pass between cores than its activations. A wide one has one shard, and spreads each micro-batch
// over the threads: first by blocks of rows, then by blocks of parameters.
struct BatchPlan {
  Index shard_rows = 0, micro_batch_rows = 0;
  Index most_block_rows = 0;
  Index shards = 0;
  bool indivisible = false;

  bool operator==(const BatchPlan&) const = default;
};

// `indivisible` is for a batch whose rows must be seen together.
template <class T>
BatchPlan plan_batch(const Network<T>& network, const Subset<T>& data, Index rows,
                     bool indivisible);

// Rows of one tensor: a run of the flat buffers.
struct ParameterBlock {
  const Tensor* tensor;
  Range rows;
  Index start;
  Strips strips;
  Index first_strip;  // among those of all blocks
};

// The blocks of the layers whose rate is not zero.
template <class T>
std::vector<ParameterBlock> plan_parameters(const Network<T>& network,
                                            const std::vector<double>& rates);

}  // namespace fastmlp
