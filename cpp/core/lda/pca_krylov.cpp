// Approximate PCA: the Rayleigh-Ritz method on the block Krylov space of krylov_basis.h.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "lda/krylov_basis.h"
#include "linalg/blas.h"
#include "linalg/factorizations.h"
#include "linalg/tolerances.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// The error bound for each row of `basis`, in whose coordinates `problem` is given.
Vector compute_basis_error_bounds(ConstMatrixRef<double> basis, const ReducedProblem& problem,
                                  const ColumnDiagnostics& columns, bool use_float32) {
    RowVector column_errors = (columns.norms.array() > 0).select(columns.error_bounds, 0);
    const double relative_error =
        use_float32 ? std::sqrt(krylov_float32_tolerance) : cross_product_tolerance;
    if (use_float32) column_errors += relative_error * columns.within_sum_of_squares.cwiseSqrt();
    Vector error_bounds =
        relative_error * problem.within_scatter.diagonal().cwiseMax(0).cwiseSqrt();
    parallel_for(
        basis.rows(),
        choose_thread_count(estimate_scan_time(count_operations(basis.rows(), basis.cols()))),
        [&](Index i, int) {
            error_bounds[i] =
                std::hypot(error_bounds[i], basis.row(i).cwiseProduct(column_errors).norm());
        });
    return error_bounds;
}

// None if the operator lacks the precision or the range.
std::optional<Reduction> try_krylov_reduction(std::unique_ptr<ScatterOperator> within,
                                              Index row_count, Index column_count,
                                              const PresentClasses& classes,
                                              const Subspace& subspace) {
    const bool use_float32 = within->uses_float32();
    const KrylovShape shape(subspace.dims, column_count);
    require_memory(
        count_operations(3 * shape.basis_size() + classes.count(), column_count, sizeof(double)),
        "PCA on the columns of X");

    const Sketch sketch(shape.block_size, column_count);
    Matrix basis = allocate_matrix(shape.basis_size(), column_count);
    ColumnMoments moments(column_count);
    moments.within_sum_of_squares = within->apply_to_sketch(sketch, basis.topRows(sketch.rows()));
    const Matrix centered_means = compute_centered_class_means(within->means(), classes, moments);
    ColumnDiagnostics columns(std::move(moments), classes, row_count, within->robust_statistics(),
                              subspace.min_standard_deviation);
    if (use_float32 && !is_in_float32_range(columns.within_sum_of_squares.sum())) {
        return std::nullopt;
    }

    auto maybe_projected =
        build_krylov_basis(*within, sketch, centered_means, classes, columns, shape, basis);
    if (!maybe_projected) return std::nullopt;
    ReducedProblem& projected = *maybe_projected;
    projected.error_bounds = compute_basis_error_bounds(basis.topRows(projected.size()), projected,
                                                        columns, use_float32);
    if (use_float32 && !is_in_float32_range(projected.within_scatter.diagonal().minCoeff())) {
        return std::nullopt;
    }
    auto [problem, principal] = reduce_to_principal(projected, classes, subspace.dims, [&] {
        return compute_pivoted_cholesky(projected.within_scatter);
    });
    if (use_float32 && (problem.size() < subspace.dims || !problem.has_full_rank())) {
        return std::nullopt;
    }

    auto back_project = [principal = std::move(principal),
                         basis = std::move(basis)](const Matrix& directions) {
        return multiply_matrices(multiply_matrices(directions, principal),
                                 basis.topRows(principal.cols()));
    };
    return Reduction{
        std::move(problem), std::move(back_project), std::move(columns),
        subspace.keeps_means ? evaluate_expression(within->means().means()) : Matrix()};
}

// Tries float32 if the dtype allows it and it is faster, and falls back to float64.
// `make_operator(use_float32)` returns the scatter operator.
template <class MakeOperator>
Reduction reduce_with_precision_fallback(MakeOperator make_operator, const LabeledRows& data,
                                         const PresentClasses& classes, const Subspace& subspace) {
    const Index row_count = data.count_weighted_rows();
    const Index column_count = data.matrix.cols;
    if (data.can_use_float32() && !data.matrix.is_sparse() &&
        should_use_float32(count_operations(row_count, column_count, 8 * subspace.dims))) {
        if (auto reduction = try_krylov_reduction(make_operator(true), row_count, column_count,
                                                  classes, subspace)) {
            return std::move(*reduction);
        }
    }
    return unwrap_or_throw(
        try_krylov_reduction(make_operator(false), row_count, column_count, classes, subspace));
}

}  // namespace

// On flat, decaying and step-shaped test spectra, three blocks capture as much variance as dlib's
// five power iterations. That requires oversampling, which grows with the logarithm of the ratio of
// columns to directions. Small blocks are more sensitive to the start, so they get five blocks and
// eight extra directions.
KrylovShape::KrylovShape(Index principal_dims, Index column_count)
    : block_count(principal_dims < 64 ? 5 : 3) {
    const auto dims = static_cast<double>(principal_dims);
    const double log_column_ratio =
        std::max(0.0, std::log(static_cast<double>(column_count) / (25 * dims)));
    block_size =
        principal_dims + (block_count > 3 ? 8 : 4 + std::lround(dims * log_column_ratio / 20));
}

Reduction reduce_by_krylov(const LabeledRows& data, const PresentClasses& classes,
                           const Subspace& subspace) {
    const auto make_operator = [&](bool use_float32) {
        return data.matrix.is_sparse() ? make_sparse_scatter_operator(data)
                                       : make_dense_scatter_operator(data, use_float32);
    };
    return reduce_with_precision_fallback(make_operator, data, classes, subspace);
}

Reduction reduce_by_krylov(const ChunkedRows& chunks, const PresentClasses& classes,
                           const Subspace& subspace) {
    return reduce_with_precision_fallback(
        [&](bool use_float32) { return make_chunked_scatter_operator(chunks, use_float32); },
        chunks.metadata, classes, subspace);
}

Reduction reduce_by_krylov(const ClassStatistics& statistics, const PresentClasses& classes,
                           const Subspace& subspace) {
    const auto try_reduction = [&](bool is_explicit) {
        return try_krylov_reduction(make_stored_scatter_operator(statistics, is_explicit),
                                    statistics.row_count(), statistics.feature_count(), classes,
                                    subspace);
    };
    if (statistics.scatter().factor.rows() == 0) {
        if (auto reduction = try_reduction(true)) return std::move(*reduction);
    }
    return unwrap_or_throw(try_reduction(false));
}

}  // namespace fisherkit
