#include "system/parallel_time.h"

#include <algorithm>
#include <chrono>
#include <ctime>

namespace fisherkit {
namespace {

thread_local ThreadTime total_parallel_time;

ThreadTime read_thread_clocks() {
    const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
    std::timespec cpu_time{};
#ifndef _WIN32
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &cpu_time);
#endif
    return {now.count(),
            static_cast<double>(cpu_time.tv_sec) + static_cast<double>(cpu_time.tv_nsec) / 1e9};
}

}  // namespace

ThreadTime get_parallel_time() { return total_parallel_time; }

ParallelRegionTimer::ParallelRegionTimer()
    : initial_total_(total_parallel_time), start_(read_thread_clocks()) {}

ParallelRegionTimer::~ParallelRegionTimer() {
    const ThreadTime end = read_thread_clocks();
    total_parallel_time = {
        initial_total_.wall_seconds + (end.wall_seconds - start_.wall_seconds - serial_seconds_),
        initial_total_.cpu_seconds +
            std::max(0.0, end.cpu_seconds - start_.cpu_seconds - serial_seconds_)};
}

}  // namespace fisherkit
