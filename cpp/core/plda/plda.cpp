#include "plda/plda.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "linalg/blas.h"
#include "linalg/deflated_pca.h"
#include "linalg/factorizations.h"
#include "linalg/parallel_rows.h"
#include "linalg/tolerances.h"
#include "linalg/whitener_products.h"
#include "plda/plda_shrinkage.h"
#include "statistics/column_diagnostics.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// With fewer rows per feature, a rank-deficient scatter may be due to duplicate rows.
constexpr Index min_plda_rows_per_feature = 4;
// psi = 0 is a fixed point of EM, and convergence is slow near it. So the initial psi is at least
// this fraction of the variance of the class means.
constexpr double min_initial_psi_fraction = 0.05;
// The projected means of one block fit in the L2 cache.
constexpr Index classes_per_block = 256;

// The sufficient statistics, in coordinates where the pooled within-class covariance is the
// identity. Whitening first prevents outliers from causing cancellation in later products.
struct PldaStatistics {
    Vector mean;            // the mean of the class means, in feature space
    Matrix whitener;        // maps feature space to these coordinates
    Matrix centered_means;  // class means minus `mean`, whitened
    Vector class_weights;
    // The diagonal that shrinkage adds to the second moment of each class mean, or empty.
    Vector added_variances;

    [[nodiscard]] double class_count() const { return static_cast<double>(class_weights.size()); }
    [[nodiscard]] double degrees_of_freedom() const { return class_weights.sum() - class_count(); }
};

// `loadings` is the direction of zero within-class variance, with one element per feature.
[[noreturn]] void throw_zero_within_variance(const RowVector& loadings) {
    Index column = 0;
    loadings.cwiseAbs().maxCoeff(&column);
    throw std::invalid_argument(
        "PLDA cannot be fitted: the within-class variance of X is zero or negligible along a "
        "direction with nonzero between-class variance (largest loading: column " +
        std::to_string(column) +
        "). Remove that column or any outlier class, or pass shrinkage='auto'. If X is the output "
        "of an LDA transform, fit that with shrinkage.");
}

// Returns T with T S T' = I, over the numerical range of the within-class scatter S.
Matrix compute_within_whitener(const ClassStatistics& statistics, const PresentClasses& classes,
                               const ColumnDiagnostics& diagnostics, const Matrix& centered_means) {
    const RowVector within_norms = diagnostics.within_sum_of_squares.cwiseSqrt();
    const RobustColumnStatistics& robust_statistics = statistics.robust_statistics();
    const double sqrt_total_weight = std::sqrt(classes.weights.sum());
    const RowVector float32_errors = plda_float32_tolerance * sqrt_total_weight *
                                     robust_statistics.medians().cwiseAbs().cwiseProduct(
                                         robust_statistics.float32_fraction().cwiseSqrt());
    const RowVector error_bounds =
        diagnostics.compute_error_bounds(statistics) + float32_errors.cwiseMin(within_norms / 100);
    // A feature whose values differ by one ulp counts as constant.
    const RowVector float64_errors =
        std::numeric_limits<double>::epsilon() * sqrt_total_weight * diagnostics.max_abs_mean;
    const Eigen::Array<bool, 1, Eigen::Dynamic> is_varying =
        within_norms.array() > error_bounds.cwiseMax(float64_errors).array();
    const RowVector scales = is_varying.select(within_norms.cwiseInverse(), 0);
    const RowVector scaled_bounds = is_varying.select(error_bounds.cwiseProduct(scales), 0);

    Eigenpairs principal =
        compute_principal_directions(statistics.compute_within_factor() * scales.asDiagonal(),
                                     is_varying.count(), scaled_bounds);
    const Vector min_eigenvalues =
        principal.vectors.cwiseAbs2().lazyProduct(scaled_bounds.cwiseAbs2().transpose());
    principal.truncate((principal.values.array() > min_eigenvalues.array()).count());
    const Index within_rank_limit = statistics.row_count() - classes.count();
    diagnostics.check_rank_loss(principal.values.size(), within_rank_limit);

    // The likelihood is unbounded if the class means differ in the null space of S. That is an
    // error unless there are too few samples for S to have full rank; the null space is then
    // dropped.
    const RowVector between_norms = diagnostics.between_sum_of_squares.cwiseSqrt();
    const RowVector unexplained_norms =
        (!is_varying && between_norms.array() > error_bounds.cwiseMax(4 * float64_errors).array())
            .select(between_norms, 0);
    if (unexplained_norms.maxCoeff() > 0 && within_rank_limit >= is_varying.count())
        throw_zero_within_variance(unexplained_norms);
    if (principal.values.size() == 0) {
        throw std::invalid_argument(
            "X has no variation within the classes: PLDA requires a class with at least two "
            "distinct rows");
    }
    if (principal.values.size() < is_varying.count() &&
        within_rank_limit >= min_plda_rows_per_feature * is_varying.count()) {
        Matrix null_components =
            classes.weights.cwiseSqrt().asDiagonal() * centered_means * scales.asDiagonal();
        const double total_norm = null_components.norm();
        project_out(null_components, principal.vectors);
        if (null_components.norm() >
            scaled_bounds.norm() + plda_null_space_tolerance * (1 + total_norm)) {
            throw_zero_within_variance(null_components.colwise().norm());
        }
    }
    return principal.values.array().rsqrt().matrix().asDiagonal() * principal.vectors *
           scales.asDiagonal();
}

