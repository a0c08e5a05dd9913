#include "base/cpu_count.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <thread>

#include "base/view.hpp"

namespace fastmlp {
namespace {

int affinity_count() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return static_cast<int>(std::max(1u, std::thread::hardware_concurrency()));
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root) {
  Index quota = 0, period = 0;  // no limit is spelled "max" or -1
  if (!(std::ifstream(root / "cpu.max") >> quota >> period)) {
    std::ifstream(root / "cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream(root / "cpu/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(ceil_div(quota, period));
}

int default_thread_count() {
  int count = affinity_count();
  count = std::min(count, cgroup_cpu_quota("/sys/fs/cgroup").value_or(count));
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const int requested = setting ? std::atoi(setting) : 0;
  return requested > 0 ? std::min(count, requested) : count;
}

}  // namespace fastmlp
