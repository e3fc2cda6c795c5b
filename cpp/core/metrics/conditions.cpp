#include "metrics/conditions.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "metrics/operating_points.h"
#include "metrics/rank_equal_error.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr double binning_nanoseconds_per_score = 30;
// Binning searches for two bins per threshold. Below this ratio, a copy of the scores is cheaper.
constexpr Index min_scores_per_threshold = 16;

// The empty class, if exactly one is empty.
template <class T>
std::optional<TrialClass> find_missing_class(const SortedScores<T>& condition) {
    if ((condition.positives.size() == 0) == (condition.negatives.size() == 0)) return std::nullopt;
    return condition.positives.size() == 0 ? Positive : Negative;
}

// For each of the ascending `thresholds`, the number of scores at or below it.
template <class T>
std::vector<Index> find_upper_bounds(std::span<const T> scores, std::span<const T> thresholds) {
    // Interleaved branchless binary searches, whose cache misses overlap.
    constexpr Index lane_count = 32;
    std::vector<Index> counts(thresholds.size());
    Index first_index = 0;
    for (Index index = 0; index < ceil_div(std::ssize(thresholds), lane_count); ++index) {
        const Range range = Range::get_block(std::ssize(thresholds), lane_count, index);
        const T* threshold = thresholds.data() + range.first;
        Index* count = counts.data() + range.first;
        const Index end_index =
            std::ranges::upper_bound(scores, threshold[range.size - 1]) - scores.begin();
        std::fill_n(count, range.size, first_index);
        for (Index remaining = end_index - first_index; remaining > 0; remaining /= 2) {
            const Index step = ceil_div(remaining, 2);
            for (Index i = 0; i < range.size; ++i) {
                count[i] += step & -Index{scores[count[i] + step - 1] <= threshold[i]};
            }
        }
        first_index = end_index;
    }
    return counts;
}

// One bin for the scores equal to each of the ascending `thresholds`, and one for each interval
// between them. A bin also starts at each of `split_indices`.
template <class T>
SortedClassScores<T> bin_scores(const SortedClassScores<T>& trials, std::span<const T> thresholds,
                                std::span<const Index> split_indices) {
    const std::vector<Index> upper_bounds = find_upper_bounds<T>(trials.scores, thresholds);
    std::vector<Index> bin_starts;  // descending
    bin_starts.reserve(2 * thresholds.size() + 1 + split_indices.size());
    Index end = trials.size();
    const auto add_bin = [&](Index first) {
        if (first < end) bin_starts.push_back(end = first);
    };
    for (Index i = std::ssize(thresholds) - 1; i >= 0; --i) {
        add_bin(upper_bounds[i]);
        if (end > 0 && trials.scores[end - 1] == thresholds[i])
            add_bin(trials.find_lower_bound(thresholds[i]));
    }
    add_bin(0);
    for (const Index index : split_indices) {
        const auto position = std::ranges::lower_bound(bin_starts, index, std::greater{});
        if (index < trials.size() && *position != index) bin_starts.insert(position, index);
    }

    SortedClassScores<T> result{.weight_scale = trials.weight_scale,
                                .is_binned = true,
                                .binned_trial_count = trials.size()};
    const Index size = std::ssize(bin_starts);
    result.scores.resize(size);
    result.weights.resize(size);
    result.suffix_weights.resize(size + 1);
    result.suffix_weights[size] = 0;
    for (Index i = size - 1; i >= 0; --i) {
        const Index first = bin_starts[size - 1 - i];
        result.scores[i] = trials.scores[first];
        result.suffix_weights[i] = trials.get_accepted_weight(first);
        result.weights[i] = result.suffix_weights[i] - result.suffix_weights[i + 1];
    }
    return result;
}

}  // namespace

template <class T>
SortedScores<T> add_missing_class(const SortedScores<T>& condition, const SortedScores<T>& pooled) {
    SortedScores<T> result = condition;
    if (const auto missing_class = find_missing_class(condition))
        result.get_class(*missing_class) = pooled.get_class(*missing_class);
    reindex_groups(result);
    return result;
}

template <class T>
void add_missing_class_binned(std::span<SortedScores<T>> conditions,
                              const SortedScores<T>& pooled) {
    double score_count = 0;
    for (const SortedScores<T>& condition : conditions) {
        score_count += static_cast<double>(condition.size());
    }
    const int thread_count = choose_thread_count(binning_nanoseconds_per_score * score_count);
    parallel_for(std::ssize(conditions), thread_count, [&](Index i, int) {
        SortedScores<T>& condition = conditions[i];
        const auto missing_class = find_missing_class(condition);
        if (!missing_class) return;
        const SortedClassScores<T>& pooled_class = pooled.get_class(*missing_class);
        if (pooled_class.size() < min_scores_per_threshold * condition.size()) {
            condition.get_class(*missing_class) = pooled_class;
            return;
        }
        const bool lacks_positives = *missing_class == Positive;
        const SortedClassScores<T>& present_class =
            lacks_positives ? condition.negatives : condition.positives;
        const SortedClassScores<T>& positives = lacks_positives ? pooled_class : present_class;
        const SortedClassScores<T>& negatives = lacks_positives ? present_class : pooled_class;
        const Crossing crossing = find_equal_error_crossing(positives, negatives);
        std::vector<T> thresholds(present_class.scores.begin(), present_class.scores.end());
        for (const double threshold : {crossing.below.threshold, crossing.above.threshold}) {
            thresholds.insert(std::ranges::lower_bound(thresholds, threshold),
                              static_cast<T>(threshold));
        }
        const std::array split_indices{
            find_kaldi_equal_error(positives, negatives).rejected_counts[*missing_class],
            find_asvspoof_equal_error(positives, negatives).rejected_counts[*missing_class]};
        condition.get_class(*missing_class) =
            bin_scores<T>(pooled_class, thresholds, split_indices);
    });
}

template SortedScores<float> add_missing_class(const SortedScores<float>&,
                                               const SortedScores<float>&);
template SortedScores<double> add_missing_class(const SortedScores<double>&,
                                                const SortedScores<double>&);
template void add_missing_class_binned(std::span<SortedScores<float>>, const SortedScores<float>&);
template void add_missing_class_binned(std::span<SortedScores<double>>,
                                       const SortedScores<double>&);

}  // namespace fisherkit
