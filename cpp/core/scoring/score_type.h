// The score functions of the core and their operands. A higher score is always better.
#pragma once

#include <cstdint>
#include <string>

#include "arrays/array_view.h"

namespace fisherkit {

enum class ScoreType : std::uint8_t {
    Cosine,    // a.b / (|a| |b|)
    Distance,  // -|a - b|
    Product,   // a.b + bias_a + bias_b
};

class PldaProjection;

// One operand of a comparison. Each pointer to double is null or has one element per row.
struct Embeddings {
    ScoreType score_type;
    MatrixView matrix;
    std::string name;   // of the argument, for error messages
    MatrixView source;  // the caller's rows, from which `matrix` was computed
    const double* biases = nullptr;
    // Cohort statistics for AS-norm: see `normalize_score`.
    const double* means = nullptr;
    const double* standard_deviations = nullptr;
    // If set, `matrix` equals `source`, and EmbeddingBlock computes features and biases on load.
    const PldaProjection* projection = nullptr;
};

// The settings that the two operands share.
struct ScoringConfig {
    // Throws std::invalid_argument if the settings of the operands differ.
    ScoringConfig(const Embeddings& left, const Embeddings& right);

    ScoreType score_type;
    bool is_normalized;
    bool use_float32;  // float32 represents both operands' dtypes exactly
    Index feature_count;

    [[nodiscard]] Index row_bytes() const { return feature_count * (use_float32 ? 4 : 8); }
};

// A contiguous row and the per-row terms of its scores.
struct EmbeddingRef {
    const void* values;
    // Product: the bias. Cosine: the result of `screen_squared_norm`.
    double bias_or_squared_norm;
    double mean;
    double half_inverse_deviation;  // 1 / (2 * standard deviation)
};

// AS-norm: the mean of the two z-scores. It is monotonic in `score`, including its rounding, so it
// maps bounds to bounds.
inline double normalize_score(double score, const EmbeddingRef& a, const EmbeddingRef& b) {
    return (score - a.mean) * a.half_inverse_deviation +
           (score - b.mean) * b.half_inverse_deviation;
}

// Calls visit(values) with a pointer to float or to double.
template <class Visitor>
auto visit_values(const ScoringConfig& config, const EmbeddingRef& row, Visitor visit) {
    return config.use_float32 ? visit(static_cast<const float*>(row.values))
                              : visit(static_cast<const double*>(row.values));
}

}  // namespace fisherkit
