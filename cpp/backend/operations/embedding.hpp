// Operations that replace columns of category codes with learned vectors.
#pragma once

#include "backend/operations/lanes.hpp"

namespace fastmlp {

// Where one output column comes from.
struct ColumnSource {
  static constexpr Index kNone = -1;

  Index column = kNone;  // of the input; none gives zero
  Index entry = kNone;   // in the parameters, for code 0; none passes the input through
  Index stride = 0;      // from one code's entry to the next
};

template <class T>
struct PickColumns {
  Matrix<const T> in;
  const ColumnSource* sources;
  const T* parameters;
  Matrix<T> out;

  Work work() const { return work_by_rows(out, 60); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    for (Index r = rows.begin; r < rows.end; ++r) {
      lanes.clear_padding(out, r);
      lanes.each(out.cols, [&](Index c) {
        const ColumnSource from = sources[c];
        const T x = from.column == ColumnSource::kNone ? 0 : in.row(r)[from.column];
        out.row(r)[c] = from.entry == ColumnSource::kNone
                            ? x
                            : parameters[from.entry + static_cast<Index>(x) * from.stride];
      });
    }
  }
};

// Adds each row's delta to the entry of its code. An item is a run of codes.
template <class T>
struct EmbeddingGradient {
  static constexpr Index kItemCodes = 1024;

  Matrix<const T> code_column, delta;
  Index first_code;  // that of the total's first row
  RowSum<T> sum;     // without padding

  Work work() const { return {ceil_div(sum.total.rows, kItemCodes), 0}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    const Matrix<T> total = sum.total;
    const Range own{items.begin * kItemCodes, min(items.end * kItemCodes, total.rows)};
    if (!sum.accumulate) lanes.clear(total.row(own.begin), own.size() * total.cols);
    for (Index r = sum.rows.begin; r < sum.rows.end; ++r) {
      const Index entry = static_cast<Index>(*code_column.row(r)) - first_code;
      if (entry < own.begin || entry >= own.end) continue;
      lanes.each(delta.cols, [&](Index c) { total.row(entry)[c] += delta.row(r)[c]; });
    }
  }
};

}  // namespace fastmlp
