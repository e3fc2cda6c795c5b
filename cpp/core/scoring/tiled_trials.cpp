#include "scoring/tiled_trials.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "arrays/sort.h"
#include "scoring/exact_kernel.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// From the most significant bit: the streamed row, the row's offset in its tile, and the trial's
// offset in its batch.
using TrialKey = std::uint64_t;
constexpr unsigned trial_offset_bits = 24;
constexpr unsigned tile_offset_bits = 10;
constexpr unsigned streamed_row_shift = trial_offset_bits + tile_offset_bits;
constexpr Index max_streamed_row_count = Index{1} << (64 - streamed_row_shift);
constexpr Index max_trials_per_batch = Index{1} << trial_offset_bits;  // 128 MiB of keys

constexpr Index trial_tile_bytes = 1 << 18;  // half of a small L2 cache
// Below these, reordering costs more than it saves. Rows that are in cache anyway save only their
// conversion, so they must be longer.
constexpr Index min_tiled_feature_count = 128;
constexpr Index min_cached_tiled_feature_count = 320;
constexpr double max_cached_row_bytes = 1 << 23;
constexpr Index min_tiled_trial_count = 1 << 15;
constexpr double min_trials_per_run = 2;
// A run consists of the trials of one streamed row in one tile. Longer ones are split.
constexpr std::size_t max_trials_per_run = 96;
constexpr Index max_trials_per_tile_task = 1 << 18;

// Returns the base-2 logarithm of the rows per tile.
unsigned choose_tile_shift(const ScoringConfig& config) {
    const auto row_count = static_cast<std::size_t>(trial_tile_bytes / config.row_bytes());
    return std::min(static_cast<unsigned>(std::bit_width(row_count | 1U)) - 1, tile_offset_bits);
}

class TrialTiler {
  public:
    TrialTiler(const ScoringConfig& config, const LoadedOperand& streamed,
               const LoadedOperand& tiled, std::span<double> output, int thread_count)
        : config_(config),
          streamed_(streamed),
          tiled_(tiled),
          output_(output),
          thread_count_(thread_count),
          tile_shift_(choose_tile_shift(config)),
          tile_count_(ceil_div(std::ssize(tiled.rows), Index{1} << tile_shift_)) {}

    void score_batch(Range batch) {
        const std::vector<Task> tasks = split_buckets(bucket_trials(batch));
        parallel_for(std::ssize(tasks), thread_count_, [&](Index task, int) {
            const std::span<TrialKey> keys = tasks[task].keys;
            const auto get_row = [](TrialKey key) { return key >> streamed_row_shift; };
            if (!std::ranges::is_sorted(keys, {}, get_row)) SortFunctions<TrialKey>::sort(keys);
            score_keys(keys, &tiled_.rows[tasks[task].tile << tile_shift_], &output_[batch.first]);
        });
    }

  private:
    struct Task {
        Index tile;
        std::span<TrialKey> keys;
    };

    // Calls visit(partition, tile, key) for the loaded trials, in parallel over the partitions.
    template <class Visitor>
    void for_each_key(Range batch, Visitor visit) const {
        parallel_for(thread_count_, thread_count_, [&](Index partition, int) {
            const Range offsets = Range::get_partition(batch.size, thread_count_, partition);
            const TrialKey tile_mask = (TrialKey{1} << tile_shift_) - 1;
            for (Index offset = offsets.first; offset < offsets.end(); ++offset) {
                const TrialKey i = streamed_.get_offset(batch.first + offset);
                const TrialKey j = tiled_.get_offset(batch.first + offset);
                if (i >= streamed_.rows.size() || j >= tiled_.rows.size()) continue;
                visit(partition, static_cast<Index>(j >> tile_shift_),
                      i << streamed_row_shift | (j & tile_mask) << trial_offset_bits |
                          static_cast<TrialKey>(offset));
            }
        });
    }

    // A stable, parallel counting sort of the keys by tile. Returns the end of each tile's bucket.
    std::vector<Index> bucket_trials(Range batch) {
        // The padding prevents false sharing between the partitions.
        const Index stride = tile_count_ + cache_line_bytes / Index{sizeof(Index)};
        std::vector<Index> ends(thread_count_ * stride);
        for_each_key(batch, [&](Index partition, Index tile, TrialKey) {
            ++ends[partition * stride + tile];
        });
        std::vector<Index> positions(ends.size());
        std::vector<Index> bucket_ends(tile_count_);
        Index key_count = 0;
        for (Index tile = 0; tile < tile_count_; ++tile) {
            for (Index index = tile; index < std::ssize(ends); index += stride) {
                positions[index] = key_count;
                ends[index] = key_count += ends[index];
            }
            bucket_ends[tile] = key_count;
        }
        keys_.clear();  // so that resize copies nothing
        keys_.resize(key_count);
        for_each_key(batch, [&](Index partition, Index tile, TrialKey key) {
            const Index index = partition * stride + tile;
            const Index position = positions[index]++;
            if (position < ends[index]) keys_[position] = key;
        });
        if (positions != ends) {
            throw std::runtime_error(
                "enroll_index or test_index changed while it was being read. Do not modify the "
                "indices during the call");
        }
        return bucket_ends;
    }

