#pragma once

#include <span>
#include <string>

#include "text/text_table.h"

namespace fisherkit {

struct TrialColumns {
    const TextTable* table;
    Index enroll_column;
    Index test_column;
};

// Returns the line "enroll test score" for each of `rows`, with "target" or "nontarget" unless
// `is_target` is null. `scores` and `is_target` have an element per row of the table. TextTable and
// parse_numbers read the IDs and the scores back exactly.
std::string format_score_lines(const TrialColumns& trials, Range rows, const double* scores,
                               const bool* is_target);

}  // namespace fisherkit
