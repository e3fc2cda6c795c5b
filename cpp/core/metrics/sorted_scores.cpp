// Sample sort. The scores must be copied anyway, so that copy distributes them into buckets, by
// class and by key. The key is a range of scores or a condition. Each bucket is then sorted in
// place.
#include "metrics/sorted_scores.h"

#include <array>
#include <cmath>
#include <numeric>
#include <type_traits>
#include <utility>
#include <vector>

#include "arrays/random.h"
#include "arrays/sort.h"
#include "metrics/payload_sort.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// A bucket is 2 * key + class. Trials of weight zero go to the bucket after the last.
using RangeBucket = std::uint16_t;
using ConditionBucket = std::uint32_t;

// A range of this size sorts in a fraction of a second, which bounds the cancellation latency.
constexpr Index max_range_size = Index{1} << 25;
constexpr Index samples_per_range = 2048;

template <class T>
struct BucketKeys {
    Index count = 0;
    std::vector<T> splitters;                // between the ranges, for a RangeBucket
    const ClassId* condition_ids = nullptr;  // for a ConditionBucket
};

// Returns false if a score is NaN.
template <class T, class Bucket>
FISHERKIT_KERNEL bool find_buckets(const Trials* trials, Range rows, const T* scores,
                                   const BucketKeys<T>* keys, Bucket* buckets) {
    const Index size = rows.size;
    int has_nan = 0;
#pragma omp simd reduction(| : has_nan)
    for (Index i = 0; i < size; ++i) has_nan |= std::isnan(scores[i]);
    if (const std::uint8_t* is_positive = trials->is_positive) {
#pragma omp simd
        for (Index i = 0; i < size; ++i) buckets[i] = is_positive[rows.first + i] != 0;
    } else {
        std::fill_n(buckets, size, trials->trial_class);
    }
    if constexpr (std::is_same_v<Bucket, ConditionBucket>) {
        const ClassId* condition_ids = keys->condition_ids + rows.first;
#pragma omp simd
        for (Index i = 0; i < size; ++i) buckets[i] += 2 * static_cast<Bucket>(condition_ids[i]);
    } else {
        for (const T splitter : keys->splitters) {
#pragma omp simd
            for (Index i = 0; i < size; ++i) buckets[i] += scores[i] >= splitter ? 2 : 0;
        }
    }
    if (const double* weights = trials->weights) {
        const auto discard_bucket = static_cast<Bucket>(2 * keys->count);
        for (Index i = 0; i < size; ++i) {
            buckets[i] = weights[rows.first + i] > 0 ? buckets[i] : discard_bucket;
        }
    }
    return has_nan == 0;
}

// Adds the histogram of `buckets` to `counts`. Returns whether that leaves a count above zero.
template <class Bucket>
FISHERKIT_KERNEL bool count_buckets(const Bucket* buckets, Index size, std::span<Index> counts) {
    // Up to this many buckets, one vectorized pass per bucket is faster than scalar increments.
    constexpr std::size_t max_vectorized_buckets = 24;
    Index max_count = 0;
    if (counts.size() > max_vectorized_buckets) {
        for (Index i = 0; i < size; ++i) {
            if (buckets[i] < counts.size()) max_count = std::max(max_count, ++counts[buckets[i]]);
        }
        return max_count > 0;
    }
    for (std::size_t bucket = 0; bucket < counts.size(); ++bucket) {
        Bucket count = 0;
        for (Index i = 0; i < size; ++i) count += buckets[i] == static_cast<Bucket>(bucket);
        max_count = std::max(max_count, counts[bucket] += count);
    }
    return max_count > 0;
}

// Quantiles of a random sample, which divide the scores into ranges of nearly equal size.
template <class T>
std::vector<T> choose_splitters(std::span<const Trials> arrays, Index trial_count,
                                Index range_count) {
    if (range_count == 1) return {};
    std::vector<T> sample;
    Random random;
    for (const Trials& trials : arrays) {
        std::vector<Index> indices(
            ceil_div(trials.scores.size, 1 + trial_count / (range_count * samples_per_range)));
        for (Index& index : indices) index = random.generate_index(trials.scores.size);
        sample.resize(sample.size() + indices.size());
        copy_elements(trials.scores, indices, sample.data() + sample.size() - indices.size());
    }
    if (std::ranges::any_of(sample, [](T score) { return std::isnan(score); })) {
        throw NonFiniteError();
    }
    SortFunctions<T>::sort(sample);
    std::vector<T> splitters;
    for (Index range = 1; range < range_count; ++range) {
        splitters.push_back(
            sample[Range::get_partition(std::ssize(sample), range_count, range).first]);
    }
    return splitters;
}

