// Operations that move rows between callers' arrays and padded scratch memory.
#pragma once

#include <cstring>
#include <limits>

#include "backend/operations/lanes.hpp"
#include "base/arrays.hpp"
#include "formulas/random.hpp"

namespace fastmlp {

// The values that an array's cells may take.
template <class T>
struct Domain {
  static constexpr T kLargest = std::numeric_limits<T>::max();

  T lowest = -kLargest, highest = kLargest;
  bool integers = false;
  const Index* levels = nullptr;  // per column; if positive, cells are integers below it

  FASTMLP_INLINE bool admits(T x, Index col) const {
    const bool is_code = levels && levels[col] > 0;
    if (is_code && !(x >= 0 && x < static_cast<T>(levels[col]))) return false;
    return x >= lowest && x <= highest && (!(is_code || integers) || floor(x) == x);
  }

  // Leaves `levels` out.
  template <class L>
  FASTMLP_INLINE bool admits_all(L lanes, Matrix<const T> cells, Range rows) const {
    using V = typename L::Value;
    const Domain self = *this;
    V refused(0);
    lanes.over(rows, cells.cols, [&](auto at) {
      const V x = at.keep(at.load(cells), self.lowest);
      V verdict = select((x >= V(self.lowest)) & (x <= V(self.highest)), V(0), V(1));
      if (self.integers) verdict = select(floor(x) == x, verdict, V(1));
      refused += verdict;
    });
    return lanes.sum(refused) == 0;
  }
};

template <class T>
struct AllFinite {
  Matrix<const T> cells;
  bool* verdict;

  Work work() const { return {1, 0}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range) const {
    const Index count = cells.rows * cells.cols;
    const Matrix<const T> all =
        cells.stride == cells.cols ? Matrix<const T>{cells.data, 1, count, count} : cells;
    using V = typename L::Value;
    V sum(0);  // x - x is zero, or NaN
    lanes.over(Range{0, all.rows}, all.cols,
               [&](auto at) { sum += at.keep(at.load(all) - at.load(all), 0); });
    const bool finite = lanes.sum(sum) == 0;
    if (lanes.leads()) *verdict = finite;
  }
};

struct Half {
  std::uint16_t bits;

  FASTMLP_INLINE operator float() const {
    const std::uint32_t exponent = (bits >> 10) & 31u, fraction = bits & 1023u;
    const std::uint32_t wide = ((exponent == 31 ? 255 : exponent + 112) << 23) | (fraction << 13);
    float magnitude;
    memcpy(&magnitude, &wide, sizeof wide);
    if (exponent == 0) magnitude = static_cast<float>(fraction) * 0x1p-24f;
    return bits >> 15 ? -magnitude : magnitude;
  }
};

// Copies the selected rows of `source`, converting and checking each cell. An invalid cell is
// reported and read as zero, so that it cannot send a later look-up out of bounds.
template <class T>
struct Gather {
  DenseArray source;
  Selection selection;
  Matrix<T> out;
  Domain<T> domain;
  Index* fault;
  bool checked = false;  // skips the check, unless the cells are indices

  Work work() const { return work_by_rows(out, 8); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    using enum Element;
    switch (source.element) {
      case f16:
        return copy<Half>(lanes, rows);
      case f32:
        return copy<float>(lanes, rows);
      case f64:
        return copy<double>(lanes, rows);
      case i8:
        return copy<std::int8_t>(lanes, rows);
      case i16:
        return copy<std::int16_t>(lanes, rows);
      case i32:
        return copy<std::int32_t>(lanes, rows);
      case i64:
        return copy<std::int64_t>(lanes, rows);
      case u8:
        return copy<std::uint8_t>(lanes, rows);
      case u16:
        return copy<std::uint16_t>(lanes, rows);
      case u32:
        return copy<std::uint32_t>(lanes, rows);
      case u64:
        return copy<std::uint64_t>(lanes, rows);
    }
  }

 private:
  template <class Stored>
  static FASTMLP_INLINE T read(const char* cell, bool swapped = false) {
    Stored value = load_cell<Stored>(cell);
    if (swapped) {
      char bytes[sizeof(Stored)], reversed[sizeof(Stored)];
      memcpy(bytes, &value, sizeof value);
      for (unsigned i = 0; i < sizeof(Stored); ++i) reversed[i] = bytes[sizeof(Stored) - 1 - i];
      memcpy(&value, reversed, sizeof value);
    }
    return static_cast<T>(value);
  }

  template <class Stored>
  struct RowReader {
    const char *cells, *later;

    FASTMLP_INLINE T operator()(Index c) const { return read<Stored>(cells + c * sizeof(Stored)); }
    // Asks for these cells of a later row. A whole row at once would stall the copy.
    template <class L>
    FASTMLP_INLINE void look_ahead(L lanes, Index first, Index count) const {
      lanes.prefetch(later + first * sizeof(Stored), count * sizeof(Stored));
    }
  };

