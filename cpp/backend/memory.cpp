#include "backend/memory.hpp"

namespace fastmlp {
namespace {

constexpr Index kMostKeptOnHost = Index{64} << 20;

Buffer<std::byte>& kept_by_this_thread(const Device& device) {
  thread_local Buffer<std::byte> kept[2];
  return kept[device.is_host()];
}

}  // namespace

// The memory is taken out while it is in use, so a callback that calls back in gets its own.
Scratch::Scratch(Device& device, Index bytes)
    : home_(kept_by_this_thread(device)), memory_(std::move(home_)) {
  if (memory_.size() >= bytes) return;
  memory_ = {};
  memory_ = Buffer<std::byte>::uninitialised(device, bytes);
}

Scratch::~Scratch() {
  const bool on_host = memory_.device()->is_host();
  if (!on_host || memory_.size() <= kMostKeptOnHost) home_ = std::move(memory_);
}

}  // namespace fastmlp
