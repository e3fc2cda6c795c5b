#include "calibration/column_scaling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <vector>

#include "linalg/tolerances.h"

namespace fisherkit {
namespace {

// Enough for quartiles.
constexpr Index sample_size = 512;

// The sorted distinct finite scores of an evenly spaced sample of the trials with positive weight.
// If the sample is constant, the whole column is searched.
std::vector<double> sample_distinct_scores(const LabeledScores& data, Index column) {
    const Index trial_count = data.scores.rows;
    const MatrixView scores = data.scores.slice_columns({column, 1});
    std::vector<double> sample;
    const auto add_score = [&](Index row, double score) {
        if (data.get_weight(row) > 0 && std::isfinite(score) &&
            (sample.empty() || score != sample.back())) {
            sample.push_back(score);
        }
    };
    std::array<double, sample_size> chunk;
    for (Index row = 0; row < trial_count; row += 1 + trial_count / sample_size) {
        add_score(row, *read_contiguous(scores.row(row), chunk.data()));
    }
    if (sample.size() < 2) {
        for (Index first = 0; first < trial_count && std::ssize(sample) < sample_size;
             first += sample_size) {
            const Range rows{first, std::min(sample_size, trial_count - first)};
            copy_rows(scores, rows, chunk.data(), 1);
            for (Index i = 0; i < rows.size; ++i) add_score(first + i, chunk[i]);
        }
    }
    std::ranges::sort(sample);
    sample.erase(std::ranges::unique(sample).begin(), sample.end());
    return sample;
}

}  // namespace

double get_input_epsilon(const MatrixView& scores) {
    switch (scores.buffer.data_type) {
        case DataType::Float16:
            return 2 * float16_unit_roundoff;
        case DataType::Float32:
            return 2 * float32_unit_roundoff;
        case DataType::Float64:
        case DataType::LongDouble:
            return std::numeric_limits<double>::epsilon();
        default:
            return 0;
    }
}

ColumnScaling compute_robust_scaling(const LabeledScores& data, Index column) {
    std::vector<double> distinct = sample_distinct_scores(data, column);
    if (distinct.empty()) return {1, 0};
    const double center = distinct[distinct.size() / 2];
    if (distinct.size() == 1) return {1, center};
    const double precision = get_input_epsilon(data.scores);
    for (double& score : distinct) score = std::abs(score / 2 - center / 2);  // cannot overflow
    std::ranges::sort(distinct);
    const auto get_quartile = [&](std::size_t index) {
        return distinct[std::max<std::size_t>(1, (distinct.size() - 1) * index / 4)];
    };
    // The third quartile of the deviations is 1.7 times their median for Gaussian scores. The cap
    // applies if over a quarter of the scores are outliers.
    const double robust_scale = std::min(get_quartile(3), 2 * get_quartile(2));
    // Scaling by a power of two is exact.
    constexpr int max_exponent = 1022;
    const int exponent = std::clamp(std::ilogb(robust_scale), -max_exponent, max_exponent - 1) + 1;
    const double factor = std::ldexp(1.0, -exponent);
    return {factor, center * factor,
            std::min(precision * std::max(std::abs(center * factor), 1.0), max_feature_rounding)};
}

}  // namespace fisherkit
