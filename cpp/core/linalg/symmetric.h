// Factorizations of finite symmetric matrices. Each reads only the lower triangle.
#pragma once

#include <optional>

#include "linalg/matrix.h"

namespace fisherkit {

struct Eigenpairs {
    Vector values;   // largest first
    Matrix vectors;  // one per row

    // How many values exceed `cutoff`.
    [[nodiscard]] Index count_above(double cutoff) const {
        return (values.array() > cutoff).count();
    }

    // Drops all but the first `count`.
    void truncate(Index count) {
        values.conservativeResize(count);
        vectors.conservativeResize(count, Eigen::NoChange);
    }
};

// The `count` largest eigenvalues, or all if there are fewer.
Eigenpairs compute_leading_eigenpairs(Matrix symmetric, Index count);

// The lower triangular L with L L' = S. None unless S is positive definite.
std::optional<Matrix> compute_cholesky(Matrix symmetric);

// Whether every eigenvalue exceeds `bound`.
bool are_eigenvalues_above(Matrix symmetric, double bound);

// The inverse of the Cholesky factor, so that T S T' = I. None unless that factor proves every
// eigenvalue to exceed `bound`, which it may fail to do for eigenvalues just above.
std::optional<Matrix> compute_inverse_cholesky(Matrix symmetric, double bound);

}  // namespace fisherkit
