#include "calibration/collinearity.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "linalg/tolerances.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// A residual is significant if its norm exceeds this multiple of the bound on its rounding error.
constexpr double rounding_margin = 2;
constexpr Index block_size = 256;

// A block of trials, with a row per feature and a column per trial.
struct FeatureBlock {
    Matrix scores;    // as read: a row per trial
    Matrix features;  // the first row is the intercept
    // Clips outliers, as in the Gram matrix. It is 0 for a trial that the fit excludes.
    Eigen::RowVectorXd scales;

    void read(const LogisticLoss& loss, const LabeledScores& data, Range rows) {
        scores.resize(rows.size, data.scores.cols);
        copy_rows(data.scores, rows, scores.data(), scores.cols());
        features.resize(loss.feature_count(), rows.size);
        features.row(0).setOnes();
        scales.setConstant(rows.size, clipping_limit);
        for (Index j = 0; j < scores.cols(); ++j) {
            const ColumnScaling& scaling = loss.scalings()[j];
            features.row(j + 1) = scores.col(j).array() * scaling.factor - scaling.shift;
            scales = scales.cwiseMax(features.row(j + 1).cwiseAbs());
        }
        for (Index i = 0; i < rows.size; ++i) {
            const bool is_used =
                data.get_weight(rows.first + i) > 0 && scales[i] <= max_feature_magnitude;
            scales[i] = is_used ? clipping_limit / scales[i] : 0;
            if (!is_used) features.col(i).setZero();
        }
    }
};

// Row i gives the residual of feature dropped[i] after regression on the independent features.
Matrix compute_residual_combinations(const Matrix& gram, const std::vector<Index>& independent,
                                     const std::vector<Index>& dropped) {
    const Matrix symmetric = gram.selfadjointView<Eigen::Lower>();
    const LdlFactorization factorization(symmetric(independent, independent));
    Matrix combinations = Matrix::Zero(std::ssize(dropped), gram.rows());
    for (Index i = 0; i < combinations.rows(); ++i) {
        combinations(i, independent) =
            -factorization.solve(symmetric(independent, dropped[i])).transpose();
        combinations(i, dropped[i]) = 1;
        check_cancellation();
    }
    return combinations;
}

struct ResidualNorms {
    Vector squared_norms;
    Vector squared_error_bounds;
};

ResidualNorms measure_residuals(const LogisticLoss& loss, const LabeledScores& data,
                                const Matrix& combinations) {
    const double input_epsilon = get_input_epsilon(data.scores);
    Vector squared_norms = Vector::Zero(combinations.rows());
    // Of each feature: the rounding of the float64 arithmetic, and then that of the input.
    Vector squared_errors =
        loss.gram().diagonal() * std::pow(std::numeric_limits<double>::epsilon(), 2);
    FeatureBlock block;
    parallel_for_blocks(data.scores.rows, block_size, 1, [&](Range rows, int) {
        block.read(loss, data, rows);
        block.features.array().rowwise() *= block.scales.array();
        for (Index j = 1; j < loss.feature_count(); ++j) {
            const auto uncentered =
                block.features.row(j) + loss.scalings()[j - 1].shift * block.scales;
            squared_errors[j] += (input_epsilon * uncentered).squaredNorm();
        }
        for (Index i = 0; i < combinations.rows(); ++i) {
            squared_norms[i] += (combinations.row(i) * block.features).squaredNorm();
            if ((i + 1) % block_size == 0) check_cancellation();
        }
    });
    // A constant column has coefficient 0, and may be too large to square.
    squared_errors = (loss.gram().diagonal().array() > 0).select(squared_errors, 0);
    return {squared_norms,
            std::pow(rounding_margin, 2) * (combinations.cwiseAbs2() * squared_errors)};
}

}  // namespace

LdlFactorization::LdlFactorization(Matrix matrix) : factors_(std::move(matrix)) {
    const Index size = factors_.rows();
    Vector scaled_row(size);
    for (Index j = 0; j < size; ++j) {
        scaled_row.head(j) =
            factors_.diagonal().head(j).cwiseProduct(factors_.row(j).head(j).transpose());
        for (Index i = j; i < size; ++i)
            factors_(i, j) -= factors_.row(i).head(j).dot(scaled_row.head(j));
        // A pivot can round to zero only where it is negligible.
        if (factors_(j, j) == 0) factors_(j, j) = std::numeric_limits<double>::epsilon();
        factors_.col(j).tail(size - j - 1) /= double{factors_(j, j)};
        if (j >= block_size) check_cancellation();
    }
}

