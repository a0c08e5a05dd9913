#include "backend/cuda/tasks.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace fastmlp::cuda {
namespace {

// Reasoned for an H100, whose 132 multiprocessors run two blocks each. None has been measured.
constexpr Index kBusyBlocks = 256;
constexpr Index kTileJobs = 128;               // of one product, since a wave has several
constexpr Index kMostWeightsByRows = 1 << 16;  // every block reads them all
constexpr Index kLibraryFromMultiplyAdds = 1 << 26, kLibraryFromSide = 32;
constexpr Index kLeastGroupQuads = 2;
constexpr Index kMostJobRows = 64, kMostPartsBytes = 64 << 20, kMostParts = 64;
constexpr int kLogThreads = std::countr_zero(unsigned{kThreads});
constexpr int kMostLogGroups = std::min(6, kLogThreads);

static_assert(16 * kThreads + (4 << kMostLogGroups) <= kSharedCells);

int log_above(Index n) { return std::bit_width(static_cast<std::uint64_t>(n - 1)); }
int log_below(Index n) { return n < 1 ? 0 : std::bit_width(static_cast<std::uint64_t>(n)) - 1; }
int narrow(Index n) { return static_cast<int>(n); }

// The same for all tasks of a strand. A product takes rows four at a time, and warps take as many
// as each other.
Index rows_per_job(Index rows) {
  const Index wanted = min(ceil_div(rows, kBusyBlocks), kMostJobRows);
  return wanted <= kWarps ? Index{4} << log_above(ceil_div(wanted, 4)) : round_up(wanted, kWarps);
}

}  // namespace

Task task_for(const Work& work) {
  Task task;
  Index warps = kWarps;
  if (work.scratch_cells > 0) warps = min(warps, kSharedCells / work.scratch_cells);
  Index per_job = warps * ceil_div(work.items, warps * kBusyBlocks);
  if (work.are.kind == Work::Items::rows) per_job = rows_per_job(work.items);
  if (work.are.kind == Work::Items::team) per_job = 1;
  per_job = std::max<Index>(per_job, 1);
  warps = min(warps, per_job);
  task.items = narrow(work.items);
  task.items_per_warp = narrow(per_job / warps);
  task.warps = static_cast<short>(work.are.kind == Work::Items::team ? 0 : warps);
  task.scratch_cells = static_cast<short>(work.scratch_cells);
  task.jobs = narrow(ceil_div(work.items, per_job));
  return task;
}

Index cut_into_parts(Task& task, Index rows, Index least_rows, Index total_bytes) {
  const Index wanted = std::min({rows / least_rows, kTileJobs / std::max(task.jobs, 1),
                                 kMostPartsBytes / total_bytes, kMostParts});
  if (wanted < 2) return 1;
  task.part_rows = narrow(round_up(ceil_div(rows, wanted), 4));
  task.jobs_per_part = task.jobs;
  const Index parts = ceil_div(rows, task.part_rows);
  task.jobs *= narrow(parts);
  return parts;
}

template <class T>
Route route_for(const Gemm<T>& p) {
  static const char* forced = std::getenv("FASTMLP_BLAS_FROM");
  const Index side = std::min({p.c.rows, p.c.cols, p.depth()}), weights = p.c.cols * p.depth();
  if (forced && *forced
          ? side >= std::max(std::atoll(forced), 2LL)
          : side >= kLibraryFromSide && p.c.rows * weights >= kLibraryFromMultiplyAdds)
    return Route::cublas;
  // Only in a layer's product is b sure not to come from the task before.
  const bool is_layers = p.batch_rows > 0 && p.transposed != p.left;
  return is_layers && weights <= kMostWeightsByRows ? Route::by_rows : Route::by_tiles;
}

template <class T>
TiledProduct<T> tile(const Gemm<T>& p, Route route, Task& task) {
  const Index depth = route == Route::cublas ? 0 : p.depth();
  const Index across = ceil_div(p.c.cols, 4), down = ceil_div(p.c.rows, 4);
  int log_quads = log_above(across), log_groups = 0;
  Index job_rows = rows_per_job(p.c.rows), job_cols = p.c.cols;
  if (route == Route::by_tiles) {
    log_groups = std::min({log_below(kTileJobs * kThreads / (across * down)), kMostLogGroups,
                           log_above(ceil_div(depth, 4 * kLeastGroupQuads))});
    // Eight quads are a cache line. Where there are few rows, wider tiles use the threads.
    const int log_tile = kLogThreads - log_groups;
    log_quads = std::min({log_quads, log_tile, std::max(3, log_tile - log_above(down))});
    job_rows = Index{4} << (log_tile - log_quads);
    job_cols = Index{4} << log_quads;
  } else {
    const int log_down = std::min(log_above(job_rows / 4), kLogThreads);
    log_quads = std::min(log_quads, kLogThreads - log_down);
    // Rows of a transposed b are far apart, so several threads must read along each.
    if (p.transposed == p.right && depth >= 16)
      log_quads = std::min(log_quads, std::max(kLogThreads - log_down - 2, 0));
    if (depth > 0) {
      log_groups = std::min(
          {kLogThreads - log_down - log_quads, kMostLogGroups, log_above(ceil_div(depth, 4))});
    }
  }
  const Index jobs_across = ceil_div(p.c.cols, job_cols);
  task.jobs = narrow(ceil_div(p.c.rows, job_rows) * jobs_across);
  return {p,
          narrow(depth),
          static_cast<short>(log_quads),
          static_cast<short>(log_groups),
          narrow(job_rows),
          narrow(job_cols),
          narrow(jobs_across)};
}

template Route route_for(const Gemm<float>&);
template Route route_for(const Gemm<double>&);
template TiledProduct<float> tile(const Gemm<float>&, Route, Task&);
template TiledProduct<double> tile(const Gemm<double>&, Route, Task&);

}  // namespace fastmlp::cuda
