#include <algorithm>
#include <vector>

#include "lda/scatter_operator.h"
#include "linalg/blas.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Applies W = R'R by blocks of rows of the within-class residuals R, with products in T.
template <class T>
class DenseScatter : public ScatterOperator {
  public:
    explicit DenseScatter(const LabeledRows& data)
        : data_(data),
          robust_statistics_(data),
          means_(data.class_count, data.matrix.cols),
          blocks_(std::min<Index>(choose_thread_count(estimate_scan_time(
                                      count_operations(data.matrix.rows, data.matrix.cols))),
                                  ceil_div(data.matrix.rows, choose_block_row_count()))),
          sums_(blocks_.size()) {}

    RowVector apply_to_sketch(const Sketch& sketch, MatrixRef<double> product) override {
        Matrix sum_of_squares = allocate_zeros(std::ssize(sums_), means_.feature_count());
        sum_over_blocks(product, [&](MatrixRef<T> sum, ConstMatrixRef<T> block, int partition) {
            add_column_sum_of_squares<T>(block, &sum_of_squares(partition, 0));
            gemm<T>(sum, sketch.apply<T>(block).transpose(), block, AccumulateMode::Add);
        });
        return sum_of_squares.colwise().sum();
    }

    void apply(ConstMatrixRef<double> directions, MatrixRef<double> product) override {
        const ConstMatrixRef<T> converted = convert_directions(directions);
        sum_over_blocks(product, [&](MatrixRef<T> sum, ConstMatrixRef<T> block, int) {
            gemm<T>(sum, project_block(converted, block), block, AccumulateMode::Add);
        });
    }

    // Computes (V R')(V R')', which takes one large product where `apply` takes two.
    Matrix project(ConstMatrixRef<double> directions) override {
        const ConstMatrixRef<T> converted = convert_directions(directions);
        Matrix scatter(directions.rows(), directions.rows());
        sum_over_blocks(scatter, [&](MatrixRef<T> sum, ConstMatrixRef<T> block, int) {
            syrk<T>(sum, project_block(converted, block), AccumulateMode::Add);
        });
        return scatter;
    }

    [[nodiscard]] const ClassMeans& means() const override { return means_; }
    [[nodiscard]] const RobustColumnStatistics& robust_statistics() const override {
        return robust_statistics_;
    }
    [[nodiscard]] bool uses_float32() const override { return std::is_same_v<T, float>; }

  private:
    // Each block is read twice, so wide blocks get few enough rows to stay in the cache.
    [[nodiscard]] Index choose_block_row_count() const {
        return means_.feature_count() > 2048 ? 96
                                             : choose_residual_block_rows(means_.feature_count());
    }

    ConstMatrixRef<T> convert_directions(ConstMatrixRef<double> directions) {
        if constexpr (std::is_same_v<T, float>) {
            convert_rows<T>(
                ensure_shape(converted_directions_, directions.rows(), directions.cols()),
                directions);
            return converted_directions_;
        } else {
            return directions;
        }
    }

    static RowMajorMatrix<T> project_block(ConstMatrixRef<T> directions, ConstMatrixRef<T> block) {
        RowMajorMatrix<T> coordinates(directions.rows(), block.rows());
        gemm<T>(coordinates, directions, block.transpose());
        return coordinates;
    }

    template <class AddTerm>
    void sum_over_blocks(MatrixRef<double> total, AddTerm add_term) {
        const Index partition_count = std::ssize(sums_);
        parallel_for(partition_count, static_cast<int>(partition_count), [&](Index partition, int) {
            ensure_shape(sums_[partition], total.rows(), total.cols()).setZero();
        });
        means_.weights().setZero();
        for_each_residual_block<T>(
            data_, means_, blocks_,
            [&](ConstMatrixRef<T> block, int partition) {
                add_term(sums_[partition], block, partition);
            },
            choose_block_row_count());
        const int thread_count = choose_thread_count(
            estimate_scan_time(count_operations(total.rows(), total.cols(), partition_count)));
        parallel_for(total.rows(), thread_count, [&](Index i, int) {
            total.row(i).setZero();
            for (const auto& sum : sums_) total.row(i) += sum.row(i).template cast<double>();
        });
    }

    const LabeledRows& data_;
    RobustColumnStatistics robust_statistics_;
    ClassMeans means_;
    // Reused across passes, to avoid the page faults of new allocations.
    std::vector<RowMajorMatrix<T>> blocks_;  // one per partition
    std::vector<RowMajorMatrix<T>> sums_;    // one per partition
    RowMajorMatrix<T> converted_directions_;
};

}  // namespace

std::unique_ptr<ScatterOperator> make_dense_scatter_operator(const LabeledRows& data,
                                                             bool use_float32) {
    if (use_float32) return std::make_unique<DenseScatter<float>>(data);
    return std::make_unique<DenseScatter<double>>(data);
}

}  // namespace fisherkit
