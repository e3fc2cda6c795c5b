// Ledoit-Wolf shrinkage of each class's covariance, as in scikit-learn's shrinkage="auto".
//
// Let Z be the n x p standardized rows z of a class, C = Z'Z / n and m = tr(C) / p. The estimate is
// (1 - s) C + s m I, scaled back to the original units, with the shrinkage intensity
//     s = min(1, (sum |z|^4 / n - |C|^2) / (n |C - m I|^2))
// in the Frobenius norm.
#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "lda/covariance.h"
#include "linalg/blas.h"
#include "linalg/parallel_rows.h"
#include "statistics/class_means.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Accumulates one thread's terms of the pooled covariance.
class LedoitWolfAccumulator {
  public:
    LedoitWolfAccumulator(const LabeledRows& data, Index omitted_column_count)
        : data_(data),
          feature_count_(data.matrix.cols),
          dimension_count_(static_cast<double>(feature_count_ + omitted_column_count)),
          max_block_rows_(choose_residual_block_rows(feature_count_)),
          sum_(make_zeros_in_parallel(feature_count_, feature_count_)) {}

    void add(std::span<const Index> rows, const RowVector& mean, double weight, double prior) {
        // For n < p, the Gram matrix Z Z' is smaller than Z'Z and has the same Frobenius norm.
        const bool use_gram = std::ssize(rows) < feature_count_;
        const Index block_size =
            use_gram ? std::ssize(rows) : std::min(max_block_rows_, std::ssize(rows));
        RowVector sum_of_squares = RowVector::Zero(feature_count_);
        if (!use_gram) ensure_shape(scatter_, feature_count_, feature_count_).setZero();
        for_each_block(rows, block_size, mean,
                       [&](ConstMatrixRef<double> block, std::span<const Index>) {
                           add_column_sum_of_squares<double>(block, sum_of_squares.data());
                           if (!use_gram)
                               syrk<double>(scatter_, block.transpose(), AccumulateMode::Add);
                       });
        if (!sum_of_squares.allFinite()) throw NonFiniteError();

        // As in scikit-learn's StandardScaler, a feature that is constant up to rounding is not
        // scaled.
        const double sample_count = compute_effective_sample_count(weight, std::ssize(rows));
        const double rounding_tolerance = sample_count * std::numeric_limits<double>::epsilon();
        const RowVector variances = sum_of_squares / weight;
        const RowVector squared_scales =
            (variances.array().sqrt() > rounding_tolerance * mean.array().abs() &&
             variances.array() > std::numeric_limits<double>::min())
                .select(variances, 1);
        const RowVector inverse_squared_scales = squared_scales.cwiseInverse();

        double fourth_moment = 0;
        const auto add_fourth_moments = [&](ConstMatrixRef<double> block,
                                            std::span<const Index> row_indices) {
            for (Index i = 0; i < block.rows(); ++i) {
                const double row_weight = data_.get_weight(row_indices[i]);
                const double row_norm_squared =
                    block.row(i).cwiseAbs2().dot(inverse_squared_scales) / row_weight;
                fourth_moment += row_weight / weight * row_norm_squared * row_norm_squared;
            }
        };
        if (block_size == std::ssize(rows)) {
            add_fourth_moments(block_.topRows(block_size), rows);
        } else {
            for_each_block(rows, block_size, mean, add_fourth_moments);
        }

        const RowVector scales = (inverse_squared_scales / weight).cwiseSqrt();
        const double squared_norm =
            use_gram ? compute_gram(
                           evaluate_expression(block_.topRows(block_size) * scales.asDiagonal()))
                           .squaredNorm()
                     : compute_squared_correlation_norm(scales);
        const double trace = variances.dot(inverse_squared_scales);
        const double mean_eigenvalue = trace / dimension_count_;
        const double dispersion = squared_norm - trace * mean_eigenvalue;
        const double estimation_variance = (fourth_moment - squared_norm) / sample_count;
        const double intensity =
            dispersion > 0 ? std::clamp(estimation_variance / dispersion, 0.0, 1.0) : 0.0;

        sum_.diagonal() += prior * intensity * mean_eigenvalue * squared_scales;
        const double scatter_weight = prior * (1 - intensity) / weight;
        if (use_gram) {
            buffer_rows(std::sqrt(scatter_weight), block_.topRows(block_size));
            return;
        }
        sum_.triangularView<Eigen::Lower>() += scatter_weight * scatter_;
    }

