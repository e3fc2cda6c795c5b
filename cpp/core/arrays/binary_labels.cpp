#include "arrays/binary_labels.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

struct LabelCounts {
    Index one_count = 0;
    Index zero_count = 0;
    Index minus_one_count = 0;
};

FISHERKIT_KERNEL void compute_mask_chunk(const double* labels, Index size,
                                         std::uint8_t* is_positive, LabelCounts* counts) {
    Index one_count = 0;
    Index zero_count = 0;
    Index minus_one_count = 0;
#pragma omp simd reduction(+ : one_count, zero_count, minus_one_count)
    for (Index i = 0; i < size; ++i) {
        is_positive[i] = labels[i] == 1;
        one_count += labels[i] == 1;
        zero_count += labels[i] == 0;
        minus_one_count += labels[i] == -1;
    }
    *counts = {counts->one_count + one_count, counts->zero_count + zero_count,
               counts->minus_one_count + minus_one_count};
}

}  // namespace

bool compute_positive_mask(const VectorView& labels, std::uint8_t* is_positive) {
    constexpr Index chunk_size = 2048;
    const int thread_count =
        choose_thread_count(estimate_scan_time(static_cast<double>(labels.size)));
    std::atomic<bool> is_zero_one = true;
    std::atomic<bool> is_plus_minus_one = true;
    parallel_for_blocks(labels.size, 1024 * chunk_size, thread_count, [&](Range block, int) {
        std::array<double, chunk_size> scratch;
        LabelCounts counts;
        for (Index first = block.first; first < block.end(); first += chunk_size) {
            const Index size = std::min(chunk_size, block.end() - first);
            dispatch_simd<compute_mask_chunk>(
                read_contiguous(labels.slice({first, size}), scratch.data()), size,
                is_positive + first, &counts);
        }
        if (counts.one_count + counts.zero_count < block.size) is_zero_one = false;
        if (counts.one_count + counts.minus_one_count < block.size) is_plus_minus_one = false;
    });
    return is_zero_one || is_plus_minus_one;
}

}  // namespace fisherkit
