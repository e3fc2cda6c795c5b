// Estimates of run time, in nanoseconds on one core. They can be approximate: an error of a factor
// of two changes the thread count only for calls that take less than a millisecond.
#pragma once

#include "system/types.h"

namespace fisherkit {

// About three times what it costs to start and join a thread.
inline constexpr double min_nanoseconds_per_thread = 120e3;
// The maximum time between calls to `check_cancellation`, which bounds the latency of Ctrl-C.
inline constexpr double max_step_nanoseconds = 3e8;

// Returns a * b * c in floating point, where it cannot overflow.
constexpr double count_operations(Index a, Index b, Index c = 1) {
    return static_cast<double>(a) * static_cast<double>(b) * static_cast<double>(c);
}

// The time of a matrix product with scalar type T, on AVX2.
template <class T>
constexpr double estimate_gemm_time(double multiplication_count) {
    constexpr double bytes_per_nanosecond = 200;
    return multiplication_count * sizeof(T) / bytes_per_nanosecond;
}

// The time of a vectorized, memory-bound loop that reads, converts or adds elements.
constexpr double estimate_scan_time(double element_count) { return element_count / 2; }

}  // namespace fisherkit
