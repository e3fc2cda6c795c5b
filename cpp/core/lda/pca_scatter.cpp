// Exact PCA from the eigenvectors of the columns x columns total scatter.
#include <tuple>
#include <utility>
#include <vector>

#include "lda/pca.h"
#include "linalg/blas.h"
#include "linalg/factorizations.h"

namespace fisherkit {

Reduction reduce_by_scatter(const ClassStatistics& statistics, const PresentClasses& classes,
                            const Subspace& subspace) {
    const Index column_count = statistics.feature_count();
    ColumnMoments moments(column_count);
    ReducedProblem problem{statistics.compute_within_scatter(),
                           compute_centered_class_means(statistics.class_means(), classes, moments),
                           Vector(), column_count};
    moments.within_sum_of_squares = problem.within_scatter.diagonal();
    ColumnDiagnostics columns(std::move(moments), classes, statistics.row_count(),
                              statistics.robust_statistics(), subspace.min_standard_deviation);

    const bool is_explicit_matrix = statistics.scatter().factor.rows() == 0;
    const std::span<const Index> varying_columns = columns.varying_columns;
    const bool all_columns_vary = std::ssize(varying_columns) == column_count;
    problem.error_bounds = columns.compute_error_bounds(statistics)(varying_columns);
    if (!all_columns_vary) {
        problem.within_scatter =
            evaluate_expression(problem.within_scatter(varying_columns, varying_columns));
        problem.centered_class_means = evaluate_expression(
            problem.centered_class_means(Eigen::indexing::all, varying_columns));
    }

    // PCA that drops no direction is only a rotation, so it is skipped on well-conditioned data.
    std::optional<Matrix> principal;
    if (subspace.span == Subspace::Span::Principal &&
        (subspace.dims < problem.size() || !is_explicit_matrix || columns.has_outlier_columns() ||
         !problem.has_full_rank())) {
        const auto compute_factor = [&] {
            Matrix full = statistics.compute_within_factor();
            return all_columns_vary
                       ? full
                       : evaluate_expression(full(Eigen::indexing::all, varying_columns));
        };
        // With far fewer rows than columns, the factor has the smaller eigenproblem.
        const bool use_cross_product =
            is_explicit_matrix && (problem.size() < min_size_for_factorization ||
                                   4 * statistics.row_count() > 3 * problem.size());
        std::tie(problem, principal) =
            reduce_to_principal(problem, classes, subspace.dims, compute_factor, use_cross_product);
    }

    auto back_project = [principal = std::move(principal),
                         varying_columns = columns.varying_columns,
                         column_count](Matrix directions) {
        if (principal) directions = multiply_matrices(directions, *principal);
        if (directions.cols() == column_count) return directions;
        Matrix full = allocate_zeros(directions.rows(), column_count);
        full(Eigen::indexing::all, varying_columns) = directions;
        return full;
    };
    return {
        std::move(problem), std::move(back_project), std::move(columns),
        subspace.keeps_means ? evaluate_expression(statistics.class_means().means()) : Matrix()};
}

}  // namespace fisherkit
