// The bins of a score histogram, to which several threads add sorted batches.
#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <mutex>

#include "metrics/roc_traversal.h"
#include "metrics/sorted_scores.h"

namespace fisherkit {

// The counts of one bin. They are stored in the 8 bytes of its entry in the result, so that
// counting ties takes no additional memory.
struct BinCounts {
    static constexpr unsigned tie_bits = 12;

    std::uint64_t interior_count : 64 - tie_bits;  // scores strictly between the two edges
    std::uint64_t tie_count : tie_bits;            // scores equal to the lower edge
};

// The histogram that all threads share. Bin i has thresholds[i - 1] as its lower edge.
class SharedHistogram {
  public:
    explicit SharedHistogram(std::span<const double> thresholds)
        : thresholds_(thresholds), mutexes_(std::ssize(thresholds) / bins_per_mutex + 1) {
        result_.scores.resize(thresholds.size() + 1);
        result_.suffix_weights.resize(thresholds.size() + 2);
        std::ranges::fill(result_.scores, infinity);
        std::ranges::fill(result_.suffix_weights, 0);
    }

    void add_count(Index bin_index, Index count) {
        BinCounts counts = get_counts(bin_index);
        counts.interior_count += count;
        set_counts(bin_index, counts);
    }

    void add_sorted(std::span<const double> scores) {
        std::unique_lock<std::mutex> lock;
        Index bin_index = std::ssize(thresholds_);
        Index first_locked_bin = bin_index + 1;
        for (Index end = std::ssize(scores); end > 0;) {
            const double score = scores[end - 1];
            bin_index = find_upper_bound_galloping(thresholds_.data(), bin_index, score);
            if (bin_index < first_locked_bin) {
                if (lock) lock.unlock();
                lock = std::unique_lock(mutexes_[bin_index / bins_per_mutex]);
                first_locked_bin = bin_index - bin_index % bins_per_mutex;
            }
            Index first = end - 1;
            while (first > 0 && scores[first - 1] == score) --first;
            if (bin_index > 0 && thresholds_[bin_index - 1] == score) {
                add_ties(bin_index, end - first);
            } else {
                add_count(bin_index, end - first);
                result_.scores[bin_index] = std::min(result_.scores[bin_index], score);
            }
            end = first;
        }
    }

    // Converts the bins to the result in place, because they may fill most of the memory.
    SortedClassScores<double> finalize() && {
        Buffer<double>& scores = result_.scores;
        Buffer<double>& cumulative_counts = result_.suffix_weights;
        Index nonempty_count = 0;
        Index size = 0;
        for (Index bin_index = 0; bin_index < std::ssize(scores); ++bin_index) {
            const BinCounts counts = get_counts(bin_index);
            const Index entry_count =
                Index{counts.interior_count > 0} + Index{counts.tie_count > 0};
            // The second loop recovers the lower edge from any score in the bin.
            const bool has_only_ties = counts.tie_count > 0 && counts.interior_count == 0;
            scores[nonempty_count] = has_only_ties ? thresholds_[bin_index - 1] : scores[bin_index];
            set_counts(nonempty_count, counts);
            nonempty_count += Index{entry_count > 0};
            size += entry_count;
        }
        resize_exactly(scores, size);
        resize_exactly(cumulative_counts, size + 1);
        cumulative_counts[size] = 0;
        const auto prepend_entry = [&](double score, std::uint64_t count) {
            --size;
            scores[size] = score;
            cumulative_counts[size] = cumulative_counts[size + 1] + static_cast<double>(count);
        };
        Index bin_index = std::ssize(thresholds_);
        for (Index index = nonempty_count - 1; index >= 0; --index) {
            const double score = scores[index];
            const BinCounts counts = get_counts(index);
            if (counts.interior_count > 0) prepend_entry(score, counts.interior_count);
            if (counts.tie_count == 0) continue;
            bin_index = find_upper_bound_galloping(thresholds_.data(), bin_index, score);
            const auto overflow = tie_overflow_.extract(bin_index);
            // Adding zero converts a threshold of -0.0 to 0.0.
            prepend_entry(thresholds_[bin_index - 1] + 0,
                          counts.tie_count + (overflow ? overflow.mapped() : 0));
        }
        result_.is_binned = true;
        return std::move(result_);
    }

  private:
    // Lock striping lets threads merge their batches concurrently.
    static constexpr Index bins_per_mutex = 1 << 14;

    [[nodiscard]] BinCounts get_counts(Index bin_index) const {
        return std::bit_cast<BinCounts>(result_.suffix_weights[bin_index]);
    }

    void set_counts(Index bin_index, BinCounts counts) {
        result_.suffix_weights[bin_index] = std::bit_cast<double>(counts);
    }

    void add_ties(Index bin_index, Index count) {
        BinCounts counts = get_counts(bin_index);
        std::uint64_t tie_count = counts.tie_count + static_cast<std::uint64_t>(count);
        if (tie_count >> BinCounts::tie_bits != 0) {
            const std::scoped_lock lock(overflow_mutex_);
            tie_overflow_[bin_index] += tie_count - 1;
            tie_count = 1;
        }
        counts.tie_count = tie_count;
        set_counts(bin_index, counts);
    }

    // A bin with ties and interior scores gives two entries, so the buffer may have to grow.
    static void resize_exactly(Buffer<double>& buffer, Index size) {
        if (size > std::ssize(buffer)) {
            require_memory(count_operations(size, sizeof(double)),
                           "an ROC curve with this many tied scores");
            buffer.reserve(size);
        }
        buffer.resize(size);
    }

    std::span<const double> thresholds_;
    std::vector<std::mutex> mutexes_;
    // Until `finalize`, the minimum score and the BinCounts of each bin.
    SortedClassScores<double> result_;
    std::mutex overflow_mutex_;
    std::map<Index, std::uint64_t> tie_overflow_;  // per bin, ties that overflow its bit field
};

}  // namespace fisherkit
