// Linear calibration and fusion: logistic regression from scores to log-likelihood ratios.
#pragma once

#include "calibration/logistic_loss.h"

namespace fisherkit {

struct Calibration {
    Vector weights;  // one per column
    double offset;
};

// Minimizes the prior-weighted cross-entropy. A column that is constant, or a linear combination of
// earlier columns, gets weight zero. Throws std::invalid_argument if there is no minimum, or if
// sentinel values distort it.
Calibration calibrate(const LabeledScores& data, double p_target);

// Writes one ratio per row. Throws NonFiniteError for NaN, or infinities that cancel.
void apply_calibration(const Calibration& calibration, const MatrixView& scores, double* output);

}  // namespace fisherkit
