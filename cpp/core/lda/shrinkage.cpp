#include "lda/shrinkage.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "linalg/blas.h"
#include "linalg/dominant_subspace.h"
#include "linalg/factorizations.h"
#include "linalg/tolerances.h"

namespace fisherkit {
namespace {

// Oracle approximating shrinkage: (tr S^2 + tr^2 S) / ((n + 1) (tr S^2 - tr^2 S / p)), with S
// scaled to unit trace. As in scikit-learn, the terms in 2 / p are omitted.
double estimate_oas_intensity(const Matrix& scatter, double sample_count, double dimensions) {
    const double squared_norm = (scatter / scatter.trace()).squaredNorm();
    const double dispersion = squared_norm - 1 / dimensions;
    return dispersion > 0 ? std::min(1.0, (squared_norm + 1) / ((sample_count + 1) * dispersion))
                          : 1.0;
}

// With R the remainder and P the projector onto the complement of the dominant subspace, shrinks R
// toward the multiple of P that has the trace of P R P.
void shrink_remainder(const Shrinkage& shrinkage, Matrix& scatter, const DominantSubspace& dominant,
                      double sample_count, double dimensions) {
    Matrix projected = evaluate_expression(dominant.remainder);
    project_out(projected, dominant.basis);
    projected = transpose_matrix(projected);
    project_out(projected, dominant.basis);
    dimensions -= static_cast<double>(dominant.basis.rows());
    const double intensity = shrinkage.is_estimated
                                 ? estimate_oas_intensity(projected, sample_count, dimensions)
                                 : shrinkage.intensity;
    const double target = intensity * projected.trace() / dimensions;
    scatter -= intensity * dominant.remainder + target * compute_gram(dominant.basis.transpose());
    scatter.diagonal().array() += target;
}

}  // namespace

void Shrinkage::apply(Matrix& scatter, const Vector& error_bounds, double sample_count,
                      Index ambient_dims, double dominance_threshold) const {
    if (!is_enabled()) return;
    const auto size = static_cast<double>(std::max(scatter.rows(), ambient_dims));
    if (excludes_dominant) {
        if (const auto dominant =
                find_dominant_subspace(scatter, error_bounds, dominance_threshold)) {
            shrink_remainder(*this, scatter, *dominant, sample_count, size);
            return;
        }
    }
    const double applied_intensity =
        is_estimated ? estimate_oas_intensity(scatter, sample_count, size) : intensity;
    const double mean_eigenvalue = scatter.trace() / size;
    scatter *= 1 - applied_intensity;
    scatter.diagonal().array() += applied_intensity * mean_eigenvalue;
}

void Shrinkage::apply_to_covariance(ReducedProblem& problem, double sample_count,
                                    double dominance_threshold) const {
    Matrix& covariance = problem.within_scatter;
    if (!is_estimated || problem.is_standardized) {
        apply(covariance, problem.error_bounds, sample_count, problem.ambient_dims,
              problem.is_standardized ? infinity : dominance_threshold);
        return;
    }
    const Vector deviations = equilibrate(covariance).cwiseInverse();
    apply(covariance, Vector(), sample_count, problem.ambient_dims, infinity);
    covariance = deviations.asDiagonal() * covariance * deviations.asDiagonal();
}

// The estimate is the column count times the median sum of squares of the columns that separate the
// classes, or of all columns if none does. The median of all columns would break down where most
// are large and uninformative, or near-constant.
double compute_dominance_threshold(const ColumnMoments& moments, Index class_count,
                                   double sample_count) {
    const RowVector totals = moments.compute_total_sum_of_squares();
    const auto varying_count = static_cast<double>((totals.array() > 0).count());
    if (varying_count == 0) return infinity;

    // One-way ANOVA: if the class means are equal, n between / total is about chi-squared with d
    // degrees of freedom, which exceeds d + 2 sqrt(d x) + 2 x with probability at most exp(-x).
    const auto degrees = static_cast<double>(class_count - 1);
    const double exponent = std::log(varying_count / class_separation_significance);
    const double min_between_fraction =
        (degrees + 2 * std::sqrt(degrees * exponent) + 2 * exponent) / sample_count;
    const bool has_separating_column =
        (moments.between_sum_of_squares.array() > min_between_fraction * totals.array()).any();

    std::vector<double> selected;
    for (Index j = 0; j < totals.size(); ++j) {
        const bool is_separating =
            moments.between_sum_of_squares[j] > min_between_fraction * totals[j];
        if (has_separating_column ? is_separating : totals[j] > 0) selected.push_back(totals[j]);
    }
    const auto median = selected.begin() + (std::ssize(selected) - 1) / 2;
    std::ranges::nth_element(selected, median);

    // Columns that are dominant themselves are not part of the estimated trace.
    const auto dominant_count =
        static_cast<double>((totals.array() > dominance_margin * varying_count * *median).count());
    return dominance_margin * (varying_count - dominant_count) * *median;
}

}  // namespace fisherkit
