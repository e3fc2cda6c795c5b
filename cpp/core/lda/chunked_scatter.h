// Scatter products for rows that are distributed in chunks and do not fit in one process.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "lda/scatter_operator.h"

namespace fisherkit {

// ScatterOperator's `apply_to_sketch`, `apply` and `project`.
enum class ScatterOperation : std::uint8_t { Sketch, Apply, Project };

// The arguments of one pass, which are the same for every chunk.
struct ScatterRequest {
    ScatterOperation operation;
    // For Sketch, this has the row count of the sketch and no columns.
    ConstMatrixRef<double> directions;
    bool use_float32;
};

// The result of a request for a subset of the rows.
struct PartialScatter {
    Matrix product;
    RowVector sum_of_squares;  // only for Sketch
    // The classes of the subset, with their IDs in the whole data set.
    std::vector<Index> class_ids;
    Matrix class_means;
    Vector class_weights;
    Matrix robust_statistics;  // RobustColumnStatistics::table
    Index row_count;
};

// `class_ids` maps the class IDs of `data` to those of the whole data set.
PartialScatter compute_partial_scatter(const LabeledRows& data, std::vector<Index> class_ids,
                                       const ScatterRequest& request);

// The within-class scatter of a union is the sum of those of its parts, plus that of the parts'
// class means, taken as weighted rows. `parts` must not be empty.
PartialScatter merge_partial_scatters(std::span<const PartialScatter* const> parts,
                                      const ScatterRequest& request);

// Returns a range of columns of all rows. The view is valid until the next call.
using ColumnReader = std::function<MatrixView(Range)>;

struct ChunkedRows {
    LabeledRows metadata;  // shape, dtype, labels and weights, without values
    ColumnReader read_columns;
    // Returns the merged result of all chunks.
    std::function<PartialScatter(const ScatterRequest&)> run_pass;
};

std::unique_ptr<ScatterOperator> make_chunked_scatter_operator(const ChunkedRows& chunks,
                                                               bool use_float32);

}  // namespace fisherkit
