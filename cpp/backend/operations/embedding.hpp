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

// Adds each row's delta to the entry of its code, for the entries in `codes`. It is one item,
// because rows that share a code must be added in order.
template <class T>
struct EmbeddingGradient {
  Matrix<const T> code_column, delta;
  Range codes;
  Matrix<T> gradient;  // the whole table's

  Work work() const { return {1, 0}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range) const {
    for (Index r = 0; r < delta.rows; ++r) {
      const auto code = static_cast<Index>(*code_column.row(r));
      if (code < codes.begin || code >= codes.end) continue;
      lanes.each(delta.cols, [&](Index c) { gradient.row(code)[c] += delta.row(r)[c]; });
    }
  }
};

}  // namespace fastmlp
