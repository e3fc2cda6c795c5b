#include "lda/covariance.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "linalg/blas.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// `means` has a row for each present class.
ClassStatistics make_projected_statistics(const ClassStatistics& statistics,
                                          const PresentClasses& classes, const Matrix& means,
                                          const Matrix& within_scatter) {
    ClassMeans projected(statistics.class_means().class_count(), means.cols());
    projected.weights() = statistics.class_means().weights();
    for (Index i = 0; i < classes.count(); ++i)
        projected.means().row(classes.ids[i]) = means.row(i);
    return {std::move(projected), within_scatter, statistics.row_count()};
}

}  // namespace

Matrix compute_covariance(const ClassStatistics& statistics, CovarianceType type,
                          Shrinkage shrinkage) {
    const PresentClasses classes(statistics.class_means().weights());
    ReducedProblem problem{statistics.compute_within_scatter()};
    ColumnMoments moments(statistics.feature_count());
    moments.within_sum_of_squares = problem.within_scatter.diagonal();
    problem.centered_class_means =
        compute_centered_class_means(statistics.class_means(), classes, moments);
    if (type == CovarianceType::Total) {
        problem.within_scatter = problem.compute_total_scatter(classes);
        symmetrize(problem.within_scatter);
    }
    const double weight = classes.weights.sum();
    problem.within_scatter /= weight;
    const double sample_count = compute_effective_sample_count(weight, statistics.row_count());
    shrinkage.apply_to_covariance(
        problem, sample_count,
        compute_dominance_threshold(moments, classes.count(), sample_count) / weight);
    return std::move(problem.within_scatter);
}

std::vector<std::vector<Index>> group_rows_by_class(const LabeledRows& data) {
    std::vector<std::vector<Index>> class_rows(data.class_count);
    for (Index row = 0; row < data.matrix.rows; ++row) {
        if (data.get_weight(row) > 0) class_rows[data.class_ids[row]].push_back(row);
    }
    return class_rows;
}

Matrix compute_pooled_covariance(const LabeledRows& data, const Vector& priors,
                                 const CovarianceEstimator& estimator) {
    const Index feature_count = data.matrix.cols;
    const auto class_rows = group_rows_by_class(data);
    Matrix covariance = allocate_zeros(feature_count, feature_count);
    for (Index id = 0; id < data.class_count; ++id) {
        double repeated_count = 0;
        for (const Index row : class_rows[id]) repeated_count += data.get_weight(row);
        if (repeated_count == 0) continue;
        require_memory(repeated_count * count_operations(feature_count + 1, sizeof(double)),
                       "repeating each row of X sample_weight times for covariance_estimator");
        std::vector<Index> rows;
        for (const Index row : class_rows[id])
            rows.insert(rows.end(), static_cast<std::size_t>(data.get_weight(row)), row);
        Matrix samples = allocate_matrix(std::ssize(rows), feature_count);
        copy_rows<double>(data.matrix, rows, samples.data(), feature_count);
        covariance += priors[id] * estimator(std::move(samples));
    }
    return covariance;
}

Matrix ProjectedStatistics::project_rows(const MatrixView& rows) const {
    Matrix projected = allocate_matrix(rows.rows, basis.rows());
    const int thread_count = choose_thread_count(
        estimate_gemm_time<double>(count_operations(rows.rows, rows.cols, basis.rows())));
    std::vector<Matrix> blocks(thread_count);
    parallel_for_blocks(rows.rows, choose_residual_block_rows(rows.cols), thread_count,
                        [&](Range range, int thread) {
                            Matrix& block = ensure_shape(blocks[thread], range.size, rows.cols);
                            copy_rows(rows, range, block.data(), rows.cols);
                            for (Index i = 0; i < range.size; ++i) block.row(i) -= columns.center;
                            gemm<double>(projected.middleRows(range.first, range.size), block,
                                         basis.transpose());
                        });
    return projected;
}

ProjectedStatistics project_onto_principal_directions(const ClassStatistics& statistics,
                                                      const PresentClasses& classes, Index pca_dims,
                                                      double min_deviation) {
    auto [problem, back_project, columns, class_means] = reduce_dimension(
        statistics, classes, {Subspace::Span::Principal, pca_dims, 0, min_deviation});
    columns.check_precision_loss(problem.compute_total_sum_of_squares(classes),
                                 std::min(pca_dims, statistics.row_count() - 1));
    return {make_projected_statistics(statistics, classes, problem.centered_class_means,
                                      problem.within_scatter),
            back_project(Matrix::Identity(problem.size(), problem.size())), std::move(columns)};
}

std::optional<ProjectedStatistics> project_onto_whitened_directions(
    const ClassStatistics& statistics, const PresentClasses& classes, double tolerance,
    double min_deviation) {
    if (statistics.scatter().factor.rows() == 0) return std::nullopt;
    const Index feature_count = statistics.feature_count();
    const Matrix factor = statistics.compute_within_factor();
    ColumnMoments moments(feature_count);
    const Matrix means = compute_centered_class_means(statistics.class_means(), classes, moments);
    moments.within_sum_of_squares.setZero(feature_count);
    add_column_sum_of_squares<double>(factor, moments.within_sum_of_squares.data());
    ColumnDiagnostics columns(std::move(moments), classes, statistics.row_count(),
                              statistics.robust_statistics(), min_deviation);

    // A feature that is constant within the classes, up to rounding, gets a scale of 0.
    RowVector error_bounds = columns.compute_error_bounds(statistics);
    RowVector scales = RowVector::Zero(feature_count);
    for (Index j = 0; j < feature_count; ++j) {
        const double norm = std::sqrt(columns.within_sum_of_squares[j]);
        if (norm > error_bounds[j]) scales[j] = 1 / norm;
        error_bounds[j] = scales[j] > 0 ? error_bounds[j] * scales[j] : 1;
    }
    const Eigenpairs pairs =
        compute_principal_directions(evaluate_expression(factor * scales.asDiagonal()),
                                     std::min(factor.rows(), feature_count), error_bounds);

    Matrix basis = allocate_matrix(pairs.values.size(), feature_count);
    Index rank = 0;
    for (Index i = 0; i < pairs.values.size(); ++i) {
        const double error = pairs.vectors.row(i).cwiseProduct(error_bounds).norm();
        if (!(std::sqrt(pairs.values[i]) > std::max(tolerance, error))) continue;
        basis.row(rank) = pairs.vectors.row(i).cwiseProduct(scales);
        basis.row(rank++) *= std::sqrt(classes.weights.sum() / pairs.values[i]);
    }
    if (rank == 0) return std::nullopt;
    basis.conservativeResize(rank, feature_count);
    return ProjectedStatistics{
        make_projected_statistics(statistics, classes, multiply_matrices(means, basis.transpose()),
                                  compute_gram(multiply_matrices(basis, factor.transpose()))),
        std::move(basis), std::move(columns)};
}

}  // namespace fisherkit
