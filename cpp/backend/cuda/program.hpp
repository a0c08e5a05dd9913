// What one launch does. A launch takes microseconds to start, and most operations of a small
// network take less. So there is one kernel, which runs a list of tasks any number of times.
//
// A task is an operation, cut into jobs for one thread block each. The tasks of a strand have the
// same jobs, and a block takes its job through all of them. The strands of a wave are independent,
// and all blocks meet between two waves.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

#include "base/view.hpp"

#ifndef FASTMLP_WARP
#define FASTMLP_WARP 32
#define FASTMLP_WARPS 8
#endif

namespace fastmlp::cuda {

inline constexpr int kWarp = FASTMLP_WARP, kWarps = FASTMLP_WARPS, kThreads = kWarp * kWarps;
// Of a block's shared memory, for a product's partial sums or an operation's scratch.
inline constexpr int kSharedCells = 4352;

struct Task {
  static constexpr int kProduct = -1;

  alignas(16) std::byte operation[272];
  int kind = kProduct;  // or its place in `GpuOperations`
  int jobs = 0;
  int items = 0, items_per_warp = 0;
  short warps = kWarps;     // that take items; none if they all work on each one as a team
  short scratch_cells = 0;  // of each warp

  // A sum over rows may be cut into parts, each with `jobs_per_part` jobs and a total of its own.
  int jobs_per_part = 0, part_rows = 0;
  void* part_totals = nullptr;

  // Set in the first task of a strand.
  short length = 1, first_block = 0;
  bool ends_wave = false;
};

// It is the kernel's parameter, and is copied into shared memory.
struct Program {
  static constexpr int kMostTasks = 36;

  int count = 0, repeats = 1;
  Task tasks[kMostTasks];
};

// The kernel for one precision.
struct Kernel {
  int (*blocks_per_multiprocessor)();
  // All blocks must fit on the GPU at once.
  void (*launch)(const Program& program, int blocks, cudaStream_t stream);
};

template <class T>
const Kernel& kernel();

}  // namespace fastmlp::cuda
