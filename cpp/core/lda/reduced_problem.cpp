#include "lda/reduced_problem.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "linalg/blas.h"
#include "linalg/deflated_pca.h"

namespace fisherkit {
namespace {

// Rows R with R'R the between-class part of the total scatter.
Matrix compute_between_factor(const ReducedProblem& problem, const PresentClasses& classes) {
    const Vector sqrt_weights = classes.weights.cwiseSqrt();
    return evaluate_expression(sqrt_weights.asDiagonal() * problem.centered_class_means);
}

// The leading eigenpairs of the total scatter. None if rounding error hides some of the `count`.
std::optional<Eigenpairs> solve_total_eigenproblem(const ReducedProblem& problem,
                                                   const PresentClasses& classes, Index count) {
    double next_value = 0;
    Eigenpairs pairs =
        compute_significant_eigenpairs(problem.compute_total_scatter(classes), count, &next_value);
    const double eigenvalue_error = cancellation_tolerance / 100 * pairs.values[0];
    const bool is_remainder_negligible =
        std::max(next_value, eigenvalue_error) < problem.error_bounds.cwiseAbs2().minCoeff();
    if (pairs.values.size() < count && !is_remainder_negligible) return std::nullopt;
    return pairs;
}

}  // namespace

bool ReducedProblem::has_full_rank() const {
    Matrix shifted_scatter = evaluate_expression(within_scatter);
    shifted_scatter.diagonal() -= error_bounds.cwiseAbs2();
    return are_eigenvalues_above(std::move(shifted_scatter), 0);
}

Matrix ReducedProblem::compute_total_scatter(const PresentClasses& classes) const {
    Matrix total = evaluate_expression(within_scatter);
    syrk<double>(total, compute_between_factor(*this, classes).transpose(), AccumulateMode::Add);
    return total;
}

Vector ReducedProblem::compute_total_sum_of_squares(const PresentClasses& classes) const {
    Vector sum_of_squares = within_scatter.diagonal();
    for (Index i = 0; i < classes.count(); ++i) {
        sum_of_squares += classes.weights[i] * centered_class_means.row(i).cwiseAbs2();
    }
    return sum_of_squares;
}

std::pair<ReducedProblem, Matrix> reduce_to_principal(
    const ReducedProblem& problem, const PresentClasses& classes, Index count,
    const std::function<Matrix()>& compute_within_factor, bool use_cross_product) {
    count = std::min(count, problem.size());
    std::optional<Eigenpairs> pairs;
    if (use_cross_product) pairs = solve_total_eigenproblem(problem, classes, count);
    std::optional<Matrix> factor;
    if (!pairs) {
        require_memory(
            count_operations(problem.size() + classes.count(), problem.size(), 3 * sizeof(double)),
            "PCA on columns of very different scales");
        Matrix rows = factor.emplace(compute_within_factor());
        append_rows(rows, compute_between_factor(problem, classes));
        pairs =
            compute_principal_directions(std::move(rows), count, problem.error_bounds.transpose());
    }

    const Vector squared_errors =
        pairs->vectors.cwiseAbs2().lazyProduct(problem.error_bounds.cwiseAbs2());
    std::vector<Index> significant_indices;
    for (Index i = 0; i < pairs->values.size(); ++i) {
        if (pairs->values[i] > squared_errors[i]) significant_indices.push_back(i);
    }
    Matrix principal = pairs->vectors(significant_indices, Eigen::indexing::all);
    ReducedProblem reduced{
        factor ? compute_gram(multiply_matrices(principal, factor->transpose()))
               : multiply_matrices(multiply_matrices(principal, problem.within_scatter),
                                   principal.transpose()),
        multiply_matrices(problem.centered_class_means, principal.transpose())};
    reduced.error_bounds =
        squared_errors(significant_indices).cwiseSqrt() +
        cross_product_tolerance * reduced.within_scatter.diagonal().cwiseMax(0).cwiseSqrt();
    return {std::move(reduced), std::move(principal)};
}

}  // namespace fisherkit
