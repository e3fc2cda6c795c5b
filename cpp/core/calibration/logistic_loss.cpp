#include "calibration/logistic_loss.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <utility>

#include "arrays/exponential.h"
#include "arrays/reductions.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {

struct LogisticLoss::PassOptions {
    const LabeledScores& data;
    const std::vector<ColumnScaling>& scalings;
    std::array<double, 2> priors;
    std::array<double, 2> totals;
    const Vector& coefficients;
    const Vector& step;
    OutlierMode outlier_mode;
    bool is_unweighted;  // gives weight 1 to every trial whose weight is positive
};

namespace {

using PassOptions = LogisticLoss::PassOptions;

// The number of trials whose features fit in the L1 cache.
constexpr Index chunk_size = 256;
// The partitions depend only on the trial count, so the thread count does not change the result.
constexpr Index max_partition_count = 32;
constexpr Index min_partition_size = 16 * chunk_size;
// From this feature count, one chunk takes milliseconds, so it checks for cancellation.
constexpr Index min_cancellable_feature_count = 256;

FISHERKIT_KERNEL double compute_chunk_dot(const double* a, const double* b) {
    constexpr Index lanes = 16;
    std::array<double, lanes> sums{};
    for (Index i = 0; i < chunk_size; i += lanes) {
#pragma omp simd
        for (Index lane = 0; lane < lanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
    }
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index lane = 0; lane < lanes; ++lane) sum += sums[lane];
    return sum;
}

struct alignas(64) ChunkColumn : std::array<double, chunk_size> {};

// features[0] is the intercept term, and features[j + 1] is column j of the scores. The features
// and the weight of an excluded trial are all zero.
struct Chunk {
    explicit Chunk(Index feature_count) : features(feature_count) {}

