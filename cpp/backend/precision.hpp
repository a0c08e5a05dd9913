// The precisions of a GEMM's factors. Its sums are never less than float32 or int32.
#pragma once

#include "base/view.hpp"

namespace fastmlp {

enum class Precision : std::uint8_t { full, bfloat16, int8 };

// A layer with fewer inputs or units than this keeps full precision. Rounding would save it little
// time, and it is usually the first or the last, where rounding costs the most accuracy.
inline constexpr Index kLeastRoundedSide = 16;

// The grids of an int8 layer. Input k is lows[k] + steps[k] · level, for a level from 0 to 255.
// Weight (k, j) is scales[j] / steps[k] · level, for a level from -127 to 127.
struct Quantisation {
  static constexpr int kTopInputLevel = 255, kTopWeightLevel = 127;

  const float *lows = nullptr, *steps = nullptr, *scales = nullptr;
};

// A right factor that has been rounded once, in the form that its back end multiplies by.
struct PackedFactor {
  const float* weights = nullptr;  // the first of those that it was made from
  Matrix<const float> words;       // each 32-bit word holds a column's next few terms
  // For int8 alone, and padded with zeros. The bias includes what the inputs' lows contribute.
  Quantisation grids = {};
  const float *inverse_steps = nullptr, *bias = nullptr;
};

}  // namespace fastmlp
