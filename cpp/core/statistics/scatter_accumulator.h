#pragma once

#include "linalg/matrix.h"

namespace fisherkit {

// float32 products are twice as fast, but their rounding error exceeds the small eigenvalues of a
// nearly singular scatter. So accumulation starts in float64, and uses float32 only while the
// scatter is well conditioned and each block's diagonal is within `diagonal_limit`.
struct MixedPrecisionState {
    Vector diagonal_limit;  // for one block; empty while float32 is disabled
    Index row_count = 0;
    Index next_check_row = 0;
};

// Accumulates the lower triangle of R'R over blocks of residuals R.
class ScatterAccumulator {
  public:
    // `sum` will be added to `previous_scatter`, which must outlive this object.
    ScatterAccumulator(const Matrix& previous_scatter, MixedPrecisionState state);

    void add(ConstMatrixRef<double> residuals);
    void add(ConstMatrixRef<float> residuals);

    Matrix sum;
    MixedPrecisionState precision_state;

  private:
    bool try_add_in_float32(ConstMatrixRef<float> residuals);
    void check_conditioning();

    const Matrix& previous_scatter_;
    RowMajorMatrix<float> block_scatter_;
};

}  // namespace fisherkit
