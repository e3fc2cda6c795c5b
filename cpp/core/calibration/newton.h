// Newton's method for the logistic regression of calibration.
#pragma once

#include <cmath>
#include <stdexcept>
#include <vector>

#include "calibration/logistic_loss.h"

namespace fisherkit {

struct CalibrationConvergenceError : std::invalid_argument {
    CalibrationConvergenceError()
        : std::invalid_argument(
              "calibration did not converge in float64, because the classes are nearly separable "
              "by y_score or some scores are extreme. Clip the scores, or calibrate on more "
              "trials") {}
};

inline double compute_log_odds(double probability) {
    return std::log(probability) - std::log1p(-probability);
}

// Returns the coefficients of the log-likelihood ratio. Only the `independent` ones may be nonzero.
// Throws std::invalid_argument if the classes are separable, and CalibrationConvergenceError if the
// iteration does not converge.
Vector fit_features(const LogisticLoss& loss, const std::vector<Index>& independent,
                    double p_target);

}  // namespace fisherkit
