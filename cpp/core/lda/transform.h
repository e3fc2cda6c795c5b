// The affine map x -> Z x - M.
#pragma once

#include "lda/fit.h"

namespace fisherkit {

// Rounds the directions to the row-major Z of type T, and returns the matching M. Rows beyond the
// rank of the data are zero. Throws if T lacks the range.
template <class T>
Vector write_transform(const LdaSolution& solution, Index row_count, T* z);

// Whether the terms of Z x are so much larger than Z x - M that M, and the sum, need float64.
bool has_large_offset(const LdaSolution& solution, const PresentClasses& classes);

// Requires a dense matrix.
MatrixView slice_rows(const MatrixView& matrix, Range rows);

// Writes the projection of each row to `out`. Computes in T, or in double if M has a wider dtype or
// subtracting it causes cancellation. Throws NonFiniteError unless all results are finite.
template <class T, class Out>
void apply_transform(const MatrixView& rows, const MatrixView& z, const VectorView& m, Out* out);

}  // namespace fisherkit
