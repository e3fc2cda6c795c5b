#include "scoring/embedding_scaler.h"

#include <bit>
#include <limits>
#include <numeric>
#include <utility>

#include "scoring/exact_kernel.h"
#include "simd/dispatch.h"

namespace fisherkit {
namespace {

// The sampling error of the center then adds less than 2% to the squared norms.
constexpr Index max_sample_row_count = 64;

template <class Source, class T>
FISHERKIT_KERNEL double center_and_scale_row(const Source* row, double inverse_norm,
                                             std::span<const double> center, double scale,
                                             T* output) {
    double squared_norm = 0;
#pragma omp simd reduction(+ : squared_norm)
    for (std::size_t k = 0; k < center.size(); ++k) {
        const double value = (row[k] * inverse_norm - center[k]) * scale;
        squared_norm += value * value;
        output[k] = static_cast<T>(value);
    }
    return squared_norm;
}

FISHERKIT_KERNEL double find_max_magnitude(std::span<const double> values) {
    std::int64_t max_bits = 0;  // non-negative floats are ordered like their bit patterns
    for (const double value : values) {
        max_bits = std::max(max_bits, std::bit_cast<std::int64_t>(std::abs(value)));
    }
    return std::bit_cast<double>(max_bits);
}

double compute_quantile(std::vector<double> values, double fraction) {
    const auto position =
        values.begin() + std::lround(fraction * static_cast<double>(values.size() - 1));
    std::ranges::nth_element(values, position);
    return *position;
}

}  // namespace

EmbeddingScaler::EmbeddingScaler(const ScoringConfig& config, const Embeddings& embeddings)
    : EmbeddingScaler(config, EmbeddingBlock(config).load(
                                  embeddings, choose_sample_indices(embeddings.matrix.rows))) {}

EmbeddingScaler::EmbeddingScaler(const ScoringConfig& config, EmbeddingSpan sample)
    : config_(config), center_(config.feature_count) {
    if (sample.empty()) return;
    std::vector<double> centered_row(config.feature_count);
    const auto center_row = [&](const EmbeddingRef& row) -> std::span<const double> {
        if (config.score_type == ScoreType::Cosine) {
            transform_row(row, centered_row.data());
        } else {
            visit_values(config, row, [&](auto* values) {
                std::transform(values, values + config.feature_count, center_.begin(),
                               centered_row.begin(), std::minus());
            });
        }
        return centered_row;
    };
    const auto compute_magnitudes = [&] {
        std::vector<double> result;
        for (const EmbeddingRef& row : sample) {
            result.push_back(dispatch_simd<find_max_magnitude>(center_row(row)));
        }
        return result;
    };

    if (config.score_type != ScoreType::Product) {
        // A trimmed mean, without the largest 10% of the rows, is robust to outliers.
        const std::vector<double> magnitudes = compute_magnitudes();
        const double max_magnitude = compute_quantile(magnitudes, 0.9);
        const double fraction =
            1.0 / static_cast<double>(std::ranges::count_if(
                      magnitudes, [&](double value) { return value <= max_magnitude; }));
        std::vector<double> mean(config.feature_count);
        for (std::size_t i = 0; i < sample.size(); ++i) {
            if (magnitudes[i] > max_magnitude) continue;
            center_row(sample[i]);
            for (Index k = 0; k < config.feature_count; ++k) mean[k] += fraction * centered_row[k];
        }
        center_ = std::move(mean);
    }
    if (config.score_type == ScoreType::Cosine) return;
    const double median_magnitude = compute_quantile(compute_magnitudes(), 0.5);
    const int max_exponent = config.score_type == ScoreType::Distance ? max_distance_scale_exponent
                                                                      : max_product_scale_exponent;
    if (median_magnitude > 0) {
        scale_ =
            std::ldexp(1.0, -std::clamp(std::ilogb(median_magnitude), -max_exponent, max_exponent));
    }
}

std::vector<Index> EmbeddingScaler::choose_sample_indices(Index row_count) {
    std::vector<Index> row_indices(std::min(row_count, max_sample_row_count));
    for (Index i = 0; i < std::ssize(row_indices); ++i) {
        row_indices[i] = Range::get_partition(row_count, std::ssize(row_indices), i).first;
    }
    return row_indices;
}

template <class T>
ScaledRowInfo EmbeddingScaler::transform_row(const EmbeddingRef& row, T* output) const {
    const auto transform_values = [&]<class Source>(const Source* values, double inverse_norm) {
        return dispatch_simd<center_and_scale_row<Source, T>>(values, inverse_norm,
                                                              std::span(center_), scale_, output);
    };
    double squared_norm = 0;
    if (config_.score_type == ScoreType::Cosine && std::isnan(row.bias_or_squared_norm)) {
        std::vector<double> values(config_.feature_count);
        copy_rescaled(config_, row, values.data());
        const double sum = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
        squared_norm = transform_values(std::as_const(values).data(), 1 / std::sqrt(sum));
    } else {
        const double inverse_norm =
            config_.score_type == ScoreType::Cosine ? 1 / std::sqrt(row.bias_or_squared_norm) : 1;
        squared_norm = visit_values(
            config_, row, [&](auto* values) { return transform_values(values, inverse_norm); });
    }
    const double bias = config_.score_type == ScoreType::Product
                            ? get_surrogate_transform().to_surrogate(row.bias_or_squared_norm)
                            : -squared_norm / 2;
    if (squared_norm + std::abs(bias) < max_surrogate_score) return {squared_norm, bias};
    std::fill_n(output, config_.feature_count, 0);
    return {0, std::numeric_limits<double>::quiet_NaN()};
}

template ScaledRowInfo EmbeddingScaler::transform_row(const EmbeddingRef&, float*) const;
template ScaledRowInfo EmbeddingScaler::transform_row(const EmbeddingRef&, double*) const;

}  // namespace fisherkit
