// How a step's work is cut up. Only shapes decide it, never the thread count, so one seed gives the
// same bits on any number of threads.
#pragma once

#include <vector>

#include "train/dataset.hpp"

namespace fastmlp {

// A batch is cut into shares, each with a gradient of its own, and a share is worked through in
// rounds that fit a cache. A narrow network has many shares, because its gradient is less to pass
// between cores than its activations. A wide one has one share, and spreads each round over the
// threads: first by blocks of rows, then by blocks of parameters.
struct BatchPlan {
  Index share_rows = 0, round_rows = 0;
  Index most_block_rows = 0;
  Index shares = 0;
  bool indivisible = false;

  bool operator==(const BatchPlan&) const = default;
};

// `indivisible` is for a batch whose rows must be seen together.
template <class T>
BatchPlan plan_batch(const Network<T>& network, const Dataset<T>& data, Index rows,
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
