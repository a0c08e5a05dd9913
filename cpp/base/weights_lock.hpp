#pragma once

#include <mutex>
#include <shared_mutex>

namespace fastmlp {

// Lets many threads read a network's weights, or one write them. Neither side can starve the
// other: whoever waits holds the turnstile, which stops newcomers.
class WeightsLock {
 public:
  enum Mode { read, write };

  void lock(Mode mode) {
    const std::lock_guard queue(turnstile_);
    mode == read ? weights_.lock_shared() : weights_.lock();
  }
  void unlock(Mode mode) { mode == read ? weights_.unlock_shared() : weights_.unlock(); }
  bool try_read() { return weights_.try_lock_shared(); }

  // Holds the lock for a scope, unless this thread is in a callback of a call that holds it.
  class Hold {
   public:
    Hold(WeightsLock& lock, Mode mode) : lock_(lock), mode_(mode), outer_(held_) { resume(); }
    ~Hold() { suspend(); }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;

    void suspend() {
      if (outer_ != &lock_) lock_.unlock(mode_);
      held_ = outer_;
    }
    void resume() {
      if (outer_ != &lock_) lock_.lock(mode_);
      held_ = &lock_;
    }

   private:
    static inline thread_local const WeightsLock* held_ = nullptr;

    WeightsLock& lock_;
    Mode mode_;
    const WeightsLock* outer_;
  };

 private:
  std::mutex turnstile_;
  std::shared_mutex weights_;
};

}  // namespace fastmlp
