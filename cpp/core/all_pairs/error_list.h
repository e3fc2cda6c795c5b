// Lists the false matches or the false non-matches among all pairs.
#pragma once

#include "all_pairs/pair_passes.h"

namespace fisherkit {

// Returns the pairs of `query`, worst first, with ties in order of index and then of test index.
// Throws OutOfMemoryError before it collects a list that cannot fit.
std::vector<ScoredPair> list_errors(PairPasses& passes, ErrorQuery query);

// Keeps the `limit` worst of `pairs`, where limit >= 1. If any pair is removed, the best remaining
// pair comes last; the order is otherwise unspecified.
void keep_worst_pairs(std::vector<ScoredPair>& pairs, TrialClass trial_class, Index limit);

}  // namespace fisherkit
