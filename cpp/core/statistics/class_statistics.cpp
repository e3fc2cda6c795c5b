#include "statistics/class_statistics.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "linalg/blas.h"
#include "linalg/factorizations.h"
#include "linalg/parallel_rows.h"
#include "linalg/qr.h"
#include "linalg/tolerances.h"
#include "statistics/rank_diagnostics.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Up to this feature count each thread accumulates a private scatter. Above it, syrk is parallel.
constexpr Index max_private_scatter_size = 1024;
// The rows per feature and thread that amortize a private scatter.
constexpr Index min_rows_per_feature = 2;
// The peak count of feature_count x feature_count matrices in the solver.
constexpr double solver_matrix_count = 5;

int choose_partition_count(const LabeledRows& samples, double gemm_time) {
    const Index row_count = samples.matrix.rows;
    const Index feature_count = samples.matrix.cols;
    if (feature_count > max_private_scatter_size) return 1;
    const int thread_count = choose_thread_count(
        gemm_time + estimate_scan_time(count_operations(row_count, feature_count + 16)));
    return row_count < thread_count * min_rows_per_feature * feature_count && feature_count > 128
               ? 1
               : static_cast<int>(std::min<Index>(thread_count, row_count));
}

// A copy of the means of the classes in a batch, for rollback.
class MeansBackup {
  public:
    MeansBackup(ClassMeans& class_means, const LabeledRows& samples)
        : class_means_(class_means), class_count_(class_means.class_count()) {
        if (class_count_ == 0) return;
        std::vector<char> is_in_batch(std::max(class_count_, samples.class_count));
        for (Index row = 0; row < samples.matrix.rows; ++row)
            is_in_batch[samples.class_ids[row]] = 1;
        for (Index id = 0; id < class_count_; ++id) {
            if (is_in_batch[id] != 0) class_ids_.push_back(id);
        }
        means_ = allocate_matrix(std::ssize(class_ids_), class_means.feature_count());
        const int thread_count =
            choose_thread_count(estimate_scan_time(count_operations(means_.rows(), means_.cols())));
        parallel_for_blocks(means_.rows(), 256, thread_count, [&](Range range, int) {
            for (Index i = range.first; i < range.end(); ++i)
                means_.row(i) = class_means.means().row(class_ids_[i]);
        });
        weights_ = class_means.weights()(class_ids_);
        corrections_ = class_means.copy_corrections(class_ids_);
    }

    // Returns the saved mean of a class, or null if it had no weight.
    [[nodiscard]] const double* find_mean(ClassId id) const {
        const auto position = std::ranges::lower_bound(class_ids_, id);
        const Index index = position - class_ids_.begin();
        return position != class_ids_.end() && *position == id && weights_[index] > 0
                   ? &means_(index, 0)
                   : nullptr;
    }

    void restore() {
        class_means_.resize(class_count_);
        for (Index i = 0; i < means_.rows(); ++i) {
            class_means_.means().row(class_ids_[i]) = means_.row(i);
            class_means_.weights()[class_ids_[i]] = weights_[i];
            *class_means_.get_entry(class_ids_[i]).update_count = 0;
        }
        class_means_.set_corrections(corrections_);
    }

  private:
    ClassMeans& class_means_;
    Index class_count_;
    std::vector<Index> class_ids_;
    Matrix means_;
    Vector weights_;
    MeanCorrections corrections_;
};

// Appends `new_rows`, and compresses `factor` by QR once it exceeds a square by `max_extra_rows`.
void append_to_factor(Matrix& factor, ConstMatrixRef<double> new_rows, Index max_extra_rows) {
    require_memory(
        count_operations(factor.rows() + new_rows.rows(), new_rows.cols(), 3 * sizeof(double)),
        "the QR factorization of ill-conditioned X");
    append_rows(factor, new_rows);
    if (factor.rows() > factor.cols() + max_extra_rows)
        factor = compute_qr_r_factor(std::move(factor));
}