PldaStatistics make_plda_statistics(const ClassStatistics& statistics,
                                    const PresentClasses& classes,
                                    const ColumnDiagnostics& diagnostics, Matrix centered_means,
                                    const Shrinkage& shrinkage) {
    const Matrix whitener =
        shrinkage.is_enabled()
            ? compute_shrunk_whitener(statistics, classes, diagnostics, shrinkage)
            : compute_within_whitener(statistics, classes, diagnostics, centered_means);
    const RowVector shift =
        multiply_matrices(Matrix(Matrix::Ones(1, classes.count())), centered_means) /
        static_cast<double>(classes.count());
    parallel_for_rows(classes.count(), shift.size(),
                      [&](Index i) { centered_means.row(i) -= shift; });
    PldaStatistics whitened{diagnostics.center + shift, Matrix(), Matrix(), classes.weights};
    whitened.whitener = std::sqrt(whitened.degrees_of_freedom()) * whitener;
    whitened.centered_means = multiply_matrices(centered_means, whitened.whitener.transpose());
    if (shrinkage.is_enabled()) {
        whitened.added_variances =
            shrink_class_means(whitened.centered_means, whitened.whitener, shrinkage);
    }
    return whitened;
}

// The lower triangles of both covariances, in the basis of a model's transform.
struct Covariances {
    explicit Covariances(Index dimension_count)
        : within(allocate_zeros(dimension_count, dimension_count)),
          between(allocate_zeros(dimension_count, dimension_count)) {}

    Matrix within;
    Matrix between;
};

// Parallel reduction. Calls accumulate(class_weights, projections, sums) for each block of class
// means, projected by `transform`.
template <class Accumulate>
Covariances sum_over_classes(const PldaStatistics& statistics, const Matrix& transform,
                             Accumulate accumulate) {
    const Index class_count = statistics.centered_means.rows();
    const Index dimension_count = transform.rows();
    const auto partition_count = static_cast<int>(std::min<Index>(
        ceil_div(class_count, classes_per_block),
        choose_thread_count(estimate_gemm_time<double>(
            2 * count_operations(class_count, dimension_count, transform.cols())))));
    std::vector<Covariances> sums(partition_count, Covariances(0));
    parallel_for(partition_count, partition_count, [&](Index partition, int) {
        sums[partition] = Covariances(dimension_count);
        const Range range = Range::get_partition(class_count, partition_count, partition);
        Matrix projections;
        for (Index first = range.first; first < range.end(); first += classes_per_block) {
            const Index count = std::min(classes_per_block, range.end() - first);
            gemm<double>(ensure_shape(projections, count, dimension_count),
                         statistics.centered_means.middleRows(first, count), transform.transpose());
            accumulate(statistics.class_weights.segment(first, count), projections,
                       sums[partition]);
            check_cancellation();
        }
    });
    parallel_for_rows(dimension_count, (partition_count - 1) * dimension_count, [&](Index i) {
        for (int partition = 1; partition < partition_count; ++partition) {
            sums[0].within.row(i).head(i + 1) += sums[partition].within.row(i).head(i + 1);
            sums[0].between.row(i).head(i + 1) += sums[partition].between.row(i).head(i + 1);
        }
    });
    return std::move(sums[0]);
}

