// The single-threaded SIMD kernels under the blocked products and factorizations.
#pragma once

#include "linalg/matrix_ref.h"

namespace fisherkit::kernels {

// GEMM: output = a b, or += or -=. `output` must not be empty.
template <class T>
void gemm(OutputMatrixRef<T> output, InputMatrixRef<T> a, InputMatrixRef<T> b, AccumulateMode mode);

// SYRK: the same for a a', in the lower triangle of `output` only.
template <class T>
void syrk(OutputMatrixRef<T> output, InputMatrixRef<T> a, AccumulateMode mode);

// TRSM: rows = rows inverse(lower)', for a row-major lower triangular matrix.
void trsm(OutputMatrixRef<double> rows, InputMatrixRef<double> lower);

// Unblocked Householder QR of the transpose of `columns`, stored as LAPACK's dgeqrf stores it.
void factorize_qr(OutputMatrixRef<double> columns, double* tau);

// Householder tridiagonalization. Like LAPACK's dsytrd, it leaves the tridiagonal and the
// reflectors in the upper triangle.
void tridiagonalize(OutputMatrixRef<double> symmetric, double* tau);

}  // namespace fisherkit::kernels
