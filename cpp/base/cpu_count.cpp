#include "base/cpu_count.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string>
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

std::optional<int> own_quota(const std::filesystem::path& cgroup) {
  Index quota = 0, period = 0;  // no limit is spelled "max" or -1
  if (!(std::ifstream(cgroup / "cpu.max") >> quota >> period)) {
    std::ifstream(cgroup / "cpu.cfs_quota_us") >> quota;
    std::ifstream(cgroup / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(ceil_div(quota, period));
}

}  // namespace

std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root,
                                    const std::filesystem::path& membership) {
  std::optional<int> least;
  const auto obey = [&](const std::filesystem::path& cgroup) {
    if (const auto quota = own_quota(cgroup)) least = std::min(*quota, least.value_or(*quota));
  };
  // Each line is number:controllers:path. Version 2 lists no controllers.
  std::ifstream lines(membership);
  for (std::string number, controllers, path; std::getline(lines, number, ':') &&
                                              std::getline(lines, controllers, ':') &&
                                              std::getline(lines, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // In a container, the mount may begin at the process's own cgroup, which the first look covers.
    std::filesystem::path cgroup = controllers.empty() ? root : root / "cpu";
    obey(cgroup);
    for (const auto& part : std::filesystem::path(path).relative_path()) obey(cgroup /= part);
  }
  return least;
}

int default_thread_count() {
  int count = affinity_count();
  count = std::min(count, cgroup_cpu_quota("/sys/fs/cgroup", "/proc/self/cgroup").value_or(count));
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const int requested = setting ? std::atoi(setting) : 0;
  return requested > 0 ? std::min(count, requested) : count;
}

}  // namespace fastmlp
