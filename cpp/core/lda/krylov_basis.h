// Block Krylov iteration with deflation. The basis spans S A, S A^2, ..., S A^block_count, where A
// is the total scatter and S a fixed random sketch. S combines columns, so the result does not
// depend on the row order. Every basis vector is in the range of A, so directions without variance
// get no weight.
#pragma once

#include <optional>

#include "lda/pca.h"
#include "lda/scatter_operator.h"

namespace fisherkit {

// On entry, the first rows of `basis` hold S W, for the within-class scatter W. Overwrites its
// leading rows with the orthonormal basis, and returns the problem in that basis, without error
// bounds. None if deflation is needed and the operator is an explicit matrix, which has already
// lost the small directions.
std::optional<ReducedProblem> build_krylov_basis(ScatterOperator& within, const Sketch& sketch,
                                                 const Matrix& centered_means,
                                                 const PresentClasses& classes,
                                                 const ColumnDiagnostics& columns,
                                                 KrylovShape shape, Matrix& basis);

}  // namespace fisherkit
