#pragma once

#include <algorithm>

#include "metrics/roc_traversal.h"

namespace fisherkit {

// Merges the two classes, and calls visit(score, accepted) for each distinct score in descending
// order. `accepted` holds the weights at or above that score.
template <class T, class Visit>
void for_each_distinct_score(const SortedScores<T>& scores, Visit visit) {
    constexpr Index scores_per_cancellation_check = Index{1} << 20;
    const auto get_last = [](const SortedClassScores<T>& trials, Index end) -> double {
        return end > 0 ? trials.scores[end - 1] : -infinity;
    };
    const auto skip_ties = [](const SortedClassScores<T>& trials, Index end, double score) {
        if (end > 1 && trials.scores[end - 2] == score) return trials.find_lower_bound(score);
        return end - Index{end > 0 && trials.scores[end - 1] == score};
    };
    Index positive_end = scores.positives.size();
    Index negative_end = scores.negatives.size();
    for (Index visit_count = 1; positive_end + negative_end > 0; ++visit_count) {
        const double score = std::max(get_last(scores.positives, positive_end),
                                      get_last(scores.negatives, negative_end));
        positive_end = skip_ties(scores.positives, positive_end, score);
        negative_end = skip_ties(scores.negatives, negative_end, score);
        visit(score, AcceptedWeights{scores.positives.get_accepted_weight(positive_end),
                                     scores.negatives.get_accepted_weight(negative_end)});
        if (visit_count % scores_per_cancellation_check == 0) check_cancellation();
    }
}

}  // namespace fisherkit
