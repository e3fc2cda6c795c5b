// Robust centering and scaling of a column of scores.
#pragma once

#include <cmath>
#include <cstdint>

#include "arrays/array_view.h"

namespace fisherkit {

struct LabeledScores {
    MatrixView scores;  // a row per trial, a column per system
    const std::uint8_t* is_positive;
    const double* weights;  // one per trial, or null

    [[nodiscard]] double get_weight(Index row) const {
        return weights != nullptr ? weights[row] : 1;
    }
};

// feature = score * factor - shift. Both come from quantiles of the distinct scores, so neither
// outliers nor a repeated sentinel value affect them.
struct ColumnScaling {
    double factor;
    double shift;
    double rounding = 0;  // the feature's typical rounding error in the scores' dtype

    [[nodiscard]] double compute_magnitude(double score) const {
        return std::abs(score * factor - shift);
    }
};

// The machine epsilon of the scores' dtype, and 0 for integers, which are exact.
double get_input_epsilon(const MatrixView& scores);

ColumnScaling compute_robust_scaling(const LabeledScores& data, Index column);

}  // namespace fisherkit
