// Converts an LDA solution into scikit-learn's fitted attributes, with scikit-learn's dtypes.
#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <stdexcept>
#include <utility>

#include "lda/estimator.h"
#include "linalg/blas.h"
#include "linalg/parallel_rows.h"
#include "linalg/tolerances.h"

namespace fisherkit {
namespace {

// Rounds the coefficients to their dtype. Throws if the largest is outside its normal range.
FittedAttribute round_coefficients(Matrix values, bool is_float32) {
    using Float = std::numeric_limits<float>;
    using Double = std::numeric_limits<double>;
    Vector row_maxima(values.rows());
    parallel_for_rows(values.rows(), values.cols(), [&](Index i) {
        row_maxima[i] = values.row(i).cwiseAbs().maxCoeff<Eigen::PropagateNaN>();
        if (!std::isfinite(row_maxima[i])) throw NonFiniteError();
    });
    const double magnitude = row_maxima.maxCoeff();
    if (magnitude > 0 && (is_float32 ? magnitude <= Float::min() || magnitude >= Float::max()
                                     : magnitude <= Double::min())) {
        throw std::invalid_argument(
            "the values of X are so large or so small that the model's coefficients are outside "
            "the range of its dtype: rescale X");
    }
    if (is_float32) {
        for (double& value : std::span(values.data(), values.size()))
            value = static_cast<float>(value);
    }
    return {std::move(values), is_float32};
}

// The explained variance ratios are sorted again, as in scikit-learn: with shrinkage, the sum of
// the eigenvalues of the "eigen" solver can be negative.
Matrix compute_variance_ratios(const Vector& eigenvalues, Index component_count) {
    const double sum = eigenvalues.sum();
    Matrix ratios(1, std::min(component_count, eigenvalues.size()));
    for (Index i = 0; i < ratios.size(); ++i)
        ratios(0, i) = eigenvalues[sum < 0 ? eigenvalues.size() - 1 - i : i] / (sum == 0 ? 1 : sum);
    return ratios;
}

// Sets coef and intercept, whose dtypes are already chosen. With T the whitener and o the origin,
// the score of class k is its log posterior without the terms common to all classes:
//     (m_k - o)' T'T (x - o) - |T (m_k - o)|^2 / 2 + log prior_k.
// Two classes have one score, the log odds, which is most accurate with o = m_0.
void set_decision_function(EstimatorAttributes& attributes, const Matrix& whitener,
                           RowVector origin, const Vector& priors) {
    const Matrix& means = attributes.means.values;
    const bool is_binary = priors.size() == 2;
    if (is_binary) origin = means.row(0);
    const Index first_class = is_binary ? 1 : 0;
    Matrix centered = allocate_matrix(means.rows() - first_class, means.cols());
    for (Index i = 0; i < centered.rows(); ++i)
        centered.row(i) = means.row(first_class + i) - origin;
    const Matrix whitened = multiply_matrices(centered, whitener.transpose());
    gemm<double>(centered, whitened, whitener);
    attributes.coef = round_coefficients(std::move(centered), attributes.coef.is_float32);

    Matrix& intercept = attributes.intercept.values;
    intercept.resize(1, whitened.rows());
    for (Index i = 0; i < whitened.rows(); ++i) {
        double value = std::log(priors[first_class + i]) - whitened.row(i).squaredNorm() / 2;
        if (is_binary) value -= std::log(priors[0]);
        // Uses the rounded coefficients: at a large offset, their rounding shifts every score.
        intercept(0, i) = value - attributes.coef.values.row(i).dot(origin);
    }
}

}  // namespace

EstimatorAttributes compute_estimator_attributes(LdaSolution solution,
                                                 const PresentClasses& classes,
                                                 const EstimatorOptions& options) {
    const bool is_svd = options.solver == EstimatorSolver::Svd;
    const bool is_eigen = options.solver == EstimatorSolver::Eigen;
    const Index class_count = options.priors.size();
    const Index feature_count = solution.class_means.cols();

    EstimatorAttributes attributes;
    attributes.means = {allocate_zeros(class_count, feature_count), options.is_float32};
    Matrix& means = attributes.means.values;
    Vector priors = Vector::Zero(class_count);  // a class without rows is never predicted
    for (const Index id : classes.ids) {
        const Index index = options.class_indices[id];
        means.row(index) = solution.class_means.row(id);
        priors[index] = options.priors[index];
    }
    solution.class_means = Matrix();
    const double prior_sum = priors.sum();
    RowVector center = RowVector::Zero(feature_count);
    for (Index i = 0; i < class_count; ++i) center += priors[i] / prior_sum * means.row(i);

    // "svd" classifies in the span of its directions.
    Matrix& directions = solution.directions;
    const Matrix& whitener = is_svd ? directions : solution.whitener;
    double offset = 0;
    for (Index i = 0; i < whitener.rows(); ++i)
        offset = std::max(offset, whitener.row(i).cwiseProduct(center).cwiseAbs().maxCoeff());
    const bool is_offset_float32 = options.is_float32 && offset <= max_float32_whitened_offset;

    const Vector& eigenvalues = solution.between_class_eigenvalues;
    if (!is_eigen) {
        const double cutoff = options.tolerance * options.tolerance * eigenvalues[0];
        const Index rank = (eigenvalues.array() > cutoff).count();
        directions.conservativeResize(std::max<Index>(rank, 1), feature_count);
        attributes.xbar = {center, is_offset_float32};
    }

    // "lsqr" and "eigen" do not center their scores, and use float64 for more than two classes.
    const bool allows_float32 = is_svd || class_count == 2;
    attributes.coef.is_float32 = allows_float32 && options.is_float32;
    attributes.intercept.is_float32 = allows_float32 && is_offset_float32;
    if (!is_svd && offset <= max_uncentered_whitened_offset) center.setZero();
    set_decision_function(attributes, whitener, std::move(center), priors);

    attributes.scalings =
        round_coefficients(std::move(directions), options.is_float32 && !is_eigen);
    attributes.explained_variance_ratio = {
        compute_variance_ratios(eigenvalues, options.component_count),
        attributes.scalings.is_float32};
    return attributes;
}

}  // namespace fisherkit
