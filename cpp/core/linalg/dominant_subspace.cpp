// Cholesky factorization with diagonal pivoting. An eigendecomposition would lose the small
// eigenvalues beside the dominant ones, and cost far more where none dominates.
#include "linalg/dominant_subspace.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "linalg/blas.h"
#include "linalg/factorizations.h"
#include "linalg/tolerances.h"

namespace fisherkit {
namespace {

// Pivots to try beyond those that the diagonal predicts, for directions that combine coordinates.
constexpr Index extra_pivot_count = 16;

Index count_dominant_coordinates(Vector diagonal) {
    std::ranges::sort(std::span(diagonal.data(), diagonal.size()), std::greater{});
    double tail_sum = 0;
    for (Index count = diagonal.size(); count > 0; --count) {
        const double variance = diagonal[count - 1];
        if (2 * count <= diagonal.size() && variance > min_dominant_gap_ratio * tail_sum)
            return count;
        tail_sum += variance;
    }
    return 0;
}

// The leading rows of the pivoted Cholesky factor that span the dominant directions.
Matrix compute_dominant_factor(const Matrix& scatter, const Eigen::ArrayXd& tolerances,
                               double variance_threshold) {
    const Index size = scatter.rows();
    const Index max_count =
        std::min(size / 2, count_dominant_coordinates(scatter.diagonal()) + extra_pivot_count);
    Matrix factor(size, size);
    Eigen::ArrayXd variances = scatter.diagonal();
    variances = (variances > tolerances).select(variances, 0);
    std::vector<Index> gaps;  // row counts after which the variance drops by the ratio
    Index rank = 0;
    Index above_threshold_count = 0;
    // A gap after k rows needs 2 k pivots to confirm that the remainder is not rounding error.
    while (rank <
           std::max({max_count, gaps.empty() ? 0 : 2 * gaps.back(), above_threshold_count + 1})) {
        Index pivot = 0;
        const double variance = variances.maxCoeff(&pivot);
        if (!(variance > 0)) break;
        auto row = factor.row(rank);
        row = scatter.row(pivot);
        for (Index i = 0; i < rank; ++i) row -= factor(i, pivot) * factor.row(i);
        row = (variances.transpose() > 0).select(row / std::sqrt(variance), 0);
        variances -= row.transpose().array().square();
        variances = (variances > tolerances).select(variances, 0);
        variances[pivot] = 0;
        if (rank == above_threshold_count && row.squaredNorm() > variance_threshold &&
            variances.sum() > 0) {
            ++above_threshold_count;
        }
        ++rank;
        if (rank <= max_count && row.squaredNorm() > min_dominant_gap_ratio * variances.sum()) {
            gaps.push_back(rank);
        }
    }
    while (!gaps.empty() && 2 * gaps.back() > rank) gaps.pop_back();
    return factor.topRows(std::max(above_threshold_count, gaps.empty() ? 0 : gaps.back()));
}

}  // namespace

std::optional<DominantSubspace> find_dominant_subspace(const Matrix& scatter,
                                                       const Vector& error_bounds,
                                                       double variance_threshold) {
    Eigen::ArrayXd tolerances = rank_tolerance * scatter.diagonal().cwiseAbs();
    if (error_bounds.size() > 0) tolerances += error_bounds.array().square();
    Matrix factor = compute_dominant_factor(scatter, tolerances, variance_threshold);
    if (factor.rows() == 0) return std::nullopt;

    Matrix remainder = evaluate_expression(scatter);
    gemm<double>(remainder, factor.transpose(), factor, AccumulateMode::Subtract);
    for (Index j = 0; j < scatter.rows(); ++j) {
        if (remainder(j, j) > tolerances[j]) continue;
        remainder.row(j).setZero();
        remainder.col(j).setZero();
    }
    factor.rowwise().normalize();
    orthonormalize(factor);
    return DominantSubspace{std::move(factor), std::move(remainder)};
}

}  // namespace fisherkit
