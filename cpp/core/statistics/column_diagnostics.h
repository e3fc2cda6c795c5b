// The norm of each column of X, its rounding error bound, and whether it has outliers.
#pragma once

#include <stdexcept>
#include <vector>

#include "linalg/tolerances.h"
#include "statistics/class_statistics.h"
#include "statistics/moments.h"

namespace fisherkit {

// Outliers in `column` and others are so large that the inliers are lost to rounding.
struct PrecisionLossError : std::domain_error {
    explicit PrecisionLossError(Index column);
    Index column;
};

// The values of `column` are so small that their squares or their weights are out of range.
struct ColumnUnderflowError : std::invalid_argument {
    explicit ColumnUnderflowError(Index column);
    Index column;
};

class ColumnDiagnostics : public ColumnMoments {
  public:
    // Throws unless some column varies within the classes and all sums of squares fit in double. A
    // column whose standard deviation is below `min_deviation` counts as constant if another is far
    // larger, and otherwise throws ColumnUnderflowError.
    ColumnDiagnostics(ColumnMoments moments, const PresentClasses& classes, Index row_count,
                      const RobustColumnStatistics& robust_statistics, double min_deviation);

    // For each column, the norm below which its residual after cancellation against other columns
    // is rounding error of the float64 arithmetic.
    RowVector error_bounds;
    // `error_bounds` plus the rounding error of float32 input.
    [[nodiscard]] RowVector compute_error_bounds(
        const RobustColumnStatistics& robust_statistics) const;
    // `error_bounds` plus the rounding error of an explicit scatter matrix, or of float32 input if
    // the statistics store a factor.
    [[nodiscard]] RowVector compute_error_bounds(const ClassStatistics& statistics) const;

    // Whether several columns have outliers, as an outlier row causes.
    [[nodiscard]] bool has_outlier_columns() const { return outlier_columns_.size() > 1; }

    // Throws PrecisionLossError if the outliers caused a loss of rank. `sum_of_squares` has an
    // entry for each principal direction found, and `expected_rank` is the largest possible count.
    void check_precision_loss(const Vector& sum_of_squares, Index expected_rank) const;
    // The same check, given only the numerical rank.
    void check_rank_loss(Index rank, Index expected_rank) const;

    RowVector robust_center;  // the mean, or the median for a column with outliers
    RowVector norms;          // of the centered columns; zero for those that count as constant
    std::vector<Index> varying_columns;

  private:
    double sqrt_total_weight_;
    std::vector<Index> outlier_columns_;
    std::vector<Index> extreme_outlier_columns_;  // a subset of those
};

// Chooses the sign of each direction so that its largest term is positive. A term is a weight times
// the norm of its column, and the first of tied terms decides.
void normalize_signs(Matrix& directions, const RowVector& column_norms);

}  // namespace fisherkit
