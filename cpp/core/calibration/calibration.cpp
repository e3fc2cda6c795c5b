#include "calibration/calibration.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>
#include <vector>

#include "calibration/collinearity.h"
#include "calibration/newton.h"
#include "calibration/sentinels.h"
#include "linalg/tolerances.h"
#include "system/compensated_sum.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Outliers distort a fit if they raise the other trials' loss by this fraction, both of that loss
// and of its improvement on the prior.
constexpr double max_loss_increase = 0.01;
// The increase must also exceed sampling noise: this many times the prior's entropy, divided by
// the size of the smaller class. For balanced classes, that is a deviance of 5.5.
constexpr double min_significant_increase = 2;

// Adds a * b without rounding the product: FMA recovers its rounding error exactly.
void add_product(CompensatedSum& sum, double a, double b) {
    const double product = a * b;
    sum += product;
    sum += std::fma(a, b, -product);
}

Calibration unscale_coefficients(const Vector& coefficients,
                                 const std::vector<ColumnScaling>& scalings) {
    Calibration calibration{Vector(std::ssize(scalings)), 0};
    CompensatedSum offset;
    offset += coefficients[0];
    for (Index j = 0; j < std::ssize(scalings); ++j) {
        calibration.weights[j] = coefficients[j + 1] * scalings[j].factor;
        add_product(offset, -coefficients[j + 1], scalings[j].shift);
    }
    calibration.offset = offset.value();
    if (!calibration.weights.allFinite()) {
        throw std::invalid_argument(
            "the values in y_score are too small for float64, so the calibration weights overflow: "
            "rescale y_score");
    }
    return calibration;
}

double compute_compensated_ratio(const Calibration& calibration, const double* scores) {
    CompensatedSum ratio;
    ratio += calibration.offset;
    for (Index j = 0; j < calibration.weights.size(); ++j) {
        if (calibration.weights[j] != 0) add_product(ratio, calibration.weights[j], scores[j]);
    }
    return ratio.value();
}

// A weight of zero cancels an infinite score, but not NaN.
double compute_ratio(const Calibration& calibration, const double* scores) {
    double ratio = calibration.offset;
    double magnitude = 0;
    for (Index j = 0; j < calibration.weights.size(); ++j) {
        const double weight = calibration.weights[j];
        if (weight == 0 && std::isinf(scores[j])) continue;
        ratio += weight * scores[j];
        magnitude += std::abs(weight * scores[j]);
    }
    const bool cancels =
        magnitude > max_term_to_sum_ratio && magnitude > max_term_to_sum_ratio * std::abs(ratio);
    return cancels ? compute_compensated_ratio(calibration, scores) : ratio;
}

void check_infinite_trials(const LogisticLoss& loss, const LabeledScores& data,
                           const Calibration& calibration) {
    Vector scratch(data.scores.cols);
    for (Index row = 0; row < data.scores.rows; ++row) {
        if (!loss.is_infinite(row)) continue;
        const double ratio =
            compute_ratio(calibration, read_contiguous(data.scores.row(row), scratch.data()));
        if ((data.is_positive[row] != 0 ? ratio : -ratio) > saturated_margin) continue;
        throw std::invalid_argument(
            "y_score is infinite or nearly so at index " + std::to_string(row) +
            ", but the weights fitted to the other trials misclassify that trial, so its loss is "
            "infinite. Clip the scores, or drop that trial");
    }
}

Calibration fit_calibration(const LogisticLoss& loss, const LabeledScores& data, double p_target) {
    const std::vector<Index> independent = find_independent_features(loss.gram(), loss.scalings());
    const auto basis = orthogonalize_features(loss, data, independent);
    if (!basis)
        return unscale_coefficients(fit_features(loss, independent, p_target), loss.scalings());

    const MatrixView features =
        MatrixView::from_pointer(basis->features.data(), data.scores.rows, data.scores.cols);
    const LogisticLoss orthogonal({features, data.is_positive, data.weights}, p_target,
                                  basis->scalings);
    const Vector coefficients = fit_features(
        orthogonal, find_independent_features(orthogonal.gram(), orthogonal.scalings()), p_target);
    return unscale_coefficients(basis->to_original_basis(coefficients), loss.scalings());
}

// The loss of `calibrate`, split into the sentinel candidates and the other trials, the inliers.
class SentinelAnalysis {
  public:
    SentinelAnalysis(const LogisticLoss& loss, const LabeledScores& data, double p_target)
        : loss_(loss),
          data_(data),
          p_target_(p_target),
          candidates_(find_sentinel_candidates(loss, data)) {}

