#include "calibration/newton.h"

#include <utility>

#include "calibration/collinearity.h"
#include "linalg/factorizations.h"
#include "linalg/tolerances.h"

namespace fisherkit {
namespace {

// The curvature changes by at most a factor of exp(margin change), so such a step descends.
constexpr double max_safe_margin_change = 1;
// Typical scores take about 10 passes. A misclassified outlier adds 6 per decimal digit.
constexpr int max_pass_count = 1000;

[[noreturn]] void throw_separable_error() {
    throw std::invalid_argument(
        "the classes are perfectly separable by y_score (except for ties at the boundary), so the "
        "optimal calibration weights are infinite. Calibrate on more trials, or on harder ones");
}

struct NewtonStep {
    Vector step;
    bool is_nonsingular;  // whether every pivot of the Hessian exceeds its rounding error
};

NewtonStep compute_newton_step(const LossDerivatives& derivatives,
                               const std::vector<Index>& independent, const Vector& coefficients) {
    Matrix hessian = derivatives.hessian(independent, independent);
    const Vector factors = equilibrate(hessian);
    hessian.diagonal().array() += hessian_tolerance;
    const LdlFactorization factor(std::move(hessian));
    const Vector gradient = factors.cwiseProduct(derivatives.gradient(independent));
    Vector step = Vector::Zero(coefficients.size());
    step(independent) = -factors.cwiseProduct(factor.solve(gradient));

    // Trust region: where the loss is nearly linear, Newton's step is far too long.
    constexpr double initial_trust_radius = 16;
    const double trust_radius = initial_trust_radius + 2 * coefficients.norm();
    if (const double length = step.stableNorm(); length > trust_radius)
        step *= trust_radius / length;
    return {step, factor.min_pivot() > 10 * hessian_tolerance};
}

// Newton's method with step halving, from `coefficients`. The first step is `first_step`.
Vector minimize_loss(const LogisticLoss& loss, const std::vector<Index>& independent,
                     OutlierMode outlier_mode, Vector coefficients, Vector first_step) {
    NewtonStep next{std::move(first_step), false};
    bool is_newton_step = false;
    for (int pass = 0; pass < max_pass_count; ++pass) {
        const LossDerivatives derivatives =
            loss.compute_derivatives(coefficients + next.step, next.step, outlier_mode);
        if (is_newton_step && derivatives.max_margin_change < newton_convergence_tolerance) {
            if (!next.is_nonsingular) break;
            return coefficients + next.step;
        }
        // If a direction decreases no margin, the loss decreases along it without a minimum.
        const bool is_separating_direction = derivatives.max_margin_change > 0 &&
                                             derivatives.max_margin_decrease < separation_tolerance;
        if (outlier_mode == OutlierMode::Clipped &&
            (is_separating_direction || derivatives.min_margin > 0))
            throw_separable_error();

        is_newton_step = derivatives.max_margin_change <= max_safe_margin_change ||
                         derivatives.gradient.dot(next.step) <= 0;
        if (is_newton_step) {
            coefficients += next.step;
            next = compute_newton_step(derivatives, independent, coefficients);
            if (!next.step.allFinite()) break;
        } else {
            next.step /= 2;
        }
    }
    throw CalibrationConvergenceError();
}

}  // namespace

Vector fit_features(const LogisticLoss& loss, const std::vector<Index>& independent,
                    double p_target) {
    const Vector prior = compute_log_odds(p_target) * Vector::Unit(loss.feature_count(), 0);
    Vector coefficients = prior;
    if (!independent.empty()) {
        coefficients = minimize_loss(loss, independent, OutlierMode::Clipped, prior,
                                     Vector::Zero(prior.size()));
    }
    if (loss.has_outliers()) {
        coefficients =
            minimize_loss(loss, independent, OutlierMode::Unclipped, prior, coefficients - prior);
    }
    return coefficients - prior;
}

}  // namespace fisherkit
