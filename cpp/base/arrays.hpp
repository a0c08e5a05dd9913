// Callers' arrays, described as they are so that none has to be copied whole.
#pragma once

#include "base/view.hpp"

namespace fastmlp {

enum class Element : std::uint8_t { f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64 };

FASTMLP_INLINE constexpr Index size_of(Element element) {
  using enum Element;
  if (element == i8 || element == u8) return 1;
  if (element == f16 || element == i16 || element == u16) return 2;
  return element == f32 || element == i32 || element == u32 ? 4 : 8;
}

template <class T>
inline constexpr Element kElementOf = sizeof(T) == 4 ? Element::f32 : Element::f64;

// A two-dimensional array of any numeric type, layout, alignment and byte order.
struct DenseArray {
  const char* data = nullptr;
  Index rows = 0, cols = 0;
  Index row_bytes = 0, col_bytes = 0;
  Element element = Element::f32;
  bool swapped = false;
  bool on_device = false;
};

// Compressed sparse rows, with the columns of each row in ascending order.
template <class T>
struct SparseArray {
  const T* values = nullptr;
  const std::int32_t* columns = nullptr;
  const Index* starts = nullptr;  // rows + 1 offsets into `values` and `columns`
  Index rows = 0, cols = 0, stored = 0;
};

// A network's input: one of the two is set.
template <class T>
struct InputArray {
  DenseArray dense;
  SparseArray<T> sparse;

  bool is_sparse() const { return sparse.starts != nullptr; }
  Index rows() const { return is_sparse() ? sparse.rows : dense.rows; }
  Index cols() const { return is_sparse() ? sparse.cols : dense.cols; }
};

// Where results go. Strides count elements.
template <class T>
struct OutputArray {
  T* data = nullptr;
  Index row_stride = 0, col_stride = 1;
  bool on_device = false;
};

// Which rows of an array a block works on.
struct Selection {
  Index first = 0;
  const Index* order = nullptr;   // the shuffle; null for rows as they come
  const Index* cursor = nullptr;  // added to `first`; in memory, so that a replayed step moves on
  Index order_size = 0;           // how far into `order` a prefetch may look

  FASTMLP_INLINE Index row(Index i) const {
    const Index position = first + i + (cursor ? *cursor : 0);
    return order ? order[position] : position;
  }
  FASTMLP_INLINE Selection resolved() const {
    return {first + (cursor ? *cursor : 0), order, nullptr, order_size};
  }
  FASTMLP_INLINE Selection skip(Index rows) const {
    return {first + rows, order, cursor, order_size};
  }
};

}  // namespace fastmlp
