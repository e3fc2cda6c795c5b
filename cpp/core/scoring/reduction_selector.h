// Chooses how many PCA coordinates the filter multiplies during one scan.
//
// Fewer coordinates make the product cheaper and the bounds wider. The fraction of pairs that must
// then be refined depends on the callback's thresholds, which the scanner does not know and which
// can change. So the selector does hill climbing: it runs a sample of the pairs, one chunk, at a
// neighboring level and moves there if the cost is lower. Failed trials back off exponentially.
#pragma once

#include <mutex>
#include <vector>

#include "scoring/quantized_embeddings.h"

namespace fisherkit {

// Level 0 uses all features without a rotation. Levels 1 to 5 use 5/8 to 1/8 of the coordinates.
inline constexpr int reduction_level_count = 6;

// A multiple of four, the int8 values of one word. Requires `level` > 0.
constexpr Index count_level_coordinates(Index feature_count, int level) {
    return ceil_div(feature_count * (reduction_level_count - level), 32) * 4;
}

// Thread-safe.
class ReductionSelector {
  public:
    // The scan has `pair_count` pairs, and each level would rotate `rotation_count` rows.
    ReductionSelector(const ScoringConfig& config, Precision precision, Index pair_count,
                      Index rotation_count);

    // Whether the likely saving is several times the cost of the PCA.
    [[nodiscard]] bool is_worthwhile() const { return !candidates_.empty(); }

    // Returns the level for the next chunk. Requires `is_worthwhile`.
    int choose_level();
    // Reports that the callback refined `refined_count` of a chunk's `pair_count` pairs.
    void record_chunk(int level, Index pair_count, Index refined_count);

  private:
    struct Candidate {
        int level;
        double filter_nanoseconds;  // per pair, including the rotation
        double refine_fraction = 0;
        double next_trial_time = 0;
        double trial_interval = 0;
    };

    [[nodiscard]] double estimate_cost(const Candidate& candidate) const;
    void move_to(std::size_t index);

    ScoringConfig config_;
    double trial_nanoseconds_ = 0;  // for rotating one chunk and one tile
    std::mutex mutex_;
    std::vector<Candidate> candidates_;  // by descending coordinate count, from level 0
    std::size_t current_ = 0;
    double elapsed_nanoseconds_ = 0;  // by the cost model, summed over the workers
};

}  // namespace fisherkit
