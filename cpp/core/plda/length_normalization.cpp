#include "plda/length_normalization.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// A block is copied to the output, and scaled there while it is in the L2 cache.
constexpr Index normalization_block_bytes = Index{1} << 17;

// Returns false and leaves the row unchanged if its sum of squares is NaN, overflows, or is small
// enough for underflow to affect it.
template <class T>
FISHERKIT_KERNEL bool try_normalize_row(T* row, Index size) {
    constexpr double min_sum_of_squares =
        std::numeric_limits<double>::min() / std::numeric_limits<double>::epsilon();
    double sum_of_squares = 0;
#pragma omp simd reduction(+ : sum_of_squares)
    for (Index k = 0; k < size; ++k) sum_of_squares += static_cast<double>(row[k]) * row[k];
    if (!std::isfinite(sum_of_squares) || sum_of_squares < min_sum_of_squares) return false;
    const double factor = std::sqrt(static_cast<double>(size)) / std::sqrt(sum_of_squares);
    for (Index k = 0; k < size; ++k) row[k] = static_cast<T>(row[k] * factor);
    return true;
}

template <class T>
void normalize_row(std::span<T> row) {
    if (dispatch_simd<try_normalize_row<T>>(row.data(), std::ssize(row))) return;
    T max_magnitude = 0;
    for (const T value : row) max_magnitude = std::max(max_magnitude, std::abs(value));
    for (T& value : row) value /= max_magnitude;  // gives NaN in a zero or infinite row
    if (!try_normalize_row(row.data(), std::ssize(row))) throw NonFiniteError();
}

}  // namespace

template <class T>
void normalize_length(const MatrixView& matrix, T* output) {
    const Index block_size = ceil_div(normalization_block_bytes, matrix.cols * Index{sizeof(T)});
    const int thread_count =
        choose_thread_count(estimate_scan_time(count_operations(matrix.rows, matrix.cols)));
    // Each task writes many blocks, so that threads rarely fault on the same huge page.
    constexpr Index blocks_per_task = 32;
    parallel_for_blocks(
        matrix.rows, blocks_per_task * block_size, thread_count, [&](Range task, int) {
            for (Index first = task.first; first < task.end(); first += block_size) {
                const Range block{first, std::min(block_size, task.end() - first)};
                copy_rows(matrix, block, output + first * matrix.cols, matrix.cols);
                for (Index row = first; row < block.end(); ++row)
                    normalize_row(std::span(output + row * matrix.cols, matrix.cols));
            }
        });
}

template void normalize_length(const MatrixView&, float*);
template void normalize_length(const MatrixView&, double*);

}  // namespace fisherkit
