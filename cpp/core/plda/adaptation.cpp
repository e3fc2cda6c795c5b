#include "plda/adaptation.h"

#include <cmath>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "linalg/blas.h"
#include "linalg/symmetric.h"
#include "linalg/tolerances.h"

namespace fisherkit {
namespace {

// Returns R such that R'R is the second moment of the samples about `center`.
Matrix compute_second_moment_factor(const ClassStatistics& statistics, const Vector& center) {
    Matrix factor = statistics.compute_within_factor();
    factor /= std::sqrt(statistics.class_means().weights()[0]);
    append_rows(factor, Matrix(statistics.class_means().means() - center.transpose()));
    return factor;
}

// The other eigenvalues have a rounding error relative to the largest, as psi has.
void check_variance_ratio(double max_ratio) {
    if (max_ratio <= max_plda_psi) return;
    std::ostringstream message;
    message << "X has " << max_ratio
            << " times the variance of plda in one direction, but the limit is " << max_plda_psi
            << ": remove outlier rows, and preprocess X like the training data";
    throw std::invalid_argument(message.str());
}

}  // namespace

Plda adapt_plda(const Plda& model, const ClassStatistics& statistics, double within_scale,
                double between_scale) {
    const Index dimension_count = model.psi.size();
    Matrix basis = model.transform;
    for (Index i = 0; i < dimension_count; ++i) basis.row(i) /= std::sqrt(1 + model.psi[i]);
    Matrix second_moment = compute_gram(
        multiply_matrices(basis, compute_second_moment_factor(statistics, model.mean).transpose()));
    if (!second_moment.allFinite()) throw NonFiniteError();

    auto [variances, excess_factor] =
        compute_leading_eigenpairs(std::move(second_moment), dimension_count);
    check_variance_ratio(variances[0]);
    for (Index i = 0; i < dimension_count; ++i)
        excess_factor.row(i) *= variances[i] > 1 ? std::sqrt(variances[i] - 1) : 0;

    Matrix within = compute_gram(excess_factor.transpose());
    Matrix between = between_scale * within;
    within *= within_scale;
    for (Index i = 0; i < dimension_count; ++i) {
        within(i, i) += 1 / (1 + model.psi[i]);
        between(i, i) += model.psi[i] / (1 + model.psi[i]);
    }
    if (!within.allFinite()) throw NonFiniteError();
    return diagonalize_covariances(statistics.class_means().means().row(0).transpose(), basis,
                                   std::move(within), std::move(between));
}

}  // namespace fisherkit
