#pragma once

#include "metrics/sorted_scores.h"

namespace fisherkit {

// Writes one point per score, highest threshold first. Tied scores repeat their point.
template <class T>
void write_full_curve(const SortedScores<T>& scores, RocPoint* out);

// The vertices of the ROC curve, from (0, 0) to (1, 1). If there are more than `max_points` (at
// least 2), returns a subset that is about evenly spaced on a DET plot.
template <class T>
Buffer<RocPoint> compute_roc_vertices(const SortedScores<T>& scores, Index max_points);

}  // namespace fisherkit
