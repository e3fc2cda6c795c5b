#include "metrics/threshold_selection.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "arrays/sort.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// The half-width of a bracket in standard errors. It misses the crossing with probability 0.001.
constexpr double bracket_z_score = 3.3;
constexpr double min_selection_sample_size = 512;
constexpr double max_selection_sample_size = 1 << 22;
constexpr Index max_bracket_capacity = 1 << 24;
// Far more rounds than 2^63 scores need. Reaching it means that the scores changed between passes.
constexpr int max_selection_rounds = 200;

using ClassCounts = PerClass<Index>;
using ClassSamples = PerClass<std::vector<double>>;

// The capacity of a bracket: enough for the expected number of inside scores, and a small fraction
// of `score_count`.
Index choose_bracket_capacity(Index score_count) {
    return std::clamp<Index>(score_count / 32, 1 << 15, max_bracket_capacity);
}

// A threshold, and the number of scores of each class that it accepts.
struct SelectionBound {
    double threshold;
    ClassCounts accepted_counts;
};

// The state of a sampling-based selection (as in Floyd-Rivest) for one criterion. Invariant: the
// criterion is negative at `low_` and nonnegative at `high_`.
class SelectionState {
  public:
    SelectionState(Criterion criterion, ClassCounts score_counts, ClassSamples sample)
        : criterion_(criterion),
          score_counts_(score_counts),
          low_{-infinity, score_counts},
          inside_counts_(score_counts),
          sample_(std::move(sample)) {}

    [[nodiscard]] bool is_finished() const {
        return inside_counts_ == ClassCounts{} && is_high_a_score_;
    }
    [[nodiscard]] Crossing get_crossing() const {
        return {compute_point(low_), compute_point(high_)};
    }
    [[nodiscard]] ClassCounts get_counts_above() const { return high_.accepted_counts; }

    // All scores between the bounds, if the last pass collected them without subsampling.
    std::optional<ClassSamples> take_inside_scores() {
        if (!std::exchange(is_sample_complete_, false)) return std::nullopt;
        ClassSamples scores = std::move(sample_);
        sample_ = draw_subsample(scores);
        return scores;
    }

    Bracket choose_bracket() {
        sample_ = draw_subsample(sample_);
        for (auto& scores : sample_) SortFunctions<double>::sort(scores);
        Bracket bracket{low_.threshold, high_.threshold,
                        choose_bracket_capacity(inside_counts_[0] + inside_counts_[1])};
        std::optional<double> pivot;
        for (const auto& scores : sample_) {
            const auto uncertain_begin = std::ranges::partition_point(
                scores, [&](double threshold) { return estimate_criterion(threshold, +1) < 0; });
            const auto uncertain_end = std::partition_point(
                uncertain_begin, scores.end(),
                [&](double threshold) { return estimate_criterion(threshold, -1) < 0; });
            if (uncertain_begin != scores.begin())
                bracket.low = std::max(bracket.low, uncertain_begin[-1]);
            if (uncertain_end != scores.end())
                bracket.high = std::min(bracket.high, *uncertain_end);
            if (uncertain_begin != uncertain_end)
                pivot = uncertain_begin[(uncertain_end - uncertain_begin) / 2];
        }
        if (pivot && bracket.low == low_.threshold && bracket.high == high_.threshold) {
            // The sample cannot narrow the bracket because of ties, so test a single score.
            bracket.low = bracket.high = *pivot;
        }
        bracket.high = std::max(bracket.high, bracket.low);
        sample_ = {};
        return bracket;
    }

    // Updates the bounds from a pass. `omitted_above` counts scores above the bracket that the pass
    // did not read.
    void narrow(BracketSummary summary, ClassCounts omitted_above) {
        const auto get_counts = [&](Index ClassBracketSummary::* count) {
            return ClassCounts{summary.classes[0].*count + omitted_above[0],
                               summary.classes[1].*count + omitted_above[1]};
        };
        // A pass over collected scores omits those equal to `low_`, so its counts there are not
        // used.
        const SelectionBound low =
            summary.bracket.low == low_.threshold
                ? low_
                : SelectionBound{summary.bracket.low,
                                 get_counts(&ClassBracketSummary::count_at_or_above_low)};
        const SelectionBound high =
            summary.bracket.high == low.threshold
                ? low
                : SelectionBound{summary.bracket.high,
                                 get_counts(&ClassBracketSummary::count_at_or_above_high)};
        const ClassCounts counts_above_low = get_counts(&ClassBracketSummary::count_above_low);
        is_sample_complete_ = false;
        if (criterion_.evaluate(compute_point(low)) >= 0) {  // the crossing is below the bracket
            for (const TrialClass trial_class : trial_classes) {
                inside_counts_[trial_class] +=
                    high_.accepted_counts[trial_class] - low.accepted_counts[trial_class];
            }
            high_ = low;
            is_high_a_score_ = counts_above_low != low.accepted_counts;
        } else if (criterion_.evaluate(compute_point(high)) < 0) {  // it is above the bracket
            low_ = high;
            update_inside_counts(low.threshold == high.threshold ? counts_above_low
                                                                 : high.accepted_counts);
        } else {
            low_ = low;
            high_ = {std::min({is_high_a_score_ ? high_.threshold : infinity,
                               summary.classes[0].min_score_at_or_above_high,
                               summary.classes[1].min_score_at_or_above_high}),
                     high.accepted_counts};
            is_high_a_score_ = true;
            update_inside_counts(counts_above_low);
            is_sample_complete_ = summary.classes[0].log2_subsampling == 0 &&
                                  summary.classes[1].log2_subsampling == 0;
            sample_ = {std::move(summary.classes[0].inside_scores),
                       std::move(summary.classes[1].inside_scores)};
        }
    }

