// The steps of dlib's `compute_lda_transform` (dlib/statistics/lda_abstract.h).
#include "lda/fit.h"

#include <algorithm>
#include <utility>

#include "lda/conditioning.h"
#include "lda/nonempty_columns.h"
#include "linalg/blas.h"

namespace fisherkit {
namespace {

// Step 1, which centers the rows and reduces their dimension by PCA, has produced `reduction`.
LdaSolution solve_lda(Reduction reduction, const PresentClasses& classes, Index row_count,
                      const LdaOptions& options, bool returns_whitener = false) {
    check_conditioning(reduction, classes, options.subspace, row_count);
    auto& [problem, back_project, columns, class_means] = reduction;

    // 2. Whiten the within-class scatter.
    const double sample_count = compute_effective_sample_count(classes.weights.sum(), row_count);
    Matrix whitener = options.whiten(reduction, classes, sample_count);

    // 3. Find the leading eigenvectors of the whitened between-class scatter.
    options.weight_classes(problem.centered_class_means, classes);
    Matrix whitened_means = multiply_matrices(problem.centered_class_means, whitener.transpose());
    problem = {};  // frees its memory
    const Index dims = std::min({options.dims, classes.count() - 1, whitener.rows()});
    Eigenpairs discriminants = compute_scatter_eigenpairs(std::move(whitened_means), dims);

    // 4. Map them back to feature space.
    Matrix directions = back_project(multiply_matrices(discriminants.vectors, whitener));
    normalize_signs(directions, columns.norms);
    return {
        std::move(directions),     std::move(discriminants.values),
        std::move(columns.center), std::move(columns.robust_center),
        std::move(class_means),    returns_whitener ? back_project(std::move(whitener)) : Matrix()};
}

}  // namespace

LdaSolution fit_lda(const LabeledRows& data, const PresentClasses& classes,
                    const LdaOptions& options, std::optional<PcaMethod> pca_method) {
    const auto fit_rows = [&](const LabeledRows& rows) {
        return solve_lda(reduce_dimension(rows, classes, options.subspace, pca_method), classes,
                         rows.count_weighted_rows(), options);
    };
    if (data.matrix.is_sparse() && options.subspace.span == Subspace::Span::Principal) {
        return fit_nonempty_columns(data, fit_rows);
    }
    return fit_rows(data);
}

LdaSolution fit_lda(const ChunkedRows& chunks, const PresentClasses& classes,
                    const LdaOptions& options) {
    return solve_lda(reduce_dimension(chunks, classes, options.subspace), classes,
                     chunks.metadata.count_weighted_rows(), options);
}

LdaSolution fit_lda(const ClassStatistics& statistics, const PresentClasses& classes,
                    const LdaOptions& options, bool returns_whitener) {
    return solve_lda(reduce_dimension(statistics, classes, options.subspace), classes,
                     statistics.row_count(), options, returns_whitener);
}

}  // namespace fisherkit
