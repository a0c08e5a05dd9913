#pragma once

#include "backend/operations/lanes.hpp"
#include "formulas/approximations.hpp"

namespace fastmlp {

// Writes exp(in - the row's largest), which cannot overflow, for up to kRowAlignment rows. Each
// stage goes through all of the rows, so that their long chains of latency overlap.
template <class T>
struct RowExponentials {
  alignas(64) T largest[kRowAlignment];
  alignas(64) T sums[kRowAlignment] = {};

  template <class L>
  FASTMLP_INLINE RowExponentials(L lanes, Matrix<const T> in, Matrix<T> out, Range rows) {
    using V = typename L::Value;
    const Range cols{0, in.cols};
    for (Index r = rows.begin; r < rows.end; ++r) {
      const T any_cell = in.row(r)[0];
      V peak(any_cell);
      lanes.along(r, cols,
                  [&](auto at) { peak = no_less_than(peak, at.keep(at.load(in), any_cell)); });
      largest[r - rows.begin] = lanes.max(peak);
    }
    for (Index r = rows.begin; r < rows.end; ++r) {
      const V shift(largest[r - rows.begin]);
      lanes.along(r, cols, [&](auto at) { at.store(out, exponential(at.load(in) - shift)); });
    }
    for (Index r = rows.begin; r < rows.end; ++r) {
      V total(0);
      lanes.along(r, cols, [&](auto at) { total += at.keep(at.load(out), 0); });
      sums[r - rows.begin] = lanes.sum(total);
    }
  }
};

template <class T>
struct Softmax {
  Matrix<const T> in;
  Matrix<T> out;

  Work work() const { return work_by_rows(out, 40); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    const Softmax self = *this;
    for (Index g = 0; g < ceil_div(rows.size(), kRowAlignment); ++g) {
      const Range group = rows.piece(g, kRowAlignment);
      const RowExponentials<T> exponentials(lanes, self.in, self.out, group);
      for (Index r = group.begin; r < group.end; ++r) {
        const typename L::Value inverse(1 / exponentials.sums[r - group.begin]);
        lanes.along(r, Range{0, self.out.cols},
                    [&](auto at) { at.store(self.out, at.load(self.out) * inverse); });
      }
    }
  }
};

// out = p ⊙ (in - p · in). The Jacobian is symmetric, so this serves both directions.
template <class T>
struct SoftmaxDerivative {
  Matrix<const T> probabilities, in;
  Matrix<T> out;

  Work work() const { return work_by_rows(out, 12); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    using V = typename L::Value;
    const Range cols{0, out.cols};
    for (Index r = rows.begin; r < rows.end; ++r) {
      V products(0);
      lanes.along(r, cols,
                  [&](auto at) { products += at.keep(at.load(probabilities) * at.load(in), 0); });
      const V mean(lanes.sum(products));
      lanes.along(r, cols,
                  [&](auto at) { at.store(out, at.load(probabilities) * (at.load(in) - mean)); });
    }
  }
};

}  // namespace fastmlp
