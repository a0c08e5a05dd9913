// The instruction set that this folder is being compiled for.
// All of the folder's code is in the namespace FASTMLP_ISA, so that builds cannot be mixed up.
#pragma once

#include <xsimd/xsimd.hpp>

#include "backend/cpu/tuning.hpp"

namespace fastmlp::FASTMLP_ISA {

#if defined(XSIMD_WITH_EMULATED) && XSIMD_WITH_EMULATED
using Arch = xsimd::emulated<512>;
inline constexpr CpuTuning kTuning = kEmulated512Tuning;
#elif defined(__AVX512F__)
using Arch = xsimd::avx512bw;
inline constexpr CpuTuning kTuning = kAvx512Tuning;
#elif defined(__AVX2__)
using Arch = xsimd::fma3<xsimd::avx2>;
inline constexpr CpuTuning kTuning = kAvx2Tuning;
#elif defined(__aarch64__)
using Arch = xsimd::neon64;
inline constexpr CpuTuning kTuning = kNeonTuning;
#else
using Arch = xsimd::sse2;
inline constexpr CpuTuning kTuning = kBaselineTuning;
#endif

template <class T>
using Vector = xsimd::batch<T, Arch>;

template <class T>
inline constexpr Index kLanes = Vector<T>::size;

template <class T>
FASTMLP_INLINE Vector<T> load(const T* from) {
  return Vector<T>::load_unaligned(from);
}

// 0, 1, 2, …
template <class T>
FASTMLP_INLINE Vector<T> lane_numbers() {
  static constexpr T numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(numbers);
}

template <class T>
FASTMLP_INLINE Vector<T> first_lanes(Vector<T> v, Index count, T fill = 0) {
  return select(lane_numbers<T>() < Vector<T>(static_cast<T>(count)), v, Vector<T>(fill));
}

// Calls fn(std::integral_constant<int, n>) for an n from 1 to Most that is known only at run time.
template <int Most, class F>
FASTMLP_INLINE void with_constant(Index n, F fn) {
  if (n == Most) return fn(std::integral_constant<int, Most>{});
  if constexpr (Most > 1) with_constant<Most - 1>(n, fn);
}

}  // namespace fastmlp::FASTMLP_ISA
