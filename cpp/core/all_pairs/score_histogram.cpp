// The histogram pass, by filter and refine. A lookup table maps the lower bound of a pair's
// surrogate score to a candidate bin. If both bounds are in that bin, and the pair cannot be the
// bin's minimum, it is only counted. Other pairs are scored exactly, sorted in batches, and merged
// with the thresholds.
#include "all_pairs/score_histogram.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>

#include "all_pairs/pair_set.h"
#include "all_pairs/shared_histogram.h"
#include "arrays/sort.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

using BinTableIndex = std::uint16_t;  // into BinLookupTable::bins
// The resolution of the lookup table, about that of the error bounds of a float32 product.
constexpr Index max_cell_count = 1 << 15;
constexpr Index pairs_per_cell = 256;
// Batches grow with the threshold count, to amortize the merge with the thresholds.
constexpr Index min_batch_size = 1 << 12;
constexpr Index max_total_batch_size = 1 << 23;  // over all threads
// If a tile has exact scores and the table filters less than half of a row, sorting is faster. This
// many subsequent rows then bypass the table.
constexpr Index bypass_row_count = 15;
// From this many selected columns, processing the whole tile is faster than iterating over them.
constexpr Index min_dense_column_count = 5 * tile_column_count / 8;
constexpr float infinite_surrogate = std::numeric_limits<float>::infinity();

Index choose_batch_size(Index threshold_count, int thread_count) {
    return std::max(std::min(4 * threshold_count, max_total_batch_size / thread_count),
                    min_batch_size);
}

// A histogram bin, with its edges as surrogate scores.
struct SurrogateBin {
    float lower_edge;  // a pair with lower bound >= lower_edge is above the lower threshold
    float upper_edge;  // a pair with upper bound < upper_edge is below the upper threshold
    Index bin_index;
};

// A uniform grid over the surrogate thresholds, which maps each cell to a candidate bin. `bins`
// starts with the bin below all thresholds and ends with the bin above them.
class BinLookupTable {
  public:
    BinLookupTable(const PairScanner& scanner, std::span<const double> thresholds, Index pair_count)
        : cell_count_(
              static_cast<float>(std::min(max_cell_count, pair_count / pairs_per_cell + 16))) {
        const Index threshold_count = std::ssize(thresholds);
        const auto get_surrogate = [&](Index i) {
            return scanner.compute_surrogate_threshold(thresholds[i]);
        };
        if (threshold_count > 0) {
            // Outlier thresholds are clamped to the outermost cells, to preserve the resolution.
            const double low = get_surrogate(threshold_count / 64);
            const double high = get_surrogate(threshold_count - 1 - threshold_count / 64);
            origin_ = static_cast<float>(std::max<double>(get_surrogate(0), 2 * low - high));
            const double range =
                std::min<double>(get_surrogate(threshold_count - 1), 2 * high - low) - origin_;
            scale_ = static_cast<float>(
                range > 0 ? std::min((cell_count_ - 2) / range, max_surrogate_score) : 1);
        }
        const auto add_bin = [&](Index bin_index) {
            bins.push_back(
                {bin_index > 0 ? get_surrogate(bin_index - 1) : -infinite_surrogate,
                 bin_index < threshold_count ? get_surrogate(bin_index) : infinite_surrogate,
                 bin_index});
        };
        add_bin(0);
        for (Index cell_index = 0; cell_index <= static_cast<Index>(cell_count_); ++cell_index) {
            const Index previous_bin = bins.back().bin_index;
            const auto is_past_cell = [&](Index i) {
                return find_cell(get_surrogate(previous_bin + i)) > cell_index;
            };
            if (previous_bin < threshold_count && !is_past_cell(0))
                add_bin(previous_bin +
                        find_partition_point(threshold_count - previous_bin, is_past_cell));
            cell_table_indices.push_back(static_cast<BinTableIndex>(bins.size() - 1));
        }
    }

    [[nodiscard]] std::int32_t find_cell(float surrogate) const {
        const float position = (surrogate - origin_) * scale_ + 1;
        const float clamped = position > 0 ? position : 0;
        return static_cast<std::int32_t>(clamped < cell_count_ ? clamped : cell_count_);
    }

