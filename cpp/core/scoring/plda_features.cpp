#include "scoring/plda_features.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>
#include <unordered_map>
#include <vector>

#include "linalg/blas.h"
#include "scoring/exact_kernel.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

using RowArray = Eigen::Array<double, 1, Eigen::Dynamic>;

// A tile of rows stays in the L1 cache while it is multiplied with the transform.
constexpr Index rows_per_tile = 16;
constexpr Index rows_per_task = 256;

// Rows for the exact kernel, each aligned to a cache line.
class AlignedRows {
  public:
    AlignedRows(Index row_count, Index feature_count)
        : feature_count_(feature_count),
          stride_(ceil_div(feature_count, doubles_per_cache_line) * doubles_per_cache_line),
          values_(row_count * stride_) {
        for (Index i = 0; i < row_count; ++i) rows_.push_back({values_.data() + i * stride_});
    }

    auto matrix() {
        return Eigen::Map<Matrix, 0, Eigen::OuterStride<>>(
            values_.data(), std::ssize(rows_), feature_count_, Eigen::OuterStride<>(stride_));
    }
    [[nodiscard]] std::span<const EmbeddingRef> rows() const { return rows_; }

  private:
    static constexpr Index doubles_per_cache_line = cache_line_bytes / sizeof(double);

    Index feature_count_;
    Index stride_;
    Buffer<double> values_;
    std::vector<EmbeddingRef> rows_;
};

// The coefficients of the formula in plda_features.h, for an enrollment count n.
struct LikelihoodRatioTerms {
    LikelihoodRatioTerms(const RowArray& psi, double n)
        : cross(psi / (psi + (psi + 1) / n)),
          sqrt_cross(cross.sqrt()),
          enrollment_quadratic(-0.5 * cross * psi / (psi + 1 / n)),
          test_quadratic(-0.5 * cross * psi / (psi + 1)),
          precision(1 / (psi + 1 / n)),
          constant(0.5 * (cross * psi).log1p().sum()) {}

    RowArray cross;
    RowArray sqrt_cross;
    RowArray enrollment_quadratic;
    RowArray test_quadratic;
    RowArray precision;  // the inverse variance of the mean of n rows
    double constant;
};

}  // namespace

struct PldaProjection::Parameters {
    Parameters(const Plda& model, bool normalize_length, PldaRole role)
        : mean(model.mean.transpose()),
          transform(model.transform.rows(), model.transform.cols()),
          psi(model.psi.transpose()),
          single_row_terms(psi, 1),
          config(make_config(model.transform)),
          normalize_length(normalize_length),
          role(role) {
        transform.matrix() = model.transform;
    }

    // The rounding of gemm depends on the row index, so the projection uses the exact kernel.
    static ScoringConfig make_config(const Matrix& transform) {
        const Embeddings rows{
            ScoreType::Product,
            MatrixView::from_pointer(transform.data(), transform.rows(), transform.cols())};
        return {rows, rows};
    }

    RowVector mean;
    AlignedRows transform;
    RowArray psi;
    LikelihoodRatioTerms single_row_terms;
    ScoringConfig config;
    bool normalize_length;
    PldaRole role;
};

// Projects rows on one thread. It sums over its own aligned vectors, so the summation order does
// not depend on the address of a row.
class PldaWorker {
  public:
    // `counts` has one entry per row of `matrix`, or is null for counts of 1.
    PldaWorker(const PldaProjection& projection, const MatrixView& matrix, const double* counts)
        : model_(*projection.parameters_),
          matrix_(matrix),
          counts_(counts),
          feature_count_(projection.get_feature_count()),
          centered_(rows_per_tile, matrix.cols),
          projected_(rows_per_tile, model_.psi.size()),
          projected_row_(model_.psi.size()) {}

    // As PldaProjection::project_rows, but writes row `rows[i]` at get_output_index(i).
    template <class GetIndex>
    Index project_rows(std::span<const Index> rows, double* features, double* biases,
                       GetIndex get_output_index) {
        Index first_at_mean = matrix_.rows;
        for (Index first = 0; first < std::ssize(rows); first += rows_per_tile) {
            const auto tile =
                rows.subspan(first, std::min(rows_per_tile, std::ssize(rows) - first));
            copy_rows(matrix_, tile, centered_.matrix().data(), centered_.matrix().outerStride());
            centered_.matrix().topRows(std::ssize(tile)).rowwise() -= model_.mean;
            score_tile(model_.config, centered_.rows().first(tile.size()), model_.transform.rows(),
                       projected_.data(), projected_.cols());
            for (Index i = 0; i < std::ssize(tile); ++i) {
                const Index index = get_output_index(first + i);
                Eigen::Map<RowVector> output(features + index * feature_count_, feature_count_);
                biases[index] = write_row_features(tile[i], projected_.row(i), output);
                if (model_.normalize_length && projected_.row(i).isZero(0)) {
                    first_at_mean = std::min(first_at_mean, tile[i]);
                }
            }
        }
        return first_at_mean;
    }

