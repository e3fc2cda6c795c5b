// A SIMD sort of integers is several times faster than an indirect sort. Each row is therefore
// packed into one key: the leading bits of its score, followed by its index.
#include "metrics/payload_sort.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <limits>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "arrays/sort.h"
#include "simd/dispatch.h"
#include "system/execution_context.h"

namespace fisherkit {
namespace {

using SortKey = std::uint64_t;

template <class Value>
std::span<Value> get_rows(Buffer<Value>& column, Range rows) {
    return std::span(column).subspan(rows.first, rows.size);
}

// An order-preserving map from IEEE 754 values to unsigned integers.
template <class T>
FISHERKIT_KERNEL SortKey make_sort_key(T score) {
    using Bits = std::conditional_t<std::is_same_v<T, float>, std::uint32_t, std::uint64_t>;
    constexpr auto sign = std::bit_cast<Bits>(-T{0});
    const auto bits = std::bit_cast<Bits>(score);
    return bits < sign ? bits | sign : ~bits;
}

template <class T>
FISHERKIT_KERNEL void write_sort_keys(const T* scores, SortKey size, int index_bit_count,
                                      SortKey* keys) {
    SortKey min_key = make_sort_key(scores[0]);
    SortKey max_key = min_key;
    for (SortKey i = 0; i < size; ++i) {
        min_key = std::min(min_key, make_sort_key(scores[i]));
        max_key = std::max(max_key, make_sort_key(scores[i]));
    }
    const int dropped_bit_count =
        std::max(0, index_bit_count - std::countl_zero(max_key - min_key));
#pragma omp simd
    for (SortKey i = 0; i < size; ++i) {
        keys[i] = (make_sort_key(scores[i]) - min_key) >> dropped_bit_count << index_bit_count | i;
    }
}

template <class Value>
void permute_column(Buffer<Value>& column, Range rows, std::span<const SortKey> keys,
                    int index_bit_count) {
    if (column.empty()) return;
    const SortKey index_mask = (SortKey{1} << index_bit_count) - 1;
    const std::span values = get_rows(column, rows);
    Buffer<Value> original(rows.size);
    std::ranges::copy(values, original.begin());
    for (Index i = 0; i < rows.size; ++i) values[i] = original[keys[i] & index_mask];
    check_cancellation();
}

template <class T>
void sort_ties(SortedClassScores<T>& trials, Range ties) {
    if (trials.group_ids.empty())
        return SortFunctions<double>::sort(get_rows(trials.weights, ties));
    const bool has_weights = !trials.weights.empty();
    const bool has_second_groups = !trials.second_group_ids.empty();
    if (!has_weights && !has_second_groups) {
        std::ranges::sort(get_rows(trials.group_ids, ties));
        return;
    }
    std::vector<std::tuple<ClassId, ClassId, double>> rows;
    rows.reserve(ties.size);
    for (Index i = ties.first; i < ties.end(); ++i) {
        rows.emplace_back(trials.group_ids[i], has_second_groups ? trials.second_group_ids[i] : 0,
                          has_weights ? trials.weights[i] : 0);
    }
    std::ranges::sort(rows);
    for (Index i = ties.first; i < ties.end(); ++i) {
        const auto [group, second_group, weight] = rows[i - ties.first];
        trials.group_ids[i] = group;
        if (has_second_groups) trials.second_group_ids[i] = second_group;
        if (has_weights) trials.weights[i] = weight;
    }
}

}  // namespace

template <class T>
// NOLINTNEXTLINE(misc-no-recursion)
void sort_scores_with_payload(SortedClassScores<T>& trials, Range rows) {
    const std::span scores = get_rows(trials.scores, rows);
    if (trials.weights.empty() && trials.group_ids.empty()) return SortFunctions<T>::sort(scores);
    if (std::ranges::adjacent_find(scores, std::not_equal_to{}) == scores.end()) {
        return sort_ties(trials, rows);
    }
    const int index_bit_count =
        std::numeric_limits<SortKey>::digits - std::countl_zero(scores.size() - 1);
    Buffer<SortKey> keys(rows.size);
    dispatch_simd<write_sort_keys<T>>(scores.data(), scores.size(), index_bit_count, keys.data());
    SortFunctions<SortKey>::sort(keys);
    permute_column(trials.scores, rows, keys, index_bit_count);
    permute_column(trials.weights, rows, keys, index_bit_count);
    permute_column(trials.group_ids, rows, keys, index_bit_count);
    permute_column(trials.second_group_ids, rows, keys, index_bit_count);

    // Rows with equal leading bits span a narrow range, so the recursion resolves further bits.
    for (Index first = 0, end = 0; first < rows.size; first = end++) {
        while (end < rows.size && (keys[end] ^ keys[first]) >> index_bit_count == 0) ++end;
        if (end - first > 1) sort_scores_with_payload(trials, {rows.first + first, end - first});
    }
}

template void sort_scores_with_payload(SortedClassScores<float>&, Range);
template void sort_scores_with_payload(SortedClassScores<double>&, Range);

}  // namespace fisherkit
