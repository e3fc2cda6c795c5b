#pragma once

#include "metrics/sorted_scores.h"

namespace fisherkit {

// Rows of (precision, recall, threshold): one per distinct score, highest first. If there are more
// than `max_points` (at least 2), returns the first, the last, and a subset of the others that is
// evenly spaced by arc length.
template <class T>
Buffer<double> compute_precision_recall_curve(const SortedScores<T>& scores, Index max_points);

}  // namespace fisherkit
