#pragma once

#include "backend/cpu/kernels/gemm.hpp"

namespace fastmlp::FASTMLP_ISA {

// A dense product whose caller has seen to the caches. `vectors` go across all of `panel`.
template <class T>
void near_product(Panel<T> panel, Index vectors) {
  while (vectors > 0) {
    const Index width = ceil_div(vectors, ceil_div(vectors, kTuning.tile_vectors));
    dense_panel<T, PlainFormat<T>>(panel, width);
    panel.b += width * kLanes<T>;
    panel.c += width * kLanes<T>;
    if (panel.start) panel.start += width * kLanes<T>;
    vectors -= width;
  }
}

}  // namespace fastmlp::FASTMLP_ISA
