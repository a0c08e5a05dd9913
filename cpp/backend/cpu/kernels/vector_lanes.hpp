// The lanes of backend/operations/lanes.hpp, as a CPU's vector.
#pragma once

#include "backend/cpu/kernels/transpose.hpp"

namespace fastmlp::FASTMLP_ISA {

// Neighbouring cells of a row or, in a matrix of one column, of that column.
template <class T>
struct VectorAt {
  using V = Vector<T>;

  Index row, col;
  Index count;  // cells from here to the end, which may be more than a vector's worth
  bool down;

  FASTMLP_INLINE V keep(V v, T fill) const {
    return count >= kLanes<T> ? v : first_lanes(v, count, fill);
  }
  FASTMLP_INLINE V load(Matrix<const T> m) const { return V::load_unaligned(m.row(row) + col); }
  FASTMLP_INLINE void store(Matrix<T> m, V v) const {
    keep(v, 0).store_unaligned(m.row(row) + col);
  }
  FASTMLP_INLINE V per_column(const T* p) const {
    return down ? V(*p) : V::load_unaligned(p + col);
  }
  FASTMLP_INLINE void set_column(T* p, V v) const { keep(v, 0).store_unaligned(p + col); }
  FASTMLP_INLINE V per_row(const T* p) const {
    return down ? V::load_unaligned(p + row) : V(p[row]);
  }
  FASTMLP_INLINE V columns() const { return lane_numbers<T>() + V(static_cast<T>(col)); }
  FASTMLP_INLINE void will_write(const T* p) const {
    __builtin_prefetch(p + col + 64 * kLine<T>, 1);
  }
  FASTMLP_INLINE VectorAt in_row(Index r) const { return {r, col, count, down}; }

  template <class F>
  FASTMLP_INLINE V generate(F fn) const {
    alignas(64) T cells[kLanes<T>];
    const auto r = static_cast<std::uint32_t>(row), c = static_cast<std::uint32_t>(col);
    if (down) {
      for (std::uint32_t i = 0; i < kLanes<T>; ++i) cells[i] = fn(r + i, c);
    } else {
      FASTMLP_KEEP_LOOP
      for (std::uint32_t i = 0; i < kLanes<T>; ++i) cells[i] = fn(r, c + i);
    }
    return V::load_aligned(cells);
  }
};

// The one cell of a row in a matrix of one column, where a vector would spill into the next rows.
template <class T>
struct LoneAt {
  using V = Vector<T>;

  Index row, col;

  FASTMLP_INLINE V keep(V v, T fill) const { return first_lanes(v, 1, fill); }
  FASTMLP_INLINE V load(Matrix<const T> m) const { return V(m.row(row)[col]); }
  FASTMLP_INLINE void store(Matrix<T> m, V v) const { m.row(row)[col] = v.get(0); }
  FASTMLP_INLINE V per_column(const T* p) const { return V(p[col]); }
  FASTMLP_INLINE void set_column(T* p, V v) const { p[col] = v.get(0); }
  FASTMLP_INLINE V columns() const { return V(static_cast<T>(col)); }
  FASTMLP_INLINE void will_write(const T*) const {}
  FASTMLP_INLINE LoneAt in_row(Index r) const { return {r, col}; }
};

// The `SingleRows` of narrow matrices that have been transposed, so that a lane holds a row.
template <class T>
struct TurnedRows {
  using V = Vector<T>;
  static constexpr Index kMostCols = 12;

  struct At : VectorAt<T> {
    FASTMLP_INLINE V columns() const { return V(static_cast<T>(this->row)); }
  };

  struct Row {
    Index first, count, cols;

    template <class F>
    FASTMLP_INLINE void along(F fn) const {
      for (Index c = 0; c < cols; ++c) fn(At{{c, first, count, false}});
    }
    FASTMLP_INLINE V sum(V v) const { return v; }
    FASTMLP_INLINE V max(V v) const { return v; }
    FASTMLP_INLINE V get(const T* p) const { return load(p + first); }
    FASTMLP_INLINE void set(T* p, V v) const { v.store_unaligned(p + first); }
  };

  Index count, cols;

  template <class F>
  FASTMLP_INLINE void each(F fn) const {
    for (Index r = 0; r < count; r += kLanes<T>) fn(Row{r, count - r, cols});
  }
};

template <class T>
struct VectorLanes {
  using Value = Vector<T>;
  static constexpr Index kWidth = kLanes<T>;
  static constexpr bool kGathers = false;

  template <class F>
  FASTMLP_INLINE void along(Index row, Range cols, F fn) const {
    if (cols.end == 1) return fn(LoneAt<T>{row, 0});
    Index c = cols.begin;
    for (; c + kWidth <= cols.end; c += kWidth) fn(VectorAt<T>{row, c, kWidth, false});
    if (c < cols.end) fn(VectorAt<T>{row, c, cols.end - c, false});
  }

  template <class F>
  FASTMLP_INLINE void over(Range rows, Index cols, F fn) const {
    if (cols == 1) {
      for (Index r = rows.begin; r < rows.end; r += kWidth)
        fn(VectorAt<T>{r, 0, rows.end - r, true});
      return;
    }
    const Index whole = cols / kWidth * kWidth;
    for (Index r = rows.begin; r < rows.end && whole > 0; ++r) {
      for (Index c = 0; c < whole; c += kWidth) fn(VectorAt<T>{r, c, kWidth, false});
    }
    for (Index r = rows.begin; r < rows.end && whole < cols; ++r) {
      fn(VectorAt<T>{r, whole, cols % kWidth, false});
    }
  }

