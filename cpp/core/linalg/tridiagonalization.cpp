// Blocked Householder tridiagonalization: Dongarra, Hammarling and Sorensen (1989).
//
// Step k finds the reflector I - tau v v' for row k, and w = tau S v - (tau^2 / 2) (v' S v) v. The
// update S -= v w' + w v' is deferred until a panel of steps is complete, and is then one GEMM. The
// other half of the work is the product S v, which needs a parallel loop in every step.
#include "linalg/tridiagonalization.h"

#include <algorithm>
#include <array>
#include <bit>

#include "linalg/kernels/kernels.h"
#include "simd/dispatch.h"
#include "system/memory.h"
#include "system/thread_team.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Up to this size the triangle fits in the L2 cache, where the unblocked kernel is faster.
constexpr Index max_unblocked_tridiagonalization_size = 256;
constexpr Index steps_per_panel = 24;
// The rows of S that share each load of v and of the product. It divides `steps_per_panel`.
constexpr int symv_group_rows = 4;

// SYMV: adds to `product` the part of S v from the rows [i, i + symv_group_rows) of the upper
// triangle, and from their transposes. The next call will start at row `next_i`.
template <class Isa>
FISHERKIT_KERNEL void add_symv_group(OutputMatrixRef<double> matrix, Index i, Index next_i,
                                     const double* v, double* product) {
    using Packet = simd::Vector<Isa, double>;
    constexpr Index lanes = simd::lane_count<Isa, double>;
    const Index end = std::min(i + symv_group_rows, matrix.rows);
    for (Index row = i; row < end; ++row) {
        product[row] += matrix.row(row)[row] * v[row];
        for (Index j = row + 1; j < end; ++j) {
            product[row] += matrix.row(row)[j] * v[j];
            product[j] += matrix.row(row)[j] * v[row];
        }
    }
    if (end == matrix.rows) return;

    std::array<Packet, symv_group_rows> weights;
    std::array<Packet, symv_group_rows> dots;
    simd::unroll<symv_group_rows>([&](int r) FISHERKIT_INLINED {
        Isa::broadcast(weights[r], v[i + r]);
        Isa::broadcast(dots[r], 0.0);
    });
    // The rows are too short for the hardware prefetcher to reach its full distance.
    constexpr Index prefetch_distance = 96;
    const Index wraparound = next_i + symv_group_rows <= matrix.rows
                                 ? (next_i - i) * matrix.stride + next_i - matrix.cols
                                 : 0;
    const auto process_columns = [&](Index j, Index count) FISHERKIT_INLINED {
        const Index ahead =
            j + prefetch_distance + (j + prefetch_distance < matrix.cols ? 0 : wraparound);
        Packet v_j;
        Packet sum;
        simd::load(v_j, v + j);  // `v` and `product` are padded
        simd::load(sum, product + j);
        simd::unroll<symv_group_rows>([&](int r) FISHERKIT_INLINED {
            prefetch_line(matrix.row(i + r) + ahead);
            Packet elements;
            Isa::load_partial(elements, matrix.row(i + r) + j, count);
            Isa::multiply_add(dots[r], elements, v_j);
            Isa::multiply_add(sum, elements, weights[r]);
        });
        simd::store(product + j, sum);
    };
    Index j = end;
    for (; j + lanes <= matrix.cols; j += lanes) process_columns(j, lanes);
    if (j < matrix.cols) process_columns(j, matrix.cols - j);
    simd::unroll<symv_group_rows>(
        [&](int r) FISHERKIT_INLINED { product[i + r] += simd::reduce_sum<double>(dots[r]); });
}

class BlockedTridiagonalizer {
  public:
    explicit BlockedTridiagonalizer(OutputMatrixRef<double> symmetric)
        : matrix_(symmetric),
          size_(symmetric.rows),
          stride_((ceil_div(size_, padding) + 1) * padding),
          workspace_((3 * steps_per_panel + 2 * choose_task_count(0)) * stride_) {
        std::ranges::fill(workspace_, 0);
    }

    // Runs the steps from `first`, and applies their updates to the trailing submatrix.
    void reduce_panel(ThreadTeam& team, Index first, double* tau) {
        const Index task_count = choose_task_count(first);
        for (Index k = first; k < first + steps_per_panel; ++k) {
            const Index length = size_ - k - 1;
            double* reflector = matrix_.row(k) + k + 1;
            kernels::factorize_qr({reflector, 1, length, length}, &tau[k]);
            double* v = get_v(k);
            std::fill(v + first, v + k + 1, 0);
            v[k + 1] = 1;
            std::copy_n(reflector + 1, length - 1, v + k + 2);
            team.run_tasks(task_count, [&](Index task) {
                visit_instruction_set([&]<class Isa> {
                    Isa::template run<compute_partial_sums<Isa>>(this, k, task, task_count);
                });
            });
            dispatch_simd<finish_step>(this, k, tau[k], task_count);
        }
        team.run_tasks(task_count, [&](Index task) {
            update_trailing_rows(first + steps_per_panel, task, task_count);
        });
    }

  private:
    static constexpr Index padding = cache_line_bytes / sizeof(double);

    // Independent of the thread count, because it determines the order of the sums. The leader adds
    // one vector for each task, which must be little work beside the task itself.
    [[nodiscard]] Index choose_task_count(Index first) const {
        constexpr Index min_rows_per_task = 80;
        const auto max_count = static_cast<std::size_t>((size_ - first) / min_rows_per_task);
        return std::min(static_cast<Index>(std::bit_floor(max_count)), ThreadTeam::max_task_count);
    }