    // Throws if the candidates distort `calibration`, the fit to all trials.
    void validate(const Calibration& calibration) const {
        if (!has_influence(calibration)) return;
        const Inliers inliers = select_inliers();
        if (inliers.min_class_size == 0) return;  // the candidates are one class
        const Calibration reference = fit_inliers(inliers, calibration);
        const double reference_loss = compute_loss(reference, inliers);
        const double increase = compute_loss(calibration, inliers) - reference_loss;
        const auto [negative_mass, positive_mass] = inliers.masses;
        const double entropy = negative_mass * std::log1p(positive_mass / negative_mass) +
                               positive_mass * std::log1p(negative_mass / positive_mass);
        if (increase > max_loss_increase * std::min(reference_loss, entropy - reference_loss) &&
            increase * static_cast<double>(inliers.min_class_size) >
                min_significant_increase * entropy) {
            throw_error(reference);
        }
    }

    // For candidates in several columns, which make the Hessian of all trials singular. The fit to
    // the inliers is the solution if the candidates have no influence on it.
    [[nodiscard]] Calibration fit_without_candidates() const {
        if (candidates_.empty()) throw CalibrationConvergenceError();
        const Inliers inliers = select_inliers();
        if (inliers.min_class_size == 0) throw CalibrationConvergenceError();
        Calibration reference = fit_inliers(inliers, {Vector::Zero(data_.scores.cols), 0});
        if (has_influence(reference)) throw_error(reference);
        return reference;
    }

  private:
    struct Inliers {
        std::vector<double> weights;     // each trial's weight in the loss, or 0 for a candidate
        std::array<double, 2> masses{};  // their sums, negatives first
        Index min_class_size = 0;
    };

    [[nodiscard]] Inliers select_inliers() const {
        require_memory(count_operations(data_.scores.rows, 1, sizeof(double)),
                       "calibrating scores with outliers");
        Inliers inliers{std::vector<double>(data_.scores.rows)};
        std::array<Index, 2> counts{};
        auto candidate = candidates_.begin();
        visit_rows([&](Index row) {
            if (candidate != candidates_.end() && candidate->row == row) {
                ++candidate;
                return;
            }
            const bool is_positive = data_.is_positive[row] != 0;
            inliers.weights[row] = loss_.get_loss_weight(row);
            inliers.masses[Index{is_positive}] += inliers.weights[row];
            counts[Index{is_positive}] += Index{inliers.weights[row] > 0};
        });
        inliers.min_class_size = std::ranges::min(counts);
        return inliers;
    }

    // Minimizes the inliers' part of the loss. If that has no minimum, the candidates alone
    // determine the weights, and `fallback` selects the one to name.
    [[nodiscard]] Calibration fit_inliers(const Inliers& inliers,
                                          const Calibration& fallback) const {
        const double prior = std::min(inliers.masses[1] / (inliers.masses[0] + inliers.masses[1]),
                                      std::nextafter(1.0, 0.0));
        const LabeledScores data{data_.scores, data_.is_positive, inliers.weights.data()};
        try {
            Calibration calibration = fit_calibration(LogisticLoss(data, prior), data, prior);
            calibration.offset += compute_log_odds(prior) - compute_log_odds(p_target_);
            return calibration;
        } catch (const std::invalid_argument&) {
            throw_error(fallback);
        }
    }

    [[nodiscard]] double compute_margin(const Calibration& calibration, Index row,
                                        Vector& scratch) const {
        const double log_odds =
            compute_ratio(calibration, read_contiguous(data_.scores.row(row), scratch.data())) +
            log_odds_;
        return data_.is_positive[row] != 0 ? log_odds : -log_odds;
    }

    [[nodiscard]] double compute_loss(const Calibration& calibration,
                                      const Inliers& inliers) const {
        Vector scratch(data_.scores.cols);
        double total = 0;
        visit_rows([&](Index row) {
            if (inliers.weights[row] == 0) return;
            if (loss_.has_infinite_trials() && loss_.is_infinite(row)) return;
            const double margin = compute_margin(calibration, row, scratch);
            total += inliers.weights[row] *
                     (std::max(-margin, 0.0) + std::log1p(std::exp(-std::abs(margin))));
        });
        return total;
    }

    // The size of the candidate's term in the gradient of the loss.
    [[nodiscard]] double compute_gradient(const Calibration& calibration,
                                          const SentinelCandidate& candidate,
                                          Vector& scratch) const {
        return loss_.get_loss_weight(candidate.row) * candidate.size /
               (1 + std::exp(compute_margin(calibration, candidate.row, scratch)));
    }

