#include "base/thread_pool.hpp"

#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "base/cpu_count.hpp"
#include "base/float_mode.hpp"

namespace fastmlp {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

// Multiply-adds (a few microseconds) that make it worth calling on one more thread.
constexpr double kCostPerThread = 500'000;
constexpr double kSlowestCostPerNanosecond = 30;

void cpu_relax() {
#if defined(__x86_64__)
  _mm_pause();
#else
  asm volatile("yield");
#endif
}

// Where the caller and one helper meet. A waiter spins briefly, and then sleeps.
class Rendezvous {
 public:
  enum State { idle, offered, working };

  void set(State state) {
    state_.store(state);
    if (sleepers_.load() == 0) return;
    {
      const std::lock_guard in_step_with_sleeper(mutex_);
    }
    changed_.notify_all();
  }

  bool take_offer(State next) {
    State expected = offered;
    return state_.compare_exchange_strong(expected, next);
  }

  void await(State wanted) {
    const auto reached = [&] { return state_.load() == wanted; };
    if (reached()) return;
    for (const auto deadline = Clock::now() + kSpin; Clock::now() < deadline; cpu_relax()) {
      if (reached()) return;
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, reached);
    --sleepers_;
  }

 private:
  static constexpr auto kSpin = 200us;

  std::atomic<State> state_ = idle;
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable changed_;
};

// One thread's place in the pool. A thread starts on the same blocks every time, which keeps their
// data in its cache, and then claims what the others have left.
struct Worker {
  alignas(128) Rendezvous rendezvous;
  alignas(128) std::atomic<Index> next = 0;
  Index end = 0;
};

// How often this thread has had to give up its core lately: a sign that no core is free. It asks
// the kernel once a millisecond at most, and forgets what happened between bursts of work.
long recent_preemptions(Clock::time_point now) {
  thread_local Clock::time_point asked;
  thread_local long known = 0;
  if (now - asked < 1ms) return 0;
  rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  const long count = usage.ru_nivcsw - std::exchange(known, usage.ru_nivcsw);
  return now - std::exchange(asked, now) < 8ms ? count : 0;
}

// Notices when helpers cost more time than they save, as when one is preempted in the middle of a
// block, and then keeps the caller on its own for long enough to make that loss small.
class Backoff {
 public:
  bool resting() const {
    const auto until = rest_until_.load(std::memory_order_relaxed);
    return until != Clock::time_point{} && Clock::now() < until;
  }

  void record(Clock::duration saved, Clock::time_point now) {
    // A stall weighs more than a gain: the helper's time was also taken from somebody else.
    balance_ = std::min<Clock::duration>(balance_ + (saved > 0s ? saved : 8 * saved), kMostCredit);
    Clock::time_point until;
    if (balance_ < -kMostDebt) {
      until = now + std::min<Clock::duration>(-balance_ * 8, 500ms);
      balance_ = {};
    }
    rest_until_.store(until, std::memory_order_relaxed);
  }

 private:
  static constexpr auto kMostCredit = 20ms, kMostDebt = 4ms;

  Clock::duration balance_{};
  std::atomic<Clock::time_point> rest_until_{};
};

class Pool {
 public:
  bool available() const { return !taken_.load(std::memory_order_relaxed) && !backoff_.resting(); }

