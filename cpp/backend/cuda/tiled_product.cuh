#pragma once

#include "backend/cuda/operations.hpp"
#include "backend/cuda/program.hpp"
#include "backend/cuda/tiled_product.hpp"

namespace fastmlp::cuda {

// A matrix that is read by quads, whose last one in a row may reach into the padding.
template <class T>
struct QuadReader {
  const T* data = nullptr;
  int stride = 0;
  bool single = false;  // a single column has no padding

  QuadReader() = default;
  __device__ QuadReader(Matrix<const T> m)
      : data(m.data), stride(static_cast<int>(m.stride)), single(m.cols == 1) {}

  __device__ Quad<T> operator()(int row, int col) const {
    const T* cell = data + Index{row} * stride + col;
    return single ? Quad<T>{{*cell, 0, 0, 0}} : *reinterpret_cast<const Quad<T>*>(cell);
  }
};

// Four terms of four rows of a, or of four columns of b.
template <class T, bool TermsAreRows>
struct Patch {
  Quad<T> quads[4];

  // Rows past the end repeat the last one. What they add is skipped, or is not stored.
  __device__ void load(const QuadReader<T>& m, int first, int end, int term, int terms_end) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      quads[i] = TermsAreRows ? m(::min(term + i, terms_end - 1), first)
                              : m(::min(first + i, end - 1), term);
    }
  }
  __device__ T operator()(int index, int term) const {
    return TermsAreRows ? quads[term].at[index] : quads[index].at[term];
  }
};

struct Span {
  int begin, end;
};

// sums += this group's terms of the cells that start at (rows.begin, cols.begin).
template <class T, bool LeftTransposed, bool RightTransposed>
__device__ __forceinline__ void add_terms(const Gemm<T>& p, Span rows, Span cols, Span terms,
                                          int step, Quad<T> (&sums)[4]) {
  constexpr int kAtOnce = sizeof(T) == 4 ? 2 : 1;  // as many as the registers hold
  const QuadReader<T> a(p.a), b(p.b);
  for (int first = terms.begin; first < terms.end; first += kAtOnce * step) {
    Patch<T, LeftTransposed> left[kAtOnce];
    Patch<T, !RightTransposed> right[kAtOnce];
#pragma unroll
    for (int n = 0; n < kAtOnce; ++n) {
      const int term = first + n * step < terms.end ? first + n * step : first;
      left[n].load(a, rows.begin, rows.end, term, terms.end);
      right[n].load(b, cols.begin, cols.end, term, terms.end);
    }
#pragma unroll
    for (int k = 0; k < 4 * kAtOnce; ++k) {
      if (first + k / 4 * step + k % 4 >= terms.end) break;
#pragma unroll
      for (int cell = 0; cell < 16; ++cell) {
        sums[cell / 4].at[cell % 4] += left[k / 4](cell / 4, k % 4) * right[k / 4](cell % 4, k % 4);
      }
    }
  }
}

// What follows the sums of a product, and where they go.
template <class T>
struct Epilogue {
  const Gemm<T>& p;
  Matrix<T> c;
  QuadReader<T> operand;  // the bias, the activation's gradient, or what c held

  __device__ Epilogue(const Gemm<T>& product, Matrix<T> out, bool accumulate) : p(product), c(out) {
    if (p.bias) operand = Matrix<const T>{p.bias, 1, c.cols, 0};
    if (p.activation_gradient.values) operand = p.activation_gradient.values;
    if (accumulate) operand = Matrix<const T>(c);
  }

  __device__ Quad<T> fetch(int row, int col) const {
    return operand.data ? operand(row, col) : Quad<T>{};
  }

  __device__ __forceinline__ void finish(int row, int col, Quad<T> cells, Quad<T> other) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      cells.at[i] = p.activation_gradient.values
                        ? p.activation_gradient.apply(cells.at[i], other.at[i])
                        : cells.at[i] + other.at[i];
    }
    Quad<T> derivatives{};
    Activations::visit(p.activation.kind, [&](auto formula) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Activated<T> result = formula.at(cells.at[i]);
        cells.at[i] = result.value;
        derivatives.at[i] = result.derivative;
      }
    });
    store(c, row, col, cells);
    if (p.activation.derivative) store(p.activation.derivative, row, col, derivatives);
  }

 private:
  static __device__ void store(Matrix<T> m, int row, int col, Quad<T> cells) {
    const int cols = static_cast<int>(m.cols);
#pragma unroll
    for (int i = 1; i < 4; ++i) cells.at[i] = col + i < cols ? cells.at[i] : 0;
    if (cols == 1) {
      *m.row(row) = cells.at[0];
    } else {
      *reinterpret_cast<Quad<T>*>(m.row(row) + col) = cells;
    }
  }
};

