// Everything but the matrix product is written once, as an operation that any back end can run:
//
//   struct Operation {
//     Work work() const;
//     template <class L> void operator()(L lanes, Range items) const;
//   };
//
// Items (rows, strips of columns, …) are independent of each other. `lanes` spreads the cells of
// an item over a CPU's vector or a GPU's warp:
//
//   L::Value                              a vector, or a thread's own number
//   lanes.along(row, cols, fn)            fn(at) across one row
//   lanes.over(rows, cols, fn)            fn(at) over a block of cells, in no particular order
//   lanes.each(count, fn)                 fn(index), one index at a time
//   lanes.fill_rows(m, rows, padded, fn)  m[r][c] = fn(r)(c), which reads contiguous memory
//   lanes.fill_columns(m, rows, fn)       m[r][c] = fn(c)(r), likewise; not if L::kGathers
//   L::kGathers                           whether `fill_rows` reads scattered cells just as well
//   lanes.by_rows(in, out, fn)            fn(rows, in, out): see `SingleRows`
//   lanes.apart(fn)                       fn(), with the registers to itself
//   lanes.with_scratch<Cell, N>(fn)       fn(N cells that the lanes share), as `Work` has asked
//   lanes.share(range, fn)                fn(index), divided among a team; then they all wait
//   lanes.wait()                          lets lanes read what other lanes have written
//   lanes.prefetch(address, bytes)        a hint
//   lanes.sum(v), lanes.max(v)            reduce over the lanes; every lane gets the result
//   lanes.leads()                         true in one lane, which writes an item's scalar results
//   lanes.clear(cells, count)             fills them with zeros, for all lanes to see
//   lanes.clear_padding(matrix, row)      call before filling a row through `each`
//   lanes.report(slot, position)          *slot = min(*slot, position), atomically
//
//   at.load(m), at.store(m, v)            the cells of matrix m; a store zeroes the padding
//   at.per_column(p), at.set_column(p, v) the entries of a vector with one per column
//   at.per_row(p)                         the entries of a vector with one per row
//   at.keep(v, fill)                      v, with `fill` in the lanes that hold no cell
//   at.generate(fn)                       fn(row, column) for each cell
//   at.will_write(p)                      a hint that entries further along p are to be written
//   at.columns()                          the cells' column numbers (with `along` only)
//   at.in_row(r)                          the same columns in another row (with `along` only)
#pragma once

#include "base/view.hpp"
#include "formulas/scalar.hpp"

namespace fastmlp {

struct Work {
  // Where two operations in a row both have the same rows, or the same strips, an item of the
  // second needs only that item of the first. A GPU then runs them without a barrier between them.
  struct Items {
    enum Kind { other, rows, strips, team } kind = other;  // a team's lanes all get each item
    Index extent = 0;                                      // rows or cells

    bool chains_to(Items next) const {
      return (kind == rows || kind == strips) && kind == next.kind && extent == next.extent;
    }
  };

  Index items = 0;
  double cost = 0;  // in multiply-adds of a matrix product that take as long
  Index grain = 1;  // a CPU's ranges of items start at a multiple of this
  Items are = {};
  Index scratch_cells = 0;
};

// The work of an operation whose items are the rows of `m`.
template <class T>
Work work_by_rows(Matrix<T> m, double cost_per_cell) {
  return {m.rows,
          cost_per_cell * static_cast<double>(m.rows * m.stride),
          kRowAlignment,
          {Work::Items::rows, m.rows}};
}

// The items of an operation that walks down columns: strips of them, in each run of rows.
struct ColumnTiles {
  Index rows, cols;
  Index height, width = 32;

  FASTMLP_INLINE Index across() const { return ceil_div(cols, width); }
  Work work(double cost_per_cell) const {
    return {ceil_div(rows, height) * across(), cost_per_cell * static_cast<double>(rows * cols)};
  }

  // fn(rows, columns) over the cells of `items`.
  template <class F>
  FASTMLP_INLINE void visit(Range items, F fn) const {
    const Index strips = across();
    for (Index run = items.begin / strips; run * strips < items.end; ++run) {
      const Index first = items.begin - run * strips, end = items.end - run * strips;
      fn(Range{0, rows}.piece(run, height),
         Range{first > 0 ? first * width : 0, min(end * width, cols)});
    }
  }
};

// What an operation that adds up rows has as its member `sum`. A GPU gives runs of the rows to
// different warps, each with a total of its own, and then adds those in order.
template <class T>
struct RowSum {
  Range rows;
  Matrix<T> total;
  bool accumulate = false;
};

// Up to kRowAlignment rows, for an operation that reduces along each. A CPU hands over another
// class with these members for narrow rows: it has transposed them, to give each row a lane.
template <class L>
struct SingleRows {
  struct Row {
    L lanes;
    Index index, cols;

    template <class F>
    FASTMLP_INLINE void along(F fn) const {
      lanes.along(index, Range{0, cols}, fn);
    }
    FASTMLP_INLINE auto sum(typename L::Value v) const { return lanes.sum(v); }
    FASTMLP_INLINE auto max(typename L::Value v) const { return lanes.max(v); }

    // The row's entry in a vector with one per row.
    template <class T>
    FASTMLP_INLINE T get(const T* p) const {
      return p[index];
    }
    template <class T>
    FASTMLP_INLINE void set(T* p, T x) const {
      p[index] = x;
    }
  };

  L lanes;
  Index count, cols;

  template <class F>
  FASTMLP_INLINE void each(F fn) const {
    for (Index r = 0; r < count; ++r) fn(Row{lanes, r, cols});
  }
};

// A run of a flat buffer, cut into strips that are each summed into a partial result of their own,
// so that the order of a sum never depends on the thread count.
struct Strips {
  Index size, length;  // both are whole cache lines

  FASTMLP_INLINE Index count() const { return ceil_div(size, length); }
  Work work(double cost_per_cell) const {
    return {count(), cost_per_cell * static_cast<double>(size), 1, {Work::Items::strips, size}};
  }

  // fn(at) over the cells of `strips`; `at.per_column` then indexes the flat buffer.
  template <class L, class F>
  FASTMLP_INLINE void visit(L lanes, Range strips, F fn) const {
    lanes.along(0, Range{strips.begin * length, min(strips.end * length, size)}, fn);
  }
};

}  // namespace fastmlp