  bool try_run(Index blocks, int threads, double cost, FunctionRef<void(Index)> fn) {
    if (taken_.exchange(true, std::memory_order_acquire)) return false;
    const auto release = [](std::atomic<bool>* taken) {
      taken->store(false, std::memory_order_release);
    };
    const std::unique_ptr<std::atomic<bool>, decltype(release)> hold(&taken_, release);
    spawn(threads);
    run(blocks, threads, cost, fn);
    if (failed_.load(std::memory_order_relaxed)) {
      failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
    return true;
  }

 private:
  void spawn(int threads) {
    if (workers_.empty()) workers_.push_back(std::make_unique<Worker>());
    while (std::ssize(workers_) < threads) {
      auto worker = std::make_unique<Worker>();
      std::thread(&Pool::serve, this, &worker->rendezvous, static_cast<int>(workers_.size()))
          .detach();
      workers_.push_back(std::move(worker));
    }
  }

  void run(Index blocks, int threads, double cost, FunctionRef<void(Index)> fn) {
    const auto start = Clock::now();
    fn_ = fn;
    threads_ = threads;
    for (int t = 0; t < threads; ++t) {
      workers_[t]->next.store(blocks * t / threads, std::memory_order_relaxed);
      workers_[t]->end = blocks * (t + 1) / threads;
    }
    for (int t = 1; t < threads; ++t) workers_[t]->rendezvous.set(Rendezvous::offered);
    const Index own_blocks = work(0);
    const auto own_time = Clock::now() - start;
    // Nobody waits for a helper that has not arrived: its offer is withdrawn.
    for (int t = 1; t < threads; ++t) {
      if (!workers_[t]->rendezvous.take_offer(Rendezvous::idle))
        workers_[t]->rendezvous.await(Rendezvous::idle);
    }
    const auto end = Clock::now();
    const auto saved = own_time * blocks / std::max<Index>(own_blocks, 1) - (end - start);
    // If this thread was preempted, its own time says nothing, so the cost bounds the saving.
    const std::chrono::nanoseconds plausible(static_cast<Index>(cost / kSlowestCostPerNanosecond));
    backoff_.record(std::min<Clock::duration>(saved, plausible) - 1ms * recent_preemptions(end),
                    end);
  }

  [[noreturn]] void serve(Rendezvous* rendezvous, int worker) {
    const FlushSubnormals flush;
    while (true) {
      rendezvous->await(Rendezvous::offered);
      if (!rendezvous->take_offer(Rendezvous::working)) continue;
      work(worker);
      rendezvous->set(Rendezvous::idle);
    }
  }

  Index work(int home) {
    Index done = 0;
    try {
      for (int t = 0; t < threads_; ++t) {
        Worker& worker = *workers_[(home + t) % threads_];
        while (!failed_.load(std::memory_order_relaxed)) {
          const Index block = worker.next.fetch_add(1, std::memory_order_relaxed);
          if (block >= worker.end) break;
          fn_(block);
          ++done;
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    return done;
  }

  alignas(128) std::atomic<bool> taken_ = false;
  alignas(128) Backoff backoff_;
  alignas(128) FunctionRef<void(Index)> fn_;
  int threads_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  std::vector<std::unique_ptr<Worker>> workers_;
};

// Never destroyed: helpers sleep in it until the process ends. A forked child has none of the
// helpers, so it starts a pool of its own.
Pool& pool() {
  static Pool* instance = [] {
    pthread_atfork(nullptr, nullptr, [] { instance = new Pool; });
    return new Pool;
  }();
  return *instance;
}

std::atomic<int>& configured_threads() {
  static std::atomic<int> count = std::min(default_thread_count(), kMaxThreads);
  return count;
}

thread_local bool this_thread_is_single_threaded = false;

}  // namespace

int thread_count() { return configured_threads().load(std::memory_order_relaxed); }

void set_thread_count(int count) {
  if (count < 1 || count > kMaxThreads) {
    throw std::invalid_argument("the thread count must be from 1 to " +
                                std::to_string(kMaxThreads) + ", got " + std::to_string(count));
  }
  configured_threads() = count;
}

void set_single_threaded(bool single_threaded) { this_thread_is_single_threaded = single_threaded; }

int threads_for(double cost) {
  if (cost < 2 * kCostPerThread) return 1;
  const int threads = static_cast<int>(std::min<double>(thread_count(), cost / kCostPerThread));
  return threads > 1 && !this_thread_is_single_threaded && pool().available() ? threads : 1;
}

void parallel_for(Index blocks, double cost, FunctionRef<void(Index)> fn) {
  const int threads = blocks > 1 ? static_cast<int>(min(threads_for(cost), blocks)) : 1;
  if (threads > 1 && pool().try_run(blocks, threads, cost, fn)) return;
  for (Index block = 0; block < blocks; ++block) fn(block);
}

}  // namespace fastmlp
