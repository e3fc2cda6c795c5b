// Filter and refine: a negative whose bounds are in one bin is counted without its exact score. A
// lookup table finds that bin, in a time that does not depend on the number of positives.
#include "all_pairs/positive_ranking.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "all_pairs/lowest_bins.h"
#include "arrays/sort.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr Index grid_cells_per_bin = 2;
constexpr int linear_search_step_count = 2;            // within a cell, before a binary search
constexpr Index max_grid_cell_count = Index{1} << 24;  // float32 represents each index exactly
// With fewer candidates in a tile row, the SIMD kernels do not amortize their setup.
constexpr Index min_simd_candidate_count = 24;
constexpr Index max_prefetched_bin_count = 1024;  // of more, a tile reads too few
constexpr Index bins_per_ranking_task = Index{1} << 13;
constexpr double ranking_nanoseconds_per_bin = 15;
// Compares false with every value, so it ends any search.
constexpr float open_edge = std::numeric_limits<float>::quiet_NaN();

FISHERKIT_KERNEL void subtract_tile_values(const float* minuends, const float* subtrahends,
                                           float* output) {
#pragma omp simd
    for (Index j = 0; j < tile_column_count; ++j) output[j] = minuends[j] - subtrahends[j];
}

FISHERKIT_KERNEL Index count_candidate_columns(const ColumnMask* columns) {
    return columns->count();
}

// Loads a batch of indices before incrementing, because a load that follows a store with a
// data-dependent address can be delayed until that address is known.
void increment_bin_counts(std::span<const std::uint32_t> bins, std::uint32_t* counts) {
    constexpr std::size_t batch_size = 8;
    for (; bins.size() >= batch_size; bins = bins.subspan(batch_size)) {
        std::array<std::uint32_t*, batch_size> addresses;
        FISHERKIT_UNROLL(8)
        for (std::size_t i = 0; i < batch_size; ++i) addresses[i] = counts + bins[i];
        FISHERKIT_UNROLL(8)
        for (std::uint32_t* count : addresses) ++*count;
    }
    for (const std::uint32_t bin : bins) ++counts[bin];
}

}  // namespace

FISHERKIT_KERNEL std::int32_t PositiveRanking::Probe::find_cell_offset(float surrogate) const {
    const float position = (surrogate - origin) * scale;
    const float clamped = position > 0 ? position : 0;  // also for NaN
    return static_cast<std::int32_t>(clamped < last_cell ? clamped : last_cell);
}

Index PositiveRanking::Probe::find_cell(float surrogate) const {
    return grid_cells_per_bin * first_bin + find_cell_offset(surrogate);
}

// The negatives of one tile row that can outrank a positive. They are looked up in several short
// loops, so that the cache misses of many candidates overlap.
struct PositiveRanking::Candidates {
    static constexpr Index capacity = 2 * tile_column_count;  // the row's, and the mirrored ones

    Index size = 0;
    std::array<std::uint32_t, capacity> columns;
    std::array<float, capacity> lower;
    std::array<float, capacity> upper;
    std::array<std::uint32_t, capacity> bins;

    void add(const Probe& probe, const ScoreBoundsRow& bounds, Index j, const std::uint32_t* grid) {
        columns[size] = static_cast<std::uint32_t>(j);
        lower[size] = bounds.lower[j];
        upper[size] = bounds.upper[j];
        bins[size++] = grid[probe.find_cell(bounds.lower[j])];
    }

    // Adds the `selected` columns to an empty list, and computes their cells with SIMD.
    FISHERKIT_KERNEL static void add_many(Candidates* self, Probe probe,
                                          const ScoreBoundsRow* bounds, const ColumnMask* selected,
                                          const std::uint32_t* grid) {
        Index count = 0;
        selected->for_each([&](Index j) {
            self->columns[count] = static_cast<std::uint32_t>(j);
            self->lower[count] = bounds->lower[j];
            self->upper[count++] = bounds->upper[j];
        });
#pragma omp simd
        for (Index i = 0; i < count; ++i) self->bins[i] = probe.find_cell_offset(self->lower[i]);
        const std::uint32_t* cells = grid + grid_cells_per_bin * probe.first_bin;
        for (Index i = 0; i < count; ++i) self->bins[i] = cells[self->bins[i]];
        self->size = count;
    }
};

PositiveRanking::PositiveRanking(const PairScanner& scanner,
                                 std::span<const Index> max_positive_counts)
    : scanner_(scanner),
      min_surrogates_(max_positive_counts.size() + 2 * tile_column_count),
      negative_counts_(scanner.thread_count()) {
    Index bin_count = 0;
    Index byte_count = 0;
    probes_.reserve(max_positive_counts.size());
    for (const Index count : max_positive_counts) {
        probes_.push_back({bin_count, static_cast<std::uint32_t>(count)});
        bin_count += count + 1;
        byte_count += count_bytes(count, scanner.thread_count());
    }
    if (!std::in_range<std::uint32_t>(bin_count)) {
        throw std::length_error("a group of probes has 2**32 positives or more. Use fewer rows");
    }
    require_memory(static_cast<double>(byte_count), "ranking the positives");
    scores_.resize(bin_count);
    surrogates_.resize(bin_count);
    grid_.resize(grid_cells_per_bin * bin_count);
    for (Buffer<std::uint32_t>& counts : negative_counts_) counts.resize(bin_count);
}

