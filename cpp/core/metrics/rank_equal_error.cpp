#include "metrics/rank_equal_error.h"

#include <algorithm>

#include "metrics/roc_traversal.h"

namespace fisherkit {
namespace {

// Indexes the trials of a class by rank. A bin whose weight is a trial count has that many ranks,
// and any other entry has one.
template <class T>
class RankedTrials {
  public:
    explicit RankedTrials(const SortedClassScores<T>& trials)
        : trials_(trials), has_counts_(trials.is_binned && trials.binned_trial_count == 0) {}

    [[nodiscard]] Index size() const {
        return has_counts_ ? trials_.count_trials() : trials_.size();
    }
    [[nodiscard]] double get_total_weight() const { return trials_.get_total_weight(); }
    [[nodiscard]] double get_accepted_weight(Index rank) const {
        return has_counts_ ? static_cast<double>(size() - rank) : trials_.get_accepted_weight(rank);
    }
    [[nodiscard]] double get_rejected_weight(Index rank) const {
        return get_total_weight() - get_accepted_weight(rank);
    }

    // Returns infinity for `rank == size()`.
    [[nodiscard]] double find_score(Index rank) const {
        if (rank == size()) return infinity;
        if (!has_counts_) return trials_.scores[rank];
        return trials_.scores[find_partition_point(
            trials_.size(), [&](Index index) { return get_first_rank(index + 1) > rank; })];
    }
    [[nodiscard]] Index count_below(double score) const {
        return get_first_rank(trials_.find_lower_bound(score));
    }
    [[nodiscard]] Index count_at_or_below(double score) const {
        return get_first_rank(trials_.find_upper_bound(score));
    }

  private:
    [[nodiscard]] Index get_first_rank(Index index) const {
        return has_counts_ ? size() - static_cast<Index>(trials_.get_accepted_weight(index))
                           : index;
    }

    const SortedClassScores<T>& trials_;
    bool has_counts_;
};

}  // namespace

template <class T>
RankEqualError find_kaldi_equal_error(const SortedClassScores<T>& positives,
                                      const SortedClassScores<T>& negatives) {
    const RankedTrials<T> ranked_positives(positives);
    const RankedTrials<T> ranked_negatives(negatives);
    // Kaldi tests negatives[N - 1 - floor(N * t / P)] < positives[t]. If c negatives are at or
    // above positives[t], that is N * t >= c * P, which is monotonic in t.
    const Index rank = find_partition_point(ranked_positives.size() - 1, [&](Index candidate) {
        const Index below_count =
            ranked_negatives.count_below(ranked_positives.find_score(candidate));
        return negatives.get_total_weight() * ranked_positives.get_rejected_weight(candidate) >=
               ranked_negatives.get_accepted_weight(below_count) * positives.get_total_weight();
    });
    const double threshold = ranked_positives.find_score(rank);
    return {{ranked_positives.get_rejected_weight(rank) / positives.get_total_weight(), threshold},
            {ranked_negatives.count_below(threshold), rank}};
}

template <class T>
RankEqualError find_asvspoof_equal_error(const SortedClassScores<T>& positives,
                                         const SortedClassScores<T>& negatives) {
    using RejectedCounts = PerClass<Index>;
    const PerClass<RankedTrials<T>> ranked{RankedTrials<T>(negatives), RankedTrials<T>(positives)};
    const auto compute_fnr_at = [&](RejectedCounts counts) {
        return ranked[Positive].get_rejected_weight(counts[Positive]) /
               positives.get_total_weight();
    };
    const auto compute_fpr_at = [&](RejectedCounts counts) {
        return ranked[Negative].get_accepted_weight(counts[Negative]) /
               negatives.get_total_weight();
    };
    const auto compute_difference = [&](RejectedCounts counts) {
        return compute_fnr_at(counts) - compute_fpr_at(counts);
    };
    const auto reject_through = [&](TrialClass trial_class, Index rank) {
        const double score = ranked[trial_class].find_score(rank);
        return trial_class == Positive
                   ? RejectedCounts{ranked[Negative].count_below(score), rank + 1}
                   : RejectedCounts{rank + 1, ranked[Positive].count_at_or_below(score)};
    };

    // Find the rejection that makes fnr - fpr nonnegative: the earlier of the two classes' first.
    RejectedCounts before{};
    RejectedCounts after{ranked[Negative].size(), ranked[Positive].size()};
    for (const TrialClass trial_class : trial_classes) {
        const Index rank = find_partition_point(ranked[trial_class].size(), [&](Index candidate) {
            return compute_difference(reject_through(trial_class, candidate)) >= 0;
        });
        if (rank == ranked[trial_class].size()) continue;
        if (const RejectedCounts counts = reject_through(trial_class, rank); counts <= after) {
            before = after = counts;
            --before[trial_class];
        }
    }
    const RejectedCounts best =
        -compute_difference(before) <= compute_difference(after) ? before : after;
    return {{(compute_fnr_at(best) + compute_fpr_at(best)) / 2,
             std::min(ranked[Negative].find_score(best[Negative]),
                      ranked[Positive].find_score(best[Positive]))},
            best};
}

template RankEqualError find_kaldi_equal_error(const SortedClassScores<float>&,
                                               const SortedClassScores<float>&);
template RankEqualError find_kaldi_equal_error(const SortedClassScores<double>&,
                                               const SortedClassScores<double>&);
template RankEqualError find_asvspoof_equal_error(const SortedClassScores<float>&,
                                                  const SortedClassScores<float>&);
template RankEqualError find_asvspoof_equal_error(const SortedClassScores<double>&,
                                                  const SortedClassScores<double>&);

}  // namespace fisherkit
