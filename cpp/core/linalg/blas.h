// Multithreaded matrix products, under their BLAS names, and related matrix operations.
//
// They are implemented here because a shared BLAS has process-wide thread settings, and because
// Eigen's products are about half as fast on some triangular shapes.
#pragma once

#include "linalg/matrix.h"
#include "linalg/matrix_ref.h"
#include "system/cost_model.h"

namespace fisherkit {

// GEMM: output = a b, or += or -=.
template <class T>
void gemm(MatrixRef<T> output, InputMatrixRef<T> a, InputMatrixRef<T> b,
          AccumulateMode mode = AccumulateMode::Assign);

// SYRK: the same for a a', in the lower triangle of `output` only.
template <class T>
void syrk(MatrixRef<T> output, InputMatrixRef<T> a, AccumulateMode mode = AccumulateMode::Assign);

// TRMM: rows = lower rows, for a lower triangular matrix with explicit zeros above its diagonal.
void trmm(MatrixRef<double> rows, const Matrix& lower);

Matrix multiply_matrices(InputMatrixRef<double> a, InputMatrixRef<double> b);

// The Gram matrix a a', with both triangles.
Matrix compute_gram(InputMatrixRef<double> a);

// Copies rows of the same shape, rounding them to T.
template <class T>
void convert_rows(MatrixRef<T> output, ConstMatrixRef<double> rows);

template <class T>
RowMajorMatrix<T> convert_matrix(ConstMatrixRef<double> rows) {
    RowMajorMatrix<T> output = allocate_matrix<T>(rows.rows(), rows.cols());
    convert_rows<T>(output, rows);
    return output;
}

Matrix transpose_matrix(ConstMatrixRef<double> rows);

// Copies the lower triangle into the upper.
void symmetrize(Matrix& matrix);

// Adds the lower triangle of `term` to that of `sum`.
void add_lower_triangle(Matrix& sum, const RowMajorMatrix<float>& term);

}  // namespace fisherkit
