#include "lda/scatter_operator.h"
#include "linalg/blas.h"

namespace fisherkit {
namespace {

class StoredScatter : public ScatterOperator {
  public:
    StoredScatter(const ClassStatistics& statistics, bool is_explicit)
        : statistics_(statistics),
          is_explicit_(is_explicit),
          matrix_(is_explicit ? statistics.compute_within_scatter()
                              : statistics.compute_within_factor()) {}

    RowVector apply_to_sketch(const Sketch& sketch, MatrixRef<double> product) override {
        const Matrix coordinates = sketch.apply<double>(matrix_);
        if (is_explicit_) {
            product = coordinates.transpose();
            return matrix_.diagonal();
        }
        gemm<double>(product, coordinates.transpose(), matrix_);
        RowVector sum_of_squares = RowVector::Zero(matrix_.cols());
        add_column_sum_of_squares<double>(matrix_, sum_of_squares.data());
        return sum_of_squares;
    }

    void apply(ConstMatrixRef<double> directions, MatrixRef<double> product) override {
        if (is_explicit_) {
            gemm<double>(product, directions, matrix_);
            return;
        }
        gemm<double>(product, multiply_matrices(directions, matrix_.transpose()), matrix_);
    }

    Matrix project(ConstMatrixRef<double> directions) override {
        const Matrix coordinates = multiply_matrices(directions, matrix_.transpose());
        return is_explicit_ ? multiply_matrices(coordinates, directions.transpose())
                            : compute_gram(coordinates);
    }

    [[nodiscard]] const ClassMeans& means() const override { return statistics_.class_means(); }
    [[nodiscard]] const RobustColumnStatistics& robust_statistics() const override {
        return statistics_.robust_statistics();
    }
    [[nodiscard]] RowVector compute_error_bounds(const ColumnDiagnostics& columns) const override {
        return columns.compute_error_bounds(statistics_);
    }
    [[nodiscard]] bool is_explicit_matrix() const override { return is_explicit_; }

  private:
    const ClassStatistics& statistics_;
    bool is_explicit_;
    Matrix matrix_;
};

}  // namespace

std::unique_ptr<ScatterOperator> make_stored_scatter_operator(const ClassStatistics& statistics,
                                                              bool is_explicit) {
    return std::make_unique<StoredScatter>(statistics, is_explicit);
}

}  // namespace fisherkit
