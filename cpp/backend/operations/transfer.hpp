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
  const Index* levels = nullptr;  // per column; if positive, cells are integers below it

  FASTMLP_INLINE bool bounds(T x) const { return (x >= lowest) & (x <= highest); }
  FASTMLP_INLINE bool admits(T x, Index col) const {
    if (!levels || levels[col] == 0) return bounds(x);
    return x >= 0 && x < static_cast<T>(levels[col]) && x == static_cast<T>(static_cast<Index>(x));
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
    char reversed[sizeof(Stored)];
    if (swapped) {
      for (unsigned i = 0; i < sizeof(Stored); ++i) reversed[i] = cell[sizeof(Stored) - 1 - i];
    }
    Stored value;
    memcpy(&value, swapped ? reversed : cell, sizeof value);
    return static_cast<T>(value);
  }

  FASTMLP_INLINE const char* source_row(Index r) const {
    return source.data + selection.row(r) * source.row_bytes;
  }

  template <class Stored, class L>
  FASTMLP_INLINE void copy(L lanes, Range rows) const {
    const Gather self = *this;  // stores cannot alias a local copy, so the loops stay tight
    const bool packed = source.col_bytes == sizeof(Stored);
    for (Index r = rows.begin; r < rows.end; ++r) {
      if (packed && self.selection.order && r + kLookAhead < rows.end) {
        lanes.prefetch(self.source_row(r + kLookAhead), self.out.cols * sizeof(Stored));
      }
      const char* from = self.source_row(r);
      T* to = self.out.row(r);
      lanes.clear_padding(self.out, r);
      if (packed && !self.source.swapped) {
        lanes.convert(self.out.cols, to,
                      [&](Index c) { return read<Stored>(from + c * sizeof(Stored)); });
      } else {
        lanes.each(self.out.cols, [&](Index c) {
          to[c] = read<Stored>(from + c * self.source.col_bytes, self.source.swapped);
        });
      }
    }
    lanes.wait();
    if (domain.levels || !all_in_bounds(lanes, rows)) check_each(lanes, rows);
  }

  template <class L>
  FASTMLP_INLINE bool all_in_bounds(L lanes, Range rows) const {
    using V = typename L::Value;
    V outside(0);
    const V lowest(domain.lowest), highest(domain.highest);
    lanes.over(rows, out.cols, [&](auto at) {
      const V x = at.keep(at.load(out), 0);
      outside = select((x >= lowest) && (x <= highest), outside, V(1));
    });
    return lanes.sum(outside) == 0;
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

  static constexpr Index kLookAhead = 4;  // shuffled rows defeat the hardware's prefetcher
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
    for (Index r = rows.begin; r < rows.end; ++r) {
      const T* from = in.row(r);
      T* to = out.data + r * out.row_stride;
      if (out.col_stride == 1) {
        lanes.convert(in.cols, to, [&](Index c) { return from[c]; });
      } else {
        lanes.each(in.cols, [&](Index c) { to[c * out.col_stride] = from[c]; });
      }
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
