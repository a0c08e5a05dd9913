// The one kernel: see program.hpp.
#include <cooperative_groups.h>

#include "backend/cuda/runtime.hpp"
#include "backend/cuda/tiled_product.cuh"
#include "backend/cuda/warp_lanes.cuh"

namespace fastmlp::cuda {
namespace {

// The block's copy of the program.
__device__ __forceinline__ Task* tasks() {
  __shared__ Quad<int> words[Program::kMostTasks * sizeof(Task) / sizeof(Quad<int>)];
  return reinterpret_cast<Task*>(words);
}

template <class T>
__device__ __forceinline__ Quad<T>* scratch() {
  __shared__ Quad<T> quads[kSharedCells / 4];
  return quads;
}

// If the sum is in parts, makes it the one that this job belongs to, and counts the job within
// that.
template <class T>
__device__ __forceinline__ void enter_part(const Task& task, RowSum<T>& sum, int& job) {
  if (!task.part_totals) return;
  const int part = job / task.jobs_per_part;
  job -= part * task.jobs_per_part;
  sum.rows = sum.rows.piece(part, task.part_rows);
  sum.total.data = static_cast<T*>(task.part_totals) + part * sum.total.rows * sum.total.stride;
  sum.accumulate = false;
}

// Each kind of task is a function of its own, so that none is short of registers for another's
// sake.
template <class T>
__device__ __attribute__((noinline)) void run_product(int index, int job) {
  const Task& task = tasks()[index];
  const auto& product = *reinterpret_cast<const TiledProduct<T>*>(task.operation);
  RowSum<T> sum{{0, product.depth}, product.gemm.c, product.gemm.accumulate};
  enter_part(task, sum, job);
  multiply(product, job, sum, scratch<T>());
}

template <class T, class Operation>
__device__ __attribute__((noinline)) void run_operation(int index, int job) {
  const Task& task = tasks()[index];
  const int warp = static_cast<int>(threadIdx.x) / kWarp;
  if (task.warps > 0 && warp >= task.warps) return;
  Operation operation = *reinterpret_cast<const Operation*>(task.operation);
  if constexpr (requires { operation.sum; }) enter_part(task, operation.sum, job);
  const int piece = task.warps > 0 ? job * task.warps + warp : job;
  const Range items = Range{0, task.items}.piece(piece, task.items_per_warp);
  const int lane = static_cast<int>(threadIdx.x) % kWarp;
  if (items.size() > 0)
    operation(WarpLanes<T>{lane, warp, scratch<T>()->at + warp * task.scratch_cells}, items);
}

template <class T>
__global__ void __launch_bounds__(kThreads, sizeof(T) == 4 && kThreads <= 256 ? 2 : 1)
    run(const __grid_constant__ Program program) {
  const int count = program.count, blocks = static_cast<int>(gridDim.x);
  for (unsigned i = threadIdx.x; i < count * sizeof(Task) / sizeof(Quad<int>); i += kThreads)
    reinterpret_cast<Quad<int>*>(tasks())[i] = reinterpret_cast<const Quad<int>*>(program.tasks)[i];
  __syncthreads();

  for (int left = program.repeats; left > 0; --left) {
    for (int first = 0, end = 0; first < count; first = end) {
      const Task& strand = tasks()[first];
      end = first + strand.length;
      const int turn = static_cast<int>(blockIdx.x) - strand.first_block;
      for (int job = turn < 0 ? turn + blocks : turn; job < strand.jobs; job += blocks) {
        for (int i = first; i < end; ++i) {
          const Task& task = tasks()[i];
          if (task.kind == Task::kProduct) {
            run_product<T>(i, job);
          } else {
            GpuOperations<T>::visit(task.kind, task.operation, [&]<class Kind>(const Kind&) {
              run_operation<T, Kind>(i, job);
            });
          }
          __syncthreads();
        }
      }
      if (strand.ends_wave && blocks > 1 && (left > 1 || end < count))
        cooperative_groups::this_grid().sync();
    }
  }
}

template <class T>
int blocks_per_multiprocessor() {
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, run<T>, kThreads, 0),
        "loading the kernel");
  return blocks;
}

template <class T>
void launch(const Program& program, int blocks, cudaStream_t stream) {
  void* arguments[] = {const_cast<Program*>(&program)};
  check(cudaLaunchCooperativeKernel(run<T>, dim3(blocks), dim3(kThreads), arguments, 0, stream),
        "launching a kernel");
}

}  // namespace

template <class T>
const Kernel& kernel() {
  static const Kernel instance{blocks_per_multiprocessor<T>, launch<T>};
  return instance;
}

template const Kernel& kernel<float>();
template const Kernel& kernel<double>();

}  // namespace fastmlp::cuda
