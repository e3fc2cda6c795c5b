#include "lda/transform.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <stdexcept>
#include <vector>

#include "linalg/blas.h"
#include "linalg/parallel_rows.h"
#include "linalg/tolerances.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// A reference to the matrix, if GEMM can read it without conversion.
template <class T>
std::optional<InputMatrixRef<T>> try_reference_matrix(const MatrixView& view) {
    constexpr Index size = sizeof(T);
    const T* data = view.buffer.get_if<T>();
    const auto is_valid_stride = [](Index stride, Index count) {
        return stride % size == 0 && stride >= count * size;
    };
    if (data != nullptr && view.col_stride == size && is_valid_stride(view.row_stride, view.cols)) {
        return InputMatrixRef<T>(data, view.rows, view.cols, view.row_stride / size, true);
    }
    if (data != nullptr && view.row_stride == size && is_valid_stride(view.col_stride, view.rows)) {
        return InputMatrixRef<T>(data, view.rows, view.cols, view.col_stride / size, false);
    }
    return std::nullopt;
}

template <class T>
InputMatrixRef<T> read_rows(const MatrixView& view, Range rows, RowMajorMatrix<T>& scratch) {
    if (const auto reference = try_reference_matrix<T>(view)) return reference->slice_rows(rows);
    scratch.resize(rows.size, view.cols);
    copy_rows(view, rows, scratch.data(), view.cols);
    return scratch;
}

struct ResultCheck {
    bool all_finite;    // a NaN or infinity in a row propagates to all of its results
    Index small_count;  // of results below `min_magnitude`
};

template <class T, class Out>
FISHERKIT_KERNEL ResultCheck subtract_offsets(const T* products, Index size,
                                              std::span<const T> offsets, Out min_magnitude,
                                              Out* out) {
    int has_non_finite = 0;
    Index small_count = 0;
    for (Index first = 0; first < size; first += std::ssize(offsets)) {
        const Index count = std::min(std::ssize(offsets), size - first);
        int block_small_count = 0;
#pragma omp simd reduction(| : has_non_finite) reduction(+ : block_small_count)
        for (Index j = 0; j < count; ++j) {
            const auto result = static_cast<Out>(products[first + j] - offsets[j]);
            out[first + j] = result;
            has_non_finite |= !(std::abs(result) <= std::numeric_limits<Out>::max());
            if constexpr (std::is_same_v<T, float>) {
                block_small_count += std::abs(result) < min_magnitude;
            }
        }
        small_count += block_small_count;
    }
    return {has_non_finite == 0, small_count};
}

}  // namespace

MatrixView slice_rows(const MatrixView& matrix, Range rows) {
    return {matrix.buffer.offset_by(rows.first * matrix.row_stride), rows.size, matrix.cols,
            matrix.row_stride, matrix.col_stride};
}

bool has_large_offset(const LdaSolution& solution, const PresentClasses& classes) {
    // Along each direction the within-class scatter is 1.
    const double within_variance = 1 / classes.weights.sum();
    for (Index i = 0; i < solution.directions.rows(); ++i) {
        const double variance = within_variance + solution.between_class_eigenvalues[i] /
                                                      static_cast<double>(classes.count());
        const double term_norm = solution.directions.row(i).cwiseProduct(solution.center).norm();
        if (term_norm > max_offset_term_ratio * std::sqrt(variance)) return true;
    }
    return false;
}

template <class T>
Vector write_transform(const LdaSolution& solution, Index row_count, T* z) {
    const Matrix& directions = solution.directions;
    Eigen::Map<RowMajorMatrix<T>> rounded(z, row_count, directions.cols());
    rounded.bottomRows(row_count - directions.rows()).setZero();
    Vector m = Vector::Zero(row_count);
    parallel_for_rows(directions.rows(), 2 * directions.cols(), [&](Index i) {
        rounded.row(i) = directions.row(i).cast<T>();
        // With a large offset, rounding Z would shift the projection of every inlier row.
        const double rounding_correction =
            (rounded.row(i).template cast<double>() - directions.row(i))
                .dot(solution.robust_center);
        m[i] = directions.row(i).dot(solution.center) + rounding_correction;
        const double max_magnitude = directions.row(i).cwiseAbs().maxCoeff();
        if (!std::isfinite(static_cast<T>(m[i])) ||
            (max_magnitude > 0 && max_magnitude < std::numeric_limits<T>::min())) {
            throw std::invalid_argument(
                "the values in X are too large or too small for Z and M to be stored in the dtype "
                "of X: rescale X");
        }
    });
    return m;
}

