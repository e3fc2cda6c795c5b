// Covariance estimates and changes of basis for the scikit-learn estimator.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lda/pca.h"
#include "lda/shrinkage.h"

namespace fisherkit {

enum class CovarianceType : std::uint8_t { WithinClass, Total };

// The scatter divided by the total weight, after shrinkage.
Matrix compute_covariance(const ClassStatistics& statistics, CovarianceType type,
                          Shrinkage shrinkage = {});

// The indices of each class's rows of positive weight.
std::vector<std::vector<Index>> group_rows_by_class(const LabeledRows& data);

// sum_k priors[k] C_k, where C_k is the Ledoit-Wolf estimate of the covariance of class k. The
// shrinkage also counts `omitted_column_count` columns of zeros that are not in `data`.
Matrix compute_ledoit_wolf_covariance(const LabeledRows& data, const Vector& priors,
                                      Index omitted_column_count);

// Returns the covariance of the rows of a matrix.
using CovarianceEstimator = std::function<Matrix(Matrix)>;

// The same sum with C_k from `estimator`. Weights must be integers: they are repeat counts.
Matrix compute_pooled_covariance(const LabeledRows& data, const Vector& priors,
                                 const CovarianceEstimator& estimator);

// The change of coordinates x -> basis (x - center), and the statistics in the new coordinates.
struct ProjectedStatistics {
    ClassStatistics statistics;
    Matrix basis;
    ColumnDiagnostics columns;  // of the original features; holds the center

    [[nodiscard]] Matrix project_rows(const MatrixView& rows) const;
};

// Onto the `pca_dims` leading principal directions.
ProjectedStatistics project_onto_principal_directions(const ClassStatistics& statistics,
                                                      const PresentClasses& classes, Index pca_dims,
                                                      double min_deviation);

// Onto directions in which the within-class covariance is the identity, from the SVD of the
// standardized factor R of the scatter. Forming R'R squares the condition number, and so loses
// the difference of two nearly collinear features. Singular values up to `tolerance`, or within
// the rounding error, are dropped. Returns nothing if the statistics are well conditioned, in
// which case they store no factor.
std::optional<ProjectedStatistics> project_onto_whitened_directions(
    const ClassStatistics& statistics, const PresentClasses& classes, double tolerance,
    double min_deviation);

}  // namespace fisherkit
