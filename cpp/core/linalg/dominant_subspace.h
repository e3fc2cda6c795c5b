// Separates the few directions that dominate a scatter matrix, such as a timestamp column.
#pragma once

#include <optional>

#include "linalg/matrix.h"

namespace fisherkit {

struct DominantSubspace {
    Matrix basis;      // orthonormal rows
    Matrix remainder;  // the scatter that those directions do not explain: a Schur complement
};

// The larger of two sets of leading directions, or none if both are empty:
// - those whose variance exceeds `variance_threshold`, which detects columns in larger units;
// - those before a spectral gap, which detects large directions that combine many columns. Each has
// over `min_dominant_gap_ratio` times the variance of the whole remainder, and they make up at most
// half of the rank.
// The remainder is never zero. Reads both triangles. `error_bounds` is empty, or holds the square
// root of the rounding error of each diagonal entry.
std::optional<DominantSubspace> find_dominant_subspace(const Matrix& scatter,
                                                       const Vector& error_bounds,
                                                       double variance_threshold);

}  // namespace fisherkit
