#include "scoring/pca_basis.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "linalg/blas.h"
#include "linalg/factorizations.h"
#include "linalg/kernels/kernels.h"
#include "linalg/tolerances.h"
#include "simd/dispatch.h"
#include "system/execution_context.h"

namespace fisherkit {
namespace {

constexpr Index pca_sample_batch_size = 256;
// After this many, the residual variance is within about 5% of that of the exact eigenvectors.
constexpr int orthogonal_iteration_count = 3;
// The squared coefficient of variation of the eigenvalues. Below this, the trailing half of the
// coordinates has over a quarter of the variance, by the Cauchy-Schwarz inequality.
constexpr double min_eigenvalue_dispersion = 0.25;

FISHERKIT_KERNEL double sum_squared_coordinates(std::span<const float> coordinates) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index k = 0; k < std::ssize(coordinates); ++k) {
        sum += double{coordinates[k]} * coordinates[k];
    }
    return sum;
}

bool is_nearly_isotropic(const std::vector<double>& second_moment, Index feature_count,
                         Index row_count) {
    const auto size = static_cast<double>(feature_count);
    const double squared_norm =
        std::inner_product(second_moment.begin(), second_moment.end(), second_moment.begin(), 0.0);
    // Sampling alone disperses equal eigenvalues by size / row_count.
    return row_count == 0 || size * squared_norm - 1 - size / static_cast<double>(row_count) <
                                 min_eigenvalue_dispersion;
}

// Multiplies the first `count` directions by the orthogonal DCT-IV matrix. That keeps their span
// but equalizes their variances, so the first few coordinates no longer dictate the quantization
// step.
void mix_leading_directions(Matrix& directions, Index count) {
    const auto size = static_cast<double>(count);
    Matrix transform(count, count);
    for (Index i = 0; i < count; ++i) {
        for (Index j = 0; j < count; ++j) {
            const double phase = static_cast<double>((2 * i + 1) * (2 * j + 1)) / (4 * size);
            transform(i, j) = std::sqrt(2 / size) * std::cos(std::numbers::pi * phase);
        }
    }
    const Matrix mixed =
        multiply_matrices(transform, InputMatrixRef<double>(directions).slice_rows({0, count}));
    std::copy_n(mixed.data(), mixed.size(), directions.data());
}

// Returns the Frobenius norm of QQ' - I, which bounds its spectral norm.
double measure_orthogonality_error(const Matrix& basis) {
    const Matrix gram = compute_gram(basis);
    double sum = 0;
    for (Index i = 0; i < gram.rows(); ++i) {
        for (Index j = 0; j < gram.cols(); ++j) {
            const double error = gram(i, j) - (i == j ? 1 : 0);
            sum += error * error;
        }
    }
    return std::sqrt(sum);
}

}  // namespace

PcaSample::PcaSample(const EmbeddingScaler& scaler)
    : scaler_(scaler),
      feature_count_(scaler.config().feature_count),
      lower_triangle_(feature_count_ * feature_count_) {
    batch_.reserve(pca_sample_batch_size * feature_count_);
}

void PcaSample::add_row(const EmbeddingRef& row) {
    batch_.resize(batch_.size() + feature_count_);
    const std::span<float> values = std::span(batch_).last(feature_count_);
    const double squared_norm = scaler_.transform_row(row, values.data()).squared_norm;
    if (squared_norm < 1 / max_surrogate_score) {
        batch_.resize(batch_.size() - feature_count_);
        return;
    }
    const auto inverse_norm = static_cast<float>(1 / std::sqrt(squared_norm));
    for (float& value : values) value *= inverse_norm;
    if (++row_count_ % pca_sample_batch_size == 0) flush_batch();
}

void PcaSample::flush_batch() {
    if (batch_.empty()) return;
    const Index size = feature_count_;
    const InputMatrixRef<float> rows(batch_.data(), std::ssize(batch_) / size, size, size, true);
    kernels::syrk<float>({lower_triangle_.data(), size, size, size}, rows.transpose(),
                         AccumulateMode::Add);
    batch_.clear();
    check_cancellation();
}

