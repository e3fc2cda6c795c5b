// Computes the moments of each row's top cohort scores on one thread, by filter and refine.
//
// 1. An int8 or float32 product gives an upper bound on each of the row's surrogate scores.
// 2. The bounds suggest a threshold slightly below the lowest of the top scores. The cohort rows
//    whose bounds reach it are the candidates.
// 3. The candidates are scored, one cohort tile at a time for all rows, so that it stays in cache.
// 4. If the lowest top score is below the threshold, it becomes the threshold, and step 3 is
//    repeated for that row. Then no other cohort row can be in the top.
#pragma once

#include <vector>

#include "scoring/cohort.h"
#include "scoring/top_scores.h"

namespace fisherkit {

class CohortWorker {
  public:
    explicit CohortWorker(const Cohort& cohort)
        : cohort_(cohort), config_(cohort.scaler.config()) {}

    // The standard deviation of a row that cannot be scored is infinite.
    void compute_moments(EmbeddingSpan rows, ScoreMoments* output);

    // Runs steps 1 and 2, and returns the total number of candidates. Requires a filter.
    Index filter_rows(EmbeddingSpan rows);

  private:
    struct Candidates {
        float threshold = 0;            // on the filter values
        std::vector<ColumnMask> masks;  // one per tile
        Index count = 0;
        Buffer<double> values;  // surrogate scores or, after exact refinement, scores
    };

    [[nodiscard]] bool has_bounds(Index row) const {
        return !std::isnan(quantized_rows_.biases[row]);
    }
    [[nodiscard]] const float* get_filter_values(Index row) const {
        return &filter_values_[row * filter_stride_];
    }
    [[nodiscard]] double get_upper_offset(Index row) const;
    [[nodiscard]] bool is_accurate(Index row, ValueRange surrogates) const;

    void compute_filter_values();
    [[nodiscard]] float estimate_threshold(Index row) const;
    void select_candidates(Index row, float threshold);
    void score_candidates(Range rows, CohortRefinement refinement);
    Index score_tile_candidates(Index row, Index tile, CohortRefinement refinement, double* output);
    ValueRange select_top(Index row, CohortRefinement refinement);
    ScoreMoments compute_row_moments(Index row);
    void compute_exact_moments(EmbeddingSpan rows, ScoreMoments* output);

    const Cohort& cohort_;
    const ScoringConfig& config_;
    CompareFunction compare_ = get_compare_function();
    EmbeddingSpan rows_;
    QuantizedEmbeddings quantized_rows_;
    Float32Rows float32_rows_;
    // An odd number of tiles, so that consecutive rows use different cache sets.
    Index filter_stride_ = (cohort_.count_tiles() | 1) * tile_column_count;
    Buffer<float> filter_values_;
    std::vector<Candidates> candidates_;
    Buffer<double> top_values_;
    Buffer<double> exact_scores_;
};

}  // namespace fisherkit
