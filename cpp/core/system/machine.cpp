#include "system/machine.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <thread>

#include "system/cgroups.h"
#include "system/types.h"

#ifdef _WIN32
#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
// psapi.h must follow windows.h.
#include <psapi.h>
#elif defined(__APPLE__)
#include <mach/mach.h>
#include <sys/sysctl.h>
#else
#include <sched.h>
#include <sys/resource.h>
#endif

namespace fisherkit {

#ifdef _WIN32

namespace {

// Returns the limits of the innermost job object, or zeros if there is none. Windows gives a
// process no handle to the outer jobs, so their limits are not read.
template <class Limits>
Limits query_job_limits(JOBOBJECTINFOCLASS information_class) {
    Limits limits{};
    return QueryInformationJobObject(nullptr, information_class, &limits, sizeof limits, nullptr)
               ? limits
               : Limits{};
}

double get_cpu_quota() {
    const auto rate = query_job_limits<JOBOBJECT_CPU_RATE_CONTROL_INFORMATION>(
        JobObjectCpuRateControlInformation);
    if ((rate.ControlFlags & JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP) == 0) return infinity;
    constexpr double max_cpu_rate = 10'000;
    return std::ceil(GetActiveProcessorCount(ALL_PROCESSOR_GROUPS) * rate.CpuRate / max_cpu_rate);
}

double count_affinity_cores() {
    DWORD_PTR process_mask = 0;
    DWORD_PTR system_mask = 0;
    // A mask covers one processor group of at most 64 cores, so it applies only if restricted.
    if (GetProcessAffinityMask(GetCurrentProcess(), &process_mask, &system_mask) &&
        process_mask != system_mask) {
        return std::popcount(process_mask);
    }
    return GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

double get_job_available_memory() {
    const auto job =
        query_job_limits<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(JobObjectExtendedLimitInformation);
    const auto get_limit = [&](DWORD flag, SIZE_T bytes) {
        return (job.BasicLimitInformation.LimitFlags & flag) != 0 ? static_cast<double>(bytes)
                                                                  : infinity;
    };
    PROCESS_MEMORY_COUNTERS counters{};
    GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
    return std::min(get_limit(JOB_OBJECT_LIMIT_PROCESS_MEMORY, job.ProcessMemoryLimit),
                    get_limit(JOB_OBJECT_LIMIT_JOB_MEMORY, job.JobMemoryLimit)) -
           static_cast<double>(counters.PagefileUsage);
}

}  // namespace

double get_available_memory() {
    MEMORYSTATUSEX status{.dwLength = sizeof(MEMORYSTATUSEX)};
    if (!GlobalMemoryStatusEx(&status)) return get_job_available_memory();
    // Despite its name, ullAvailPageFile is the remaining commit limit of memory plus page file.
    return std::min(static_cast<double>(status.ullAvailPageFile), get_job_available_memory());
}

double get_available_address_space() { return infinity; }

#elif defined(__APPLE__)

namespace {

// macOS has neither quotas nor affinity.
double get_cpu_quota() { return infinity; }
double count_affinity_cores() { return std::thread::hardware_concurrency(); }

}  // namespace

// macOS keeps little memory free. It compresses or swaps out all pages that are not wired, and adds
// swap files on demand, so all memory except the wired pages is available.
double get_available_memory() {
    std::uint64_t physical_bytes = 0;
    std::size_t size = sizeof physical_bytes;
    if (sysctlbyname("hw.memsize", &physical_bytes, &size, nullptr, 0) != 0) return infinity;
    const host_t host = mach_host_self();
    vm_statistics64_data_t pages{};
    mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
    host_statistics64(host, HOST_VM_INFO64, reinterpret_cast<host_info64_t>(&pages), &count);
    mach_port_deallocate(mach_task_self(), host);
    xsw_usage swap{};
    size = sizeof swap;
    sysctlbyname("vm.swapusage", &swap, &size, nullptr, 0);
    return static_cast<double>(physical_bytes + swap.xsu_avail - pages.wire_count * vm_page_size);
}

double get_available_address_space() { return infinity; }

#else

namespace {

double get_cpu_quota() { return read_cgroup_cpu_quota(); }

double count_affinity_cores() {
#ifdef __linux__
    cpu_set_t affinity_mask;
    if (sched_getaffinity(0, sizeof affinity_mask, &affinity_mask) == 0) {
        return CPU_COUNT(&affinity_mask);
    }
#endif
    return std::thread::hardware_concurrency();
}

}  // namespace

double get_available_memory() { return read_cgroup_available_memory(); }

double get_available_address_space() {
    const auto compute_remaining_bytes = [](auto resource, const char* usage_key) {
        rlimit limit{};
        if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return infinity;
        return static_cast<double>(limit.rlim_cur) - read_mapped_bytes(usage_key);
    };
    // Since Linux 4.7, RLIMIT_DATA covers all private writable mappings, thread stacks included.
    return std::min(compute_remaining_bytes(RLIMIT_AS, "VmSize:"),
                    compute_remaining_bytes(RLIMIT_DATA, "VmData:"));
}

#endif

int count_usable_cores() {
    // Dynamic initialization of a static takes a lock, which a forked child could inherit locked.
    static constinit std::atomic<double> configured_limit = -1;
    if (configured_limit < 0) {
        const char* text = std::getenv("OMP_NUM_THREADS");
        const auto requested = text == nullptr ? 0 : std::strtoll(text, nullptr, 10);
        configured_limit =
            std::min(get_cpu_quota(), requested > 0 ? static_cast<double>(requested) : infinity);
    }
    return std::max(1, static_cast<int>(std::min(configured_limit.load(), count_affinity_cores())));
}

}  // namespace fisherkit
