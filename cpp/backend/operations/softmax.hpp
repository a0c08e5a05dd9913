#pragma once

#include <limits>

#include "backend/operations/lanes.hpp"
#include "formulas/approximations.hpp"

namespace fastmlp {

// Writes exp(in - the row's largest), which cannot overflow, for up to kRowAlignment rows. Each
// stage goes through all of the rows, so that their long chains of latency overlap.
template <class T>
struct RowExponentials {
  static constexpr T kLowest = std::numeric_limits<T>::lowest();

  alignas(64) T largest[kRowAlignment];
  alignas(64) T sums[kRowAlignment] = {};

  template <class L, class Rows>
  FASTMLP_INLINE RowExponentials(L, Rows rows, Matrix<const T> in, Matrix<T> out) {
    using V = typename L::Value;
    rows.each([&](auto row) {
      V peak(kLowest);
      row.along([&](auto at) { peak = max(peak, at.keep(at.load(in), kLowest)); });
      row.set(largest, row.max(peak));
    });
    rows.each([&](auto row) {
      const V shift(row.get(largest));
      row.along([&](auto at) { at.store(out, exponential(at.load(in) - shift)); });
    });
    rows.each([&](auto row) {
      V total(0);
      row.along([&](auto at) { total += at.keep(at.load(out), 0); });
      row.set(sums, row.sum(total));
    });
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
      lanes.by_rows(self.in.row_range(group), self.out.row_range(group),
                    [&](auto these, Matrix<const T> z, Matrix<T> p) {
                      const RowExponentials<T> exponentials(lanes, these, z, p);
                      these.each([&](auto row) {
                        const typename L::Value inverse(T(1) / row.get(exponentials.sums));
                        row.along([&](auto at) { at.store(p, at.load(p) * inverse); });
                      });
                    });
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
