// The process's one thread pool. The calling thread always takes part.
#pragma once

#include "base/function_ref.hpp"
#include "base/view.hpp"

namespace fastmlp {

inline constexpr int kMaxThreads = 1024;

int thread_count();
void set_thread_count(int count);

// Keeps the calling thread's work off the pool, for callers that run one network to a core.
void set_single_threaded(bool single_threaded);

// Threads that `parallel_for` would use now for `cost` multiply-adds' worth of work.
int threads_for(double cost);

// Calls fn(0) … fn(blocks - 1), each once. If one throws, blocks not yet begun are dropped and the
// exception is rethrown here. It stays on the calling thread when the work is small, when the pool
// is taken (by another caller, or by an enclosing call), and while other programs hold the cores.
void parallel_for(Index blocks, double cost, FunctionRef<void(Index)> fn);

}  // namespace fastmlp
