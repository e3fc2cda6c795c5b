#include "metrics/equal_error_selection.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

namespace fisherkit {
namespace {

// dlib's threshold above the maximum negative, score + 1. If that rounds back to `score` in the
// scores' floating-point type, the next value of that type.
double compute_threshold_above(double score, DataType data_type) {
    int digits = std::numeric_limits<double>::digits;
    double max_value = std::numeric_limits<double>::max();
    if (data_type == DataType::Float32) {
        digits = std::numeric_limits<float>::digits;
        max_value = std::numeric_limits<float>::max();
    } else if (data_type == DataType::Float16) {
        digits = 11;
        max_value = 65504;
    }
    if (score == -infinity) return -max_value;
    if (score == max_value) return infinity;
    const int exponent = std::ilogb(std::max(std::abs(std::nextafter(score, infinity)), 1.0));
    const double spacing = std::ldexp(1.0, exponent + 1 - digits);
    const bool is_absorbed = spacing > 1 && std::rint((score + 1) / spacing) * spacing == score;
    return score + (is_absorbed ? spacing : 1);
}

}  // namespace

MetricAtThreshold select_equal_error(PerClass<Index> score_counts,
                                     PerClass<std::vector<double>> sample, DataType negative_type,
                                     const std::function<BracketSummary(Bracket)>& scan) {
    if (score_counts == PerClass<Index>{}) return {0, 0};
    if (score_counts[Negative] == 0) {
        const BracketSummary summary = scan({-infinity, -infinity, 0});
        return {0, summary.classes[Positive].min_score_at_or_above_high + 0.0};
    }
    const auto select_crossing = [&](Criterion criterion) {
        const auto scan_first = [&](std::span<const Bracket> brackets) {
            std::vector<BracketSummary> summaries;
            summaries.push_back(scan(brackets.front()));
            return summaries;
        };
        return select_crossings({&criterion, 1}, score_counts, std::move(sample), scan_first)
            .front();
    };
    if (score_counts[Positive] > 0)
        return select_crossing(equal_error_criterion).compute_max_error();

    // The maximum negative score is the highest threshold that has a false positive.
    const RocPoint maximum =
        select_crossing({0, 1, 0.5 / static_cast<double>(score_counts[Negative])}).below;
    // No threshold rejects a score of +infinity.
    if (maximum.threshold == infinity) return {maximum.false_positive_rate, infinity};
    return {0, compute_threshold_above(maximum.threshold, negative_type)};
}

MetricAtThreshold compute_equal_error_rate(const PerClass<VectorView>& scores) {
    const PerClass<Index> score_counts{scores[0].size, scores[1].size};
    PerClass<std::vector<double>> sample;
    for (const TrialClass trial_class : trial_classes) {
        const auto indices =
            choose_sample_indices(score_counts[trial_class], score_counts[0] + score_counts[1]);
        sample[trial_class].resize(indices.size());
        copy_elements(scores[trial_class], indices, sample[trial_class].data());
        if (std::ranges::any_of(sample[trial_class], [](double x) { return std::isnan(x); })) {
            throw NonFiniteError();
        }
    }
    return select_equal_error(score_counts, std::move(sample), scores[Negative].buffer.data_type,
                              [&](Bracket bracket) { return summarize_arrays(scores, bracket); });
}

}  // namespace fisherkit
