// The equal error rates of Kaldi's compute-eer and of the ASVspoof scripts. Both reject the sorted
// trials one at a time, so they can stop inside a run of tied scores. A weighted trial is one step.
#pragma once

#include "metrics/sorted_scores.h"

namespace fisherkit {

struct RankEqualError {
    MetricAtThreshold metric;         // the threshold is the lowest score that is not rejected
    PerClass<Index> rejected_counts;  // in trials
};

// The FNR at the first positive for which the fraction of positives before it is at least the FPR
// at its score, or else at the last positive.
template <class T>
RankEqualError find_kaldi_equal_error(const SortedClassScores<T>& positives,
                                      const SortedClassScores<T>& negatives);

// (fnr + fpr) / 2 after the fewest rejections that minimize |fnr - fpr|. Among tied scores, the
// positives are rejected first.
template <class T>
RankEqualError find_asvspoof_equal_error(const SortedClassScores<T>& positives,
                                         const SortedClassScores<T>& negatives);

}  // namespace fisherkit
