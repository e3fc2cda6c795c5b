#pragma once

#include "arrays/array_view.h"

namespace fisherkit {

// Writes the rows of `matrix` contiguously, as float or double, each scaled to the norm
// sqrt(matrix.cols). Throws NonFiniteError if a row is zero or is not finite.
template <class T>
void normalize_length(const MatrixView& matrix, T* output);

}  // namespace fisherkit