Index PositiveRanking::count_bytes(Index max_positive_count, int thread_count) {
    const Index bytes_per_bin = Index{sizeof(double) + sizeof(float)} +
                                (grid_cells_per_bin + thread_count) * Index{sizeof(std::uint32_t)};
    return (max_positive_count + 1) * bytes_per_bin + Index{sizeof(Probe) + sizeof(ProbeMetrics)};
}

std::span<double> PositiveRanking::get_positive_scores(Index probe) {
    return {&scores_[probes_[probe].first_bin], probes_[probe].positive_count};
}

template <class Body>
void PositiveRanking::for_each_probe(Body body) const {
    const Index probe_count = std::ssize(probes_);
    const Index bin_count = std::ssize(scores_);
    parallel_for_blocks(
        probe_count, ceil_div(bins_per_ranking_task * probe_count, bin_count),
        choose_thread_count(ranking_nanoseconds_per_bin * static_cast<double>(bin_count)),
        [&](Range block, int) {
            for (Index probe = block.first; probe < block.end(); ++probe) body(probe);
        });
}

void PositiveRanking::sort_positives() {
    for_each_probe([&](Index probe) { index_positives(probe); });
}

void PositiveRanking::index_positives(Index probe_index) {
    const std::span<double> scores = get_positive_scores(probe_index);
    SortFunctions<double>::sort(scores);
    const Index count = std::ranges::lower_bound(scores, infinity) - scores.begin();
    Probe& probe = probes_[probe_index];
    float* surrogates = &surrogates_[probe.first_bin];
    for (Index i = 0; i < count; ++i) {
        surrogates[i] = scanner_.compute_surrogate_threshold(scores[i]);
    }
    surrogates[count] = open_edge;
    for (Buffer<std::uint32_t>& counts : negative_counts_) {
        std::fill_n(&counts[probe.first_bin], count + 1, 0);
    }

    const Index cell_count = std::min(grid_cells_per_bin * count + 1, max_grid_cell_count);
    probe = {probe.first_bin, static_cast<std::uint32_t>(count), std::numeric_limits<float>::max(),
             0, static_cast<float>(cell_count - 1)};
    if (count > 0) {
        probe.origin = surrogates[0];
        const double range = double{surrogates[count - 1]} - surrogates[0];
        if (range > 0) {
            probe.scale =
                static_cast<float>(std::min(probe.last_cell / range, max_surrogate_score));
        }
        // Few negatives are above a third of the positives, and the lowest bins need no lookup.
        probe.first_prefetched_cell = probe.find_cell_offset(surrogates[count / 64]);
        probe.prefetched_cell_count = std::min<std::int32_t>(
            probe.find_cell_offset(surrogates[count / 3]) - probe.first_prefetched_cell + 1,
            max_prefetched_bin_count);
    }
    min_surrogates_[tile_column_count + probe_index] = probe.origin;

    const std::span cells(&grid_[grid_cells_per_bin * probe.first_bin], cell_count + 1);
    std::ranges::fill(cells, 0);
    cells[0] = static_cast<std::uint32_t>(probe.first_bin);
    for (Index i = 0; i < count; ++i) ++grid_[probe.find_cell(surrogates[i]) + 1];
    std::partial_sum(cells.begin(), cells.end(), cells.begin());
}

FISHERKIT_KERNEL void PositiveRanking::prefetch_bins(const Probe& probe,
                                                     const std::uint32_t* counts) const {
    constexpr Index item_bytes = sizeof(std::uint32_t);
    const Index bytes =
        std::min<Index>(probe.positive_count, max_prefetched_bin_count) * item_bytes;
    prefetch(&grid_[grid_cells_per_bin * probe.first_bin + probe.first_prefetched_cell],
             probe.prefetched_cell_count * item_bytes);
    prefetch(&surrogates_[probe.first_bin], bytes / 3);
    prefetch(counts + probe.first_bin, bytes / 3);
}

