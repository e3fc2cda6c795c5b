#include "metrics/precision_recall.h"

#include <algorithm>
#include <cmath>

#include "metrics/distinct_scores.h"

namespace fisherkit {
namespace {

struct PrecisionRecallPoint {
    double precision;
    double recall;
    double threshold;
    double arc_length;  // from the first point, in the L1 norm
    Index index;
};

template <class T, class Visit>
void for_each_precision_recall_point(const SortedScores<T>& scores, Visit visit) {
    const double negative_weight_ratio =
        scores.negatives.weight_scale / scores.positives.weight_scale;
    const double positive_weight = scores.positives.get_total_weight();
    PrecisionRecallPoint point{.index = -1};
    for_each_distinct_score(scores, [&](double score, AcceptedWeights accepted) {
        const double precision =
            accepted.tp > 0 ? accepted.tp / (accepted.tp + negative_weight_ratio * accepted.fp) : 0;
        const double recall = accepted.tp / positive_weight;
        const double step =
            point.index < 0 ? 0 : std::abs(precision - point.precision) + (recall - point.recall);
        point = {precision, recall, score, point.arc_length + step, point.index + 1};
        visit(point);
    });
}

}  // namespace

template <class T>
Buffer<double> compute_precision_recall_curve(const SortedScores<T>& scores, Index max_points) {
    constexpr Index field_count = 3;
    PrecisionRecallPoint last{};
    for_each_precision_recall_point(scores,
                                    [&](const PrecisionRecallPoint& point) { last = point; });
    const Index capacity = std::min(last.index + 1, max_points);
    require_memory(static_cast<double>(capacity) * field_count * sizeof(double),
                   "a precision-recall curve with this many points");
    Buffer<double> curve(capacity * field_count);

    // The downsampled curve has the first point at or after each multiple of `spacing`.
    const bool is_downsampled = last.index >= max_points;
    const double spacing = last.arc_length / static_cast<double>(max_points - 1);
    double next_arc_length = 0;
    Index point_count = 0;
    for_each_precision_recall_point(scores, [&](const PrecisionRecallPoint& point) {
        if (is_downsampled && point.index < last.index) {
            if (point.arc_length < next_arc_length || point_count == capacity - 1) return;
            next_arc_length =
                spacing > 0 ? (std::floor(point.arc_length / spacing) + 1) * spacing : infinity;
        }
        double* row = curve.data() + field_count * point_count++;
        row[0] = point.precision;
        row[1] = point.recall;
        row[2] = point.threshold;
    });
    curve.resize(point_count * field_count);
    return curve;
}

template Buffer<double> compute_precision_recall_curve(const SortedScores<float>&, Index);
template Buffer<double> compute_precision_recall_curve(const SortedScores<double>&, Index);

}  // namespace fisherkit
