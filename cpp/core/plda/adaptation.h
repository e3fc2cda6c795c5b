// Unsupervised domain adaptation of a PLDA model, as in Kaldi's ivector-adapt-plda.
#pragma once

#include "plda/plda.h"

namespace fisherkit {

// `statistics` holds the samples of the new domain as one class. With C their second moment about
// the model's mean, in a basis where the model's total covariance is I, the excess E is C - I with
// its negative eigenvalues set to zero. Adds `within_scale` E and `between_scale` E to the
// covariances, and replaces the mean with that of the samples.
Plda adapt_plda(const Plda& model, const ClassStatistics& statistics, double within_scale,
                double between_scale);

}  // namespace fisherkit
