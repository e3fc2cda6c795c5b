// Separates redundant columns from nearly collinear ones, such as a start time and an end time.
#pragma once

#include <optional>
#include <vector>

#include "calibration/logistic_loss.h"

namespace fisherkit {

// A = L D L', without pivoting. Eigen::LDLT cannot be cancelled.
class LdlFactorization {
  public:
    // Reads the lower triangle.
    explicit LdlFactorization(Matrix matrix);

    [[nodiscard]] Vector solve(Vector right_hand_side) const;
    [[nodiscard]] double min_pivot() const { return factors_.diagonal().minCoeff(); }

  private:
    Matrix factors_;  // L below the diagonal, and D on it
};

// The features that are not combinations of earlier ones, by Cholesky elimination.
std::vector<Index> find_independent_features(const Matrix& gram,
                                             const std::vector<ColumnScaling>& scalings);

// The same regression, with each nearly collinear column replaced by its residual.
struct OrthogonalizedFeatures {
    Matrix features;  // a row per trial, without the intercept
    std::vector<ColumnScaling> scalings;
    std::vector<Index> replaced;  // feature indices, where 0 is the intercept
    Matrix combinations;          // each replaced feature in terms of the original ones, by row

    [[nodiscard]] Vector to_original_basis(const Vector& coefficients) const;
};

// The Gram matrix squares the condition number, so `find_independent_features` also drops a column
// that agrees with others to 6 digits. This computes the dropped columns' residuals from the
// scores, and returns nothing if they are all within the rounding error of the scores' dtype.
std::optional<OrthogonalizedFeatures> orthogonalize_features(const LogisticLoss& loss,
                                                             const LabeledScores& data,
                                                             const std::vector<Index>& independent);

}  // namespace fisherkit
