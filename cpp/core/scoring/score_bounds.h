// What the pair scanner passes to its callback: bounds to filter by, and exact scores on request.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "scoring/quantized_embeddings.h"

namespace fisherkit {

// Converts between the scores that the callback sees, after AS-norm, and the scale of the bounds.
SurrogateTransform get_bounds_transform(const EmbeddingScaler& scaler);

// Bounds on the surrogate scores of one row with the columns of one tile.
class ScoreBoundsRow {
  public:
    Index row = 0;
    Index first_column = 0;
    ColumnMask valid_mask;  // the bounds of other columns are undefined
    alignas(64) std::array<float, tile_column_count> lower{};
    alignas(64) std::array<float, tile_column_count> upper{};

    [[nodiscard]] ColumnMask select_columns(Range columns) const {
        return ColumnMask::from_range(columns.first - first_column, columns.end() - first_column) &
               valid_mask;
    }
    // Returns a superset of the pairs that score at least the threshold with this surrogate.
    [[nodiscard]] ColumnMask compare_upper_bounds(float surrogate) const {
        return surrogate > max_upper_ ? ColumnMask{} : compare_(upper.data(), surrogate);
    }
    // Returns a subset of the pairs that score more than the threshold with this surrogate.
    [[nodiscard]] ColumnMask compare_lower_bounds(float surrogate) const {
        return compare_(lower.data(), surrogate);
    }

    // Whether the exact kernel has already scored the whole tile.
    [[nodiscard]] bool has_exact_scores() const { return exact_row_scores_ != nullptr; }

    // Returns the exact scores in column order. They are valid until the next call.
    std::span<const double> compute_exact_scores(const ColumnMask& columns);

  private:
    friend class PairScanWorker;
    friend class ScoreQueue;

    // Sets the bounds from the products of row `index` of `rows` with `columns`.
    void assign_products(const EmbeddingScaler& scaler, const float* products,
                         const QuantizedEmbeddings& rows, Index index,
                         const QuantizedEmbeddings& columns);
    // Sets the bounds from exact scores, which must remain valid during the callback.
    void assign_scores(const EmbeddingScaler& scaler, const double* scores);

    CompareFunction compare_ = get_compare_function();
    float max_upper_ = 0;  // at least each upper bound: most rows reach no threshold
    const ScoringConfig* config_ = nullptr;
    const EmbeddingRef* row_ = nullptr;
    EmbeddingSpan columns_;
    const double* exact_row_scores_ = nullptr;  // set if the tile has Exact precision
    Index rescore_count_ = 0;
    bool is_prefetched_ = false;  // whether the scanner prefetches the row's values
    std::array<double, tile_column_count> scores_{};
};

// Collects exact scores in unspecified order. Isolated pairs are prefetched and scored in a later
// batch, to hide memory latency, so the columns must remain valid until `flush_scores`.
class ScoreQueue {
  public:
    void add(ScoreBoundsRow& bounds, const ColumnMask& columns);

    // Scores the pending pairs, and returns all scores added since `clear`.
    std::span<double> flush_scores();
    void clear() { scores_.clear(); }
    // Avoids reallocation while `add` is called only with fewer than `count` scores queued.
    void reserve(Index count) {
        scores_.reserve(count + tile_column_count + 2 * max_pending_count);
    }
    [[nodiscard]] Index size() const { return std::ssize(scores_); }

  private:
    static constexpr std::size_t max_pending_count = 8;

    const ScoringConfig* config_ = nullptr;
    std::array<EmbeddingRef, max_pending_count> left_{};
    std::array<EmbeddingRef, max_pending_count> right_{};
    std::size_t pending_count_ = 0;
    std::vector<double> scores_;
};

}  // namespace fisherkit
