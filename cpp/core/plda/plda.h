// Two-covariance probabilistic LDA. A sample of class k is
//     x = mean + y_k + e,  with y_k ~ N(0, between) and e ~ N(0, within).
#pragma once

#include "statistics/class_statistics.h"

namespace fisherkit {

struct Shrinkage;

// u = transform (x - mean) has within-class covariance I and between-class covariance diag(psi).
struct Plda {
    Vector mean;
    Matrix transform;
    Vector psi;  // in descending order
};

// Starts from a method-of-moments estimate, and runs `iteration_count` of Kaldi's EM steps.
// `transform` has one row per direction of nonzero within-class variance. `shrinkage` applies to
// the sufficient statistics: see plda_shrinkage.h.
Plda fit_plda(const ClassStatistics& statistics, Index iteration_count, const Shrinkage& shrinkage);

// Returns the model whose covariances of `basis` x are `within` and `between`. Only their lower
// triangles are read.
Plda diagonalize_covariances(const Vector& mean, const Matrix& basis, Matrix within,
                             Matrix between);

}  // namespace fisherkit
