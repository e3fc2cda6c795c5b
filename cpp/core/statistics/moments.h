#pragma once

#include <vector>

#include "statistics/residuals.h"

namespace fisherkit {

// The classes that have positive weight. Throws unless there are at least two.
struct PresentClasses {
    explicit PresentClasses(const Eigen::Ref<const Vector>& all_weights);
    explicit PresentClasses(const LabeledRows& samples);

    [[nodiscard]] Index count() const { return weights.size(); }

    std::vector<Index> ids;
    Vector weights;
};

// The first and second moments of each feature.
struct ColumnMoments {
    explicit ColumnMoments(Index feature_count);

    [[nodiscard]] RowVector compute_total_sum_of_squares() const {
        return within_sum_of_squares + between_sum_of_squares;
    }

    RowVector center;                 // the weighted mean of all samples
    RowVector within_sum_of_squares;  // the diagonal of the within-class scatter
    RowVector between_sum_of_squares;
    RowVector max_abs_mean;  // over the classes
};

// Returns the mean of each present class minus the overall mean. Sets the fields of `moments` that
// depend on the means, starting at `first_column`.
Matrix compute_centered_class_means(const ClassMeans& class_means,
                                    const PresentClasses& present_classes, ColumnMoments& moments,
                                    Index first_column = 0);

// Adds the sum of squares of each column of `rows` to `sums`.
template <class T>
void add_column_sum_of_squares(ConstMatrixRef<T> rows, double* sums);

}  // namespace fisherkit
