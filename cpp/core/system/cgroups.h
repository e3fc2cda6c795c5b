// Linux's resource limits, read from /proc and /sys under `filesystem_root`, which tests override.
#pragma once

#include <string>

namespace fisherkit {

// Returns the CPU quota in cores, rounded up, or infinity if there is none.
double read_cgroup_cpu_quota(const std::string& filesystem_root = "");

// Returns the bytes of memory plus swap that are available on the machine and in the cgroup.
double read_cgroup_available_memory(const std::string& filesystem_root = "");

// Returns the byte count under `key`, such as "VmSize:", in /proc/self/status.
double read_mapped_bytes(const char* key);

}  // namespace fisherkit
