#pragma once

#include "backend/operations/lanes.hpp"

namespace fastmlp {

// out = (in - mean) / scale or, if `inverse`, in · scale + mean. A derivative has no mean.
template <class T>
struct Rescale {
  Matrix<const T> in;
  const T *mean, *scale;  // per column; `mean` may be null
  bool inverse;
  Matrix<T> out;

  Work work() const { return work_by_rows(out, 8); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    using V = typename L::Value;
    const Rescale self = *this;
    lanes.over(rows, self.out.cols, [&](auto at) {
      const V x = at.load(self.in), factor = at.keep(at.per_column(self.scale), 1);
      const V centre = self.mean ? at.per_column(self.mean) : V(0);
      at.store(self.out, self.inverse ? mul_add(x, factor, centre) : (x - centre) / factor);
    });
  }
};

}  // namespace fastmlp
