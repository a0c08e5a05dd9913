#include "backend/cuda/gpu.hpp"

#include <cstdio>
#include <map>

#include "backend/cuda/cuda_backend.hpp"
#include "backend/cuda/runtime.hpp"

namespace fastmlp {
namespace cuda {

Gpu& Gpu::numbered(int ordinal) {
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, Gpu*>;
  const std::lock_guard lock(mutex);
  Gpu*& gpu = gpus[ordinal];
  if (!gpu) gpu = new Gpu(ordinal);
  return *gpu;
}

Gpu::Gpu(int ordinal) : Device(false), ordinal_(ordinal) {
  int count = 0, major = 0;
  check(cudaGetDeviceCount(&count), "looking for a GPU");
  if (ordinal >= count) {
    throw std::invalid_argument("there is no GPU 'cuda:" + std::to_string(ordinal) +
                                "': the last is 'cuda:" + std::to_string(count - 1) + "'");
  }
  const OnGpu current(ordinal_);
  check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, ordinal),
        "asking about a GPU");
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, ordinal),
        "asking about a GPU");
  has_bfloat16_ = major >= 8;

  // A pool of our own keeps freed memory for the next call, and leaves the default pool alone.
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location.type = cudaMemLocationTypeDevice;
  properties.location.id = ordinal;
  check(cudaMemPoolCreate(&pool_, &properties), "creating a memory pool");
  std::uint64_t kept_bytes = 1 << 30;
  check(cudaMemPoolSetAttribute(pool_, cudaMemPoolAttrReleaseThreshold, &kept_bytes),
        "creating a memory pool");
}

struct Gpu::Lease {
  Gpu& gpu;
  Queue* queue = nullptr;

  explicit Lease(Gpu& its_gpu) : gpu(its_gpu) {}
  ~Lease() {
    if (!queue || is_forked()) return;
    const std::lock_guard lock(gpu.mutex_);
    gpu.idle_.push_back(queue);
  }
};

Queue& Gpu::queue() {
  thread_local std::map<int, Lease> leases;
  Queue*& queue = leases.try_emplace(ordinal_, *this).first->second.queue;
  if (queue) return *queue;
  const OnGpu current(ordinal_);  // which refuses a forked child, where the lock may be held
  const std::lock_guard lock(mutex_);
  if (idle_.empty()) idle_.push_back(new Queue(ordinal_, multiprocessors_));
  queue = idle_.back();
  idle_.pop_back();
  return *queue;
}

void* Gpu::allocate(std::size_t bytes, Access access) {
  const OnGpu current(ordinal_);
  Queue& own = queue();
  own.make_room();
  void* memory = nullptr;
  check(access == device_only ? cudaMallocFromPoolAsync(&memory, bytes, pool_, own.stream())
                              : cudaMalloc(&memory, bytes),
        "allocating");
  return memory;
}

void Gpu::release(void* memory, std::size_t bytes, Access access) noexcept {
  if (is_forked()) return;
  try {
    if (access == device_only) return queue().retire(memory, bytes);
    const OnGpu current(ordinal_);
    check(cudaFree(memory), "freeing");  // which waits for whatever may still be using it
  } catch (const std::exception& error) {
    std::fprintf(stderr, "fastmlp: %s\n", error.what());
  }
}

void Gpu::copy(void* to, const void* from, std::size_t bytes) {
  const OnGpu current(ordinal_);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, queue().issue()), "copying");
  finish();
}

void Gpu::clear(void* memory, std::size_t bytes) {
  const OnGpu current(ordinal_);
  check(cudaMemsetAsync(memory, 0, bytes, queue().issue()), "clearing memory");
}

void Gpu::finish() {
  const OnGpu current(ordinal_);
  check(cudaStreamSynchronize(queue().issue()), "running kernels");
}

}  // namespace cuda

Device& cuda_device(int ordinal) { return cuda::Gpu::numbered(ordinal); }

}  // namespace fastmlp
