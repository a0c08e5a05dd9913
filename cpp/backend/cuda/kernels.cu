// The one kernel: each warp takes an item of an operation.
#include "backend/cuda/kernels.hpp"
#include "backend/cuda/runtime.hpp"
#include "backend/cuda/warp_lanes.cuh"
#include "backend/operations/all.hpp"

namespace fastmlp::cuda {
namespace {

constexpr int kWarpsPerBlock = 4;

template <class T, class Operation>
__global__ void run(const Operation operation, Index items) {
  const Index item = Index{blockIdx.x} * kWarpsPerBlock + threadIdx.x / kWarp;
  if (item < items)
    operation(WarpLanes<T>{static_cast<int>(threadIdx.x % kWarp)}, Range{item, item + 1});
}

template <class T, class Operation>
void launch_one(const void* operation, Index items) {
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(static_cast<unsigned>(ceil_div(items, kWarpsPerBlock)));
  config.blockDim = dim3(kWarpsPerBlock * kWarp);
  config.stream = stream();
  check(cudaLaunchKernelEx(&config, run<T, Operation>, *static_cast<const Operation*>(operation),
                           items),
        "launching a kernel");
}

template <class T, class... Listed>
void launch_from(TypeList<Listed...>, int kind, const void* operation, Index items) {
  static constexpr void (*launchers[])(const void*, Index) = {launch_one<T, Listed>...};
  launchers[kind](operation, items);
}

}  // namespace

template <class T>
void launch(int kind, const void* operation, Index items) {
  if (items > 0) launch_from<T>(Operations<T>{}, kind, operation, items);
}

template void launch<float>(int, const void*, Index);
template void launch<double>(int, const void*, Index);

}  // namespace fastmlp::cuda
