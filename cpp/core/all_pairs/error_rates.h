// Verification metrics over all pairs. Each result, including its threshold, equals that of the
// same scores in a SortedScores.
#pragma once

#include "all_pairs/pair_passes.h"
#include "metrics/operating_points.h"

namespace fisherkit {

// All positive scores, and a histogram of the negative scores with the positives as bin edges.
// These determine every vertex of the ROC curve.
SortedScores<double> compute_binned_scores(PairPasses& passes);

// Both classes, binned at the two thresholds adjacent to the EER. Only the EER is valid on them.
// Kaldi's EER also needs the next positive score, which `has_exact_positives` finds in another
// pass.
SortedScores<double> compute_scores_near_equal_error(PairPasses& passes, bool has_exact_positives);

std::vector<OperatingPoint> find_points_at_thresholds(PairPasses& passes,
                                                      std::span<const double> thresholds);

// The rates share their passes. Each rate adds to the time and memory of a pass. If no pair is
// positive, the point at an FPR is at the lowest score that satisfies it, and TPR and FNR are NaN.
std::vector<OperatingPoint> find_points_at_fprs(PairPasses& passes,
                                                std::span<const double> max_fprs);
std::vector<OperatingPoint> find_points_at_fnrs(PairPasses& passes,
                                                std::span<const double> max_fnrs);

}  // namespace fisherkit
