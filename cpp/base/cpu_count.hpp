#pragma once

#include <filesystem>
#include <optional>

namespace fastmlp {

// CPUs' worth of time, rounded up, that a process's cgroup (version 1 or 2) and all its ancestors
// grant. They are mounted at `root`, and `membership` is the process's /proc/<pid>/cgroup.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root,
                                    const std::filesystem::path& membership);

// The least of the CPU affinity, the container's quota and OMP_NUM_THREADS.
int default_thread_count();

}  // namespace fastmlp
