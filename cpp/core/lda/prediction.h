// Class predictions and probabilities from the class scores Z x - M.
#pragma once

#include "arrays/array_view.h"

namespace fisherkit {

// Writes the argmax of each row's scores; a tie goes to the first class. The scores are computed
// in T, one tile at a time. Throws NonFiniteError unless all are finite.
template <class T>
void predict_classes(const MatrixView& rows, const MatrixView& z, const VectorView& m,
                     Index* class_indices);

// Replaces each row of the row-major `scores` by its softmax. A probability that rounds to zero
// becomes `underflow_value`. Scores may be minus infinity, but each row needs a finite one.
template <class T>
void apply_softmax(T* scores, Index row_count, Index class_count, T underflow_value);

}  // namespace fisherkit
