#include <sys/mman.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "cuda_runtime.h"

struct SimulatedStream {
  int gpu;
  std::vector<std::function<void()>> queue;
};

extern "C" {
simulated::Counts simulated_counts;
}

namespace {

constexpr std::size_t kCapacity = 1 << 30;

struct Block {
  std::size_t size;
  int gpu;
};

// Device memory is one region, so that one call opens it while work runs and shuts it after.
struct Memory {
  std::recursive_mutex mutex;
  char* region = static_cast<char*>(
      mmap(nullptr, kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::map<const char*, Block> blocks;
};

Memory& memory = *new Memory;
thread_local int current_gpu = 0;

void while_open(const std::function<void()>& work) {
  const std::lock_guard lock(memory.mutex);
  const auto last = memory.blocks.rbegin();
  const std::size_t used =
      memory.blocks.empty() ? 0 : last->first + last->second.size - memory.region;
  mprotect(memory.region, used, PROT_READ | PROT_WRITE);
  work();
  mprotect(memory.region, used, PROT_NONE);
}

bool setting_is(const std::string& value) {
  const char* setting = std::getenv("SIMULATED_GPU");
  return setting && value == setting;
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  if (stream->gpu != current_gpu) return cudaErrorInvalidValue;
  return stream->queue.push_back(std::move(work)), cudaSuccess;
}

void release(void* address) {
  const std::lock_guard lock(memory.mutex);
  if (!memory.blocks.erase(static_cast<char*>(address))) std::abort();
}

}  // namespace

void simulated::count(std::int64_t Counts::* what, std::int64_t amount) {
  const std::lock_guard lock(memory.mutex);
  simulated_counts.*what += amount;
}

bool simulated::is_device_memory(const void* address) {
  const std::lock_guard lock(memory.mutex);
  const auto* byte = static_cast<const char*>(address);
  auto block = memory.blocks.upper_bound(byte);
  return block != memory.blocks.begin() && (--block, byte < block->first + block->second.size) &&
         block->second.gpu == current_gpu;
}

cudaError_t simulated::launch(cudaStream_t stream, std::function<void()> work) {
  const std::lock_guard lock(memory.mutex);
  ++simulated_counts.launches[current_gpu];
  return enqueue(stream, std::move(work));
}

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "simulated error"; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 2;
  return setting_is("no_driver")   ? cudaErrorInsufficientDriver
         : setting_is("no_device") ? cudaErrorNoDevice
                                   : cudaSuccess;
}
cudaError_t cudaGetDevice(int* ordinal) { return *ordinal = current_gpu, cudaSuccess; }
cudaError_t cudaSetDevice(int ordinal) { return current_gpu = ordinal, cudaSuccess; }

cudaError_t cudaDeviceGetAttribute(int* value, int attribute, int) {
  *value = attribute == cudaDevAttrMultiProcessorCount ? simulated::kMultiprocessors : 9;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return *stream = new SimulatedStream{current_gpu, {}}, cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (!stream || stream->queue.empty()) return cudaSuccess;
  simulated::count(&simulated::Counts::waits);
  while_open([&] {
    for (const auto& work : std::exchange(stream->queue, {})) work();
  });
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return *pool = properties->location.id, cudaSuccess;
}
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void*) { return cudaSuccess; }

cudaError_t cudaMalloc(void** address, std::size_t bytes) {
  const std::lock_guard lock(memory.mutex);
  bytes = (bytes + 255) / 256 * 256;
  const char* gap = memory.region;
  for (const auto& [start, block] : memory.blocks) {
    if (gap + bytes <= start) break;
    gap = start + block.size;
  }
  if (bytes > kCapacity - (gap - memory.region)) return cudaErrorMemoryAllocation;
  memory.blocks[gap] = {bytes, current_gpu};
  *address = const_cast<char*>(gap);
  while_open([&] { std::memset(*address, 0xff, bytes < (4 << 20) ? bytes : 4 << 20); });
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** address, std::size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  if (pool != current_gpu || stream->gpu != current_gpu) return cudaErrorInvalidValue;
  // Whatever is about to be freed could be used again at once, as far as this stream can tell.
  const cudaError_t status = cudaMalloc(address, bytes);
  return status == cudaSuccess ? status
                               : (cudaStreamSynchronize(stream), cudaMalloc(address, bytes));
}

cudaError_t cudaFree(void* address) { return release(address), cudaSuccess; }

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  if (!simulated::is_device_memory(address)) return cudaErrorInvalidValue;
  return enqueue(stream, [=] { release(address); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, int,
                            cudaStream_t stream) {
  using simulated::Counts;
  const bool uploads = simulated::is_device_memory(to);
  if (uploads == simulated::is_device_memory(from)) return cudaErrorInvalidValue;
  simulated::count(uploads ? &Counts::uploaded_bytes : &Counts::downloaded_bytes,
                   static_cast<std::int64_t>(bytes));
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void* address, int value, std::size_t bytes, cudaStream_t stream) {
  if (!simulated::is_device_memory(address)) return cudaErrorInvalidValue;
  return enqueue(stream, [=] { std::memset(address, value, bytes); });
}
