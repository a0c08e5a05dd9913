#include <cstdlib>
#include <stdexcept>

#include "backend/cpu/derivative_kernels.hpp"
#include "backend/cpu/kernel_table.hpp"

namespace fastmlp {

namespace baseline {
extern const InstructionSet table;
extern const DerivativeKernels derivative_table;
}  // namespace baseline
namespace avx2 {
extern const InstructionSet table;
extern const DerivativeKernels derivative_table;
}  // namespace avx2
namespace avx512 {
extern const InstructionSet table;
extern const DerivativeKernels derivative_table;
}  // namespace avx512
namespace emulated512 {
extern const InstructionSet table;
extern const DerivativeKernels derivative_table;
}  // namespace emulated512

namespace {

// From the slowest to the fastest.
std::vector<const InstructionSet*> supported() {
  std::vector<const InstructionSet*> sets;
#ifdef FASTMLP_EMULATE_AVX512
  sets.push_back(&emulated512::table);
#endif
  sets.push_back(&baseline::table);
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2")) {
    return sets;
  }
  sets.push_back(&avx2::table);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl")) {
    sets.push_back(&avx512::table);
  }
#endif
  return sets;
}

const InstructionSet& choose() {
  const char* forced = std::getenv("FASTMLP_ISA");
  if (!forced || !*forced) return *supported().back();
  std::string choices;
  for (const InstructionSet* set : supported()) {
    if (std::string(forced) == set->name) return *set;
    choices.append(choices.empty() ? "" : ", ").append(set->name);
  }
  throw std::invalid_argument("FASTMLP_ISA must be one that this CPU runs (" + choices +
                              "), got '" + forced + "'");
}

}  // namespace

const InstructionSet& instruction_set() {
  static const InstructionSet& chosen = choose();
  return chosen;
}

const DerivativeKernels& derivative_kernels() {
  [[maybe_unused]] const InstructionSet* chosen = &instruction_set();
#ifdef FASTMLP_EMULATE_AVX512
  if (chosen == &emulated512::table) return emulated512::derivative_table;
#endif
#ifdef __x86_64__
  if (chosen == &avx512::table) return avx512::derivative_table;
  if (chosen == &avx2::table) return avx2::derivative_table;
#endif
  return baseline::derivative_table;
}

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet* set : supported()) names.emplace_back(set->name);
  return names;
}

}  // namespace fastmlp
