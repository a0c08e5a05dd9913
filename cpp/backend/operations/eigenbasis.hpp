// One step of orthogonal iteration towards the eigenvectors of a covariance matrix.
#pragma once

#include "backend/operations/lanes.hpp"

namespace fastmlp {

// Given `product` = basis · covariance, replaces the rows of `basis` with those of the product,
// made orthonormal by the modified Gram-Schmidt process.
template <class T>
struct RefineEigenbasis {
  // Keeps the directions in which nothing varies, as those of dead units, from vanishing.
  static constexpr double kRidge = 1e-5;

  Matrix<T> basis;
  Matrix<const T> product, covariance;

  Work work() const { return {1, 0, 1, {Work::Items::team}}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range) const {
    using V = typename L::Value;
    const RefineEigenbasis self = *this;
    const Range cols{0, basis.cols};
    double trace = 1e-30;
    for (Index i = 0; i < basis.rows; ++i) trace += covariance.row(i)[i];
    const V unit(static_cast<T>(1 / trace)), ridge(static_cast<T>(kRidge));
    lanes.share({0, basis.rows}, [&](Index i) {
      lanes.along(i, cols, [&](auto at) {
        at.store(self.basis, mul_add(ridge, at.load(self.basis), unit * at.load(self.product)));
      });
    });
    const auto dot = [&](Index i, Index j) {
      V sum(0);
      lanes.along(i, cols, [&](auto at) {
        sum = mul_add(at.load(self.basis), at.in_row(j).load(self.basis), sum);
      });
      return lanes.sum(sum);
    };
    for (Index i = 0; i < basis.rows; ++i) {
      lanes.share({i, i + 1}, [&](Index) {
        const V inverse(1 / sqrt(dot(i, i)));
        lanes.along(i, cols, [&](auto at) { at.store(self.basis, inverse * at.load(self.basis)); });
      });
      lanes.share({i + 1, basis.rows}, [&](Index j) {
        const V overlap(-dot(i, j));
        lanes.along(j, cols, [&](auto at) {
          at.store(self.basis,
                   mul_add(overlap, at.in_row(i).load(self.basis), at.load(self.basis)));
        });
      });
    }
  }
};

}  // namespace fastmlp
