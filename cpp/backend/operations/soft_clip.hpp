#pragma once

#include "backend/operations/lanes.hpp"

namespace fastmlp {

// Centres and scales a column, and then clips the whole line into (-3, 3), so that outliers keep
// their order and lose their weight (Holzmüller, Grinsztajn and Steinwart, 2024). NaN stays NaN.
template <class T>
struct SoftClip {
  Matrix<T> column;
  T centre, scale;

  Work work() const { return work_by_rows(column, 30); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    using V = typename L::Value;
    const SoftClip self = *this;
    const V far(static_cast<T>(kIsSingle<T> ? 1e18 : 1e100));  // its square is still finite
    lanes.over(rows, 1, [&](auto at) {
      const V scaled = (at.load(self.column) - V(self.centre)) / V(self.scale);
      const V z = max(min(scaled, far), -far);
      at.store(self.column, z / sqrt(V(1) + z * z / V(9)));
    });
  }
};

}  // namespace fastmlp
