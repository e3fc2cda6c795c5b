#pragma once

#include <algorithm>
#include <span>

#include "system/types.h"

namespace fisherkit {

// Sorts values without NaN in ascending order. The bindings replace `sort` with NumPy's SIMD sort.
template <class T>
struct SortFunctions {
    static void sort_with_standard_library(std::span<T> values) { std::ranges::sort(values); }
    static inline void (*sort)(std::span<T>) = sort_with_standard_library;
};

}  // namespace fisherkit