template <class T, class Out>
void apply_transform(const MatrixView& rows, const MatrixView& z, const VectorView& m, Out* out) {
    constexpr bool use_float32 = std::is_same_v<T, float>;
    if constexpr (use_float32) {
        if (!m.buffer.is_float32_representable()) return apply_transform<double>(rows, z, m, out);
    }
    const Index dims = z.rows;
    RowMajorMatrix<T> z_scratch;
    const InputMatrixRef<T> weights = read_rows<T>(z, {0, dims}, z_scratch).transpose();
    // M is repeated, so that even a short one fills the vector registers.
    const Index repeat_count = std::clamp<Index>(rows.rows, 1, 1 + 256 / (dims + 1));
    Buffer<T> offsets(repeat_count * dims);
    copy_rows(MatrixView{m.buffer, repeat_count, dims, 0, m.stride}, Range{0, repeat_count},
              offsets.data(), dims);
    Out min_magnitude = 0;
    if constexpr (use_float32) {
        const Eigen::Map<const Eigen::ArrayXf> offset(offsets.data(), dims);
        if (dims > 0) min_magnitude = offset.abs().maxCoeff() / max_offset_cancellation;
    }

    constexpr Index reading_cost = 16;  // in multiplications per element
    const int thread_count = choose_thread_count(
        estimate_gemm_time<T>(count_operations(rows.rows, rows.cols, dims + reading_cost)));
    // GEMM repacks Z for every block, so blocks are large. Converted blocks must also fit in the
    // cache.
    const Index max_block_rows =
        try_reference_matrix<T>(rows)
            ? 2048
            : std::clamp<Index>((1 << 20) / std::max<Index>(rows.cols, 1), 64, 1024);
    const Index block_count = ceil_div(rows.rows, max_block_rows * thread_count) * thread_count;
    std::vector<RowMajorMatrix<T>> scratch(2 * static_cast<std::size_t>(thread_count));
    parallel_for(std::min(block_count, rows.rows), thread_count, [&](Index task, int worker) {
        const Range block = Range::get_partition(rows.rows, std::min(block_count, rows.rows), task);
        Out* target = out + block.first * dims;
        T* products = nullptr;
        if constexpr (std::is_same_v<T, Out>) {
            products = target;
        } else {
            scratch[thread_count + worker].resize(block.size, dims);
            products = scratch[thread_count + worker].data();
        }
        gemm<T>(Eigen::Map<RowMajorMatrix<T>>(products, block.size, dims),
                read_rows<T>(rows, block, scratch[worker]), weights);
        const ResultCheck check = dispatch_simd<subtract_offsets<T, Out>>(
            products, block.size * dims, std::span<const T>(offsets), min_magnitude, target);
        if (!check.all_finite) throw NonFiniteError();
        if constexpr (use_float32) {
            if (2 * check.small_count > block.size * dims) {
                apply_transform<double>(slice_rows(rows, block), z, m, target);
            }
        }
    });
}

template Vector write_transform(const LdaSolution&, Index, float*);
template Vector write_transform(const LdaSolution&, Index, double*);
template void apply_transform<float>(const MatrixView&, const MatrixView&, const VectorView&,
                                     float*);
template void apply_transform<double>(const MatrixView&, const MatrixView&, const VectorView&,
                                      float*);
template void apply_transform<double>(const MatrixView&, const MatrixView&, const VectorView&,
                                      double*);

}  // namespace fisherkit
