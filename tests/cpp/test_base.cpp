// The thread pool, the weights' lock and the CPU quota.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <thread>
#include <vector>

#include "base/cpu_count.hpp"
#include "base/thread_pool.hpp"
#include "base/weights_lock.hpp"
#include "check.hpp"

using namespace fastmlp;

namespace {

constexpr double kLarge = 1e12;

bool covers_each_block_once(Index blocks) {
  std::vector<int> visits(blocks);
  parallel_for(blocks, kLarge, [&](Index i) { ++visits[i]; });
  return std::count(visits.begin(), visits.end(), 1) == blocks;
}

void every_block_runs_once() {
  for (const int threads : {1, 2, 3, 9}) {
    set_thread_count(threads);
    for (Index blocks = 0; blocks < 600; ++blocks) CHECK(covers_each_block_once(blocks % 40));
  }
}

void a_sleeping_helper_wakes_and_takes_part() {
  set_thread_count(2);
  for (int i = 0; i < 3; ++i) {
    do {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    } while (threads_for(kLarge) < 2);
    std::atomic<int> arrived = 0;
    parallel_for(2, kLarge, [&](Index) {
      for (++arrived; arrived < 2;) std::this_thread::yield();
    });
    CHECK(arrived == 2);
  }
}

void calls_may_nest_and_overlap() {
  set_thread_count(4);
  std::atomic<int> complete = 0;
  {
    std::vector<std::jthread> callers;
    for (int t = 0; t < 4; ++t) {
      callers.emplace_back([&] {
        for (int i = 0; i < 200; ++i)
          parallel_for(5, kLarge, [&](Index) { complete += covers_each_block_once(7); });
      });
    }
  }
  CHECK(complete == 4 * 200 * 5);
}

void an_exception_reaches_the_caller() {
  set_thread_count(4);
  for (Index bad = 0; bad < 200; ++bad) {
    Index caught = -1;
    try {
      parallel_for(200, kLarge, [&](Index i) {
        if (i == bad) throw i;
      });
    } catch (Index thrown) {
      caught = thrown;
    }
    CHECK(caught == bad && covers_each_block_once(9));
  }
}

void readers_never_see_half_a_write() {
  WeightsLock lock;
  int first = 0, second = 0;
  std::atomic<int> torn = 0;
  {
    const auto read = [&] {
      for (int i = 0; i < 3000; ++i) {
        const WeightsLock::Hold outer(lock, WeightsLock::read), inner(lock, WeightsLock::read);
        torn += first != second;
      }
    };
    const std::jthread a(read), b(read);
    for (int i = 0; i < 3000; ++i) {
      const WeightsLock::Hold hold(lock, WeightsLock::write);
      ++first, ++second;
    }
  }
  CHECK(torn == 0);
}

void quotas_of_both_cgroup_versions() {
  const auto root =
      std::filesystem::temp_directory_path() / ("fastmlp-" + std::to_string(getpid()));
  const auto quota = [&] { return cgroup_cpu_quota(root, root / "membership"); };
  std::filesystem::create_directories(root / "cpu/job");
  std::filesystem::create_directories(root / "slice/job/step");
  CHECK(!quota());
  std::ofstream(root / "membership") << "5:cpuset:/slice\n4:cpu,cpuacct:/job\n";
  for (const char* cgroup : {"cpu", "cpu/job"}) {
    std::ofstream(root / cgroup / "cpu.cfs_period_us") << "100000\n";
    std::ofstream(root / cgroup / "cpu.cfs_quota_us") << "50000\n";
    CHECK(quota() == 1);
    std::ofstream(root / cgroup / "cpu.cfs_quota_us") << "-1\n";
    CHECK(!quota());
  }
  std::ofstream(root / "membership") << "0::/slice/job/step\n";
  std::ofstream(root / "slice/job/step/cpu.max") << "max 100000\n";
  CHECK(!quota());
  std::ofstream(root / "cpu.max") << "800000 100000\n";
  CHECK(quota() == 8);
  std::ofstream(root / "slice/cpu.max") << "250000 100000\n";
  std::ofstream(root / "slice/job/cpu.max") << "400000 100000\n";
  CHECK(quota() == 3);
  std::filesystem::remove_all(root);
}

}  // namespace

int main() {
  return run_tests({TEST(every_block_runs_once), TEST(a_sleeping_helper_wakes_and_takes_part),
                    TEST(calls_may_nest_and_overlap), TEST(an_exception_reaches_the_caller),
                    TEST(readers_never_see_half_a_write), TEST(quotas_of_both_cgroup_versions)});
}
