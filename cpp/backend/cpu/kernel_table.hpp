// What each instruction set's build of kernels/ provides.
#pragma once

#include <string>
#include <vector>

#include "backend/cpu/tuning.hpp"
#include "backend/gemm.hpp"

namespace fastmlp {

// Working memory that `gemm` needs, aligned to a cache line.
inline constexpr Index kGemmScratchBytes = 256 << 10;

template <class T>
struct Kernels {
  // Applies the bias, the activation gradient and a plain ReLU, and leaves any other activation to
  // the caller.
  void (*gemm)(const Gemm<T>& product, void* scratch);
  // Whether `gemm` would save time by leaving out the zeros of a.
  bool (*skips_zeros)(const Gemm<T>& product);
  void (*const* operations)(const void* operation, Range items);  // as `Operations` lists them
  // Runs multiply-adds on registers alone, and returns how many it ran.
  Index (*saturate)(Index rounds);
};

struct InstructionSet {
  const char* name;
  CpuTuning tuning;
  Kernels<float> float32;
  Kernels<double> float64;

  template <class T>
  const Kernels<T>& kernels() const {
    if constexpr (sizeof(T) == 4) {
      return float32;
    } else {
      return float64;
    }
  }
};

// The widest one that this CPU runs, unless FASTMLP_ISA names another.
const InstructionSet& instruction_set();

std::vector<std::string> supported_instruction_sets();

}  // namespace fastmlp
