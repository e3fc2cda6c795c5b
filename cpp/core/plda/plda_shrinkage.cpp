#include "plda/plda_shrinkage.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "linalg/blas.h"
#include "linalg/factorizations.h"
#include "linalg/symmetric.h"
#include "linalg/tolerances.h"

namespace fisherkit {
namespace {

// The within-class scatter in an orthonormal basis of the varying columns.
struct ProjectedScatter {
    Matrix basis;
    Matrix scatter;
    Vector error_bounds;  // the square root of the rounding error of each diagonal entry
};

ProjectedScatter project_within_scatter(const ClassStatistics& statistics,
                                        const ColumnDiagnostics& diagnostics) {
    const std::vector<Index>& columns = diagnostics.varying_columns;
    const Index size = std::ssize(columns);
    const Matrix full_scatter = statistics.compute_within_scatter();
    const RowVector column_bounds = diagnostics.compute_error_bounds(statistics);
    Matrix basis = allocate_zeros(size, statistics.feature_count());
    Matrix scatter = allocate_matrix(size, size);
    Vector error_bounds(size);
    for (Index i = 0; i < size; ++i) {
        basis(i, columns[i]) = 1;
        error_bounds[i] = column_bounds[columns[i]];
        for (Index j = 0; j < size; ++j) scatter(i, j) = full_scatter(columns[i], columns[j]);
    }
    if (statistics.scatter().factor.rows() == 0 && !diagnostics.has_outlier_columns())
        return {std::move(basis), std::move(scatter), std::move(error_bounds)};

    // The scatter may be ill-conditioned, so that forming it lost its small eigenvalues. Its
    // eigenvectors still separate the large ones, so rotating the factor before squaring it keeps
    // both.
    const Matrix rotation = compute_leading_eigenpairs(std::move(scatter), size).vectors;
    basis = multiply_matrices(rotation, basis);
    Vector rotated_bounds(size);
    for (Index i = 0; i < size; ++i)
        rotated_bounds[i] = rotation.row(i).cwiseProduct(error_bounds.transpose()).norm();
    scatter =
        compute_gram(multiply_matrices(basis, statistics.compute_within_factor().transpose()));
    return {std::move(basis), std::move(scatter), std::move(rotated_bounds)};
}

}  // namespace

Matrix compute_shrunk_whitener(const ClassStatistics& statistics, const PresentClasses& classes,
                               const ColumnDiagnostics& diagnostics, const Shrinkage& shrinkage) {
    auto [basis, scatter, error_bounds] = project_within_scatter(statistics, diagnostics);
    Index resolved_count = 0;
    for (Index i = 0; i < scatter.rows(); ++i)
        resolved_count += scatter(i, i) > error_bounds[i] * error_bounds[i] ? 1 : 0;
    diagnostics.check_rank_loss(resolved_count, statistics.row_count() - classes.count());

    const double sample_count =
        compute_effective_sample_count(classes.weights.sum(), statistics.row_count());
    const double degrees_of_freedom = sample_count - static_cast<double>(classes.count());
    shrinkage.apply(scatter, error_bounds, degrees_of_freedom, 0,
                    compute_dominance_threshold(diagnostics, classes.count(), sample_count));
    const Vector factors = equilibrate(scatter);
    for (Index i = 0; i < basis.rows(); ++i) basis.row(i) *= factors[i];
    return multiply_matrices(compute_truncated_whitener(scatter, 0), basis);
}

Vector shrink_class_means(Matrix& centered_means, Matrix& whitener, const Shrinkage& shrinkage) {
    const Index size = centered_means.cols();
    const auto class_count = static_cast<double>(centered_means.rows());
    Matrix covariance = compute_gram(centered_means.transpose());
    covariance /= class_count;
    if (!covariance.allFinite()) throw NonFiniteError();
    auto [variances, rotation] = compute_leading_eigenpairs(std::move(covariance), size);
    whitener = multiply_matrices(rotation, whitener);

    // Eigenvalues that are only rounding error would look like a gap below dominant directions.
    const double min_variance = rank_tolerance * variances[0];
    Matrix shrunk = allocate_zeros(size, size);
    for (Index i = 0; i < size; ++i) shrunk(i, i) = variances[i] > min_variance ? variances[i] : 0;
    shrinkage.apply(shrunk, Vector(), class_count - 1, 0, infinity);

    Vector added_variances(size);
    for (Index i = 0; i < size; ++i) {
        const double variance = std::max(0.0, shrunk(i, i));
        if (variance < variances[i]) rotation.row(i) *= std::sqrt(variance / variances[i]);
        added_variances[i] = std::max(0.0, variance - variances[i]);
    }
    centered_means = multiply_matrices(centered_means, rotation.transpose());
    return added_variances;
}

}  // namespace fisherkit