    [[nodiscard]] bool has_influence(const Calibration& calibration) const {
        if (candidates_.empty()) return false;
        Vector scratch(data_.scores.cols);
        double gradient = 0;
        for (const SentinelCandidate& candidate : candidates_) {
            gradient += compute_gradient(calibration, candidate, scratch);
        }
        return gradient > negligible_gradient * std::min(p_target_, 1 - p_target_);
    }

    // Names the candidate with the largest gradient at `calibration`.
    [[noreturn]] void throw_error(const Calibration& calibration) const {
        Vector scratch(data_.scores.cols);
        const SentinelCandidate sentinel =
            std::ranges::max(candidates_, {}, [&](const SentinelCandidate& candidate) {
                return compute_gradient(calibration, candidate, scratch);
            });
        throw_sentinel_error(sentinel, std::ssize(candidates_), data_.scores.cols);
    }

    void visit_rows(auto visit) const {
        parallel_for_blocks(data_.scores.rows, ceil_div(1 << 16, data_.scores.cols), 1,
                            [&](Range rows, int) {
                                for (Index row = rows.first; row < rows.end(); ++row) visit(row);
                            });
    }

    const LogisticLoss& loss_;
    const LabeledScores& data_;
    double p_target_;
    std::vector<SentinelCandidate> candidates_;
    double log_odds_ = compute_log_odds(p_target_);
};

// Throws if float64 cannot represent the offset, or a column of 64-bit integers, accurately enough.
void validate_precision(const Calibration& calibration, const LogisticLoss& loss,
                        const MatrixView& scores) {
    constexpr double unit_roundoff = std::numeric_limits<double>::epsilon() / 2;
    const bool is_integer = get_input_epsilon(scores) == 0;
    for (Index j = 0; j < scores.cols; ++j) {
        const double center = loss.scalings()[j].shift / loss.scalings()[j].factor;
        const double rounding_error = unit_roundoff * std::abs(center);
        const double weight = std::abs(calibration.weights[j]);
        const bool is_rounded = is_integer && rounding_error >= 1;
        const bool is_inaccurate = weight * rounding_error > max_log_likelihood_ratio_error;
        if ((is_rounded && (weight == 0 || is_inaccurate)) ||
            (is_inaccurate &&
             unit_roundoff * std::abs(calibration.offset) > max_log_likelihood_ratio_error)) {
            throw std::invalid_argument(
                "column " + std::to_string(j) +
                " of y_score varies too little for its magnitude, about 1e" +
                std::to_string(std::lround(std::log10(std::abs(center)))) +
                ", to be calibrated in float64: subtract a constant from it first");
        }
    }
}

}  // namespace

Calibration calibrate(const LabeledScores& data, double p_target) {
    const LogisticLoss loss(data, p_target);
    const SentinelAnalysis sentinels(loss, data, p_target);
    Calibration calibration;
    try {
        calibration = fit_calibration(loss, data, p_target);
        sentinels.validate(calibration);
    } catch (const CalibrationConvergenceError&) {
        calibration = sentinels.fit_without_candidates();
    }
    if (loss.has_infinite_trials()) check_infinite_trials(loss, data, calibration);
    validate_precision(calibration, loss, data.scores);
    return calibration;
}

void apply_calibration(const Calibration& calibration, const MatrixView& scores, double* output) {
    const Index block_rows = ceil_div(1 << 13, scores.cols);
    const int thread_count =
        choose_thread_count(estimate_scan_time(count_operations(scores.rows, scores.cols, 2)));
    parallel_for_blocks(scores.rows, block_rows, thread_count, [&](Range rows, int) {
        Matrix block(rows.size, scores.cols);
        copy_rows(scores, rows, block.data(), scores.cols);
        // Vectorized over the rows. `compute_ratio` redoes a block that is non-finite or may
        // cancel.
        Eigen::Map<Vector> ratios(output + rows.first, rows.size);
        ratios.setConstant(calibration.offset);
        double total_magnitude = 0;
        for (Index j = 0; j < scores.cols; ++j) {
            const double weight = calibration.weights[j];
            const double* column = block.data() + j;
#pragma omp simd reduction(+ : total_magnitude)
            for (Index i = 0; i < rows.size; ++i) {
                const double term = weight * column[i * scores.cols];
                ratios[i] += term;
                total_magnitude += std::abs(term);
            }
        }
        if (total_magnitude <= max_term_to_sum_ratio) return;
        for (Index i = 0; i < rows.size; ++i) {
            output[rows.first + i] = compute_ratio(calibration, &block(i, 0));
            if (std::isnan(output[rows.first + i])) throw NonFiniteError();
        }
    });
}

}  // namespace fisherkit
