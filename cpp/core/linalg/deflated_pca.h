// PCA with deflation, for singular values that span more decades than one eigenproblem can resolve.
//
// Forming F F' squares the condition number of F. So the dominant directions are projected out of F
// itself, and the Gram matrix of the remainder is formed again at its own scale.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "linalg/symmetric.h"
#include "linalg/tolerances.h"

namespace fisherkit {

// Whether a sum of squares is far enough from float32's overflow and underflow.
inline bool is_in_float32_range(double sum_of_squares) {
    return sum_of_squares > 1e-22 && sum_of_squares < 1e30;
}

// A matrix F that is generated in column panels. Threads may write different columns concurrently.
class ColumnSource {
  public:
    ColumnSource(Index rows, Index cols) : rows(rows), cols(cols) {}
    virtual ~ColumnSource() = default;

    // Called on one thread, before any of these columns are written.
    virtual void prepare(Range /*columns*/) {}
    virtual void write(Range columns, MatrixRef<float> output) = 0;
    virtual void write(Range columns, MatrixRef<double> output) = 0;
    // For each column, the norm below which a residual is rounding error. Called only after every
    // column has been written.
    [[nodiscard]] virtual RowVector get_error_bounds() const = 0;

    Index rows;
    Index cols;
};

// The lower triangle of F F', with products in T.
template <class T>
Matrix compute_blocked_gram(ColumnSource& source);

// row_coefficients F, using as many leading rows of F as `row_coefficients` has columns.
template <class T>
Matrix combine_rows(const Matrix& row_coefficients, ColumnSource& source);

// Maps coordinates in a basis back to feature space.
using BackProjection = std::function<Matrix(Matrix)>;

// Orthonormal directions V, by decreasing singular value.
struct PrincipalBasis {
    Matrix coordinates;   // V F'
    Vector error_bounds;  // of each row of `coordinates`
    Index float64_count;  // the number of leading directions computed in float64
    BackProjection back_project;
};

// The leading `count` directions, or all that exceed the error bounds. `gram` is
// compute_blocked_gram<T>(*source). Returns nothing if the range of T is too small.
template <class T>
std::optional<PrincipalBasis> compute_principal_basis(std::shared_ptr<ColumnSource> source,
                                                      Matrix gram, Index count);

// The same for a matrix in memory. Returns the directions and their squared singular values.
Eigenpairs compute_principal_directions(Matrix rows, Index count, const RowVector& error_bounds);

// At most `count` leading eigenpairs, omitting those that are not accurate. If a few dominate, it
// may return only those, at a fraction of the cost. `next_eigenvalue` receives an upper bound on
// the omitted eigenvalues.
Eigenpairs compute_significant_eigenpairs(Matrix symmetric, Index count,
                                          double* next_eigenvalue = nullptr);

}  // namespace fisherkit
