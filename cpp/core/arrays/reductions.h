// Minimum and maximum reductions that ignore NaN. They keep one accumulator per SIMD lane, because
// clang does not vectorize a floating-point `reduction(min)`.
#pragma once

#include <algorithm>
#include <array>

#include "system/compiler.h"
#include "system/types.h"

namespace fisherkit {

// Returns the minimum of `initial` and get_value(i) for i in [0, size).
template <class T, class GetValue>
FISHERKIT_KERNEL T reduce_min(T initial, Index size, GetValue get_value) {
    constexpr Index lane_count = 64 / sizeof(T);
    std::array<T, lane_count> minima;
    minima.fill(initial);
    Index i = 0;
    for (; i + lane_count <= size; i += lane_count) {
#pragma omp simd
        for (Index lane = 0; lane < lane_count; ++lane) {
            const T candidate = get_value(i + lane);
            minima[lane] = candidate < minima[lane] ? candidate : minima[lane];
        }
    }
    for (; i < size; ++i) initial = std::min(initial, get_value(i));
    FISHERKIT_UNROLL(4)
    for (Index half = lane_count / 2; half > 0; half /= 2) {
        for (Index lane = 0; lane < half; ++lane) {
            minima[lane] = minima[lane + half] < minima[lane] ? minima[lane + half] : minima[lane];
        }
    }
    return std::min(initial, minima[0]);
}

template <class T, class GetValue>
FISHERKIT_KERNEL T reduce_max(T initial, Index size, GetValue get_value) {
    return -reduce_min(-initial, size, [&](Index i) FISHERKIT_INLINED { return -get_value(i); });
}

}  // namespace fisherkit
