// The exact kernel, which defines every score and is the refine step of filter and refine.
//
// It accumulates in float64, in eight lanes that are then added in a fixed order. A score therefore
// depends only on the values of its two rows: not on their dtype or order, the instruction set, or
// which of these functions computes it. An invalid row or an overflow gives a non-finite score.
#pragma once

#include <span>

#include "scoring/score_type.h"

namespace fisherkit {

// Writes the squared norm of each row.
void compute_squared_norms(const ScoringConfig& config, std::span<const EmbeddingRef> rows,
                           double* output);

// Returns `squared_norm`, or NaN if the row must be rescaled before a cosine is computed.
double screen_squared_norm(double squared_norm);

// Writes the row, scaled by the power of two that brings its largest magnitude into [1, 2).
void copy_rescaled(const ScoringConfig& config, const EmbeddingRef& row, double* output);

// Throws NonFiniteError if any score is NaN or infinite.
void require_finite(std::span<const double> scores);

// Writes the score of left[i] and right[i] to output[i].
void score_pairs(const ScoringConfig& config, std::span<const EmbeddingRef> left,
                 const EmbeddingRef* right, double* output);

// Writes the score of left[i] and right[j] to output[i * stride + j].
void score_tile(const ScoringConfig& config, std::span<const EmbeddingRef> left,
                std::span<const EmbeddingRef> right, double* output, Index stride);

}  // namespace fisherkit
