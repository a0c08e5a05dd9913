#include <sys/mman.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cuda_runtime.h"

struct SimulatedGraph {
  std::vector<std::function<void()>> work;
};

struct SimulatedStream {
  SimulatedGraph queue;
  std::optional<SimulatedGraph> capture;
};

namespace {

constexpr std::size_t kCapacity = 1 << 30;

// Device memory is one region, so that one call opens it while work runs and shuts it after.
struct Memory {
  std::recursive_mutex mutex;
  char* region = static_cast<char*>(
      mmap(nullptr, kCapacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  std::map<const char*, std::size_t> device, managed;
};

Memory& memory = *new Memory;
thread_local cudaStream_t own_stream = nullptr;

void while_open(const std::function<void()>& work) {
  const std::lock_guard lock(memory.mutex);
  const std::size_t used =
      memory.device.empty()
          ? 0
          : memory.device.rbegin()->first + memory.device.rbegin()->second - memory.region;
  mprotect(memory.region, used, PROT_READ | PROT_WRITE);
  work();
  mprotect(memory.region, used, PROT_NONE);
}

bool capturing() { return own_stream && own_stream->capture; }

bool setting_is(const std::string& value) {
  const char* setting = std::getenv("SIMULATED_GPU");
  return setting && value == setting;
}

void release(void* address) {
  const std::lock_guard lock(memory.mutex);
  if (memory.managed.erase(static_cast<char*>(address))) return std::free(address);
  if (!memory.device.erase(static_cast<char*>(address))) std::abort();
}

}  // namespace

bool simulated::is_device_memory(const void* address) {
  const std::lock_guard lock(memory.mutex);
  const auto* byte = static_cast<const char*>(address);
  for (const auto* blocks : {&memory.device, &memory.managed}) {
    auto block = blocks->upper_bound(byte);
    if (block != blocks->begin() && (--block, byte < block->first + block->second)) return true;
  }
  return false;
}

cudaError_t simulated::enqueue(cudaStream_t stream, std::function<void()> work) {
  if (!stream) return while_open(work), cudaSuccess;
  (stream->capture ? *stream->capture : stream->queue).work.push_back(std::move(work));
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }
const char* cudaGetErrorString(cudaError_t) { return "simulated error"; }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return setting_is("no_driver")   ? cudaErrorInsufficientDriver
         : setting_is("no_device") ? cudaErrorNoDevice
                                   : cudaSuccess;
}
cudaError_t cudaGetDevice(int* ordinal) { return *ordinal = 0, cudaSuccess; }

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  return *stream = own_stream = new SimulatedStream, cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const cudaError_t status = cudaStreamSynchronize(stream);
  delete stream;
  own_stream = nullptr;
  return status;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (!stream) return cudaSuccess;
  if (stream->capture) return cudaErrorStreamCaptureUnsupported;
  if (stream->queue.work.empty()) return cudaSuccess;
  while_open([&] {
    for (const auto& work : std::exchange(stream->queue.work, {})) work();
  });
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t*, const cudaMemPoolProps*) { return cudaSuccess; }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void*) { return cudaSuccess; }

cudaError_t cudaMalloc(void** address, std::size_t bytes) {
  if (capturing()) return cudaErrorStreamCaptureUnsupported;
  const std::lock_guard lock(memory.mutex);
  bytes = (bytes + 255) / 256 * 256;
  const char* gap = memory.region;
  for (const auto& [start, size] : memory.device) {
    if (gap + bytes <= start) break;
    gap = start + size;
  }
  if (bytes > kCapacity - (gap - memory.region)) return cudaErrorMemoryAllocation;
  memory.device[gap] = bytes;
  *address = const_cast<char*>(gap);
  while_open([&] { std::memset(*address, 0xff, bytes < (4 << 20) ? bytes : 4 << 20); });
  return cudaSuccess;
}

cudaError_t cudaMallocFromPoolAsync(void** address, std::size_t bytes, cudaMemPool_t,
                                    cudaStream_t) {
  return cudaMalloc(address, bytes);
}

cudaError_t cudaMallocManaged(void** address, std::size_t bytes) {
  if (capturing()) return cudaErrorStreamCaptureUnsupported;
  if (bytes > kCapacity) return cudaErrorMemoryAllocation;
  const std::lock_guard lock(memory.mutex);
  *address = std::memset(std::aligned_alloc(256, (bytes + 255) / 256 * 256), 0xff, bytes);
  memory.managed[static_cast<char*>(*address)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFree(void* address) {
  const cudaError_t status = cudaStreamSynchronize(own_stream);
  if (status == cudaSuccess) release(address);
  return status;
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  if (capturing()) return cudaErrorStreamCaptureUnsupported;
  return simulated::enqueue(stream, [=] { release(address); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, int,
                            cudaStream_t stream) {
  return simulated::enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaMemsetAsync(void* address, int value, std::size_t bytes, cudaStream_t stream) {
  if (!simulated::is_device_memory(address)) return cudaErrorInvalidValue;
  return simulated::enqueue(stream, [=] { std::memset(address, value, bytes); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, int) {
  if (!stream || stream->capture) return cudaErrorInvalidValue;
  return stream->capture.emplace(), cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = new SimulatedGraph(*std::exchange(stream->capture, std::nullopt));
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* replay, cudaGraph_t graph,
                                          unsigned long long) {
  return *replay = new SimulatedGraph(*graph), cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t replay, cudaStream_t stream) {
  for (const auto& work : replay->work) simulated::enqueue(stream, work);
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return delete graph, cudaSuccess; }
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t replay) { return delete replay, cudaSuccess; }
