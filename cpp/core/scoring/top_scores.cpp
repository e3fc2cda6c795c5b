#include "scoring/top_scores.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>
#include <type_traits>

#include "arrays/reductions.h"
#include "arrays/sort.h"
#include "simd/dispatch.h"

namespace fisherkit {
namespace {

// Ties and outliers can keep bisection from converging. A sort costs about this many passes.
constexpr int max_bisection_step_count = 24;

template <class T>
FISHERKIT_KERNEL ValueRange compute_value_range(std::span<const T> values) {
    const auto get_value = [&](Index i) FISHERKIT_INLINED { return values[i]; };
    return {reduce_min(values[0], std::ssize(values), get_value),
            reduce_max(values[0], std::ssize(values), get_value)};
}

template <class T>
FISHERKIT_KERNEL Index count_at_least(std::span<const T> values, T threshold) {
    // Counters as wide as the values need no conversion. Several hide the latency of the addition.
    using Counter = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
    std::array<Counter, 128 / sizeof(T)> counters{};
    std::size_t i = 0;
    for (; i + counters.size() <= values.size(); i += counters.size()) {
#pragma omp simd
        for (std::size_t lane = 0; lane < counters.size(); ++lane) {
            counters[lane] += values[i + lane] >= threshold ? 1 : 0;
        }
    }
    Index count = std::accumulate(counters.begin(), counters.end(), Index{0});
    for (; i < values.size(); ++i) count += values[i] >= threshold ? 1 : 0;
    return count;
}

FISHERKIT_KERNEL ScoreMoments compute_moments_in_range(std::span<const double> scores,
                                                       ValueRange limits) {
    const double range = limits.max - limits.min;
    if (range == 0) return {limits.min, 0};
    // Scaling to [0, 1] prevents overflow and underflow in the squares.
    const double scale = 1 / range;
    const auto compute_mean = [&](auto term) {
        std::array<double, 8> sums{};
        std::size_t i = 0;
        for (; i + sums.size() <= scores.size(); i += sums.size()) {
            for (std::size_t k = 0; k < sums.size(); ++k) sums[k] += term(scores[i + k]);
        }
        for (; i < scores.size(); ++i) sums[0] += term(scores[i]);
        return std::accumulate(sums.begin(), sums.end(), 0.0) / static_cast<double>(i);
    };
    const double mean = compute_mean([&](double x) { return (x - limits.min) * scale; });
    const double variance = compute_mean([&](double x) {
        const double deviation = (x - limits.min) * scale - mean;
        return deviation * deviation;
    });
    return {limits.min + mean * range, std::sqrt(variance) * range};
}

}  // namespace

template <class T>
T find_rank_threshold(std::span<const T> values, Index min_count, Index max_count, T tolerance) {
    const ValueRange range = dispatch_simd<compute_value_range<T>>(values);
    auto low = static_cast<T>(range.min);
    auto high = static_cast<T>(range.max);
    if (std::ssize(values) <= max_count) return low;
    for (int step = 0; step < max_bisection_step_count; ++step) {
        const T pivot = low / 2 + high / 2;
        const Index count = dispatch_simd<count_at_least<T>>(values, pivot);
        if (count >= min_count && count <= max_count) return pivot;
        (count < min_count ? high : low) = pivot;
        if (high - low < tolerance) return low;
    }
    Buffer<T> sorted(values.size());
    std::ranges::copy(values, sorted.begin());
    SortFunctions<T>::sort(sorted);
    return sorted[sorted.size() - min_count];
}

template float find_rank_threshold(std::span<const float>, Index, Index, float);

void select_top_values(std::span<const double> values, Index k, Buffer<double>& top_values) {
    const double threshold = find_rank_threshold(values, k, k, 0.0);
    top_values.resize(values.size() + 1);
    double* output = top_values.data();
    Index count = 0;
    for (const double value : values) {
        output[count] = value;
        count += value >= threshold ? 1 : 0;
    }
    // Removes the last of the values that tie with the threshold.
    for (Index i = count - 1, excess_count = count - k; excess_count > 0; --i) {
        if (output[i] != threshold) continue;
        output[i] = -infinity;
        --excess_count;
    }
    top_values.resize(count);
    if (count > k) std::erase(top_values, -infinity);
}

ValueRange find_value_range(std::span<const double> values) {
    return dispatch_simd<compute_value_range<double>>(values);
}

ScoreMoments compute_score_moments(std::span<const double> scores) {
    return dispatch_simd<compute_moments_in_range>(scores, find_value_range(scores));
}

}  // namespace fisherkit
