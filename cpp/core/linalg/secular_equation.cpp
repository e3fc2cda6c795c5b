// The eigenvalues are the roots of f(x) = 1 + sum_j z_j^2 / (d_j - x): one above the largest pole,
// and one between each pair of poles. As in Gu and Eisenstat (1995), z is then recomputed from the
// roots, which makes the eigenvectors z_j / (d_j - x) numerically orthogonal.
#include "linalg/secular_equation.h"

#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "linalg/tolerances.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

struct SecularTerms {
    double value;
    double derivative;
};

// The terms of f for a range of poles, at x = origin + offset.
FISHERKIT_KERNEL SecularTerms sum_secular_terms(const double* poles, const double* z, Range range,
                                                double origin, double offset) {
    const Index end = range.end();
    double value = 0;
    double derivative = 0;
#pragma omp simd reduction(+ : value, derivative)
    for (Index j = range.first; j < end; ++j) {
        const double ratio = z[j] / ((poles[j] - origin) - offset);
        value += z[j] * ratio;
        derivative += ratio * ratio;
    }
    return {value, derivative};
}

// The product of (root_i - pole) / (d_i - pole) over a range of i.
FISHERKIT_KERNEL double multiply_root_ratios(const double* poles, const double* origins,
                                             const double* offsets, Range range, double pole) {
    const Index end = range.end();
    double product = 1;
#pragma omp simd reduction(* : product)
    for (Index i = range.first; i < end; ++i)
        product *= ((origins[i] - pole) + offsets[i]) / (poles[i] - pole);
    return product;
}

FISHERKIT_KERNEL void write_secular_vector(const double* poles, const double* z, Index size,
                                           double origin, double offset, double* vector) {
    double squared_norm = 0;
#pragma omp simd reduction(+ : squared_norm)
    for (Index j = 0; j < size; ++j) {
        vector[j] = z[j] / ((poles[j] - origin) - offset);
        squared_norm += vector[j] * vector[j];
    }
    const double scale = 1 / std::sqrt(squared_norm);
#pragma omp simd
    for (Index j = 0; j < size; ++j) vector[j] *= scale;
}

// Li's "middle way" (1993). Approximates f by c - s0 / x + s1 / (gap - x), with the nearest pole at
// 0, such that the value and the derivative from each side match at `offset`. Returns the root of
// that approximation. `gap` is 0 for the largest root, which has poles on one side only.
double interpolate_secular_root(double value, double near_derivative, double far_derivative,
                                double offset, double gap) {
    const double s0 = offset * offset * near_derivative;
    const double s1 = (gap - offset) * (gap - offset) * far_derivative;
    const double c = value + offset * near_derivative - (gap - offset) * far_derivative;
    if (gap == 0) return s0 / c;
    const double b = c * gap + s0 + s1;
    const double difference = c * gap - s0 + s1;
    const double root = std::sqrt(difference * difference + 4 * s0 * s1);
    return b > 0 ? 2 * s0 * gap / (b + root) : (b - root) / (2 * c);
}

}  // namespace

SecularEquation::SecularEquation(std::vector<double> d, std::vector<double> z)
    : poles_(std::move(d)), z_(std::move(z)), origins_(z_.size()), offsets_(z_.size()) {
    constexpr Index roots_per_task = 16;
    const Index size = std::ssize(z_);
    const double pass_time = estimate_scan_time(count_operations(size, size));
    parallel_for_blocks(std::ssize(poles_), roots_per_task, choose_thread_count(6 * pass_time),
                        [&](Range roots, int) {
                            for (Index i = roots.first; i < roots.end(); ++i) find_root(i);
                        });
    parallel_for_blocks(
        std::ssize(poles_), roots_per_task, choose_thread_count(pass_time), [&](Range range, int) {
            for (Index j = range.first; j < range.end(); ++j) {
                double square = (origins_[j] - poles_[j]) + offsets_[j];
                for (const Range roots : {Range{0, j}, Range{j + 1, size - j - 1}}) {
                    square *= dispatch_simd<multiply_root_ratios>(
                        poles_.data(), origins_.data(), offsets_.data(), roots, poles_[j]);
                }
                z_[j] = std::copysign(std::sqrt(square), z_[j]);
            }
        });
}

void SecularEquation::write_eigenvector(Index index, double* vector) const {
    dispatch_simd<write_secular_vector>(poles_.data(), z_.data(), std::ssize(z_), origins_[index],
                                        offsets_[index], vector);
}

// Rational interpolation, safeguarded by bisection. f increases between its poles.
void SecularEquation::find_root(Index index) {
    constexpr int max_iteration_count = 1000;  // about five is typical
    double origin = poles_[index];
    double gap = index > 0 ? poles_[index - 1] - origin : 0;
    double offset = index > 0 ? gap / 2 : std::inner_product(z_.begin(), z_.end(), z_.begin(), 0.0);
    double lower_bound = 0;
    double upper_bound = 2 * offset;
    for (int iteration = 0; iteration < max_iteration_count; ++iteration) {
        const auto sum_terms = [&](Range range) {
            return dispatch_simd<sum_secular_terms>(poles_.data(), z_.data(), range, origin,
                                                    offset);
        };
        const SecularTerms above = sum_terms({0, index});
        const SecularTerms below = sum_terms({index, std::ssize(z_) - index});
        const double value = 1 + above.value + below.value;
        if (iteration == 0 && index > 0 && value < 0) {  // the root is nearer to the upper pole
            origin = poles_[index - 1];
            gap = -gap;
            offset = -offset;
            upper_bound = 0;
        }
        (value < 0 ? lower_bound : upper_bound) = offset;
        if (std::abs(value) <= secular_tolerance * (1 + above.value - below.value) ||
            upper_bound - lower_bound <= secular_tolerance * std::abs(offset)) {
            origins_[index] = origin;
            offsets_[index] = offset;
            return;
        }
        const auto [nearer, farther] =
            offset > 0 ? std::pair(below, above) : std::pair(above, below);
        offset =
            interpolate_secular_root(value, nearer.derivative, farther.derivative, offset, gap);
        const bool is_bracketed = offset > lower_bound && offset < upper_bound;  // false for NaN
        if (!is_bracketed) offset = (lower_bound + upper_bound) / 2;
    }
    throw ConvergenceError();
}

}  // namespace fisherkit
