// A GEMM that is too small to pay for a call of cuBLAS, or the epilogue of one that cuBLAS has
// done.
#pragma once

#include "backend/gemm.hpp"

namespace fastmlp::cuda {

// A thread sums 4 × 4 cells of c. A block has groups of threads that each cover a whole tile, and
// share out its terms four at a time, so that even a small tile has many loads on their way at
// once.
template <class T>
struct TiledProduct {
  Gemm<T> gemm;
  int depth;                    // 0 if c holds the sums already
  short log_quads, log_groups;  // a tile is 4 << log_quads columns wide
  int job_rows, job_cols, jobs_across;
};

}  // namespace fastmlp::cuda
