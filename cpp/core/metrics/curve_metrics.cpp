#include "metrics/curve_metrics.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "metrics/roc_traversal.h"

namespace fisherkit {
namespace {

double sum_in_order(const std::vector<double>& terms) {
    return std::accumulate(terms.begin(), terms.end(), 0.0);
}

template <class T, class Term>
double sum_over_segments(const SortedScores<T>& scores, Term compute_term) {
    return sum_in_order(summarize_blocks(scores.positives.size(), [&](Range block) {
        double sum = 0;
        for_each_segment(scores, block,
                         [&](const RocSegment& segment) { sum += compute_term(segment); });
        return sum;
    }));
}

// The mean of log(1 + exp(sign * score)).
template <class T>
double compute_mean_softplus(const SortedClassScores<T>& class_scores, double sign) {
    // softplus(x) = max(x, 0) + log(1 + exp(-|x|)). Without weights, a sum of logarithms is the
    // logarithm of a product. Each factor is at most 2, so 512 of them cannot overflow.
    constexpr Index max_factor_count = 512;
    const auto sum_block = [&](Range block) {
        double sum = 0;
        for (Index first = block.first; first < block.end(); first += max_factor_count) {
            double product_minus_one = 0;
            for (Index i = first; i < std::min(first + max_factor_count, block.end()); ++i) {
                const double x = sign * class_scores.scores[i];
                const double exponential = std::exp(-std::abs(x));
                const double linear = std::max(x, 0.0);
                if (class_scores.is_weighted()) {
                    sum += class_scores.weights[i] / class_scores.get_total_weight() *
                           (linear + std::log1p(exponential));
                } else {
                    sum += linear / class_scores.get_total_weight();
                    product_minus_one += exponential + product_minus_one * exponential;
                }
            }
            sum += std::log1p(product_minus_one) / class_scores.get_total_weight();
        }
        return sum;
    };
    return sum_in_order(summarize_blocks(class_scores.size(), sum_block));
}

struct HullVertex {
    AcceptedWeights accepted;
    double threshold;
};

// One step of Andrew's monotone chain algorithm: removes the vertices that `next` makes collinear
// or counterclockwise, and appends it.
void extend_hull(std::vector<HullVertex>& hull, const HullVertex& next) {
    while (hull.size() >= 2 && compute_orientation(hull[hull.size() - 2].accepted,
                                                   hull.back().accepted, next.accepted) >= 0) {
        hull.pop_back();
    }
    hull.push_back(next);
}

// The upper convex hull of the ROC curve, computed as the hull of the hulls of its blocks.
template <class T>
std::vector<RocPoint> compute_convex_hull(const SortedScores<T>& scores) {
    const auto block_hulls = summarize_blocks(scores.positives.size(), [&](Range block) {
        std::vector<HullVertex> block_hull;
        for_each_segment(scores, block, [&](const RocSegment& segment) {
            extend_hull(block_hull, {segment.after, segment.score});
        });
        return block_hull;
    });
    std::vector<HullVertex> hull{{{0, 0}, infinity}};
    for (const auto& block_hull : block_hulls) {
        for (const HullVertex& vertex : block_hull) extend_hull(hull, vertex);
    }
    const AcceptedWeights total{scores.positives.get_total_weight(),
                                scores.negatives.get_total_weight()};
    if (hull.back().accepted.fp < total.fp) extend_hull(hull, {total, scores.negatives.scores[0]});

    std::vector<RocPoint> points;
    points.reserve(hull.size());
    for (const auto& [accepted, threshold] : hull) {
        points.push_back({accepted.tp / total.tp, accepted.fp / total.fp, threshold});
    }
    return points;
}

}  // namespace

template <class T>
double compute_auc(const SortedScores<T>& scores, double max_fpr) {
    // Each segment adds the horizontal strip between the curve and fp = max_fp.
    const double max_fp = max_fpr * scores.negatives.get_total_weight();
    const double area = sum_over_segments(scores, [&](const RocSegment& segment) {
        const double height = segment.after.tp - segment.before.tp;
        const double bottom_width = max_fp - segment.before.fp;
        const double top_width = max_fp - segment.after.fp;
        if (top_width >= 0) return height * (bottom_width + top_width) / 2;
        return bottom_width > 0
                   ? height * bottom_width * (bottom_width / (bottom_width - top_width)) / 2
                   : 0;
    });
    const double mean_tpr = std::min(1.0, area / (scores.positives.get_total_weight() * max_fp));
    if (max_fpr == 1) return mean_tpr;
    const double chance_mean_tpr = max_fpr / 2;
    return (1 + (mean_tpr - chance_mean_tpr) / (1 - chance_mean_tpr)) / 2;
}

template <class T>
double compute_average_precision(const SortedScores<T>& scores) {
    const double negative_weight_ratio =
        scores.negatives.weight_scale / scores.positives.weight_scale;
    const double sum = sum_over_segments(scores, [=](const RocSegment& segment) {
        const double precision =
            segment.after.tp / (segment.after.tp + negative_weight_ratio * segment.after.fp);
        return (segment.after.tp - segment.before.tp) * precision;
    });
    return std::min(1.0, sum / scores.positives.get_total_weight());
}

template <class T>
MetricAtThreshold find_min_cost(const SortedScores<T>& scores, double miss_cost,
                                double false_alarm_cost) {
    const double positive_weight = scores.positives.get_total_weight();
    const double negative_weight = scores.negatives.get_total_weight();
    const MetricAtThreshold reject_all{miss_cost, infinity};
    const auto block_minima = summarize_blocks(scores.positives.size(), [&](Range block) {
        MetricAtThreshold best = reject_all;
        for_each_segment(scores, block, [&](const RocSegment& segment) {
            const double cost =
                miss_cost * ((positive_weight - segment.after.tp) / positive_weight) +
                false_alarm_cost * (segment.after.fp / negative_weight);
            if (cost < best.value) best = {cost, segment.score};
        });
        return best;
    });
    return std::ranges::min(block_minima, {}, &MetricAtThreshold::value);
}

template <class T>
double compute_class_cllr(const SortedScores<T>& scores, TrialClass trial_class) {
    constexpr double half_log2e = std::numbers::log2e / 2;
    return half_log2e *
           compute_mean_softplus(scores.get_class(trial_class), trial_class == Positive ? -1 : +1);
}

template <class T>
HullMetrics compute_hull_metrics(const SortedScores<T>& scores) {
    const std::vector<RocPoint> hull = compute_convex_hull(scores);
    double cost_in_nats = 0;
    for (std::size_t i = 1; i < hull.size(); ++i) {
        // The edges of the hull are the bins of isotonic regression by pool adjacent violators
        // (PAV). The optimal monotonic calibration therefore gives the scores of an edge its slope
        // as their likelihood ratio, and min Cllr is the Cllr of those ratios.
        const double tpr_increase = hull[i].true_positive_rate - hull[i - 1].true_positive_rate;
        const double fpr_increase = hull[i].false_positive_rate - hull[i - 1].false_positive_rate;
        if (tpr_increase == 0 || fpr_increase == 0) continue;
        cost_in_nats -= tpr_increase * std::log(tpr_increase / (tpr_increase + fpr_increase)) +
                        fpr_increase * std::log(fpr_increase / (tpr_increase + fpr_increase));
    }
    const auto below = std::ranges::find_if(
        hull, [](const RocPoint& point) { return point.compute_rate_difference() < 0; });
    return {Crossing{*below, below[-1]}.interpolate_error(),
            cost_in_nats * std::numbers::log2e / 2};
}

template double compute_auc(const SortedScores<float>&, double);
template double compute_auc(const SortedScores<double>&, double);
template double compute_average_precision(const SortedScores<float>&);
template double compute_average_precision(const SortedScores<double>&);
template MetricAtThreshold find_min_cost(const SortedScores<float>&, double, double);
template MetricAtThreshold find_min_cost(const SortedScores<double>&, double, double);
template double compute_class_cllr(const SortedScores<float>&, TrialClass);
template double compute_class_cllr(const SortedScores<double>&, TrialClass);
template HullMetrics compute_hull_metrics(const SortedScores<float>&);
template HullMetrics compute_hull_metrics(const SortedScores<double>&);

}  // namespace fisherkit
