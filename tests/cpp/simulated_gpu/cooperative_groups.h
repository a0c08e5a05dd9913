#pragma once

#include "cuda_runtime.h"

namespace cooperative_groups {

struct this_grid {
  void sync() const { simulated::meet(simulated::of_grid); }
};

}  // namespace cooperative_groups
