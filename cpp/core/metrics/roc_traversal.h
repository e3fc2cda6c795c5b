// Traversal of the ROC curve. The TPR increases once per distinct positive score and is constant in
// between, so one segment per such score determines the curve.
#pragma once

#include <vector>

#include "metrics/sorted_scores.h"
#include "system/threads.h"

namespace fisherkit {

// The weights of the true and false positives at some threshold.
struct AcceptedWeights {
    double tp;
    double fp;
};

// The cross product (b - a) x (c - b) in (fp, tp) coordinates. It is negative for a clockwise turn
// at b, as on a concave ROC curve, and zero for collinear points.
inline double compute_orientation(AcceptedWeights a, AcceptedWeights b, AcceptedWeights c) {
    return (b.fp - a.fp) * (c.tp - b.tp) - (b.tp - a.tp) * (c.fp - b.fp);
}

struct RocSegment {
    double score;
    AcceptedWeights before;  // when accepting scores > `score`
    AcceptedWeights after;   // when accepting scores >= `score`
    Index first_negative_above;
};

// std::upper_bound on scores[0, end) as an index, by galloping (exponential) search from the end.
// The cost is logarithmic in the distance of the result from `end`.
template <class T>
Index find_upper_bound_galloping(const T* scores, Index end, T value) {
    // A branchless linear search comes first: short distances are common and unpredictable.
    constexpr Index window_size = 4;
    constexpr int max_window_count = 8;
    for (int window = 0; end >= window_size && window < max_window_count; ++window) {
        Index above_count = 0;
        for (Index i = 1; i <= window_size; ++i) above_count += scores[end - i] > value;
        end -= above_count;
        if (above_count < window_size) return end;
    }
    Index stride = window_size;
    for (; stride < end && scores[end - stride] > value; stride *= 2) end -= stride;
    return std::upper_bound(scores + std::max<Index>(end - stride, 0), scores + end, value) -
           scores;
}

// Calls visit(segment), in descending order of score, for each run of tied positives whose last
// index is in `positive_range`.
template <class T, class Visit>
void for_each_segment(const SortedScores<T>& scores, Range positive_range, Visit&& visit) {
    const SortedClassScores<T>& positives = scores.positives;
    const SortedClassScores<T>& negatives = scores.negatives;
    const auto find_run_start = [](const T* values, Index end, T value) {
        if (end == 0 || values[end - 1] < value) return end;
        return std::lower_bound(values, values + end, value) - values;
    };
    Index end = positive_range.end();
    if (end < positives.size()) end = positives.find_lower_bound(positives.scores[end]);
    Index negatives_end = negatives.size();
    while (end > positive_range.first) {
        const T score = positives.scores[end - 1];
        const Index first = find_run_start(positives.scores.data(), end - 1, score);
        const Index first_negative_above =
            find_upper_bound_galloping(negatives.scores.data(), negatives_end, score);
        negatives_end = find_run_start(negatives.scores.data(), first_negative_above, score);
        visit(RocSegment{
            score,
            {positives.get_accepted_weight(end),
             negatives.get_accepted_weight(first_negative_above)},
            {positives.get_accepted_weight(first), negatives.get_accepted_weight(negatives_end)},
            first_negative_above});
        end = first;
    }
}

// Constant, so that the rounding of sums does not depend on the thread count.
inline constexpr Index traversal_block_size = 1 << 15;

// Computes summarize(block) in parallel for the blocks of [0, size). Returns the results in
// descending order of index.
template <class Summarize>
auto summarize_blocks(Index size, Summarize summarize) {
    constexpr double nanoseconds_per_score = 4;
    std::vector<decltype(summarize(Range{}))> results(ceil_div(size, traversal_block_size));
    parallel_for_blocks(size, traversal_block_size,
                        choose_thread_count(nanoseconds_per_score * static_cast<double>(size)),
                        [&](Range block, int) {
                            results.rbegin()[block.first / traversal_block_size] = summarize(block);
                        });
    return results;
}

// Binary search: the first index in [0, size) that satisfies `predicate`, or `size` if none does.
// The predicate must also hold at every later index.
template <class Predicate>
Index find_partition_point(Index size, Predicate predicate) {
    Index first = 0;
    while (first < size) {
        const Index middle = first + (size - first) / 2;
        if (predicate(middle)) {
            size = middle;
        } else {
            first = middle + 1;
        }
    }
    return first;
}

}  // namespace fisherkit
