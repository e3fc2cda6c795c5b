// scikit-learn's LinearDiscriminantAnalysis: its three solvers and its fitted attributes.
#pragma once

#include <optional>
#include <vector>

#include "lda/covariance.h"
#include "lda/fit.h"
#include "statistics/buffered_statistics.h"

namespace fisherkit {

enum class EstimatorSolver : std::uint8_t { Svd, Lsqr, Eigen };

struct EstimatorOptions {
    EstimatorSolver solver;
    Shrinkage shrinkage;  // of the pooled covariance
    // Whether each class's covariance is estimated separately, which requires the rows: by
    // `covariance_estimator` or, if that is empty, by Ledoit-Wolf shrinkage.
    bool is_per_class;
    CovarianceEstimator covariance_estimator;
    std::vector<Index> class_indices;  // in classes_, for each class ID of positive weight
    Vector priors;                     // in the order of classes_
    bool has_custom_priors;            // otherwise they are proportional to the class weights
    std::optional<Index> pca_dims;
    Index component_count;
    double tolerance;  // 0 unless the solver is Svd
    bool store_covariance;
    bool is_float32;  // the dtype of X
};

// A vector is one row. An attribute that the options do not produce is empty.
struct FittedAttribute {
    Matrix values;
    bool is_float32 = false;  // the dtype that Python stores
};

// Named as in scikit-learn, with classes in the order of classes_. `scalings` is transposed.
struct EstimatorAttributes {
    FittedAttribute means, xbar, scalings, explained_variance_ratio, coef, intercept, covariance;
    // If not empty, `means`, `xbar`, `scalings` and `coef` hold only these of the `feature_count`
    // columns, and the others are zero.
    std::vector<Index> nonempty_columns;
    Index feature_count = 0;
};

// Also sets `statistics`, for partial_fit, unless X is so wide that the fit avoids its scatter.
EstimatorAttributes fit_estimator(const LabeledRows& data, const EstimatorOptions& options,
                                  std::optional<BufferedClassStatistics>& statistics);

// The options must not require the rows: no per-class covariances, and no custom priors in a
// covariance.
EstimatorAttributes fit_estimator(const ClassStatistics& statistics,
                                  const EstimatorOptions& options);

// Every attribute but the covariance. Solvers other than Svd require `solution.whitener`.
EstimatorAttributes compute_estimator_attributes(LdaSolution solution,
                                                 const PresentClasses& classes,
                                                 const EstimatorOptions& options);

}  // namespace fisherkit
