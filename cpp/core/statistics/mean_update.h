// SIMD kernels that apply Welford's update (see residuals.h) to one class mean.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "linalg/tolerances.h"
#include "simd/dispatch.h"
#include "statistics/running_means.h"

namespace fisherkit {

// Sums of the squares of larger values could overflow.
inline constexpr double max_abs_value = 1e135;
// From this update on a class is always compensated, so its count cannot overflow.
inline constexpr std::uint32_t max_update_count = 1U << 30U;

// Whether some feature has a mean far larger than its distance from `row`.
//
// In discrete data, such as 0/1 features or counts, a sample often equals the mean without any
// offset. So a value below `max_offset_ratio` counts only if it has more significant bits than
// float32 and, at the first update, is not an exact tie.
template <class T>
FISHERKIT_KERNEL bool has_large_offset(const T* row, const double* mean, Index feature_count,
                                       bool is_first_update) {
    constexpr std::uint64_t low_bits_mask = (std::uint64_t{1} << 29U) - 1;
    const double min_distance = is_first_update ? 0 : -1;
    std::int64_t is_found = 0;
#pragma omp simd reduction(| : is_found)
    for (Index j = 0; j < feature_count; ++j) {
        const double value = row[j];
        const double distance = std::abs(value - mean[j]);
        const bool has_low_bits = (std::bit_cast<std::uint64_t>(value) & low_bits_mask) != 0;
        const bool is_informative =
            (std::abs(value) > max_offset_ratio) | (has_low_bits & (distance > min_distance));
        is_found |= is_informative & (std::abs(mean[j]) > max_offset_ratio * distance);
    }
    return is_found != 0;
}

// Counts an update of the class, and returns whether its mean is compensated. Compensation starts
// if `row` has a correction, or if the test at updates 1, 64, 4096... finds a large offset.
template <class T>
FISHERKIT_KERNEL bool update_compensation(const T* row, bool has_correction, bool may_stagnate,
                                          const ClassMeans::Entry& entry, Index feature_count) {
    if (*entry.update_count == ClassMeans::compensated) return true;
    if (!may_stagnate) return false;
    const std::uint32_t count = ++*entry.update_count;
    const bool is_test_due = (count & (count - 1)) == 0 && std::countr_zero(count) % 6 == 0;
    if (!has_correction &&
        !(is_test_due && (count == max_update_count ||
                          has_large_offset(row, entry.mean, feature_count, count == 1)))) {
        return false;
    }
    std::fill_n(entry.correction, feature_count, 0.0);
    *entry.update_count = ClassMeans::compensated;
    return true;
}

// Welford's update of a compensated mean. `row_correction` may be null.
template <class T, bool KeepResiduals>
FISHERKIT_KERNEL void update_compensated_mean(const T* row, const double* row_correction,
                                              const ClassMeans::Entry& entry, Index feature_count,
                                              double row_weight, double class_weight, T* residual) {
    double* mean = entry.mean;
    double* correction = entry.correction;
    const double step = row_weight / (class_weight + row_weight);
    const double scale = std::sqrt(class_weight * step);
    // Dekker's Fast2Sum keeps the rounding error of base + increment.
    const auto store = [&](Index j, double base, double increment, double difference)
                           FISHERKIT_INLINED {
                               const double sum = base + increment;
                               mean[j] = sum;
                               correction[j] = increment - (sum - base);
                               if constexpr (KeepResiduals)
                                   residual[j] = static_cast<T>(difference * scale);
                           };
    const bool is_dominant = row_weight > dominant_weight_ratio * class_weight;
    if (row_correction == nullptr && !is_dominant) {
#pragma omp simd
        for (Index j = 0; j < feature_count; ++j) {
            const double difference = (row[j] - mean[j]) - correction[j];
            store(j, mean[j], correction[j] + difference * step, difference);
        }
        return;
    }
    const double reverse_step = class_weight / (class_weight + row_weight);
    for (Index j = 0; j < feature_count; ++j) {
        const double sample_correction = row_correction != nullptr ? row_correction[j] : 0;
        const double difference = (row[j] - mean[j]) + (sample_correction - correction[j]);
        if (is_dominant) {
            store(j, row[j], sample_correction - difference * reverse_step, difference);
        } else {
            store(j, mean[j], correction[j] + difference * step, difference);
        }
    }
}

// Sets a class mean to its first sample. Returns nonzero if a value is too large or not finite.
template <class T>
FISHERKIT_KERNEL int initialize_mean(const T* row, const double* row_correction,
                                     const ClassMeans::Entry& entry, Index feature_count) {
    double* mean = entry.mean;
    int is_out_of_range = 0;
#pragma omp simd reduction(| : is_out_of_range)
    for (Index j = 0; j < feature_count; ++j) {
        mean[j] = row[j];
        is_out_of_range |= !(std::abs(mean[j]) < max_abs_value);
    }
    *entry.update_count = row_correction != nullptr ? ClassMeans::compensated : 0;
    if (row_correction != nullptr) std::copy_n(row_correction, feature_count, entry.correction);
    return is_out_of_range;
}

// Welford's update for a sample of dominant weight, as m = x - (x - m) n / (n + w). A step from the
// old mean would retain that mean's rounding error.
template <class T, bool KeepResiduals>
FISHERKIT_KERNEL void update_mean_from_row(const T* row, double* mean, Index feature_count,
                                           double reverse_step, double scale, T* residual) {
    for (Index j = 0; j < feature_count; ++j) {
        const double difference = row[j] - mean[j];
        mean[j] = row[j] - difference * reverse_step;
        if constexpr (KeepResiduals) residual[j] = static_cast<T>(difference * scale);
    }
}

// Welford's update of an uncompensated mean: m += (x - m) step, with residual (x - m) scale.
// Prefetches a later sample and its mean in segments, so that memory latency overlaps arithmetic.
template <class T, bool KeepResiduals>
FISHERKIT_KERNEL void update_mean(const T* row, double* mean, Index feature_count, double step,
                                  double scale, T* residual, const T* next_row,
                                  const double* next_mean) {
    constexpr Index segment_size = 64;
    const auto update_segment = [&](Index first, Index size) FISHERKIT_INLINED {
        prefetch(next_row + first, size * Index{sizeof(T)});
        prefetch(next_mean + first, size * Index{sizeof(double)});
#pragma omp simd
        for (Index j = first; j < first + size; ++j) {
            const double difference = row[j] - mean[j];
            mean[j] += difference * step;
            if constexpr (KeepResiduals) residual[j] = static_cast<T>(difference * scale);
        }
    };
    Index first = 0;
    for (; first + segment_size <= feature_count; first += segment_size)
        update_segment(first, segment_size);
    update_segment(first, feature_count - first);
}

}  // namespace fisherkit
