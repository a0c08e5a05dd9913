// The instruction set that this folder is being compiled for, and its block sizes.
// All of the folder's code is in the namespace FASTMLP_ISA, so that builds cannot be mixed up.
#pragma once

#include <xsimd/xsimd.hpp>

#include "base/view.hpp"

namespace fastmlp::FASTMLP_ISA {

inline constexpr Index kNever = Index{1} << 40;

struct Target {
  const char* name;
  int tile_vectors;  // across a register tile
  int tile_rows[5];  // down a register tile, by its vectors across
  Index blas_from;
};

#if defined(XSIMD_WITH_EMULATED) && XSIMD_WITH_EMULATED
using Arch = xsimd::emulated<512>;
inline constexpr Target kTarget{"emulated512", 4, {0, 8, 8, 8, 6}, kNever};
#elif defined(__AVX512F__)
using Arch = xsimd::avx512bw;
// The tiles were faster than OpenBLAS at every size that was measured.
inline constexpr Target kTarget{"avx512", 4, {0, 8, 8, 8, 6}, kNever};
#elif defined(__AVX2__)
using Arch = xsimd::fma3<xsimd::avx2>;
inline constexpr Target kTarget{"avx2", 2, {0, 8, 6}, 1024};
#elif defined(__aarch64__)
using Arch = xsimd::neon64;
// On CPUs with SME, the bundled OpenBLAS picks kernels that give wrong products under emulation.
inline constexpr Target kTarget{"neon", 4, {0, 8, 8, 6, 5}, kNever};
#else
using Arch = xsimd::sse2;
inline constexpr Target kTarget{"baseline", 2, {0, 8, 5}, 64};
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
