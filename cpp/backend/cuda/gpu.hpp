#pragma once

#include <mutex>
#include <vector>

#include "backend/backend.hpp"
#include "backend/cuda/queue.hpp"

namespace fastmlp::cuda {

// One GPU's memory, which is all plain device memory, and the queues of the threads that use it.
class Gpu final : public Device {
 public:
  // It lives as long as the process.
  static Gpu& numbered(int ordinal);

  void* allocate(std::size_t bytes, Access access) override;
  void release(void* memory, std::size_t bytes, Access access) noexcept override;
  void copy(void* to, const void* from, std::size_t bytes) override;
  void clear(void* memory, std::size_t bytes) override;
  void finish() override;

  // This thread's. When the thread ends, its queue waits for another: to destroy a handle of cuBLAS
  // would synchronise the whole GPU, and void any library's capture of a graph.
  Queue& queue();

  bool has_bfloat16() const { return has_bfloat16_; }

 private:
  struct Lease;

  explicit Gpu(int ordinal);

  int ordinal_, multiprocessors_;
  bool has_bfloat16_;
  cudaMemPool_t pool_;
  std::mutex mutex_;
  std::vector<Queue*> idle_;
};

}  // namespace fastmlp::cuda
