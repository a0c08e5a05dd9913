// Finds the zeros in a product's left factor: ReLU's outputs and deltas, one-hot inputs, blank
// pixels.
#pragma once

#include "backend/cpu/kernels/tiles.hpp"

namespace fastmlp::FASTMLP_ISA {

// `count` is at most kMaskTerms.
template <class T>
FASTMLP_INLINE TermMask nonzero_cells(const T* cells, Index count) {
  TermMask mask = 0;
  for (Index i = 0; i < count; i += kLanes<T>)
    mask |= (load(cells + i) != Vector<T>(0)).mask() << i;
  return count < kMaskTerms ? mask & ((TermMask{1} << count) - 1) : mask;
}

// The fraction of cells that are not zero, from a sample.
template <class T>
float estimate_density(Matrix<const T> a) {
  constexpr Index kSamples = 8;
  const Index kc_blocks = ceil_div(a.cols, kMaskTerms);
  Index seen = 0, nonzero = 0;
  for (Index i = 0; i < min(kSamples, a.rows * kc_blocks); ++i) {
    const Index kc_block = kc_blocks > kSamples ? i * kc_blocks / kSamples : i % kc_blocks;
    const Range cols = Range{0, a.cols}.piece(kc_block, kMaskTerms);
    seen += cols.size();
    nonzero +=
        __builtin_popcountll(nonzero_cells(a.row(i * a.rows / kSamples) + cols.begin, cols.size()));
  }
  return static_cast<float>(nonzero) / static_cast<float>(seen);
}

// masks[kc block · a.rows + row], for terms that run along a's rows.
template <class T>
void mask_rows(Matrix<const T> a, TermMask* masks) {
  for (Index r = 0; r < a.rows; ++r) {
    for (Index c = 0; c < a.cols; c += kMaskTerms) {
      masks[c / kMaskTerms * a.rows + r] = nonzero_cells(a.row(r) + c, min(a.cols - c, kMaskTerms));
    }
  }
}

// masks[kc block · a.cols + column], for terms that run down a's columns.
template <class T>
void mask_columns(Matrix<const T> a, TermMask* masks) {
  using Word = xsimd::as_unsigned_integer_t<T>;
  using Words = xsimd::batch<Word, Arch>;
  constexpr Index kBits = 8 * sizeof(Word);
  for (Index r = 0; r < a.rows; r += kBits) {
    TermMask* kc_block = masks + r / kMaskTerms * a.cols;
    const Index shift = r % kMaskTerms;
    for (Index c = 0; c < a.cols; c += kLanes<T>) {
      Words found(0), bit(1);
      for (Index i = r; i < min(r + kBits, a.rows); ++i, bit += bit) {
        const auto nonzero = xsimd::batch_bool_cast<Word>(load(a.row(i) + c) != Vector<T>(0));
        found |= select(nonzero, bit, Words(0));
      }
      alignas(64) Word words[kLanes<T>];
      found.store_aligned(words);
      for (Index i = 0; i < min(kLanes<T>, a.cols - c); ++i) {
        kc_block[c + i] = (shift ? kc_block[c + i] : 0) | TermMask{words[i]} << shift;
      }
    }
  }
}

}  // namespace fastmlp::FASTMLP_ISA
