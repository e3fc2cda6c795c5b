// The steps of `fit_lda` that must handle ill-conditioned data: outliers, columns of very different
// scales, a singular within-class scatter, and class means of deficient rank.
#pragma once

#include "lda/pca.h"

namespace fisherkit {

// Throws PrecisionLossError if outliers caused PCA to lose directions, and std::invalid_argument if
// the within-class scatter is zero along all that it kept.
void check_conditioning(const Reduction& reduction, const PresentClasses& classes,
                        const Subspace& subspace, Index row_count);

// Rows T with T S T' = I, for the within-class scatter S, which this may consume. If S is singular,
// its eigenvalues are first raised to `whitening_eigenvalue_floor` times the largest.
Matrix compute_floored_whitener(ReducedProblem& problem, const PresentClasses& classes);

// The leading `count` eigenpairs of R'R, for the matrix R of `rows`. Beyond the rank of R, the
// eigenvalues are zero, and the eigenvectors are a deterministic orthonormal completion.
Eigenpairs compute_scatter_eigenpairs(Matrix rows, Index count);

}  // namespace fisherkit