    // Splits large buckets, so that a list with few tiles also occupies every thread.
    std::vector<Task> split_buckets(const std::vector<Index>& bucket_ends) {
        const Index task_size = std::clamp<Index>(std::ssize(keys_) / (Index{4} * thread_count_), 1,
                                                  max_trials_per_tile_task);
        std::vector<Task> tasks;
        for (Index tile = 0, first = 0; tile < tile_count_; first = bucket_ends[tile++]) {
            const Index size = bucket_ends[tile] - first;
            const Index count = ceil_div(size, task_size);
            for (Index i = 0; i < count; ++i) {
                const Range range = Range::get_partition(size, count, i);
                tasks.push_back({tile, std::span(keys_).subspan(first + range.first, range.size)});
            }
        }
        return tasks;
    }

    void score_keys(std::span<const TrialKey> keys, const EmbeddingRef* tile,
                    double* output) const {
        std::array<EmbeddingRef, max_trials_per_run> columns;
        std::array<double*, max_trials_per_run> destinations;
        std::array<double, max_trials_per_run> scores;
        while (!keys.empty()) {
            const TrialKey row = keys.front() >> streamed_row_shift;
            const std::size_t max_count = std::min(keys.size(), max_trials_per_run);
            std::size_t count = 0;
            for (; count < max_count && keys[count] >> streamed_row_shift == row; ++count) {
                columns[count] =
                    tile[(keys[count] >> trial_offset_bits) % (1U << tile_offset_bits)];
                destinations[count] = output + keys[count] % (1U << trial_offset_bits);
                prefetch_line(destinations[count]);
            }
            keys = keys.subspan(count);
            if (!keys.empty()) {
                prefetch(streamed_.rows[keys.front() >> streamed_row_shift].values,
                         config_.row_bytes());
            }
            score_tile(config_, streamed_.rows.subspan(row, 1), std::span(columns).first(count),
                       scores.data(), 0);
            for (std::size_t i = 0; i < count; ++i) *destinations[i] = scores[i];
        }
    }

    const ScoringConfig& config_;
    const LoadedOperand& streamed_;
    const LoadedOperand& tiled_;
    std::span<double> output_;
    int thread_count_;
    unsigned tile_shift_;
    Index tile_count_;
    Buffer<TrialKey> keys_;
};

}  // namespace

bool is_dense_trial_list(const ScoringConfig& config, Index enroll_row_count, Index test_row_count,
                         Index trial_count) {
    const auto [streamed_count, tiled_count] = std::minmax(enroll_row_count, test_row_count);
    const Index tile_count = ceil_div(tiled_count, Index{1} << choose_tile_shift(config));
    const bool is_cached =
        count_operations(tiled_count, config.row_bytes()) <= max_cached_row_bytes;
    return config.feature_count >=
               (is_cached ? min_cached_tiled_feature_count : min_tiled_feature_count) &&
           trial_count >= min_tiled_trial_count && tiled_count <= max_streamed_row_count &&
           static_cast<double>(std::min(trial_count, max_trials_per_batch)) >=
               min_trials_per_run * count_operations(streamed_count, tile_count);
}

void score_trials_by_tiles(const ScoringConfig& config, const LoadedOperand& enroll,
                           const LoadedOperand& test, std::span<double> output, int thread_count) {
    const Index batch_count = ceil_div(std::ssize(output), max_trials_per_batch);
    require_memory(count_operations(ceil_div(std::ssize(output), batch_count), sizeof(TrialKey)),
                   "reordering the trials");
    // Scores are symmetric, bit for bit. The smaller operand is read once per tile.
    const bool is_enroll_streamed = enroll.rows.size() <= test.rows.size();
    TrialTiler tiler(config, is_enroll_streamed ? enroll : test, is_enroll_streamed ? test : enroll,
                     output, thread_count);
    for (Index batch = 0; batch < batch_count; ++batch) {
        tiler.score_batch(Range::get_partition(std::ssize(output), batch_count, batch));
    }
}

}  // namespace fisherkit