  private:
    [[nodiscard]] double get_rate_denominator(TrialClass trial_class) const {
        return static_cast<double>(std::max<Index>(score_counts_[trial_class], 1));
    }

    [[nodiscard]] RocPoint compute_point(const SelectionBound& bound) const {
        const auto compute_rate = [&](TrialClass trial_class) {
            return static_cast<double>(bound.accepted_counts[trial_class]) /
                   get_rate_denominator(trial_class);
        };
        return {compute_rate(Positive), compute_rate(Negative), bound.threshold};
    }

    void update_inside_counts(ClassCounts counts_above_low) {
        for (const TrialClass trial_class : trial_classes)
            inside_counts_[trial_class] =
                counts_above_low[trial_class] - high_.accepted_counts[trial_class];
    }

    [[nodiscard]] ClassSamples draw_subsample(const ClassSamples& scores) const {
        ClassSamples sample;
        for (const TrialClass trial_class : trial_classes) {
            const auto indices = choose_sample_indices(std::ssize(scores[trial_class]),
                                                       inside_counts_[0] + inside_counts_[1]);
            sample[trial_class].reserve(indices.size());
            for (const Index index : indices)
                sample[trial_class].push_back(scores[trial_class][index]);
        }
        return sample;
    }

    // The sample estimate of the criterion at `threshold`, plus `direction` times its margin of
    // error.
    [[nodiscard]] double estimate_criterion(double threshold, int direction) const {
        PerClass<double> rates{};
        double variance = 0;
        for (const TrialClass trial_class : trial_classes) {
            const auto& scores = sample_[trial_class];
            const auto sample_size = static_cast<double>(std::max<std::size_t>(scores.size(), 1));
            const auto inside_count = static_cast<double>(inside_counts_[trial_class]);
            const auto accepted_count =
                static_cast<double>(scores.end() - std::ranges::lower_bound(scores, threshold));
            rates[trial_class] = (static_cast<double>(high_.accepted_counts[trial_class]) +
                                  inside_count * accepted_count / sample_size) /
                                 get_rate_denominator(trial_class);
            if (std::ssize(scores) >= inside_counts_[trial_class]) continue;
            // The Agresti-Coull proportion has a nonzero variance even if `accepted_count` is 0.
            const double proportion = (accepted_count + 4) / (sample_size + 8);
            const double weight =
                trial_class == Positive ? criterion_.miss_weight : criterion_.false_alarm_weight;
            const double sensitivity = weight * inside_count / get_rate_denominator(trial_class);
            variance += sensitivity * sensitivity * proportion * (1 - proportion) / sample_size;
        }
        return criterion_.evaluate({rates[Positive], rates[Negative], threshold}) +
               direction * bracket_z_score * std::sqrt(variance);
    }

    Criterion criterion_;
    ClassCounts score_counts_;
    SelectionBound low_;
    SelectionBound high_{infinity, {}};
    bool is_high_a_score_ = true;  // `high_.threshold` equals a score, or rejects every score
    // The scores between the bounds; an overestimate until a bracket contains the crossing.
    ClassCounts inside_counts_;
    ClassSamples sample_;
    bool is_sample_complete_ = false;
};

PerClass<VectorView> make_sample_views(const ClassSamples& scores) {
    return {VectorView::from_pointer(scores[0].data(), std::ssize(scores[0])),
            VectorView::from_pointer(scores[1].data(), std::ssize(scores[1]))};
}

