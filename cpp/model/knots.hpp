// Prepares a table's numbers for the columns layer.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <stdexcept>
#include <vector>

#include "backend/backend.hpp"

namespace fastmlp {

// `values` must be followed by padding, up to a whole cache line.
inline void soft_clip(std::span<double> values, double centre, double scale) {
  const Matrix<double> column{values.data(), std::ssize(values), 1, 1};
  find_backend<double>("cpu").run(SoftClip<double>{column, centre, scale});
}

class NumberColumn {
 public:
  // `knots` are soft-clipped values.
  NumberColumn(double centre, double scale, std::vector<double> knots)
      : centre_(centre), scale_(scale), knots_(std::move(knots)) {
    const auto not_ascending = [](double a, double b) { return !(a < b); };
    if (knots_.size() < 2 || std::ssize(knots_) > ColumnRows::kMostBins + 1 ||
        knots_.front() < -3 || knots_.back() > 3 ||
        std::adjacent_find(knots_.begin(), knots_.end(), not_ascending) != knots_.end()) {
      throw std::invalid_argument("a column needs 2 to 131 knots from -3 to 3, in ascending order");
    }
    for (const double knot : std::span(knots_).subspan(1, knots_.size() - 2)) {
      ++first_bin_[square_of(knot) + 1];
    }
    std::partial_sum(first_bin_.begin(), first_bin_.end(), first_bin_.begin());
  }

  // Replaces each number with k + the fraction of the way from knot k to the next, and NaN with -1.
  // `values` are padded as for `soft_clip`.
  void to_positions(std::span<double> values) const {
    soft_clip(values, centre_, scale_);
    const double lowest = knots_.front(), highest = knots_.back();
    for (double& z : values) z = max(min(z, highest), lowest);
    for (double& z : values) z = std::isnan(z) ? -1 : position(z);
  }

 private:
  // A grid over the soft-clipped line, so fine that most of its squares hold no knot to search
  // among.
  static constexpr int kSquares = 2048;

  // For z from -3 to 3.
  static int square_of(double z) { return static_cast<int>((z + 3) * ((kSquares - 1) / 6.0)); }

  double position(double z) const {
    const int square = square_of(z);
    int k = first_bin_[square];
    const auto lies_beyond = [&] {
      return int{k < first_bin_[square + 1]} & int{knots_[k + 1] <= z};
    };
    k += lies_beyond();  // the first step is the likely one, and a branch would guess it wrong
    while (lies_beyond()) ++k;
    return k + (z - knots_[k]) / (knots_[k + 1] - knots_[k]);
  }

  double centre_, scale_;
  std::vector<double> knots_;
  std::array<std::uint8_t, kSquares + 1> first_bin_{};
};

}  // namespace fastmlp
