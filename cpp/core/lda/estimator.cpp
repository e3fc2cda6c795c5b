#include "lda/estimator.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "lda/nonempty_columns.h"
#include "linalg/blas.h"
#include "linalg/factorizations.h"
#include "linalg/parallel_rows.h"
#include "linalg/tolerances.h"
#include "linalg/whitener_products.h"

namespace fisherkit {
namespace {

// Stages: estimate the covariance, optionally change the basis, solve, and map the solution back.
// `rows` is null for partial_fit. `omitted_column_count` empty columns were removed from the rows,
// but count as dimensions in the shrinkage.
class EstimatorFitter {
  public:
    EstimatorFitter(const EstimatorOptions& options, PresentClasses classes,
                    Index omitted_column_count = 0)
        : options_(options),
          classes_(std::move(classes)),
          priors_(Vector::Zero(std::ssize(options.class_indices))),
          omitted_column_count_(options.pca_dims ? 0 : omitted_column_count),
          min_deviation_(options.is_float32 ? min_standard_deviation<float>
                                            : min_standard_deviation<double>) {
        for (const Index id : classes_.ids) priors_[id] = options.priors[options.class_indices[id]];
    }

    EstimatorAttributes fit(const LabeledRows& rows,
                            std::optional<BufferedClassStatistics>& statistics) const {
        const LdaOptions lda_options = make_options(options_.pca_dims, options_.shrinkage);
        if (uses_covariance() || is_scatter_cheap(rows, classes_, lda_options.subspace)) {
            require_class_memory(rows.class_count, rows.matrix.cols, lda_options.subspace);
            statistics.emplace(ClassStatistics(rows.matrix.cols), true).add(rows, false);
            return fit(statistics->flush_buffer(), &rows);
        }
        EstimatorAttributes attributes =
            compute_estimator_attributes(fit_lda(rows, classes_, lda_options), classes_, options_);
        if (options_.store_covariance) {
            ClassStatistics temporary(rows.matrix.cols);
            temporary.add(rows);
            attributes.covariance.values = estimate_within_covariance(temporary, &rows);
        }
        return attributes;
    }

    EstimatorAttributes fit(const ClassStatistics& statistics, const LabeledRows* rows) const {
        const std::optional<ProjectedStatistics> projection = choose_projection(statistics);
        Matrix covariance;
        if (options_.store_covariance || (uses_covariance() && !projection))
            covariance = estimate_within_covariance(statistics, rows);
        EstimatorAttributes attributes =
            compute_estimator_attributes(projection ? solve_projected(statistics, rows, *projection)
                                                    : solve(statistics, rows, covariance),
                                         classes_, options_);
        if (options_.store_covariance) attributes.covariance.values = std::move(covariance);
        return attributes;
    }

  private:
    [[nodiscard]] bool uses_covariance() const {
        return options_.solver != EstimatorSolver::Svd || options_.is_per_class;
    }

    [[nodiscard]] LdaOptions make_options(std::optional<Index> pca_dims,
                                          Shrinkage shrinkage) const {
        LdaOptions lda_options = make_sklearn_options(
            priors_, pca_dims.value_or(all_dims), options_.tolerance, shrinkage, min_deviation_);
        if (omitted_column_count_ == 0) return lda_options;
        lda_options.whiten = [this, whiten = lda_options.whiten](Reduction& reduction,
                                                                 const PresentClasses& classes,
                                                                 double sample_count) {
            reduction.problem.ambient_dims += omitted_column_count_;
            return whiten(reduction, classes, sample_count);
        };
        return lda_options;
    }

    [[nodiscard]] std::optional<ProjectedStatistics> choose_projection(
        const ClassStatistics& statistics) const {
        if (options_.pca_dims) {
            if (!uses_covariance()) return std::nullopt;  // fit_lda does the PCA
            return project_onto_principal_directions(statistics, classes_, *options_.pca_dims,
                                                     min_deviation_);
        }
        // Only the unregularized model is invariant under whitening. A larger tolerance drops
        // every direction that the explicit scatter loses.
        if (options_.is_per_class || options_.shrinkage.is_enabled() ||
            options_.tolerance > max_factored_whitening_tolerance) {
            return std::nullopt;
        }
        return project_onto_whitened_directions(statistics, classes_, options_.tolerance,
                                                min_deviation_);
    }

