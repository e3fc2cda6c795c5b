// Linear discriminant analysis.
#pragma once

#include "lda/lda_options.h"

namespace fisherkit {

struct LdaSolution {
    // One per row, most discriminant first. Fewer than requested only if the data has a lower rank.
    Matrix directions;
    Vector between_class_eigenvalues;  // one per direction
    RowVector center;
    RowVector robust_center;  // see ColumnDiagnostics
    Matrix class_means;       // by class ID; empty unless Subspace::keeps_means
    Matrix whitener;          // in feature space; empty unless requested
};

// `pca_method` overrides `choose_pca_method`, for tests.
LdaSolution fit_lda(const LabeledRows& data, const PresentClasses& classes,
                    const LdaOptions& options, std::optional<PcaMethod> pca_method = std::nullopt);
LdaSolution fit_lda(const ChunkedRows& chunks, const PresentClasses& classes,
                    const LdaOptions& options);
LdaSolution fit_lda(const ClassStatistics& statistics, const PresentClasses& classes,
                    const LdaOptions& options, bool returns_whitener = false);

}  // namespace fisherkit
