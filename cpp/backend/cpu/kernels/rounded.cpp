// The GEMM at bfloat16 or at int8. It is compiled once for each instruction that they can use.
#include "backend/cpu/kernels/rounded_formats.hpp"
#include "backend/cpu/kernels/saturate.hpp"
#include "backend/cpu/rounded_kernels.hpp"

namespace fastmlp::FASTMLP_ISA {
namespace {

template <class Format>
void rounded_gemm(const Gemm<float>& product, void* scratch) {
  static_assert(sizeof(RoundedScratch) <= kRoundedScratchBytes);
  Gemm<float> p = product;
  if (Format::kScalesSums) p.bias = p.packed->bias + first_packed_col(p);
  gemm_blocked<float, Format>(p, false, *static_cast<RoundedScratch*>(scratch));
}

template <class Format>
constexpr RoundedKernels kernels_for(int zero_level = 0) {
  return {Format::kName,           rounded_gemm<Format>, Format::pack,
          saturate<float, Format>, Format::kTerms,       zero_level};
}

}  // namespace

#ifdef FASTMLP_BFLOAT16
extern constinit const RoundedKernels kernels = kernels_for<Bfloat16Format<Bfloat16Arithmetic>>();
#else
extern constinit const RoundedKernels kernels =
    kernels_for<Int8Format<Int8Arithmetic>>(Int8Arithmetic::kZeroLevel);
#endif

}  // namespace fastmlp::FASTMLP_ISA
