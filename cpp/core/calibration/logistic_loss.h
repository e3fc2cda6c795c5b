// The prior-weighted logistic loss of calibration, and its derivatives.
//
// The features of a trial are 1 and its robustly scaled scores. Its margin is the dot product of
// its features with the coefficients, negated for a negative trial, and its loss is
// softplus(-margin).
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "calibration/column_scaling.h"
#include "linalg/matrix.h"

namespace fisherkit {

// Above this margin the loss of a trial, about exp(-margin), underflows in double.
inline constexpr double saturated_margin = 700;
// A trial with a feature above this is an outlier.
inline constexpr double clipping_limit = 64;
// A trial with a feature above this is treated as infinite. Smaller features can be squared.
inline constexpr double max_feature_magnitude = 1e100;

// Clipping scales the features of each outlier down to `clipping_limit`. That preserves
// collinearity and separability, and keeps both decidable in double precision.
enum class OutlierMode : std::uint8_t { Clipped, Unclipped };

// The derivatives of the loss, and the effect of the last step on the margins.
struct LossDerivatives {
    explicit LossDerivatives(Index feature_count)
        : gradient(Vector::Zero(feature_count)),
          hessian(Matrix::Zero(feature_count, feature_count)) {}

    void add(const LossDerivatives& other);

    Vector gradient;
    Matrix hessian;  // the lower triangle
    double min_margin = infinity;
    double max_margin_change = 0;    // of a margin that is not saturated
    double max_margin_decrease = 0;  // relative to the 1-norm of the step
    double max_feature = 0;
    Index infinite_trial_count = 0;
};

class LogisticLoss {
  public:
    // Throws NonFiniteError for NaN. Without `scalings`, they are estimated from the scores.
    LogisticLoss(const LabeledScores& data, double p_target,
                 std::vector<ColumnScaling> scalings = {});

    [[nodiscard]] const std::vector<ColumnScaling>& scalings() const { return scalings_; }
    [[nodiscard]] Index feature_count() const { return std::ssize(scalings_) + 1; }
    [[nodiscard]] bool has_outliers() const;
    [[nodiscard]] double get_max_feature() const { return initial_pass_.max_feature; }
    // The weights of each class sum to its prior.
    [[nodiscard]] double get_loss_weight(Index row) const {
        const auto label = Index{data_.is_positive[row] != 0};
        return data_.get_weight(row) / totals_[label] * priors_[label];
    }
    // The lower triangle of the unweighted Gram matrix of the clipped features.
    [[nodiscard]] const Matrix& gram() const { return initial_pass_.hessian; }

    // An infinite trial has a loss of zero or infinity, so the passes exclude it.
    [[nodiscard]] bool has_infinite_trials() const {
        return initial_pass_.infinite_trial_count > 0;
    }
    [[nodiscard]] bool is_infinite(Index row) const;

    [[nodiscard]] LossDerivatives compute_derivatives(const Vector& coefficients,
                                                      const Vector& step,
                                                      OutlierMode outlier_mode) const;

    struct PassOptions;

  private:
    [[nodiscard]] LossDerivatives run(const PassOptions& pass) const;

    LabeledScores data_;
    std::vector<ColumnScaling> scalings_;
    std::array<double, 2> priors_;  // negatives first
    std::array<double, 2> totals_;
    LossDerivatives initial_pass_;
};

}  // namespace fisherkit
