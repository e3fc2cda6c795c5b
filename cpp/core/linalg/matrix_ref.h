#pragma once

#include <type_traits>

#include "system/types.h"

namespace fisherkit {

// A read-only view of an Eigen matrix, block or transpose whose rows or columns are contiguous.
template <class T>
struct InputMatrixRef {
    const T* data;
    Index rows;
    Index cols;
    Index stride;
    bool is_row_major;

    InputMatrixRef(const T* data, Index rows, Index cols, Index stride, bool row_major)
        : data(data), rows(rows), cols(cols), stride(stride), is_row_major(row_major) {}

    template <class Dense>
        requires std::is_same_v<typename Dense::Scalar, T>
    // NOLINTNEXTLINE(misc-explicit-constructor): calls read as formulas
    InputMatrixRef(const Dense& matrix)
        : InputMatrixRef(matrix.data(), matrix.rows(), matrix.cols(), matrix.outerStride(),
                         Dense::IsRowMajor) {}

    [[nodiscard]] InputMatrixRef transpose() const {
        return {data, cols, rows, stride, !is_row_major};
    }
    [[nodiscard]] InputMatrixRef slice_rows(Range range) const {
        return {data + range.first * (is_row_major ? stride : 1), range.size, cols, stride,
                is_row_major};
    }
    [[nodiscard]] InputMatrixRef slice_columns(Range range) const {
        return transpose().slice_rows(range).transpose();
    }
};

// A writable view of a row-major matrix.
template <class T>
struct OutputMatrixRef {
    T* data;
    Index rows;
    Index cols;
    Index stride;

    template <class Dense>
    static OutputMatrixRef from_matrix(Dense&& matrix) {
        return {matrix.data(), matrix.rows(), matrix.cols(), matrix.outerStride()};
    }
    [[nodiscard]] T* row(Index index) const { return data + index * stride; }
    [[nodiscard]] OutputMatrixRef block(Range row_range, Range col_range) const {
        return {row(row_range.first) + col_range.first, row_range.size, col_range.size, stride};
    }
};

// How a product is stored in its output: =, += or -=.
enum class AccumulateMode : std::uint8_t { Assign, Add, Subtract };

}  // namespace fisherkit
