#pragma once

#include <cstring>
#include <memory>
#include <mutex>
#include <vector>

#include "model/network.hpp"

namespace fastmlp::bindings {

// A GPU's parameters on the host, for callers to read and write through NumPy views. The two are
// kept alike only while a view lives, so a fit that nobody looks into copies nothing.
//
// Whoever calls a member holds the weights' lock, in either mode.
template <class T>
class ParameterMirror {
 public:
  explicit ParameterMirror(const Network<T>& network) : network_(network) {}

  // The cells, which follow the parameters while any copy of the pointer lives.
  std::shared_ptr<T> lend() {
    const std::lock_guard lock(mutex_);
    cells_.resize(network_.flat_size());
    agreed_.resize(network_.flat_size());
    reconcile();
    std::shared_ptr<T> loan = loan_.lock();
    if (!loan) loan_ = loan = {cells_.data(), [](T*) {}};
    was_lent_ = true;
    return loan;
  }

  // Before the parameters are used.
  void send_edits() {
    const std::lock_guard lock(mutex_);
    const bool is_lent = !loan_.expired();
    if (was_lent_) reconcile();
    was_lent_ = is_lent;
  }

  // After they have changed.
  void follow() {
    const std::lock_guard lock(mutex_);
    is_behind_ = true;
    if (!loan_.expired()) reconcile();
  }

 private:
  void reconcile() {
    Device& device = network_.backend.device;
    const std::size_t bytes = cells_.size() * sizeof(T);
    const bool edited = was_lent_ && std::memcmp(cells_.data(), agreed_.data(), bytes) != 0;
    if (is_behind_ && edited) {  // during a fit: each edited cell wins, as it does on a CPU
      std::vector<T> latest(cells_.size());
      device.copy(latest.data(), network_.parameters(), bytes);
      for (std::size_t i = 0; i < latest.size(); ++i) {
        if (std::memcmp(&cells_[i], &agreed_[i], sizeof(T)) == 0) cells_[i] = latest[i];
      }
    } else if (is_behind_) {
      device.copy(agreed_.data(), network_.parameters(), bytes);
      std::ranges::copy(agreed_, cells_.begin());
    }
    is_behind_ = false;
    if (!edited) return;
    agreed_ = cells_;
    device.copy(network_.parameters(), agreed_.data(), bytes);
  }

  const Network<T>& network_;
  std::mutex mutex_;
  std::vector<T> cells_, agreed_;  // the second is what both sides held when they were last alike
  std::weak_ptr<T> loan_;
  bool was_lent_ = false, is_behind_ = false;  // new parameters are zeros
};

}  // namespace fastmlp::bindings
