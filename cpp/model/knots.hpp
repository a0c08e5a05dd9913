// Prepares a table's numbers for the columns layer.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <stdexcept>
#include <vector>

#include "backend/operations/column_curves.hpp"

namespace fastmlp {

// Centres and scales, and then squeezes the whole line into (-3, 3), so that outliers keep their
// order and lose their weight (Holzmüller, Grinsztajn and Steinwart, 2024).
inline void squeeze(std::span<double> values, double centre, double spread) {
  // As one loop, these would not be vectorised.
  for (double& x : values) x = no_more_than((x - centre) / spread, 1e100);
  for (double& z : values) z = no_less_than(z, -1e100);
  for (double& z : values) z /= std::sqrt(1 + z * z / 9);
}

class NumberColumn {
 public:
  // `knots` are squeezed values.
  NumberColumn(double centre, double spread, std::vector<double> knots)
      : centre_(centre), spread_(spread), knots_(std::move(knots)) {
    const auto not_ascending = [](double a, double b) { return !(a < b); };
    if (knots_.size() < 2 || std::ssize(knots_) > ColumnRows::kMostBins + 1 ||
        std::adjacent_find(knots_.begin(), knots_.end(), not_ascending) != knots_.end()) {
      throw std::invalid_argument("a column needs 2 to 131 knots, in ascending order");
    }
    for (const double knot : std::span(knots_).subspan(1, knots_.size() - 2)) {
      ++first_bin_[square_of(knot) + 1];
    }
    std::partial_sum(first_bin_.begin(), first_bin_.end(), first_bin_.begin());
  }

  // Replaces each number with k + the fraction of the way from knot k to the next, and NaN with -1.
  void to_positions(std::span<double> values) const {
    squeeze(values, centre_, spread_);
    for (double& z : values) z = std::isnan(z) ? -1 : position(z);
  }

 private:
  // A grid over the squeezed line, so fine that most of its squares hold no knot to search among.
  static constexpr int kSquares = 2048;

  static int square_of(double z) {
    return static_cast<int>(std::clamp((z + 3) * (kSquares / 6.0), 0.0, kSquares - 1.0));
  }

  double position(double z) const {
    const int square = square_of(z);
    int k = first_bin_[square];
    const auto lies_beyond = [&] {
      return int{k < first_bin_[square + 1]} & int{knots_[k + 1] <= z};
    };
    k += lies_beyond();  // the first step is the likely one, and a branch would guess it wrong
    while (lies_beyond()) ++k;
    const double fraction = (z - knots_[k]) / (knots_[k + 1] - knots_[k]);
    return k + no_more_than(no_less_than(fraction, 0.0), 1.0);
  }

  double centre_, spread_;
  std::vector<double> knots_;
  std::array<std::uint8_t, kSquares + 1> first_bin_{};
};

}  // namespace fastmlp