  template <class F>
  FASTMLP_INLINE void each(Index count, F fn) const {
    for (Index i = 0; i < count; ++i) fn(i);
  }

  // `m` has at least two columns.
  template <class F>
  FASTMLP_INLINE void fill_rows(Matrix<T> m, Range rows, bool padded, F reader) const {
    if (m.cols >= kWidth) return fill_in_runs<kWidth>(m, rows, padded, reader);
    m.cols >= 4 ? fill_in_runs<4>(m, rows, padded, reader)
                : fill_in_runs<2>(m, rows, padded, reader);
  }

  // There are at least kRowAlignment rows.
  template <class F>
  FASTMLP_INLINE void fill_columns(Matrix<T> m, Range rows, F reader) const {
    constexpr Index kHeight = 256;
    alignas(64) T columns[kWidth][kHeight + kLine<T>];
    for (Index top = rows.begin; top < rows.end; top += kHeight) {
      const Range part{min(top, rows.end - kWidth), min(top + kHeight, rows.end)};
      for (Index first = 0; first < m.cols; first += kWidth) {
        const Index count = min(kWidth, m.cols - first);
        fill_in_runs<kWidth>(
            {columns[0], count, part.size(), kHeight + kLine<T>}, {0, count}, true, [&](Index c) {
              return [cell = reader(first + c), part](Index r) { return cell(part.begin + r); };
            });
        transpose<T>({columns[0], count, part.size(), kHeight + kLine<T>},
                     m.row(part.begin) + first, m.stride);
      }
    }
  }

  template <class F>
  FASTMLP_INLINE void by_rows(Matrix<const T> in, Matrix<T> out, F fn) const {
    if (in.cols == 1 || in.cols > TurnedRows<T>::kMostCols) {
      return fn(SingleRows<VectorLanes>{*this, in.rows, in.cols}, in, out);
    }
    alignas(64) T cells[2][TurnedRows<T>::kMostCols * kRowAlignment];
    const Matrix<T> turned_in{cells[0], in.cols, in.rows, kRowAlignment};
    const Matrix<T> turned_out{cells[1], in.cols, in.rows, kRowAlignment};
    transpose_inline(in, turned_in.data, kRowAlignment);
    fn(TurnedRows<T>{in.rows, in.cols}, turned_in, turned_out);
    transpose_inline<T>(turned_out, out.data, out.stride);
  }

  template <class F>
  __attribute__((noinline, flatten)) void apart(F fn) const {
    const F local = fn;  // no store can alias this copy
    local();
  }

  template <class Cell, Index Count, class F>
  FASTMLP_INLINE void with_scratch(F fn) const {
    Cell cells[Count];
    fn(cells);
  }

  template <class F>
  FASTMLP_INLINE void share(Range indices, F fn) const {
    for (Index i = indices.begin; i < indices.end; ++i) fn(i);
  }

  FASTMLP_INLINE T sum(Value v) const { return reduce_add(v); }
  FASTMLP_INLINE T max(Value v) const { return reduce_max(v); }
  template <std::floating_point Number>
  FASTMLP_INLINE Number sum(Number x) const {
    return x;
  }

  FASTMLP_INLINE bool leads() const { return true; }
  FASTMLP_INLINE void wait() const {}

  FASTMLP_INLINE void clear(T* cells, Index count) const {
    __builtin_memset(cells, 0, static_cast<std::size_t>(count) * sizeof(T));
  }

  FASTMLP_INLINE void clear_padding(Matrix<T> m, Index row) const {
    const Index whole = m.cols / kWidth * kWidth;
    if (m.cols > 1 && whole < m.cols) Value(0).store_unaligned(m.row(row) + whole);
  }

  FASTMLP_INLINE void prefetch(const char* address, Index bytes) const {
    for (Index offset = 0; offset < bytes; offset += 64) __builtin_prefetch(address + offset);
  }

  FASTMLP_INLINE void report(Index* slot, Index position) const {
    Index seen = __atomic_load_n(slot, __ATOMIC_RELAXED);
    while (position < seen && !__atomic_compare_exchange_n(slot, &seen, position, true,
                                                           __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
  }

 private:
  // Runs of a fixed length compile to vector code. The last one overlaps the one before it.
  template <Index Length, class F>
  FASTMLP_INLINE void fill_in_runs(Matrix<T> m, Range rows, bool padded, F reader) const {
    for (Index r = rows.begin; r < rows.end; ++r) {
      const auto cell = reader(r);
      const auto fill = [&](Index first) {
        if constexpr (requires { cell.later; }) cell.look_ahead(*this, first, Length);
        T run[Length];
        for (Index i = 0; i < Length; ++i) run[i] = cell(first + i);
        __builtin_memcpy(m.row(r) + first, run, sizeof run);
      };
      if (padded) clear_padding(m, r);
      for (Index first = 0; first < m.cols - Length; first += Length) fill(first);
      fill(m.cols - Length);
    }
  }
};

}  // namespace fastmlp::FASTMLP_ISA