// Returns the bracket for the next pass over all scores, or nullopt if the crossing is found. After
// a pass has collected every score between the bounds, the later rounds read only those.
std::optional<Bracket> advance_selection(SelectionState& state) {
    std::optional<ClassSamples> collected;
    ClassCounts counts_above_collected{};
    for (int round = 0; !state.is_finished(); ++round) {
        if (round == max_selection_rounds) throw InputChangedError();
        if (auto scores = state.take_inside_scores()) {
            collected = std::move(scores);
            counts_above_collected = state.get_counts_above();
        }
        const Bracket bracket = state.choose_bracket();
        if (!collected) return bracket;
        state.narrow(summarize_arrays(make_sample_views(*collected), bracket),
                     counts_above_collected);
    }
    return std::nullopt;
}

}  // namespace

std::vector<Crossing> select_crossings(std::span<const Criterion> criteria,
                                       ClassCounts score_counts, ClassSamples sample,
                                       const BracketScan& scan) {
    std::vector<SelectionState> states;
    std::vector<std::size_t> pending_indices;
    std::vector<Bracket> brackets;
    const auto schedule_pass = [&](std::size_t index) {
        if (const auto bracket = advance_selection(states[index])) {
            pending_indices.push_back(index);
            brackets.push_back(*bracket);
        }
    };
    for (const Criterion& criterion : criteria) {
        const bool is_last = &criterion == &criteria.back();
        states.emplace_back(criterion, score_counts, is_last ? std::exchange(sample, {}) : sample);
        schedule_pass(states.size() - 1);
    }
    for (int round = 0; !pending_indices.empty(); ++round) {
        if (round == max_selection_rounds) throw InputChangedError();
        std::vector<BracketSummary> summaries = scan(std::exchange(brackets, {}));
        auto summary = summaries.begin();
        for (const std::size_t index : std::exchange(pending_indices, {})) {
            if (ClassCounts{summary->classes[0].score_count, summary->classes[1].score_count} !=
                score_counts) {
                throw InputChangedError();
            }
            states[index].narrow(std::move(*summary++), {});
            schedule_pass(index);
        }
    }
    std::vector<Crossing> crossings(states.size());
    std::ranges::transform(states, crossings.begin(), &SelectionState::get_crossing);
    return crossings;
}

Index choose_sample_size(Index class_size, Index total_count) {
    // A sample size proportional to total_count^(2/3) balances sorting the sample against
    // collecting the bracket. The bracket holds O(total_count / sqrt(sample_size)) scores, so
    // billions of scores need a larger sample for it to fit in `max_bracket_capacity`.
    const double cube_root = std::cbrt(static_cast<double>(total_count));
    const double capacity_ratio = static_cast<double>(total_count) / max_bracket_capacity;
    const auto sample_size = static_cast<Index>(
        std::clamp(std::max(cube_root * cube_root / 4, 16 * capacity_ratio * capacity_ratio),
                   min_selection_sample_size, max_selection_sample_size));
    return std::min(sample_size, class_size);
}

std::vector<Index> choose_stratified_indices(Index class_size, Index sample_size) {
    std::vector<Index> indices(std::min(sample_size, class_size));
    if (class_size <= sample_size) {
        std::iota(indices.begin(), indices.end(), 0);
        return indices;
    }
    // One random index per stratum, which is representative of sorted and of periodic scores.
    Random random(class_size);
    const double stratum_size = static_cast<double>(class_size) / static_cast<double>(sample_size);
    for (Index i = 0; i < sample_size; ++i) {
        const double position =
            (static_cast<double>(i) + (random.generate_signed_uniform() + 1) / 2) * stratum_size;
        indices[i] = std::min(static_cast<Index>(position), class_size - 1);
    }
    return indices;
}

BracketSummary summarize_arrays(const PerClass<VectorView>& scores, Bracket bracket) {
    constexpr Index block_size = 1 << 17;
    constexpr double nanoseconds_per_score = 0.4;
    const Index negative_block_count = ceil_div(scores[Negative].size, block_size);
    const Index block_count = negative_block_count + ceil_div(scores[Positive].size, block_size);
    const int thread_count = choose_thread_count(
        nanoseconds_per_score * static_cast<double>(scores[0].size + scores[1].size));
    std::vector<BracketSummary> parts(thread_count, make_partial_summary(bracket, thread_count));
    parallel_for(block_count, thread_count, [&](Index task, int thread_index) {
        const TrialClass trial_class = task < negative_block_count ? Negative : Positive;
        const Index block = trial_class == Negative ? task : task - negative_block_count;
        parts[thread_index].add(trial_class, scores[trial_class].slice(Range::get_block(
                                                 scores[trial_class].size, block_size, block)));
    });
    return merge_summaries(parts, bracket);
}

}  // namespace fisherkit
