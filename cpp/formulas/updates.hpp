// Update rules and the learning-rate schedule, with PyTorch's conventions.
#pragma once

#include "base/view.hpp"
#include "formulas/scalar.hpp"

namespace fastmlp {

struct UpdateRule {
  enum Kind { sgd, adam, adamw };

  Kind kind = adam;
  double rate = 1e-3;
  double momentum = 0;                                // SGD's
  double beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8;  // Adam's
  double weight_decay = 0;
  bool nesterov = false;
  // scikit-learn adds epsilon before Adam's bias correction, and PyTorch after it.
  bool epsilon_before_correction = false;

  FASTMLP_INLINE int moments() const { return kind != sgd ? 2 : momentum != 0 ? 1 : 0; }

  // Adam's two bias corrections at the `t`th step, folded into its rate and its epsilon.
  struct Corrected {
    double step_size = 0, epsilon = 0;
  };
  FASTMLP_INLINE Corrected corrected(double step_rate, Index t) const {
    const double correction2 = sqrt(1 - std::pow(beta2, static_cast<double>(t)));
    return {step_rate * correction2 / (1 - std::pow(beta1, static_cast<double>(t))),
            epsilon * (epsilon_before_correction ? 1 : correction2)};
  }
};

// A linear warm-up and then half a cosine. Positions count epochs, with fractions.
struct Schedule {
  double warmup = 0;
  double span = 0;   // where the cosine ends; 0 for none
  double floor = 0;  // the fraction of the rate that is left there

  // The factor on the rate for a step that goes from position `from` to `to`.
  FASTMLP_INLINE double factor(double from, double to) const {
    if (to < warmup) return to / warmup;
    if (span <= warmup) return 1;
    const double progress = min(max((from - warmup) / (span - warmup), 0.0), 1.0);
    return floor + (1 - floor) * 0.5 * (1 + cos(3.141592653589793 * progress));
  }
};

template <class V>
struct SgdStep {
  V rate, momentum;
  bool nesterov;

  FASTMLP_INLINE V operator()(V weight, V gradient, V& velocity) const {
    velocity = mul_add(momentum, velocity, gradient);
    return mul_add(-rate, nesterov ? mul_add(momentum, velocity, gradient) : velocity, weight);
  }
};

// Both bias corrections are folded into `step_size` and `epsilon`.
template <class V>
struct AdamStep {
  V step_size, epsilon, shrink;
  V gain1, gain2;  // 1 - beta

  FASTMLP_INLINE V operator()(V weight, V gradient, V& mean, V& square) const {
    mean = mul_add(gain1, gradient - mean, mean);
    square = mul_add(gain2, mul_add(gradient, gradient, -square), square);
    return mul_add(-step_size, mean / (sqrt(square) + epsilon), shrink * weight);
  }
};

}  // namespace fastmlp
