#pragma once

#include "linalg/symmetric.h"

namespace fisherkit {

// The `count` largest eigenpairs of a symmetric tridiagonal matrix whose spectral norm is at
// least 1. That scale makes elements below `min_tridiagonal_element` negligible.
Eigenpairs compute_tridiagonal_eigenpairs(Vector diagonal, Vector off_diagonal, Index count);

}  // namespace fisherkit