    [[nodiscard]] LdaSolution solve_projected(const ClassStatistics& statistics,
                                              const LabeledRows* rows,
                                              const ProjectedStatistics& projection) const {
        Matrix values;
        std::optional<LabeledRows> projected_rows;
        if (rows != nullptr && uses_covariance() &&
            (options_.is_per_class || options_.has_custom_priors)) {
            values = projection.project_rows(rows->matrix);
            projected_rows = {MatrixView::from_pointer(values.data(), values.rows(), values.cols()),
                              rows->class_ids, rows->class_count, rows->weights};
        }
        rows = projected_rows ? &*projected_rows : nullptr;
        LdaSolution solution = solve(
            projection.statistics, rows,
            uses_covariance() ? estimate_within_covariance(projection.statistics, rows) : Matrix());
        solution.directions = multiply_matrices(solution.directions, projection.basis);
        // The signs of the whitened directions are arbitrary.
        if (!options_.pca_dims) normalize_signs(solution.directions, projection.columns.norms);
        if (uses_covariance())
            solution.whitener = multiply_matrices(solution.whitener, projection.basis);
        solution.class_means = evaluate_expression(statistics.class_means().means());
        return solution;
    }

    [[nodiscard]] LdaSolution solve(const ClassStatistics& statistics, const LabeledRows* rows,
                                    const Matrix& within) const {
        if (!uses_covariance()) {
            return fit_lda(statistics, classes_,
                           make_options(options_.pca_dims, options_.shrinkage));
        }
        LdaOptions lda_options = make_options(std::nullopt, {});
        if (options_.covariance_estimator) prefer_cholesky_whitening(statistics, lda_options);
        LdaSolution solution =
            fit_lda(replace_covariance(statistics, within), classes_, lda_options, true);
        if (options_.solver != EstimatorSolver::Eigen) return solution;

        // The generalized eigenproblem B v = lambda W v for B = total - W. With T W T' = I, the
        // solutions are v = T' u for the eigenvectors u of T B T'.
        Matrix between = estimate_total_covariance(statistics, rows, within);
        const RowVector deviations = between.diagonal().cwiseSqrt();
        parallel_for_rows(within.rows(), within.cols(),
                          [&](Index i) { between.row(i) -= within.row(i); });
        const Matrix& whitener = solution.whitener;
        between = whiten_symmetric(whitener, between);
        Eigenpairs pairs = compute_leading_eigenpairs(std::move(between), whitener.rows());
        solution.directions = multiply_by_whitener(pairs.vectors, whitener);
        normalize_signs(solution.directions, deviations);
        solution.between_class_eigenvalues = std::move(pairs.values);
        return solution;
    }

    [[nodiscard]] ClassStatistics replace_covariance(const ClassStatistics& statistics,
                                                     const Matrix& within) const {
        const Index size = within.rows();
        const double total_weight = classes_.weights.sum();
        Matrix scatter = allocate_matrix(size, size);
        parallel_for_rows(size, size, [&](Index i) {
            scatter.row(i).head(i + 1) = total_weight * within.row(i).head(i + 1);
            scatter.row(i).tail(size - i - 1).setZero();
        });
        return {statistics.class_means(),
                {std::move(scatter), Matrix(0, size)},
                RobustColumnStatistics(size),
                statistics.row_count()};
    }

    // A covariance estimator returns an explicit matrix, whose smallest eigenvalues may be below
    // `rank_tolerance`. They are not rounding error if the factored scatter has full rank.
    void prefer_cholesky_whitening(const ClassStatistics& statistics,
                                   LdaOptions& lda_options) const {
        const auto whitened =
            project_onto_whitened_directions(statistics, classes_, 0, min_deviation_);
        if (!whitened) return;
        lda_options.whiten = [rank = whitened->basis.rows(), fallback = lda_options.whiten](
                                 Reduction& reduction, const PresentClasses& classes,
                                 double sample_count) {
            const ReducedProblem& problem = reduction.problem;
            if (problem.size() != rank) return fallback(reduction, classes, sample_count);
            Matrix correlation = problem.within_scatter;
            correlation /= classes.weights.sum();
            const Vector scales = equilibrate(correlation);
            const auto whitener = compute_inverse_cholesky(std::move(correlation),
                                                           std::numeric_limits<double>::epsilon());
            return whitener ? evaluate_expression(*whitener * scales.asDiagonal())
                            : fallback(reduction, classes, sample_count);
        };
    }

    [[nodiscard]] Matrix estimate_per_class(const LabeledRows& rows, const Vector& priors) const {
        return options_.covariance_estimator
                   ? compute_pooled_covariance(rows, priors, options_.covariance_estimator)
                   : compute_ledoit_wolf_covariance(rows, priors, omitted_column_count_);
    }