// Writes one output for all score ranges, or one for each condition.
template <class T, class Bucket>
class BucketSorter {
  public:
    BucketSorter(std::span<const Trials> arrays, Index trial_count, BucketKeys<T> keys,
                 int thread_count, std::span<SortedScores<T>> outputs)
        : arrays_(arrays),
          keys_(std::move(keys)),
          outputs_(outputs),
          bucket_count_(2 * keys_.count),
          thread_count_(thread_count),
          // Limited so that `slices_` stays small relative to the scores.
          partition_count_(static_cast<int>(
              std::clamp<Index>(trial_count / (16 * bucket_count_), 1, thread_count))),
          counting_thread_count_(
              std::min(partition_count_,
                       choose_thread_count(estimate_scan_time(static_cast<double>(trial_count))))),
          slices_(partition_count_, std::vector<Range>(bucket_count_)) {}

    void sort() {
        parallel_for(partition_count_, counting_thread_count_,
                     [&](Index partition, int) { count_trials(partition); });
        allocate_outputs();
        parallel_for(partition_count_, partition_count_,
                     [&](Index partition, int) { distribute_trials(partition); });
        // Ranges have equal sizes only when their two classes are taken together.
        constexpr Index buckets_per_task = is_by_condition ? 1 : 2;
        parallel_for_blocks(bucket_count_, buckets_per_task, thread_count_, [&](Range block, int) {
            for (Index bucket = block.first; bucket < block.end(); ++bucket) {
                const Index first = slices_.front()[bucket].first;
                sort_scores_with_payload(get_output(bucket),
                                         {first, slices_.back()[bucket].end() - first});
            }
        });
        if (arrays_[0].weights == nullptr) return;
        parallel_for(2 * std::ssize(outputs_), thread_count_,
                     [&](Index bucket, int) { get_output(bucket).compute_suffix_weights(); });
    }

  private:
    static constexpr bool is_by_condition = std::is_same_v<Bucket, ConditionBucket>;

    [[nodiscard]] SortedClassScores<T>& get_output(Index bucket) const {
        return outputs_[is_by_condition ? bucket / 2 : 0].get_class(TrialClass(bucket % 2));
    }

    // Calls visit(rows, scores, buckets) for the chunks of one partition of every array. With
    // `should_copy`, `scores` is a copy, so another thread cannot write a NaN after the check.
    template <class Visit>
    void visit_chunks(Index partition, bool should_copy, Visit visit) const {
        std::array<T, score_chunk_size> scratch;
        std::array<Bucket, score_chunk_size> buckets;
        for (const Trials& trials : arrays_) {
            const Range range =
                Range::get_partition(trials.scores.size, partition_count_, partition);
            for (Index first = range.first; first < range.end(); first += score_chunk_size) {
                const Range rows{first, std::min(score_chunk_size, range.end() - first)};
                const T* scores = read_contiguous(trials.scores.slice(rows), scratch.data());
                if (should_copy && scores != scratch.data()) {
                    std::copy_n(scores, rows.size, scratch.data());
                    scores = scratch.data();
                }
                if (!dispatch_simd<find_buckets<T, Bucket>>(&trials, rows, scores, &keys_,
                                                            buckets.data())) {
                    throw NonFiniteError();
                }
                visit(rows, scores, buckets.data());
                if (rows.size == score_chunk_size) check_cancellation();
            }
        }
    }

    void count_trials(Index partition) {
        std::vector<Index> counts(bucket_count_);
        visit_chunks(partition, false, [&](Range rows, const T*, const Bucket* buckets) {
            dispatch_simd<count_buckets<Bucket>>(buckets, rows.size, std::span(counts));
        });
        for (Index bucket = 0; bucket < bucket_count_; ++bucket) {
            slices_[partition][bucket].size = counts[bucket];
        }
    }

    // A prefix sum over the slices of each output gives their offsets and its size.
    void allocate_outputs() {
        const Index stride = 2 * std::ssize(outputs_);
        for (Index first_bucket = 0; first_bucket < stride; ++first_bucket) {
            Index size = 0;
            for (Index bucket = first_bucket; bucket < bucket_count_; bucket += stride) {
                for (auto& partition_slices : slices_) {
                    partition_slices[bucket].first = size;
                    size = partition_slices[bucket].end();
                }
            }
            SortedClassScores<T>& output = get_output(first_bucket);
            output.scores.resize(size);
            if (arrays_[0].weights != nullptr) output.weights.resize(size);
            if (arrays_[0].group_ids != nullptr) output.group_ids.resize(size);
            if (arrays_[0].second_group_ids != nullptr) output.second_group_ids.resize(size);
        }
    }

