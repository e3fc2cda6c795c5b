#pragma once

#include <span>

#include "scoring/score_type.h"

namespace fisherkit {

struct TrialOperand {
    const Embeddings& embeddings;
    const Index* indices;  // one row index per trial

    // Reads the index once before checking it, because another thread may modify the array.
    [[nodiscard]] Index get_row(Index trial) const {
        const Index row = indices[trial];
        if (row < 0 || row >= embeddings.matrix.rows) throw_row_index_error(trial, row);
        return row;
    }

  private:
    [[noreturn]] void throw_row_index_error(Index trial, Index row) const;
};

// Writes one score per trial; distances are not negated. Rows that no trial uses may be invalid.
void score_trials(const TrialOperand& enroll, const TrialOperand& test, std::span<double> output);

}  // namespace fisherkit
