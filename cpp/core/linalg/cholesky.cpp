// Recursive blocked Cholesky factorization and triangular inversion. Nearly all the work is GEMM.
#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "linalg/blas.h"
#include "linalg/kernels/kernels.h"
#include "linalg/parallel_rows.h"
#include "linalg/symmetric.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr Index max_unblocked_size = 32;
// The rows per task: enough to amortize reading the factor.
constexpr Index solve_block_rows = 256;

// About half of `size`, rounded to whole SIMD vectors.
Index choose_split(Index size) {
    return ceil_div(size, max_unblocked_size) * max_unblocked_size / 2;
}

// NOLINTNEXTLINE(misc-no-recursion): it halves the size
void solve_recursively(MatrixRef<double> rows, ConstMatrixRef<double> lower) {
    if (lower.rows() <= max_unblocked_size) {
        kernels::trsm(OutputMatrixRef<double>::from_matrix(rows), lower);
        return;
    }
    check_cancellation();
    const Index head = choose_split(lower.rows());
    const Index tail = lower.rows() - head;
    solve_recursively(rows.leftCols(head), lower.topLeftCorner(head, head));
    gemm<double>(rows.rightCols(tail), rows.leftCols(head),
                 lower.bottomLeftCorner(tail, head).transpose(), AccumulateMode::Subtract);
    solve_recursively(rows.rightCols(tail), lower.bottomRightCorner(tail, tail));
}

// rows = rows inverse(lower)'.
void solve_triangular(MatrixRef<double> rows, ConstMatrixRef<double> lower) {
    const int thread_count = choose_thread_count(
        estimate_gemm_time<double>(count_operations(rows.rows(), lower.size()) / 2));
    const Index block_rows = std::min(solve_block_rows, ceil_div(rows.rows(), thread_count));
    parallel_for_blocks(rows.rows(), block_rows, thread_count, [&](Range block, int) {
        solve_recursively(rows.middleRows(block.first, block.size), lower);
    });
}

// Right-looking, on a copy of the transpose, so that the updates are independent and contiguous.
bool factorize_unblocked(MatrixRef<double> symmetric) {
    const Index size = symmetric.rows();
    std::array<std::array<double, max_unblocked_size>, max_unblocked_size> columns;
    for (Index i = 0; i < size; ++i) {
        for (Index j = 0; j <= i; ++j) columns[j][i] = symmetric(i, j);
    }
    for (Index k = 0; k < size; ++k) {
        auto& column = columns[k];
        if (column[k] <= 0 || !std::isfinite(column[k])) return false;
        symmetric(k, k) = std::sqrt(column[k]);
        for (Index i = k + 1; i < size; ++i) symmetric(i, k) = column[i] /= symmetric(k, k);
        for (Index j = k + 1; j < size; ++j) {
            const double factor = column[j];
#pragma omp simd
            for (Index i = j; i < size; ++i) columns[j][i] -= factor * column[i];
        }
    }
    return true;
}

// Overwrites the lower triangle with its factor. Returns false if it is not positive definite.
bool factorize_in_place(MatrixRef<double> symmetric) {  // NOLINT(misc-no-recursion)
    if (symmetric.rows() <= max_unblocked_size) return factorize_unblocked(symmetric);
    const Index head = choose_split(symmetric.rows());
    const Index tail = symmetric.rows() - head;
    if (!factorize_in_place(symmetric.topLeftCorner(head, head))) return false;
    solve_triangular(symmetric.bottomLeftCorner(tail, head), symmetric.topLeftCorner(head, head));
    syrk<double>(symmetric.bottomRightCorner(tail, tail), symmetric.bottomLeftCorner(tail, head),
                 AccumulateMode::Subtract);
    return factorize_in_place(symmetric.bottomRightCorner(tail, tail));
}

// Each panel of columns of the inverse depends only on a trailing submatrix. The panels are solved
// in parallel, and stored in the upper triangle until none needs the lower. Returns the squared
// norm.
double invert_lower_triangle(Matrix& lower) {
    const Index size = lower.rows();
    const Index width = size < 1500 ? 48 : 96;
    const int thread_count =
        choose_thread_count(estimate_gemm_time<double>(count_operations(size, size, size) / 3));
    parallel_for_blocks(lower.cols(), width, thread_count, [&](Range columns, int) {
        const Index length = size - columns.first;
        Matrix panel = Matrix::Identity(columns.size, length);
        solve_recursively(panel, lower.bottomRightCorner(length, length));
        for (Index i = 0; i < columns.size; ++i)
            lower.row(columns.first + i).tail(length - i - 1) = panel.row(i).tail(length - i - 1);
    });
    parallel_for_rows(
        ceil_div(size, max_unblocked_size), max_unblocked_size * size, [&](Index band) {
            const Range rows = Range::get_block(lower.rows(), max_unblocked_size, band);
            for (Index j = 0; j < rows.end(); ++j) {
                for (Index i = std::max(rows.first, j + 1); i < rows.end(); ++i)
                    lower(i, j) = std::exchange(lower(j, i), 0);
            }
            for (Index i = rows.first; i < rows.end(); ++i) lower(i, i) = 1 / lower(i, i);
        });
    double squared_norm = 0;
    for (Index i = 0; i < size; ++i) squared_norm += lower.row(i).head(i + 1).squaredNorm();
    return squared_norm;
}

}  // namespace

std::optional<Matrix> compute_cholesky(Matrix symmetric) {
    if (!factorize_in_place(symmetric)) return std::nullopt;
    symmetric.triangularView<Eigen::StrictlyUpper>().setZero();
    return symmetric;
}

bool are_eigenvalues_above(Matrix symmetric, double bound) {
    symmetric.diagonal().array() -= bound;
    return factorize_in_place(symmetric);
}

std::optional<Matrix> compute_inverse_cholesky(Matrix symmetric, double bound) {
    // The squared norm of the inverse factor is the sum of the reciprocal eigenvalues.
    if (factorize_in_place(symmetric) && invert_lower_triangle(symmetric) * bound < 1)
        return symmetric;
    return std::nullopt;
}

}  // namespace fisherkit
