#include "linalg/factorizations.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "linalg/blas.h"
#include "linalg/parallel_rows.h"
#include "linalg/symmetric.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Reads only the lower triangle.
Matrix gather_symmetric_rows(const Matrix& lower, std::span<const Index> rows) {
    Matrix gathered = allocate_matrix(std::ssize(rows), lower.cols());
    for (Index i = 0; i < gathered.rows(); ++i)
        gathered.row(i).head(rows[i]) = lower.row(rows[i]).head(rows[i]);
    const int thread_count = choose_thread_count(
        10 * estimate_scan_time(count_operations(gathered.rows(), gathered.cols())));
    parallel_for_blocks(gathered.cols(), 64, thread_count, [&](Range columns, int) {
        for (Index i = 0; i < gathered.rows(); ++i) {
            for (Index j = std::max(columns.first, rows[i]); j < columns.end(); ++j) {
                gathered(i, j) = lower(j, rows[i]);
            }
        }
    });
    return gathered;
}

}  // namespace

Vector equilibrate(Matrix& scatter) {
    Vector factors = scatter.diagonal().unaryExpr(
        [](double diagonal) { return diagonal > 0 ? 1 / std::sqrt(diagonal) : 1.0; });
    parallel_for_rows(scatter.rows(), scatter.cols(), [&](Index i) {
        scatter.row(i) = (factors[i] * scatter.row(i)).cwiseProduct(factors.transpose());
    });
    return factors;
}

// Blocked pivoted Cholesky. `remaining` is the diagonal of the Schur complement as a fraction of
// the original diagonal, so the choice of pivots does not depend on the scale of the columns.
Matrix compute_pivoted_cholesky(const Matrix& scatter, Index max_rank) {
    // Threshold pivoting: a pivot may be this fraction of the best, so one GEMM serves a whole
    // panel.
    constexpr double pivot_threshold = 0.25;
    constexpr Index panel_rows = 64;
    const Index size = scatter.rows();
    const Eigen::ArrayXd diagonal = scatter.diagonal();
    const Eigen::ArrayXd inverse_norms = (diagonal > 0).select(diagonal.rsqrt(), 0);
    Eigen::ArrayXd remaining = (diagonal > 0).cast<double>();
    Matrix factor = allocate_matrix(std::min(size, max_rank), size);
    std::vector<Index> order(size);
    std::iota(order.begin(), order.end(), 0);
    Index rank = 0;
    while (rank < factor.rows() && remaining.maxCoeff() > pivot_tolerance) {
        const auto candidates = std::span(order).first(std::min(panel_rows, size - rank));
        std::partial_sort(order.begin(), order.begin() + std::ssize(candidates), order.end(),
                          [&](Index a, Index b) {
                              return std::pair(-remaining[a], a) < std::pair(-remaining[b], b);
                          });
        Matrix panel = gather_symmetric_rows(scatter, candidates);
        const Matrix factor_columns = factor.topRows(rank)(Eigen::indexing::all, candidates);
        gemm<double>(panel, factor_columns.transpose(), factor.topRows(rank),
                     AccumulateMode::Subtract);
        for (const Index first = rank; rank < factor.rows(); ++rank) {
            Index best = 0;
            const double fraction = remaining(candidates).maxCoeff(&best);
            if (fraction <= pivot_tolerance || fraction < pivot_threshold * remaining.maxCoeff())
                break;
            const Index pivot = candidates[best];
            const auto recent = factor.middleRows(first, rank - first);
            gemm<double>(panel.middleRows(best, 1), recent.middleCols(pivot, 1).transpose(), recent,
                         AccumulateMode::Subtract);
            factor.row(rank) = inverse_norms[pivot] / std::sqrt(fraction) * panel.row(best);
            remaining -= (factor.row(rank).transpose().array() * inverse_norms).square();
            remaining[pivot] = 0;
            if (!remaining.allFinite()) throw NonFiniteError();
        }
        check_cancellation();
    }
    factor.conservativeResize(rank, size);
    return factor;
}

Matrix compute_truncated_whitener(const Matrix& scatter, double cutoff) {
    cutoff = std::max(cutoff, rank_tolerance * scatter.norm());
    // The squared norm of the inverse factor is the sum of the reciprocal eigenvalues. Where that
    // bound is too weak, a second factorization is still far cheaper than the eigenproblem.
    if (auto whitener = compute_inverse_cholesky(convert_matrix<double>(scatter), 0);
        whitener && (whitener->squaredNorm() * cutoff < 1 ||
                     are_eigenvalues_above(convert_matrix<double>(scatter), cutoff))) {
        return std::move(*whitener);
    }
    if (scatter.rows() >= min_size_for_factorization) {
        const Index max_rank = scatter.rows() * 2 / 3;
        if (const Matrix factor = compute_pivoted_cholesky(scatter, max_rank);
            factor.rows() < max_rank) {
            Eigenpairs pairs = compute_leading_eigenpairs(compute_gram(factor), factor.rows());
            pairs.truncate(pairs.count_above(cutoff));
            for (Index i = 0; i < pairs.values.size(); ++i)
                pairs.vectors.row(i) *= 1 / pairs.values[i];
            return multiply_matrices(pairs.vectors, factor);
        }
    }
    Eigenpairs pairs = compute_leading_eigenpairs(convert_matrix<double>(scatter), scatter.rows());
    pairs.truncate(pairs.count_above(cutoff));
    for (Index i = 0; i < pairs.values.size(); ++i)
        pairs.vectors.row(i) *= 1 / std::sqrt(pairs.values[i]);
    return std::move(pairs.vectors);
}

void project_out(MatrixRef<double> rows, ConstMatrixRef<double> basis) {
    gemm<double>(rows, multiply_matrices(rows, basis.transpose()), basis, AccumulateMode::Subtract);
}

Matrix orthonormalize(MatrixRef<double> rows) {
    Matrix lower = unwrap_or_throw(compute_inverse_cholesky(compute_gram(rows), 0));
    trmm(rows, lower);
    return lower;
}

}  // namespace fisherkit
