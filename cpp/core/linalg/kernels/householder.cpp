// Factorizations by Householder reflectors H = I - tau v v', where v[0] = 1 is not stored.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "linalg/kernels/kernels.h"
#include "simd/dispatch.h"
#include "system/memory.h"

namespace fisherkit::kernels {
namespace {

template <class Isa>
class Householder {
  public:
    FISHERKIT_KERNEL static void factorize_qr(OutputMatrixRef<double> columns, double* tau) {
        for (Index k = 0; k < std::min(columns.rows, columns.cols); ++k) {
            double* reflector = columns.row(k) + k;
            const Index length = columns.cols - k;
            tau[k] = make_reflector(reflector, length);
            for (Index i = k + 1; i < columns.rows && tau[k] != 0; ++i) {
                double* column = columns.row(i) + k;
                const double coefficient =
                    tau[k] * (column[0] + compute_dot(reflector + 1, column + 1, length - 1));
                column[0] -= coefficient;
                add_scaled(column + 1, -coefficient, reflector + 1, length - 1);
            }
        }
    }

    // Step k computes w = tau S v - (tau^2 / 2) (v' S v) v, and then S -= v w' + w v'. The cache
    // limits its speed, so each update is deferred and fused with the product of the next step,
    // which reads S once per step where Eigen reads it twice.
    static void tridiagonalize(OutputMatrixRef<double> symmetric, double* tau) {
        // An odd number of vectors per row keeps rows aligned, and out of each other's cache sets.
        const Index stride = (ceil_div(symmetric.rows, lanes) | 1) * lanes;
        Buffer<double> workspace((stride + 4) * stride);
        std::ranges::fill(workspace, 0);
        const OutputMatrixRef<double> trailing{workspace.data(), stride, stride, stride};
        for (Index i = 0; i < symmetric.rows; ++i) {
            std::copy_n(symmetric.row(i), symmetric.cols, trailing.row(i));
        }
        const RankTwoUpdate pending{trailing.row(stride), trailing.row(stride + 1)};
        const RankTwoUpdate next{trailing.row(stride + 2), trailing.row(stride + 3)};
        Isa::template run<reduce_to_tridiagonal>(symmetric, tau, trailing, pending, next);
    }

  private:
    using Vector = simd::Vector<Isa, double>;
    static constexpr Index lanes = simd::lane_count<Isa, double>;
    static constexpr int group_rows = std::min<int>(4, lanes);

    struct RankTwoUpdate {
        double* v;
        double* w;
    };

    FISHERKIT_KERNEL static double compute_dot(const double* a, const double* b, Index length) {
        constexpr int sum_count = 4;
        std::array<Vector, sum_count> sums;
        simd::unroll<sum_count>([&](int s) FISHERKIT_INLINED { Isa::broadcast(sums[s], 0.0); });
        const auto accumulate = [&](Vector& sum, Index first, Index count) FISHERKIT_INLINED {
            Vector left;
            Vector right;
            Isa::load_partial(left, a + first, count);
            Isa::load_partial(right, b + first, count);
            Isa::multiply_add(sum, left, right);
        };
        Index i = 0;
        for (; i + sum_count * lanes <= length; i += sum_count * lanes) {
            simd::unroll<sum_count>(
                [&](int s) FISHERKIT_INLINED { accumulate(sums[s], i + s * lanes, lanes); });
        }
        for (; i < length; i += lanes) accumulate(sums[0], i, std::min(lanes, length - i));
        sums[0] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
        return simd::reduce_sum<double>(sums[0]);
    }

    // AXPY: y += alpha x.
    FISHERKIT_KERNEL static void add_scaled(double* y, double alpha, const double* x,
                                            Index length) {
#pragma omp simd
        for (Index i = 0; i < length; ++i) y[i] += alpha * x[i];
    }

    // Finds H with H x = (beta, 0, ..., 0). Overwrites x with (beta, v[1], ...), and returns tau.
    FISHERKIT_KERNEL static double make_reflector(double* x, Index length) {
        const double tail_squared_norm = compute_dot(x + 1, x + 1, length - 1);
        if (tail_squared_norm <= std::numeric_limits<double>::min()) {
            std::fill_n(x + 1, length - 1, 0);
            return 0;
        }
        const double head = x[0];
        const double norm = std::sqrt(head * head + tail_squared_norm);
        const double beta = head >= 0 ? -norm : norm;  // so that head - beta does not cancel
#pragma omp simd
        for (Index i = 1; i < length; ++i) x[i] /= head - beta;
        x[0] = beta;
        return (beta - head) / beta;
    }

