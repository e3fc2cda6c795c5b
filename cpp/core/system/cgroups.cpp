#include "system/cgroups.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#include "system/types.h"

namespace fisherkit {
namespace {

// Returns nothing for a missing file, and for "max" and -1, which mean that there is no limit.
std::optional<double> read_number(const std::string& path, int field_index = 0) {
    std::ifstream file(path);
    double value = 0;
    for (int i = 0; i <= field_index; ++i) file >> value;
    return file && value >= 0 ? std::optional(value) : std::nullopt;
}

// Reads a line such as "MemAvailable:   1024 kB" or "active_file 4096".
std::optional<double> read_byte_count(const std::string& path, const std::string& key) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
        if (!line.starts_with(key)) continue;
        return std::strtod(&line[key.size()], nullptr) * (line.ends_with("kB") ? 1024 : 1);
    }
    return std::nullopt;
}

// Lists the directories of this process's cgroup and of its ancestors, for cgroup v1 and v2.
std::vector<std::string> list_cgroup_directories(const std::string& filesystem_root,
                                                 const std::string& controller) {
    std::vector<std::string> directories;
    std::ifstream memberships(filesystem_root + "/proc/self/cgroup");
    for (std::string line; std::getline(memberships, line);) {  // id:controller,controller:/path
        const auto names_start = line.find(':') + 1;
        const auto names_end = line.find(':', names_start);
        std::istringstream names(line.substr(names_start, names_end - names_start));
        const bool is_unified = names_start == names_end;
        bool has_controller = is_unified;
        for (std::string name; std::getline(names, name, ',');)
            has_controller |= name == controller;
        if (!has_controller) continue;
        const std::string mount_point =
            filesystem_root + "/sys/fs/cgroup" + (is_unified ? "" : "/" + controller);
        std::string directory = mount_point + line.substr(names_end + 1);
        for (; directory.size() >= mount_point.size(); directory.erase(directory.rfind('/'))) {
            directories.push_back(directory);
        }
    }
    return directories;
}

// The page cache counts toward the usage, but the kernel reclaims it before it kills a process.
double read_reclaimable_bytes(const std::string& directory) {
    const auto read_statistic = [&](const char* key) {
        return read_byte_count(directory + "/memory.stat", key);
    };
    if (const auto active = read_statistic("total_active_file ")) {  // cgroup v1
        return *active + read_statistic("total_inactive_file ").value_or(0);
    }
    return read_statistic("active_file ").value_or(0) +
           read_statistic("inactive_file ").value_or(0) +
           read_statistic("slab_reclaimable ").value_or(0);
}

}  // namespace

double read_cgroup_cpu_quota(const std::string& filesystem_root) {
    double core_count = infinity;
    const auto apply_quota = [&](std::optional<double> quota, std::optional<double> period) {
        if (quota && period) core_count = std::min(core_count, std::ceil(*quota / *period));
    };
    for (const auto& directory : list_cgroup_directories(filesystem_root, "cpu")) {
        apply_quota(read_number(directory + "/cpu.max"), read_number(directory + "/cpu.max", 1));
        apply_quota(read_number(directory + "/cpu.cfs_quota_us"),
                    read_number(directory + "/cpu.cfs_period_us"));
    }
    return core_count;
}

double read_cgroup_available_memory(const std::string& filesystem_root) {
    double memory =
        read_byte_count(filesystem_root + "/proc/meminfo", "MemAvailable:").value_or(infinity);
    double swap = read_byte_count(filesystem_root + "/proc/meminfo", "SwapFree:").value_or(0);
    double memory_and_swap = infinity;  // cgroup v1 limits their sum
    for (const auto& directory : list_cgroup_directories(filesystem_root, "memory")) {
        const auto read_remaining_bytes = [&](const char* limit_file, const char* usage_file,
                                              double inherited_limit = infinity) {
            return std::min(read_number(directory + "/memory." + limit_file).value_or(infinity),
                            inherited_limit) -
                   read_number(directory + "/memory." + usage_file).value_or(0);
        };
        // cgroup v1 reports the minimum limit of all ancestors, which a container does not mount.
        const auto read_inherited_limit = [&](const char* key) {
            return read_byte_count(directory + "/memory.stat", key).value_or(infinity);
        };
        const double memory_limit = read_inherited_limit("hierarchical_memory_limit ");
        const double combined_limit = read_inherited_limit("hierarchical_memsw_limit ");
        const double reclaimable_bytes = read_reclaimable_bytes(directory);
        memory = std::min({memory, read_remaining_bytes("max", "current") + reclaimable_bytes,
                           read_remaining_bytes("limit_in_bytes", "usage_in_bytes", memory_limit) +
                               reclaimable_bytes});
        swap = std::min(swap, std::max(0.0, read_remaining_bytes("swap.max", "swap.current")));
        memory_and_swap = std::min(
            memory_and_swap,
            read_remaining_bytes("memsw.limit_in_bytes", "memsw.usage_in_bytes", combined_limit) +
                reclaimable_bytes);
    }
    return std::min(memory + swap, memory_and_swap);
}

double read_mapped_bytes(const char* key) {
    return read_byte_count("/proc/self/status", key).value_or(0);
}

}  // namespace fisherkit
