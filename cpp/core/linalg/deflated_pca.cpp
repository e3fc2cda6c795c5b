// PCA of a matrix F through its Gram matrix F F'. If the eigenvalues span too wide a range, the
// dominant directions are projected out of F (deflated) and the Gram matrix is recomputed.
#include "linalg/deflated_pca.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "linalg/blas.h"
#include "linalg/factorizations.h"
#include "linalg/parallel_rows.h"
#include "linalg/qr.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Columns that one thread writes at a time.
constexpr Index task_column_count = 256;

// Calls visit(panel, column range) for consecutive panels of the source.
template <class T, class Visit>
void for_each_panel(ColumnSource& source, Visit visit) {
    const int thread_count =
        choose_thread_count(estimate_scan_time(count_operations(source.rows, source.cols)));
    const Index panel_width = std::min(source.cols, task_column_count * std::max(thread_count, 8));
    RowMajorMatrix<T> panel = allocate_matrix<T>(source.rows, panel_width);
    begin_pass(source.cols);
    for (Index index = 0; index < ceil_div(source.cols, panel_width); ++index) {
        const Range columns = Range::get_block(source.cols, panel_width, index);
        source.prepare(columns);
        parallel_for_blocks(columns.size, task_column_count, thread_count, [&](Range block, int) {
            source.write({columns.first + block.first, block.size},
                         MatrixRef<T>(panel.middleCols(block.first, block.size)));
        });
        visit(panel.leftCols(columns.size), columns);
        check_cancellation(columns.size);
    }
}

class StoredColumnSource : public ColumnSource {
  public:
    StoredColumnSource(Matrix matrix, RowVector error_bounds)
        : ColumnSource(matrix.rows(), matrix.cols()),
          matrix_(std::move(matrix)),
          error_bounds_(std::move(error_bounds)) {}

    void write(Range columns, MatrixRef<float> output) override {
        output = get_block(columns).cast<float>();
    }
    void write(Range columns, MatrixRef<double> output) override { output = get_block(columns); }
    [[nodiscard]] RowVector get_error_bounds() const override { return error_bounds_; }

  private:
    MatrixRef<double> get_block(Range columns) {
        return matrix_.middleCols(columns.first, columns.size);
    }

    Matrix matrix_;
    RowVector error_bounds_;
};

// The matrix F with its dominant directions projected out.
class DeflatedColumnSource : public ColumnSource {
  public:
    explicit DeflatedColumnSource(std::shared_ptr<ColumnSource> original)
        : ColumnSource(original->rows, original->cols),
          directions(0, cols),
          coordinates(0, rows),
          original_(std::move(original)),
          left_vectors_(0, rows) {}

    void prepare(Range columns) override { original_->prepare(columns); }

    void write(Range columns, MatrixRef<float> output) override {
        if (left_vectors_.rows() == 0) {
            original_->write(columns, output);
            return;
        }
        Matrix block(rows, columns.size);
        write(columns, MatrixRef<double>(block));
        output = block.cast<float>();
    }

    // Each column is projected separately, so its rounding error is relative to its own norm.
    void write(Range columns, MatrixRef<double> output) override {
        original_->write(columns, output);
        if (left_vectors_.rows() == 0) return;
        gemm<double>(output, left_vectors_.transpose(), multiply_matrices(left_vectors_, output),
                     AccumulateMode::Subtract);
        RowVector sum_of_squares = RowVector::Zero(columns.size);
        for (const auto row : output.rowwise()) sum_of_squares += row.cwiseAbs2();
        for (Index j = 0; j < columns.size; ++j) {
            if (std::sqrt(sum_of_squares[j]) <= error_bounds_[columns.first + j])
                output.col(j).setZero();
        }
    }

    [[nodiscard]] RowVector get_error_bounds() const override {
        return original_->get_error_bounds();
    }

    // Deflates the directions `row_coefficients` F. Their coordinates are computed from F itself,
    // and so are far more accurate than the eigenvectors of the Gram matrix.
    void deflate_directions(const Matrix& row_coefficients) {
        require_memory(
            count_operations(directions.rows() + row_coefficients.rows(), cols, 3 * sizeof(double)),
            "PCA on columns of X with widely different scales");
        Matrix new_directions = allocate_matrix(row_coefficients.rows(), cols);
        Matrix new_coordinates = allocate_zeros(row_coefficients.rows(), rows);
        for_each_panel<double>(*this, [&](ConstMatrixRef<double> panel, Range columns) {
            const auto part = new_directions.middleCols(columns.first, columns.size);
            gemm<double>(part, row_coefficients, panel);
            gemm<double>(new_coordinates, part, panel.transpose(), AccumulateMode::Add);
        });
        project_out(new_directions, directions);
        trmm(new_coordinates, orthonormalize(new_directions));
        append_rows(directions, new_directions);
        append_rows(coordinates, new_coordinates);

        new_coordinates.rowwise().normalize();
        for (int pass = 0; pass < 2; ++pass) {
            project_out(new_coordinates, left_vectors_);
            orthonormalize(new_coordinates);
        }
        append_rows(left_vectors_, new_coordinates);
        if (error_bounds_.size() == 0) error_bounds_ = get_error_bounds();
    }

