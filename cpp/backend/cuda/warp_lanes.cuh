// The lanes of backend/operations/lanes.hpp, as the threads of a warp. They touch no padding.
#pragma once

#include <cuda_runtime.h>

#include "backend/operations/lanes.hpp"

#ifndef FASTMLP_WARP
#define FASTMLP_WARP 32
#endif

namespace fastmlp::cuda {

inline constexpr int kWarp = FASTMLP_WARP;

template <class T>
struct CellAt {
  Index row, col;

  FASTMLP_INLINE T keep(T v, T) const { return v; }
  FASTMLP_INLINE T load(Matrix<const T> m) const { return m.row(row)[col]; }
  FASTMLP_INLINE void store(Matrix<T> m, T v) const { m.row(row)[col] = v; }
  FASTMLP_INLINE T per_column(const T* p) const { return p[col]; }
  FASTMLP_INLINE void set_column(T* p, T v) const { p[col] = v; }
  FASTMLP_INLINE T per_row(const T* p) const { return p[row]; }
  FASTMLP_INLINE T columns() const { return static_cast<T>(col); }
  FASTMLP_INLINE void will_write(const T*) const {}
  FASTMLP_INLINE CellAt in_row(Index r) const { return {r, col}; }

  template <class F>
  FASTMLP_INLINE T generate(F fn) const {
    return fn(static_cast<std::uint32_t>(row), static_cast<std::uint32_t>(col));
  }
};

template <class T>
struct WarpLanes {
  using Value = T;
  static constexpr unsigned kAll = 0xffffffff;

  int lane;

  template <class F>
  FASTMLP_INLINE void each(Index count, F fn) const {
    for (Index i = lane; i < count; i += kWarp) fn(i);
  }

  template <class F>
  FASTMLP_INLINE void along(Index row, Range cols, F fn) const {
    each(cols.size(), [&](Index i) { fn(CellAt<T>{row, cols.begin + i}); });
  }

  template <class F>
  FASTMLP_INLINE void over(Range rows, Index cols, F fn) const {
    for (Index r = rows.begin; r < rows.end; ++r) along(r, {0, cols}, fn);
  }

  template <class F>
  FASTMLP_INLINE void fill_rows(Matrix<T> m, Range rows, bool, F reader) const {
    over(rows, m.cols, [&](CellAt<T> at) { at.store(m, reader(at.row)(at.col)); });
  }

  template <class F>
  FASTMLP_INLINE void fill_columns(Matrix<T> m, Range rows, F reader) const {
    over(rows, m.cols, [&](CellAt<T> at) { at.store(m, reader(at.col)(at.row)); });
  }

  template <class F>
  FASTMLP_INLINE void by_rows(Matrix<const T> in, Matrix<T> out, F fn) const {
    fn(SingleRows<WarpLanes>{*this, in.rows, in.cols}, in, out);
  }

  template <class F>
  FASTMLP_INLINE void apart(F fn) const {
    fn();
  }

  template <class Number>
  __device__ Number sum(Number x) const {
    for (int step = kWarp / 2; step > 0; step /= 2) x += __shfl_xor_sync(kAll, x, step);
    return x;
  }

  __device__ T max(T x) const {
    for (int step = kWarp / 2; step > 0; step /= 2)
      x = fastmlp::max(x, __shfl_xor_sync(kAll, x, step));
    return x;
  }

  __device__ void wait() const { __syncwarp(); }
  __device__ void report(Index* slot, Index position) const {
    atomicMin(reinterpret_cast<unsigned long long*>(slot),
              static_cast<unsigned long long>(position));
  }

  FASTMLP_INLINE bool leads() const { return lane == 0; }
  FASTMLP_INLINE void clear_padding(Matrix<T>, Index) const {}
  FASTMLP_INLINE void prefetch(const char*, Index) const {}
};

}  // namespace fastmlp::cuda
