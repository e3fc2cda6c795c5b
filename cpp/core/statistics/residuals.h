// Welford's update, weighted: computes class means and residuals R, such that R'R is the
// within-class scatter.
//
// A sample x of weight w, added to a class of weight n and mean m, gives
//     residual = (x - m) sqrt(n w / (n + w)),
//     m       += (x - m) w / (n + w).
// The first sample of a class has no residual. Unlike sum(x x') - n m m', this does not cancel when
// the features have large offsets.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "arrays/array_view.h"
#include "statistics/running_means.h"

namespace fisherkit {

struct LabeledRows {
    MatrixView matrix;
    const ClassId* class_ids;  // one per row, in [0, class_count)
    Index class_count;
    const double* weights;  // one per row, or null; a row of weight zero is not read
    // If the rows are class means, the table that holds their corrections.
    const ClassMeans* source_means = nullptr;
    // The dtype of the input, which differs from that of `matrix` after buffering.
    DataType input_data_type = matrix.buffer.data_type;

    [[nodiscard]] double get_weight(Index row) const {
        return weights != nullptr ? weights[row] : 1;
    }

    [[nodiscard]] Index count_weighted_rows() const;

    // Whether float32 represents the values exactly, and the weighted residuals are in its range.
    [[nodiscard]] bool can_use_float32() const;
};

// Adds the samples at the indices `rows` to `means`, and writes their residuals to the first rows
// of `out`, which needs one row per index. Returns the residual count.
template <class T>
Index write_residuals(const LabeledRows& samples, std::span<const Index> rows, ClassMeans& means,
                      MatrixRef<T> out);

// Receives a block of residuals and the index of its partition.
template <class T>
using ResidualSink = std::function<void(ConstMatrixRef<T>, int)>;

// Adds all samples to `means`, and passes their residuals to `sink` unless it is null. Runs one
// parallel partition per element of `blocks`, which are scratch buffers and may be empty.
// `block_rows` is the row count of a block; 0 selects `choose_residual_block_rows`.
template <class T>
void for_each_residual_block(const LabeledRows& samples, ClassMeans& means,
                             std::vector<RowMajorMatrix<T>>& blocks, const ResidualSink<T>& sink,
                             Index block_rows = 0);

Index choose_residual_block_rows(Index feature_count);

}  // namespace fisherkit