    Matrix directions;
    Matrix coordinates;

  private:
    std::shared_ptr<ColumnSource> original_;
    Matrix left_vectors_;  // orthonormal rows that span the coordinates
    RowVector error_bounds_;
};

// Finds by subspace iteration the few eigenvalues, if any, that dominate the sum of all others.
std::optional<Eigenpairs> find_dominant_eigenpairs(Matrix& symmetric) {
    constexpr Index block_size = 16;
    constexpr double min_dominance_ratio = 1e3;
    // Below this size a full eigenproblem is fast enough.
    constexpr Index min_size = 256;
    const double trace = symmetric.trace();
    if (symmetric.rows() < min_size || !(trace > 0)) return std::nullopt;
    // An upper bound on the sum of (eigenvalue / trace)^2, which is large if a few dominate.
    double sum_of_squares = 0;
    for (Index i = 0; i < symmetric.rows(); ++i) {
        sum_of_squares += 2 * (symmetric.row(i).head(i + 1) * (1 / trace)).squaredNorm();
    }
    if (sum_of_squares * block_size < 1) return std::nullopt;

    symmetrize(symmetric);
    Matrix vectors = make_random_matrix(block_size, symmetric.rows());
    for (int iteration = 0; iteration < 3; ++iteration) {
        const Matrix products = multiply_matrices(vectors, symmetric) / trace;
        Eigenpairs gram_pairs = compute_leading_eigenpairs(compute_gram(products), block_size);
        gram_pairs.truncate(gram_pairs.count_above(
            deflation_eigenvalue_ratio * deflation_eigenvalue_ratio * gram_pairs.values[0]));
        vectors = multiply_matrices(gram_pairs.vectors, products).rowwise().normalized();
        orthonormalize(vectors);
    }
    Eigenpairs pairs = compute_leading_eigenpairs(
        multiply_matrices(multiply_matrices(vectors, symmetric), vectors.transpose()), block_size);
    double remaining_trace = trace;
    for (Index i = 0; i < pairs.values.size(); ++i) {
        remaining_trace -= pairs.values[i];
        if (pairs.values[i] < min_dominance_ratio * remaining_trace) continue;
        pairs.truncate(i + 1);
        pairs.vectors = multiply_matrices(pairs.vectors, vectors);
        return pairs;
    }
    return std::nullopt;
}

}  // namespace

Eigenpairs compute_significant_eigenpairs(Matrix symmetric, Index count, double* next_eigenvalue) {
    std::optional<Eigenpairs> dominant = find_dominant_eigenpairs(symmetric);
    const bool use_dominant = dominant && dominant->values.size() < count;
    Eigenpairs pairs = use_dominant ? std::move(*dominant)
                                    : compute_leading_eigenpairs(std::move(symmetric), count);
    const Index significant_count =
        pairs.count_above(std::max(0.0, min_significant_eigenvalue_ratio * pairs.values[0]));
    if (next_eigenvalue != nullptr)
        *next_eigenvalue = pairs.values[std::min(significant_count, pairs.values.size() - 1)];
    pairs.truncate(significant_count);
    return pairs;
}

template <class T>
Matrix compute_blocked_gram(ColumnSource& source) {
    Matrix sum = make_zeros_in_parallel(source.rows, source.rows);
    RowMajorMatrix<float> term;
    for_each_panel<T>(source, [&](ConstMatrixRef<T> panel, Range) {
        if constexpr (std::is_same_v<T, float>) {
            syrk<float>(ensure_shape(term, sum.rows(), sum.cols()), panel);
            add_lower_triangle(sum, term);
        } else {
            syrk<double>(sum, panel, AccumulateMode::Add);
        }
    });
    return sum;
}

template <class T>
Matrix combine_rows(const Matrix& row_coefficients, ColumnSource& source) {
    const RowMajorMatrix<T> rounded = convert_matrix<T>(row_coefficients);
    Matrix combined = allocate_matrix(row_coefficients.rows(), source.cols);
    RowMajorMatrix<T> part;
    for_each_panel<T>(source, [&](ConstMatrixRef<T> panel, Range columns) {
        gemm<T>(ensure_shape(part, row_coefficients.rows(), columns.size), rounded,
                panel.topRows(row_coefficients.cols()));
        // The first panel takes the page faults of whole rows.
        parallel_for_rows(part.rows(), columns.first == 0 ? source.cols : columns.size,
                          [&](Index i) {
                              combined.row(i).segment(columns.first, columns.size) =
                                  part.row(i).template cast<double>();
                          });
    });
    return combined;
}

