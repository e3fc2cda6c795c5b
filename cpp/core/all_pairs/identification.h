#pragma once

#include "all_pairs/class_order.h"

namespace fisherkit {

// 1:N identification. The score of an identity is the maximum over its gallery rows. For a mated
// probe, writes the score of its own identity, and its rank: 1 + the number of other identities
// with at least that score. For an unmated probe, writes the maximum score and rank 0. Distances
// are negated.
void identify(const LabeledEmbeddings& gallery, const LabeledEmbeddings& probes, Index class_count,
              double* scores, Index* ranks);

}  // namespace fisherkit
