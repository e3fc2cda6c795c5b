#pragma once

#include "linalg/matrix_ref.h"

namespace fisherkit {

// Householder tridiagonalization of a symmetric matrix with both triangles. Leaves the tridiagonal
// and the reflectors in the upper triangle, and writes the reflectors' `rows - 1` factors to `tau`.
void reduce_to_tridiagonal(OutputMatrixRef<double> symmetric, double* tau);

}  // namespace fisherkit
