// The stratified bootstrap and the cluster bootstrap, on sorted scores.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "metrics/sorted_scores.h"

namespace fisherkit {

enum class ResamplingMode : std::uint8_t {
    // Adds pseudo-observations at the extreme scores, for errors that the sample does not contain.
    WithPseudoObservations,
    // Draws from the sample only. Systems with the same groups and seed draw the same trials.
    Standard,
    // Draws the trials that another system draws in Standard mode. `group_ids` must be the result
    // of `compute_sorted_indices` for that system.
    Paired,
};

struct ResamplingOptions {
    ResamplingMode mode;
    double draw_fraction;           // the number of draws over the number of trials or groups
    PerClass<Index> cluster_sizes;  // with groups, the number of trials in one pseudo-observation
};

// One resample per seed: of whole groups or, without groups, of each class separately. A score
// keeps its weight. Repeating sorted scores keeps them sorted, so a resample takes linear time.
template <class T>
std::vector<SortedScores<T>> draw_resamples(const SortedScores<T>& scores,
                                            std::span<const std::uint64_t> seeds,
                                            const ResamplingOptions& options);

// The trials of a condition that has only one class.
template <class T>
struct OneClassCondition {
    const SortedClassScores<T>* trials;  // with the group IDs of the pooled scores
    Index cluster_size;
};

// Resamples conditions that are all evaluated against `shared_class` of `pooled`, with
// pseudo-observations. That class is drawn once per seed and binned for each condition, so the time
// is not the product of its size and the number of conditions. The result lists the conditions of
// each seed in turn, and no condition's resample depends on the other conditions.
template <class T>
std::vector<SortedScores<T>> draw_condition_resamples(
    const SortedScores<T>& pooled, TrialClass shared_class, Index shared_cluster_size,
    std::span<const OneClassCondition<T>> conditions, std::span<const std::uint64_t> seeds,
    double draw_fraction);

// The index of each trial among the sorted scores of its class. Ties are ordered by weight and then
// by `other_scores`, so that paired resamples do not depend on the order of the rows.
Buffer<ClassId> compute_sorted_indices(const Trials& trials, const VectorView& other_scores);

}  // namespace fisherkit