// Adds `samples` to `class_means`, and returns `factor` updated with their residuals.
Matrix update_factor(Matrix factor, const LabeledRows& samples, ClassMeans& class_means,
                     int partition_count) {
    std::vector<Matrix> partial_factors(partition_count, Matrix(0, class_means.feature_count()));
    std::vector<Matrix> blocks(partition_count);
    for_each_residual_block<double>(
        samples, class_means, blocks, [&](ConstMatrixRef<double> block, int partition) {
            if (!std::isfinite(block.squaredNorm())) throw NonFiniteError();
            append_to_factor(partial_factors[partition], block, 2 * class_means.feature_count());
        });
    for (const Matrix& partial_factor : partial_factors)
        append_to_factor(factor, partial_factor, 0);
    return factor;
}

// A scatter of full numerical rank can lose variance only if `term` changes its scale, or is
// negligible relative to `total` in several features.
bool needs_rank_check(const Vector& checked_diagonal, const Matrix& total, const Matrix& term) {
    constexpr double max_growth = 4;
    const auto sums = total.diagonal().array();
    const auto added = term.diagonal().array();
    return checked_diagonal.size() == 0 || (sums > max_growth * checked_diagonal.array()).any() ||
           (added > 0 && added < min_summand_fraction * sums).count() > 1;
}

}  // namespace

bool should_use_float32(double multiplication_count) { return multiplication_count > 5e8; }

ClassStatistics::ClassStatistics(Index feature_count)
    : class_means_(0, feature_count), robust_statistics_(feature_count) {
    require_memory(
        solver_matrix_count * count_operations(feature_count, feature_count, sizeof(double)),
        "the scatter matrix of X");
    scatter_ = {make_zeros_in_parallel(feature_count, feature_count), Matrix(0, feature_count)};
}

ClassStatistics::ClassStatistics(ClassMeans class_means, Scatter scatter,
                                 RobustColumnStatistics robust_statistics, Index row_count)
    : class_means_(std::move(class_means)),
      scatter_(std::move(scatter)),
      robust_statistics_(std::move(robust_statistics)),
      row_count_(row_count) {}

ClassStatistics::ClassStatistics(ClassMeans class_means, const Matrix& scatter, Index row_count)
    : ClassStatistics(std::move(class_means),
                      {scatter.triangularView<Eigen::Lower>(), Matrix(0, scatter.cols())},
                      RobustColumnStatistics(scatter.cols()), row_count) {}

void ClassStatistics::add(const LabeledRows& samples) {
    const Index row_count = samples.count_weighted_rows();
    const RobustColumnStatistics robust_statistics(samples);
    const double previous_weight = class_means_.weights().sum();
    if (should_use_float32(
            count_operations(row_count_ + row_count, feature_count(), feature_count())) &&
        samples.can_use_float32()) {
        accumulate<float>(scatter_, samples, robust_statistics, row_count);
    } else {
        accumulate<double>(scatter_, samples, robust_statistics, row_count);
    }
    record_batch(robust_statistics, row_count, previous_weight);
}

void ClassStatistics::record_batch(const RobustColumnStatistics& robust_statistics, Index row_count,
                                   double previous_weight) {
    if (row_count == 0) return;
    const double previous_fraction = robust_statistics_.float32_fraction()[0];
    const double batch_fraction = robust_statistics.float32_fraction()[0];
    if (row_count >= row_count_) robust_statistics_ = robust_statistics;
    robust_statistics_.set_float32_fraction(
        batch_fraction + (previous_fraction - batch_fraction) *
                             std::min(1.0, previous_weight / class_means_.weights().sum()));
    row_count_ += row_count;
}

void ClassStatistics::merge(const ClassStatistics& other, const ClassId* class_ids,
                            Index class_count) {
    const Matrix& target_product = scatter_.cross_product;
    const Matrix& source_product = other.scatter_.cross_product;
    Scatter merged{evaluate_expression(target_product + source_product), scatter_.factor};
    append_to_factor(merged.factor, other.scatter_.factor, 0);
    // Summands of similar magnitude lose no variance to rounding.
    const Vector diagonal = merged.cross_product.diagonal();
    if (needs_rank_check(diagonal, merged.cross_product, target_product) ||
        needs_rank_check(diagonal, merged.cross_product, source_product)) {
        const NumericalNullSpace null_space(
            merged.cross_product, row_count_ + other.row_count_ - class_means_.class_count() -
                                      other.class_means_.class_count());
        if (null_space.is_nonempty() && (null_space.contains_variance(target_product) ||
                                         null_space.contains_variance(source_product))) {
            merged.cross_product = target_product;
            append_to_factor(merged.factor, compute_pivoted_cholesky(source_product), 0);
        }
    }
    // Welford's update with each class mean of `other` as one sample of the class's weight adds
    // the cross term (m1 - m2)(m1 - m2)' n1 n2 / (n1 + n2).
    const ClassMeans& means = other.class_means_;
    const double previous_weight = class_means_.weights().sum();
    accumulate<double>(
        merged,
        {MatrixView::from_pointer(means.means().data(), means.class_count(), feature_count()),
         class_ids, class_count, means.weights().data(), &means},
        other.robust_statistics_, other.row_count_);
    record_batch(other.robust_statistics_, other.row_count_, previous_weight);
}

