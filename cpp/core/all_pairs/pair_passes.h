// The interface between the all-pairs algorithms and the pairs.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "metrics/bracket_summary.h"
#include "metrics/sorted_scores.h"

namespace fisherkit {

// A pair in the caller's row indices. Within one set, index < test_index.
struct ScoredPair {
    double score;
    Index index;
    Index test_index;
};

// Selects the `limit` worst pairs of a class among those that `threshold` misclassifies: negatives
// that score at least the threshold, or positives that score less.
struct ErrorQuery {
    TrialClass trial_class;
    double threshold;
    Index limit;
};

// Streaming passes over the scores of a set of pairs. Each result is mergeable: the results for
// disjoint subsets of the pairs determine that of their union. LocalPasses scans one PairSet, and
// the Dask scheduler merges the results of one LocalPasses per pair of row blocks.
class PairPasses {
  public:
    PairPasses() = default;
    PairPasses(const PairPasses&) = delete;
    PairPasses& operator=(const PairPasses&) = delete;
    virtual ~PairPasses() = default;

    [[nodiscard]] virtual PerClass<Index> get_pair_counts() const = 0;

    // A stratified sample of about the given size from each class. If a size is the pair count, the
    // sample is the whole class.
    virtual PerClass<std::vector<double>> sample_scores(PerClass<Index> sample_sizes) = 0;

    // One summary per bracket, of `only_class` or of both classes.
    virtual std::vector<BracketSummary> summarize_brackets(std::optional<TrialClass> only_class,
                                                           std::span<const Bracket> brackets) = 0;

    // The result has an entry for each threshold that a score equals, and one for each nonempty
    // open interval between thresholds, at its minimum score. Rates are therefore exact at the
    // thresholds, which must be finite and ascending.
    virtual SortedClassScores<double> compute_histogram(TrialClass trial_class,
                                                        std::span<const double> thresholds) = 0;

    // In unspecified order.
    virtual Buffer<double> collect_positive_scores() = 0;

    // In unspecified order. Ties at the limit go by index, and then by test index.
    virtual std::vector<ScoredPair> collect_errors(const ErrorQuery& query) = 0;
};

}  // namespace fisherkit
