// The tridiagonal eigenproblem by Cuppen's divide and conquer (1981). Removing an off-diagonal
// element splits the matrix into two, and restoring it is a rank-one update of their eigenvalues.
#include "linalg/tridiagonal.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>
#include <vector>

#include "linalg/blas.h"
#include "linalg/secular_equation.h"
#include "linalg/tolerances.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Up to this size QR iteration is faster than divide and conquer.
constexpr Index max_qr_iteration_size = 32;

std::vector<Index> find_largest_indices(const double* values, Index size, Index count) {
    std::vector<Index> order(size);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::less{}, [&](Index i) { return std::pair(-values[i], i); });
    order.resize(count);
    return order;
}

// One implicit QR step with Wilkinson's shift, on the unreduced block from `first` to `last`.
FISHERKIT_KERNEL void run_qr_step(double* d, double* e, Index first, Index last,
                                  OutputMatrixRef<double> vectors) {
    const double half_gap = (d[last - 1] - d[last]) / 2;
    const double square = e[last - 1] * e[last - 1];
    const double radius = std::copysign(std::sqrt(half_gap * half_gap + square), half_gap);
    double head = d[first] - (d[last] - square / (half_gap + radius));
    double bulge = e[first];
    for (Index k = first; k < last; ++k) {
        const double norm = std::sqrt(head * head + bulge * bulge);
        const double c = norm > 0 ? head / norm : 1;
        const double s = norm > 0 ? bulge / norm : 0;
        if (k > first) e[k - 1] = norm;
        const double left = c * d[k] + s * e[k];
        const double right = c * e[k] + s * d[k + 1];
        d[k + 1] = c * (c * d[k + 1] - s * e[k]) - s * (c * e[k] - s * d[k]);
        d[k] = c * left + s * right;
        head = e[k] = c * right - s * left;
        if (k + 1 < last) {
            bulge = s * e[k + 1];
            e[k + 1] *= c;
        }
        double* upper_row = vectors.row(k);
        double* lower_row = vectors.row(k + 1);
#pragma omp simd
        for (Index j = 0; j < vectors.cols; ++j) {
            const double upper = upper_row[j];
            upper_row[j] = c * upper + s * lower_row[j];
            lower_row[j] = c * lower_row[j] - s * upper;
        }
    }
}

// Overwrites the diagonal `d` and the off-diagonal `e`.
Eigenpairs solve_by_qr_iteration(double* d, double* e, Index size, Index count) {
    Matrix vectors = Matrix::Identity(size, size);
    const auto is_negligible = [&](Index k) {
        const double scale = (std::abs(d[k]) + std::abs(d[k + 1])) / 8;
        return std::abs(e[k]) <= deflation_tolerance * scale + min_tridiagonal_element;
    };
    Index remaining_steps = 30 * size;  // about two for each eigenvalue is typical
    for (Index last = size - 1; last > 0;) {
        Index first = last;
        while (first > 0 && !is_negligible(first - 1)) --first;
        if (first > 0) e[first - 1] = 0;
        if (first == last) {
            --last;
            continue;
        }
        if (--remaining_steps < 0) throw ConvergenceError();
        dispatch_simd<run_qr_step>(d, e, first, last,
                                   OutputMatrixRef<double>::from_matrix(vectors));
    }
    const std::vector<Index> order = find_largest_indices(d, size, count);
    Eigenpairs pairs{Vector(count), Matrix(count, size)};
    for (Index i = 0; i < count; ++i) {
        pairs.values[i] = d[order[i]];
        std::copy_n(&vectors(order[i], 0), size, &pairs.vectors(i, 0));
    }
    return pairs;
}

// The eigenproblem of diag(values) + z z'. Deflation leaves out of the secular equation each
// coordinate whose z is negligible, or becomes so by a rotation with a nearly equal value.
class RankOneUpdate {
  public:
    RankOneUpdate(std::vector<double> values, std::vector<double> z)
        : values_(std::move(values)), root_indices_(z.size(), -1), equation_(deflate(z)) {
        for (Index root = 0; root < std::ssize(nondeflated_); ++root) {
            values_[nondeflated_[root]] = equation_.get_eigenvalue(root);
            root_indices_[nondeflated_[root]] = root;
        }
    }

