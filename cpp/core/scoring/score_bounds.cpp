#include "scoring/score_bounds.h"

#include <cstddef>
#include <limits>
#include <utility>

#include "scoring/exact_kernel.h"
#include "simd/dispatch.h"

namespace fisherkit {
namespace {

// Outward rounding: these return a float strictly below or above `value`, also on overflow.
FISHERKIT_KERNEL float round_down(double value) {
    const double lower_bound = value > -infinity ? value : -infinity;  // NaN is unbounded
    const auto rounded =
        static_cast<float>(lower_bound > max_surrogate_score ? max_surrogate_score : lower_bound);
    return rounded - (std::abs(rounded) * outward_rounding_margin +
                      static_cast<float>(1 / max_surrogate_score));
}
FISHERKIT_KERNEL float round_up(double value) { return -round_down(-value); }

// Requires lanes without NaN.
template <class Floats>
FISHERKIT_KERNEL float find_max_lane(const Floats& values) {
    if constexpr (sizeof(Floats) == 2 * sizeof(float)) {
        return values[0] > values[1] ? values[0] : values[1];
    } else {
        using Half = simd::SizedVector<float, sizeof(Floats) / 2>;
        Half low;
        Half high;
        simd::load(low, &values);
        simd::load(high, reinterpret_cast<const std::byte*>(&values) + sizeof(Half));
        const Half larger = low > high ? low : high;
        return find_max_lane(larger);
    }
}

// Returns the largest upper bound.
template <class Isa, bool IsReduced>
FISHERKIT_KERNEL float compute_bounds_from_products(const float* products,
                                                    const QuantizedEmbeddings* rows, Index row,
                                                    const QuantizedEmbeddings* columns,
                                                    ScoreBoundsRow* bounds) {
    using Floats = simd::Vector<Isa, float>;
    constexpr Index lanes = simd::lane_count<Isa, float>;
    Floats row_scale;
    Floats row_residual_norm;
    Floats negated_residual_norm;
    Floats max_upper;
    Isa::broadcast(row_scale, rows->scales[row]);
    Isa::broadcast(row_residual_norm, IsReduced ? rows->residual_norms[row] : 0);
    Isa::broadcast(negated_residual_norm, IsReduced ? -rows->residual_norms[row] : 0);
    Isa::broadcast(max_upper, -std::numeric_limits<float>::infinity());
    const float row_lower_offset = rows->lower_offsets[row];
    const float row_upper_offset = rows->upper_offsets[row];
    const float* scales = columns->scales.data();
    const float* lower_offsets = columns->lower_offsets.data();
    const float* upper_offsets = columns->upper_offsets.data();
    const float* residual_norms = columns->residual_norms.data();
    FISHERKIT_UNROLL(4)
    for (Index j = 0; j < tile_column_count; j += lanes) {
        Floats product;
        Floats scale;
        Floats lower;
        Floats upper;
        simd::load(product, products + j);
        simd::load(scale, scales + j);
        simd::load(lower, lower_offsets + j);
        simd::load(upper, upper_offsets + j);
        product *= scale;
        lower += row_lower_offset;
        upper += row_upper_offset;
        Isa::multiply_add(lower, product, row_scale);
        Isa::multiply_add(upper, product, row_scale);
        if constexpr (IsReduced) {
            Floats residual_norm;
            simd::load(residual_norm, residual_norms + j);
            Isa::multiply_add(lower, residual_norm, negated_residual_norm);
            Isa::multiply_add(upper, residual_norm, row_residual_norm);
        }
        simd::store(&bounds->lower[j], lower);
        simd::store(&bounds->upper[j], upper);
        max_upper = upper > max_upper ? upper : max_upper;  // ignores an invalid column's NaN
    }
    return find_max_lane(max_upper);
}

// Converts to bounds on the AS-norm score, which is its own surrogate.
template <ScoreType score_type>
FISHERKIT_KERNEL void normalize_bounds(double scale, EmbeddingRef row, EmbeddingSpan columns,
                                       ScoreBoundsRow* bounds) {
    const SurrogateTransform transform{score_type, scale};
    for (std::size_t j = 0; j < columns.size(); ++j) {
        bounds->lower[j] =
            round_down(normalize_score(transform.to_score(bounds->lower[j]), row, columns[j]));
        bounds->upper[j] =
            round_up(normalize_score(transform.to_score(bounds->upper[j]), row, columns[j]));
    }
}

FISHERKIT_KERNEL void compute_bounds_from_scores(const double* scores, SurrogateTransform transform,
                                                 ScoreBoundsRow* bounds) {
    for (Index j = 0; j < tile_column_count; ++j) {
        const double surrogate = transform.to_surrogate(scores[j]);
        bounds->lower[j] = round_down(surrogate);
        bounds->upper[j] = round_up(surrogate);
    }
}

}  // namespace

SurrogateTransform get_bounds_transform(const EmbeddingScaler& scaler) {
    return scaler.config().is_normalized ? SurrogateTransform{ScoreType::Product, 1}
                                         : scaler.get_surrogate_transform();
}

void ScoreBoundsRow::assign_products(const EmbeddingScaler& scaler, const float* products,
                                     const QuantizedEmbeddings& rows, Index index,
                                     const QuantizedEmbeddings& columns) {
    exact_row_scores_ = nullptr;
    max_upper_ = visit_instruction_set([&]<class Isa> {
        return rows.residual_norms.empty()
                   ? Isa::template run<compute_bounds_from_products<Isa, false>>(
                         products, &rows, index, &columns, this)
                   : Isa::template run<compute_bounds_from_products<Isa, true>>(
                         products, &rows, index, &columns, this);
    });
    if (!config_->is_normalized) return;
    max_upper_ = std::numeric_limits<float>::infinity();
    const auto normalize = [&]<ScoreType score_type> {
        dispatch_simd<normalize_bounds<score_type>>(scaler.get_surrogate_transform().scale, *row_,
                                                    columns_, this);
    };
    if (config_->score_type == ScoreType::Cosine) normalize.operator()<ScoreType::Cosine>();
    if (config_->score_type == ScoreType::Distance) normalize.operator()<ScoreType::Distance>();
    if (config_->score_type == ScoreType::Product) normalize.operator()<ScoreType::Product>();
}

void ScoreBoundsRow::assign_scores(const EmbeddingScaler& scaler, const double* scores) {
    exact_row_scores_ = scores;
    max_upper_ = std::numeric_limits<float>::infinity();
    dispatch_simd<compute_bounds_from_scores>(scores, get_bounds_transform(scaler), this);
}

std::span<const double> ScoreBoundsRow::compute_exact_scores(const ColumnMask& columns) {
    std::size_t count = 0;
    if (exact_row_scores_ != nullptr) {
        columns.for_each([&](Index j) { scores_[count++] = exact_row_scores_[j]; });
    } else if (columns.any()) {
        std::array<EmbeddingRef, tile_column_count> selected;
        columns.for_each([&](Index j) { selected[count++] = columns_[j]; });
        score_tile(*config_, {row_, 1}, std::span(selected).first(count), scores_.data(), 0);
    }
    rescore_count_ += static_cast<Index>(count);
    const auto scores = std::span(scores_).first(count);
    require_finite(scores);
    return scores;
}

void ScoreQueue::add(ScoreBoundsRow& bounds, const ColumnMask& columns) {
    if (bounds.has_exact_scores() || bounds.is_prefetched_ || columns.count() > 2) {
        const auto scores = bounds.compute_exact_scores(columns);
        scores_.insert(scores_.end(), scores.begin(), scores.end());
        return;
    }
    config_ = bounds.config_;
    columns.for_each([&](Index j) {
        if (pending_count_ == max_pending_count) flush_scores();
        left_[pending_count_] = *bounds.row_;
        right_[pending_count_++] = bounds.columns_[j];
        prefetch(bounds.row_->values, config_->row_bytes());
        prefetch(bounds.columns_[j].values, config_->row_bytes());
        ++bounds.rescore_count_;
    });
}

std::span<double> ScoreQueue::flush_scores() {
    if (const std::size_t count = std::exchange(pending_count_, 0); count > 0) {
        scores_.resize(scores_.size() + count);
        const std::span<double> scores = std::span(scores_).last(count);
        score_pairs(*config_, std::span(left_).first(count), right_.data(), scores.data());
        require_finite(scores);
    }
    return scores_;
}

}  // namespace fisherkit