    std::vector<ChunkColumn> features;
    ChunkColumn sign{};
    ChunkColumn weight{};
    ChunkColumn magnitude{};  // the largest absolute feature value of each trial, at least 1
};

// Copies the scores of `rows` to the features, a column at a time.
void read_scores(const MatrixView& scores, Range rows, Chunk& chunk) {
    const MatrixView columns{scores.buffer.offset_by(rows.first * scores.row_stride), scores.cols,
                             rows.size, scores.col_stride, scores.row_stride};
    for (Index j = 0; j < scores.cols; ++j) {
        copy_rows(columns, {&j, 1}, chunk.features[j + 1].data(), 0);
    }
}

FISHERKIT_KERNEL void compute_trial_weights(const PassOptions& pass, Range rows, Chunk& chunk) {
    const std::uint8_t* is_positive = pass.data.is_positive + rows.first;
    chunk.weight.fill(0);
    std::fill_n(chunk.weight.begin(), rows.size, 1.0);
    if (pass.data.weights != nullptr) {
        std::copy_n(pass.data.weights + rows.first, rows.size, chunk.weight.begin());
    }
    for (Index i = 0; i < rows.size; ++i) chunk.sign[i] = is_positive[i] != 0 ? 1 : -1;
    const auto [negative_prior, positive_prior] = pass.priors;
    const auto [negative_total, positive_total] = pass.totals;
    for (Index i = 0; i < chunk_size; ++i) {
        const bool positive = chunk.sign[i] > 0;
        const double fraction = chunk.weight[i] / (positive ? positive_total : negative_total);
        chunk.weight[i] = fraction * (positive ? positive_prior : negative_prior);
    }
    if (!pass.is_unweighted) return;
    for (double& weight : chunk.weight) weight = weight > 0 ? 1 : 0;
}

// Scales the chunk's scores in place. Returns false if one is NaN.
FISHERKIT_KERNEL bool scale_features(const PassOptions& pass, Index trial_count, Chunk& chunk) {
    Index nan_count = 0;
    chunk.magnitude.fill(1);
    for (std::size_t j = 0; j < pass.scalings.size(); ++j) {
        const ColumnScaling scaling = pass.scalings[j];
        ChunkColumn& feature = chunk.features[j + 1];
#pragma omp simd reduction(+ : nan_count)
        for (Index i = 0; i < trial_count; ++i) {
            nan_count += std::isnan(feature[i]) ? 1 : 0;
            feature[i] = feature[i] * scaling.factor - scaling.shift;
            chunk.magnitude[i] = std::max(chunk.magnitude[i], std::abs(feature[i]));
        }
    }
    return nan_count == 0;
}

// Clips outliers if the pass requests it, and zeroes the excluded trials.
FISHERKIT_KERNEL void clip_features(const PassOptions& pass, Chunk& chunk,
                                    LossDerivatives& derivatives) {
    const double limit =
        pass.outlier_mode == OutlierMode::Clipped ? clipping_limit : max_feature_magnitude;
    // The intercept term is 1 before clipping, so it equals the clip factor afterwards.
    ChunkColumn& clip_factors = chunk.features[0];
    Index infinite_count = 0;
    ChunkColumn magnitudes;
#pragma omp simd reduction(+ : infinite_count)
    for (Index i = 0; i < chunk_size; ++i) {
        const double weight = chunk.weight[i];
        const double size = weight > 0 ? chunk.magnitude[i] : 0;
        const double finite_norm = size <= max_feature_magnitude ? size : 0;
        const double factor = limit / (finite_norm > limit ? finite_norm : limit);
        infinite_count += size > max_feature_magnitude ? 1 : 0;
        magnitudes[i] = finite_norm;
        clip_factors[i] = finite_norm > 0 ? factor : 0;
        chunk.weight[i] = finite_norm > 0 ? weight : 0;
        chunk.magnitude[i] = finite_norm > 0 ? finite_norm * factor : 1;
    }
    for (ChunkColumn& feature : std::span(chunk.features).subspan(1)) {
#pragma omp simd
        for (Index i = 0; i < chunk_size; ++i) {
            const double clipped = feature[i] * clip_factors[i];
            feature[i] = clip_factors[i] > 0 ? clipped : 0;
        }
    }
    derivatives.infinite_trial_count += infinite_count;
    derivatives.max_feature =
        reduce_max(derivatives.max_feature, chunk_size, [&](Index i) { return magnitudes[i]; });
}

FISHERKIT_KERNEL void compute_margins(const Chunk& chunk, const Vector& coefficients,
                                      ChunkColumn& margins) {
    margins.fill(0);
    for (Index j = 0; j < coefficients.size(); ++j) {
        const double coefficient = coefficients[j];
        const ChunkColumn& feature = chunk.features[j];
#pragma omp simd
        for (Index i = 0; i < chunk_size; ++i) margins[i] += coefficient * feature[i];
    }
    for (Index i = 0; i < chunk_size; ++i) margins[i] *= chunk.sign[i];
}

FISHERKIT_KERNEL void measure_step(const Chunk& chunk, const ChunkColumn& margins,
                                   const Vector& step, LossDerivatives& derivatives) {
    ChunkColumn margin_changes;
    compute_margins(chunk, step, margin_changes);
    derivatives.min_margin =
        reduce_min(derivatives.min_margin, chunk_size, [&](Index i) FISHERKIT_INLINED {
            const double margin = margins[i];
            return chunk.weight[i] > 0 ? margin : infinity;
        });
    derivatives.max_margin_change =
        reduce_max(derivatives.max_margin_change, chunk_size, [&](Index i) FISHERKIT_INLINED {
            const double after = margins[i];
            const double before = after - margin_changes[i];
            // The smaller absolute margin of the two, negated if the step changes the sign.
            const double min_abs_margin =
                (std::abs(after + before) - std::abs(margin_changes[i])) / 2;
            return min_abs_margin < saturated_margin ? std::abs(margin_changes[i]) : 0;
        });
    const double decrease = reduce_max(0.0, chunk_size, [&](Index i) FISHERKIT_INLINED {
        return -margin_changes[i] / chunk.magnitude[i];
    });
    if (decrease > 0)
        derivatives.max_margin_decrease =
            std::max(derivatives.max_margin_decrease, decrease / step.lpNorm<1>());
}

FISHERKIT_KERNEL void add_derivatives(const Chunk& chunk, const ChunkColumn& margins,
                                      LossDerivatives& derivatives) {
    ChunkColumn slopes;
    ChunkColumn curvatures;
#pragma omp simd
    for (Index i = 0; i < chunk_size; ++i) {
        const double size = std::abs(margins[i]);
        const double exponential = compute_negative_exp(size);
        const double odds = size < saturated_margin ? exponential : 0;
        const double max_probability = 1 / (1 + odds);
        const double min_probability = odds * max_probability;
        slopes[i] =
            -chunk.sign[i] * chunk.weight[i] * (margins[i] > 0 ? min_probability : max_probability);
        curvatures[i] = chunk.weight[i] * min_probability * max_probability;
    }
    for (Index j = 0; j < derivatives.gradient.size(); ++j) {
        const ChunkColumn& feature = chunk.features[j];
        ChunkColumn weighted;
        for (Index i = 0; i < chunk_size; ++i) weighted[i] = curvatures[i] * feature[i];
        derivatives.gradient[j] += compute_chunk_dot(slopes.data(), feature.data());
        for (Index k = 0; k <= j; ++k) {
            derivatives.hessian(j, k) +=
                compute_chunk_dot(weighted.data(), chunk.features[k].data());
        }
        if (j >= min_cancellable_feature_count) check_cancellation();
    }
}

FISHERKIT_KERNEL bool add_chunk(const PassOptions* pass, Range rows, Chunk* chunk,
                                LossDerivatives* derivatives) {
    compute_trial_weights(*pass, rows, *chunk);
    if (!scale_features(*pass, rows.size, *chunk)) return false;
    clip_features(*pass, *chunk, *derivatives);
    ChunkColumn margins;
    compute_margins(*chunk, pass->coefficients, margins);
    measure_step(*chunk, margins, pass->step, *derivatives);
    add_derivatives(*chunk, margins, *derivatives);
    return true;
}

FISHERKIT_KERNEL std::array<double, 2> sum_class_weights(const LabeledScores* data) {
    const Index row_count = data->scores.rows;
    const auto* is_positive = data->is_positive;
    const double* weights = data->weights;
    if (weights == nullptr) {
        const Index negative_count = std::count(is_positive, is_positive + row_count, 0);
        return {static_cast<double>(negative_count),
                static_cast<double>(row_count - negative_count)};
    }
    double negatives = 0;
    double positives = 0;
#pragma omp simd reduction(+ : negatives, positives)
    for (Index row = 0; row < row_count; ++row) {
        // A product, because a branch on the label is unpredictable.
        const double positive_weight = weights[row] * std::min<int>(is_positive[row], 1);
        negatives += weights[row] - positive_weight;
        positives += positive_weight;
    }
    return {negatives, positives};
}

}  // namespace