    std::vector<SurrogateBin> bins;
    std::vector<BinTableIndex> cell_table_indices;

  private:
    float cell_count_;
    float origin_ = 0;
    float scale_ = 1;
};

// Branchless, because the result is unpredictable.
FISHERKIT_KERNEL bool is_within_edges(const ScoreBoundsRow& bounds, Index j, float lower_edge,
                                      float upper_edge) {
    return (int{bounds.lower[j] >= lower_edge} & int{bounds.upper[j] < upper_edge}) != 0;
}

// One thread's counts of filtered pairs, and its queue of pairs to score exactly.
class alignas(64) HistogramAccumulator {
  public:
    HistogramAccumulator(const BinLookupTable& table, SharedHistogram& histogram, Index batch_size)
        : table_(&table), histogram_(&histogram), batch_size_(batch_size) {
        queue_.reserve(batch_size);
        counts_.reserve(table.bins.size());
        for (const SurrogateBin& bin : table.bins)
            counts_.push_back({infinite_surrogate, bin.upper_edge, 0});
    }

    FISHERKIT_KERNEL static void add(HistogramAccumulator* self, ScoreBoundsRow* bounds,
                                     const ColumnMask* columns) {
        const ColumnMask remaining = self->count_outermost(*bounds, *columns);
        if (!remaining.any()) return;
        if (self->remaining_bypass_rows_ > 0) {
            --self->remaining_bypass_rows_;
            self->queue_.add(*bounds, remaining);
        } else {
            self->count_by_cells(*bounds, remaining);
        }
        if (self->queue_.size() >= self->batch_size_) self->flush();
    }

    FISHERKIT_NOINLINE void flush() {
        const std::span<double> scores = queue_.flush_scores();
        SortFunctions<double>::sort(scores);
        histogram_->add_sorted(scores);
        queue_.clear();
    }

    void merge_counts() {
        for (std::size_t table_index = 0; table_index < counts_.size(); ++table_index) {
            histogram_->add_count(table_->bins[table_index].bin_index, counts_[table_index].count);
        }
    }

  private:
    using TileCells = std::array<std::int32_t, tile_column_count>;

    // `count_dense` copies the two edges with one load, so they must be the first members.
    struct BinCounter {
        float lower_edge;  // an upper bound on the minimum score in the bin
        float upper_edge;
        Index count;
    };

    // Counts the pairs in the first and the last bin, and returns the remaining columns.
    ColumnMask count_outermost(const ScoreBoundsRow& bounds, ColumnMask columns) {
        const ColumnMask below =
            (columns & bounds.compare_lower_bounds(counts_.front().lower_edge)) -
            bounds.compare_upper_bounds(counts_.front().upper_edge);
        const ColumnMask above =
            (columns - below) & bounds.compare_lower_bounds(counts_.back().lower_edge);
        counts_.front().count += below.count();
        counts_.back().count += above.count();
        return columns - below - above;
    }

    // Counts the pairs that are within the edges of their cell's bin, and returns the others.
    FISHERKIT_KERNEL ColumnMask count_sparse(const ScoreBoundsRow& bounds,
                                             const ColumnMask& columns, const TileCells& cells) {
        const BinTableIndex* table_indices = table_->cell_table_indices.data();
        BinCounter* counts = counts_.data();
        return columns.filter([&](Index j) {
            BinCounter& counter = counts[table_indices[cells[j]]];
            const bool is_filtered =
                is_within_edges(bounds, j, counter.lower_edge, counter.upper_edge);
            counter.count += Index{is_filtered};
            return !is_filtered;
        });
    }

