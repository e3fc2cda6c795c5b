#include "lda/pca.h"

#include <algorithm>

#include "linalg/blas.h"

namespace fisherkit {
namespace {

// An eigenproblem takes as long as this many times size^3 multiplications in a large GEMM.
constexpr double eigenproblem_cost = 5;

}  // namespace

void require_class_memory(Index class_count, Index column_count, const Subspace& subspace,
                          Index allocated_count) {
    // The means, the centered means, and their weighted or whitened copy. A caller that keeps the
    // means allocates four more.
    const Index matrix_count = (subspace.keeps_means ? 7 : 3) - allocated_count;
    require_memory(count_operations(class_count, matrix_count * column_count + 8, sizeof(double)),
                   "LDA on this many classes");
}

PcaMethod choose_pca_method(Index row_count, Index column_count, Index class_count,
                            const Subspace& subspace) {
    const auto estimate_eigenproblem_cost = [](Index size) {
        return eigenproblem_cost * count_operations(size, size, size);
    };
    const Index size = std::min(row_count, column_count);
    // A nearly square X has a singular scatter. Without PCA, that needs a full eigendecomposition,
    // whereas the Gram matrix needs only a Cholesky factorization.
    const Index extra_row_count =
        subspace.span == Subspace::Span::Principal ? 0 : std::min(class_count, column_count / 4);
    const PcaMethod exact_method =
        row_count < column_count + extra_row_count ? PcaMethod::Gram : PcaMethod::Scatter;
    if (size <= max_small_pca_size || subspace.dims >= size) return exact_method;

    const KrylovShape shape(subspace.dims, column_count);
    const Index basis_size = shape.basis_size();
    const double exact_cost =
        count_operations(row_count, column_count, size) / 2 + estimate_eigenproblem_cost(size);
    const double krylov_cost =
        count_operations(row_count, column_count, 2 * shape.block_count * shape.block_size) +
        5 * count_operations(basis_size, basis_size, column_count) +
        estimate_eigenproblem_cost(basis_size);
    return krylov_cost < exact_cost && basis_size < size ? PcaMethod::Krylov : exact_method;
}

bool is_scatter_cheap(const LabeledRows& data, const PresentClasses& classes,
                      const Subspace& subspace) {
    const Index row_count = data.count_weighted_rows();
    const Index column_count = data.matrix.cols;
    return column_count <= std::min(data.matrix.rows, max_small_pca_size) ||
           choose_pca_method(row_count, column_count, classes.count(), subspace) ==
               PcaMethod::Scatter;
}

Reduction reduce_dimension(const ClassStatistics& statistics, const PresentClasses& classes,
                           const Subspace& subspace) {
    require_class_memory(classes.count(), statistics.feature_count(), subspace, 1);
    // Uses Krylov iteration whenever a fit to the rows would, so that both give the same result.
    const PcaMethod pca_method = choose_pca_method(
        statistics.row_count(), statistics.feature_count(), classes.count(), subspace);
    return pca_method == PcaMethod::Krylov ? reduce_by_krylov(statistics, classes, subspace)
                                           : reduce_by_scatter(statistics, classes, subspace);
}

Reduction reduce_dimension(const LabeledRows& data, const PresentClasses& classes,
                           const Subspace& subspace, std::optional<PcaMethod> pca_method) {
    const Index column_count = data.matrix.cols;
    if (!pca_method) {
        pca_method =
            choose_pca_method(data.count_weighted_rows(), column_count, classes.count(), subspace);
    }
    if (pca_method == PcaMethod::Gram) return reduce_by_gram(data, classes, subspace);
    require_class_memory(data.class_count, column_count, subspace);
    if (pca_method == PcaMethod::Krylov) return reduce_by_krylov(data, classes, subspace);
    ClassStatistics statistics(column_count);
    statistics.add(data);
    return reduce_by_scatter(statistics, classes, subspace);
}

Reduction reduce_dimension(const ChunkedRows& chunks, const PresentClasses& classes,
                           const Subspace& subspace) {
    const LabeledRows& metadata = chunks.metadata;
    const Index column_count = metadata.matrix.cols;
    if (choose_pca_method(metadata.count_weighted_rows(), column_count, classes.count(),
                          subspace) == PcaMethod::Gram) {
        return reduce_by_gram(metadata, classes, subspace, chunks.read_columns);
    }
    require_class_memory(metadata.class_count, column_count, subspace);
    return reduce_by_krylov(chunks, classes, subspace);
}

}  // namespace fisherkit
