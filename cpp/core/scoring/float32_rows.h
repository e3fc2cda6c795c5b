// Scaled rows in float32, for the surrogate scores of selected pairs.
#pragma once

#include <span>
#include <vector>

#include "scoring/column_mask.h"
#include "scoring/embedding_scaler.h"

namespace fisherkit {

class Float32Rows {
  public:
    void assign(const EmbeddingScaler& scaler, EmbeddingSpan rows);

    // Writes the surrogate score of `row` with each of the selected rows of `columns`, in order.
    // Each is summed in 16 lanes, so it depends only on its two rows. `output` needs space for
    // `output_padding` more values. Returns the number of scores.
    Index compute_surrogates(Index row, const Float32Rows& columns, Index first_column,
                             const ColumnMask& selected, double* output) const;
    static constexpr Index output_padding = 3;

    // The rounding error of a surrogate score is at most the sum of the bounds of its two rows.
    [[nodiscard]] double get_error_bound(Index row) const { return error_bounds_[row]; }

  private:
    Index stride_ = 0;
    Buffer<float> values_;
    std::vector<double> biases_;
    std::vector<double> error_bounds_;
};

}  // namespace fisherkit