    // Equivalent to `count_sparse`. It counts every column, checks the edges with SIMD, and then
    // subtracts the few columns that should not have been counted.
    FISHERKIT_KERNEL ColumnMask count_dense(const ScoreBoundsRow& bounds, const ColumnMask& columns,
                                            const TileCells& cells) {
        const BinTableIndex* table_indices = table_->cell_table_indices.data();
        BinCounter* counts = counts_.data();
        alignas(64) std::array<float, 2 * tile_column_count> edges;
        FISHERKIT_UNROLL(4)
        for (Index j = 0; j < tile_column_count; ++j) {
            BinCounter& counter = counts[table_indices[cells[j]]];
            std::memcpy(&edges[2 * j], &counter, 2 * sizeof(float));
            ++counter.count;
        }
        alignas(64) std::array<float, tile_column_count> is_filtered;
#pragma omp simd
        for (Index j = 0; j < tile_column_count; ++j) {
            is_filtered[j] = is_within_edges(bounds, j, edges[2 * j], edges[2 * j + 1]) ? 1 : 0;
        }
        const ColumnMask filtered = compare_(is_filtered.data(), 1) & columns;
        (ColumnMask::from_range(0, tile_column_count) - filtered).for_each([&](Index j) {
            --counts[table_indices[cells[j]]].count;
        });
        return columns - filtered;
    }

    FISHERKIT_KERNEL void count_by_cells(ScoreBoundsRow& bounds, const ColumnMask& columns) {
        TileCells cells;
        const BinLookupTable& table = *table_;
#pragma omp simd
        for (Index j = 0; j < tile_column_count; ++j) cells[j] = table.find_cell(bounds.lower[j]);
        const BinTableIndex* table_indices = table.cell_table_indices.data();
        BinCounter* counts = counts_.data();
        const ColumnMask undecided = columns.count() >= min_dense_column_count
                                         ? count_dense(bounds, columns, cells)
                                         : count_sparse(bounds, columns, cells);
        queue_.add(bounds, undecided);
        undecided.for_each([&](Index j) {
            const std::size_t table_index =
                bounds.upper[j] < counts[0].upper_edge ? 0 : table_indices[cells[j]];
            const float upper_edge =
                std::min(counts[table_index].lower_edge, counts[table_index].upper_edge);
            if (is_within_edges(bounds, j, table.bins[table_index].lower_edge, upper_edge))
                counts[table_index].lower_edge = bounds.upper[j];
        });
        if (bounds.has_exact_scores() && 2 * undecided.count() > columns.count())
            remaining_bypass_rows_ = bypass_row_count;
    }

    CompareFunction compare_ = get_compare_function();
    const BinLookupTable* table_;
    SharedHistogram* histogram_;
    Index batch_size_;
    std::vector<BinCounter> counts_;
    ScoreQueue queue_;
    Index remaining_bypass_rows_ = 0;
};

}  // namespace

double estimate_histogram_bytes(Index threshold_count, int thread_count) {
    const Index batch_size = choose_batch_size(threshold_count, thread_count);
    const Index bin_count = std::min(threshold_count, max_cell_count);
    // A bin of the histogram and a BinCounter take two words each.
    return count_operations(2 * threshold_count + thread_count * (batch_size + 2 * bin_count),
                            sizeof(double));
}

SortedClassScores<double> LocalPasses::compute_histogram(TrialClass trial_class,
                                                         std::span<const double> thresholds) {
    const int thread_count = get_scanner().thread_count();
    const BinLookupTable table(get_scanner(), thresholds, get_pair_counts()[trial_class]);
    SharedHistogram histogram(thresholds);
    std::vector<HistogramAccumulator> accumulators;
    accumulators.reserve(thread_count);
    for (int thread_index = 0; thread_index < thread_count; ++thread_index) {
        accumulators.emplace_back(table, histogram,
                                  choose_batch_size(std::ssize(thresholds), thread_count));
    }
    scan(trial_class, [&](ScoreBoundsRow& bounds, int thread_index) {
        const ColumnMask columns = select_class_columns(get_layout(), trial_class, bounds);
        dispatch_simd<HistogramAccumulator::add>(&accumulators[thread_index], &bounds, &columns);
    });
    parallel_for(thread_count, std::ssize(thresholds) > min_batch_size ? thread_count : 1,
                 [&](Index thread_index, int) { accumulators[thread_index].flush(); });
    for (HistogramAccumulator& accumulator : accumulators) accumulator.merge_counts();
    accumulators.clear();  // frees the batches before the result can grow
    return std::move(histogram).finalize();
}

}  // namespace fisherkit
