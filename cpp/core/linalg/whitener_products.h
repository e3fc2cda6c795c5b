// Products with a whitener T. It is usually an inverse Cholesky factor, which is lower triangular,
// so these skip the zeros at the end of its rows. They are correct for any matrix.
#pragma once

#include "linalg/matrix.h"

namespace fisherkit {

// T b.
Matrix multiply_whitener_by(const Matrix& whitener, ConstMatrixRef<double> b);

// a T.
Matrix multiply_by_whitener(ConstMatrixRef<double> a, const Matrix& whitener);

// The lower triangle of T S T', with zeros above it. S needs both triangles.
Matrix whiten_symmetric(const Matrix& whitener, const Matrix& symmetric);

}  // namespace fisherkit
