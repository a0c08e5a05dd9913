// Runs a kernel's warps one after another, with each thread of a warp as a fiber.
#include <setjmp.h>
#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "cuda_runtime.h"

dim3 blockIdx, threadIdx;

namespace {

constexpr int kWarp = FASTMLP_WARP;

struct Fiber {
  jmp_buf place;  // _longjmp switches without the system call that swapcontext makes
  std::vector<char> stack;
  double offered, received;
  int step;
  bool waiting;
};

Fiber fibers[kWarp];
jmp_buf scheduler;
const std::function<void()>* body;
int current;

void yield(bool waiting) {
  fibers[current].waiting = waiting;
  if (_setjmp(fibers[current].place) == 0) _longjmp(scheduler, 1);
}

void fiber_main() {
  while (true) {
    yield(false);
    (*body)();
  }
}

void start(int lane) {
  current = lane;
  fibers[lane].stack.resize(256 << 10);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibers[lane].stack.data();
  context.uc_stack.ss_size = fibers[lane].stack.size();
  makecontext(&context, fiber_main, 0);
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

__attribute__((noinline)) void resume(int lane) {
  current = lane;
  if (_setjmp(scheduler) == 0) _longjmp(fibers[lane].place, 1);
}

// The lanes go last to first, so that relying on an order without a barrier shows.
void run_warp(unsigned first_thread) {
  while (true) {
    int waiting = 0;
    for (int lane = kWarp - 1; lane >= 0; --lane) {
      threadIdx.x = first_thread + lane;
      resume(lane);
      waiting += fibers[lane].waiting;
    }
    if (waiting == 0) return;
    if (waiting < kWarp) {
      std::fputs("simulated GPU: only part of a warp reached a shuffle\n", stderr);
      std::abort();
    }
    for (int lane = 0; lane < kWarp; ++lane)
      fibers[lane].received = fibers[lane ^ fibers[lane].step].offered;
  }
}

}  // namespace

void simulated::run_grid(dim3 grid, dim3 block, const std::function<void()>& thread) {
  for (int lane = 0; lane < kWarp; ++lane) {
    if (fibers[lane].stack.empty()) start(lane);
  }
  body = &thread;
  for (blockIdx.x = grid.x; blockIdx.x-- > 0;) {
    for (unsigned first = 0; first < block.x; first += kWarp) run_warp(first);
  }
}

double simulated::exchange(double value, int step) {
  fibers[current].offered = value;
  fibers[current].step = step;
  yield(true);
  return fibers[current].received;
}