    // sum_k prior_k C_k over the class covariances C_k.
    [[nodiscard]] Matrix estimate_within_covariance(const ClassStatistics& statistics,
                                                    const LabeledRows* rows) const {
        if (rows != nullptr && options_.is_per_class) return estimate_per_class(*rows, priors_);
        // scikit-learn defines a fixed intensity for "lsqr" and "eigen" over all directions.
        Shrinkage shrinkage = options_.shrinkage;
        shrinkage.excludes_dominant =
            options_.solver == EstimatorSolver::Svd || shrinkage.is_estimated;
        if (rows == nullptr || !options_.has_custom_priors)
            return compute_covariance(statistics, CovarianceType::WithinClass, shrinkage);

        // Reweight the rows so that each class's fraction of the same total weight is its prior.
        const auto class_weights = statistics.class_means().weights();
        const double total_weight = classes_.weights.sum();
        std::vector<double> weights(rows->matrix.rows);
        for (Index row = 0; row < rows->matrix.rows; ++row) {
            if (!(rows->get_weight(row) > 0)) continue;
            const ClassId id = rows->class_ids[row];
            weights[row] = std::max(priors_[id], negligible_prior) /
                           (class_weights[id] / total_weight) * rows->get_weight(row);
        }
        ClassStatistics reweighted(statistics.feature_count());
        reweighted.add({rows->matrix, rows->class_ids, rows->class_count, weights.data()});
        return compute_covariance(reweighted, CovarianceType::WithinClass, shrinkage);
    }

    // The covariance of all rows, by the same method as `within`.
    [[nodiscard]] Matrix estimate_total_covariance(const ClassStatistics& statistics,
                                                   const LabeledRows* rows,
                                                   const Matrix& within) const {
        if (rows != nullptr && options_.is_per_class) {
            const std::vector<ClassId> class_ids(rows->matrix.rows);
            return estimate_per_class({rows->matrix, class_ids.data(), 1, rows->weights},
                                      Vector::Ones(1));
        }
        Shrinkage shrinkage = options_.shrinkage;
        shrinkage.excludes_dominant = false;
        if (!shrinkage.is_estimated)
            return compute_covariance(statistics, CovarianceType::Total, shrinkage);
        // OAS shrinks only the within-class part.
        Matrix total = compute_covariance(statistics, CovarianceType::Total);
        total -= compute_covariance(statistics, CovarianceType::WithinClass);
        total += within;
        return total;
    }

    const EstimatorOptions& options_;
    PresentClasses classes_;
    Vector priors_;  // by class ID
    Index omitted_column_count_;
    double min_deviation_;
};

// Removing columns saves time, but loses the statistics that partial_fit needs, and changes the
// Krylov sketch. If neither matters, a small fraction of empty columns is enough.
bool should_remove_columns(const LabeledRows& data, const PresentClasses& classes,
                           const EstimatorOptions& options, Index empty_count) {
    if (empty_count == data.matrix.cols) return false;
    if (empty_count > min_empty_column_count) return true;
    return 8 * empty_count > data.matrix.cols && !options.pca_dims && !options.is_per_class &&
           !is_scatter_cheap(data, classes, {.span = Subspace::Span::Columns});
}

}  // namespace

EstimatorAttributes fit_estimator(const LabeledRows& data, const EstimatorOptions& options,
                                  std::optional<BufferedClassStatistics>& statistics) {
    PresentClasses classes(data);
    // A stored covariance has every column.
    const bool may_remove_columns = data.matrix.is_sparse() && !options.store_covariance;
    std::vector<Index> columns =
        may_remove_columns ? find_nonempty_columns(data.matrix) : std::vector<Index>();
    const Index empty_count = data.matrix.cols - std::ssize(columns);
    if (!should_remove_columns(data, classes, options, empty_count))
        return EstimatorFitter(options, std::move(classes)).fit(data, statistics);

    EstimatorAttributes attributes;
    fit_selected_columns(data, columns, [&](const LabeledRows& compact) {
        std::optional<BufferedClassStatistics> compact_statistics;
        attributes =
            EstimatorFitter(options, classes, empty_count).fit(compact, compact_statistics);
    });
    attributes.nonempty_columns = std::move(columns);
    attributes.feature_count = data.matrix.cols;
    return attributes;
}

EstimatorAttributes fit_estimator(const ClassStatistics& statistics,
                                  const EstimatorOptions& options) {
    return EstimatorFitter(options, PresentClasses(statistics.class_means().weights()))
        .fit(statistics, nullptr);
}

}  // namespace fisherkit
