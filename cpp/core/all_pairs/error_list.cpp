#include "all_pairs/error_list.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <limits>
#include <mutex>
#include <tuple>

#include "all_pairs/pair_set.h"
#include "metrics/threshold_selection.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Shorter lists raise their cutoff quickly during the pass, so a sample would cost more than it
// saves.
constexpr Index min_sampled_list_size = 1 << 12;
// A list that the sample predicts to be shorter is collected without counting it first.
constexpr Index max_uncounted_list_size = 1 << 22;
// The peak: a buffer of 1.5 times the limit, while it is reallocated.
constexpr double list_bytes_per_pair = 3 * sizeof(ScoredPair);
constexpr std::size_t error_batch_size = 256;
constexpr Index max_serial_sort_size = 1 << 18;

// Orders pairs from the worst to the best.
struct WorstFirst {
    explicit WorstFirst(TrialClass trial_class) : sign(trial_class == Negative ? -1 : 1) {}

    bool operator()(const ScoredPair& a, const ScoredPair& b) const {
        if (a.score != b.score) return sign * a.score < sign * b.score;
        return std::tie(a.index, a.test_index) < std::tie(b.index, b.test_index);
    }

    double sign;
};

// A pair that is better than exactly the pairs which the query's threshold misclassifies.
ScoredPair make_cutoff_pair(const ErrorQuery& query) {
    const Index index = query.trial_class == Negative ? std::numeric_limits<Index>::max() : -1;
    return {query.threshold, index, index};
}

// Top-k selection, shared by the threads of a scan. Each thread adds its candidates in batches. A
// full buffer is pruned to the limit, and its best pair becomes the new cutoff.
class ErrorCollector {
  public:
    ErrorCollector(const PairScanner& scanner, const PairLayout& layout, const ErrorQuery& query)
        : scanner_(scanner),
          layout_(layout),
          query_(query),
          is_worse_(query.trial_class),
          capacity_(query.limit + query.limit / 2 + 1),
          cutoff_(make_cutoff_pair(query)),
          surrogate_cutoff_(scanner.compute_surrogate_threshold(query.threshold)),
          batches_(scanner.thread_count(), Batch{{}, cutoff_}) {}

    // Filter and refine: scores a pair only if its bounds do not place it beyond the cutoff.
    FISHERKIT_KERNEL static void filter_row(ErrorCollector* self, ScoreBoundsRow* bounds,
                                            int thread_index) {
        const float cutoff = self->surrogate_cutoff_.load(std::memory_order_relaxed);
        const TrialClass trial_class = self->query_.trial_class;
        const ColumnMask undecided =
            trial_class == Negative ? bounds->compare_upper_bounds(cutoff)
                                    : bounds->valid_mask - bounds->compare_lower_bounds(cutoff);
        if (!undecided.any()) return;
        self->refine_row(*bounds,
                         undecided & select_class_columns(self->layout_, trial_class, *bounds),
                         self->batches_[thread_index]);
    }

    std::vector<ScoredPair> finalize() && {
        for (Batch& batch : batches_) merge_batch(batch);
        keep_worst_pairs(pairs_, query_.trial_class, query_.limit);
        return std::move(pairs_);
    }

  private:
    struct alignas(64) Batch {
        std::vector<ScoredPair> pairs;
        ScoredPair cutoff;  // as of the last merge
    };

    FISHERKIT_NOINLINE void refine_row(ScoreBoundsRow& bounds, const ColumnMask& columns,
                                       Batch& batch) {
        auto score = bounds.compute_exact_scores(columns).begin();
        columns.for_each([&](Index j) {
            ScoredPair pair{*score++, layout_.get_row_order()[bounds.row],
                            layout_.get_column_order()[bounds.first_column + j]};
            if (!layout_.has_test_set() && pair.index > pair.test_index)
                std::swap(pair.index, pair.test_index);
            if (is_worse_(pair, batch.cutoff)) batch.pairs.push_back(pair);
        });
        if (batch.pairs.size() >= error_batch_size) merge_batch(batch);
    }

    void merge_batch(Batch& batch) {
        const std::scoped_lock lock(mutex_);
        for (const ScoredPair& pair : batch.pairs) {
            if (!is_worse_(pair, cutoff_)) continue;
            if (pairs_.size() == pairs_.capacity())
                pairs_.reserve(std::min(2 * std::ssize(pairs_) + 1, capacity_));
            pairs_.push_back(pair);
            if (std::ssize(pairs_) < capacity_) continue;
            keep_worst_pairs(pairs_, query_.trial_class, query_.limit);
            cutoff_ = pairs_.back();
            surrogate_cutoff_ = scanner_.compute_surrogate_threshold(cutoff_.score);
        }
        batch.pairs.clear();
        batch.cutoff = cutoff_;
    }

    const PairScanner& scanner_;
    const PairLayout& layout_;
    ErrorQuery query_;
    WorstFirst is_worse_;
    Index capacity_;
    ScoredPair cutoff_;  // only worse pairs can be in the result
    std::atomic<float> surrogate_cutoff_;
    std::vector<Batch> batches_;
    alignas(64) std::mutex mutex_;
    std::vector<ScoredPair> pairs_;
};

