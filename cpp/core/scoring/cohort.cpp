#include "scoring/cohort.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "linalg/tolerances.h"
#include "system/threads.h"

namespace fisherkit {

StandardDeviationFloor::StandardDeviationFloor(const Embeddings& cohort)
    : score_type_(cohort.score_type) {
    const MatrixView& source = cohort.source;
    // Integers are exact, and `equal_score_tolerance` covers the rounding of float64.
    const DataType data_type = source.buffer.data_type;
    if (data_type != DataType::Float32 && data_type != DataType::Float16) return;
    std::vector<double> first(source.cols);
    std::vector<double> values(source.cols);
    copy_rows(source, Range{0, 1}, first.data(), source.cols);
    const auto is_within_rounding = [](double a, double b) {
        return std::abs(a - b) <= duplicate_row_tolerance * std::abs(a);
    };
    has_identical_rows_ = true;
    for (Index row = 1; row < source.rows && has_identical_rows_; ++row) {
        copy_rows(source, Range{row, 1}, values.data(), source.cols);
        has_identical_rows_ = std::ranges::equal(first, values, is_within_rounding);
    }
    angular_error_ = float32_unit_roundoff;
    // The worst case of float16 would reject valid cohorts, so this assumes independent errors.
    if (data_type == DataType::Float16) {
        angular_error_ = float16_unit_roundoff / std::sqrt(static_cast<double>(source.cols));
    }
}

double StandardDeviationFloor::compute_floor(double mean) const {
    if (has_identical_rows_) return std::numeric_limits<double>::max();
    if (score_type_ != ScoreType::Cosine) {
        return std::max(equal_score_tolerance * std::abs(mean), min_cohort_deviation);
    }
    // Rotating a row by a small angle changes the cosine by about that angle times the sine.
    const double sine = std::sqrt(std::max(1 - mean * mean, 0.0));
    return equal_score_tolerance + angular_error_ * (sine + angular_error_);
}

Cohort::Cohort(const ScoringConfig& config, const Embeddings& embeddings, Index top)
    : block(config),
      rows(block.load(embeddings)),
      scaler(config, embeddings),
      deviation_floor(embeddings),
      top(top) {
    if (config.feature_count > max_quantized_feature_count) return;
    require_memory(count_operations(size(), config.feature_count, 2 * sizeof(float)),
                   "quantizing the cohort");
    if (!config.use_float32) return;
    refinement = may_use_int8() ? CohortRefinement::Float32 : CohortRefinement::None;
    if (may_use_int8()) float32_rows.assign(scaler, rows);
}

Cohort::~Cohort() = default;

bool Cohort::may_use_int8() const {
    constexpr Index min_size_per_top = 12;
    constexpr Index min_feature_count = 64;
    constexpr double min_element_count = 1 << 16;
    const Index feature_count = scaler.config().feature_count;
    return has_int8_kernel() && size() >= min_size_per_top * top &&
           feature_count >= min_feature_count &&
           count_operations(size(), feature_count) >= min_element_count;
}

void Cohort::quantize(Precision new_precision) {
    precision = new_precision;
    quantized_tiles.resize(count_tiles());
    const int thread_count =
        choose_thread_count(count_operations(size(), scaler.config().feature_count));
    parallel_for(count_tiles(), thread_count, [&](Index tile, int) {
        quantized_tiles[tile].quantize_columns(scaler, precision,
                                               slice(rows, get_tile_columns(tile)));
    });
    offsets.assign(count_tiles() * tile_column_count, 0);
    std::vector<double> excesses(size());
    for (Index j = 0; j < size(); ++j) {
        const QuantizedEmbeddings& tile = quantized_tiles[j / tile_column_count];
        const double bias = tile.biases[j % tile_column_count];
        double upper_offset = tile.upper_offsets[j % tile_column_count];
        if (std::isnan(bias)) {
            precision = Exact;
            quantized_tiles.clear();
            return;
        }
        if (refinement == CohortRefinement::Float32)
            upper_offset += float32_rows.get_error_bound(j);
        offsets[j] = refinement == CohortRefinement::None
                         ? static_cast<float>(bias)
                         : std::nextafter(static_cast<float>(upper_offset),
                                          std::numeric_limits<float>::infinity());
        max_offset_deficit = std::max(max_offset_deficit, upper_offset - offsets[j]);
        excesses[j] = offsets[j] - bias;
    }
    const auto median = excesses.begin() + size() / 2;
    std::ranges::nth_element(excesses, median);
    typical_excess = *median;
}

}  // namespace fisherkit
