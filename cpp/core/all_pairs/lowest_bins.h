// Counts the negatives in the lowest bins of a probe (see positive_ranking.h) by SIMD comparisons.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <utility>

#include "scoring/score_bounds.h"
#include "system/compiler.h"

namespace fisherkit {

// The lowest bins are counted in batches, while a batch saves enough table lookups.
inline constexpr Index edges_per_batch = 4;
inline constexpr Index min_negatives_per_edge_batch = 10;

struct EdgeBatchCounts {
    std::array<std::uint32_t, edges_per_batch> above;  // per edge, the lower bounds >= it
    bool has_undecided;                                // whether any pair's bounds contain an edge
};

FISHERKIT_KERNEL EdgeBatchCounts compare_with_edges(const ScoreBoundsRow& bounds,
                                                    const float* edges) {
    static_assert(edges_per_batch == 4);
    std::uint32_t first = 0;
    std::uint32_t second = 0;
    std::uint32_t third = 0;
    std::uint32_t fourth = 0;
    std::uint32_t upper_count = 0;
#pragma omp simd reduction(+ : first, second, third, fourth, upper_count)
    for (Index j = 0; j < tile_column_count; ++j) {
        first += std::uint32_t{bounds.lower[j] >= edges[0]};
        second += std::uint32_t{bounds.lower[j] >= edges[1]};
        third += std::uint32_t{bounds.lower[j] >= edges[2]};
        fourth += std::uint32_t{bounds.lower[j] >= edges[3]};
        const float upper = bounds.upper[j];
        upper_count += std::uint32_t{upper >= edges[0]} + std::uint32_t{upper >= edges[1]} +
                       std::uint32_t{upper >= edges[2]} + std::uint32_t{upper >= edges[3]};
    }
    return {{first, second, third, fourth}, upper_count != first + second + third + fourth};
}

// Most negatives are in a probe's lowest bins, where comparing the whole tile with each edge is
// faster than a lookup per pair. Counts those, and returns the columns that still need a lookup.
// Requires that every column is a negative, and that `edges` has at least one batch.
FISHERKIT_KERNEL ColumnMask count_lowest_bins(const ScoreBoundsRow* bounds,
                                              std::span<const float> edges, std::uint32_t* counts) {
    ColumnMask undecided;
    Index edge_count = 0;
    std::uint32_t remaining_count = tile_column_count;
    while (edge_count + edges_per_batch <= std::ssize(edges)) {
        const EdgeBatchCounts batch = compare_with_edges(*bounds, &edges[edge_count]);
        const std::uint32_t batch_count = remaining_count - batch.above.back();
        for (const std::uint32_t above : batch.above) {
            const float edge = edges[edge_count];
            if (batch.has_undecided) {
                undecided = undecided | (bounds->compare_upper_bounds(edge) -
                                         bounds->compare_lower_bounds(edge));
            }
            counts[edge_count++] += std::exchange(remaining_count, above) - above;
        }
        if (std::min(batch_count, remaining_count) < min_negatives_per_edge_batch) break;
    }
    const ColumnMask remaining = bounds->compare_lower_bounds(edges[edge_count - 1]);
    // These were counted in the bin of their lower bound.
    (undecided - remaining).for_each([&](Index j) {
        --counts[std::ranges::upper_bound(edges.first(edge_count), bounds->lower[j]) -
                 edges.begin()];
    });
    return remaining | undecided;
}

}  // namespace fisherkit
