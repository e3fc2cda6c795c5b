// Metrics of the whole ROC curve. Both classes must be nonempty.
#pragma once

#include "metrics/sorted_scores.h"

namespace fisherkit {

// The trapezoidal area A under the curve. For max_fpr = m < 1, McClish's standardized partial area,
// (1 + (A / m - m / 2) / (1 - m / 2)) / 2.
template <class T>
double compute_auc(const SortedScores<T>& scores, double max_fpr);

// The sum over the distinct positive scores of precision times the increase in recall.
template <class T>
double compute_average_precision(const SortedScores<T>& scores);

// The minimum of miss_cost * fnr + false_alarm_cost * fpr, and the highest threshold that attains
// it.
template <class T>
MetricAtThreshold find_min_cost(const SortedScores<T>& scores, double miss_cost,
                                double false_alarm_cost);

// One class's term of the log-likelihood-ratio cost Cllr: half the mean of log2(1 + exp(-s)) over
// the positives, or half that of log2(1 + exp(s)) over the negatives.
template <class T>
double compute_class_cllr(const SortedScores<T>& scores, TrialClass trial_class);

// Metrics of the ROC convex hull (ROCCH).
struct HullMetrics {
    MetricAtThreshold equal_error;
    double min_cllr;
};

template <class T>
HullMetrics compute_hull_metrics(const SortedScores<T>& scores);

}  // namespace fisherkit
