// dlib's equal error rate, by threshold selection.
#pragma once

#include "metrics/threshold_selection.h"

namespace fisherkit {

// dlib's EER. If a class is empty, the threshold separates the other class from it; a threshold
// above the negatives stays above them when it is rounded to `negative_type`.
MetricAtThreshold select_equal_error(PerClass<Index> score_counts,
                                     PerClass<std::vector<double>> sample, DataType negative_type,
                                     const std::function<BracketSummary(Bracket)>& scan);

// `select_equal_error` on arrays in memory. Throws NonFiniteError on NaN.
MetricAtThreshold compute_equal_error_rate(const PerClass<VectorView>& scores);

}  // namespace fisherkit
