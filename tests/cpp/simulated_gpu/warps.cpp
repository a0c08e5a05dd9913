// Runs a kernel's threads as fibers: a warp, and then a block, goes as far as it can before the
// next.
#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "cuda_runtime.h"

dim3 gridDim, blockIdx, threadIdx;

namespace {

using simulated::Meeting;

constexpr int kWarp = FASTMLP_WARP, kWarps = FASTMLP_WARPS;

struct Fiber {
  jmp_buf place;  // _longjmp switches without the system call that swapcontext makes
  std::vector<char> stack;
  double offered, received;
  int step;
  Meeting meeting;
};

Fiber fibers[simulated::kMultiprocessors][kWarps][kWarp];
jmp_buf scheduler;
const std::function<void()>* body;
Fiber* current;

void fiber_main() {
  while (true) {
    simulated::meet(simulated::at_end);
    (*body)();
  }
}

void start() {
  current->stack.resize(256 << 10);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = current->stack.data();
  context.uc_stack.ss_size = current->stack.size();
  makecontext(&context, fiber_main, 0);
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

__attribute__((noinline)) Meeting resume(Fiber& fiber) {
  current = &fiber;
  if (fiber.stack.empty()) start();
  if (_setjmp(scheduler) == 0) _longjmp(current->place, 1);
  return current->meeting;
}

// Runs the members, last to first so that relying on an order shows, until they all have come to a
// meeting of more than themselves. `met` follows each of their own.
template <class Run, class Met>
Meeting run_together(int members, Meeting own, Run run, Met met) {
  for (;; met()) {
    const Meeting meeting = run(members - 1);
    for (int i = members - 2; i >= 0; --i) {
      if (run(i) == meeting) continue;
      std::fputs("simulated GPU: threads have come to different barriers\n", stderr);
      std::abort();
    }
    if (meeting != own) return meeting;
  }
}

Meeting run_warp(int block, int warp) {
  Fiber* lanes = fibers[block][warp];
  return run_together(
      kWarp, simulated::of_warp,
      [&](int lane) {
        blockIdx.x = block;
        threadIdx.x = warp * kWarp + lane;
        return resume(lanes[lane]);
      },
      [&] {
        for (int i = 0; i < kWarp; ++i) lanes[i].received = lanes[i ^ lanes[i].step].offered;
      });
}

Meeting run_block(int block) {
  return run_together(
      kWarps, simulated::of_block, [&](int warp) { return run_warp(block, warp); }, [] {});
}

}  // namespace

void simulated::run_grid(dim3 grid, const std::function<void()>& thread) {
  body = &thread;
  gridDim = grid;
  run_together(static_cast<int>(grid.x), of_grid, run_block, [] {});
}

void simulated::meet(Meeting meeting) {
  current->meeting = meeting;
  if (_setjmp(current->place) == 0) _longjmp(scheduler, 1);
}

double simulated::exchange(double value, int step) {
  current->offered = value;
  current->step = step;
  meet(of_warp);
  return current->received;
}
