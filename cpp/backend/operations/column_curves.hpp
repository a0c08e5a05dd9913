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
  // Where the gradient by a knot's vector is collected. A missing number's place is the last.
  FASTMLP_INLINE Index row_of_knot(Index knot) const {
    return knot <= bins() ? kMissing + knot : kValue;
  }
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

// A table, and how its rows belong to the input's columns.
template <class T>
struct CurveTable {
  const ColumnRows* columns;
  Index count, width;
  const T *table, *basis;  // no basis if the table is tabulated

  // fn(a column's curve, its number) for each of `cols`, in the order that `each` takes them.
  template <class Each, class F>
  FASTMLP_INLINE void visit(Range cols, Each each, F fn) const {
    with_curve_width(width, [&](auto constant) {
      each(cols,
           [&](Index c) { fn(Curve<T, decltype(constant)::value>(columns[c], table, basis), c); });
    });
  }

  // The same for groups of columns, with one column in each lane.
  static constexpr Index kGroup = 32;
  FASTMLP_INLINE Range columns_of(Range groups) const {
    return {groups.begin * kGroup, min(groups.end * kGroup, count)};
  }
  template <class L, class F>
  FASTMLP_INLINE void visit_groups(L lanes, Range groups, F fn) const {
    const auto each = [&](Range cols, auto column) {
      lanes.each(cols.size(), [&](Index i) { column(cols.begin + i); });
    };
    visit(columns_of(groups), each, fn);
  }
};

// An item is one column in a run of rows, for which its curve is tabulated once.
template <class T>
struct ColumnCurves {
  static constexpr Index kMostKnots = ColumnRows::kMostBins + 3;

  CurveTable<T> curves;
  Matrix<const T> in;
  Matrix<T> out;
  Index run_rows;

  FASTMLP_INLINE ColumnTiles tiles() const { return {in.rows, in.cols, run_rows, 1}; }
  Work work() const {
    Work work = tiles().work(30 * static_cast<double>(curves.width));
    work.grain = in.cols;  // since the first column clears the padding
    work.scratch_cells = kMostKnots * curves.width;
    return work;
  }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    const auto in_turn = [](Range cols, auto column) {
      for (Index c = cols.begin; c < cols.end; ++c) column(c);
    };
    tiles().visit(items, [&](Range rows, Range cols) {
      for (Index r = rows.begin; r < rows.end && cols.begin == 0; ++r) lanes.clear_padding(out, r);
      curves.visit(cols, in_turn, [&](const auto& curve, Index c) { fill(lanes, curve, c, rows); });
    });
  }

 private:
  template <class L, int Width>
  FASTMLP_INLINE void fill(L lanes, const Curve<T, Width> curve, Index c, Range rows) const {
    using Cells = typename Curve<T, Width>::Cells;
    const Matrix<const T> from = in.row_range(rows);
    const Matrix<T> to = out.row_range(rows);
    const auto write = [&](Index r, const Cells& cells) {
      reinterpret_cast<Cells*>(to.row(r))[c] = cells.times(curve.scale);
    };
    if (!curve.rows.numeric) {
      return lanes.each(from.rows, [&](Index r) {
        const Index row = curve.row_of(from.row(r)[c]);
        Cells cells{};
        cells.add(curve.basis ? curve.basis[row].gain : 1, curve.table[row]);
        write(r, cells);
      });
    }
    lanes.template with_scratch<Cells, kMostKnots>([&](Cells* tabulated) {
      if (curve.basis && lanes.leads()) curve.tabulate(tabulated);
      lanes.wait();
      const Cells* knots = curve.basis ? tabulated : curve.table;
      lanes.each(from.rows, [&](Index r) {
        const auto [knot, fraction] = curve.place_of(from.row(r)[c]);
        Cells cells{};
        cells.add(1 - fraction, knots[knot]);
        cells.add(fraction, knots[knot + 1]);
        write(r, cells);
      });
    });
  }
};

