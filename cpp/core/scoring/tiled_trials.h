// Cache blocking for trial lists in which each row occurs many times.
//
// In list order, every trial reads two rows from memory and converts both to float64. Here the
// trials are bucketed by tile of one operand, and sorted by row of the other. A tile then stays in
// the L2 cache, and a row is read and converted once for all its trials in the tile.
#pragma once

#include <span>

#include "scoring/embedding_block.h"
#include "scoring/trials.h"

namespace fisherkit {

// Consecutive rows of an operand, loaded for the exact kernel.
struct LoadedOperand {
    const TrialOperand& operand;
    Index first_row;
    EmbeddingSpan rows;

    // Returns an index into `rows`, which is at least `rows.size()` if the row is not loaded.
    [[nodiscard]] std::size_t get_offset(Index trial) const {
        return static_cast<std::size_t>(operand.get_row(trial) - first_row);
    }
};

// Whether the time that tiles save exceeds the time to reorder the trials.
bool is_dense_trial_list(const ScoringConfig& config, Index enroll_row_count, Index test_row_count,
                         Index trial_count);

// Writes the score of each trial whose two rows are loaded. Requires `is_dense_trial_list`.
void score_trials_by_tiles(const ScoringConfig& config, const LoadedOperand& enroll,
                           const LoadedOperand& test, std::span<double> output, int thread_count);

}  // namespace fisherkit
