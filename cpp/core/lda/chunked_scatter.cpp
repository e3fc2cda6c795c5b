#include "lda/chunked_scatter.h"

#include <algorithm>
#include <utility>

#include "system/cost_model.h"

namespace fisherkit {
namespace {

class ChunkedScatter : public ScatterOperator {
  public:
    ChunkedScatter(const ChunkedRows& chunks, bool use_float32)
        : chunks_(chunks),
          use_float32_(use_float32),
          means_(chunks.metadata.class_count, chunks.metadata.matrix.cols) {}

    RowVector apply_to_sketch(const Sketch& sketch, MatrixRef<double> product) override {
        const Matrix sketch_shape(sketch.rows(), 0);
        PartialScatter total =
            chunks_.run_pass({ScatterOperation::Sketch, sketch_shape, use_float32_});
        product = total.product;
        means_.means().setZero();
        for (Index i = 0; i < std::ssize(total.class_ids); ++i) {
            means_.means().row(total.class_ids[i]) = total.class_means.row(i);
            means_.weights()[total.class_ids[i]] = total.class_weights[i];
        }
        robust_statistics_.table = std::move(total.robust_statistics);
        return total.sum_of_squares;
    }

    void apply(ConstMatrixRef<double> directions, MatrixRef<double> product) override {
        product = chunks_.run_pass({ScatterOperation::Apply, directions, use_float32_}).product;
    }

    Matrix project(ConstMatrixRef<double> directions) override {
        return chunks_.run_pass({ScatterOperation::Project, directions, use_float32_}).product;
    }

    [[nodiscard]] const ClassMeans& means() const override { return means_; }
    [[nodiscard]] const RobustColumnStatistics& robust_statistics() const override {
        return robust_statistics_;
    }
    [[nodiscard]] bool uses_float32() const override { return use_float32_; }

  private:
    const ChunkedRows& chunks_;
    bool use_float32_;
    ClassMeans means_;
    RobustColumnStatistics robust_statistics_{0};
};

}  // namespace

PartialScatter compute_partial_scatter(const LabeledRows& data, std::vector<Index> class_ids,
                                       const ScatterRequest& request) {
    const auto& [operation, directions, use_float32] = request;
    const Index column_count = data.matrix.cols;
    require_memory(count_operations(3 * directions.rows() + 2 * data.class_count, column_count,
                                    sizeof(double)),
                   "PCA on the columns of X");
    const auto within = make_dense_scatter_operator(data, use_float32 && data.can_use_float32());
    Matrix product = operation == ScatterOperation::Project
                         ? within->project(directions)
                         : allocate_matrix(directions.rows(), column_count);
    RowVector sum_of_squares;
    if (operation == ScatterOperation::Sketch) {
        sum_of_squares = within->apply_to_sketch({directions.rows(), column_count}, product);
    }
    if (operation == ScatterOperation::Apply) within->apply(directions, product);
    // The product is not checked: if it overflows float32, the fit restarts in float64.
    const ClassMeans& classes = within->means();
    if (!classes.means().allFinite()) throw NonFiniteError();
    return {std::move(product),        std::move(sum_of_squares),
            std::move(class_ids),      evaluate_expression(classes.means()),
            classes.weights(),         within->robust_statistics().table,
            data.count_weighted_rows()};
}

PartialScatter merge_partial_scatters(std::span<const PartialScatter* const> parts,
                                      const ScatterRequest& request) {
    std::vector<Index> class_ids;
    for (const PartialScatter* part : parts) {
        class_ids.insert(class_ids.end(), part->class_ids.begin(), part->class_ids.end());
    }
    Matrix means = allocate_matrix(std::ssize(class_ids), parts.front()->class_means.cols());
    std::ranges::sort(class_ids);
    class_ids.erase(std::ranges::unique(class_ids).begin(), class_ids.end());

    Vector weights(means.rows());
    std::vector<ClassId> local_ids;
    for (const PartialScatter* part : parts) {
        means.middleRows(std::ssize(local_ids), part->class_means.rows()) = part->class_means;
        weights.segment(std::ssize(local_ids), part->class_weights.size()) = part->class_weights;
        for (const Index id : part->class_ids) {
            local_ids.push_back(
                static_cast<ClassId>(std::ranges::lower_bound(class_ids, id) - class_ids.begin()));
        }
    }
    const LabeledRows mean_rows{MatrixView::from_pointer(means.data(), means.rows(), means.cols()),
                                local_ids.data(), std::ssize(class_ids), weights.data()};
    PartialScatter total = compute_partial_scatter(mean_rows, std::move(class_ids), request);

    total.row_count = 0;
    for (const PartialScatter* part : parts) {
        total.product += part->product;
        total.sum_of_squares += part->sum_of_squares;
        total.row_count += part->row_count;
    }
    // Medians cannot be merged, so those of the largest part represent all rows.
    total.robust_statistics =
        std::ranges::max(parts, {}, &PartialScatter::row_count)->robust_statistics;
    return total;
}

std::unique_ptr<ScatterOperator> make_chunked_scatter_operator(const ChunkedRows& chunks,
                                                               bool use_float32) {
    return std::make_unique<ChunkedScatter>(chunks, use_float32);
}

}  // namespace fisherkit
