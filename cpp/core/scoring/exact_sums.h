// The float64 sums of the exact kernel, in the fixed order that exact_kernel.h describes.
#pragma once

#include <span>

#include "scoring/score_type.h"

namespace fisherkit {

struct SumType {
    bool is_float32;   // the type of the rows' values
    bool is_distance;  // squared distances instead of dot products
    Index feature_count;
};

// Writes the dot product of each row with itself.
void sum_squares(SumType type, std::span<const EmbeddingRef> rows, double* output);

// Writes the sum for left[i] and right[i] to output[i].
void sum_pairs(SumType type, std::span<const EmbeddingRef> left, const EmbeddingRef* right,
               double* output);

// Writes the sum for left[i] and right[j] to output[i * stride + j].
void sum_tile(SumType type, std::span<const EmbeddingRef> left, std::span<const EmbeddingRef> right,
              double* output, Index stride);

}  // namespace fisherkit
