#pragma once

#include <chrono>
#include <thread>

#include "base/float_mode.hpp"
#include "base/function_ref.hpp"

namespace fastmlp {

// Hands control to the caller now and then during a long call: for Ctrl-C and for progress. The
// listener runs on the thread that made the heartbeat, and cancels the call by throwing.
class Heartbeat {
 public:
  Heartbeat() = default;
  explicit Heartbeat(FunctionRef<void()> listener) : listener_(listener) {}

  // Cheap, and safe on any thread. Call it only where stopping leaves the weights whole.
  void beat() {
    if (!listener_ || std::this_thread::get_id() != owner_) return;
    const auto now = Clock::now();
    if (due_ == Clock::time_point{}) due_ = now + kInterval;
    if (now < due_) return;
    const FlushSubnormals callers_mode(false);
    listener_();
    due_ = Clock::now() + kInterval;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{40};

  FunctionRef<void()> listener_;
  std::thread::id owner_ = std::this_thread::get_id();
  Clock::time_point due_;
};

}  // namespace fastmlp