    void distribute_trials(Index partition) {
        distribute_column(partition, &SortedClassScores<T>::scores,
                          [](Index, T score) { return score + T{0}; });  // converts -0.0 to 0.0
        const auto distribute_payload = [&](auto column, const auto* values) {
            if (values == nullptr) return;
            distribute_column(partition, column, [=](Index row, T) { return values[row]; });
        };
        distribute_payload(&SortedClassScores<T>::weights, arrays_[0].weights);
        distribute_payload(&SortedClassScores<T>::group_ids, arrays_[0].group_ids);
        distribute_payload(&SortedClassScores<T>::second_group_ids, arrays_[0].second_group_ids);
    }

    // Throws InputChangedError if the buckets do not have the sizes that `count_trials` found.
    template <class Value, class GetValue>
    void distribute_column(Index partition, Buffer<Value> SortedClassScores<T>::* column,
                           GetValue get_value) {
        std::vector<Value*> cursors(bucket_count_ + 1);
        std::vector<Index> excess_counts(bucket_count_);  // the trials seen, minus the capacity
        for (Index bucket = 0; bucket < bucket_count_; ++bucket) {
            const Range slice = slices_[partition][bucket];
            cursors[bucket] = (get_output(bucket).*column).data() + slice.first;
            excess_counts[bucket] = -slice.size;
        }
        std::array<Value, score_chunk_size> discarded;
        visit_chunks(partition, true, [&](Range rows, const T* scores, const Bucket* buckets) {
            if (dispatch_simd<count_buckets<Bucket>>(buckets, rows.size,
                                                     std::span(excess_counts))) {
                throw InputChangedError();
            }
            Value** cursor = cursors.data();
            cursor[bucket_count_] = discarded.data();
            for (Index i = 0; i < rows.size; ++i) {
                *cursor[buckets[i]]++ = get_value(rows.first + i, scores[i]);
            }
        });
        if (std::ranges::min(excess_counts) < 0) throw InputChangedError();
    }

    std::span<const Trials> arrays_;
    BucketKeys<T> keys_;
    std::span<SortedScores<T>> outputs_;
    Index bucket_count_;
    int thread_count_;
    int partition_count_;
    int counting_thread_count_;
    std::vector<std::vector<Range>> slices_;  // [partition][bucket]: a range of the bucket's output
};

}  // namespace

template <class T>
SortedScores<T> sort_trials(std::span<const Trials> arrays) {
    Index trial_count = 0;
    for (const Trials& trials : arrays) trial_count += trials.scores.size;
    const auto size = static_cast<double>(trial_count);
    require_memory(size * arrays[0].count_bytes_per_trial<T>(), "sorting the scores");
    const int thread_count = choose_thread_count(sort_nanoseconds_per_score * size);
    const Index range_count =
        thread_count * std::max<Index>(1, ceil_div(trial_count, thread_count * max_range_size));
    BucketKeys<T> keys{range_count, choose_splitters<T>(arrays, trial_count, range_count)};
    SortedScores<T> sorted;
    BucketSorter<T, RangeBucket>(arrays, trial_count, std::move(keys), thread_count, {&sorted, 1})
        .sort();
    return sorted;
}

template <class T>
std::vector<SortedScores<T>> sort_conditions(const Trials& trials, const ClassId* condition_ids,
                                             Index condition_count) {
    const auto size = static_cast<double>(trials.scores.size);
    require_memory(size * trials.count_bytes_per_trial<T>() +
                       static_cast<double>(condition_count) * sizeof(SortedScores<T>),
                   "sorting the scores by condition");
    std::vector<SortedScores<T>> sorted(condition_count);
    BucketSorter<T, ConditionBucket>({&trials, 1}, trials.scores.size,
                                     {condition_count, {}, condition_ids},
                                     choose_thread_count(sort_nanoseconds_per_score * size), sorted)
        .sort();
    return sorted;
}

template <class T>
void reindex_groups(SortedScores<T>& scores) {
    const std::array columns{&scores.negatives.group_ids, &scores.negatives.second_group_ids,
                             &scores.positives.group_ids, &scores.positives.second_group_ids};
    std::vector<ClassId> new_ids;
    for (const auto* column : columns) {
        for (const ClassId group : *column) {
            if (group >= std::ssize(new_ids)) new_ids.resize(Index{group} + 1);
            new_ids[group] = 1;
        }
    }
    scores.group_count = std::ranges::count(new_ids, 1);
    if (scores.group_count == std::ssize(new_ids)) return;
    std::exclusive_scan(new_ids.begin(), new_ids.end(), new_ids.begin(), 0);
    for (auto* column : columns) {
        for (ClassId& group : *column) group = new_ids[group];
    }
}

template void reindex_groups(SortedScores<float>&);
template void reindex_groups(SortedScores<double>&);
template SortedScores<float> sort_trials(std::span<const Trials>);
template SortedScores<double> sort_trials(std::span<const Trials>);
template std::vector<SortedScores<float>> sort_conditions(const Trials&, const ClassId*, Index);
template std::vector<SortedScores<double>> sort_conditions(const Trials&, const ClassId*, Index);

}  // namespace fisherkit
