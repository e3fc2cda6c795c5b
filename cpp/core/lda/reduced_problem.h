#pragma once

#include <functional>
#include <utility>

#include "statistics/moments.h"

namespace fisherkit {

// The class statistics in the coordinates of an orthonormal basis.
struct ReducedProblem {
    Matrix within_scatter;
    Matrix centered_class_means;  // class means minus the mean of all rows
    // For each direction, the square root of the rounding error of the within-class scatter.
    Vector error_bounds;
    // The dimension of the space in which shrinkage applies, if that exceeds `size()`.
    Index ambient_dims = 0;
    // Whether the basis is over standardized columns, which must not be standardized again.
    bool is_standardized = false;

    [[nodiscard]] Index size() const { return within_scatter.rows(); }

    // Whether the within-class scatter exceeds its rounding error in every direction.
    [[nodiscard]] bool has_full_rank() const;

    // The lower triangle of the total scatter, and its diagonal alone.
    [[nodiscard]] Matrix compute_total_scatter(const PresentClasses& classes) const;
    [[nodiscard]] Vector compute_total_sum_of_squares(const PresentClasses& classes) const;
};

// Returns the problem projected onto its leading `count` principal directions, and those
// directions, omitting any below the error bounds. `compute_within_factor` returns R with R'R the
// within-class scatter. It is called if `use_cross_product` is false, or if the eigenproblem of the
// total scatter is too ill-conditioned to give all the directions.
std::pair<ReducedProblem, Matrix> reduce_to_principal(
    const ReducedProblem& problem, const PresentClasses& classes, Index count,
    const std::function<Matrix()>& compute_within_factor, bool use_cross_product = true);

}  // namespace fisherkit
