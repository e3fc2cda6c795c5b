#include "statistics/scatter_accumulator.h"

#include <utility>

#include "linalg/blas.h"
#include "linalg/factorizations.h"
#include "linalg/parallel_rows.h"
#include "linalg/symmetric.h"
#include "linalg/tolerances.h"

namespace fisherkit {
namespace {

// The maximum ratio of one block's sum of squares to that of all previous samples, per feature.
constexpr double max_block_ratio = 16;

}  // namespace

ScatterAccumulator::ScatterAccumulator(const Matrix& previous_scatter, MixedPrecisionState state)
    : sum(make_zeros_in_parallel(previous_scatter.rows(), previous_scatter.cols())),
      precision_state(std::move(state)),
      previous_scatter_(previous_scatter) {}

void ScatterAccumulator::add(ConstMatrixRef<double> residuals) {
    syrk<double>(sum, residuals.transpose(), AccumulateMode::Add);
    if (!sum.diagonal().allFinite()) throw NonFiniteError();
}

void ScatterAccumulator::add(ConstMatrixRef<float> residuals) {
    const bool is_float32_enabled = precision_state.diagonal_limit.size() > 0;
    if (!is_float32_enabled || !try_add_in_float32(residuals)) {
        add(evaluate_expression(residuals.cast<double>()));
        if (is_float32_enabled) precision_state.next_check_row = 0;
    }
    precision_state.row_count += residuals.rows();
    // Below 1.5 samples per feature, the sample scatter of any distribution is ill conditioned.
    if (precision_state.row_count >= std::max(precision_state.next_check_row, sum.rows() * 3 / 2))
        check_conditioning();
}

bool ScatterAccumulator::try_add_in_float32(ConstMatrixRef<float> residuals) {
    block_scatter_.resize(sum.rows(), sum.cols());
    syrk<float>(block_scatter_, residuals.transpose());
    for (Index j = 0; j < sum.rows(); ++j) {
        const double limit = precision_state.diagonal_limit[j];
        // A constant feature is checked directly, because small squares underflow to zero.
        const bool is_within_limit =
            limit > 0 ? block_scatter_(j, j) <= limit : (residuals.col(j).array() == 0).all();
        if (!is_within_limit) return false;
    }
    add_lower_triangle(sum, block_scatter_);
    return true;
}

void ScatterAccumulator::check_conditioning() {
    Matrix scatter = evaluate_expression(sum + previous_scatter_);
    const Vector diagonal = scatter.diagonal();
    const auto sums_of_squares = diagonal.array();
    const bool is_in_range = (sums_of_squares == 0 || (sums_of_squares > min_float32_sum &&
                                                       sums_of_squares < max_float32_sum))
                                 .all();
    equilibrate(scatter);
    scatter.diagonal().setOnes();  // constant features are exact in any precision
    const bool is_float32_enabled =
        is_in_range &&
        are_eigenvalues_above(std::move(scatter), min_float32_correlation_eigenvalue);
    precision_state.diagonal_limit =
        is_float32_enabled ? Vector(max_block_ratio * diagonal) : Vector();
    precision_state.next_check_row = precision_state.row_count * (is_float32_enabled ? 16 : 2);
}

}  // namespace fisherkit
