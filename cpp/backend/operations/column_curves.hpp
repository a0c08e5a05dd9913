// Operations of the layer that gives each column of a table a small learned vector.
//
// A column owns a run of rows of the parameter table, each with a fixed `gain`. Row 0 is a scale.
// A category's code picks one of the later rows. A number comes as its position among the column's
// knots, or -1 if it is missing, and gives
//
//   value(position) · row 1  +  Σ bins (how far the position is through the bin - mean) · bin's row
//
// or row 2 if missing. That is the piecewise-linear encoding (Gorishniy, Rubachev and Babenko,
// 2022). It is linear between knots, so after one running sum each cell is a look-up.
// A trained layer can keep the result of that sum in place of the table and the basis: for each
// column, its scaled vector at each knot or category.
#pragma once

#include <type_traits>

#include "backend/operations/lanes.hpp"

namespace fastmlp {

struct ColumnRows {
  static constexpr Index kScale = 0, kValue = 1, kMissing = 2, kFirstBin = 3, kMostBins = 130;

  Index first, count;
  bool numeric;

  FASTMLP_INLINE Index bins() const { return count - kFirstBin; }
};

// What is fixed about a row of the table. `knot` is the value at the end of the row's bin; the
// value at the start of the first bin is with the row before it.
template <class T>
struct RowBasis {
  T gain, mean, knot;
};

// One column's curve, for vectors of `Width` numbers.
template <class T, int Width>
struct Curve {
  struct Cells {
    T at[Width];

    FASTMLP_INLINE void add(T factor, const Cells& other) {
      Cells sum;  // apart from both, so that the loop becomes one vector instruction
      FASTMLP_KEEP_LOOP
      for (int i = 0; i < Width; ++i) sum.at[i] = at[i] + factor * other.at[i];
      *this = sum;
    }
    FASTMLP_INLINE Cells times(const Cells& other) const {
      Cells result;
      FASTMLP_KEEP_LOOP
      for (int i = 0; i < Width; ++i) result.at[i] = at[i] * other.at[i];
      return result;
    }
  };

  // Between knots `knot` and `knot + 1`. Missing numbers have a place of their own after the last.
  struct Place {
    Index knot;
    T fraction;
  };

  ColumnRows rows;
  const Cells* table;
  const RowBasis<T>* basis;
  Cells scale;

  FASTMLP_INLINE Curve(ColumnRows column, const T* all_rows, const T* all_bases)
      : rows(column),
        table(reinterpret_cast<const Cells*>(all_rows) + column.first),
        basis(all_bases ? reinterpret_cast<const RowBasis<T>*>(all_bases) + column.first
                        : nullptr) {
    for (int i = 0; i < Width; ++i)
      scale.at[i] = basis ? 1 + basis[rows.kScale].gain * table[rows.kScale].at[i] : 1;
  }

  FASTMLP_INLINE Index row_of(T code) const {
    return 1 + static_cast<Index>(min(max(code, T(0)), static_cast<T>(rows.count - 2)));
  }

  FASTMLP_INLINE Place place_of(T position) const {
    const T inside = min(position, static_cast<T>(rows.bins()));
    const T where = position >= 0 ? inside : static_cast<T>(rows.bins() + 1);
    const auto knot = static_cast<Index>(where);
    return {knot, where - static_cast<T>(knot)};
  }

  // The unscaled vector at each knot, then that of a missing number, then zero.
  FASTMLP_INLINE void tabulate(Cells* knots) const {
    Cells sum{};
    for (Index r = rows.kFirstBin; r < rows.count; ++r)
      sum.add(-basis[r].gain * basis[r].mean, table[r]);
    for (Index k = 0; k <= rows.bins(); ++k) {
      const Index r = rows.kMissing + k;
      if (k > 0) sum.add(basis[r].gain, table[r]);
      knots[k] = sum;
      knots[k].add(basis[rows.kValue].gain * basis[r].knot, table[rows.kValue]);
    }
    knots[rows.bins() + 1] = knots[rows.bins() + 2] = Cells{};
    knots[rows.bins() + 1].add(basis[rows.kMissing].gain, table[rows.kMissing]);
  }
};

// Calls fn with the width of the columns' vectors as a constant.
template <class F>
FASTMLP_INLINE void with_curve_width(Index width, F fn) {
  if (width == 1) return fn(std::integral_constant<int, 1>{});
  if (width == 2) return fn(std::integral_constant<int, 2>{});
  if (width == 4) return fn(std::integral_constant<int, 4>{});
  fn(std::integral_constant<int, 8>{});
}

template <class T>
struct ColumnCurves {
  Matrix<const T> in;
  const ColumnRows* columns;
  const T *table, *basis;  // no basis if the table is tabulated
  Matrix<T> out;