// Simultaneous diagonalization. In the basis of `whitener`, the within-class covariance is I and
// the between-class covariance is `between` = V' diag(psi) V, so transform = V whitener.
Plda diagonalize_model(const Vector& mean, const Matrix& whitener, Matrix between) {
    if (!between.allFinite()) throw NonFiniteError();
    const Eigenpairs eigenpairs = compute_leading_eigenpairs(std::move(between), whitener.rows());
    return {mean, multiply_matrices(eigenpairs.vectors, whitener), eigenpairs.values.cwiseMax(0)};
}

// Method of moments: the mean of n samples has covariance between + within / n. The efficient class
// weight is n for small psi and 1 for large psi; sqrt(n) is a compromise.
Plda estimate_from_moments(const PldaStatistics& statistics) {
    const Matrix whitener =
        Matrix::Identity(statistics.centered_means.cols(), statistics.centered_means.cols());
    const double normalizer = statistics.class_weights.cwiseSqrt().sum();
    Covariances sums = sum_over_classes(
        statistics, whitener,
        [&](const auto& class_weights, Matrix& projections, Covariances& sum) {
            projections.array().colwise() *=
                (class_weights.array().sqrt() / normalizer).sqrt().eval();
            syrk<double>(sum.between, projections.transpose(), AccumulateMode::Add);
        });
    if (statistics.added_variances.size() > 0)
        sums.between.diagonal() += statistics.added_variances;
    Plda model = diagonalize_model(statistics.mean, whitener, std::move(sums.between));
    const double sampling_variance = statistics.class_weights.array().rsqrt().sum() / normalizer;
    model.psi =
        (model.psi.array() - sampling_variance).max(min_initial_psi_fraction * model.psi.array());
    return model;
}

// Adds the terms of the M step below that result from adding a matrix G to each u u'. They have the
// form diag(f) G diag(f), which is the elementwise product of f f' and G.
void add_shrinkage_terms(const PldaStatistics& statistics, const Plda& model, Covariances& sums) {
    const Matrix added_moment = compute_gram(
        evaluate_expression(model.transform * statistics.added_variances.cwiseSqrt().asDiagonal()));
    Matrix factors = allocate_matrix(statistics.class_weights.size(), model.psi.size());
    const auto add_terms = [&](Matrix& sum, auto compute_numerator) {
        parallel_for_rows(factors.rows(), factors.cols(), [&](Index i) {
            const double n = statistics.class_weights[i];
            for (Index j = 0; j < factors.cols(); ++j)
                factors(i, j) = compute_numerator(n, model.psi[j]) / (n * model.psi[j] + 1);
        });
        sum += compute_gram(factors.transpose()).cwiseProduct(added_moment);
    };
    add_terms(sums.within, [](double n, double) { return std::sqrt(n); });
    add_terms(sums.between, [](double n, double psi) { return n * psi; });
}