    // Unordered.
    [[nodiscard]] const std::vector<double>& get_eigenvalues() const { return values_; }

    // `vector` and `scratch` have one element for each eigenvalue.
    void write_eigenvector(Index index, double* vector, double* scratch) const {
        std::fill_n(vector, values_.size(), 0);
        vector[index] = 1;
        if (root_indices_[index] >= 0) {
            equation_.write_eigenvector(root_indices_[index], scratch);
            for (Index j = 0; j < std::ssize(nondeflated_); ++j)
                vector[nondeflated_[j]] = scratch[j];
        }
        for (Index i = std::ssize(rotations_) - 1; i >= 0; --i) {
            const auto [deflated, kept, c, s] = rotations_[i];
            const double coordinate = vector[deflated];
            vector[deflated] = c * coordinate + s * vector[kept];
            vector[kept] = c * vector[kept] - s * coordinate;
        }
    }

  private:
    struct GivensRotation {
        Index deflated;
        Index kept;
        double cosine;
        double sine;
    };

    SecularEquation deflate(std::vector<double>& z) {
        const Index size = std::ssize(z);
        const std::vector<Index> order = find_largest_indices(values_.data(), size, size);
        const double squared_norm = std::inner_product(z.begin(), z.end(), z.begin(), 0.0);
        const double scale =
            std::max({values_[order.front()], -values_[order.back()], squared_norm});
        const double tolerance = deflation_tolerance * scale + min_tridiagonal_element;
        for (const Index j : order) {
            if (z[j] * z[j] * squared_norm <= tolerance * tolerance) continue;
            if (!nondeflated_.empty() && try_rotation(nondeflated_.back(), j, z, tolerance))
                nondeflated_.pop_back();
            nondeflated_.push_back(j);
        }
        std::vector<double> poles;
        std::vector<double> nondeflated_z;
        for (const Index j : nondeflated_) {
            poles.push_back(values_[j]);
            nondeflated_z.push_back(z[j]);
        }
        return {std::move(poles), std::move(nondeflated_z)};
    }

    // Rotates z[deflated] into z[kept], unless that creates a significant off-diagonal element.
    bool try_rotation(Index deflated, Index kept, std::vector<double>& z, double tolerance) {
        const double norm = std::sqrt(z[deflated] * z[deflated] + z[kept] * z[kept]);
        const double c = z[kept] / norm;
        const double s = z[deflated] / norm;
        const double gap = values_[deflated] - values_[kept];
        if (std::abs(c * s * gap) > tolerance) return false;
        values_[deflated] -= s * s * gap;
        values_[kept] += s * s * gap;
        z[kept] = norm;
        rotations_.push_back({deflated, kept, c, s});
        return true;
    }

    std::vector<double> values_;
    std::vector<Index> root_indices_;  // -1 for a deflated coordinate
    std::vector<Index> nondeflated_;   // by decreasing value
    std::vector<GivensRotation> rotations_;
    SecularEquation equation_;  // last, because `deflate` uses the other members
};

