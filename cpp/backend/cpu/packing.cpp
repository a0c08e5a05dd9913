#include "backend/cpu/packing.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/cpu/rounded_kernels.hpp"
#include "backend/memory.hpp"

namespace fastmlp {
namespace {

class OwnedFactor : public PackedFactor {
 public:
  // Zeros that live as long as the factor does.
  Matrix<float> add(Index rows, Index cols) {
    const Index stride = padded_stride<float>(cols);
    return {buffers_.emplace_back(host_device(), rows * stride).data(), rows, cols, stride};
  }

  template <class F>
  const float* add_vector(Index size, F value_at) {
    float* values = add(1, size).data;
    for (Index i = 0; i < size; ++i) values[i] = static_cast<float>(value_at(i));
    return values;
  }

 private:
  std::vector<Buffer<float>> buffers_;
};

// Gives the factor its grids and its bias, and returns the weights' levels.
std::vector<float> quantise(OwnedFactor& factor, Matrix<const float> weights, const float* bias,
                            const Quantisation& grids, int zero_level) {
  constexpr double kTop = Quantisation::kTopWeightLevel;
  std::vector<float> levels(weights.rows * weights.cols);
  std::vector<double> at_zero(bias, bias + weights.cols);
  for (Index k = 0; k < weights.rows; ++k) {
    const double step = grids.steps[k], zero = grids.lows[k] + zero_level * step;
    for (Index j = 0; j < weights.cols; ++j) {
      const double weight = weights.row(k)[j], level = std::rint(weight * step / grids.scales[j]);
      levels[k * weights.cols + j] = static_cast<float>(std::clamp(level, -kTop, kTop));
      at_zero[j] += zero * weight;
    }
  }
  factor.grids = {factor.add_vector(weights.rows, [&](Index k) { return grids.lows[k]; }),
                  factor.add_vector(weights.rows, [&](Index k) { return grids.steps[k]; }),
                  factor.add_vector(weights.cols, [&](Index j) { return grids.scales[j]; })};
  factor.inverse_steps =
      factor.add_vector(weights.rows, [&](Index k) { return 1 / grids.steps[k]; });
  factor.bias = factor.add_vector(weights.cols, [&](Index j) { return at_zero[j]; });
  return levels;
}

}  // namespace

std::shared_ptr<const PackedFactor> pack_on_cpu(Matrix<const float> weights, const float* bias,
                                                Precision precision, const Quantisation& grids) {
  const RoundedKernels* kernels = rounded_kernels(precision);
  if (!kernels) return nullptr;
  const auto factor = std::make_shared<OwnedFactor>();
  const Matrix<float> words =
      factor->add(ceil_div(weights.rows, kernels->terms_per_word), weights.cols);
  factor->weights = weights.data;
  factor->words = words;
  if (precision == Precision::int8) {
    const std::vector<float> levels = quantise(*factor, weights, bias, grids, kernels->zero_level);
    kernels->pack({levels.data(), weights.rows, weights.cols, weights.cols}, words);
  } else {
    kernels->pack(weights, words);
  }
  return factor;
}

}  // namespace fastmlp