  private:
    // Returns the bias.
    double write_row_features(Index row, const Eigen::Ref<const RowVector>& projected_row,
                              Eigen::Ref<RowVector> features) {
        const LikelihoodRatioTerms& terms =
            counts_ != nullptr ? get_terms(counts_[row]) : model_.single_row_terms;
        projected_row_ = projected_row;
        if (model_.normalize_length) normalize_row_length(terms);
        if (model_.role == PldaRole::Test) {
            features << projected_row_, projected_row_.square();
            return 0;
        }
        const double quadratic_term = (terms.enrollment_quadratic * projected_row_.square()).sum();
        if (model_.role == PldaRole::Enrollment) {
            features << terms.cross * projected_row_, terms.test_quadratic;
            return quadratic_term + terms.constant;
        }
        features = terms.sqrt_cross * projected_row_;
        return quadratic_term + terms.constant / 2;
    }

    const LikelihoodRatioTerms& get_terms(double count) {
        constexpr std::size_t max_cached_terms = 256;
        if (terms_by_count_.size() > max_cached_terms) terms_by_count_.clear();
        return terms_by_count_.try_emplace(count, model_.psi, count).first->second;
    }

    void normalize_row_length(const LikelihoodRatioTerms& terms) {
        projected_row_ *= 1 / projected_row_.abs().maxCoeff();  // prevents overflow in the squares
        const double squared_norm = (terms.precision * projected_row_.square()).sum();
        projected_row_ *= std::sqrt(static_cast<double>(projected_row_.size()) / squared_norm);
    }

    const PldaProjection::Parameters& model_;
    const MatrixView& matrix_;
    const double* counts_;
    Index feature_count_;
    AlignedRows centered_;
    Matrix projected_;
    RowArray projected_row_;
    std::unordered_map<double, LikelihoodRatioTerms> terms_by_count_;
};

PldaProjection::PldaProjection(const Plda& model, bool normalize_length, PldaRole role)
    : parameters_(std::make_unique<Parameters>(model, normalize_length, role)) {}

PldaProjection::~PldaProjection() = default;

Index PldaProjection::get_feature_count() const {
    return parameters_->psi.size() * (parameters_->role == PldaRole::Symmetric ? 1 : 2);
}

double PldaProjection::estimate_row_nanoseconds() const {
    return estimate_gemm_time<double>(
        count_operations(parameters_->psi.size() + 16, parameters_->mean.size()));
}

Index PldaProjection::project_rows(const MatrixView& matrix, std::span<const Index> rows,
                                   double* features, double* biases) const {
    return PldaWorker(*this, matrix, nullptr).project_rows(rows, features, biases, std::identity());
}

std::string describe_row_at_mean(const std::string& name, Index row) {
    return "row " + std::to_string(row) + " of " + name +
           " equals the mean of the Plda after projection, so its length cannot be normalized. "
           "Remove the row, or set normalize_length=False";
}

void prepare_plda_rows(const Plda& model, const PldaInput& input, MatrixRef<double> features,
                       double* biases) {
    const Index count = std::ssize(input.used_indices);
    require_memory(count_operations(count, features.cols() + 1, sizeof(double)),
                   "projecting the embeddings");
    const PldaProjection projection(model, input.normalize_length, input.role);
    const int thread_count =
        choose_thread_count(static_cast<double>(count) * projection.estimate_row_nanoseconds());
    std::vector<std::unique_ptr<PldaWorker>> workers(thread_count);
    std::vector<Index> first_at_mean(thread_count, input.matrix.rows);
    parallel_for_blocks(count, rows_per_task, thread_count, [&](Range task, int thread) {
        auto& worker = workers[thread];
        if (!worker) worker = std::make_unique<PldaWorker>(projection, input.matrix, input.counts);
        const auto rows = input.used_indices.subspan(task.first, task.size);
        const Index row =
            worker->project_rows(rows, features.data(), biases, [&](Index i) { return rows[i]; });
        first_at_mean[thread] = std::min(first_at_mean[thread], row);
    });
    if (const Index row = std::ranges::min(first_at_mean); row < input.matrix.rows) {
        throw std::invalid_argument(describe_row_at_mean(input.name, row));
    }
}

}  // namespace fisherkit