  template <class Stored, class L>
  FASTMLP_INLINE void copy(L lanes, Range rows) const {
    // Stores cannot alias these local copies, so the loops stay tight.
    const DenseArray from = source;
    const Matrix<T> to = out;
    const Selection chosen = selection.resolved();
    const auto source_row = [&](Index r) { return from.data + chosen.row(r) * from.row_bytes; };
    if constexpr (L::kGathers) {
      lanes.fill_rows(to, rows, true, [&](Index r) {
        return [&from, cells = source_row(r)](Index c) {
          return read<Stored>(cells + c * from.col_bytes, from.swapped);
        };
      });
    } else if (to.cols == 1) {
      lanes.each(rows.size(), [&](Index i) {
        to.data[rows.begin + i] = read<Stored>(source_row(rows.begin + i), from.swapped);
      });
    } else if (from.col_bytes == sizeof(Stored) && !from.swapped) {
      // Shuffled rows defeat the hardware's prefetcher. Looking on into the next batch lets its
      // first rows arrive during this one's arithmetic.
      const Index bytes = to.cols * from.col_bytes;
      const Index lead = min(ceil_div(2 * kPrefetchedBytes, bytes), 32);
      const Index known = chosen.order_size - chosen.first;
      lanes.fill_rows(to, rows, true, [&](Index r) {
        const RowReader<Stored> reader{source_row(r), source_row(r + lead < known ? r + lead : r)};
        lanes.prefetch(reader.later + bytes - 1, 1);
        return reader;
      });
    } else if (from.row_bytes == sizeof(Stored) && !from.swapped && !chosen.order &&
               rows.size() >= kRowAlignment) {
      lanes.fill_columns(to, rows, [&](Index c) {
        const char* cells = source_row(0) + c * from.col_bytes;
        if (c + kLeadColumns < to.cols) {
          lanes.prefetch(source_row(rows.begin) + (c + kLeadColumns) * from.col_bytes,
                         min(rows.size() * from.row_bytes + 63, kPrefetchedBytes));
        }
        return [cells](Index r) { return read<Stored>(cells + r * sizeof(Stored)); };
      });
    } else if (rows.size() > 1 && 0 < from.row_bytes && from.row_bytes < from.col_bytes) {
      for (Index r = rows.begin; r < rows.end; ++r) lanes.clear_padding(to, r);
      for (Index c = 0; c < to.cols; ++c) {  // in Fortran order, a column lies together
        lanes.each(rows.size(), [&](Index i) {
          to.row(rows.begin + i)[c] =
              read<Stored>(source_row(rows.begin + i) + c * from.col_bytes, from.swapped);
        });
      }
    } else {
      for (Index r = rows.begin; r < rows.end; ++r) {
        const char* cells = source_row(r);
        lanes.clear_padding(to, r);
        lanes.each(to.cols, [&](Index c) {
          to.row(r)[c] = read<Stored>(cells + c * from.col_bytes, from.swapped);
        });
      }
    }
    lanes.wait();
    if (domain.levels || (!checked && !domain.admits_all(lanes, out, rows)))
      check_each(lanes, rows);
  }

  template <class L>
  FASTMLP_INLINE void check_each(L lanes, Range rows) const {
    for (Index r = rows.begin; r < rows.end; ++r) {
      lanes.each(out.cols, [&](Index c) {
        if (domain.admits(out.row(r)[c], c)) return;
        out.row(r)[c] = 0;
        lanes.report(fault, selection.row(r) * out.cols + c);
      });
    }
  }

  static constexpr Index kPrefetchedBytes = 4096, kLeadColumns = 8;
};

template <class T>
struct Scatter {
  Matrix<const T> in;
  OutputArray<T> out;

  Work work() const { return work_by_rows(in, 4); }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range rows) const {
    if (in.cols == 1) {
      return lanes.each(rows.size(), [&](Index i) {
        out.data[(rows.begin + i) * out.row_stride] = in.data[rows.begin + i];
      });
    }
    if (out.col_stride == 1) {
      return lanes.fill_rows(
          Matrix<T>{out.data, in.rows, in.cols, out.row_stride}, rows, false,
          [&](Index r) { return [cells = in.row(r)](Index c) { return cells[c]; }; });
    }
    for (Index r = rows.begin; r < rows.end; ++r) {
      T* to = out.data + r * out.row_stride;
      lanes.each(in.cols, [&](Index c) { to[c * out.col_stride] = in.row(r)[c]; });
    }
  }
};

// order[i] = subset[permutation(i)]
struct Shuffle {
  static constexpr Index kItem = 256;

  Permutation permutation;
  const Index* subset;  // null for all rows
  Index* order;
  Index size;

  Work work() const { return {ceil_div(size, kItem), 200.0 * static_cast<double>(size)}; }

  template <class L>
  FASTMLP_INLINE void operator()(L lanes, Range items) const {
    const Permutation p = permutation;
    for (Index item = items.begin; item < items.end; ++item) {
      const Range span = Range{0, size}.piece(item, kItem);
      Index* to = order + span.begin;
      lanes.each(span.size(), [&](Index i) { to[i] = p.hop(span.begin + i); });
      lanes.each(span.size(), [&](Index i) {
        const Index row = p.settle(to[i]);
        to[i] = subset ? subset[row] : row;
      });
    }
  }
};

}  // namespace fastmlp
