// The independent sampling units of a bootstrap: groups or, without groups, trials.
#pragma once

#include <span>
#include <vector>

#include "metrics/sorted_scores.h"

namespace fisherkit {

// A trial with two groups belongs to the one with more weight in the class (a greedy vertex cover),
// so 2 enrolled speakers against 1,000 test speakers are 2 units.
struct SamplingUnits {
    Index count;
    double effective_count;  // Kish's effective sample size: sum(w)^2 / sum(w^2) over the units
    Index cluster_size = 1;  // the expected number of trials in one occurrence of a rare error
};

template <class T>
SamplingUnits compute_sampling_units(const SortedScores<T>& scores, TrialClass trial_class);

// The number of rows of each group, in a comparison of all pairs. The negatives are the pairs of
// rows in different groups.
struct GroupSizes {
    std::vector<Index> sizes;
    std::vector<Index> test_sizes;  // equal to `sizes` if there is one set
    bool has_test_set;

    // The number of negatives if each group is repeated `repeat_counts` times. Two copies of one
    // group form no negatives.
    [[nodiscard]] Index count_negatives(std::span<const std::uint8_t> repeat_counts) const;
};

// The sampling units of all negatives, of which only the highest are in `top_negatives`. The counts
// are those of `compute_sampling_units`. The cluster size is estimated from the upper tail alone.
SamplingUnits estimate_negative_units(const SortedClassScores<double>& top_negatives,
                                      const GroupSizes& groups);

}  // namespace fisherkit
