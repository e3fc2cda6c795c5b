// Blocked Householder QR.
#pragma once

#include "linalg/matrix.h"

namespace fisherkit {

// The upper trapezoidal R of a QR factorization: min(rows, cols) x cols, with R'R = rows' rows.
Matrix compute_qr_r_factor(Matrix rows);

// rows = rows H[k-1] ... H[0], where H[i] = I - tau[i] v v', and v is row i of `reflectors` with
// zeros before element i and 1 at element i.
void back_transform_eigenvectors(MatrixRef<double> rows, ConstMatrixRef<double> reflectors,
                                 const double* tau);

}  // namespace fisherkit
