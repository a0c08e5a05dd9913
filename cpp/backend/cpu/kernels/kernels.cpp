// All kernels at full precision. It is compiled once per instruction set.
#include "backend/cpu/kernels/gemm.hpp"
#include "backend/cpu/kernels/saturate.hpp"
#include "backend/cpu/kernels/vector_lanes.hpp"
#include "backend/operations/all.hpp"

namespace fastmlp::FASTMLP_ISA {
namespace {

template <class T, class Operation>
__attribute__((flatten)) void run(const void* operation, Range items) {
  (*static_cast<const Operation*>(operation))(VectorLanes<T>{}, items);
}

template <class T, class List>
struct OperationTable;

template <class T, class... Listed>
struct OperationTable<T, TypeList<Listed...>> {
  static constexpr void (*entries[])(const void*, Range) = {run<T, Listed>...};
};

template <class T>
bool skips_zeros(const Gemm<T>& p) {
  return skipping_cost(p.a, p.depth(), p.c.cols) < 1;
}

template <class T>
constexpr Kernels<T> kKernels{gemm<T>, skips_zeros<T>, OperationTable<T, Operations<T>>::entries,
                              saturate<T>};

}  // namespace

extern constinit const InstructionSet table{kTuning.name, kTuning, kKernels<float>,
                                            kKernels<double>};

}  // namespace fastmlp::FASTMLP_ISA