void PositiveRanking::count_negatives(ScoreBoundsRow& bounds, const ColumnMask& negatives,
                                      const ColumnMask& mirrored, Index first_probe_column,
                                      int worker) {
    std::uint32_t* counts = negative_counts_[worker].data();
    if (bounds.row + 1 < std::ssize(probes_)) prefetch_bins(probes_[bounds.row + 1], counts);

    // A negative below all of a probe's positives changes no rank, so it is not counted.
    Candidates candidates;
    const Probe row_probe = probes_[bounds.row];
    ColumnMask selected = bounds.compare_upper_bounds(row_probe.origin) & negatives;
    if (row_probe.positive_count >= edges_per_batch && selected.any() &&
        dispatch_simd<count_candidate_columns>(&selected) >= min_simd_candidate_count) {
        if (!(ColumnMask::from_range(0, tile_column_count) - negatives).any()) {
            const std::span<const float> edges(&surrogates_[row_probe.first_bin],
                                               row_probe.positive_count);
            selected =
                dispatch_simd<count_lowest_bins>(&bounds, edges, counts + row_probe.first_bin);
        }
        dispatch_simd<Candidates::add_many>(&candidates, row_probe, &bounds, &selected,
                                            grid_.data());
    } else {
        selected.for_each([&](Index j) { candidates.add(row_probe, bounds, j, grid_.data()); });
    }
    const Index row_candidate_count = candidates.size;
    const Index first_probe = bounds.first_column - first_probe_column;
    if (mirrored.any()) {
        alignas(64) std::array<float, tile_column_count> margins;
        dispatch_simd<subtract_tile_values>(
            bounds.upper.data(), &min_surrogates_[tile_column_count + first_probe], margins.data());
        (compare_(margins.data(), 0) & mirrored).for_each([&](Index j) {
            candidates.add(probes_[first_probe + j], bounds, j, grid_.data());
        });
    }
    if (candidates.size == 0) return;

    const float* edges = surrogates_.data();
    for (Index i = 0; i < candidates.size; ++i) {
        prefetch_line(edges + candidates.bins[i]);
        prefetch_line(counts + candidates.bins[i]);
    }
    for (Index i = 0; i < candidates.size; ++i) {
        for (int step = 0; step < linear_search_step_count; ++step) {
            candidates.bins[i] += std::uint32_t{edges[candidates.bins[i]] <= candidates.lower[i]};
        }
    }
    std::array<std::uint32_t, Candidates::capacity> undecided;
    Index undecided_count = 0;
    for (Index i = 0; i < candidates.size; ++i) {
        if (edges[candidates.bins[i]] <= candidates.upper[i]) [[unlikely]] {
            undecided[undecided_count++] = static_cast<std::uint32_t>(i);
        }
    }
    if (undecided_count > 0) {
        resolve_bins(bounds, candidates, std::span(undecided).first(undecided_count), [&](Index i) {
            return i < row_candidate_count ? bounds.row : first_probe + candidates.columns[i];
        });
    }
    increment_bin_counts(std::span(candidates.bins).first(candidates.size), counts);
}

template <class GetProbe>
void PositiveRanking::resolve_bins(ScoreBoundsRow& bounds, Candidates& candidates,
                                   std::span<std::uint32_t> undecided, GetProbe get_probe) const {
    // The bin of the upper bound is at most this.
    const auto get_last_bin = [&](Index i) {
        return grid_[probes_[get_probe(i)].find_cell(candidates.upper[i]) + 1];
    };
    const float* edges = surrogates_.data();
    ColumnMask refined;
    Index refined_count = 0;
    for (const std::uint32_t i : undecided) {
        std::uint32_t& bin = candidates.bins[i];
        if (edges[bin] <= candidates.lower[i]) {
            bin = static_cast<std::uint32_t>(
                std::upper_bound(edges + bin, edges + get_last_bin(i), candidates.lower[i]) -
                edges);
            if (!(edges[bin] <= candidates.upper[i])) continue;
        }
        prefetch_line(&scores_[bin]);
        undecided[refined_count++] = i;
        refined.words[candidates.columns[i] / 64] |= std::uint64_t{1} << candidates.columns[i] % 64;
    }

    std::array<double, tile_column_count> scores;
    const double* next_score = bounds.compute_exact_scores(refined).data();
    refined.for_each([&](Index j) { scores[j] = *next_score++; });
    const double* exact_edges = scores_.data();
    for (const std::uint32_t i : undecided.first(refined_count)) {
        const double score = scores[candidates.columns[i]];
        const double* last = exact_edges + get_last_bin(i);
        // A score that ties with many positives, as those of binary codes do, needs no search.
        if (score < last[-1])
            last = std::upper_bound(exact_edges + candidates.bins[i], last - 1, score);
        candidates.bins[i] = static_cast<std::uint32_t>(last - exact_edges);
    }
}

std::vector<ProbeMetrics> PositiveRanking::compute_metrics() const {
    std::vector<ProbeMetrics> results(probes_.size());
    for_each_probe([&](Index probe) {
        const Index count = probes_[probe].positive_count;
        if (count == 0) return;
        ProbeMetrics sums{};
        Index rank = 0;
        for (Index i = 1; i <= count; ++i) {
            ++rank;
            for (const Buffer<std::uint32_t>& counts : negative_counts_) {
                rank += counts[probes_[probe].first_bin + count + 1 - i];
            }
            if (i == 1) sums.first_rank = rank;
            sums.average_precision += static_cast<double>(i) / static_cast<double>(rank);
            if (rank > count) continue;
            sums.average_precision_at_r = sums.average_precision;
            ++sums.r_precision;
        }
        const auto divisor = static_cast<double>(count);
        results[probe] = {sums.average_precision / divisor, sums.average_precision_at_r / divisor,
                          sums.r_precision / divisor, sums.first_rank};
    });
    return results;
}

}  // namespace fisherkit
