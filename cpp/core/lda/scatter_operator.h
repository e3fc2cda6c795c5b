// The within-class scatter W as a linear operator on the rows of a matrix V. Krylov iteration
// accesses the data only through this interface.
#pragma once

#include <memory>

#include "lda/sketch.h"
#include "statistics/class_statistics.h"
#include "statistics/column_diagnostics.h"

namespace fisherkit {

// Inner products v W u' are cheaper to compute from the short vectors R v' and R u' than from v W.
class WideScatterFactor {
  public:
    virtual ~WideScatterFactor() = default;

    // Returns R V'. Also writes V W, unless `product` has no rows.
    virtual Matrix apply_factor(ConstMatrixRef<double> directions, MatrixRef<double> product) = 0;
};

class ScatterOperator {
  public:
    virtual ~ScatterOperator() = default;

    // Writes S W, for the sketch S, and returns the diagonal of W.
    virtual RowVector apply_to_sketch(const Sketch& sketch, MatrixRef<double> product) = 0;
    // Writes V W.
    virtual void apply(ConstMatrixRef<double> directions, MatrixRef<double> product) = 0;
    // Returns V W V'. Only the lower triangle is valid.
    virtual Matrix project(ConstMatrixRef<double> directions) = 0;

    // These two are valid after `apply_to_sketch`.
    [[nodiscard]] virtual const ClassMeans& means() const = 0;
    [[nodiscard]] virtual const RobustColumnStatistics& robust_statistics() const = 0;

    [[nodiscard]] virtual RowVector compute_error_bounds(const ColumnDiagnostics& columns) const {
        return columns.compute_error_bounds(robust_statistics());
    }
    // Whether the products are computed in float32.
    [[nodiscard]] virtual bool uses_float32() const { return false; }
    // Not null if W = R'R for an R with fewer rows than columns.
    virtual WideScatterFactor* get_wide_factor() { return nullptr; }
    // Whether W is stored as the matrix R'R, which has the squared condition number of R.
    [[nodiscard]] virtual bool is_explicit_matrix() const { return false; }
};

// Stores W itself if `is_explicit`, otherwise a factor R with W = R'R.
std::unique_ptr<ScatterOperator> make_stored_scatter_operator(const ClassStatistics& statistics,
                                                              bool is_explicit);

// Each product is one pass over the rows.
std::unique_ptr<ScatterOperator> make_dense_scatter_operator(const LabeledRows& data,
                                                             bool use_float32);

// Each product is two passes over the stored entries.
std::unique_ptr<ScatterOperator> make_sparse_scatter_operator(const LabeledRows& data);

}  // namespace fisherkit
