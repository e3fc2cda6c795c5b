#pragma once

#include <Eigen/Core>

#include "arrays/random.h"
#include "system/memory.h"
#include "system/types.h"

namespace fisherkit {

// Samples and directions are rows throughout, as in NumPy.
template <class T>
using RowMajorMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Matrix = RowMajorMatrix<double>;
using Vector = Eigen::VectorXd;
using RowVector = Eigen::RowVectorXd;

template <class T>
using MatrixRef = Eigen::Ref<RowMajorMatrix<T>>;
template <class T>
using ConstMatrixRef = Eigen::Ref<const RowMajorMatrix<T>>;

template <class T = double>
RowMajorMatrix<T> allocate_matrix(Index rows, Index cols) {
    RowMajorMatrix<T> matrix(rows, cols);
    prefer_huge_pages(matrix.data(), matrix.size() * sizeof(T));
    return matrix;
}

template <class T = double>
RowMajorMatrix<T> allocate_zeros(Index rows, Index cols) {
    RowMajorMatrix<T> matrix = allocate_matrix<T>(rows, cols);
    matrix.setZero();
    return matrix;
}

// Reallocates the matrix unless it already has this shape. The elements are unspecified.
template <class T>
RowMajorMatrix<T>& ensure_shape(RowMajorMatrix<T>& matrix, Index rows, Index cols) {
    if (matrix.rows() != rows || matrix.cols() != cols) matrix = allocate_matrix<T>(rows, cols);
    return matrix;
}

// Evaluates an expression into huge pages, which have cheaper page faults.
template <class Expression>
RowMajorMatrix<typename Expression::Scalar> evaluate_expression(const Expression& expression) {
    auto matrix =
        allocate_matrix<typename Expression::Scalar>(expression.rows(), expression.cols());
    matrix = expression;
    return matrix;
}

inline void append_rows(Matrix& matrix, ConstMatrixRef<double> rows) {
    matrix.conservativeResize(matrix.rows() + rows.rows(), rows.cols());
    matrix.bottomRows(rows.rows()) = rows;
}

// Uniform in [-1, 1), and determined by `seed`.
inline Matrix make_random_matrix(Index rows, Index cols, std::uint64_t seed = 0) {
    Matrix matrix = allocate_matrix(rows, cols);
    Random random(seed);
    for (double& entry : matrix.reshaped<Eigen::RowMajor>())
        entry = random.generate_signed_uniform();
    return matrix;
}

}  // namespace fisherkit
