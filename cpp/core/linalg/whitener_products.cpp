#include "linalg/whitener_products.h"

#include <algorithm>
#include <vector>

#include "linalg/blas.h"
#include "linalg/parallel_rows.h"

namespace fisherkit {
namespace {

// Splits the rows of a matrix into strips, and finds the columns that each strip uses.
class RowStrips {
  public:
    explicit RowStrips(const Matrix& matrix)
        : matrix_(matrix),
          // Taller strips amortize packing better, but multiply more zeros.
          strip_rows_(matrix.rows() < 600 ? 48 : 96),
          row_lengths_(matrix.rows()) {
        parallel_for_rows(matrix.rows(), matrix.cols() / 2, [&](Index i) {
            Index length = matrix.cols();
            while (length > 0 && matrix(i, length - 1) == 0) --length;
            row_lengths_[i] = length;
        });
        for (Index i = 1; i < matrix.rows(); ++i)
            row_lengths_[i] = std::max(row_lengths_[i], row_lengths_[i - 1]);
    }

    [[nodiscard]] Index count() const { return ceil_div(matrix_.rows(), strip_rows_); }
    [[nodiscard]] Range get_rows(Index strip) const {
        return Range::get_block(matrix_.rows(), strip_rows_, strip);
    }
    // No strip has more columns than the next.
    [[nodiscard]] InputMatrixRef<double> get_strip(Index strip) const {
        const Range rows = get_rows(strip);
        return matrix_.block(rows.first, 0, rows.size, row_lengths_[rows.end() - 1]);
    }
    // The rows before this one are zero from `column` on.
    [[nodiscard]] Index find_first_row(Index column) const {
        return std::ranges::upper_bound(row_lengths_, column) - row_lengths_.begin();
    }

    // Calls body(strip) in parallel, with the longest strips first.
    template <class Body>
    void for_each(Index multiplications_per_element, Body body) const {
        const int thread_count = choose_thread_count(estimate_gemm_time<double>(
            count_operations(matrix_.size() / 2, multiplications_per_element)));
        parallel_for(count(), thread_count, [&](Index task, int) { body(count() - 1 - task); });
    }

  private:
    const Matrix& matrix_;
    Index strip_rows_;
    std::vector<Index> row_lengths_;  // a running maximum
};

}  // namespace

Matrix multiply_whitener_by(const Matrix& whitener, ConstMatrixRef<double> b) {
    const RowStrips strips(whitener);
    Matrix output = allocate_matrix(whitener.rows(), b.cols());
    strips.for_each(b.cols(), [&](Index index) {
        const InputMatrixRef<double> strip = strips.get_strip(index);
        gemm<double>(output.middleRows(strips.get_rows(index).first, strip.rows), strip,
                     b.topRows(strip.cols));
    });
    return output;
}

Matrix multiply_by_whitener(ConstMatrixRef<double> a, const Matrix& whitener) {
    constexpr Index panel_width = 48;
    const RowStrips strips(whitener);
    Matrix output = allocate_matrix(a.rows(), whitener.cols());
    const int thread_count = choose_thread_count(
        estimate_gemm_time<double>(count_operations(a.rows(), whitener.size() / 2)));
    parallel_for_blocks(whitener.cols(), panel_width, thread_count, [&](Range cols, int) {
        const Index first_row = strips.find_first_row(cols.first);
        const Range inner{first_row, whitener.rows() - first_row};
        gemm<double>(output.middleCols(cols.first, cols.size),
                     InputMatrixRef<double>(a).slice_columns(inner),
                     InputMatrixRef<double>(whitener).slice_rows(inner).slice_columns(cols));
    });
    return output;
}

Matrix whiten_symmetric(const Matrix& whitener, const Matrix& symmetric) {
    const RowStrips strips(whitener);
    Matrix output = allocate_matrix(whitener.rows(), whitener.rows());
    strips.for_each(whitener.cols(), [&](Index index) {
        const Range rows = strips.get_rows(index);
        const InputMatrixRef<double> strip = strips.get_strip(index);
        const Matrix product =
            multiply_matrices(strip, symmetric.topLeftCorner(strip.cols, strip.cols));
        for (Index earlier_index = 0; earlier_index <= index; ++earlier_index) {
            const InputMatrixRef<double> earlier = strips.get_strip(earlier_index);
            gemm<double>(output.block(rows.first, strips.get_rows(earlier_index).first, rows.size,
                                      earlier.rows),
                         product.leftCols(earlier.cols), earlier.transpose());
        }
        for (Index i = rows.first; i < rows.end(); ++i)
            std::fill_n(&output(i, i) + 1, output.cols() - i - 1, 0);
    });
    return output;
}

}  // namespace fisherkit
