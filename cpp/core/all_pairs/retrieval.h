#pragma once

#include <span>

#include "all_pairs/class_order.h"
#include "all_pairs/positive_ranking.h"

namespace fisherkit {

struct RetrievalSet {
    LabeledEmbeddings labeled;
    const ClassId* source_ids;  // one per row, or null in both sets
};

// The fraction of the whole evaluation that precedes the current pass, and that of the pass itself.
// Only the calling thread writes it.
struct PassFractions {
    double preceding = 0;
    double current = 0;
};

// Ranks the gallery rows for each probe, and writes one result per probe. A gallery row with the
// probe's class and source is ignored. If `probes` is null, each gallery row is a probe against the
// other rows.
void evaluate_retrieval(const RetrievalSet& gallery, const RetrievalSet* probes, Index class_count,
                        std::span<ProbeMetrics> results, PassFractions& progress);

}  // namespace fisherkit