void LossDerivatives::add(const LossDerivatives& other) {
    gradient += other.gradient;
    hessian += other.hessian;
    min_margin = std::min(min_margin, other.min_margin);
    max_margin_change = std::max(max_margin_change, other.max_margin_change);
    max_margin_decrease = std::max(max_margin_decrease, other.max_margin_decrease);
    max_feature = std::max(max_feature, other.max_feature);
    infinite_trial_count += other.infinite_trial_count;
}

LogisticLoss::LogisticLoss(const LabeledScores& data, double p_target,
                           std::vector<ColumnScaling> scalings)
    : data_(data),
      scalings_(std::move(scalings)),
      priors_{1 - p_target, p_target},
      totals_(dispatch_simd<sum_class_weights>(&data)),
      initial_pass_(0) {
    if (totals_[0] == 0 || totals_[1] == 0) {
        throw std::invalid_argument(std::string("y_true must hold two classes, but holds no ") +
                                    (totals_[0] == 0 ? "negative trial" : "positive trial") +
                                    (data.weights != nullptr ? " with a weight above zero" : ""));
    }
    const auto columns = static_cast<double>(data.scores.cols + 1);
    require_memory((max_partition_count + 4) * columns * columns * sizeof(double),
                   "the Hessian for fusing the columns of y_score");
    for (Index j = std::ssize(scalings_); j < data.scores.cols; ++j) {
        scalings_.push_back(compute_robust_scaling(data, j));
        check_cancellation();
    }
    const Vector zero = Vector::Zero(feature_count());
    initial_pass_ =
        run({data_, scalings_, priors_, totals_, zero, zero, OutlierMode::Clipped, true});
}

bool LogisticLoss::has_outliers() const { return initial_pass_.max_feature > clipping_limit; }

bool LogisticLoss::is_infinite(Index row) const {
    for (Index j = 0; j < data_.scores.cols; ++j) {
        double scratch = 0;
        const double score = *read_contiguous(data_.scores.row(row).slice({j, 1}), &scratch);
        if (scalings_[j].compute_magnitude(score) > max_feature_magnitude) {
            return data_.get_weight(row) > 0;
        }
    }
    return false;
}

LossDerivatives LogisticLoss::compute_derivatives(const Vector& coefficients, const Vector& step,
                                                  OutlierMode outlier_mode) const {
    return run({data_, scalings_, priors_, totals_, coefficients, step, outlier_mode, false});
}

LossDerivatives LogisticLoss::run(const PassOptions& pass) const {
    const Index trial_count = data_.scores.rows;
    const Index partition_count =
        std::min(max_partition_count, ceil_div(trial_count, min_partition_size));
    const int thread_count =
        choose_thread_count(estimate_scan_time(count_operations(trial_count, feature_count(), 2)));
    std::vector<LossDerivatives> partial_derivatives(partition_count, LossDerivatives(0));
    parallel_for(partition_count, thread_count, [&](Index partition, int) {
        const Range range = Range::get_partition(trial_count, partition_count, partition);
        Chunk chunk(feature_count());
        LossDerivatives derivatives(feature_count());
        for (Index first = range.first; first < range.end(); first += chunk_size) {
            const Range rows{first, std::min(chunk_size, range.end() - first)};
            read_scores(data_.scores, rows, chunk);
            if (!dispatch_simd<add_chunk>(&pass, rows, &chunk, &derivatives))
                throw NonFiniteError();
            check_cancellation();
        }
        partial_derivatives[partition] = std::move(derivatives);
    });
    for (Index partition = 1; partition < partition_count; ++partition) {
        partial_derivatives[0].add(partial_derivatives[partition]);
        check_cancellation();
    }
    return std::move(partial_derivatives[0]);
}

}  // namespace fisherkit
