// Factors and inverse factors of scatter matrices, and orthonormalization.
#pragma once

#include <optional>
#include <stdexcept>
#include <utility>

#include "linalg/matrix.h"
#include "linalg/tolerances.h"

namespace fisherkit {

// For factorizations that can fail in general, where the caller knows that this one cannot.
template <class Result>
Result unwrap_or_throw(std::optional<Result>&& result) {
    if (!result)
        throw std::runtime_error(
            "internal error: the factorization of a well-conditioned matrix failed");
    return std::move(*result);
}

// Scales S to a unit diagonal, leaving constant columns alone. Returns each column's factor.
Vector equilibrate(Matrix& scatter);

// Pivoted Cholesky: rows R with R'R = S, from its lower triangle. It stops at the numerical rank,
// or at `max_rank`. The work is proportional to the rank.
Matrix compute_pivoted_cholesky(const Matrix& scatter,
                                Index max_rank = std::numeric_limits<Index>::max());

// Below this size a full eigenproblem is as fast as pivoted Cholesky and a smaller eigenproblem.
inline constexpr Index min_size_for_factorization = 128;

// T with T S T' = I, on the eigenvectors whose eigenvalue exceeds `cutoff` and the rounding error.
Matrix compute_truncated_whitener(const Matrix& scatter, double cutoff);

// Subtracts from each row its part in the span of the orthonormal rows of `basis`.
void project_out(MatrixRef<double> rows, ConstMatrixRef<double> basis);

// One pass of Cholesky QR, for well-conditioned rows. Returns the lower triangular matrix that it
// multiplied them by.
Matrix orthonormalize(MatrixRef<double> rows);

}  // namespace fisherkit
