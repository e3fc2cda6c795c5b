// Robust statistics of a stratified subsample of a batch. Unlike sums of squares, they are not
// dominated by outliers.
#pragma once

#include "statistics/residuals.h"

namespace fisherkit {

// `table` has one row per statistic and one column per feature. It is zero if there are no samples.
struct RobustColumnStatistics {
    static constexpr Index field_count = 3;

    explicit RobustColumnStatistics(Index feature_count)
        : table(Matrix::Zero(field_count, feature_count)) {}
    explicit RobustColumnStatistics(const LabeledRows& samples);

    [[nodiscard]] auto medians() const { return table.row(0); }
    // The median absolute deviation, over the values that differ from the median.
    [[nodiscard]] auto deviations() const { return table.row(1); }
    // The fraction of the sample weight whose dtype was float32 or float16, in every column.
    // Integers are exact, and float64 is float64 even if float32 could hold its values.
    [[nodiscard]] auto float32_fraction() const { return table.row(2); }
    void set_float32_fraction(double fraction) { table.row(2).setConstant(fraction); }

    Matrix table;
};

// Pairs of samples of the same class. Each difference is a direction of nonzero within-class
// variance.
struct WithinClassPairs {
    // If the batch has too few pairs, samples are paired with the previous mean of their class, for
    // which `get_previous_mean` returns null if there is none.
    WithinClassPairs(const LabeledRows& samples,
                     const std::function<const double*(ClassId)>& get_previous_mean);

    Matrix first_rows;
    Matrix second_rows;
};

// Sorts each column, in time quadratic in the row count.
void sort_each_column(Matrix& sample);

}  // namespace fisherkit
