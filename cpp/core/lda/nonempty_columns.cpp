#include "lda/nonempty_columns.h"

#include <algorithm>

#include "linalg/parallel_rows.h"

namespace fisherkit {
namespace {

std::span<const std::int64_t> get_entry_columns(const MatrixView& matrix) {
    return {matrix.csr.column_indices,
            static_cast<std::size_t>(matrix.csr.row_offsets[matrix.rows])};
}

}  // namespace

std::vector<Index> find_nonempty_columns(const MatrixView& matrix) {
    require_memory(count_operations(matrix.cols, 4 * sizeof(double)),
                   "LDA on the columns of the sparse X");
    std::vector<char> has_entry(matrix.cols);
    for (const auto column : get_entry_columns(matrix)) has_entry[column] = 1;
    std::vector<Index> nonempty_columns;
    for (Index j = 0; j < matrix.cols; ++j) {
        if (has_entry[j] != 0) nonempty_columns.push_back(j);
    }
    return nonempty_columns;
}

void fit_selected_columns(const LabeledRows& data, std::span<const Index> columns,
                          const std::function<void(const LabeledRows&)>& fit) {
    Buffer<Index> compact_indices(data.matrix.cols);  // only those of `columns` are read
    for (Index index = 0; index < std::ssize(columns); ++index)
        compact_indices[columns[index]] = index;
    Buffer<std::int64_t> entry_columns(get_entry_columns(data.matrix).size());
    std::ranges::transform(get_entry_columns(data.matrix), entry_columns.begin(),
                           [&](std::int64_t column) { return compact_indices[column]; });
    LabeledRows compact = data;
    compact.matrix.cols = std::ssize(columns);
    compact.matrix.csr.column_indices = entry_columns.data();
    try {
        fit(compact);
    } catch (const PrecisionLossError& error) {
        throw PrecisionLossError(columns[error.column]);
    } catch (const ColumnUnderflowError& error) {
        throw ColumnUnderflowError(columns[error.column]);
    }
}

template <class T>
void scatter_columns(ConstMatrixRef<double> compact, std::span<const Index> columns, T* output,
                     Index column_count) {
    // The time is that of the page faults, which grows with the whole row.
    parallel_for_rows(compact.rows(), column_count, [&](Index i) {
        for (Index j = 0; j < compact.cols(); ++j)
            output[i * column_count + columns[j]] = static_cast<T>(compact(i, j));
    });
}

template void scatter_columns(ConstMatrixRef<double>, std::span<const Index>, float*, Index);
template void scatter_columns(ConstMatrixRef<double>, std::span<const Index>, double*, Index);

LdaSolution fit_nonempty_columns(const LabeledRows& data,
                                 const std::function<LdaSolution(const LabeledRows&)>& fit_rows) {
    const Index column_count = data.matrix.cols;
    const std::vector<Index> columns = find_nonempty_columns(data.matrix);
    if (columns.empty() || column_count - std::ssize(columns) <= min_empty_column_count)
        return fit_rows(data);

    LdaSolution solution;
    fit_selected_columns(data, columns,
                         [&](const LabeledRows& compact) { solution = fit_rows(compact); });
    const auto expand_columns = [&](ConstMatrixRef<double> compact) {
        require_memory(count_operations(compact.rows(), column_count, sizeof(double)),
                       "LDA on the columns of the sparse X");
        Matrix expanded = make_zeros_in_parallel(compact.rows(), column_count);
        scatter_columns(compact, columns, expanded.data(), column_count);
        return expanded;
    };
    return {expand_columns(solution.directions), solution.between_class_eigenvalues,
            expand_columns(solution.center), expand_columns(solution.robust_center),
            expand_columns(solution.class_means)};
}

}  // namespace fisherkit