  Work work() const { return work_by_rows(out, 30); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    for (Index r = rows.begin; r < rows.end; ++r) lanes.clear_padding(out, r);
    with_curve_width(out.cols / in.cols, [&](auto width) {
      lanes.each(in.cols, [&](Index c) { fill<decltype(width)::value>(c, rows); });
    });
  }

 private:
  template <int Width>
  FASTMLP_INLINE void fill(Index c, Range rows) const {
    using Cells = typename Curve<T, Width>::Cells;
    const Curve<T, Width> curve(columns[c], table, basis);
    const Matrix<const T> from = in;
    const Matrix<T> to = out;
    Cells tabulated[ColumnRows::kMostBins + 3];
    if (curve.rows.numeric && basis) curve.tabulate(tabulated);
    const Cells* knots = basis ? tabulated : curve.table;
    for (Index r = rows.begin; r < rows.end; ++r) {
      Cells cells{};
      if (curve.rows.numeric) {
        const auto [knot, fraction] = curve.place_of(from.row(r)[c]);
        cells.add(1 - fraction, knots[knot]);
        cells.add(fraction, knots[knot + 1]);
      } else {
        const Index row = curve.row_of(from.row(r)[c]);
        cells.add(basis ? curve.basis[row].gain : 1, curve.table[row]);
      }
      reinterpret_cast<Cells*>(to.row(r))[c] = cells.times(curve.scale);
    }
  }
};

// Adds to the gradient of the whole table. An item is a group of columns.
template <class T>
struct ColumnCurvesGradient {
  static constexpr Index kGroup = 32;

  Matrix<const T> in, delta;
  const ColumnRows* columns;
  const T *table, *basis;
  T* gradient;

  Work work() const { return {ceil_div(in.cols, kGroup), work_by_rows(delta, 30).cost}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range groups) const {
    const Index first = groups.begin * kGroup;
    with_curve_width(delta.cols / in.cols, [&](auto width) {
      lanes.each(min(groups.end * kGroup, in.cols) - first,
                 [&](Index i) { collect<decltype(width)::value>(first + i); });
    });
  }

 private:
  template <int Width>
  FASTMLP_INLINE void collect(Index c) const {
    using Cells = typename Curve<T, Width>::Cells;
    const Curve<T, Width> curve(columns[c], table, basis);
    const ColumnRows rows = curve.rows;
    const Matrix<const T> from = in, deltas = delta;
    const auto delta_of = [&](Index r) { return reinterpret_cast<const Cells*>(deltas.row(r))[c]; };
    Cells* gradients = reinterpret_cast<Cells*>(gradient) + rows.first;
    const auto add = [&](Index row, const Cells& cells) {
      gradients[row].add(curve.basis[row].gain, cells.times(curve.scale));
    };
    Cells by_scale{};
    if (!rows.numeric) {
      for (Index r = 0; r < from.rows; ++r) {
        const Index row = curve.row_of(from.row(r)[c]);
        add(row, delta_of(r));
        by_scale.add(curve.basis[row].gain, delta_of(r).times(curve.table[row]));
      }
    } else {
      Cells knots[ColumnRows::kMostBins + 3], by_knot[ColumnRows::kMostBins + 3];
      curve.tabulate(knots);
      for (Index k = 0; k < rows.bins() + 3; ++k) by_knot[k] = Cells{};
      for (Index r = 0; r < from.rows; ++r) {
        const auto [knot, fraction] = curve.place_of(from.row(r)[c]);
        by_knot[knot].add(1 - fraction, delta_of(r));
        by_knot[knot + 1].add(fraction, delta_of(r));
      }
      Cells all{}, beyond{}, by_value{};
      for (Index k = 0; k <= rows.bins() + 1; ++k) by_scale.add(1, by_knot[k].times(knots[k]));
      for (Index k = 0; k <= rows.bins(); ++k) all.add(1, by_knot[k]);
      for (Index k = rows.bins(); k >= 0; --k) {
        const Index row = rows.kMissing + k;
        by_value.add(curve.basis[row].knot, by_knot[k]);
        beyond.add(1, by_knot[k]);
        Cells centred = beyond;
        centred.add(-curve.basis[row].mean, all);
        if (k > 0) add(row, centred);
      }
      add(rows.kValue, by_value);
      add(rows.kMissing, by_knot[rows.bins() + 1]);
    }
    gradients[rows.kScale].add(curve.basis[rows.kScale].gain, by_scale);
  }
};

}  // namespace fastmlp
