#include <cstdlib>
#include <string_view>

#include "backend/cpu/kernel_table.hpp"
#include "backend/cpu/rounded_kernels.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

#define FASTMLP_DECLARE_KERNELS(build) \
  namespace build {                    \
  extern const RoundedKernels kernels; \
  }

namespace fastmlp {

FASTMLP_DECLARE_KERNELS(int8_baseline)
FASTMLP_DECLARE_KERNELS(int8_avx2)
FASTMLP_DECLARE_KERNELS(int8_avx_vnni)
FASTMLP_DECLARE_KERNELS(int8_avx512)
FASTMLP_DECLARE_KERNELS(int8_avx512_vnni)
FASTMLP_DECLARE_KERNELS(int8_neon_dotprod)
FASTMLP_DECLARE_KERNELS(int8_emulated512)
FASTMLP_DECLARE_KERNELS(bfloat16_avx512)
FASTMLP_DECLARE_KERNELS(bfloat16_emulated512)

namespace {

#if defined(__x86_64__)
// Clang 14's __builtin_cpu_supports does not know it.
bool has_avx_vnni() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & bit_AVXVNNI);
}
#endif

struct Choice {
  const RoundedKernels* int8;
  const RoundedKernels* bfloat16 = nullptr;
};

// They have the instruction set's own lanes, since a kernel clears only the padding that it
// touches.
Choice choose() {
  [[maybe_unused]] const std::string_view isa = instruction_set().name;
  const char* setting = std::getenv("FASTMLP_DOT_PRODUCTS");
  [[maybe_unused]] const bool allowed = !setting || std::string_view(setting) != "0";
#ifdef FASTMLP_EMULATE_AVX512
  if (isa == "emulated512") {
    return {&int8_emulated512::kernels, allowed ? &bfloat16_emulated512::kernels : nullptr};
  }
#endif
#if defined(__x86_64__)
  if (isa == "avx2")
    return {allowed && has_avx_vnni() ? &int8_avx_vnni::kernels : &int8_avx2::kernels};
  if (isa == "avx512") {
    const bool has_vnni = allowed && __builtin_cpu_supports("avx512vnni");
    const bool has_bf16 = allowed && __builtin_cpu_supports("avx512bf16");
    return {has_vnni ? &int8_avx512_vnni::kernels : &int8_avx512::kernels,
            has_bf16 ? &bfloat16_avx512::kernels : nullptr};
  }
#elif defined(__linux__)
  if (allowed && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return {&int8_neon_dotprod::kernels};
#endif
  return {&int8_baseline::kernels};
}

}  // namespace

const RoundedKernels* rounded_kernels(Precision precision) {
  static const Choice chosen = choose();
  if (precision == Precision::full) return nullptr;
  return precision == Precision::int8 ? chosen.int8 : chosen.bfloat16;
}

}  // namespace fastmlp
