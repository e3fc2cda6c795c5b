// Detects variance that is lost by forming the scatter R'R, which squares the condition number of
// R.
//
// An eigenvalue of the equilibrated scatter below `min_correlation_eigenvalue` means either
// collinear features, which is harmless, or variance lost to rounding, as with an outlier or two
// nearly equal timestamp features. Projecting vectors of known variance onto that eigenspace
// distinguishes them.
#pragma once

#include <vector>

#include "statistics/robust_statistics.h"

namespace fisherkit {

class NumericalNullSpace {
  public:
    // Reads the lower triangle of `scatter`, a sum of about `term_count` outer products.
    NumericalNullSpace(const Matrix& scatter, Index term_count);

    // Whether the pairs' differences have a null-space component above their rounding error.
    [[nodiscard]] bool contains_variance(const WithinClassPairs& pairs,
                                         const RobustColumnStatistics& robust_statistics) const;

    // The same for `partial_scatter`, the lower triangle of one summand of the scatter.
    [[nodiscard]] bool contains_variance(const Matrix& partial_scatter) const;

    [[nodiscard]] bool is_nonempty() const { return is_nonempty_; }
    [[nodiscard]] bool is_proven_empty() const { return !is_nonempty_ && !is_partial_; }

  private:
    // Projects each row onto the null space, and squares the elements.
    [[nodiscard]] Matrix compute_squared_projection(Matrix rows) const;

    std::vector<Index> columns_;
    Vector scales_;          // that give the scatter a unit diagonal
    Matrix inverse_factor_;  // inverse Cholesky factor of the equilibrated, shifted scatter
    bool is_partial_;        // only `columns_` were examined, not all varying columns
    bool is_nonempty_;
};

}  // namespace fisherkit
