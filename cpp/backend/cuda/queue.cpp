#include "backend/cuda/queue.hpp"

#include <algorithm>
#include <utility>

#include "backend/cuda/runtime.hpp"

namespace fastmlp::cuda {

// A program, and the calls of cuBLAS that follow it.
struct Queue::Launch {
  Program program;
  int blocks = 0;
  std::vector<std::function<void(Cublas&)>> calls;
};

Queue::Queue(int ordinal, int multiprocessors)
    : ordinal_(ordinal), multiprocessors_(multiprocessors) {
  const OnGpu current(ordinal_);
  check(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), "creating a stream");
}

Queue::Wave& Queue::next_wave() {
  next_wave_ = std::max(next_wave_, first_wave_);
  const Index index = next_wave_++ - first_wave_;
  if (index == std::ssize(waves_)) waves_.emplace_back();
  return waves_[index];
}

void Queue::add(const Kernel& kernel, const Task& task, Work::Items items) {
  if (task.jobs == 0) return;
  if (&kernel != kernel_) {
    if (!waves_.empty()) issue();
    const OnGpu current(ordinal_);
    most_blocks_ = multiprocessors_ * kernel.blocks_per_multiprocessor();
    kernel_ = &kernel;
  }
  Strand* strand = nullptr;
  if (open_strand_.chains_to(items)) strand = &waves_[next_wave_ - 1 - first_wave_].strands.back();
  if (!strand || strand->size() == Program::kMostTasks)
    strand = &next_wave().strands.emplace_back();
  strand->push_back(task);
  open_strand_ = items;
}

void Queue::add(std::function<void(Cublas&)> call) {
  next_wave().calls.push_back(std::move(call));
  open_strand_ = {};
}

void Queue::branch(Index count, FunctionRef<void(Index)> fn) {
  if (count == 1) return fn(0);
  const Index start = next_wave_;
  Index end = start;
  for (Index i = 0; i < count; ++i) {
    next_wave_ = start;
    open_strand_ = {};
    fn(i);
    end = std::max(end, next_wave_);
  }
  next_wave_ = end;
  open_strand_ = {};
}

void Queue::repeat(Index times, FunctionRef<void()> fn) {
  if (times == 1) return fn();
  issue();
  recording_ = true;
  try {
    fn();
  } catch (...) {
    recording_ = false;
    issue(0);
    throw;
  }
  recording_ = false;
  issue(times);
}

void Queue::retire(void* memory, std::size_t bytes) {
  retired_.push_back(memory);
  retired_bytes_ += bytes;
  if (waves_.empty() && !recording_) issue();
}

void Queue::make_room() {
  if (!recording_ && (retired_bytes_ > (64 << 20) || waves_.size() > 256)) issue();
}

std::vector<Queue::Launch> Queue::pack(std::vector<Wave> waves) {
  std::vector<Launch> launches;
  for (Wave& wave : waves) {
    // Strands with the most tasks start first, on blocks of their own.
    std::ranges::stable_sort(wave.strands, std::greater(), &Strand::size);
    const bool calls_first = !launches.empty() && !launches.back().calls.empty();
    const auto add_calls = [&] {
      if (launches.empty()) launches.emplace_back();
      std::ranges::move(wave.calls, std::back_inserter(launches.back().calls));
    };
    if (calls_first) add_calls();
    Index dealt = 0;
    for (Strand& strand : wave.strands) {
      if (launches.empty() || !launches.back().calls.empty() ||
          launches.back().program.count + strand.size() > Program::kMostTasks) {
        launches.emplace_back();
        dealt = 0;
      }
      auto& [program, blocks, calls] = launches.back();
      Task& head = strand.front();
      head.length = static_cast<short>(strand.size());
      head.first_block = static_cast<short>(dealt % most_blocks_);
      head.ends_wave = &strand == &wave.strands.back();
      dealt += head.jobs;
      blocks = std::max(blocks, static_cast<int>(min(dealt, most_blocks_)));
      std::ranges::copy(strand, program.tasks + program.count);
      program.count += head.length;
    }
    if (!calls_first) add_calls();
  }
  return launches;
}

cudaStream_t Queue::issue(Index times) {
  if (recording_) throw std::logic_error("a step that is to be replayed cannot wait for the GPU");
  first_wave_ += std::ssize(waves_);
  open_strand_ = {};
  if (waves_.empty() && retired_.empty()) return stream_;
  const OnGpu current(ordinal_);
  std::vector<Launch> launches = pack(std::exchange(waves_, {}));
  if (times > 1 && launches.size() == 1 && launches[0].calls.empty())
    launches[0].program.repeats = static_cast<int>(std::exchange(times, 1));
  for (Index i = 0; i < times; ++i) {
    for (const auto& [program, blocks, calls] : launches) {
      if (blocks > 0) kernel_->launch(program, blocks, stream_);
      if (!calls.empty() && !cublas_) cublas_.emplace(stream_);
      for (const auto& call : calls) call(*cublas_);
    }
  }
  retired_bytes_ = 0;
  for (void* memory : std::exchange(retired_, {})) check(cudaFreeAsync(memory, stream_), "freeing");
  return stream_;
}

}  // namespace fastmlp::cuda