// For a category, the gradient of its rows of the table. For a number, the gradient by the vector
// at each knot, which `FinishCurvesGradient` must then turn into that.
template <class T>
struct ColumnCurvesGradient {
  CurveTable<T> curves;
  Matrix<const T> in, delta;
  RowSum<T> sum;

  Work work() const { return {ceil_div(in.cols, curves.kGroup), work_by_rows(delta, 30).cost}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range groups) const {
    if (!sum.accumulate) {
      const Range cols = curves.columns_of(groups);
      const ColumnRows first = curves.columns[cols.begin], last = curves.columns[cols.end - 1];
      lanes.clear(sum.total.row(first.first),
                  (last.first + last.count - first.first) * curves.width);
    }
    curves.visit_groups(lanes, groups, [&](const auto& curve, Index c) { collect(curve, c); });
  }

 private:
  template <int Width>
  FASTMLP_INLINE void collect(const Curve<T, Width> curve, Index c) const {
    using Cells = typename Curve<T, Width>::Cells;
    const ColumnRows rows = curve.rows;
    const Matrix<const T> from = in.row_range(sum.rows), deltas = delta.row_range(sum.rows);
    const auto delta_of = [&](Index r) { return reinterpret_cast<const Cells*>(deltas.row(r))[c]; };
    Cells* gradients = reinterpret_cast<Cells*>(sum.total.data) + rows.first;
    if (rows.numeric) {
      for (Index r = 0; r < from.rows; ++r) {
        const auto [knot, fraction] = curve.place_of(from.row(r)[c]);
        const Cells cells = delta_of(r);
        gradients[rows.row_of_knot(knot)].add(1 - fraction, cells);
        gradients[rows.row_of_knot(knot + 1)].add(fraction, cells);
      }
      return;
    }
    Cells by_scale{};
    for (Index r = 0; r < from.rows; ++r) {
      const Index row = curve.row_of(from.row(r)[c]);
      const Cells cells = delta_of(r);
      gradients[row].add(curve.basis[row].gain, cells.times(curve.scale));
      by_scale.add(curve.basis[row].gain, cells.times(curve.table[row]));
    }
    gradients[rows.kScale].add(curve.basis[rows.kScale].gain, by_scale);
  }
};

// The transpose of `Curve::tabulate`, in place.
template <class T>
struct FinishCurvesGradient {
  CurveTable<T> curves;
  T* gradient;

  Work work() const { return {ceil_div(curves.count, curves.kGroup), 0}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range groups) const {
    curves.visit_groups(lanes, groups, [&](const auto& curve, Index) {
      if (curve.rows.numeric) finish(curve);
    });
  }

 private:
  template <int Width>
  FASTMLP_INLINE void finish(const Curve<T, Width> curve) const {
    using Cells = typename Curve<T, Width>::Cells;
    const ColumnRows rows = curve.rows;
    Cells* gradients = reinterpret_cast<Cells*>(gradient) + rows.first;
    Cells all{}, beyond{}, by_value{}, by_scale{};
    const auto set = [&](Index row, const Cells& by_unscaled) {
      Cells cells{};
      cells.add(curve.basis[row].gain, by_unscaled);
      by_scale.add(1, cells.times(curve.table[row]));
      gradients[row] = cells.times(curve.scale);
    };
    for (Index row = rows.kMissing; row < rows.count; ++row) all.add(1, gradients[row]);
    for (Index row = rows.count - 1; row >= rows.kMissing; --row) {
      by_value.add(curve.basis[row].knot, gradients[row]);
      beyond.add(1, gradients[row]);
      Cells centred = beyond;
      centred.add(-curve.basis[row].mean, all);
      set(row, row >= rows.kFirstBin ? centred : gradients[rows.row_of_knot(rows.bins() + 1)]);
    }
    set(rows.kValue, by_value);
    gradients[rows.kScale] = Cells{};
    gradients[rows.kScale].add(curve.basis[rows.kScale].gain, by_scale);
  }
};

}  // namespace fastmlp
