// Measurements of the machine, to read the benchmark's figures against.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "backend/cpu/kernel_table.hpp"
#include "backend/cpu/rounded_kernels.hpp"

namespace fastmlp::bench {

// The shortest of as many runs as fit in `seconds`.
template <class F>
double best_seconds(double seconds, F run) {
  using Clock = std::chrono::steady_clock;
  const auto since = [](auto start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  double best = 1e300;
  const auto begun = Clock::now();
  do {
    const auto start = Clock::now();
    run();
    best = std::min(best, since(start));
  } while (since(begun) < seconds);
  return best;
}

// One core's floating-point operations per second, with nothing but multiply-adds to do.
template <class T>
double peak_flops(Precision precision) {
  const RoundedKernels* rounded = rounded_kernels(precision);
  const auto saturate = rounded ? rounded->saturate : instruction_set().kernels<T>().saturate;
  Index count = 0;
  const double seconds = best_seconds(0.2, [&] { count = saturate(1'000'000); });
  return 2 * static_cast<double>(count) / seconds;
}

// The time that a cache line takes from one core to another. In a virtual machine it changes from
// minute to minute, and figures for several threads change with it.
inline double crossing_seconds() {
  constexpr int kRallies = 2000, kStop = -1;
  alignas(128) std::atomic<int> ball = 0;
  const auto receive = [&](auto arrived) {
    for (int spins = 1; !arrived(); ++spins) {
      if (spins % 4096 == 0) std::this_thread::yield();  // both may be on one core
    }
  };
  std::thread partner([&] {
    for (int seen = 0; seen != kStop;) {
      receive([&] { return (seen = ball.load()) != 0; });
      if (seen != kStop) ball.store(0);
    }
  });
  const double seconds = best_seconds(0.05, [&] {
    for (int i = 0; i < kRallies; ++i) {
      ball.store(1);
      receive([&] { return ball.load() == 0; });
    }
  });
  ball.store(kStop);
  partner.join();
  return seconds / (2 * kRallies);
}

}  // namespace fastmlp::bench
