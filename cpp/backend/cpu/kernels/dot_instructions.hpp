// The arithmetic of tiles whose factors are rounded, in each instruction set's own intrinsics,
// since xsimd has none of them. A float's 32 bits serve as a word of several terms.
#pragma once

#include "backend/cpu/kernels/tiles.hpp"
#include "backend/precision.hpp"

namespace fastmlp::FASTMLP_ISA {

using Floats = Vector<float>;
using Integers = Vector<std::int32_t>;

FASTMLP_INLINE Integers bits_of(Floats v) { return xsimd::bitwise_cast<std::int32_t>(v); }
FASTMLP_INLINE Floats with_bits(Integers v) { return xsimd::bitwise_cast<float>(v); }

// Adding this to a small float rounds it, and leaves the integer in the sum's lowest bits.
inline constexpr float kRounder = 0x1.8p23f;

// int8: `store_levels` takes input levels with kRounder added, and writes them as `Term`s.
struct IntegerSums {
  static constexpr bool kScalesSums = true;
  static constexpr int kZeroLevel = 0;

  static FASTMLP_INLINE Floats as_number(Floats sum) { return to_float(bits_of(sum)); }
};

// Where an instruction is in assembly, that ties its sum to one register through the casts.
#if defined(__AVX512VNNI__)
struct Int8Arithmetic : IntegerSums {
  using Term = std::int8_t;
  static constexpr const char* kName = "avx512_vnni";
  static constexpr Index kTerms = 4;

  static FASTMLP_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.data) : "v"(a.data), "v"(b.data));
    return sum;
  }
  static FASTMLP_INLINE void store_levels(Floats levels, float* to) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(bits_of(levels)));
  }
};
#elif defined(__AVXVNNI__)
struct Int8Arithmetic : IntegerSums {
  using Term = std::int8_t;
  static constexpr const char* kName = "avx_vnni";
  static constexpr Index kTerms = 4;

  static FASTMLP_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.data) : "x"(a.data), "x"(b.data));
    return sum;
  }
  static FASTMLP_INLINE void store_levels(Floats levels, float* to) {
    const __m256i bytes = _mm256_shuffle_epi8(bits_of(levels), Integers(0x0c080400));
    _mm_storel_epi64(
        reinterpret_cast<__m128i*>(to),
        _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1)));
  }
};
#elif defined(__AVX2__)
// Terms are widened to 16 bits, because the instruction for pairs of bytes saturates.
struct Int8Arithmetic : IntegerSums {
  using Term = std::int16_t;
  static constexpr const char* kName = kTuning.name;
  static constexpr Index kTerms = 2;

  static FASTMLP_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
#ifdef __AVX512F__
    const Integers products = _mm512_madd_epi16(bits_of(a), bits_of(b));
#else
    const Integers products = _mm256_madd_epi16(bits_of(a), bits_of(b));
#endif
    asm("vpaddd %1, %0, %0" : "+v"(sum.data) : "v"(products.data));
    return sum;
  }
  static FASTMLP_INLINE void store_levels(Floats levels, float* to) {
#ifdef __AVX512F__
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), _mm512_cvtepi32_epi16(bits_of(levels)));
#else
    const __m256i low = bits_of(levels) & Integers(0xff);
    _mm_storeu_si128(
        reinterpret_cast<__m128i*>(to),
        _mm_packs_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
#endif
  }
};
#elif defined(__ARM_FEATURE_DOTPROD)
struct Int8Arithmetic : IntegerSums {
  using Term = std::int8_t;
  static constexpr const char* kName = "neon_dotprod";
  static constexpr Index kTerms = 4;
  static constexpr int kZeroLevel = 128;  // both factors are signed

  static FASTMLP_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
    return with_bits(vdotq_s32(bits_of(sum), vreinterpretq_s8_f32(a), vreinterpretq_s8_f32(b)));
  }
  static FASTMLP_INLINE void store_levels(Floats levels, float* to) {
    const int16x4_t halves = vmovn_s32(bits_of(levels) - Integers(kZeroLevel));
    const int8x8_t bytes = vmovn_s16(vcombine_s16(halves, halves));
    __builtin_memcpy(to, &bytes, sizeof *to);
  }
};
#else
// Levels as floats, which any CPU multiplies as fast as float32. A kc block's sums are exact.
struct Int8Arithmetic : PlainArithmetic {
  using Term = float;
  static constexpr const char* kName = "portable";
  static constexpr bool kScalesSums = true;
  static constexpr int kZeroLevel = 0;
  static_assert(kTuning.kc * Quantisation::kTopInputLevel * Quantisation::kTopWeightLevel <
                1 << 24);

  static FASTMLP_INLINE Floats as_number(Floats sum) { return sum; }
  static FASTMLP_INLINE void store_levels(Floats levels, float* to) {
    (levels - Floats(kRounder)).store_unaligned(to);
  }
};
#endif

// bfloat16: `pair_along` rounds two vectors and pairs their neighbouring lanes, in order.
// `pair_across` pairs each lane of one with the same lane of the other.
#if defined(__AVX512BF16__)
struct Bfloat16Arithmetic {
  static constexpr const char* kName = "avx512_bf16";
  static constexpr Index kTerms = 2;
  static constexpr bool kScalesSums = false;

  static FASTMLP_INLINE Floats multiply_add(Floats a, Floats b, Floats sum) {
    return _mm512_dpbf16_ps(sum, (__m512bh)a.data, (__m512bh)b.data);
  }
  static FASTMLP_INLINE Floats pair_along(Floats first, Floats second) {
    return (__m512)_mm512_cvtne2ps_pbh(second, first);
  }
  static FASTMLP_INLINE Floats pair_across(Floats first, Floats second) {
    const Integers lane = to_int(lane_numbers<float>());
    const Integers order = lane | ((lane + Integers(16)) << 16);
    return with_bits(_mm512_permutexvar_epi16(order, bits_of(pair_along(first, second))));
  }
};
#elif defined(XSIMD_WITH_EMULATED) && XSIMD_WITH_EMULATED
// The same in plain arithmetic, so that any CPU can test all that surrounds the instructions.
struct Bfloat16Arithmetic {
  static constexpr const char* kName = "emulated";
  static constexpr Index kTerms = 2;
  static constexpr bool kScalesSums = false;

  static __attribute__((noinline)) Floats multiply_add(Floats a, Floats b, Floats sum) {
    const auto first = [](Floats words) { return with_bits(bits_of(words) << 16); };
    const auto second = [](Floats words) { return with_bits(bits_of(words) & Integers(~0xffff)); };
    return first(a) * first(b) + (second(a) * second(b) + sum);
  }
  static Floats pair_along(Floats first, Floats second) { return pair(first, second, 2, 1); }
  static Floats pair_across(Floats first, Floats second) {
    return pair(first, second, 1, kLanes<float>);
  }

 private:
  // To the nearest, and a tie to the even one.
  static std::uint32_t rounded(float x) {
    const auto bits = __builtin_bit_cast(std::uint32_t, x);
    return x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  static __attribute__((noinline)) Floats pair(Floats first, Floats second, Index step, Index gap) {
    float cells[2 * kLanes<float>], words[kLanes<float>];
    first.store_unaligned(cells);
    second.store_unaligned(cells + kLanes<float>);
    for (Index i = 0; i < kLanes<float>; ++i) {
      const std::uint32_t word = rounded(cells[i * step]) | rounded(cells[i * step + gap]) << 16;
      words[i] = __builtin_bit_cast(float, word);
    }
    return load(words);
  }
};
#endif

}  // namespace fastmlp::FASTMLP_ISA
