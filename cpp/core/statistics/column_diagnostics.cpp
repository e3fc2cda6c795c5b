#include "statistics/column_diagnostics.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "linalg/deflated_pca.h"
#include "linalg/parallel_rows.h"

namespace fisherkit {
namespace {

// Covers the rounding error of an explicit scatter matrix, or of a few float32 operations.
constexpr double relative_input_error = 2 * cross_product_tolerance;

// Whether the outlier `columns` collapsed into at most half as many directions. Outliers in
// different rows cause no such loss, because each spans its own direction.
bool has_rank_loss(const std::vector<Index>& columns, Index rank, Index expected_rank) {
    return rank < expected_rank && columns.size() > 1 && 2 * rank <= std::ssize(columns);
}

}  // namespace

PrecisionLossError::PrecisionLossError(Index column)
    : std::domain_error(
          "column " + std::to_string(column) +
          " of X and other columns have outliers so large that float64 cannot resolve the "
          "remaining values: remove the outlier rows, or replace their values"),
      column(column) {}

ColumnUnderflowError::ColumnUnderflowError(Index column)
    : std::invalid_argument(
          "the values in column " + std::to_string(column) +
          " of X are so small that the computation underflows: rescale the column"),
      column(column) {}

ColumnDiagnostics::ColumnDiagnostics(ColumnMoments moments, const PresentClasses& classes,
                                     Index row_count,
                                     const RobustColumnStatistics& robust_statistics,
                                     double min_deviation)
    : ColumnMoments(std::move(moments)),
      robust_center(center),
      norms(compute_total_sum_of_squares().cwiseSqrt()),
      sqrt_total_weight_(std::sqrt(classes.weights.sum())) {
    if (!(compute_total_sum_of_squares().sum() < max_total_sum_of_squares)) throw NonFiniteError();
    const double min_norm = min_deviation * std::max(1.0, sqrt_total_weight_);
    const bool are_all_small = norms.maxCoeff() < near_constant_norm_ratio * min_norm;
    varying_columns.reserve(norms.size());
    for (Index j = 0; j < norms.size(); ++j) {
        if (norms[j] >= min_norm) {
            varying_columns.push_back(j);
            const double robust_norm = sqrt_total_weight_ * robust_statistics.deviations()[j];
            if (robust_norm == 0 || norms[j] < outlier_norm_ratio * robust_norm) continue;
            outlier_columns_.push_back(j);
            robust_center[j] = robust_statistics.medians()[j];
            if (norms[j] > extreme_outlier_norm_ratio * robust_norm) {
                extreme_outlier_columns_.push_back(j);
            }
            continue;
        }
        // A zero norm means a constant column, unless its squares underflowed.
        if (are_all_small &&
            (norms[j] > 0 || (max_abs_mean[j] > 0 && max_abs_mean[j] < min_deviation))) {
            throw ColumnUnderflowError(j);
        }
        norms[j] = 0;
    }
    if (std::ranges::none_of(varying_columns,
                             [&](Index j) { return within_sum_of_squares[j] > 0; })) {
        throw std::invalid_argument(
            "X has no variation within the classes: at least one class must have two different "
            "rows");
    }

    // With a large offset, each update of a running mean adds a rounding error relative to that
    // mean. The bound is capped, so that it never covers a whole column.
    const double mean_class_size =
        static_cast<double>(row_count) / static_cast<double>(classes.count());
    const double mean_relative_error =
        std::numeric_limits<double>::epsilon() * (2 + std::sqrt(mean_class_size) / 2);
    error_bounds = cancellation_tolerance * norms +
                   (mean_relative_error * sqrt_total_weight_ * max_abs_mean).cwiseMin(norms / 100);
    error_bounds = (norms.array() > 0).select(error_bounds, infinity);
}

RowVector ColumnDiagnostics::compute_error_bounds(
    const RobustColumnStatistics& robust_statistics) const {
    // An outlier increases a column's norm, but not the rounding error of its inliers.
    const RowVector max_inlier_norms =
        10 * sqrt_total_weight_ *
        (robust_statistics.medians().cwiseAbs() + robust_statistics.deviations());
    return error_bounds + relative_input_error *
                              within_sum_of_squares.cwiseSqrt()
                                  .cwiseMin(max_inlier_norms)
                                  .cwiseProduct(robust_statistics.float32_fraction().cwiseSqrt());
}

RowVector ColumnDiagnostics::compute_error_bounds(const ClassStatistics& statistics) const {
    if (statistics.scatter().factor.rows() > 0) {
        return compute_error_bounds(statistics.robust_statistics());
    }
    return error_bounds + relative_input_error * within_sum_of_squares.cwiseSqrt();
}

void ColumnDiagnostics::check_rank_loss(Index rank, Index expected_rank) const {
    const Index inlier_column_count = std::ssize(varying_columns) - std::ssize(outlier_columns_);
    if (rank < expected_rank &&
        has_rank_loss(outlier_columns_, rank - inlier_column_count, expected_rank)) {
        throw PrecisionLossError(outlier_columns_.front());
    }
}

void ColumnDiagnostics::check_precision_loss(const Vector& sum_of_squares,
                                             Index expected_rank) const {
    if (has_rank_loss(outlier_columns_, sum_of_squares.size(), expected_rank / 2)) {
        throw PrecisionLossError(outlier_columns_.front());
    }
    if (extreme_outlier_columns_.empty()) return;
    const double min_norm = cross_product_tolerance * norms(extreme_outlier_columns_).minCoeff();
    if (has_rank_loss(extreme_outlier_columns_, (sum_of_squares.array().sqrt() > min_norm).count(),
                      expected_rank)) {
        throw PrecisionLossError(extreme_outlier_columns_.front());
    }
}

void normalize_signs(Matrix& directions, const RowVector& column_norms) {
    parallel_for_rows(directions.rows(), 2 * directions.cols(), [&](Index i) {
        auto direction = directions.row(i);
        const auto terms = direction.cwiseProduct(column_norms).cwiseAbs();
        const double max_term = terms.maxCoeff();
        Index max_index = 0;
        while (terms[max_index] < sign_tie_ratio * max_term) ++max_index;
        const double sign = direction[max_index] < 0 ? -1 : 1;
        // Adding 0.0 converts -0.0 to 0.0.
        direction = (column_norms.array() > 0).select(sign * direction.array() + 0.0, 0.0);
    });
}

}  // namespace fisherkit
