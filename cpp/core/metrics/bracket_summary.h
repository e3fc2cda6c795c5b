// The result of one pass of threshold selection: counts of the scores relative to a bracket [low,
// high], and the scores inside it.
#pragma once

#include <span>
#include <vector>

#include "arrays/array_view.h"
#include "arrays/random.h"
#include "metrics/rates.h"

namespace fisherkit {

struct Bracket {
    double low;
    double high;
    Index capacity;  // the maximum size of each class's `inside_scores`
};

struct ClassBracketSummary {
    Index score_count = 0;
    Index count_at_or_above_low = 0;   // scores >= low
    Index count_above_low = 0;         // scores > low
    Index count_at_or_above_high = 0;  // scores >= high
    double min_score_at_or_above_high = infinity;
    // The scores in (low, high). If they exceed the capacity, a random subsample at the rate
    // 2^-log2_subsampling.
    std::vector<double> inside_scores;
    int log2_subsampling = 0;
    Index skip_count = 0;  // inside scores to skip before the next one is sampled
};

// Mergeable: the summaries of disjoint sets of scores merge into the summary of their union.
class alignas(64) BracketSummary {  // aligned against false sharing
  public:
    explicit BracketSummary(Bracket bracket) : bracket(bracket) {}

    // Throws NonFiniteError on NaN.
    void add(TrialClass trial_class, const VectorView& scores);
    // Counts scores known only to be below `bracket.low` or above `min_score_at_or_above_high`.
    void add_outside(TrialClass trial_class, Index below_count, Index above_count) {
        ClassBracketSummary& summary = classes[trial_class];
        summary.score_count += below_count + above_count;
        summary.count_at_or_above_low += above_count;
        summary.count_above_low += above_count;
        summary.count_at_or_above_high += above_count;
    }
    void merge(BracketSummary other);

    Bracket bracket;
    PerClass<ClassBracketSummary> classes;

  private:
    template <class T>
    void add_as(ClassBracketSummary& summary, const VectorView& scores);
    template <class T>
    void collect_inside(ClassBracketSummary& summary, std::span<const T> scores,
                        Index inside_count);
    void halve_sample(ClassBracketSummary& summary);

    Random random_;
};

// An empty summary for one of `thread_count` threads, which divide the capacity equally.
inline BracketSummary make_partial_summary(Bracket bracket, int thread_count) {
    return BracketSummary({bracket.low, bracket.high, bracket.capacity / thread_count});
}

BracketSummary merge_summaries(std::span<BracketSummary> parts, Bracket bracket);

}  // namespace fisherkit
