// Prepares a table's numbers for the columns layer.
#pragma once

#include <cmath>
#include <vector>

#include "base/view.hpp"

namespace fastmlp {

// Centres and scales, and then squeezes the whole line into (-3, 3), so that outliers keep their
// order and lose their weight (Holzmüller, Grinsztajn and Steinwart, 2024).
inline double squeeze(double x, double centre, double spread) {
  const double z = std::fmax(std::fmin((x - centre) / spread, 1e100), -1e100);
  return z / std::sqrt(1 + z * z / 9);
}

struct NumberColumn {
  double centre, spread;
  std::vector<double> knots;  // at least two squeezed values, in ascending order

  // k + the fraction of the way from knot k to the next, or -1 for NaN.
  double position(double x) const {
    if (std::isnan(x)) return -1;
    const double z = squeeze(x, centre, spread);
    Index k = 0;
    for (Index left = std::ssize(knots) - 1; left > 1; left -= left / 2) {
      k += knots[k + left / 2] <= z ? left / 2 : 0;
    }
    const double fraction = (z - knots[k]) / (knots[k + 1] - knots[k]);
    return static_cast<double>(k) + std::fmax(std::fmin(fraction, 1), 0);
  }
};

}  // namespace fastmlp
