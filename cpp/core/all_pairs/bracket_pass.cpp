// The pass of threshold selection over all pairs, by filter and refine.
#include <algorithm>
#include <limits>

#include "all_pairs/pair_set.h"
#include "simd/dispatch.h"

namespace fisherkit {
namespace {

// The minimum number of exact scores that are added to the summaries at once.
constexpr Index min_summary_batch_size = 512;

// One thread's bracket summaries for one class.
class alignas(64) BracketAccumulator {
  public:
    BracketAccumulator(const PairScanner& scanner, TrialClass trial_class,
                       std::span<const Bracket> brackets)
        : scanner_(&scanner), trial_class_(trial_class), surrogate_brackets_(brackets.size()) {
        for (const Bracket& bracket : brackets) {
            summaries.push_back(make_partial_summary(bracket, scanner.thread_count()));
        }
        flush();
    }

    // Filter and refine. A pair is only counted if, for every bracket, its bounds place it below
    // `low` or above `min_score_at_or_above_high`. Any other pair is scored exactly and added to
    // every summary.
    void add(ScoreBoundsRow& bounds, const ColumnMask& columns) {
        if (!(bounds.compare_upper_bounds(min_surrogate_low_) & columns).any()) {
            filtered_count_ += columns.count();
            return;
        }
        ColumnMask undecided;
        for (SurrogateBracket& surrogate : surrogate_brackets_) {
            const ColumnMask candidates = bounds.compare_upper_bounds(surrogate.low) & columns;
            surrogate.above_mask = candidates.any()
                                       ? bounds.compare_lower_bounds(surrogate.high) & candidates
                                       : candidates;
            undecided = undecided | (candidates - surrogate.above_mask);
        }
        if (undecided.any()) queue_.add(bounds, undecided);
        filtered_count_ += (columns - undecided).count();
        for (SurrogateBracket& surrogate : surrogate_brackets_)
            surrogate.filtered_above_count += (surrogate.above_mask - undecided).count();
        if (queue_.size() >= min_summary_batch_size) flush();
    }

    FISHERKIT_NOINLINE void flush() {
        const std::span<const double> scores = queue_.flush_scores();
        for (std::size_t i = 0; i < summaries.size(); ++i) {
            BracketSummary& summary = summaries[i];
            summary.add(trial_class_, VectorView::from_pointer(scores.data(), std::ssize(scores)));
            summary.add_outside(trial_class_,
                                filtered_count_ - surrogate_brackets_[i].filtered_above_count,
                                surrogate_brackets_[i].filtered_above_count);
            surrogate_brackets_[i] = {
                scanner_->compute_surrogate_threshold(summary.bracket.low),
                scanner_->compute_surrogate_threshold(
                    summary.classes[trial_class_].min_score_at_or_above_high)};
            min_surrogate_low_ = std::min(min_surrogate_low_, surrogate_brackets_[i].low);
        }
        queue_.clear();
        filtered_count_ = 0;
    }

    std::vector<BracketSummary> summaries;

  private:
    struct alignas(64) SurrogateBracket {
        float low;
        float high;
        Index filtered_above_count = 0;
        ColumnMask above_mask;
    };

    const PairScanner* scanner_;
    TrialClass trial_class_;
    std::vector<SurrogateBracket> surrogate_brackets_;
    ScoreQueue queue_;
    float min_surrogate_low_ = std::numeric_limits<float>::max();
    Index filtered_count_ = 0;
};

// A dispatched kernel, so that the mask counts use the popcount instruction.
FISHERKIT_KERNEL void summarize_tile_row(ScoreBoundsRow* bounds, const PairLayout* layout,
                                         std::optional<TrialClass> only_class,
                                         BracketAccumulator* class_accumulators) {
    if (only_class != Negative) {
        const ColumnMask positives = select_class_columns(*layout, Positive, *bounds);
        if (positives.any()) class_accumulators[Positive].add(*bounds, positives);
    }
    if (only_class != Positive)
        class_accumulators[Negative].add(*bounds, select_class_columns(*layout, Negative, *bounds));
}

}  // namespace

std::vector<BracketSummary> LocalPasses::summarize_brackets(std::optional<TrialClass> only_class,
                                                            std::span<const Bracket> brackets) {
    const PairScanner& scanner = get_scanner();
    std::vector<BracketAccumulator> accumulators;
    for (int thread_index = 0; thread_index < scanner.thread_count(); ++thread_index) {
        for (const TrialClass trial_class : trial_classes)
            accumulators.emplace_back(scanner, trial_class, brackets);
    }
    scan(only_class, [&](ScoreBoundsRow& bounds, int thread_index) {
        dispatch_simd<summarize_tile_row>(&bounds, &get_layout(), only_class,
                                          &accumulators[trial_classes.size() * thread_index]);
    });
    for (BracketAccumulator& accumulator : accumulators) accumulator.flush();
    std::vector<BracketSummary> summaries;
    for (std::size_t i = 0; i < brackets.size(); ++i) {
        std::vector<BracketSummary> parts;
        parts.reserve(accumulators.size());
        for (BracketAccumulator& accumulator : accumulators)
            parts.push_back(std::move(accumulator.summaries[i]));
        summaries.push_back(merge_summaries(parts, brackets[i]));
    }
    return summaries;
}

}  // namespace fisherkit