    // The workspace holds the panel's V, W and V again, so that V'W + W'V is one product of two
    // overlapping blocks. Two partial sums for each task follow.
    double* get_workspace_row(Index index) { return &workspace_[index * stride_]; }
    double* get_v(Index k) { return get_workspace_row(k % steps_per_panel); }
    double* get_w(Index k) { return get_v(k) + steps_per_panel * stride_; }
    double* get_product(Index task) { return get_workspace_row(3 * steps_per_panel + 2 * task); }
    double* get_row_update(Index task) { return get_product(task) + stride_; }

    // Computes one task's terms of S v, and of the deferred update of row k + 1.
    template <class Isa>
    FISHERKIT_KERNEL static void compute_partial_sums(BlockedTridiagonalizer* self, Index k,
                                                      Index task, Index task_count) {
        const Index size = self->size_;
        const Index first = k - k % steps_per_panel;
        const double* v = self->get_v(k);
        double* product = self->get_product(task);
        double* row_update = self->get_row_update(task);
        std::fill(product + first, product + size, 0);
        std::fill(row_update + first, row_update + size, 0);
        const Index row_step = task_count * symv_group_rows;
        for (Index i = task * symv_group_rows; i < size; i += row_step) {
            if (i + symv_group_rows > k + 1)
                add_symv_group<Isa>(self->matrix_, i, i + row_step, v, product);
        }
        for (Index step = first + task; step < k; step += task_count) {
            const double* earlier_v = self->get_v(step);
            const double* earlier_w = self->get_w(step);
            double v_dot = 0;
            double w_dot = 0;
#pragma omp simd reduction(+ : v_dot, w_dot)
            for (Index j = first; j < size; ++j) {
                v_dot += earlier_v[j] * v[j];
                w_dot += earlier_w[j] * v[j];
            }
            const double v_head = earlier_v[k + 1];
            const double w_head = earlier_w[k + 1];
#pragma omp simd
            for (Index j = first; j < size; ++j) {
                product[j] -= w_dot * earlier_v[j] + v_dot * earlier_w[j];
                row_update[j] += w_head * earlier_v[j] + v_head * earlier_w[j];
            }
        }
    }

    // Computes w from the partial sums. Updates row k + 1, unless it starts the next panel.
    FISHERKIT_KERNEL static void finish_step(BlockedTridiagonalizer* self, Index k, double tau,
                                             Index task_count) {
        const Index size = self->size_;
        const double* v = self->get_v(k);
        double* w = self->get_w(k);
        std::fill(w, w + size, 0);
        for (Index task = 0; task < task_count; ++task) {
            const double* product = self->get_product(task);
#pragma omp simd
            for (Index j = k + 1; j < size; ++j) w[j] += tau * product[j];
        }
        double projection = 0;
#pragma omp simd reduction(+ : projection)
        for (Index j = k + 1; j < size; ++j) projection += w[j] * v[j];
        projection *= tau / 2;
#pragma omp simd
        for (Index j = k + 1; j < size; ++j) w[j] -= projection * v[j];
        std::copy(v + k, v + size, w + steps_per_panel * self->stride_ + k);
        if ((k + 1) % steps_per_panel == 0) return;

        double* row = self->matrix_.row(k + 1);
        const double w_head = w[k + 1];
#pragma omp simd
        for (Index j = k + 1; j < size; ++j) row[j] -= w[j] + w_head * v[j];
        for (Index task = 0; task < task_count; ++task) {
            const double* row_update = self->get_row_update(task);
#pragma omp simd
            for (Index j = k + 1; j < size; ++j) row[j] -= row_update[j];
        }
    }

    // SYR2K by strips of rows. They are assigned in snake order, which balances the tasks.
    void update_trailing_rows(Index first, Index task, Index task_count) {
        constexpr Index strip_rows = 48;
        const InputMatrixRef<double> left(get_v(0), 2 * steps_per_panel, size_, stride_, true);
        const InputMatrixRef<double> right(get_w(0), 2 * steps_per_panel, size_, stride_, true);
        for (Index strip = 0; strip < ceil_div(size_ - first, strip_rows); ++strip) {
            const Index position = strip % (2 * task_count);
            if (position != task && position != 2 * task_count - 1 - task) continue;
            const Index start = first + strip * strip_rows;
            const Range rows{start, std::min(strip_rows, size_ - start)};
            const Range cols{start, size_ - start};
            kernels::gemm(matrix_.block(rows, cols), left.slice_columns(rows).transpose(),
                          right.slice_columns(cols), AccumulateMode::Subtract);
        }
    }

    OutputMatrixRef<double> matrix_;
    Index size_;
    Index stride_;
    Buffer<double> workspace_;
};

}  // namespace

void reduce_to_tridiagonal(OutputMatrixRef<double> symmetric, double* tau) {
    const Index size = symmetric.rows;
    if (size <= max_unblocked_tridiagonalization_size) {
        kernels::tridiagonalize(symmetric, tau);
        return;
    }

    BlockedTridiagonalizer tridiagonalizer(symmetric);
    Index first = 0;
    // The thread count follows from the work of a few steps, because each step synchronizes.
    const int thread_count =
        choose_thread_count(estimate_scan_time(count_operations(size, size, 5)));
    ThreadTeam::run(thread_count, [&](ThreadTeam& team) {
        for (; size - first > max_unblocked_tridiagonalization_size; first += steps_per_panel)
            tridiagonalizer.reduce_panel(team, first, tau);
    });
    for (Index i = first; i < size; ++i) {
        for (Index j = first; j < i; ++j) symmetric.row(i)[j] = symmetric.row(j)[i];
    }
    const Range trailing{first, size - first};
    kernels::tridiagonalize(symmetric.block(trailing, trailing), tau + first);
}

}  // namespace fisherkit
