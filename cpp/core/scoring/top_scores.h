// Selection of the k highest of one row's scores, and their moments.
//
// A SIMD pass that counts the values above a pivot is much cheaper than a partition step, so the
// threshold is found by bisection.
#pragma once

#include <span>

#include "system/memory.h"

namespace fisherkit {

// Returns a threshold that from `min_count` to `max_count` of the finite values reach. If ties
// make that impossible, it is at most `tolerance` below the value of rank `min_count`.
// Requires 1 <= min_count <= values.size().
template <class T>
T find_rank_threshold(std::span<const T> values, Index min_count, Index max_count, T tolerance);

// Replaces `top_values` by the `k` highest of the finite `values`. Their order depends only on the
// order that they have in `values`, not on the other values.
void select_top_values(std::span<const double> values, Index k, Buffer<double>& top_values);

struct ScoreMoments {
    double mean;
    double standard_deviation;
};

struct ValueRange {
    double min;
    double max;
};

ValueRange find_value_range(std::span<const double> values);

// Two-pass mean and population standard deviation.
ScoreMoments compute_score_moments(std::span<const double> scores);

}  // namespace fisherkit
