// Types shared by the metrics, and the definitions of the equal error rate (EER).
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

namespace fisherkit {

// The number of scores converted at once, so that the buffer fits in the L1 cache.
inline constexpr Index score_chunk_size = 2048;
inline constexpr double sort_nanoseconds_per_score = 5;

enum TrialClass : std::uint8_t { Negative, Positive };
inline constexpr std::array trial_classes = {Negative, Positive};

template <class T>
using PerClass = std::array<T, 2>;

// The rates of accepting every score >= threshold.
struct RocPoint {
    double true_positive_rate;
    double false_positive_rate;
    double threshold;

    // fnr - fpr, in the order of operations that dlib uses. Nondecreasing in the threshold.
    [[nodiscard]] double compute_rate_difference() const {
        return (1 - true_positive_rate) - false_positive_rate;
    }
};

// An error rate or a cost, and the threshold that gives it.
struct MetricAtThreshold {
    double value;
    double threshold;
};

// The adjacent ROC points between which a nondecreasing criterion, such as fnr - fpr, changes sign.
// `below` is at the highest score with a negative criterion, and `above` at the next score. If
// there is no next score, `above` rejects every trial.
struct Crossing {
    RocPoint below;
    RocPoint above;

    // dlib's rule: the point with the smaller |fnr - fpr|, or `above` on a tie.
    [[nodiscard]] const RocPoint& get_closest_point() const {
        const bool has_above = above.true_positive_rate > 0 || above.false_positive_rate > 0;
        return has_above && above.compute_rate_difference() <= -below.compute_rate_difference()
                   ? above
                   : below;
    }

    // max(fnr, fpr) at the closest point. Adding 0.0 converts a threshold of -0.0 to 0.0.
    [[nodiscard]] MetricAtThreshold compute_max_error() const {
        const auto [tpr, fpr, threshold] = get_closest_point();
        return {std::max(1 - tpr, fpr), threshold + 0.0};
    }

    // (fnr + fpr) / 2 at the closest point.
    [[nodiscard]] MetricAtThreshold compute_mean_error() const {
        const auto [tpr, fpr, threshold] = get_closest_point();
        return {((1 - tpr) + fpr) / 2, threshold + 0.0};
    }

    // The intersection of fnr = fpr with the line segment from `below` to `above`.
    [[nodiscard]] MetricAtThreshold interpolate_error() const {
        const double fraction = below.compute_rate_difference() /
                                (below.compute_rate_difference() - above.compute_rate_difference());
        const double error =
            std::lerp(below.false_positive_rate, above.false_positive_rate, fraction);
        const bool is_finite = std::isfinite(below.threshold) && std::isfinite(above.threshold);
        return {error, is_finite ? std::lerp(below.threshold, above.threshold, fraction)
                                 : compute_max_error().threshold};
    }
};

}  // namespace fisherkit
