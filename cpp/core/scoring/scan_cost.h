// The pair scanner's cost model, in nanoseconds on one core with AVX-512. Choices depend on the
// ratios, which are similar on other CPUs.
#pragma once

#include <algorithm>
#include <array>

#include "scoring/quantized_embeddings.h"
#include "simd/instruction_set.h"

namespace fisherkit {

// Per multiplication and addition.
inline double estimate_feature_nanoseconds(Precision precision) {
    constexpr std::array<double, 3> nanoseconds{0.002, 0.009, 0.021};
    constexpr double int16_sum_nanoseconds = 0.003;
    return precision == Int8 && !get_instruction_set().has_int8_dot ? int16_sum_nanoseconds
                                                                    : nanoseconds[precision];
}

// Per pair, for its product, its bounds and the callback.
inline double estimate_filter_nanoseconds(Precision precision, Index feature_count) {
    constexpr std::array<double, 3> overheads{0.2, 0.2, 2};
    return overheads[precision] +
           estimate_feature_nanoseconds(precision) * static_cast<double>(feature_count);
}

// Per pair, if the callback requests the exact scores of `fraction` of them. The first request for
// a row in each tile also fetches the row from memory.
inline double estimate_refine_nanoseconds(const ScoringConfig& config, double fraction) {
    const double score_nanoseconds = 6 + 0.013 * static_cast<double>(config.row_bytes());
    return score_nanoseconds * (fraction + std::min(fraction, 1.0 / tile_column_count));
}

// Per row and coordinate.
inline double estimate_rotation_nanoseconds(Index feature_count) {
    return estimate_feature_nanoseconds(Float32) * static_cast<double>(feature_count);
}

// For PcaSample and PcaBasis::estimate, whose products take about 12 d^3 float32 multiplications.
inline double estimate_pca_nanoseconds(Index feature_count) {
    const auto size = static_cast<double>(feature_count);
    return size * size * (10 + 12 * estimate_rotation_nanoseconds(feature_count));
}

}  // namespace fisherkit
