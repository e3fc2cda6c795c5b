// The cluster bootstrap of the TPR at an FPR over all pairs, from the positives and the highest
// negatives alone.
//
// A resample repeats each pair by the draw counts of its identities. Its number of negatives
// follows from the identities' sizes, so its threshold depends only on the negatives above it. The
// draws are those of `draw_resamples` with pseudo-observations and two columns of groups.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "metrics/resample.h"
#include "metrics/sampling_units.h"

namespace fisherkit {

class PairBootstrap {
  public:
    // `scores` has all positives and at least one of the highest negatives, with two columns of
    // groups. The groups are the identities, and `groups` has their sizes.
    PairBootstrap(SortedScores<double> scores, GroupSizes groups);

    [[nodiscard]] SamplingUnits compute_units(TrialClass trial_class) const;

    // These return NaN for a threshold that is below the stored negatives.
    [[nodiscard]] double compute_tpr(double max_fpr) const;
    // Returns one TPR per seed. The mode of `options` is ignored.
    [[nodiscard]] std::vector<double> resample_tprs(double max_fpr,
                                                    std::span<const std::uint64_t> seeds,
                                                    const ResamplingOptions& options) const;

  private:
    friend class ResampleBatch;

    SortedScores<double> scores_;
    GroupSizes groups_;
    std::vector<Index> positive_counts_;  // per identity
    Index negative_count_;                // including those that are not stored
};

}  // namespace fisherkit
