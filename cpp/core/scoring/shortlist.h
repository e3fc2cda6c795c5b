// The filter step of a search with too few probes to amortize quantizing the gallery.
//
// One pass reads the float32 gallery in place, and bounds every score by a float32 dot product and
// its worst-case rounding error. A row whose upper bound is below the k-th highest lower bound for
// every probe is in no probe's top k.
#pragma once

#include <vector>

#include "scoring/score_type.h"

namespace fisherkit {

// Returns ascending gallery indices that include the k best rows of each probe, all rows that tie
// with them, and every invalid row. Returns an empty vector if the filter does not apply or would
// keep too many rows.
std::vector<Index> select_shortlist(const Embeddings& gallery, const Embeddings& probes, Index k);

}  // namespace fisherkit
