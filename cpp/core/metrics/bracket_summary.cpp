#include "metrics/bracket_summary.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "arrays/float32.h"
#include "arrays/reductions.h"
#include "simd/dispatch.h"

namespace fisherkit {
namespace {

// Adds a chunk to the counts of `summary`. Returns the number of scores in (low, high), or -1 if a
// score is NaN.
template <class T>
FISHERKIT_KERNEL Index count_chunk(const T* scores, Index size, T low, T high,
                                   ClassBracketSummary* summary) {
    using Count = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
    constexpr T positive_infinity = std::numeric_limits<T>::infinity();
    // Few chunks lower `min_score_at_or_above_high`. One more count detects those, so that the
    // others skip the min reduction.
    const bool is_min_representable =
        sizeof(T) == 8 || is_float32_representable(summary->min_score_at_or_above_high);
    const T current_min = is_min_representable ? static_cast<T>(summary->min_score_at_or_above_high)
                                               : positive_infinity;
    Count non_nan_count = 0;
    Count at_or_above_low_count = 0;
    Count above_low_count = 0;
    Count at_or_above_high_count = 0;
    Count at_or_above_min_count = 0;
#pragma omp simd reduction(+ : non_nan_count, at_or_above_low_count, above_low_count, \
                               at_or_above_high_count, at_or_above_min_count)
    for (Index i = 0; i < size; ++i) {
        const T score = scores[i];
        // Not `score < low`, which g++ 14 chains to the next comparison.
        non_nan_count += score <= positive_infinity ? 1 : 0;
        at_or_above_low_count += score >= low ? 1 : 0;
        above_low_count += score > low ? 1 : 0;
        at_or_above_high_count += score >= high ? 1 : 0;
        at_or_above_min_count += score >= current_min ? 1 : 0;
    }
    if (non_nan_count != size) return -1;
    if (at_or_above_min_count != at_or_above_high_count) {
        const T chunk_min = reduce_min(positive_infinity, size, [=](Index i) FISHERKIT_INLINED {
            return scores[i] >= high ? scores[i] : positive_infinity;
        });
        summary->min_score_at_or_above_high =
            std::min<double>(summary->min_score_at_or_above_high, chunk_min);
    }
    summary->score_count += size;
    summary->count_at_or_above_low += at_or_above_low_count;
    summary->count_above_low += above_low_count;
    summary->count_at_or_above_high += at_or_above_high_count;
    return std::max<Index>(above_low_count - at_or_above_high_count, 0);
}

// Copies the scores in (low, high) to `out`, and returns their number.
template <class T>
FISHERKIT_KERNEL Index copy_inside_scores(const T* scores, Index size, T low, T high, T* out) {
    std::array<std::uint8_t, score_chunk_size + 64> flags;
#pragma omp simd
    for (Index i = 0; i < size; ++i) flags[i] = (scores[i] > low) & (scores[i] < high);
    std::memset(&flags[size], 0, 64);

    // Few scores are inside, so the flags are packed into a bit mask and only its set bits are
    // visited. The multiplication moves the low bit of each of 8 bytes into the top byte.
    constexpr std::uint64_t gather_low_bits = 0x0102040810204080U;
    Index count = 0;
    for (Index first = 0; first < size; first += 64) {
        prefetch(scores + first, 64 * sizeof(T), size * Index{sizeof(T)});  // the next chunk
        std::uint64_t mask = 0;
        for (Index offset = 0; offset < 64; offset += 8) {
            std::uint64_t eight_flags = 0;
            std::memcpy(&eight_flags, &flags[first + offset], sizeof eight_flags);
            mask |= (eight_flags * gather_low_bits >> 56U) << offset;
        }
        for (; mask != 0; mask &= mask - 1) out[count++] = scores[first + std::countr_zero(mask)];
    }
    return count;
}

}  // namespace

void BracketSummary::add(TrialClass trial_class, const VectorView& scores) {
    if (scores.buffer.is_float32_representable() && is_float32_representable(bracket.low) &&
        is_float32_representable(bracket.high)) {
        add_as<float>(classes[trial_class], scores);
    } else {
        add_as<double>(classes[trial_class], scores);
    }
}

