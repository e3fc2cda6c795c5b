#pragma once

#include <vector>

#include "linalg/matrix.h"

namespace fisherkit {

// A sparse random projection S with a fixed seed. It has few entries per column, so a product costs
// little more than reading the other operand. Each band of `row_count` columns is a sum of cyclic
// diagonals at random offsets.
class Sketch {
  public:
    Sketch(Index row_count, Index column_count);

    [[nodiscard]] Index rows() const { return row_count_; }

    // Returns data S'.
    template <class T>
    [[nodiscard]] RowMajorMatrix<T> apply(ConstMatrixRef<T> data) const;

    // Writes S as a dense matrix.
    void write(MatrixRef<double> out) const;

  private:
    Index row_count_;
    // Both are indexed by band, then diagonal.
    RowMajorMatrix<float> entries_;
    std::vector<Index> offsets_;
};

}  // namespace fisherkit