    // Applies `update` to `group_rows` rows of S from row i, and adds their part of S u to
    // `product`. A row starts at the vector that holds its diagonal element, so each element
    // after that vector also represents its transpose.
    FISHERKIT_KERNEL static void update_and_multiply(OutputMatrixRef<double> matrix, Index i,
                                                     RankTwoUpdate update, const double* u,
                                                     double* product) {
        std::array<Vector, group_rows> minus_v;
        std::array<Vector, group_rows> minus_w;
        std::array<Vector, group_rows> weights;
        std::array<Vector, group_rows> dots;
        simd::unroll<group_rows>([&](int r) FISHERKIT_INLINED {
            Isa::broadcast(minus_v[r], -update.v[i + r]);
            Isa::broadcast(minus_w[r], -update.w[i + r]);
            Isa::broadcast(weights[r], u[i + r]);
            Isa::broadcast(dots[r], 0.0);
        });
        const auto process_columns = [&](Index j, bool is_off_diagonal) FISHERKIT_INLINED {
            Vector v_j;
            Vector w_j;
            Vector u_j;
            Vector sum;
            simd::load(v_j, update.v + j);
            simd::load(w_j, update.w + j);
            simd::load(u_j, u + j);
            simd::load(sum, product + j);
            simd::unroll<group_rows>([&](int r) FISHERKIT_INLINED {
                Vector elements;
                simd::load(elements, matrix.row(i + r) + j);
                Isa::multiply_add(elements, minus_w[r], v_j);
                Isa::multiply_add(elements, minus_v[r], w_j);
                simd::store(matrix.row(i + r) + j, elements);
                Isa::multiply_add(dots[r], elements, u_j);
                Isa::multiply_add(sum, elements, weights[r]);
            });
            if (is_off_diagonal) simd::store(product + j, sum);
        };
        const Index start = i / lanes * lanes;
        process_columns(start, false);
        for (Index j = start + lanes; j < matrix.cols; j += lanes) process_columns(j, true);
        simd::unroll<group_rows>(
            [&](int r) FISHERKIT_INLINED { product[i + r] += simd::reduce_sum<double>(dots[r]); });
    }

    FISHERKIT_KERNEL static void reduce_to_tridiagonal(OutputMatrixRef<double> symmetric,
                                                       double* tau,
                                                       OutputMatrixRef<double> trailing,
                                                       RankTwoUpdate pending, RankTwoUpdate next) {
        const Index size = symmetric.rows;
        for (Index k = 0; k < size; ++k) {
            double* row = symmetric.row(k);
            const double v_k = pending.v[k];
            const double w_k = pending.w[k];
#pragma omp simd
            for (Index j = k; j < size; ++j) {
                row[j] = trailing.row(k)[j] - v_k * pending.w[j] - w_k * pending.v[j];
            }
            const Index first = k + 1;
            const Index length = size - first;
            if (length == 0) break;
            tau[k] = make_reflector(row + first, length);
            std::fill_n(next.v, first, 0);
            next.v[first] = 1;
            std::copy_n(row + first + 1, length - 1, next.v + first + 1);

            std::fill_n(next.w, trailing.cols, 0);
            const Index first_group = first / group_rows;
            const Index last_group = (size - 1) / group_rows;
            for (Index group = first_group; group <= last_group; ++group) {
                // The direction alternates, so that each pass starts with rows that are cached.
                const Index i =
                    group_rows * (k % 2 == 0 ? group : first_group + last_group - group);
                update_and_multiply(trailing, i, pending, next.v, next.w);
            }
            std::fill_n(next.w, first, 0);
            const double tau_k = tau[k];
#pragma omp simd
            for (Index j = first; j < size; ++j) next.w[j] *= tau_k;
            const double projection = compute_dot(next.w + first, next.v + first, length);
            add_scaled(next.w + first, -tau_k / 2 * projection, next.v + first, length);
            std::swap(pending, next);
        }
    }
};

}  // namespace

void factorize_qr(OutputMatrixRef<double> columns, double* tau) {
    visit_instruction_set(
        [&]<class Isa> { Isa::template run<Householder<Isa>::factorize_qr>(columns, tau); });
}

void tridiagonalize(OutputMatrixRef<double> symmetric, double* tau) {
    visit_instruction_set([&]<class Isa> { Householder<Isa>::tridiagonalize(symmetric, tau); });
}

}  // namespace fisherkit::kernels
