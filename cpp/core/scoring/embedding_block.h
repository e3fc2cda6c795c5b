// Converts rows of any dtype and layout to the input of the exact kernel.
#pragma once

#include <span>

#include "scoring/score_type.h"
#include "system/memory.h"

namespace fisherkit {

using EmbeddingSpan = std::span<const EmbeddingRef>;

inline EmbeddingSpan slice(EmbeddingSpan rows, Range range) {
    return rows.subspan(range.first, range.size);
}

// Whether the exact kernel can read `matrix` without a copy.
bool is_readable_in_place(const ScoringConfig& config, const MatrixView& matrix);

// Returns the projection time per row, or 0 if there is no projection.
double estimate_projection_nanoseconds(const Embeddings& embeddings);

// Throws std::invalid_argument, with the row index and the cause, if `row` cannot be scored.
void validate_embedding(const Embeddings& embeddings, Index row);

class EmbeddingBlock {
  public:
    enum Mode : std::uint8_t {
        Unchecked,  // an invalid row gives non-finite scores
        Checked,    // throws for the first invalid row of the embeddings
        Copied,     // like Checked, and always copies the values
    };

    explicit EmbeddingBlock(const ScoringConfig& config, Mode mode = Checked)
        : config_(config), mode_(mode) {}

    // Move-only, because `rows_` may point into `copies_`.
    EmbeddingBlock(EmbeddingBlock&&) = default;
    EmbeddingBlock& operator=(EmbeddingBlock&&) = default;
    EmbeddingBlock(const EmbeddingBlock&) = delete;
    EmbeddingBlock& operator=(const EmbeddingBlock&) = delete;
    ~EmbeddingBlock() = default;

    // Each overload replaces the contents of the block.
    EmbeddingSpan load(const Embeddings& embeddings, std::span<const Index> row_indices);
    EmbeddingSpan load(const Embeddings& embeddings, Range range);
    EmbeddingSpan load(const Embeddings& embeddings) {
        return load(embeddings, Range{0, embeddings.matrix.rows});
    }

    [[nodiscard]] EmbeddingSpan rows() const { return {rows_.data(), rows_.size()}; }

  private:
    template <class GetRowIndex>
    EmbeddingSpan load_rows(const Embeddings& embeddings, Index count, GetRowIndex get_row_index);
    void load_batch(const Embeddings& embeddings, std::span<const Index> row_indices, Index first);

    ScoringConfig config_;
    Mode mode_;
    Buffer<EmbeddingRef> rows_;
    Buffer<double> copies_;  // raw storage for float or double; empty if read in place
};

}  // namespace fisherkit
