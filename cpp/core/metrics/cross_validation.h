// Accuracy by cross-validation over consecutive folds, as in LFW's protocol.
#pragma once

#include <vector>

#include "metrics/sorted_scores.h"

namespace fisherkit {

// The accuracy of each fold at the threshold that maximizes accuracy on the other folds. That
// threshold is the highest on a tie, and the midpoint of two adjacent training scores. `pooled` is
// `trials`, sorted. Throws std::invalid_argument if the rows are sorted or grouped by label.
template <class T>
std::vector<double> compute_fold_accuracies(const SortedScores<T>& pooled, const Trials& trials,
                                            Index fold_count);

}  // namespace fisherkit