template <class T>
void ClassStatistics::accumulate(const Scatter& previous_scatter, const LabeledRows& samples,
                                 const RobustColumnStatistics& robust_statistics, Index row_count) {
    const double multiplication_count =
        count_operations(samples.matrix.rows, feature_count(), feature_count());
    const int partition_count = std::max(
        1, choose_partition_count(samples, estimate_gemm_time<T>(multiplication_count / 2)));
    const Index class_count = std::max(samples.class_count, class_means_.class_count());
    require_memory(count_operations(samples.class_count + 3 * feature_count() * partition_count,
                                    feature_count(), sizeof(double)),
                   "storing the class statistics");

    std::vector<ScatterAccumulator> accumulators;
    accumulators.reserve(partition_count);
    for (int partition = 0; partition < partition_count; ++partition)
        accumulators.emplace_back(previous_scatter.cross_product, precision_state_);
    const auto accumulate_by_qr = [&] {
        scatter_ = {previous_scatter.cross_product,
                    update_factor(previous_scatter.factor, samples, class_means_, partition_count)};
    };
    MeansBackup backup(class_means_, samples);
    try {
        class_means_.resize(class_count);
        if (previous_scatter.factor.rows() > 0) return accumulate_by_qr();
        std::vector<RowMajorMatrix<T>> blocks(partition_count);
        for_each_residual_block<T>(
            samples, class_means_, blocks,
            [&](ConstMatrixRef<T> block, int partition) { accumulators[partition].add(block); });
        blocks.clear();
        Matrix& added = accumulators.front().sum;
        Scatter total{allocate_matrix(feature_count(), feature_count()), previous_scatter.factor};
        parallel_for_rows(feature_count(), partition_count * feature_count(), [&](Index i) {
            for (int partition = 1; partition < partition_count; ++partition)
                added.row(i) += accumulators[partition].sum.row(i);
            total.cross_product.row(i) = added.row(i) + previous_scatter.cross_product.row(i);
        });
        while (accumulators.size() > 1) accumulators.pop_back();
        if (!std::isfinite(total.cross_product.trace() + class_means_.weights().sum()))
            throw NonFiniteError();

        if (needs_rank_check(checked_diagonal_, total.cross_product, added)) {
            const NumericalNullSpace null_space(
                total.cross_product,
                row_count_ + row_count - (class_means_.weights().array() > 0).count());
            const auto get_previous_mean = [&](ClassId id) { return backup.find_mean(id); };
            if (null_space.is_nonempty() &&
                (null_space.contains_variance(previous_scatter.cross_product) ||
                 null_space.contains_variance(WithinClassPairs(samples, get_previous_mean),
                                              robust_statistics))) {
                backup.restore();
                class_means_.resize(class_count);
                return accumulate_by_qr();
            }
            checked_diagonal_ =
                null_space.is_proven_empty() ? Vector(total.cross_product.diagonal()) : Vector();
        }
        scatter_ = std::move(total);
    } catch (...) {
        backup.restore();
        throw;
    }
    precision_state_ = std::move(accumulators.front().precision_state);
}

Matrix ClassStatistics::compute_within_scatter() const {
    Matrix scatter = convert_matrix<double>(scatter_.cross_product);
    if (scatter_.factor.rows() > 0) {
        syrk<double>(scatter, scatter_.factor.transpose(), AccumulateMode::Add);
    }
    symmetrize(scatter);
    return scatter;
}

Matrix ClassStatistics::compute_within_factor() const {
    Matrix factor = scatter_.factor;
    if (scatter_.cross_product.trace() > 0)
        append_rows(factor, compute_pivoted_cholesky(scatter_.cross_product));
    return factor;
}

}  // namespace fisherkit
