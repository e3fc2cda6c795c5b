// The CPU and memory limits that the operating system imposes on this process.
#pragma once

namespace fisherkit {

// Returns the minimum of the CPU affinity, the CPU quota and OMP_NUM_THREADS.
int count_usable_cores();

// Returns the bytes of memory plus swap that can be used before a process is killed.
double get_available_memory();

// Returns the bytes that remain under `ulimit -v` and `ulimit -d`, which count untouched pages too.
double get_available_address_space();

}  // namespace fisherkit
