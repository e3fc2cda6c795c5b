// Centers and scales rows so that one low-precision matrix product estimates every score type.
//
// For scaled rows x and y, the surrogate score `x.y + bias_x + bias_y` increases with the score.
// Cosines (of unit rows) and distances both use -|x - y|^2 / 2, which is invariant under
// translation. After centering, the error of the product is proportional to the variance of the
// rows, not to their squared distance from the origin.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "linalg/tolerances.h"
#include "scoring/embedding_block.h"

namespace fisherkit {

struct ScaledRowInfo {
    double squared_norm;
    double bias;  // NaN if the row could overflow a float32 product; the scaled row is then zero
};

// Converts between surrogate scores and scores before AS-norm.
struct SurrogateTransform {
    ScoreType score_type;
    double scale;  // a power of two

    [[nodiscard]] double to_surrogate(double score) const {
        const double scaled = score * scale;
        if (score_type == ScoreType::Distance) return scaled * std::abs(scaled) / 2;
        return score_type == ScoreType::Cosine ? score - 1 : scaled * scale;
    }

    [[nodiscard]] double to_score(double surrogate) const {
        const double inverse_scale = 1 / scale;
        // |s| - s is max(-2 s, 0) without a branch. Rounding can make the surrogate s positive.
        if (score_type == ScoreType::Distance) {
            return -std::sqrt(std::abs(surrogate) - surrogate) * inverse_scale;
        }
        return score_type == ScoreType::Cosine ? surrogate + 1
                                               : surrogate * inverse_scale * inverse_scale;
    }
};

class EmbeddingScaler {
  public:
    // Estimates the center and the scale from `sample`. They affect the tightness of the bounds,
    // but not their validity.
    EmbeddingScaler(const ScoringConfig& config, EmbeddingSpan sample);
    EmbeddingScaler(const ScoringConfig& config, const Embeddings& embeddings);

    // Returns evenly spaced row indices for the sample.
    static std::vector<Index> choose_sample_indices(Index row_count);

    // Writes the centered and scaled row. T is float or double.
    template <class T>
    ScaledRowInfo transform_row(const EmbeddingRef& row, T* output) const;

    [[nodiscard]] const ScoringConfig& config() const { return config_; }
    [[nodiscard]] SurrogateTransform get_surrogate_transform() const {
        return {config_.score_type, scale_};
    }

  private:
    ScoringConfig config_;
    std::vector<double> center_;
    double scale_ = 1;
};

}  // namespace fisherkit
