#pragma once

#include "backend/operations/lanes.hpp"

namespace fastmlp {

template <class T>
struct RowExponentials {
  T largest, sum;
};

// Writes exp(in - largest) for one row. Subtracting the largest cell rules out overflow.
template <class T, class L>
FASTMLP_INLINE RowExponentials<T> exponentiate(L lanes, Matrix<const T> in, Matrix<T> out,
                                               Index r) {
  using V = typename L::Value;
  const Range cols{0, in.cols};
  const T any_cell = in.row(r)[0];
  V peak(any_cell), total(0);
  lanes.along(r, cols, [&](auto at) { peak = no_less_than(peak, at.keep(at.load(in), any_cell)); });
  const T largest = lanes.max(peak);
  lanes.along(r, cols, [&](auto at) {
    const V e = at.keep(exp(at.load(in) - V(largest)), 0);
    at.store(out, e);
    total += e;
  });
  return {largest, lanes.sum(total)};
}

template <class T>
struct Softmax {
  Matrix<const T> in;
  Matrix<T> out;

  Work work() const { return work_by_rows(out, 40); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    const Softmax self = *this;
    for (Index r = rows.begin; r < rows.end; ++r) {
      const typename L::Value sum(exponentiate(lanes, self.in, self.out, r).sum);
      lanes.along(r, Range{0, self.out.cols},
                  [&](auto at) { at.store(self.out, at.load(self.out) / sum); });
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
