#include "lda/lda_options.h"

#include <algorithm>
#include <cmath>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "lda/conditioning.h"
#include "linalg/factorizations.h"
#include "linalg/parallel_rows.h"

namespace fisherkit {

Whitening make_floored_whitening(Shrinkage shrinkage) {
    return [=](Reduction& reduction, const PresentClasses& classes, double sample_count) {
        ReducedProblem& problem = reduction.problem;
        if (shrinkage.is_enabled()) {
            shrinkage.apply(
                problem.within_scatter, problem.error_bounds, sample_count, 0,
                compute_dominance_threshold(reduction.columns, classes.count(), sample_count));
        }
        return compute_floored_whitener(problem, classes);
    };
}

Whitening make_truncated_whitening(Shrinkage shrinkage, double tolerance) {
    return [=](Reduction& reduction, const PresentClasses& classes, double sample_count) {
        ReducedProblem& problem = reduction.problem;
        Matrix& covariance = problem.within_scatter;
        const double total_weight = classes.weights.sum();
        parallel_for_rows(covariance.rows(), covariance.cols(),
                          [&](Index i) { covariance.row(i) /= total_weight; });
        problem.error_bounds /= std::sqrt(total_weight);
        if (shrinkage.is_enabled()) {
            const double threshold =
                compute_dominance_threshold(reduction.columns, classes.count(), sample_count);
            shrinkage.apply_to_covariance(problem, sample_count, threshold / total_weight);
        }
        const Vector factors = problem.is_standardized ? Vector() : equilibrate(covariance);
        Matrix whitener = compute_truncated_whitener(covariance, tolerance * tolerance);
        if (whitener.rows() == 0) {
            std::ostringstream message;
            message << "tol is " << tolerance << ", which drops every direction of X: decrease it";
            throw std::invalid_argument(message.str());
        }
        if (problem.is_standardized) return whitener;
        parallel_for_rows(whitener.rows(), whitener.cols(),
                          [&](Index i) { whitener.row(i).array() *= factors.transpose().array(); });
        return whitener;
    };
}

ClassWeighting make_equal_weighting() {
    return [](Matrix&, const PresentClasses&) {};
}

ClassWeighting make_prior_weighting(Vector priors) {
    return [priors = std::move(priors)](Matrix& means, const PresentClasses& classes) {
        const Vector normalized_priors = priors(classes.ids) / priors(classes.ids).sum();
        RowVector center = RowVector::Zero(means.cols());
        for (Index i = 0; i < means.rows(); ++i) center += normalized_priors[i] * means.row(i);
        for (Index i = 0; i < means.rows(); ++i) {
            means.row(i) = std::sqrt(normalized_priors[i]) * (means.row(i) - center);
        }
    };
}

LdaOptions make_dlib_options(Index class_count, Index lda_dims, Index extra_pca_dims,
                             Shrinkage shrinkage, double min_deviation) {
    const Index dims = std::min(lda_dims, class_count - 1);
    return {dims,
            {Subspace::Span::Principal, dims + extra_pca_dims, 0, min_deviation},
            make_floored_whitening(shrinkage),
            make_equal_weighting()};
}

LdaOptions make_sklearn_options(Vector priors, Index pca_dims, double tolerance,
                                Shrinkage shrinkage, double min_deviation) {
    using Span = Subspace::Span;
    Span span = shrinkage.is_estimated ? Span::Standardized : Span::Residuals;
    if (shrinkage.intensity > 0) span = Span::Columns;
    if (pca_dims < all_dims) span = Span::Principal;
    return {all_dims,
            {span, pca_dims, tolerance, min_deviation, true},
            make_truncated_whitening(shrinkage, tolerance),
            make_prior_weighting(std::move(priors))};
}

}  // namespace fisherkit
