// A condition with one class, such as an attack, is evaluated against all trials of the other
// class.
#pragma once

#include <span>

#include "metrics/sorted_scores.h"

namespace fisherkit {

// Returns a copy of `condition` in which an empty class is replaced by that class of `pooled`.
template <class T>
SortedScores<T> add_missing_class(const SortedScores<T>& condition, const SortedScores<T>& pooled);

// The same in place, at a cost proportional to the sizes of `conditions`. The added class is
// binned, which preserves the ROC vertices and every equal error rate, but not Cllr, and does not
// allow resampling.
template <class T>
void add_missing_class_binned(std::span<SortedScores<T>> conditions, const SortedScores<T>& pooled);

}  // namespace fisherkit