// Splits at medians and then sorts the segments, so that threads share the work and it can be
// cancelled.
void sort_worst_first(std::vector<ScoredPair>& pairs, TrialClass trial_class) {
    const Index size = std::ssize(pairs);
    const int thread_count = choose_thread_count(50 * static_cast<double>(size));
    const auto get_start = [&](Index segment_count, Index segment) {
        return pairs.begin() + Range::get_partition(size, segment_count, segment).first;
    };
    Index count = 1;
    for (; size / count > max_serial_sort_size; count *= 2) {
        check_cancellation();
        parallel_for(count, thread_count, [&](Index segment, int) {
            std::nth_element(get_start(count, segment), get_start(2 * count, 2 * segment + 1),
                             get_start(count, segment + 1), WorstFirst(trial_class));
        });
    }
    parallel_for(count, thread_count, [&](Index segment, int) {
        std::sort(get_start(count, segment), get_start(count, segment + 1),
                  WorstFirst(trial_class));
    });
}

Index count_misclassified(PairPasses& passes, const ErrorQuery& query) {
    const Index pair_count = passes.get_pair_counts()[query.trial_class];
    Index accepted_count = query.threshold < 0 ? pair_count : 0;
    if (std::isfinite(query.threshold)) {
        const auto histogram = passes.compute_histogram(query.trial_class, {&query.threshold, 1});
        accepted_count = static_cast<Index>(
            histogram.get_accepted_weight(histogram.find_lower_bound(query.threshold)));
    }
    return query.trial_class == Negative ? accepted_count : pair_count - accepted_count;
}

// Uses a sample to predict the length of the list and the score of its last pair. A wrong
// prediction costs another pass, and never changes the result.
std::vector<ScoredPair> collect_long_list(PairPasses& passes, ErrorQuery query) {
    const TrialClass trial_class = query.trial_class;
    const Index pair_count = passes.get_pair_counts()[trial_class];
    PerClass<Index> sample_sizes{};
    sample_sizes[trial_class] = choose_sample_size(pair_count, pair_count);
    std::vector<double> sample = std::move(passes.sample_scores(sample_sizes)[trial_class]);
    const double pairs_per_sample =
        static_cast<double>(pair_count) / static_cast<double>(sample.size());
    std::erase_if(sample, [&](double score) {
        return (score >= query.threshold) != (trial_class == Negative);
    });

    if (query.limit > max_uncounted_list_size) {
        if (2 * static_cast<double>(sample.size()) * pairs_per_sample < max_uncounted_list_size) {
            auto pairs =
                passes.collect_errors({trial_class, query.threshold, max_uncounted_list_size});
            if (std::ssize(pairs) < max_uncounted_list_size) return pairs;
        }
        query.limit = std::min(query.limit, count_misclassified(passes, query));
    }
    require_memory(static_cast<double>(query.limit) * list_bytes_per_pair,
                   "a list of this many pairs (set a lower limit)");

    // The number of sampled scores in the list is about Poisson: add four standard deviations.
    const double expected_rank = static_cast<double>(query.limit) / pairs_per_sample;
    const auto rank = static_cast<Index>(expected_rank + 4 * std::sqrt(expected_rank) + 6);
    if (rank < std::ssize(sample)) {
        const auto cutoff =
            trial_class == Positive ? sample.begin() + rank : sample.end() - 1 - rank;
        std::nth_element(sample.begin(), cutoff, sample.end());
        // A positive at the threshold is accepted, so the next float64 keeps those at the cutoff.
        auto pairs = passes.collect_errors(
            {trial_class, trial_class == Positive ? std::nextafter(*cutoff, infinity) : *cutoff,
             query.limit});
        if (std::ssize(pairs) == query.limit) return pairs;
    }
    return passes.collect_errors(query);
}

}  // namespace

void keep_worst_pairs(std::vector<ScoredPair>& pairs, TrialClass trial_class, Index limit) {
    if (std::ssize(pairs) <= limit) return;
    std::nth_element(pairs.begin(), pairs.begin() + limit - 1, pairs.end(),
                     WorstFirst(trial_class));
    pairs.resize(limit);
}

std::vector<ScoredPair> LocalPasses::collect_errors(const ErrorQuery& query) {
    if (query.limit == 0 || get_pair_counts()[query.trial_class] == 0) return {};
    ErrorCollector collector(get_scanner(), get_layout(), query);
    scan(query.trial_class, [&](ScoreBoundsRow& bounds, int thread_index) {
        dispatch_simd<ErrorCollector::filter_row>(&collector, &bounds, thread_index);
    });
    return std::move(collector).finalize();
}

std::vector<ScoredPair> list_errors(PairPasses& passes, ErrorQuery query) {
    query.limit = std::min(query.limit, passes.get_pair_counts()[query.trial_class]);
    if (query.limit == 0) return {};
    std::vector<ScoredPair> pairs = query.limit < min_sampled_list_size
                                        ? passes.collect_errors(query)
                                        : collect_long_list(passes, query);
    sort_worst_first(pairs, query.trial_class);
    return pairs;
}

}  // namespace fisherkit
