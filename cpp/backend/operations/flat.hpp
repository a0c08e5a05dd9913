// Vector arithmetic on flat buffers: parameters, gradients and moments.
#pragma once

#include "backend/operations/lanes.hpp"

namespace fastmlp {

// out = a·x + b·y. A null x or y counts as zero.
template <class T>
struct Combine {
  Strips strips;
  T* out;
  T a = 0;
  const T* x = nullptr;
  T b = 0;
  const T* y = nullptr;

  Work work() const { return strips.work(8); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    using V = typename L::Value;
    const Combine self = *this;
    strips.visit(lanes, items, [&](auto at) {
      const V first = self.x ? V(self.a) * at.per_column(self.x) : V(0);
      at.set_column(self.out, self.y ? mul_add(V(self.b), at.per_column(self.y), first) : first);
    });
  }
};

// Adds `count` buffers, which lie `spacing` apart, into the first of them.
template <class T>
struct SumBuffers {
  Strips strips;
  T* first;
  Index count, spacing;

  Work work() const { return strips.work(4 * static_cast<double>(count)); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    const SumBuffers self = *this;
    strips.visit(lanes, items, [&](auto at) {
      auto sum = at.per_column(self.first);
      for (Index i = 1; i < self.count; ++i) sum += at.per_column(self.first + i * self.spacing);
      at.set_column(self.first, sum);
    });
  }
};

// sums[strip] = x · y over each strip.
template <class T>
struct Dot {
  Strips strips;
  const T *x, *y;
  double* sums;

  Work work() const { return strips.work(8); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    using V = typename L::Value;
    for (Index strip = items.begin; strip < items.end; ++strip) {
      V sum(0);
      strips.visit(lanes, Range{strip, strip + 1},
                   [&](auto at) { sum = mul_add(at.per_column(x), at.per_column(y), sum); });
      const T total = lanes.sum(sum);
      if (lanes.leads()) sums[strip] = total;
    }
  }
};

}  // namespace fastmlp
