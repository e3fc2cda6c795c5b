// The numerical tolerances of the core, each with its derivation.
#pragma once

namespace fisherkit {

// The largest relative error of rounding to float32, which has a 24-bit significand.
inline constexpr double float32_unit_roundoff = 0x1p-24;
// The same for float16, which has an 11-bit significand.
inline constexpr double float16_unit_roundoff = 0x1p-11;

// Linear algebra

// Eigenvalues below this fraction of the largest are rounding error: about 1,000 unit roundoffs.
inline constexpr double rank_tolerance = 1e-13;
// An eigenpair this far below the largest eigenvalue still has 8 correct digits.
inline constexpr double min_significant_eigenvalue_ratio = 1e-8;
// Directions down to this fraction of the largest eigenvalue are deflated. float32 resolves it, at
// about 170 unit roundoffs.
inline constexpr double deflation_eigenvalue_ratio = 1e-5;
// The residual of a column that should cancel exactly, relative to its norm: about 1,000 unit
// roundoffs.
inline constexpr double cancellation_tolerance = 1e-13;
// That residual after forming a cross-product matrix: the square root of `pivot_tolerance`.
inline constexpr double cross_product_tolerance = 1e-6;
// A Cholesky pivot below this fraction of its diagonal element marks a dependent column. It is
// about 10,000 unit roundoffs, which covers the error of summing the matrix.
inline constexpr double pivot_tolerance = 1e-12;
// In the eigensolver, a perturbation of this relative size is no larger than the error of the
// tridiagonalization.
inline constexpr double deflation_tolerance = 4 * 0x1p-52;
// Smaller tridiagonal elements are negligible beside a norm of 1, and their products could
// underflow.
inline constexpr double min_tridiagonal_element = 1e-50;
// The rounding error of the secular equation, relative to the sum of the magnitudes of its terms:
// each term has four roundings, and the sums have a few more.
inline constexpr double secular_tolerance = 4 * 0x1p-52;

// Calibration

// The rounding error of a Hessian with a unit diagonal: a few ulps.
inline constexpr double hessian_tolerance = 1e-15;
// Newton's method converges quadratically, so a margin change of 1e-4 leaves an error of 1e-8.
inline constexpr double newton_convergence_tolerance = 1e-4;
// A relative margin decrease below this is rounding: 1e5 ulps, for steps from a near-singular
// Hessian.
inline constexpr double separation_tolerance = 1e-11;
// The most that rounding an offset or an integer score may move a log-likelihood ratio: 1% in odds.
inline constexpr double max_log_likelihood_ratio_error = 0.01;
// A sum whose terms are this much larger keeps only 10 digits, and is recomputed with compensation.
inline constexpr double max_term_to_sum_ratio = 1e6;
// A gradient below this, relative to the smaller prior, is within ten times Newton's final error.
inline constexpr double negligible_gradient = 1e-7;
// The cap on the rounding error of a scaled score, so that no column counts as rounding error
// alone.
inline constexpr double max_feature_rounding = 0.01;

// Cross-validation

// The training folds' weight is the total minus the test fold's. Below this fraction of the total,
// that subtraction loses more than 6 of float64's 16 digits, so they are summed directly.
inline constexpr double min_training_weight_fraction = 1e-6;

// Class statistics

// A mean this many times its distance from a sample is compensated. Below that, one update's
// rounding error is under 2^-33 of the distance.
inline constexpr double max_offset_ratio = 0x1p20;
// Above this ratio of sample weight to class weight, an incremental update of the class mean loses
// over 4 bits.
inline constexpr double dominant_weight_ratio = 16;
// float32 products perturb correlations by about 1e-7. With no eigenvalue below this, the relative
// error of whitening is at most 1e-3, and that of the Fisher criterion 1e-6.
inline constexpr double min_float32_correlation_eigenvalue = 1e-4;
// With a unit diagonal in float64, a smaller eigenvalue has fewer than six correct digits.
inline constexpr double min_correlation_eigenvalue = 1e-10;
// A summand below this fraction of a float64 sum retains under half of its digits.
inline constexpr double min_summand_fraction = 1e-8;
// The relative error of an input value after a few operations: about 17 unit roundoffs.
inline constexpr double float32_value_tolerance = 1e-6;
inline constexpr double float64_value_tolerance = 2e-15;
// The null-space component that the Cholesky factor's rounding error gives to a unit vector.
inline constexpr double null_space_projection_tolerance = 3e-13;
// The range of sums of squares whose terms neither overflow nor underflow in float32.
inline constexpr double min_float32_sum = 1e-20;
inline constexpr double max_float32_sum = 1e30;

// PLDA

// The relative error of one rounding to float32, with a margin of 1.7.
inline constexpr double plda_float32_tolerance = 1e-7;
// Class means count as equal in the null space of the within-class scatter if their component in it
// is below this fraction of their norm: 3 sqrt(min_correlation_eigenvalue).
inline constexpr double plda_null_space_tolerance = 3e-5;
// The limit on psi, the ratio of between-class to within-class variance. Each psi and each score
// has an absolute error of about 1e-16 times the largest psi, which is 1e-4 at this limit.
inline constexpr double max_plda_psi = 1e12;
// Covers the rounding error of float32 sample weights that should sum to an integer.
inline constexpr double plda_weight_tolerance = 1e-6;

// Scoring: the exact kernel.

// With squared norms in (2^-200, 2^200) and a dot product of at least 2^-300, the squared cosine is
// above 2^-1000, so it is a normal float64. Other pairs are rescaled first.
inline constexpr double max_unscaled_squared_norm = 0x1p200;
inline constexpr double min_unscaled_dot_product = 0x1p-300;
// Terms that underflow (below 2^-1022) are negligible in a squared distance of at least this.
inline constexpr double min_unscaled_squared_distance = 0x1p-600;

// Scoring: surrogate scores and their bounds.

// Surrogate scores stay 1e8 inside the normal range of float32 at both ends: this is their largest
// magnitude, and its reciprocal is their absolute resolution.
inline constexpr double max_surrogate_score = 1e30;
// Limits on the exponent of the scale. They keep the exact kernel's underflow error (2^-1074 in a
// distance, or in each term of a product) below that resolution after scaling.
inline constexpr int max_distance_scale_exponent = 900;
inline constexpr int max_product_scale_exponent = 200;
// The int8 step is at least this / 127, so the product of two steps is a normal float32.
inline constexpr float min_quantization_range = 1e-15F;
// Covers higher-order terms, and the float32 sum of up to 2^16 squared errors (2^16 * 2^-24).
inline constexpr double quantization_bound_margin = 1.01;
// Covers rounding a row and its bias to float32, and the float32 operations that form a bound.
inline constexpr double surrogate_bound_tolerance = 16 * float32_unit_roundoff;
// Two float64 roundings per feature: one in the exact cosine and one in the row's norm.
inline constexpr double cosine_tolerance_per_feature = 0x1p-52;
// Moves a float32 bound past the float64 value that it was rounded from, by at least 4 ulp.
inline constexpr float outward_rounding_margin = 8 * float32_unit_roundoff;
// |x|^2 + |y|^2 - 2 x.y loses 6 bits to cancellation at this fraction of |x|^2 + |y|^2. The exact
// kernel recomputes smaller squared distances.
inline constexpr double distance_cancellation_ratio = 0x1p-6;
// Added to the PCA filter's eigenvalues, which sum to 1. It limits the condition number of each
// iterate to about 1e5, whose square Cholesky QR resolves in float64, and it does not change the
// eigenvectors.
inline constexpr double orthogonal_iteration_shift = 1e-5;
// Added to eta in scoring/pca_basis.h. It covers the difference between the squared norms of a
// scaled row before and after rounding to float32 (2 u), underflow (2 u), and the float64
// evaluation of delta and T (below u).
inline constexpr double rotation_bound_tolerance = 8 * float32_unit_roundoff;
// A term of a sum over n features in at least 4 lanes is rounded at most n / 4 + 7 times. A
// shortlist's estimate has two such sums and at most 8 more roundings, so (n + 64) 2^-24 bounds its
// error with a margin of 2, relative to 1 for cosines and to the two squared norms for distances.
inline constexpr int shortlist_rounding_count = 64;

// Scoring: cohort statistics.

// float32 surrogate scores have a relative error of about 2^-24, so a range of this fraction of
// their magnitude has 14 significant bits. Narrower ranges are recomputed by the exact kernel.
inline constexpr double min_cohort_score_range = 0x1p-10;
// A relative standard deviation within 128 float64 roundings (2^-53) indicates equal scores.
inline constexpr double equal_score_tolerance = 0x1p-46;
// Keeps the reciprocal of a standard deviation finite, with a margin of 2^24.
inline constexpr double min_cohort_deviation = 0x1p-1000;
// Two copies of a row that were each scaled and normalized in float32: four roundings per copy.
inline constexpr double duplicate_row_tolerance = 8 * float32_unit_roundoff;
// In a float32 dot product, besides its lane's additions, a term is rounded in its two factors,
// their product and the four levels of the sum of the lanes. Each adds at most 2^-24 (x_k^2 +
// y_k^2) / 2 to the error, and the factor of 2 that the bound leaves out covers higher-order terms.
inline constexpr int fixed_rounding_count = 7;

// The scikit-learn estimator

// Replaces a prior of 0 as a row weight: the class keeps its mean but adds nothing to the scatter.
inline constexpr double negligible_prior = 1e-30;
// The largest term of the whitened center, in within-class standard deviations, for which xbar_
// and intercept_ are float32: their rounding error is then 2^10 * 2^-24, or 6e-5 deviations.
inline constexpr double max_float32_whitened_offset = 0x1p10;
// The same for uncentered scores, which grow as its square: their error is 2^36 * 2^-53, or 8e-6.
inline constexpr double max_uncentered_whitened_offset = 0x1p18;
// The largest `tol` that requires the factored scatter. Above it, the cutoff tol^2 on eigenvalues
// exceeds 1e-10, and the explicit scatter resolves every direction that is kept.
inline constexpr double max_factored_whitening_tolerance = 1e-5;

// Column diagnostics

// The smallest standard deviation whose square fits in double, and whose reciprocal fits in T.
template <class T>
inline constexpr double min_standard_deviation = sizeof(T) == sizeof(float) ? 1e-36 : 1e-130;
// Leaves a factor of 1e18 below double's overflow for the products of a total sum of squares.
inline constexpr double max_total_sum_of_squares = 1e290;
// A column below `min_standard_deviation` is near-constant, and not just in small units, if another
// column exceeds that limit by this factor, so that it is below float32's precision beside it.
inline constexpr double near_constant_norm_ratio = 1e9;
// A column has outliers if its norm exceeds its robust estimate by 1 / cross_product_tolerance,
// because its inliers are then lost in a sum of squares.
inline constexpr double outlier_norm_ratio = 1e6;
// At this ratio the inliers are within two digits of `cancellation_tolerance`.
inline constexpr double extreme_outlier_norm_ratio = 1e11;
// Terms within this ratio tie when a direction's sign is chosen. Symmetric data tie exactly, and
// the margin exceeds the error of a float32 fit.
inline constexpr double sign_tie_ratio = 0.999;

// LDA

// The square of dlib's relative floor of 1e-5 on singular values.
inline constexpr double whitening_eigenvalue_floor = 1e-10;
// A direction's floor ignores directions with over 1,000 times its standard deviation, which would
// raise the floor above 1% of that deviation.
inline constexpr double max_floor_variance_ratio = 1e6;
// The factor by which a reduced problem's error bounds overestimate the actual rounding error.
inline constexpr double floor_error_bound_margin = 20;
// A direction with this multiple of the estimated trace would triple the shrinkage target. The
// margin over 1 covers the difference between the median and the mean of comparable columns.
inline constexpr double dominance_margin = 2;
// The probability that any column passes the test for class separation by chance.
inline constexpr double class_separation_significance = 0.01;
// The spectral gap that makes directions dominant: a factor of 16 in standard deviation.
inline constexpr double min_dominant_gap_ratio = 256;
// 100 times the error of a float32 Gram matrix, which is about 1e-8 of the scatter's norm.
inline constexpr double gram_float32_tolerance = 1e-6;
// 1,000 times the error of a float32 product, which is about 1e-7 of the summed squares.
inline constexpr double krylov_float32_tolerance = 1e-4;
// The smallest significant eigenvalue of a Krylov block's Gram matrix, relative to its trace:
// about 50 times double's epsilon.
inline constexpr double krylov_rank_tolerance = 1e-14;
// Eigenvalues of that matrix within this ratio of the largest are locked. After one product, their
// components outside the block are below sqrt(krylov_rank_tolerance / ratio) = 1e-3.
inline constexpr double krylov_locking_ratio = 1e-8;
// The squared norm that a unit vector must keep after orthogonalization to extend the basis:
// sqrt(epsilon), so that half of its digits survive the next Cholesky QR.
inline constexpr double krylov_breakdown_tolerance = 1e-8;
// The factor by which a restart's probes must exceed a column's arithmetic error bound, to cover
// the rounding that deflation adds.
inline constexpr double krylov_restart_margin = 30;
// Cholesky QR errs by epsilon times its growth factor. Up to these factors, that is below the
// rounding error of the operator's products in float32 and in float64.
inline constexpr double max_float32_cholesky_qr_growth = 1e11;
inline constexpr double max_float64_cholesky_qr_growth = 1e6;
// The relative accuracy with which a factor of an explicit scatter matrix preserves exact linear
// dependencies among the columns.
inline constexpr double scatter_factor_tolerance = 1e-10;
// In the LDA transform Z x - M, if the terms of Z x exceed the standard deviation of the result by
// this ratio, the result has only 12 significant bits in float32.
inline constexpr double max_offset_term_ratio = 0x1p12;
// A result this many times smaller than the largest entry of M has lost 8 of float32's 24 bits.
inline constexpr float max_offset_cancellation = 0x1p8F;

}  // namespace fisherkit
