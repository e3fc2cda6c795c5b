// The cohort of adaptive score normalization (AS-norm), prepared once for any number of calls.
#pragma once

#include <cstdint>
#include <vector>

#include "scoring/float32_rows.h"
#include "scoring/quantized_embeddings.h"

namespace fisherkit {

// How the score of a candidate for the top is computed. The choice depends on the shape and the
// dtype of the data, so a row's statistics depend neither on the other rows nor on the filter's
// precision.
enum class CohortRefinement : std::uint8_t {
    None,     // the float32 filter's own estimate
    Float32,  // Float32Rows
    Exact,    // the exact kernel
};

// The largest standard deviation that rounding of the cohort's values alone could explain.
class StandardDeviationFloor {
  public:
    explicit StandardDeviationFloor(const Embeddings& cohort);

    [[nodiscard]] double compute_floor(double mean) const;

  private:
    ScoreType score_type_;
    bool has_identical_rows_ = false;  // up to float32 rounding
    double angular_error_ = 0;         // of a rounded row, in the direction of any other row
};

// It may point into the arrays of `embeddings`, and is valid only for the current instruction set.
struct Cohort {
    // Requires 1 <= top <= the number of rows. The filter is empty until `quantize` is called.
    Cohort(const ScoringConfig& config, const Embeddings& embeddings, Index top);
    // Not inline: at the bindings' optimization level, it would loop over every buffer's elements.
    ~Cohort();
    Cohort(const Cohort&) = delete;
    Cohort& operator=(const Cohort&) = delete;

    // Builds the filter. It stays empty if a row has no finite error bound.
    void quantize(Precision new_precision);

    [[nodiscard]] Index size() const { return std::ssize(rows); }
    // Whether rescoring the top costs little, compared with the product with the whole cohort.
    [[nodiscard]] bool has_small_top() const { return 8 * top <= size(); }
    // Whether an int8 filter can save more than it costs to rescore its candidates.
    [[nodiscard]] bool may_use_int8() const;
    [[nodiscard]] Index count_tiles() const { return ceil_div(size(), tile_column_count); }
    [[nodiscard]] Range get_tile_columns(Index tile) const {
        return Range::get_block(size(), tile_column_count, tile);
    }

    EmbeddingBlock block;
    EmbeddingSpan rows;
    EmbeddingScaler scaler;
    StandardDeviationFloor deviation_floor;
    Index top;
    CohortRefinement refinement = CohortRefinement::Exact;
    Float32Rows float32_rows;  // only for CohortRefinement::Float32

    // The filter value of row i and column j is product * scales[i] * scales[j] + offsets[j]. It
    // exceeds the surrogate score, less the row's upper offset and `max_offset_deficit`.
    Precision precision = Exact;  // Exact if there is no filter
    std::vector<QuantizedEmbeddings> quantized_tiles;
    std::vector<float> offsets;     // padded to whole tiles
    double max_offset_deficit = 0;  // nonzero only for CohortRefinement::None
    double typical_excess = 0;      // the median of the offsets less the biases
};

}  // namespace fisherkit
