#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "backend/cuda/cublas.hpp"
#include "backend/cuda/program.hpp"
#include "backend/operations/lanes.hpp"
#include "base/function_ref.hpp"

namespace fastmlp::cuda {

// One thread's work for one GPU. It is held back until its results are needed, and sorted into the
// strands and waves of as few launches as can be.
//
// Nothing here is captured as a CUDA graph, so no other thread's synchronisation can void it.
class Queue {
 public:
  Queue(int ordinal, int multiprocessors);

  // Each follows all that was added before it, other than in a neighbouring branch.
  void add(const Kernel& kernel, const Task& task, Work::Items items);
  void add(std::function<void(Cublas&)> call);

  // Calls fn(0) … fn(count - 1), whose work is independent.
  void branch(Index count, FunctionRef<void(Index)> fn);
  // Calls fn once, and does its work that many times.
  void repeat(Index times, FunctionRef<void()> fn);

  // Frees a pool's memory once the work that is held back has been issued.
  void retire(void* memory, std::size_t bytes);
  // Issues that work early, if it holds on to much memory or has grown long.
  void make_room();
  // Issues it, and returns the stream that it is on.
  cudaStream_t issue(Index times = 1);
  cudaStream_t stream() const { return stream_; }

 private:
  using Strand = std::vector<Task>;
  struct Wave {
    std::vector<Strand> strands;
    std::vector<std::function<void(Cublas&)>> calls;
  };
  struct Launch;

  Wave& next_wave();
  std::vector<Launch> pack(std::vector<Wave> waves);

  int ordinal_, multiprocessors_;
  cudaStream_t stream_;  // it does not wait for other libraries' default stream
  std::optional<Cublas> cublas_;
  const Kernel* kernel_ = nullptr;
  int most_blocks_ = 0;

  std::vector<Wave> waves_;
  // Waves are numbered through the queue's life, so that a branch may issue those before it.
  Index first_wave_ = 0, next_wave_ = 0;
  Work::Items open_strand_;  // of the last task, if the next may join it
  bool recording_ = false;

  std::vector<void*> retired_;
  std::size_t retired_bytes_ = 0;
};

}  // namespace fastmlp::cuda
