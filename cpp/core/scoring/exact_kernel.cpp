#include "scoring/exact_kernel.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "linalg/tolerances.h"
#include "scoring/exact_sums.h"
#include "simd/dispatch.h"

namespace fisherkit {
namespace {

constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

SumType get_sum_type(const ScoringConfig& config) {
    return {config.use_float32, config.score_type == ScoreType::Distance, config.feature_count};
}

// Computes sign(a.b) sqrt((a.b)^2 / (|a|^2 |b|^2)). For small integer rows only the quotient and
// its square root are rounded, so equal cosines tie exactly.
FISHERKIT_KERNEL double compute_cosine(double sum, double squared_norm_product) {
    const double ratio = sum * sum / squared_norm_product;
    return std::copysign(std::sqrt(ratio > 1 ? 1 : ratio), sum);
}

double compute_dot_product(const std::vector<double>& a, const std::vector<double>& b) {
    const EmbeddingRef left{a.data()};
    const EmbeddingRef right{b.data()};
    double sum = 0;
    sum_pairs({false, false, std::ssize(a)}, std::span(&left, 1), &right, &sum);
    return sum;
}

// Divides by 2^e so that the largest magnitude is in [1, 2), and returns e.
int rescale_values(std::span<double> values) {
    double max_magnitude = 0;
    for (const double value : values) max_magnitude = std::max(max_magnitude, std::abs(value));
    if (max_magnitude == 0 || std::isinf(max_magnitude)) return 0;
    const int exponent = std::ilogb(max_magnitude);
    for (double& value : values) value = std::ldexp(value, -exponent);
    return exponent;
}

// The slow path, for values whose squares could overflow or underflow.
FISHERKIT_NOINLINE double compute_rescaled_score(const ScoringConfig& config,
                                                 const EmbeddingRef& left,
                                                 const EmbeddingRef& right) {
    std::vector<double> a(config.feature_count);
    std::vector<double> b(config.feature_count);
    visit_values(config, left, [&](auto* values) { std::copy_n(values, a.size(), a.begin()); });
    visit_values(config, right, [&](auto* values) { std::copy_n(values, b.size(), b.begin()); });
    if (config.score_type == ScoreType::Distance) {
        std::ranges::transform(a, b, a.begin(), std::minus());
        const int exponent = rescale_values(a);
        return 0 - std::ldexp(std::sqrt(compute_dot_product(a, a)), exponent);
    }
    rescale_values(a);
    rescale_values(b);
    const double sum = compute_dot_product(a, b);
    const double squared_norm_product = compute_dot_product(a, a) * compute_dot_product(b, b);
    return std::abs(sum) < min_unscaled_dot_product ? sum / std::sqrt(squared_norm_product)
                                                    : compute_cosine(sum, squared_norm_product);
}

// These two functions return NaN if the pair needs `compute_rescaled_score`.
FISHERKIT_KERNEL double try_compute_cosine(double sum, double squared_norm_product) {
    const double score = compute_cosine(sum, squared_norm_product);
    return sum != 0 && std::abs(sum) < min_unscaled_dot_product ? not_a_number : score;
}

FISHERKIT_KERNEL double try_compute_distance(double sum, double min_sum) {
    const double score = 0 - std::sqrt(sum);
    return sum >= min_sum && sum < infinity ? score : not_a_number;
}

// Converts in place. LeftStride is 1 for pairs, and 0 for one row against many.
template <int LeftStride>
FISHERKIT_KERNEL void convert_sums_to_scores(const ScoringConfig* config, const EmbeddingRef* left,
                                             std::span<const EmbeddingRef> right, double* output) {
    const Index count = std::ssize(right);
    Index nan_count = 0;
    if (config->score_type == ScoreType::Cosine) {
        for (Index j = 0; j < count; ++j) {
            output[j] = try_compute_cosine(output[j], left[j * LeftStride].bias_or_squared_norm *
                                                          right[j].bias_or_squared_norm);
            nan_count += Index{std::isnan(output[j])};
        }
    } else if (config->score_type == ScoreType::Distance) {
        // The square of a float32 cannot underflow in float64.
        const double min_sum = config->use_float32 ? 0 : min_unscaled_squared_distance;
        for (Index j = 0; j < count; ++j) {
            output[j] = try_compute_distance(output[j], min_sum);
            nan_count += Index{std::isnan(output[j])};
        }
    } else {
        for (Index j = 0; j < count; ++j) {
            output[j] += left[j * LeftStride].bias_or_squared_norm + right[j].bias_or_squared_norm;
        }
    }
    for (Index j = 0; nan_count > 0 && j < count; ++j) {
        if (std::isnan(output[j])) {
            output[j] = compute_rescaled_score(*config, left[j * LeftStride], right[j]);
        }
    }
    if (!config->is_normalized) return;
    for (Index j = 0; j < count; ++j) {
        output[j] = normalize_score(output[j], left[j * LeftStride], right[j]);
    }
}

FISHERKIT_KERNEL Index count_finite(std::span<const double> scores) {
    Index count = 0;
    for (const double score : scores) count += std::abs(score) < infinity ? 1 : 0;
    return count;
}

}  // namespace

void compute_squared_norms(const ScoringConfig& config, std::span<const EmbeddingRef> rows,
                           double* output) {
    sum_squares(get_sum_type(config), rows, output);
}

double screen_squared_norm(double squared_norm) {
    return squared_norm < max_unscaled_squared_norm && squared_norm > 1 / max_unscaled_squared_norm
               ? squared_norm
               : not_a_number;
}

void copy_rescaled(const ScoringConfig& config, const EmbeddingRef& row, double* output) {
    visit_values(config, row,
                 [&](auto* values) { std::copy_n(values, config.feature_count, output); });
    rescale_values({output, output + config.feature_count});
}

void require_finite(std::span<const double> scores) {
    if (dispatch_simd<count_finite>(scores) < std::ssize(scores)) throw NonFiniteError();
}

void score_pairs(const ScoringConfig& config, std::span<const EmbeddingRef> left,
                 const EmbeddingRef* right, double* output) {
    sum_pairs(get_sum_type(config), left, right, output);
    dispatch_simd<convert_sums_to_scores<1>>(&config, left.data(), std::span(right, left.size()),
                                             output);
}

void score_tile(const ScoringConfig& config, std::span<const EmbeddingRef> left,
                std::span<const EmbeddingRef> right, double* output, Index stride) {
    sum_tile(get_sum_type(config), left, right, output, stride);
    for (Index i = 0; i < std::ssize(left); ++i) {
        dispatch_simd<convert_sums_to_scores<0>>(&config, &left[i], right, output + i * stride);
    }
}

}  // namespace fisherkit
