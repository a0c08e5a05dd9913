#pragma once

#include <cstdint>

#include "base/view.hpp"
#include "formulas/updates.hpp"

namespace fastmlp {

// The first invalid cell (row · columns + column) met in each array, as InvalidCell::Array counts.
struct Faults {
  static constexpr Index kNone = INT64_MAX;

  Index first[3] = {kNone, kNone, kNone};

  FASTMLP_INLINE bool any() const { return (first[0] & first[1] & first[2]) != kNone; }
};

// Whatever changes from one training step to the next. It lives in the back end's memory and only
// operations write it, so that a GPU can replay a recorded step without asking the host.
struct StepState {
  std::uint64_t seed = 0;
  Index step = 0;    // updates made so far
  Index cursor = 0;  // rows of this chunk that are done

  Index updating = 0;  // `step` as this step began: updates may run while the step is booked
  double rate = 0;
  UpdateRule::Corrected adam;  // for a layer that has taken every step
  double gradient_scale = 1;   // from clipping

  double loss_sum = 0;    // over the rows before `cursor`
  double first_loss = 0;  // of the chunk's first batch
  Faults faults;
};

}  // namespace fastmlp
