#include "linalg/qr.h"

#include <algorithm>
#include <vector>

#include "linalg/blas.h"
#include "linalg/kernels/kernels.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Large enough for GEMM to run at full speed. Larger blocks cost more to form than they save.
constexpr Index max_reflector_block_size = 64;
// Blocking gains nothing on so few columns.
constexpr Index max_unblocked_columns = 8;
// Up to this many reflectors, forming their blocks costs more than applying them one at a time.
constexpr Index max_unblocked_reflector_count = 24;

enum class ReflectorOrder : std::uint8_t { Forward, Backward };

// A block of reflectors in the compact WY form H[0] ... H[k-1] = I - V' T V.
class BlockReflector {
  public:
    BlockReflector() = default;
    BlockReflector(ConstMatrixRef<double> reflectors, const double* tau)
        : vectors_(evaluate_expression(reflectors)),
          triangular_factor_(Matrix::Zero(reflectors.rows(), reflectors.rows())) {
        for (Index i = 0; i < vectors_.rows(); ++i) {
            std::fill_n(&vectors_(i, 0), i, 0);
            vectors_(i, i) = 1;
        }
        const Matrix gram = compute_gram(vectors_);
        for (Index i = 0; i < vectors_.rows(); ++i) {
            for (Index j = 0; j < i; ++j) {
                triangular_factor_.row(i).head(j + 1) -=
                    tau[i] * gram(i, j) * triangular_factor_.row(j).head(j + 1);
            }
            triangular_factor_(i, i) = tau[i];
        }
    }

    [[nodiscard]] Index get_length() const { return vectors_.cols(); }

    void apply(MatrixRef<double> rows, ReflectorOrder order) const {
        const InputMatrixRef<double> backward(triangular_factor_);
        const Matrix coefficients =
            multiply_matrices(multiply_matrices(rows, vectors_.transpose()),
                              order == ReflectorOrder::Forward ? backward.transpose() : backward);
        gemm<double>(rows, coefficients, vectors_, AccumulateMode::Subtract);
    }

  private:
    Matrix vectors_;
    Matrix triangular_factor_;  // T'
};

void apply_reflectors_backward(MatrixRef<double> rows, ConstMatrixRef<double> reflectors,
                               const double* tau) {
    for (Index k = reflectors.rows() - 1; k >= 0; --k) {
        const double* v = reflectors.row(k).data();
        for (Index i = 0; i < rows.rows(); ++i) {
            double* row = rows.row(i).data();
            double coefficient = row[k];
#pragma omp simd reduction(+ : coefficient)
            for (Index j = k + 1; j < rows.cols(); ++j) coefficient += row[j] * v[j];
            coefficient *= tau[k];
            row[k] -= coefficient;
#pragma omp simd
            for (Index j = k + 1; j < rows.cols(); ++j) row[j] -= coefficient * v[j];
        }
    }
}

// Recursive blocked Householder QR. Each row holds a column, so that the reflectors are contiguous.
void factorize_qr(MatrixRef<double> columns, double* tau) {  // NOLINT(misc-no-recursion)
    const Index step_count = columns.diagonalSize();
    if (columns.rows() <= max_unblocked_columns) {
        kernels::factorize_qr(OutputMatrixRef<double>::from_matrix(columns), tau);
        return;
    }
    const Index block_size =
        std::clamp(columns.rows() / 4, max_unblocked_columns, max_reflector_block_size);
    for (Index first = 0; first < step_count; first += block_size) {
        check_cancellation();
        const Index count = std::min(block_size, step_count - first);
        auto trailing = columns.bottomRightCorner(columns.rows() - first, columns.cols() - first);
        factorize_qr(trailing.topRows(count), tau + first);
        if (count == trailing.rows()) break;
        BlockReflector(trailing.topRows(count), tau + first)
            .apply(trailing.bottomRows(trailing.rows() - count), ReflectorOrder::Forward);
    }
}

}  // namespace

Matrix compute_qr_r_factor(Matrix rows) {
    Matrix columns = transpose_matrix(rows);
    rows = Matrix();
    Vector tau(columns.diagonalSize());
    if (tau.size() > 0) factorize_qr(columns, tau.data());
    Matrix factor = transpose_matrix(columns.leftCols(tau.size()));
    factor.triangularView<Eigen::StrictlyLower>().setZero();
    return factor;
}

void back_transform_eigenvectors(MatrixRef<double> rows, ConstMatrixRef<double> reflectors,
                                 const double* tau) {
    if (reflectors.rows() <= max_unblocked_reflector_count) {
        apply_reflectors_backward(rows, reflectors, tau);
        return;
    }
    // A multiple of the GEMM kernel's panel width, on every instruction set.
    const Index block_size = rows.rows() < 256 ? 24 : 48;
    const auto choose_threads = [&](Index row_count) {
        return choose_thread_count(
            estimate_gemm_time<double>(count_operations(row_count, reflectors.size())));
    };
    std::vector<BlockReflector> blocks(ceil_div(reflectors.rows(), block_size));
    parallel_for_blocks(
        reflectors.rows(), block_size, choose_threads(block_size), [&](Range block, int) {
            blocks[block.first / block_size] = {
                reflectors.block(block.first, block.first, block.size, rows.cols() - block.first),
                tau + block.first};
        });
    // The rows are independent, so one parallel loop applies all the blocks.
    const int thread_count = choose_threads(rows.rows());
    parallel_for(thread_count, thread_count, [&](Index index, int) {
        const Range range = Range::get_partition(rows.rows(), thread_count, index);
        for (Index i = std::ssize(blocks) - 1; i >= 0; --i) {
            check_cancellation();
            blocks[i].apply(
                rows.middleRows(range.first, range.size).rightCols(blocks[i].get_length()),
                ReflectorOrder::Backward);
        }
    });
}

}  // namespace fisherkit