// One job, by all threads of a block. `sum.rows` are the terms.
template <class T>
__device__ __forceinline__ void multiply(const TiledProduct<T>& product, int job,
                                         const RowSum<T>& sum, Quad<T>* shared) {
  const Gemm<T>& p = product.gemm;
  const int log_quads = product.log_quads, log_groups = product.log_groups;
  const int quads = 1 << log_quads, groups = 1 << log_groups;
  const int tile_rows = 4 * kThreads >> (log_quads + log_groups);
  const int group_size = tile_rows * quads + 1;  // odd, to keep the groups in different banks

  // Neighbouring threads read neighbouring cells of b.
  const int thread = static_cast<int>(threadIdx.x);
  const bool terms_first = p.transposed == p.right;
  const int own_col = 4 * ((terms_first ? thread >> log_groups : thread) & (quads - 1));
  const int group = (terms_first ? thread : thread >> log_quads) & (groups - 1);
  const int own_row = 4 * (thread >> (log_quads + log_groups));
  const Span terms{static_cast<int>(sum.rows.begin) + 4 * group, static_cast<int>(sum.rows.end)};

  const int down = product.jobs_across == 1 ? job : job / product.jobs_across;
  const int first_row = down * product.job_rows;
  const int first_col = (job - down * product.jobs_across) * product.job_cols;
  const int end_row = ::min(first_row + product.job_rows, static_cast<int>(p.c.rows));
  const int end_col = ::min(first_col + product.job_cols, static_cast<int>(p.c.cols));
  const Epilogue<T> epilogue(p, sum.total, sum.accumulate);

  for (int top = first_row; top < end_row; top += tile_rows) {
    for (int left = first_col; left < end_col; left += 4 * quads) {
      // A thread finishes other cells than it sums. Their operand is asked for first.
      const int col = left + 4 * (thread & (quads - 1));
      const int bottom = col < end_col ? ::min(top + tile_rows, end_row) : top;
      int row = top + (thread >> log_quads);
      Quad<T> operand = row < bottom ? epilogue.fetch(row, col) : Quad<T>{};

      if (product.depth > 0) {
        const Span rows{top + own_row, end_row}, cols{left + own_col, end_col};
        Quad<T> sums[4] = {};
        if (rows.begin < rows.end && cols.begin < cols.end) {
          if (p.transposed == p.left) {
            add_terms<T, true, false>(p, rows, cols, terms, 4 * groups, sums);
          } else if (p.transposed == p.right) {
            add_terms<T, false, true>(p, rows, cols, terms, 4 * groups, sums);
          } else {
            add_terms<T, false, false>(p, rows, cols, terms, 4 * groups, sums);
          }
        }
        if (top > first_row || left > first_col) __syncthreads();  // the last tile has been read
#pragma unroll
        for (int i = 0; i < 4; ++i)
          shared[group * group_size + (own_row + i) * quads + own_col / 4] = sums[i];
        __syncthreads();
      }

      for (int quad = thread; row < bottom; quad += kThreads) {
        Quad<T> cells{};
        if (product.depth == 0) cells = QuadReader<T>(p.c)(row, col);
#pragma unroll 4
        for (int g = 0; g < (product.depth > 0 ? groups : 0); ++g) {
          const Quad<T> partial = shared[g * group_size + quad];
          for (int i = 0; i < 4; ++i) cells.at[i] += partial.at[i];
        }
        const int next_row = row + (kThreads >> log_quads);
        const Quad<T> next = next_row < bottom ? epilogue.fetch(next_row, col) : Quad<T>{};
        epilogue.finish(row, col, cells, operand);
        operand = next;
        row = next_row;
      }
    }
  }
}

}  // namespace fastmlp::cuda
