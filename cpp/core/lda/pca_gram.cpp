// Exact PCA from the Gram matrix. F stacks the within-class residuals on the centered class means,
// each scaled by the square root of its weight. It has as many rows as X and the same total scatter
// F'F, so the eigenvectors of F F' give the principal directions as combinations of the rows of F.
#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "lda/pca.h"
#include "linalg/blas.h"
#include "linalg/factorizations.h"
#include "linalg/tolerances.h"
#include "linalg/whitener_products.h"

namespace fisherkit {
namespace {

using Span = Subspace::Span;

// Generates F by blocks of columns. The first pass also computes the column moments.
class TotalScatterFactor : public ColumnSource {
  public:
    TotalScatterFactor(const LabeledRows& data, ColumnReader read_columns,
                       const PresentClasses& classes, const Subspace& subspace)
        : ColumnSource(data.count_weighted_rows(), data.matrix.cols),
          class_means(allocate_matrix(subspace.keeps_means ? data.class_count : 0, cols)),
          data_(data),
          read_columns_(std::move(read_columns)),
          classes_(classes),
          min_deviation_(subspace.min_standard_deviation),
          is_standardized_(subspace.span == Span::Standardized || subspace.span == Span::Residuals),
          moments_(cols),
          robust_statistics_(cols) {
        for (Index row = 0; row < data.matrix.rows; ++row) {
            if (data.get_weight(row) > 0) row_indices_.push_back(row);
        }
        rows = std::ssize(row_indices_);
        if (rows < classes.count()) throw InputChangedError();
    }

    void prepare(Range columns) override {
        panel_ = read_columns_ ? read_columns_(columns) : data_.matrix.slice_columns(columns);
        panel_start_ = columns.first;
    }
    void write(Range columns, MatrixRef<float> out) override { write_columns<float>(columns, out); }
    void write(Range columns, MatrixRef<double> out) override {
        write_columns<double>(columns, out);
    }
    [[nodiscard]] RowVector get_error_bounds() const override { return error_bounds_; }

    // Requires a completed first pass.
    ColumnDiagnostics compute_diagnostics() {
        ColumnDiagnostics columns(moments_, classes_, rows, robust_statistics_, min_deviation_);
        error_bounds_ = columns.compute_error_bounds(robust_statistics_)
                            .cwiseProduct(compute_scales({0, cols}));
        return columns;
    }

    [[nodiscard]] Index get_residual_count() const { return rows - classes_.count(); }
    [[nodiscard]] bool is_standardized() const { return is_standardized_; }

    // The factor for each column: its reciprocal standard deviation if standardized, otherwise 1.
    [[nodiscard]] RowVector compute_scales(Range columns) const {
        const double total_weight = classes_.weights.sum();
        return moments_.within_sum_of_squares.segment(columns.first, columns.size)
            .unaryExpr([&](double sum_of_squares) {
                const double deviation = std::sqrt(sum_of_squares / total_weight);
                return is_standardized_ && deviation > min_deviation_ ? 1 / deviation : 1.0;
            });
    }

    Matrix class_means;

  private:
    template <class T>
    void write_columns(Range columns, MatrixRef<T> out) {
        LabeledRows block = data_;
        block.matrix = panel_.slice_columns({columns.first - panel_start_, columns.size});
        ClassMeans means(data_.class_count, columns.size);
        const Index residual_count = write_residuals<T>(block, row_indices_, means, out);
        if (error_bounds_.size() == 0) {
            auto sum_of_squares =
                moments_.within_sum_of_squares.segment(columns.first, columns.size);
            add_column_sum_of_squares<T>(out.topRows(residual_count), sum_of_squares.data());
            if (!sum_of_squares.allFinite()) throw NonFiniteError();
            robust_statistics_.table.middleCols(columns.first, columns.size) =
                RobustColumnStatistics(block).table;
            if (class_means.size() > 0) {
                class_means.middleCols(columns.first, columns.size) = means.means();
            }
        }
        const Vector sqrt_weights = classes_.weights.cwiseSqrt();
        out.bottomRows(classes_.count()) =
            (sqrt_weights.asDiagonal() *
             compute_centered_class_means(means, classes_, moments_, columns.first))
                .template cast<T>();
        if (is_standardized_) {
            out.array().rowwise() *= compute_scales(columns).template cast<T>().eval().array();
        }
    }

