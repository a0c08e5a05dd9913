#pragma once

#include "backend/backend.hpp"

namespace fastmlp {

// `Backend::pack` on the CPU.
std::shared_ptr<const PackedFactor> pack_on_cpu(Matrix<const float> weights, const float* bias,
                                                Precision precision, const Quantisation& grids);

}  // namespace fastmlp
