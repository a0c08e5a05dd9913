// The lanes of backend/operations/lanes.hpp, as the threads of a warp. They touch no padding.
#pragma once

#include "backend/cuda/program.hpp"
#include "backend/operations/lanes.hpp"

namespace fastmlp::cuda {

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
  static constexpr bool kGathers = true;

  int lane, warp;
  T* scratch;

  template <class F>
  FASTMLP_INLINE void each(Index count, F fn) const {
    for (Index i = lane; i < count; i += kWarp) fn(i);
  }

  template <class F>
  FASTMLP_INLINE void along(Index row, Range cols, F fn) const {
    each(cols.size(), [&](Index i) { fn(CellAt<T>{row, cols.begin + i}); });
  }

  // Narrow rows lie side by side in the warp.
  template <class F>
  FASTMLP_INLINE void over(Range rows, Index cols, F fn) const {
    int shift = 0;
    while ((1 << shift) < min(cols, Index{kWarp})) ++shift;
    for (Index r = rows.begin + (lane >> shift); r < rows.end; r += kWarp >> shift) {
      for (Index c = lane & ((1 << shift) - 1); c < cols; c += kWarp) fn(CellAt<T>{r, c});
    }
  }

  template <class F>
  FASTMLP_INLINE void fill_rows(Matrix<T> m, Range rows, bool, F reader) const {
    if (m.cols <= kWarp)
      return over(rows, m.cols, [&](CellAt<T> at) { at.store(m, reader(at.row)(at.col)); });
    // A store would keep the next load waiting, so several loads come first.
    constexpr int kAtOnce = 8;
    for (Index r = rows.begin; r < rows.end; ++r) {
      const auto cell = reader(r);
      for (Index first = lane; first < m.cols; first += kAtOnce * kWarp) {
        T run[kAtOnce];
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) run[i] = cell(min(first + i * kWarp, m.cols - 1));
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          if (first + i * kWarp < m.cols) m.row(r)[first + i * kWarp] = run[i];
        }
      }
    }
  }

  template <class F>
  FASTMLP_INLINE void by_rows(Matrix<const T> in, Matrix<T> out, F fn) const {
    fn(SingleRows<WarpLanes>{*this, in.rows, in.cols}, in, out);
  }

  template <class F>
  FASTMLP_INLINE void apart(F fn) const {
    fn();
  }

  template <class Cell, Index, class F>
  __device__ __forceinline__ void with_scratch(F fn) const {
    fn(reinterpret_cast<Cell*>(scratch));
    wait();
  }

  template <class F>
  __device__ __forceinline__ void share(Range indices, F fn) const {
    for (Index i = indices.begin + warp; i < indices.end; i += kWarps) fn(i);
    __syncthreads();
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

  __device__ void clear(T* cells, Index count) const {
    each(count, [&](Index i) { cells[i] = 0; });
    wait();
  }

  FASTMLP_INLINE bool leads() const { return lane == 0; }
  FASTMLP_INLINE void clear_padding(Matrix<T>, Index) const {}
  FASTMLP_INLINE void prefetch(const char*, Index) const {}
};

}  // namespace fastmlp::cuda