    const LabeledRows& data_;
    ColumnReader read_columns_;
    MatrixView panel_{};
    Index panel_start_ = 0;
    const PresentClasses& classes_;
    double min_deviation_;
    bool is_standardized_;
    std::vector<Index> row_indices_;
    ColumnMoments moments_;
    RobustColumnStatistics robust_statistics_;
    RowVector error_bounds_;
};

PrincipalBasis compute_residual_basis(const std::shared_ptr<TotalScatterFactor>& factor,
                                      Matrix gram, double cutoff) {
    const Index residual_count = factor->get_residual_count();
    symmetrize(gram);
    Matrix row_coefficients = compute_truncated_whitener(
        evaluate_expression(gram.topLeftCorner(residual_count, residual_count)), cutoff);
    PrincipalBasis basis{multiply_whitener_by(row_coefficients, gram.topRows(residual_count)),
                         Vector::Zero(row_coefficients.rows()), row_coefficients.rows()};
    basis.back_project = [factor, row_coefficients =
                                      std::move(row_coefficients)](const Matrix& directions) {
        return combine_rows<double>(multiply_matrices(directions, row_coefficients), *factor);
    };
    return basis;
}

// None if T is float and lacks the precision or the range.
template <class T>
std::optional<Reduction> try_gram_reduction(const LabeledRows& data,
                                            const ColumnReader& read_columns,
                                            const PresentClasses& classes,
                                            const Subspace& subspace) {
    const auto factor = std::make_shared<TotalScatterFactor>(data, read_columns, classes, subspace);
    Matrix gram = compute_blocked_gram<T>(*factor);
    ColumnDiagnostics columns = factor->compute_diagnostics();

    // The weighted centered means sum to zero, so the rank of F is below its row count.
    const Index count =
        std::min({subspace.dims, factor->rows - 1, std::ssize(columns.varying_columns)});
    const double cutoff = std::pow(subspace.tolerance, 2) * classes.weights.sum();
    std::optional<PrincipalBasis> basis =
        subspace.span == Span::Residuals
            ? compute_residual_basis(factor, std::move(gram), cutoff)
            : compute_principal_basis<T>(factor, std::move(gram), count);
    if (!basis) return std::nullopt;

    const Vector inverse_sqrt_weights = classes.weights.array().rsqrt();
    ReducedProblem problem{compute_gram(basis->coordinates.leftCols(factor->get_residual_count())),
                           inverse_sqrt_weights.asDiagonal() *
                               basis->coordinates.rightCols(classes.count()).transpose(),
                           std::move(basis->error_bounds),
                           subspace.span == Span::Principal ? 0 : factor->cols,
                           factor->is_standardized()};
    problem.error_bounds += cross_product_tolerance * problem.within_scatter.diagonal().cwiseSqrt();
    if (const Index float32_count = problem.size() - basis->float64_count; float32_count > 0) {
        const double norm =
            problem.within_scatter.bottomRightCorner(float32_count, float32_count).norm();
        problem.error_bounds.tail(float32_count).array() +=
            std::sqrt(gram_float32_tolerance * norm);
        if (!problem.has_full_rank()) return std::nullopt;
    }

    auto back_project = [factor,
                         combine_basis = std::move(basis->back_project)](Matrix directions) {
        directions = combine_basis(std::move(directions));
        if (factor->is_standardized())
            directions *= factor->compute_scales({0, factor->cols}).asDiagonal();
        return directions;
    };
    return Reduction{std::move(problem), std::move(back_project), std::move(columns),
                     std::move(factor->class_means)};
}

}  // namespace

Reduction reduce_by_gram(const LabeledRows& data, const PresentClasses& classes,
                         const Subspace& subspace, const ColumnReader& read_columns) {
    const Index rows = data.count_weighted_rows();
    const Index column_count = data.matrix.cols;
    constexpr Index square_matrix_count = 4;
    const Index direction_count =
        subspace.keeps_means ? 5 * classes.count() : 2 * std::min(classes.count(), subspace.dims);
    require_memory(count_operations(rows, rows, square_matrix_count * sizeof(double)) +
                       count_operations(direction_count, column_count, sizeof(double)),
                   "LDA on this many rows and columns");
    // With more directions than residuals the scatter is singular, and float32 cannot determine its
    // rank.
    if (data.can_use_float32() && should_use_float32(count_operations(rows, rows, column_count)) &&
        subspace.dims < rows - classes.count()) {
        if (auto reduction = try_gram_reduction<float>(data, read_columns, classes, subspace)) {
            return std::move(*reduction);
        }
    }
    return unwrap_or_throw(try_gram_reduction<double>(data, read_columns, classes, subspace));
}

}  // namespace fisherkit
