#pragma once

#include <string>
#include <vector>

#include "base/view.hpp"

namespace fastmlp {

// One layer of the core: its own arithmetic, then an activation, then dropout.
struct LayerSpec {
  // dense, layer_norm, batch_norm, embedding, columns, softmax, identity, or the two ends of a
  // residual block: fork and join.
  std::string kind = "dense";
  Index units = 0;  // dense only
  std::string activation = "linear";
  double dropout = 0;
  double epsilon = 1e-5, momentum = 0.1;  // the norms
  std::vector<Index> levels = {};         // embedding: per input column, 0 for a number
  std::vector<Index> column_sizes = {};  // columns: a number's bins, or minus a count of categories
  Index embedding_width = 0;
  bool tabulated = false;  // columns: for prediction only
};

}  // namespace fastmlp