// Returns the `count` leading eigenpairs of two adjacent blocks and the element that couples them.
Eigenpairs merge_eigenproblems(const Eigenpairs& upper, const Eigenpairs& lower, double coupling,
                               Index count) {
    const Index split = upper.values.size();
    const Index size = split + lower.values.size();
    const double z_scale = std::sqrt(std::abs(coupling));
    std::vector<double> values(size);
    std::vector<double> z(size);
    for (Index i = 0; i < size; ++i) {
        values[i] = i < split ? upper.values[i] : lower.values[i - split];
        z[i] = i < split ? z_scale * upper.vectors(i, split - 1)
                         : std::copysign(z_scale, coupling) * lower.vectors(i - split, 0);
    }
    const RankOneUpdate update(std::move(values), std::move(z));
    const std::vector<Index> order =
        find_largest_indices(update.get_eigenvalues().data(), size, count);

    constexpr Index max_block_rows = 256;  // enough to amortize packing the blocks' eigenvectors
    const int thread_count =
        choose_thread_count(estimate_gemm_time<double>(count_operations(count, size, size / 2)));
    const Index block_count = thread_count * ceil_div(count, thread_count * max_block_rows);
    Eigenpairs merged{Vector(count), allocate_matrix(count, size)};
    parallel_for(block_count, thread_count, [&](Index block, int) {
        const Range rows = Range::get_partition(count, block_count, block);
        Matrix coefficients(rows.size, size);
        Buffer<double> scratch(size);
        for (Index i = rows.first; i < rows.end(); ++i) {
            merged.values[i] = update.get_eigenvalues()[order[i]];
            update.write_eigenvector(order[i], &coefficients(i - rows.first, 0), scratch.data());
        }
        gemm<double>(merged.vectors.block(rows.first, 0, rows.size, split),
                     coefficients.leftCols(split), upper.vectors);
        gemm<double>(merged.vectors.block(rows.first, split, rows.size, size - split),
                     coefficients.rightCols(size - split), lower.vectors);
    });
    return merged;
}

// Merges the solutions of a power of two of consecutive blocks, level by level. `off_diagonal`
// starts at the first block.
Eigenpairs merge_blocks(std::vector<Eigenpairs> blocks, const double* off_diagonal, Index count,
                        int thread_count) {
    while (blocks.size() > 1) {
        std::vector<Eigenpairs> merged(blocks.size() / 2);
        // The last two levels have large merges, each of which is parallel.
        parallel_for(std::ssize(merged), merged.size() > 2 ? thread_count : 1, [&](Index i, int) {
            Index split = 0;
            for (Index j = 0; j <= 2 * i; ++j) split += blocks[j].values.size();
            const Index size = blocks[2 * i].values.size() + blocks[2 * i + 1].values.size();
            merged[i] =
                merge_eigenproblems(blocks[2 * i], blocks[2 * i + 1], off_diagonal[split - 1],
                                    merged.size() == 1 ? std::min(count, size) : size);
        });
        blocks = std::move(merged);
    }
    return std::move(blocks.front());
}

Index round_up_to_power_of_two(Index value) {
    return static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(value)));
}

}  // namespace

Eigenpairs compute_tridiagonal_eigenpairs(Vector diagonal, Vector off_diagonal, Index count) {
    const Index size = diagonal.size();
    double* d = diagonal.data();
    double* e = off_diagonal.data();
    if (count == 0) return {Vector(), Matrix(0, size)};
    if (size <= max_qr_iteration_size) return solve_by_qr_iteration(d, e, size, count);

    const Index leaf_count = round_up_to_power_of_two(ceil_div(size, max_qr_iteration_size));
    const auto get_leaf = [&](Index leaf) {
        return Range::get_partition(diagonal.size(), leaf_count, leaf);
    };
    for (Index leaf = 1; leaf < leaf_count; ++leaf) {
        const Index split = get_leaf(leaf).first;
        d[split - 1] -= std::abs(e[split - 1]);
        d[split] -= std::abs(e[split - 1]);
    }
    // Each thread solves whole subtrees.
    const int thread_count =
        choose_thread_count(estimate_scan_time(count_operations(size, size, 20)));
    const Index subtree_count = std::min(round_up_to_power_of_two(thread_count), leaf_count);
    const Index subtree_leaf_count = leaf_count / subtree_count;
    std::vector<Eigenpairs> subtrees(subtree_count);
    parallel_for(subtree_count, thread_count, [&](Index subtree, int) {
        std::vector<Eigenpairs> leaves(subtree_leaf_count);
        for (Index i = 0; i < subtree_leaf_count; ++i) {
            const Range leaf = get_leaf(subtree * subtree_leaf_count + i);
            leaves[i] = solve_by_qr_iteration(d + leaf.first, e + leaf.first, leaf.size, leaf.size);
        }
        subtrees[subtree] =
            merge_blocks(std::move(leaves), e + get_leaf(subtree * subtree_leaf_count).first,
                         subtree_count == 1 ? count : size, 1);
    });
    return merge_blocks(std::move(subtrees), e, count, thread_count);
}

}  // namespace fisherkit
