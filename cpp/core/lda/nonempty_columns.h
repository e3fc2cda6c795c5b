// With feature hashing, most columns of a sparse matrix have no entry, yet each would add an
// element to every basis vector.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "lda/fit.h"

namespace fisherkit {

// Removing columns changes the Krylov sketch, so the result no longer equals that of the dense
// matrix. It is done only where it saves significant time: with more empty columns than this.
inline constexpr Index min_empty_column_count = 10000;

std::vector<Index> find_nonempty_columns(const MatrixView& matrix);

// Calls `fit` on the `columns` of the sparse `data`, which must include all that have an entry.
// Errors name the original columns.
void fit_selected_columns(const LabeledRows& data, std::span<const Index> columns,
                          const std::function<void(const LabeledRows&)>& fit);

// Writes `compact` to the given `columns` of a row-major matrix with `column_count` columns.
template <class T>
void scatter_columns(ConstMatrixRef<double> compact, std::span<const Index> columns, T* output,
                     Index column_count);

// Calls `fit_rows` on the sparse `data`. If many columns are empty, removes them first, and gives
// them zeros in the solution.
LdaSolution fit_nonempty_columns(const LabeledRows& data,
                                 const std::function<LdaSolution(const LabeledRows&)>& fit_rows);

}  // namespace fisherkit