// The EM step of the two-covariance model, in the basis where within = I and between = diag(psi).
// E step: given the mean u of n samples, the latent class variable has the posterior
//     N(u - r, diag(v)),  with r = u / (n psi + 1) and v = psi / (n psi + 1).
// M step, with sums over the classes:
//     within  = (scatter + sum of n (r r' + diag(v))) / total weight,
//     between = (sum of (u - r) (u - r)' + diag(v)) / class count.
Covariances compute_expected_covariances(const PldaStatistics& statistics, const Plda& model) {
    using RowArray = Eigen::Array<double, 1, Eigen::Dynamic>;
    const RowArray psi = model.psi.transpose();
    Covariances sums = sum_over_classes(
        statistics, model.transform,
        [&](const auto& class_weights, Matrix& projections, Covariances& sum) {
            Matrix residuals(projections.rows(), projections.cols());
            RowArray variance_ratio(psi.size());
            RowArray ratio_sum = RowArray::Zero(psi.size());
            RowArray weighted_ratio_sum = ratio_sum;
            for (Index i = 0; i < projections.rows(); ++i) {
                const double n = class_weights[i];
                variance_ratio = 1 / (n * psi + 1);
                residuals.row(i) = std::sqrt(n) * variance_ratio * projections.row(i).array();
                projections.row(i).array() *= n * psi * variance_ratio;
                ratio_sum += variance_ratio;
                weighted_ratio_sum += n * variance_ratio;
            }
            sum.within.diagonal() += (psi * weighted_ratio_sum).matrix();
            sum.between.diagonal() += (psi * ratio_sum).matrix();
            syrk<double>(sum.within, residuals.transpose(), AccumulateMode::Add);
            syrk<double>(sum.between, projections.transpose(), AccumulateMode::Add);
        });
    if (statistics.added_variances.size() > 0) add_shrinkage_terms(statistics, model, sums);
    sums.within += statistics.degrees_of_freedom() * compute_gram(model.transform);
    sums.within /= statistics.class_weights.sum();
    sums.between /= statistics.class_count();
    return sums;
}

Plda run_em_step(const PldaStatistics& statistics, const Plda& model) {
    Covariances covariances = compute_expected_covariances(statistics, model);
    return diagonalize_covariances(statistics.mean, model.transform, std::move(covariances.within),
                                   std::move(covariances.between));
}

}  // namespace

Plda diagonalize_covariances(const Vector& mean, const Matrix& basis, Matrix within,
                             Matrix between) {
    const std::optional<Matrix> whitener = compute_inverse_cholesky(std::move(within), 0);
    if (!whitener) throw NonFiniteError();
    symmetrize(between);
    return diagonalize_model(mean, multiply_whitener_by(*whitener, basis),
                             whiten_symmetric(*whitener, between));
}

Plda fit_plda(const ClassStatistics& statistics, Index iteration_count,
              const Shrinkage& shrinkage) {
    const PresentClasses classes(statistics.class_means().weights());
    if (classes.weights.sum() - static_cast<double>(classes.count()) < 1 - plda_weight_tolerance) {
        throw std::invalid_argument(
            "PLDA requires more rows than classes, by at least one, but X has " +
            std::to_string(classes.count()) + " classes and a total weight of " +
            std::to_string(classes.weights.sum()) +
            " (a row of sample_weight w counts as w rows). Add rows, or scale up sample_weight.");
    }
    const Index feature_count = statistics.feature_count();
    require_memory(
        count_operations(2 * classes.count() + (8 + 2 * get_thread_limit()) * feature_count,
                         feature_count, sizeof(double)),
        "PLDA training");
    ColumnMoments moments(feature_count);
    Matrix centered_means =
        compute_centered_class_means(statistics.class_means(), classes, moments);
    moments.within_sum_of_squares = statistics.compute_within_scatter().diagonal();
    const ColumnDiagnostics diagnostics(std::move(moments), classes, statistics.row_count(),
                                        statistics.robust_statistics(),
                                        min_standard_deviation<double>);
    const PldaStatistics whitened = make_plda_statistics(statistics, classes, diagnostics,
                                                         std::move(centered_means), shrinkage);

    Plda model = estimate_from_moments(whitened);
    if (model.psi[0] > max_plda_psi) {
        const Matrix leading = multiply_matrices(model.transform.topRows(1), whitened.whitener);
        throw_zero_within_variance(leading.cwiseProduct(diagnostics.norms));
    }
    for (Index iteration = 0; iteration < iteration_count; ++iteration)
        model = run_em_step(whitened, model);
    model.transform = multiply_matrices(model.transform, whitened.whitener);
    normalize_signs(model.transform, diagnostics.norms);
    return model;
}

}  // namespace fisherkit
