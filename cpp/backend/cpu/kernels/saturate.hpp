#pragma once

#include "backend/cpu/kernels/tiles.hpp"

namespace fastmlp::FASTMLP_ISA {

// Runs multiply-adds on registers alone, and returns how many it ran.
template <class T, class Arithmetic = PlainArithmetic>
__attribute__((flatten)) Index saturate(Index rounds) {
  constexpr int kChains = 12;  // enough independent sums to fill every pipeline
  volatile T opaque = 0.5;
  const Vector<T> half(opaque);
  Tile<T, 1, kChains> tile;
  tile.each([&](Vector<T>& sum, int, Index) { sum = Vector<T>(opaque); });
  for (Index i = 0; i < rounds; ++i) {
    tile.each([&](Vector<T>& sum, int, Index) { sum = Arithmetic::multiply_add(half, half, sum); });
  }
  tile.each([&](Vector<T>& sum, int, Index) { opaque = reduce_add(sum); });
  return rounds * kChains * kLanes<T> * Arithmetic::kTerms;
}

}  // namespace fastmlp::FASTMLP_ISA