std::vector<double> PcaSample::compute_second_moment() {
    flush_batch();
    const Index size = feature_count_;
    const double weight = 1 / static_cast<double>(std::max<Index>(row_count_, 1));
    std::vector<double> moment(size * size);
    for (Index i = 0; i < size; ++i) {
        for (Index j = 0; j <= i; ++j) {
            moment[i * size + j] = moment[j * size + i] = weight * lower_triangle_[i * size + j];
        }
    }
    return moment;
}

// Orthogonal iteration: block power iteration with a QR factorization after each product. The
// leading m rows converge to the dominant subspace for every m, so one basis serves all coordinate
// counts. It needs only matrix products, and the bound does not need exact eigenvectors.
std::optional<PcaBasis> PcaBasis::estimate(PcaSample& sample, Index min_coordinate_count,
                                           Index direction_count, bool rejects_isotropic) {
    const Index feature_count = sample.get_feature_count();
    std::vector<double> moment = sample.compute_second_moment();
    if (rejects_isotropic && is_nearly_isotropic(moment, feature_count, sample.get_row_count())) {
        return std::nullopt;
    }
    for (Index i = 0; i < feature_count; ++i) {
        moment[i * feature_count + i] += orthogonal_iteration_shift;
    }
    Matrix directions = make_random_matrix(direction_count, feature_count);
    for (int iteration = 0; iteration < orthogonal_iteration_count; ++iteration) {
        directions = multiply_matrices(
            directions, {moment.data(), feature_count, feature_count, feature_count, true});
        orthonormalize(directions);
    }
    mix_leading_directions(directions, min_coordinate_count);

    PcaBasis basis;
    basis.direction_count_ = direction_count;
    basis.transposed_basis_.resize(feature_count * direction_count);
    for (Index i = 0; i < direction_count; ++i) {
        for (Index k = 0; k < feature_count; ++k) {
            basis.transposed_basis_[k * direction_count + i] = static_cast<float>(directions(i, k));
        }
    }
    // A separate loop, so that the error is measured on exactly the stored values.
    for (Index i = 0; i < direction_count; ++i) {
        for (Index k = 0; k < feature_count; ++k) {
            directions(i, k) = basis.transposed_basis_[k * direction_count + i];
        }
    }
    basis.orthogonality_error_ = measure_orthogonality_error(directions);
    return basis;
}

void PcaBasis::reduce_rows(const EmbeddingScaler& scaler, EmbeddingSpan rows,
                           Index coordinate_count, float* coordinates,
                           ReducedRowInfo* infos) const {
    const Index row_count = std::ssize(rows);
    const Index feature_count = scaler.config().feature_count;
    Buffer<float> scaled_rows(row_count * feature_count);
    for (Index i = 0; i < row_count; ++i) {
        infos[i].scaled = scaler.transform_row(rows[i], &scaled_rows[i * feature_count]);
    }
    kernels::gemm<float>(
        {coordinates, row_count, coordinate_count, coordinate_count},
        {scaled_rows.data(), row_count, feature_count, feature_count, true},
        {transposed_basis_.data(), feature_count, coordinate_count, direction_count_, true},
        AccumulateMode::Assign);

    const double sum_roundoff = static_cast<double>(feature_count) * float32_unit_roundoff;
    const double gamma = sum_roundoff / (1 - sum_roundoff);
    const double epsilon =
        orthogonality_error_ +
        gamma * (1 + orthogonality_error_) * std::sqrt(static_cast<double>(coordinate_count));
    const double eta = epsilon * (2 + epsilon) + rotation_bound_tolerance;
    for (Index i = 0; i < row_count; ++i) {
        ReducedRowInfo& info = infos[i];
        const double squared_norm = info.scaled.squared_norm;
        info.squared_coordinate_norm = dispatch_simd<sum_squared_coordinates>(
            std::span<const float>(coordinates + i * coordinate_count, coordinate_count));
        info.residual_norm = std::sqrt((1 + eta) * squared_norm - info.squared_coordinate_norm +
                                       1 / max_surrogate_score);
        info.rotation_error = (eta / 2 + surrogate_bound_tolerance) * squared_norm;
    }
}

}  // namespace fisherkit