    // Adds the buffered rows, and returns the lower triangle of the sum.
    Matrix& flush_buffer() {
        syrk<double>(sum_, buffer_.topRows(buffered_row_count_).transpose(), AccumulateMode::Add);
        buffered_row_count_ = 0;
        return sum_;
    }

  private:
    // Calls visit(block, row_indices), where each row of the block is sqrt(weight) (x - mean).
    template <class Visit>
    void for_each_block(std::span<const Index> rows, Index block_size, const RowVector& mean,
                        Visit visit) {
        if (block_.rows() < block_size) block_ = allocate_matrix(block_size, feature_count_);
        parallel_for_blocks(std::ssize(rows), block_size, 1, [&](Range range, int) {
            const auto row_indices = rows.subspan(range.first, range.size);
            copy_rows<double>(data_.matrix, row_indices, block_.data(), feature_count_);
            for (Index i = 0; i < range.size; ++i) {
                block_.row(i) =
                    std::sqrt(data_.get_weight(row_indices[i])) * (block_.row(i) - mean);
            }
            visit(block_.topRows(range.size), row_indices);
            check_cancellation(range.size);
        });
    }

    // |C|^2, from the lower triangle of the scatter.
    [[nodiscard]] double compute_squared_correlation_norm(const RowVector& scales) const {
        double sum = 0;
        for (Index j = 0; j < feature_count_; ++j) {
            const auto row =
                scales[j] * scatter_.row(j).head(j + 1).cwiseProduct(scales.head(j + 1));
            sum += 2 * row.squaredNorm() - row[j] * row[j];
        }
        return sum;
    }

    // Buffers the rows of small classes, so that one large SYRK processes many of them.
    void buffer_rows(double factor, ConstMatrixRef<double> rows) {
        ensure_shape(buffer_, max_block_rows_, feature_count_);
        for (Index i = 0; i < rows.rows(); ++i) {
            if (buffered_row_count_ == max_block_rows_) flush_buffer();
            buffer_.row(buffered_row_count_++) = factor * rows.row(i);
        }
    }

    const LabeledRows& data_;
    Index feature_count_;
    double dimension_count_;
    Index max_block_rows_;
    Matrix sum_;
    Matrix block_;
    Matrix scatter_;
    Matrix buffer_;
    Index buffered_row_count_ = 0;
};

}  // namespace

Matrix compute_ledoit_wolf_covariance(const LabeledRows& data, const Vector& priors,
                                      Index omitted_column_count) {
    const Index feature_count = data.matrix.cols;
    const auto class_rows = group_rows_by_class(data);
    std::size_t max_class_size = 0;
    for (const auto& indices : class_rows)
        max_class_size = std::max(max_class_size, indices.size());
    const Index row_count = data.count_weighted_rows();
    // Parallelize over the classes if they balance the load, otherwise within each matrix product.
    int thread_count = choose_thread_count(
        estimate_gemm_time<double>(count_operations(row_count, feature_count + 64, feature_count)));
    if (std::cmp_greater(3 * max_class_size * thread_count, 2 * row_count)) thread_count = 1;
    require_memory(count_operations(data.class_count + (3 * thread_count + 3) * feature_count,
                                    feature_count, sizeof(double)),
                   "the covariance matrix of the columns of X");

    const ClassMeans classes = compute_class_means(data);

    std::vector<LedoitWolfAccumulator> accumulators;
    accumulators.reserve(thread_count);
    for (int thread = 0; thread < thread_count; ++thread)
        accumulators.emplace_back(data, omitted_column_count);
    begin_pass(row_count);
    parallel_for(data.class_count, thread_count, [&](Index id, int thread) {
        if (class_rows[id].empty()) return;
        accumulators[thread].add(class_rows[id], classes.means().row(id), classes.weights()[id],
                                 priors[id]);
    });
    std::vector<Matrix> sums(thread_count);
    parallel_for(thread_count, thread_count, [&](Index thread, int) {
        sums[thread] = std::move(accumulators[thread].flush_buffer());
    });
    Matrix covariance = std::move(sums.front());
    parallel_for_rows(feature_count, (thread_count - 1) * feature_count / 2, [&](Index i) {
        for (int thread = 1; thread < thread_count; ++thread)
            covariance.row(i).head(i + 1) += sums[thread].row(i).head(i + 1);
    });
    symmetrize(covariance);
    return covariance;
}

}  // namespace fisherkit
