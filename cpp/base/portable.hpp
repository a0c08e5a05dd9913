#pragma once

#include <cstring>

// Marks code that is shared by every instruction set and by the GPU. It must always be inlined: an
// out-of-line copy compiled with AVX-512 could become the one that every caller links.
#ifdef __CUDACC__
#define FASTMLP_INLINE __host__ __device__ __forceinline__
#else
#define FASTMLP_INLINE __attribute__((always_inline)) inline
#endif

// Before a short loop that is to be vectorised: GCC would unroll it first, and then often fail to.
#if defined(__clang__) || defined(__CUDACC__)
#define FASTMLP_KEEP_LOOP
#else
#define FASTMLP_KEEP_LOOP _Pragma("GCC unroll 1")
#endif

namespace fastmlp {

// A cell of a caller's array. Only on the host may it be misaligned: a GPU would load single bytes.
template <class Stored>
FASTMLP_INLINE Stored load_cell(const char* address) {
#ifdef __CUDA_ARCH__
  return *reinterpret_cast<const Stored*>(address);
#else
  Stored value;
  std::memcpy(&value, address, sizeof value);
  return value;
#endif
}

}  // namespace fastmlp
