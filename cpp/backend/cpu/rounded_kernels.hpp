// What each build of kernels/rounded.cpp provides: a GEMM at bfloat16, or one at int8.
#pragma once

#include "backend/gemm.hpp"

namespace fastmlp {

// Working memory that a rounded `gemm` needs, aligned to a cache line.
inline constexpr Index kRoundedScratchBytes = 2560 << 10;

struct RoundedKernels {
  const char* name;
  // As `Kernels::gemm`. At int8, b must be packed.
  void (*gemm)(const Gemm<float>& product, void* scratch);
  // Makes a packed factor's words, which start as zeros: from weights, or at int8 from their
  // levels.
  void (*pack)(Matrix<const float> values, Matrix<float> words);
  Index (*saturate)(Index rounds);  // as `Kernels::saturate`
  Index terms_per_word;
  int zero_level;  // the input level that int8 tiles see as 0
};

// The fastest that go with `instruction_set()`. Null where products stay as they are: at full
// precision, and at bfloat16 on a CPU without instructions for it.
const RoundedKernels* rounded_kernels(Precision precision);

}  // namespace fastmlp
