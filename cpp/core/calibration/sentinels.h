// Detects sentinel values, such as -999 for a failed trial, that distort a calibration.
#pragma once

#include <vector>

#include "calibration/logistic_loss.h"

namespace fisherkit {

struct SentinelCandidate {
    Index row;
    Index column;
    double score;
    double size;  // in robust units
};

// The scores that a gap separates from the rest of their column, or that form a sparse and extreme
// tail. An ordinary heavy tail has neither. At most one per row, in row order.
std::vector<SentinelCandidate> find_sentinel_candidates(const LogisticLoss& loss,
                                                        const LabeledScores& data);

[[noreturn]] void throw_sentinel_error(const SentinelCandidate& sentinel, Index candidate_count,
                                       Index column_count);

}  // namespace fisherkit
