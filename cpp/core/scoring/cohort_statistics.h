// Cohort statistics for adaptive score normalization (AS-norm).
#pragma once

#include <memory>
#include <span>

#include "scoring/cohort.h"

namespace fisherkit {

// Returns the cohort with the filter that has the lowest estimated cost.
std::unique_ptr<Cohort> prepare_cohort(const ScoringConfig& config, const Embeddings& embeddings,
                                       Index top);

// For each i in `row_indices`, writes the mean and the standard deviation of the `cohort.top`
// highest scores of row i against the cohort to element i of the outputs. They do not depend on the
// other rows. Throws for the first row that is invalid or whose standard deviation is within
// rounding error of zero. The cohort must have been prepared with the config of these two operands.
void compute_cohort_statistics(const Embeddings& embeddings, std::span<const Index> row_indices,
                               const Cohort& cohort, double* means, double* standard_deviations);

}  // namespace fisherkit
