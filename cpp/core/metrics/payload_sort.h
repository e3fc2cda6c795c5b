#pragma once

#include "metrics/sorted_scores.h"

namespace fisherkit {

// Sorts `rows` by score, then group IDs, then weight. The scores must not be NaN or -0.0.
template <class T>
void sort_scores_with_payload(SortedClassScores<T>& trials, Range rows);

}  // namespace fisherkit
