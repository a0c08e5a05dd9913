#pragma once

#include <string>
#include <vector>

#include "base/view.hpp"

namespace fastmlp::bench {

struct Options {
  std::vector<Index> sizes = {54, 128, 128, 7};
  Index batch = 256;
  Index rows = 0;  // 0 for enough to fill a few dozen batches
  std::string activation = "relu", dtype = "float32", device = "cpu";
  std::string precision;  // the dtype unless it is given
  int threads = 1;
  double seconds = 1;
  bool predict = false, json = false, help = false;
};

extern const char* const kUsage;

// Throws std::invalid_argument.
Options parse_options(const std::vector<std::string>& arguments);

}  // namespace fastmlp::bench
