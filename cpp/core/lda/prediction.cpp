#include "lda/prediction.h"

#include <algorithm>
#include <vector>

#include "arrays/exponential.h"
#include "arrays/reductions.h"
#include "lda/transform.h"
#include "system/memory.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// A tile of scores fits in the L2 cache, and has enough rows to amortize the packing of Z in GEMM.
constexpr Index score_tile_bytes = 1 << 19;
constexpr Index min_score_tile_rows = 256;
constexpr Index max_score_tile_rows = 2048;
// With fewer classes, a scalar loop is faster than a SIMD reduction.
constexpr Index min_simd_class_count = 16;
// A block of scores stays in the L1 cache through all passes of the softmax.
constexpr Index softmax_block_size = 2048;
constexpr Index softmax_task_size = 128 * softmax_block_size;

template <class T>
FISHERKIT_KERNEL T find_max_score(const T* scores, Index size) {
    T max_score = scores[0];
    if (size < min_simd_class_count) {
        for (Index j = 1; j < size; ++j) max_score = std::max(max_score, scores[j]);
        return max_score;
    }
    return reduce_max(max_score, size, [=](Index j) { return scores[j]; });
}

// Updates each row's running maximum and argmax with the next tile of classes.
template <class T>
FISHERKIT_KERNEL void update_argmax(const T* scores, Index row_count, Range classes, T* max_scores,
                                    Index* class_indices) {
    // Indices have the width of T, so that the loop vectorizes.
    const auto size = static_cast<UnsignedBits<T>>(classes.size);
    for (Index i = 0; i < row_count; ++i, scores += size) {
        const T max_score = find_max_score(scores, classes.size);
        if (classes.first > 0 && max_score <= max_scores[i]) continue;
        UnsignedBits<T> argmax = size;
#pragma omp simd reduction(min : argmax)
        for (UnsignedBits<T> j = 0; j < size; ++j) {
            const UnsignedBits<T> candidate = scores[j] == max_score ? j : size;
            argmax = argmax < candidate ? argmax : candidate;
        }
        max_scores[i] = max_score;
        class_indices[i] = classes.first + static_cast<Index>(argmax);
    }
}

// Arithmetic on subnormal numbers can be 100 times slower, and the probabilities of distant classes
// are often subnormal. So probabilities are computed times 2^softmax_exponent_bias, and integer
// arithmetic on their bits removes that factor.
constexpr unsigned softmax_exponent_bias = 64;

template <class T>
FISHERKIT_KERNEL T remove_exponent_bias(T biased) {
    using Bits = UnsignedBits<T>;
    constexpr Bits bias_bits = Bits{softmax_exponent_bias} << fraction_bits<T>;
    constexpr Bits min_normal_bits = Bits{softmax_exponent_bias + 1} << fraction_bits<T>;
    constexpr auto min_normal = std::bit_cast<T>(min_normal_bits);
    // The sum is rounded to the spacing of the subnormal numbers.
    const Bits subnormal = std::bit_cast<Bits>(biased + min_normal) - min_normal_bits;
    const Bits normal = std::bit_cast<Bits>(biased) - bias_bits;
    return std::bit_cast<T>(biased < min_normal ? subnormal : normal);
}

// p_j = exp(s_j - max s) / sum_k exp(s_k - max s).
template <class T>
FISHERKIT_KERNEL void apply_softmax_kernel(T* scores, Index row_count, Index class_count,
                                           T underflow_value) {
    using Limits = std::numeric_limits<T>;
    // The probability of a score this far below the maximum rounds to zero.
    constexpr T max_difference =
        (Limits::digits - Limits::min_exponent + 3) * std::numbers::ln2_v<T>;
    constexpr auto biased_one = std::bit_cast<T>(
        UnsignedBits<T>{Limits::max_exponent - 1 + softmax_exponent_bias} << fraction_bits<T>);
    const Index size = row_count * class_count;
    for (T* row = scores; row < scores + size; row += class_count) {
        const T max_score = find_max_score(row, class_count);
        for (Index j = 0; j < class_count; ++j)
            row[j] = std::min(max_score - row[j], T{max_difference});
    }
#pragma omp simd
    for (Index i = 0; i < size; ++i)
        scores[i] = compute_negative_exp<T, softmax_exponent_bias>(scores[i]);
    for (T* row = scores; row < scores + size; row += class_count) {
        double sum = 0;
#pragma omp simd reduction(+ : sum)
        for (Index j = 0; j < class_count; ++j) sum += row[j];
        const auto factor = static_cast<T>(biased_one / sum);
        for (Index j = 0; j < class_count; ++j) row[j] *= factor;
    }
#pragma omp simd
    for (Index i = 0; i < size; ++i) {
        const T probability = remove_exponent_bias(scores[i]);
        scores[i] =
            std::bit_cast<UnsignedBits<T>>(probability) == 0 ? underflow_value : probability;
    }
}

}  // namespace

template <class T>
void predict_classes(const MatrixView& rows, const MatrixView& z, const VectorView& m,
                     Index* class_indices) {
    constexpr Index tile_size = score_tile_bytes / sizeof(T);
    const Index tile_rows =
        std::clamp(tile_size / z.rows, min_score_tile_rows, max_score_tile_rows);
    const Index class_tile_count =
        ceil_div(z.rows, tile_size / std::clamp<Index>(rows.rows, 1, tile_rows));
    constexpr Index read_cost = 16;  // in multiplications per element of X or score
    const int thread_count = choose_thread_count(estimate_gemm_time<T>(
        count_operations(rows.rows, rows.cols + read_cost, z.rows + read_cost)));
    const Index row_tile_count =
        std::min(ceil_div(rows.rows, tile_rows * thread_count) * thread_count, rows.rows);
    std::vector<Buffer<T>> scratch(thread_count);
    parallel_for(row_tile_count, thread_count, [&](Index task, int thread) {
        const Range block = Range::get_partition(rows.rows, row_tile_count, task);
        scratch[thread].resize(block.size * (1 + ceil_div(z.rows, class_tile_count)));
        T* max_scores = scratch[thread].data();
        T* scores = max_scores + block.size;
        for (Index index = 0; index < class_tile_count; ++index) {
            const Range classes = Range::get_partition(z.rows, class_tile_count, index);
            apply_transform<T>(slice_rows(rows, block), slice_rows(z, classes), m.slice(classes),
                               scores);
            dispatch_simd<update_argmax<T>>(scores, block.size, classes, max_scores,
                                            class_indices + block.first);
            if (index > 0) check_cancellation();
        }
    });
}

template <class T>
void apply_softmax(T* scores, Index row_count, Index class_count, T underflow_value) {
    const Index block_rows = ceil_div(softmax_block_size, class_count);
    const int thread_count =
        choose_thread_count(estimate_scan_time(count_operations(row_count, class_count, 2)));
    parallel_for_blocks(
        row_count, ceil_div(softmax_task_size, class_count), thread_count, [&](Range block, int) {
            for (Index first = block.first; first < block.end(); first += block_rows) {
                dispatch_simd<apply_softmax_kernel<T>>(scores + first * class_count,
                                                       std::min(block_rows, block.end() - first),
                                                       class_count, underflow_value);
            }
        });
}

template void predict_classes<float>(const MatrixView&, const MatrixView&, const VectorView&,
                                     Index*);
template void predict_classes<double>(const MatrixView&, const MatrixView&, const VectorView&,
                                      Index*);
template void apply_softmax(float*, Index, Index, float);
template void apply_softmax(double*, Index, Index, double);

}  // namespace fisherkit
