#pragma once

#include "statistics/residuals.h"

namespace fisherkit {

// Computes the weight and the mean of each class, without the scatter. Throws NonFiniteError.
ClassMeans compute_class_means(const LabeledRows& samples);

}  // namespace fisherkit
