// The symmetric eigenproblem, by the steps of LAPACK's dsyevd: Householder tridiagonalization,
// divide and conquer, and back-transformation of the requested eigenvectors only.
#include <algorithm>
#include <cmath>
#include <limits>

#include "linalg/blas.h"
#include "linalg/parallel_rows.h"
#include "linalg/qr.h"
#include "linalg/symmetric.h"
#include "linalg/tridiagonal.h"
#include "linalg/tridiagonalization.h"

namespace fisherkit {
namespace {

// Scales the lower triangle by a power of two so that no square overflows, and returns the factor
// that undoes it.
double normalize_exponent(Matrix& symmetric) {
    const Index size = symmetric.rows();
    Vector row_maxima(size);
    parallel_for_rows(size, size / 2, [&](Index i) {
        row_maxima[i] = symmetric.row(i).head(i + 1).cwiseAbs().maxCoeff<Eigen::PropagateNaN>();
        if (!std::isfinite(row_maxima[i])) throw NonFiniteError();
    });
    const double max_magnitude = row_maxima.maxCoeff();
    const double scale =
        std::exp2(std::logb(std::max(max_magnitude, std::numeric_limits<double>::min())));
    parallel_for_rows(size, size / 2, [&](Index i) { symmetric.row(i).head(i + 1) *= 1 / scale; });
    return scale;
}

}  // namespace

Eigenpairs compute_leading_eigenpairs(Matrix symmetric, Index count) {
    const Index size = symmetric.rows();
    if (size == 0) return {};
    require_memory(3 * count_operations(size, size, sizeof(double)), "an eigenproblem this large");
    const double scale = normalize_exponent(symmetric);
    symmetrize(symmetric);
    Vector tau(size - 1);
    reduce_to_tridiagonal(OutputMatrixRef<double>::from_matrix(symmetric), tau.data());
    Eigenpairs pairs = compute_tridiagonal_eigenpairs(symmetric.diagonal(), symmetric.diagonal(1),
                                                      std::min(count, size));
    back_transform_eigenvectors(pairs.vectors.rightCols(size - 1),
                                symmetric.topRightCorner(size - 1, size - 1), tau.data());
    pairs.values *= scale;
    return pairs;
}

}  // namespace fisherkit
