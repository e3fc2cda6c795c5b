// Shrinkage of PLDA's sufficient statistics. EM then maximizes the likelihood of the shrunk
// statistics, so that the amount of shrinkage does not depend on the iteration count.
#pragma once

#include "lda/shrinkage.h"
#include "statistics/column_diagnostics.h"

namespace fisherkit {

// Returns T with T S T' = I, where S is the within-class scatter of the varying columns, shrunk
// toward a multiple of the identity.
Matrix compute_shrunk_whitener(const ClassStatistics& statistics, const PresentClasses& classes,
                               const ColumnDiagnostics& diagnostics, const Shrinkage& shrinkage);

// Shrinks the covariance of the whitened `centered_means` toward a multiple of the identity.
// Rotates them and `whitener` to its eigenbasis, and scales the means down in each direction whose
// variance decreases. Returns the variance that remains to be added in each direction.
Vector shrink_class_means(Matrix& centered_means, Matrix& whitener, const Shrinkage& shrinkage);

}  // namespace fisherkit
