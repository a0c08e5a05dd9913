#pragma once

#include <filesystem>
#include <optional>

namespace fastmlp {

// CPUs' worth of time that the cgroup (version 1 or 2) mounted at `root` grants, rounded up.
std::optional<int> cgroup_cpu_quota(const std::filesystem::path& root);

// The least of the CPU affinity, the container's quota and OMP_NUM_THREADS.
int default_thread_count();

}  // namespace fastmlp
