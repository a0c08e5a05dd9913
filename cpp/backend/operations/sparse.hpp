// The first layer's products for a sparse input. They cost in proportion to the stored entries.
#pragma once

#include "backend/operations/lanes.hpp"
#include "base/arrays.hpp"

namespace fastmlp {

template <class T>
struct SparseRows {
  SparseArray<T> array;
  Selection selection;

  FASTMLP_INLINE Range entries(Index r) const {
    const Index row = selection.row(r);
    return {array.starts[row], array.starts[row + 1]};
  }
  double entries_per_row() const {
    return 1 + static_cast<double>(array.stored) / static_cast<double>(array.rows);
  }
};

// out = in · weights + bias
template <class T>
struct SparseProduct {
  SparseRows<T> in;
  Matrix<const T> weights;
  const T* bias;
  Matrix<T> out;

  Work work() const { return work_by_rows(out, 6 * in.entries_per_row()); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    const SparseProduct self = *this;
    const Range cols{0, out.cols};
    for (Index r = rows.begin; r < rows.end; ++r) {
      lanes.along(r, cols, [&](auto at) { at.store(self.out, at.per_column(self.bias)); });
      const Range entries = self.in.entries(r);
      Index e = entries.begin;
      for (; e + 4 <= entries.end; e += 4) self.template add<4>(lanes, r, e);
      for (; e < entries.end; ++e) self.template add<1>(lanes, r, e);
    }
  }

 private:
  // Several entries at once, so that their rows of weights are on their way at the same time.
  template <int Count, class L>
  FASTMLP_INLINE void add(L lanes, Index r, Index first) const {
    using V = typename L::Value;
    const T* rows[Count];
    V values[Count];
    for (int i = 0; i < Count; ++i) {
      rows[i] = weights.row(in.array.columns[first + i]);
      values[i] = V(in.array.values[first + i]);
    }
    lanes.along(r, Range{0, out.cols}, [&](auto at) {
      V sum = at.load(out);
      for (int i = 0; i < Count; ++i) sum = mul_add(values[i], at.per_column(rows[i]), sum);
      at.store(out, sum);
    });
  }
};

// inᵀ · delta, for some of the input's columns. An item is a run of those.
template <class T>
struct SparseGradient {
  static constexpr Index kItemColumns = 256;

  SparseRows<T> in;
  Matrix<const T> delta;
  Range columns;  // the total has a row for each
  RowSum<T> sum;

  Work work() const {
    const double fraction =
        static_cast<double>(columns.size()) / static_cast<double>(in.array.cols);
    return {ceil_div(columns.size(), kItemColumns),
            work_by_rows(delta, 6 * fraction * in.entries_per_row()).cost};
  }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    using V = typename L::Value;
    const SparseGradient self = *this;
    const Index first = columns.piece(items.begin, kItemColumns).begin;
    const Index end = columns.piece(items.end - 1, kItemColumns).end;
    const std::int32_t* column = in.array.columns;
    const auto row_for = [&](Index c) { return self.sum.total.row(c - self.columns.begin); };
    if (!sum.accumulate) lanes.clear(row_for(first), (end - first) * sum.total.stride);
    for (Index r = sum.rows.begin; r < sum.rows.end; ++r) {
      const Range entries = self.in.entries(r);
      for (Index e = first_from(entries, first); e < entries.end && column[e] < end; ++e) {
        const V value(self.in.array.values[e]);
        T* row = row_for(column[e]);
        lanes.along(r, Range{0, self.delta.cols}, [&](auto at) {
          at.set_column(row, mul_add(value, at.load(self.delta), at.per_column(row)));
        });
      }
    }
  }

 private:
  // A binary search without branches, which would be mispredicted half the time.
  FASTMLP_INLINE Index first_from(Range entries, Index wanted) const {
    Index e = entries.begin, left = entries.size();
    for (; left > 1; left -= left / 2)
      e += in.array.columns[e + left / 2 - 1] < wanted ? left / 2 : 0;
    return e + (left == 1 && in.array.columns[e] < wanted);
  }
};

}  // namespace fastmlp
