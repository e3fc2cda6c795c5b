#include "statistics/rank_diagnostics.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "linalg/blas.h"
#include "linalg/factorizations.h"
#include "linalg/symmetric.h"
#include "linalg/tolerances.h"

namespace fisherkit {
namespace {

// Limits the cubic cost of the factorization.
constexpr Index max_column_count = 2048;

// Selects the `count` columns most likely to cancel: nearly collinear ones first, then by norm.
std::vector<Index> select_collinear_columns(const Matrix& scatter, std::vector<Index> columns,
                                            Index count) {
    const Eigen::ArrayXd norms = scatter.diagonal().cwiseSqrt();
    Eigen::Array<bool, Eigen::Dynamic, 1> is_collinear = Eigen::ArrayXi::Zero(norms.size()) > 0;
    for (const Index j : columns) {
        const auto is_correlated = scatter.row(j).head(j).transpose().array().abs() >
                                   (1 - min_correlation_eigenvalue) * norms[j] * norms.head(j);
        if (!is_correlated.any()) continue;
        is_collinear.head(j) = is_collinear.head(j) || is_correlated;
        is_collinear[j] = true;
    }
    std::ranges::stable_sort(columns, std::greater{},
                             [&](Index j) { return std::pair(is_collinear[j], norms[j]); });
    columns.resize(count);
    std::ranges::sort(columns);
    return columns;
}

}  // namespace

NumericalNullSpace::NumericalNullSpace(const Matrix& scatter, Index term_count) {
    columns_.reserve(scatter.rows());
    for (Index j = 0; j < scatter.rows(); ++j) {
        if (scatter(j, j) > 0) columns_.push_back(j);
    }
    // The scatter is a sum of `term_count` outer products. With more columns than that, each term
    // lies in its range, so `contains_variance` would miss variance lost to rounding. A subset of
    // the columns is examined instead.
    const Index varying_count = std::ssize(columns_);
    const Index count = std::min(
        term_count > varying_count + 8 ? varying_count : std::max<Index>(term_count / 2, 2),
        max_column_count);
    is_partial_ = count < varying_count;
    if (is_partial_) columns_ = select_collinear_columns(scatter, std::move(columns_), count);
    Matrix correlations = evaluate_expression(scatter(std::span(columns_), std::span(columns_)));
    scales_ = equilibrate(correlations);
    is_nonempty_ = columns_.size() > 1 && !are_eigenvalues_above(evaluate_expression(correlations),
                                                                 min_correlation_eigenvalue);
    if (!is_nonempty_) return;
    correlations.diagonal().array() += min_correlation_eigenvalue;
    // If the scatter is indefinite, the whole space is treated as the null space.
    inverse_factor_ = compute_inverse_cholesky(std::move(correlations), 0).value_or(Matrix());
}

Matrix NumericalNullSpace::compute_squared_projection(Matrix rows) const {
    // Shifted inverse iteration: each step multiplies an eigenvector by shift / (shift +
    // eigenvalue).
    for (int iteration = 0; iteration < 4 && inverse_factor_.size() > 0; ++iteration) {
        rows = min_correlation_eigenvalue *
               multiply_matrices(multiply_matrices(rows, inverse_factor_.transpose()),
                                 inverse_factor_);
    }
    return rows.cwiseAbs2();
}

bool NumericalNullSpace::contains_variance(const WithinClassPairs& pairs,
                                           const RobustColumnStatistics& robust_statistics) const {
    const Matrix rows = pairs.first_rows(Eigen::indexing::all, columns_);
    const Matrix second_rows = pairs.second_rows(Eigen::indexing::all, columns_);
    Matrix differences = (rows - second_rows) * scales_.asDiagonal();
    Matrix rounding_errors = (rows.cwiseAbs() + second_rows.cwiseAbs()) * scales_.asDiagonal();
    rounding_errors.array() *= 2 * make_random_matrix(rows.rows(), rows.cols()).array();
    for (Index j = 0; j < rows.cols(); ++j) {
        rounding_errors.col(j) *= robust_statistics.float32_fraction()[columns_[j]] > 0
                                      ? float32_value_tolerance
                                      : float64_value_tolerance;
    }
    // Normalized, so that all pairs have equal weight.
    for (Index i = 0; i < rows.rows(); ++i) {
        const double norm = differences.row(i).stableNorm();
        differences.row(i) *= norm > 0 ? 1 / norm : 0;
        rounding_errors.row(i) *= norm > 0 ? 1 / norm : 0;
    }
    // Compared per column, so that a redundant column's bound cannot mask lost variance in another.
    // The medians are compared too, in case the pairs include an outlier.
    Matrix error_bounds = compute_squared_projection(std::move(rounding_errors)).array() +
                          null_space_projection_tolerance * null_space_projection_tolerance;
    Matrix projections = compute_squared_projection(std::move(differences));
    if ((projections.colwise().sum().array() > error_bounds.colwise().sum().array()).any())
        return true;
    sort_each_column(error_bounds);
    sort_each_column(projections);
    const Index middle = projections.rows() / 2;
    return projections.rows() > 0 &&
           (projections.row(middle).array() > error_bounds.row(middle).array()).any();
}

bool NumericalNullSpace::contains_variance(const Matrix& partial_scatter) const {
    if (partial_scatter.trace() == 0) return false;
    Matrix scaled =
        scales_.asDiagonal() * partial_scatter(columns_, columns_) * scales_.asDiagonal();
    symmetrize(scaled);
    Matrix directions = multiply_matrices(make_random_matrix(4, scaled.rows()), scaled);
    if (const double norm = directions.stableNorm(); norm > 0) directions /= norm;
    return compute_squared_projection(std::move(directions)).sum() > min_correlation_eigenvalue;
}

}  // namespace fisherkit