Vector LdlFactorization::solve(Vector right_hand_side) const {
    factors_.triangularView<Eigen::UnitLower>().solveInPlace(right_hand_side);
    right_hand_side.array() /= factors_.diagonal().array();
    factors_.transpose().triangularView<Eigen::UnitUpper>().solveInPlace(right_hand_side);
    return right_hand_side;
}

std::vector<Index> find_independent_features(const Matrix& gram,
                                             const std::vector<ColumnScaling>& scalings) {
    Vector squared_error_bounds = Vector::Zero(gram.rows());
    for (Index j = 1; j < gram.rows(); ++j)
        squared_error_bounds[j] = gram(0, 0) * std::pow(scalings[j - 1].rounding, 2);
    Matrix schur_complement = gram.selfadjointView<Eigen::Lower>();
    std::vector<Index> independent;
    for (Index j = 0; j < gram.rows(); ++j) {
        if (schur_complement(j, j) <= pivot_tolerance * gram(j, j) + squared_error_bounds[j])
            continue;
        check_cancellation();
        independent.push_back(j);
        squared_error_bounds += double{squared_error_bounds[j]} *
                                (schur_complement.col(j) / schur_complement(j, j)).cwiseAbs2();
        const Vector pivot = schur_complement.row(j) / std::sqrt(schur_complement(j, j));
        schur_complement.noalias() -= pivot * pivot.transpose();
    }
    return independent;
}

Vector OrthogonalizedFeatures::to_original_basis(const Vector& coefficients) const {
    Vector original = coefficients;
    original(replaced).setZero();
    for (Index i = 0; i < combinations.rows(); ++i) {
        original += coefficients[replaced[i]] * combinations.row(i).transpose();
    }
    return original;
}

std::optional<OrthogonalizedFeatures> orthogonalize_features(
    const LogisticLoss& loss, const LabeledScores& data, const std::vector<Index>& independent) {
    std::vector<Index> dropped;  // except the constant columns
    for (Index j = 1; j < loss.feature_count(); ++j) {
        if (loss.gram()(j, j) > 0 && !std::ranges::binary_search(independent, j))
            dropped.push_back(j);
    }
    if (dropped.empty()) return std::nullopt;
    Matrix combinations = compute_residual_combinations(loss.gram(), independent, dropped);
    const ResidualNorms norms = measure_residuals(loss, data, combinations);

    OrthogonalizedFeatures result;
    for (const ColumnScaling& scaling : loss.scalings())
        result.scalings.push_back({1, 0, scaling.rounding});
    std::vector<Index> significant;
    for (Index i = 0; i < combinations.rows(); ++i) {
        const double squared_norm = norms.squared_norms[i];
        if (squared_norm <= norms.squared_error_bounds[i]) continue;
        significant.push_back(i);
        result.replaced.push_back(dropped[i]);
        combinations.row(i) *=
            std::sqrt(loss.gram()(0, 0) / squared_norm);  // to the intercept's norm
        result.scalings[dropped[i] - 1].rounding =
            std::sqrt(norms.squared_error_bounds[i] / squared_norm);
    }
    if (significant.empty()) return std::nullopt;
    result.combinations.resize(std::ssize(significant), loss.feature_count());
    for (Index i = 0; i < std::ssize(significant); ++i)
        result.combinations.row(i) = combinations.row(significant[i]);

    require_memory(count_operations(data.scores.rows, data.scores.cols, sizeof(double)),
                   "fusing nearly collinear columns");
    result.features.resize(data.scores.rows, data.scores.cols);
    FeatureBlock block;
    parallel_for_blocks(data.scores.rows, block_size, 1, [&](Range rows, int) {
        block.read(loss, data, rows);
        auto output = result.features.middleRows(rows.first, rows.size);
        output = block.features.bottomRows(data.scores.cols).transpose();
        for (Index i = 0; i < result.combinations.rows(); ++i) {
            output.col(result.replaced[i] - 1) =
                (result.combinations.row(i) * block.features).transpose();
            if ((i + 1) % block_size == 0) check_cancellation();
        }
        for (Index i = 0; i < rows.size; ++i) {
            if (block.scales[i] == 0) output.row(i).setConstant(infinity);  // stays excluded
        }
    });
    return result;
}

}  // namespace fisherkit
