#include "lda/conditioning.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

#include "linalg/blas.h"
#include "linalg/factorizations.h"
#include "linalg/parallel_rows.h"
#include "linalg/tolerances.h"

namespace fisherkit {
namespace {

// For each direction, the sum of squares to which its floor is relative. Directions of comparable
// size share one value, as in dlib. The last term keeps the floor above the rounding error.
Vector compute_floor_scales(const ReducedProblem& problem, const PresentClasses& classes) {
    const Eigen::ArrayXd total = problem.compute_total_sum_of_squares(classes);
    const Eigen::ArrayXd within = problem.within_scatter.diagonal();
    Vector scales(problem.size());
    for (Index i = 0; i < problem.size(); ++i) {
        const double error = problem.error_bounds[i] / floor_error_bound_margin;
        scales[i] = std::max(
            {(total <= max_floor_variance_ratio * total[i]).select(within, 0).maxCoeff(),
             whitening_eigenvalue_floor * total[i], error * error / whitening_eigenvalue_floor});
    }
    return scales;
}

}  // namespace

void check_conditioning(const Reduction& reduction, const PresentClasses& classes,
                        const Subspace& subspace, Index row_count) {
    if (subspace.span == Subspace::Span::Principal && reduction.columns.has_outlier_columns()) {
        reduction.columns.check_precision_loss(
            reduction.problem.compute_total_sum_of_squares(classes),
            std::min(subspace.dims, row_count - 1));
    }
    if (!(reduction.problem.within_scatter.trace() > 0)) {
        throw std::invalid_argument(
            "X has no variation within the classes along the directions that PCA keeps: increase "
            "extra_pca_dims (the estimator's pca_dims), or remove columns that are constant in "
            "every class");
    }
}

Matrix compute_floored_whitener(ReducedProblem& problem, const PresentClasses& classes) {
    if (problem.has_full_rank()) {
        return unwrap_or_throw(compute_inverse_cholesky(std::move(problem.within_scatter), 0));
    }
    const Vector factors = compute_floor_scales(problem, classes).array().rsqrt();
    const Eigenpairs pairs = compute_leading_eigenpairs(
        evaluate_expression(factors.asDiagonal() * problem.within_scatter * factors.asDiagonal()),
        problem.size());
    const double floor = whitening_eigenvalue_floor * std::max(1.0, pairs.values[0]);
    const Vector inverse_deviations = pairs.values.array().max(floor).rsqrt();
    return evaluate_expression(inverse_deviations.asDiagonal() * pairs.vectors *
                               factors.asDiagonal());
}

Eigenpairs compute_scatter_eigenpairs(Matrix rows, Index count) {
    Vector row_maxima(rows.rows());
    parallel_for_rows(rows.rows(), rows.cols(),
                      [&](Index i) { row_maxima[i] = rows.row(i).cwiseAbs().maxCoeff(); });
    const double scale = row_maxima.maxCoeff();
    if (!std::isfinite(scale * scale)) throw NonFiniteError();
    // Scaling prevents overflow and underflow of the squares.
    if (scale > 0)
        parallel_for_rows(rows.rows(), rows.cols(), [&](Index i) { rows.row(i) /= scale; });
    const Index column_count = rows.cols();
    RowVector sum_of_squares = RowVector::Zero(column_count);
    add_column_sum_of_squares<double>(rows, sum_of_squares.data());
    Eigenpairs pairs = compute_principal_directions(
        std::move(rows), count, cancellation_tolerance * sum_of_squares.cwiseSqrt());
    pairs.values *= scale * scale;

    if (const Index missing_count = count - pairs.values.size(); missing_count > 0) {
        Matrix completion = make_random_matrix(missing_count, column_count);
        for (int round = 0; round < 2; ++round) {  // Gram-Schmidt with reorthogonalization
            project_out(completion, pairs.vectors);
            orthonormalize(completion);
        }
        append_rows(pairs.vectors, completion);
        pairs.values.conservativeResizeLike(Vector::Zero(count));
    }
    return pairs;
}

}  // namespace fisherkit
