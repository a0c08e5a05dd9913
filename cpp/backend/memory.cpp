#include "backend/memory.hpp"

namespace fastmlp {
namespace {

constexpr Index kMostKept = Index{64} << 20;

Buffer<std::byte>& kept_by_this_thread() {
  thread_local Buffer<std::byte> kept;
  return kept;
}

}  // namespace

// The memory is taken out while it is in use, so a callback that calls back in gets its own.
Scratch::Scratch(Device& device, Index bytes)
    : home_(device.is_host() ? &kept_by_this_thread() : nullptr) {
  if (home_) memory_ = std::move(*home_);
  if (memory_.size() >= bytes) return;
  memory_ = {};
  memory_ = Buffer<std::byte>::uninitialised(device, bytes);
}

Scratch::~Scratch() {
  if (home_ && memory_.size() <= kMostKept) *home_ = std::move(memory_);
}

}  // namespace fastmlp
