// What each instruction set's build of kernels/derivatives.cpp provides.
#pragma once

#include "backend/jets.hpp"
#include "backend/panels.hpp"

namespace fastmlp {

struct DerivativeKernels {
  JetKernels<float> float32;
  JetKernels<double> float64;
  PanelKernels panels;
};

// Those of `instruction_set()`.
const DerivativeKernels& derivative_kernels();

}  // namespace fastmlp