template <class T>
void BracketSummary::add_as(ClassBracketSummary& summary, const VectorView& scores) {
    std::array<T, score_chunk_size> scratch;
    for (Index first = 0; first < scores.size; first += score_chunk_size) {
        const Index size = std::min(score_chunk_size, scores.size - first);
        const T* chunk = read_contiguous(scores.slice({first, size}), scratch.data());
        const Index inside_count = dispatch_simd<count_chunk<T>>(
            chunk, size, static_cast<T>(bracket.low), static_cast<T>(bracket.high), &summary);
        if (inside_count < 0) throw NonFiniteError();
        collect_inside(summary, std::span(chunk, size), inside_count);
    }
}

template <class T>
void BracketSummary::collect_inside(ClassBracketSummary& summary, std::span<const T> scores,
                                    Index inside_count) {
    if (summary.skip_count >= inside_count) {
        summary.skip_count -= inside_count;
        return;
    }
    std::array<T, score_chunk_size> inside_buffer;
    const T* inside = scores.data();
    if (inside_count < std::ssize(scores)) {
        inside = inside_buffer.data();
        inside_count = dispatch_simd<copy_inside_scores<T>>(
            scores.data(), std::ssize(scores), static_cast<T>(bracket.low),
            static_cast<T>(bracket.high), inside_buffer.data());
    }
    if (summary.log2_subsampling == 0) {
        summary.inside_scores.insert(summary.inside_scores.end(), inside, inside + inside_count);
    } else {
        // Random strides with mean 2^log2_subsampling avoid aliasing with periodic scores.
        const Index max_stride = (Index{2} << summary.log2_subsampling) - 1;
        Index next_index = summary.skip_count;
        for (; next_index < inside_count; next_index += 1 + random_.generate_index(max_stride)) {
            summary.inside_scores.push_back(inside[next_index]);
        }
        summary.skip_count = next_index - inside_count;
    }
    while (std::ssize(summary.inside_scores) > bracket.capacity) halve_sample(summary);
}

// Keeps one random element of each consecutive pair.
void BracketSummary::halve_sample(ClassBracketSummary& summary) {
    const std::size_t pair_count =
        (summary.inside_scores.size() + (random_.generate_bits() & 1U)) / 2;
    for (std::size_t i = 0; i < pair_count; ++i) {
        summary.inside_scores[i] = summary.inside_scores[std::min<std::size_t>(
            2 * i + (random_.generate_bits() & 1U), summary.inside_scores.size() - 1)];
    }
    summary.inside_scores.resize(pair_count);
    ++summary.log2_subsampling;
}

void BracketSummary::merge(BracketSummary other) {
    for (const TrialClass trial_class : trial_classes) {
        ClassBracketSummary& target = classes[trial_class];
        ClassBracketSummary& source = other.classes[trial_class];
        target.score_count += source.score_count;
        target.count_at_or_above_low += source.count_at_or_above_low;
        target.count_above_low += source.count_above_low;
        target.count_at_or_above_high += source.count_at_or_above_high;
        target.min_score_at_or_above_high =
            std::min(target.min_score_at_or_above_high, source.min_score_at_or_above_high);
        while (target.log2_subsampling < source.log2_subsampling) halve_sample(target);
        while (source.log2_subsampling < target.log2_subsampling) halve_sample(source);
        target.inside_scores.insert(target.inside_scores.end(), source.inside_scores.begin(),
                                    source.inside_scores.end());
        while (std::ssize(target.inside_scores) > bracket.capacity) halve_sample(target);
    }
}

BracketSummary merge_summaries(std::span<BracketSummary> parts, Bracket bracket) {
    BracketSummary merged = std::move(parts.front());
    merged.bracket = bracket;
    for (BracketSummary& part : parts.subspan(1)) merged.merge(std::move(part));
    return merged;
}

}  // namespace fisherkit
