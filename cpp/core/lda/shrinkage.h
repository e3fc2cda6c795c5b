#pragma once

#include "lda/reduced_problem.h"

namespace fisherkit {

// Linear shrinkage of a p x p scatter: S <- (1 - intensity) S + intensity (tr S / p) I.
// Dominant directions (see `find_dominant_subspace`) keep their variance, and affect neither the
// target nor the estimated intensity.
struct Shrinkage {
    double intensity = 0;
    bool is_estimated = false;      // by OAS: Chen, Wiesel, Eldar and Hero (2010)
    bool excludes_dominant = true;  // false reproduces scikit-learn

    [[nodiscard]] bool is_enabled() const { return is_estimated || intensity > 0; }

    // p is `ambient_dims` if `scatter` is the only nonzero block of a larger matrix. `error_bounds`
    // and `dominance_threshold` are passed to `find_dominant_subspace`.
    void apply(Matrix& scatter, const Vector& error_bounds, double sample_count, Index ambient_dims,
               double dominance_threshold) const;

    // Follows scikit-learn: a fixed intensity applies to the original columns, and an estimated one
    // to standardized columns.
    void apply_to_covariance(ReducedProblem& problem, double sample_count,
                             double dominance_threshold) const;
};

// The sum of squares above which a direction is dominant: `dominance_margin` times a robust
// estimate of the trace of the total scatter. No direction exceeds the trace itself, so columns of
// comparable scale have no dominant direction, whatever their spectrum.
double compute_dominance_threshold(const ColumnMoments& moments, Index class_count,
                                   double sample_count);

// The total weight, but at least the row count, because weights are often normalized to sum to 1.
inline double compute_effective_sample_count(double total_weight, Index row_count) {
    return std::max(total_weight, static_cast<double>(row_count));
}

}  // namespace fisherkit