template <class T>
std::optional<PrincipalBasis> compute_principal_basis(std::shared_ptr<ColumnSource> source,
                                                      Matrix gram, Index count) {
    constexpr bool is_float32 = std::is_same_v<T, float>;
    count = std::min({count, source->rows, source->cols});
    const auto deflated = std::make_shared<DeflatedColumnSource>(std::move(source));
    const auto compute_row_coefficients = [](const Eigenpairs& pairs) {
        Matrix coefficients = allocate_matrix(pairs.vectors.rows(), pairs.vectors.cols());
        parallel_for_rows(coefficients.rows(), coefficients.cols(), [&](Index i) {
            coefficients.row(i) = 1 / std::sqrt(pairs.values[i]) * pairs.vectors.row(i);
        });
        return coefficients;
    };
    Eigenpairs pairs;
    for (;; gram = compute_blocked_gram<T>(*deflated)) {
        if (is_float32 && !is_in_float32_range(gram.trace())) return std::nullopt;
        const Index requested_count = count - deflated->directions.rows();
        pairs = gram.trace() > 0 ? compute_significant_eigenpairs(std::move(gram), requested_count)
                                 : Eigenpairs{Vector(), Matrix(0, deflated->rows)};
        if (pairs.values.size() == requested_count || pairs.values.size() == 0) break;
        pairs.truncate(pairs.count_above(deflation_eigenvalue_ratio * pairs.values[0]));
        deflated->deflate_directions(compute_row_coefficients(pairs));
    }

    // The last eigenvectors stay implicit, as combinations of rows: callers back-project only a
    // few.
    const Index deflated_count = deflated->directions.rows();
    const Index size = deflated_count + pairs.values.size();
    PrincipalBasis basis{allocate_matrix(size, deflated->rows), Vector(size),
                         is_float32 ? deflated_count : size};
    basis.coordinates.topRows(deflated_count) = deflated->coordinates;
    basis.error_bounds.head(deflated_count) =
        cancellation_tolerance * deflated->coordinates.rowwise().norm();
    for (Index i = 0; i < pairs.values.size(); ++i) {
        const double singular_value = std::sqrt(pairs.values[i]);
        basis.coordinates.row(deflated_count + i) = singular_value * pairs.vectors.row(i);
        basis.error_bounds[deflated_count + i] =
            cancellation_tolerance * pairs.values[0] / singular_value;
    }
    basis.back_project = [deflated, deflated_count,
                          row_coefficients =
                              compute_row_coefficients(pairs)](const Matrix& weights) {
        Matrix result = combine_rows<T>(
            multiply_matrices(weights.rightCols(row_coefficients.rows()), row_coefficients),
            *deflated);
        if (deflated_count == 0) return result;
        project_out(result, deflated->directions);
        gemm<double>(result, weights.leftCols(deflated_count), deflated->directions,
                     AccumulateMode::Add);
        return result;
    };
    return basis;
}

Eigenpairs compute_principal_directions(Matrix rows, Index count, const RowVector& error_bounds) {
    count = std::min({count, rows.rows(), rows.cols()});
    for (Index j = 0; j < rows.cols(); ++j) {
        if (std::abs(rows(0, j)) <= error_bounds[j] && rows.col(j).norm() <= error_bounds[j])
            rows.col(j).setZero();
    }
    if (rows.rows() > rows.cols()) {
        Eigenpairs pairs = compute_significant_eigenpairs(compute_gram(rows.transpose()), count);
        if (pairs.values.size() == count) return pairs;
        rows = compute_qr_r_factor(std::move(rows));
    }
    Matrix products = compute_gram(rows);
    const auto source = std::make_shared<StoredColumnSource>(std::move(rows), error_bounds);
    const PrincipalBasis basis =
        unwrap_or_throw(compute_principal_basis<double>(source, std::move(products), count));
    return {basis.coordinates.rowwise().squaredNorm(),
            basis.back_project(Matrix::Identity(basis.float64_count, basis.float64_count))};
}

template Matrix compute_blocked_gram<float>(ColumnSource&);
template Matrix compute_blocked_gram<double>(ColumnSource&);
template Matrix combine_rows<double>(const Matrix&, ColumnSource&);
template std::optional<PrincipalBasis> compute_principal_basis<float>(std::shared_ptr<ColumnSource>,
                                                                      Matrix, Index);
template std::optional<PrincipalBasis> compute_principal_basis<double>(
    std::shared_ptr<ColumnSource>, Matrix, Index);

}  // namespace fisherkit
