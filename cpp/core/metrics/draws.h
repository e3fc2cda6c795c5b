// The random draws of a bootstrap. They depend on the sizes of the sample, but not on its scores.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "arrays/random.h"

namespace fisherkit {

inline constexpr Index draws_per_cancellation_check = Index{1} << 22;

using DrawCounts = std::vector<std::uint8_t>;
// A trial with two groups is drawn the product of their counts, up to this many times.
inline constexpr int max_trial_draw_count = std::numeric_limits<DrawCounts::value_type>::max();

// Multinomial counts of `draw_count` <= `size` uniform draws from `size` items. A count overflows
// with a probability below 1e-500.
DrawCounts draw_counts(Index size, Index draw_count, Random& shared_random);

// Draws `draw_fraction` of the groups. If `has_pairs` is true, a trial can be in two groups.
DrawCounts draw_group_counts(Index group_count, bool has_pairs, double draw_fraction,
                             Random& random);

// `count` copies of a synthetic trial, at the minimum or the maximum score.
struct PseudoObservations {
    Index count = 0;
    bool is_at_maximum = false;
    double score = 0;
    double weight = 0;
};

// Selects the minimum or the maximum score, each with probability 1/2. `count` is the posterior
// predictive number of events in `size` trials after 0 were observed in `size`, under a uniform
// prior; its mean is about 1. For a rate, the interval is then close to Clopper and Pearson's.
PseudoObservations draw_pseudo_observation_count(Index size, Random& random);

}  // namespace fisherkit
