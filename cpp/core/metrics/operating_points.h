// Operating points of sorted scores, each found by binary search.
#pragma once

#include <algorithm>

#include "metrics/roc_traversal.h"

namespace fisherkit {

struct OperatingPoint {
    double threshold;
    double tpr;
    double fpr;
    double fnr;
};

inline constexpr OperatingPoint reject_all_point{infinity, 0, 0, 1};

// The FNR when the positives from index `first_accepted` are accepted. It divides the rejected
// weight by the total, because 1 - tpr rounds differently: 1 - 0.7 > 0.3.
template <class T>
double compute_fnr(const SortedClassScores<T>& positives, Index first_accepted) {
    // A lower bound, in case the subtraction cancels a very small weight.
    const double min_rejected_weight =
        positives.is_weighted() && first_accepted > 0 ? positives.weights[first_accepted - 1] : 0;
    return std::max(positives.get_total_weight() - positives.get_accepted_weight(first_accepted),
                    min_rejected_weight) /
           positives.get_total_weight();
}

template <class T>
OperatingPoint find_point_at_threshold(const SortedScores<T>& scores, double threshold) {
    const Index first_accepted = scores.positives.find_lower_bound(threshold);
    return {threshold, scores.positives.compute_acceptance_rate(first_accepted),
            scores.negatives.compute_acceptance_rate(scores.negatives.find_lower_bound(threshold)),
            compute_fnr(scores.positives, first_accepted)};
}

// The point with the highest TPR subject to fpr <= max_fpr; of several, that with the lowest FPR.
template <class T>
OperatingPoint find_point_at_fpr(const SortedScores<T>& scores, double max_fpr) {
    const SortedClassScores<T>& negatives = scores.negatives;
    const Index rejected_count = find_partition_point(negatives.size(), [&](Index first_accepted) {
        return negatives.compute_acceptance_rate(first_accepted) <= max_fpr;
    });
    const Index first_accepted =
        rejected_count == 0
            ? 0
            : scores.positives.find_upper_bound(negatives.scores[rejected_count - 1]);
    if (first_accepted == scores.positives.size()) return reject_all_point;
    return find_point_at_threshold(scores, scores.positives.scores[first_accepted]);
}

// The point with the lowest FPR subject to fnr <= max_fnr; of several, that with the lowest FNR.
template <class T>
OperatingPoint find_point_at_fnr(const SortedScores<T>& scores, double max_fnr) {
    const SortedClassScores<T>& positives = scores.positives;
    const Index first_accepted = find_partition_point(positives.size(), [&](Index last_rejected) {
        return compute_fnr(positives, last_rejected + 1) > max_fnr;
    });
    return find_point_at_fpr(
        scores, first_accepted == positives.size()
                    ? 0
                    : scores.compute_point(positives.scores[first_accepted]).false_positive_rate);
}

template <class T>
Crossing find_equal_error_crossing(const SortedClassScores<T>& positives,
                                   const SortedClassScores<T>& negatives) {
    const auto compute_point = [&](double threshold) {
        return compute_roc_point(positives, negatives, threshold);
    };
    double below = -infinity;
    double above = infinity;
    bool has_above = false;
    for (const SortedClassScores<T>* class_scores : {&negatives, &positives}) {
        const auto& values = class_scores->scores;
        const Index partition_point = find_partition_point(std::ssize(values), [&](Index i) {
            return compute_point(values[i]).compute_rate_difference() >= 0;
        });
        if (partition_point > 0) below = std::max<double>(below, values[partition_point - 1]);
        if (partition_point == std::ssize(values)) continue;
        above = std::min<double>(above, values[partition_point]);
        has_above = true;
    }
    return {compute_point(below), has_above ? compute_point(above) : RocPoint{0, 0, infinity}};
}

template <class T>
Crossing find_equal_error_crossing(const SortedScores<T>& scores) {
    return find_equal_error_crossing(scores.positives, scores.negatives);
}

}  // namespace fisherkit
