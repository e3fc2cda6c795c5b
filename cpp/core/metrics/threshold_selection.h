// Exact ROC points without sorting, by sample-and-bracket selection in the manner of Floyd-Rivest.
//
// The goal is the zero crossing of a criterion that is nondecreasing in the threshold.
//   1. A sample gives a confidence interval for the crossing: the bracket.
//   2. One pass counts the scores outside the bracket and collects those inside.
//   3. The steps repeat on the interval that the counts show to contain the crossing.
// Only exact counts determine the result. An unrepresentative sample costs additional passes.
#pragma once

#include <functional>
#include <vector>

#include "metrics/bracket_summary.h"

namespace fisherkit {

// miss_weight * fnr - false_alarm_weight * fpr + offset. It must be negative when every score is
// accepted, and nonnegative when none is. A class of weight zero may be omitted from the passes.
struct Criterion {
    double miss_weight;
    double false_alarm_weight;
    double offset;

    [[nodiscard]] double evaluate(const RocPoint& point) const {
        return miss_weight * (1 - point.true_positive_rate) -
               false_alarm_weight * point.false_positive_rate + offset;
    }
};

inline constexpr Criterion equal_error_criterion{1, 1, 0};

// Makes one pass over all scores and returns a summary per bracket. Every pass must read the same
// scores.
using BracketScan = std::function<std::vector<BracketSummary>(std::span<const Bracket>)>;

// The zero crossing of each criterion. `sample` affects only the number of passes.
std::vector<Crossing> select_crossings(std::span<const Criterion> criteria,
                                       PerClass<Index> score_counts,
                                       PerClass<std::vector<double>> sample,
                                       const BracketScan& scan);

// The sample size for one class, which has `class_size` of the `total_count` scores.
Index choose_sample_size(Index class_size, Index total_count);

// The ascending indices of a stratified sample.
std::vector<Index> choose_stratified_indices(Index class_size, Index sample_size);

inline std::vector<Index> choose_sample_indices(Index class_size, Index total_count) {
    return choose_stratified_indices(class_size, choose_sample_size(class_size, total_count));
}

BracketSummary summarize_arrays(const PerClass<VectorView>& scores, Bracket bracket);

}  // namespace fisherkit
