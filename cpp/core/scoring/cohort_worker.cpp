#include "scoring/cohort_worker.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "linalg/tolerances.h"
#include "scoring/exact_kernel.h"
#include "simd/dispatch.h"

namespace fisherkit {
namespace {

// The products of this many rows with a tile fit in the L1 cache.
constexpr Index cohort_strip_height = 2 * microkernel_row_count;

FISHERKIT_KERNEL void scale_products(const float* products, float row_scale, const float* scales,
                                     const float* offsets, float* output) {
#pragma omp simd
    for (Index j = 0; j < tile_column_count; ++j) {
        output[j] = products[j] * scales[j] * row_scale + offsets[j];
    }
}

FISHERKIT_KERNEL void convert_surrogates(SurrogateTransform transform, std::span<double> values) {
    for (double& value : values) value = transform.to_score(value);
}

FISHERKIT_KERNEL Index count_selected_columns(std::span<const ColumnMask> masks) {
    Index count = 0;
    for (const ColumnMask& mask : masks) count += mask.count();
    return count;
}

// Returns a float that is less than `value`, or -infinity.
float compute_float_below(double value) {
    constexpr double limit = std::numeric_limits<float>::max();
    return std::nextafter(static_cast<float>(std::clamp(value, -limit, limit)),
                          -std::numeric_limits<float>::infinity());
}

}  // namespace

void CohortWorker::compute_moments(EmbeddingSpan rows, ScoreMoments* output) {
    if (cohort_.precision == Exact) {
        compute_exact_moments(rows, output);
        return;
    }
    filter_rows(rows);
    score_candidates({0, std::ssize(rows)}, cohort_.refinement);
    for (Index i = 0; i < std::ssize(rows); ++i) {
        if (has_bounds(i)) {
            output[i] = compute_row_moments(i);
        } else {
            compute_exact_moments(rows.subspan(i, 1), output + i);
        }
    }
}

Index CohortWorker::filter_rows(EmbeddingSpan rows) {
    rows_ = rows;
    quantized_rows_.quantize_rows(cohort_.scaler, cohort_.precision, rows);
    if (cohort_.refinement == CohortRefinement::Float32) float32_rows_.assign(cohort_.scaler, rows);
    compute_filter_values();
    candidates_.resize(rows.size());
    Index count = 0;
    for (Index i = 0; i < std::ssize(rows); ++i) {
        select_candidates(
            i, has_bounds(i) ? estimate_threshold(i) : std::numeric_limits<float>::infinity());
        count += candidates_[i].count;
    }
    return count;
}

// Returns what must be added to a filter value of `row` to bound the refined surrogate score.
double CohortWorker::get_upper_offset(Index row) const {
    return quantized_rows_.upper_offsets[row] + cohort_.max_offset_deficit +
           (cohort_.refinement == CohortRefinement::Float32 ? float32_rows_.get_error_bound(row)
                                                            : 0);
}

// Whether neither cancellation nor a narrow range of the top surrogates requires exact scores.
bool CohortWorker::is_accurate(Index row, ValueRange surrogates) const {
    const double bias = quantized_rows_.biases[row];
    const double magnitude =
        std::abs(bias) + std::abs(surrogates.min - bias) + 1 / max_surrogate_score;
    const bool has_cancellation = config_.score_type == ScoreType::Distance &&
                                  -surrogates.max < distance_cancellation_ratio * magnitude;
    return !has_cancellation &&
           surrogates.max - surrogates.min >= min_cohort_score_range * magnitude;
}

void CohortWorker::compute_filter_values() {
    const Index row_count = std::ssize(rows_);
    filter_values_.resize(row_count * filter_stride_);
    alignas(64) std::array<float, cohort_strip_height * tile_column_count> products{};
    for (Index tile = 0; tile < cohort_.count_tiles(); ++tile) {
        const QuantizedEmbeddings& quantized = cohort_.quantized_tiles[tile];
        const Range columns = cohort_.get_tile_columns(tile);
        for (Index index = 0; index < ceil_div(row_count, cohort_strip_height); ++index) {
            const Range strip = Range::get_block(row_count, cohort_strip_height, index);
            quantized_rows_.multiply(strip, quantized, {0, columns.size}, products.data());
            for (Index i = strip.first; i < strip.end(); ++i) {
                // The next strip's output arrives in cache during its product.
                prefetch(get_filter_values(std::min(i + cohort_strip_height, row_count - 1)) +
                             columns.first,
                         tile_column_count * sizeof(float));
                dispatch_simd<scale_products>(&products[(i - strip.first) * tile_column_count],
                                              quantized_rows_.scales[i], quantized.scales.data(),
                                              &cohort_.offsets[columns.first],
                                              &filter_values_[i * filter_stride_ + columns.first]);
            }
        }
    }
}

// A filter value less the width of its bound is an unbiased estimate of the score. The estimates'
// errors reorder a few scores around the threshold, which the margin in the rank covers.
float CohortWorker::estimate_threshold(Index row) const {
    const Index margin = cohort_.precision == Int8 ? cohort_.top / 20 + 4 : 1;
    const Index min_count = std::min(cohort_.top + margin, cohort_.size());
    const double excess =
        get_upper_offset(row) - quantized_rows_.biases[row] + cohort_.typical_excess;
    // This adds few candidates, and ends the bisection early if the scores tie.
    const double tolerance = cohort_.precision == Int8 ? excess / 16 : excess * 64;
    const float filter_value =
        find_rank_threshold(std::span(get_filter_values(row), cohort_.size()), min_count,
                            min_count + cohort_.top / 16 + 4, static_cast<float>(tolerance));
    return compute_float_below(filter_value - excess);
}

void CohortWorker::select_candidates(Index row, float threshold) {
    Candidates& candidates = candidates_[row];
    candidates.threshold = threshold;
    candidates.masks.resize(cohort_.count_tiles());
    for (Index tile = 0; tile < cohort_.count_tiles(); ++tile) {
        const Range columns = cohort_.get_tile_columns(tile);
        prefetch(get_filter_values(std::min(row + 1, std::ssize(rows_) - 1)) + columns.first,
                 tile_column_count * sizeof(float));
        ColumnMask& mask = candidates.masks[tile];
        mask = compare_(get_filter_values(row) + columns.first, threshold);
        if (columns.size < tile_column_count) mask = mask & ColumnMask::from_range(0, columns.size);
    }
    candidates.count =
        dispatch_simd<count_selected_columns>(std::span<const ColumnMask>(candidates.masks));
}

void CohortWorker::score_candidates(Range rows, CohortRefinement refinement) {
    std::vector<double*> outputs(rows.size);
    for (Index i = 0; i < rows.size; ++i) {
        Candidates& candidates = candidates_[rows.first + i];
        candidates.values.clear();  // so that resize copies nothing
        candidates.values.resize(candidates.count + Float32Rows::output_padding);
        outputs[i] = candidates.values.data();
    }
    for (Index tile = 0; tile < cohort_.count_tiles(); ++tile) {
        for (Index i = 0; i < rows.size; ++i) {
            outputs[i] += score_tile_candidates(rows.first + i, tile, refinement, outputs[i]);
        }
    }
}

// Returns the number of candidates in the tile.
Index CohortWorker::score_tile_candidates(Index row, Index tile, CohortRefinement refinement,
                                          double* output) {
    const ColumnMask& mask = candidates_[row].masks[tile];
    const Index first = tile * tile_column_count;
    if (refinement == CohortRefinement::Float32) {
        return float32_rows_.compute_surrogates(row, cohort_.float32_rows, first, mask, output);
    }
    Index count = 0;
    if (refinement == CohortRefinement::None) {
        const float* values = get_filter_values(row) + first;
        const double bias = quantized_rows_.biases[row];
        mask.for_each([&](Index j) { output[count++] = values[j] + bias; });
        return count;
    }
    std::array<EmbeddingRef, tile_column_count> columns;
    mask.for_each([&](Index j) { columns[count++] = cohort_.rows[first + j]; });
    score_tile(config_, rows_.subspan(row, 1), std::span(columns).first(count), output, 0);
    require_finite(std::span(output, count));
    return count;
}

// Fills `top_values_`, and returns their range. The candidates must have been scored.
ValueRange CohortWorker::select_top(Index row, CohortRefinement refinement) {
    const Candidates& candidates = candidates_[row];
    const auto select = [&] {
        select_top_values(std::span(candidates.values).first(candidates.count), cohort_.top,
                          top_values_);
        return find_value_range(top_values_);
    };
    const ValueRange range = select();
    const double min_surrogate =
        refinement == CohortRefinement::Exact
            ? cohort_.scaler.get_surrogate_transform().to_surrogate(range.min)
            : range.min;
    const float threshold = compute_float_below(min_surrogate - get_upper_offset(row));
    if (threshold >= candidates.threshold || candidates.count == cohort_.size()) return range;
    select_candidates(row, threshold);
    score_candidates({row, 1}, refinement);
    return select();
}

ScoreMoments CohortWorker::compute_row_moments(Index row) {
    const ValueRange range = select_top(row, cohort_.refinement);
    if (cohort_.refinement == CohortRefinement::Exact) return compute_score_moments(top_values_);
    if (is_accurate(row, range)) {
        dispatch_simd<convert_surrogates>(cohort_.scaler.get_surrogate_transform(),
                                          std::span(top_values_));
    } else {
        score_candidates({row, 1}, CohortRefinement::Exact);
        select_top(row, CohortRefinement::Exact);
    }
    return compute_score_moments(top_values_);
}

void CohortWorker::compute_exact_moments(EmbeddingSpan rows, ScoreMoments* output) {
    const Index size = cohort_.size();
    exact_scores_.resize(rows.size() * size);
    score_tile(config_, rows, cohort_.rows, exact_scores_.data(), size);
    for (Index i = 0; i < std::ssize(rows); ++i) {
        const auto scores = std::span(exact_scores_).subspan(i * size, size);
        output[i] = {0, infinity};
        if (!std::ranges::all_of(scores, [](double x) { return std::isfinite(x); })) continue;
        select_top_values(scores, cohort_.top, top_values_);
        output[i] = compute_score_moments(top_values_);
    }
}

}  // namespace fisherkit
