// Scores sorted once per class: the input of every metric that varies a threshold.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "arrays/array_view.h"
#include "metrics/rates.h"
#include "system/compensated_sum.h"
#include "system/memory.h"

namespace fisherkit {

template <class T>
struct SortedClassScores {
    Buffer<T> scores;  // ascending, with no NaN and no -0.0
    // Optional columns, empty if not given. They break ties, so no result depends on the row order.
    Buffer<double> weights;
    Buffer<ClassId> group_ids;
    Buffer<ClassId> second_group_ids;  // the second column of `groups`
    // suffix_weights[i] is the sum of weights[i:], in multiples of `weight_scale`. It is empty if
    // all weights are equal: the rates are then exact ratios of counts.
    Buffer<double> suffix_weights;
    double weight_scale = 1;
    // If true, each score is the minimum of a bin, and `suffix_weights` sums over the bins.
    bool is_binned = false;
    Index binned_trial_count = 0;  // the trials in all bins, or 0 if it is the total weight

    [[nodiscard]] Index size() const { return std::ssize(scores); }
    [[nodiscard]] bool is_weighted() const { return !suffix_weights.empty(); }

    // The total weight of scores[first:].
    [[nodiscard]] double get_accepted_weight(Index first) const {
        return is_weighted() ? suffix_weights[first] : static_cast<double>(size() - first);
    }
    [[nodiscard]] double get_total_weight() const { return get_accepted_weight(0); }
    [[nodiscard]] Index count_trials() const {
        if (!is_binned) return size();
        return binned_trial_count > 0 ? binned_trial_count : static_cast<Index>(get_total_weight());
    }
    [[nodiscard]] double compute_acceptance_rate(Index first) const {
        return get_accepted_weight(first) / get_total_weight();
    }

    [[nodiscard]] Index find_lower_bound(double threshold) const {
        return std::lower_bound(scores.begin(), scores.end(), threshold) - scores.begin();
    }
    [[nodiscard]] Index find_upper_bound(double threshold) const {
        return std::upper_bound(scores.begin(), scores.end(), threshold) - scores.begin();
    }

    void compute_suffix_weights() {
        if (weights.empty()) return;
        if (std::ranges::count(weights, weights[0]) == size()) {
            weight_scale = weights[0];
            return;
        }
        suffix_weights.resize(size() + 1);
        suffix_weights.back() = 0;
        CompensatedSum sum;
        for (Index i = size() - 1; i >= 0; --i) suffix_weights[i] = (sum += weights[i]).value();
    }
};

template <class T>
RocPoint compute_roc_point(const SortedClassScores<T>& positives,
                           const SortedClassScores<T>& negatives, double threshold) {
    return {positives.compute_acceptance_rate(positives.find_lower_bound(threshold)),
            negatives.compute_acceptance_rate(negatives.find_lower_bound(threshold)), threshold};
}

template <class T>
struct SortedScores {
    SortedClassScores<T> negatives;
    SortedClassScores<T> positives;
    Index group_count = 0;

    SortedClassScores<T>& get_class(TrialClass trial_class) {
        return trial_class == Positive ? positives : negatives;
    }
    [[nodiscard]] const SortedClassScores<T>& get_class(TrialClass trial_class) const {
        return trial_class == Positive ? positives : negatives;
    }
    [[nodiscard]] Index size() const { return negatives.size() + positives.size(); }
    [[nodiscard]] RocPoint compute_point(double threshold) const {
        return compute_roc_point(positives, negatives, threshold);
    }
};

// A view of unsorted trials. Each pointer is null, or has one element per score.
struct Trials {
    VectorView scores;
    TrialClass trial_class = Negative;  // of every trial, if `is_positive` is null
    const std::uint8_t* is_positive = nullptr;
    const double* weights = nullptr;  // trials of weight zero are excluded
    const ClassId* group_ids = nullptr;
    const ClassId* second_group_ids = nullptr;  // requires `group_ids`

    [[nodiscard]] bool has_weight(Index row) const {
        return weights == nullptr || weights[row] > 0;
    }

    // The memory that one trial occupies in a SortedClassScores<T>.
    template <class T>
    [[nodiscard]] double count_bytes_per_trial() const {
        return static_cast<double>(sizeof(T) + (weights != nullptr ? 2 * sizeof(double) : 0) +
                                   (group_ids != nullptr ? sizeof(ClassId) : 0) +
                                   (second_group_ids != nullptr ? sizeof(ClassId) : 0));
    }
};

// Weights and groups require `arrays.size() == 1`. Throws NonFiniteError for a NaN score. Either
// class of the result may be empty.
template <class T>
SortedScores<T> sort_trials(std::span<const Trials> arrays);

// The same for each condition separately. Each of `condition_ids` is below `condition_count`.
template <class T>
std::vector<SortedScores<T>> sort_conditions(const Trials& trials, const ClassId* condition_ids,
                                             Index condition_count);

// Maps the group IDs that occur to 0, 1, ..., preserving their order, and sets `group_count`.
template <class T>
void reindex_groups(SortedScores<T>& scores);

}  // namespace fisherkit
