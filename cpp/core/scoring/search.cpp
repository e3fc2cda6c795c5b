#include "scoring/search.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>

#include "arrays/sort.h"
#include "scoring/shortlist.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr Index max_mutex_count = 1024;
// From this k, a SIMD sort finds the k-th score faster than std::nth_element.
constexpr Index min_k_for_sort = 16;
// The approximate working memory of one group of probes.
constexpr Index probe_group_bytes = Index{1} << 26;
constexpr Index min_probes_per_group = 512;
// From this count, packing matches into integers for a SIMD sort is faster than std::sort.
constexpr Index min_packed_match_count = 32;

// An order-reversing map from scores to unsigned integers. -0 and 0 have the same key.
std::uint64_t make_descending_key(double score) {
    const auto bits = std::bit_cast<std::uint64_t>(score + 0);
    return bits ^ (((bits >> 63U) - 1) >> 1U);
}

// Sorts matches whose scores are equal in all but their last bits.
void sort_near_ties(std::span<Match> matches) {
    const auto has_other_score = [&](const Match& match) {
        return match.score != matches[0].score;
    };
    if (std::ssize(matches) < min_packed_match_count ||
        std::ranges::any_of(matches, has_other_score)) {
        std::ranges::sort(matches, std::less{});
        return;
    }
    Buffer<std::uint64_t> columns(matches.size());
    std::ranges::transform(matches, columns.begin(), &Match::column);
    SortFunctions<std::uint64_t>::sort(columns);
    for (std::size_t i = 0; i < matches.size(); ++i)
        matches[i].column = static_cast<Index>(columns[i]);
}

// A SIMD sort of integers, each of which holds the leading bits of a score and the match's index.
void sort_matches(std::span<Match> matches) {
    if (std::ssize(matches) < min_packed_match_count) {
        std::ranges::sort(matches, std::less{});
        return;
    }
    const std::uint64_t index_mask = std::bit_ceil(matches.size()) - 1;
    Buffer<std::uint64_t> keys(matches.size());
    Buffer<Match> unsorted(matches.size());
    for (std::size_t i = 0; i < matches.size(); ++i) {
        keys[i] = (make_descending_key(matches[i].score) & ~index_mask) | i;
        unsorted[i] = matches[i];
    }
    SortFunctions<std::uint64_t>::sort(keys);
    for (std::size_t i = 0; i < matches.size(); ++i) matches[i] = unsorted[keys[i] & index_mask];
    for (std::size_t first = 0, end = 1; first < matches.size(); first = end++) {
        while (end < matches.size() && (keys[end] ^ keys[first]) <= index_mask) ++end;
        if (end - first > 1) sort_near_ties(matches.subspan(first, end - first));
    }
}

}  // namespace

TopKCollector::TopKCollector(const PairScanner& scanner, Index row_count, Index k,
                             Index column_count)
    : scanner_(scanner),
      k_(k),
      capacity_(std::min(k + ceil_div(k, 2) - 1, column_count) + 1),
      buffers_(row_count),
      mutexes_(std::min(row_count, max_mutex_count)) {
    require_memory(static_cast<double>(row_count) * static_cast<double>(capacity_) * sizeof(Match),
                   "storing the top-k candidates");
    matches_.resize(row_count * capacity_);
    for (CandidateBuffer& buffer : buffers_) {
        buffer.surrogate_threshold.store(scanner.compute_surrogate_threshold(-infinity),
                                         std::memory_order_relaxed);
    }
}

void TopKCollector::filter_candidates(ScoreBoundsRow& bounds) {
    const float surrogate_threshold =
        buffers_[bounds.row].surrogate_threshold.load(std::memory_order_relaxed);
    ColumnMask columns = bounds.compare_upper_bounds(surrogate_threshold) & bounds.valid_mask;
    if (!columns.any()) return;
    // While the threshold is still low, the k-th largest lower bound of this tile is a tighter
    // filter.
    if (k_ < tile_column_count / 4 && columns.count() > 4 * k_ + 8) {
        std::array<float, tile_column_count> negated_lower_bounds;
        Index count = 0;
        columns.for_each([&](Index j) { negated_lower_bounds[count++] = -bounds.lower[j]; });
        SortFunctions<float>::sort(std::span(negated_lower_bounds).first(count));
        columns = columns & bounds.compare_upper_bounds(-negated_lower_bounds[k_ - 1]);
    }
    add_candidates(bounds, columns);
}

void TopKCollector::add_candidates(ScoreBoundsRow& bounds, const ColumnMask& columns) {
    const double* score = bounds.compute_exact_scores(columns).data();
    CandidateBuffer& buffer = buffers_[bounds.row];
    Match* matches = &matches_[bounds.row * capacity_];
    const std::scoped_lock lock(mutexes_[bounds.row % max_mutex_count]);
    columns.for_each([&](Index j) {
        matches[buffer.size] = {*score, bounds.first_column + j};
        buffer.size += *score++ >= buffer.threshold ? 1 : 0;
        if (buffer.size == capacity_) prune_candidates(bounds.row);
    });
}

void TopKCollector::prune_candidates(Index row) {
    CandidateBuffer& buffer = buffers_[row];
    Match* matches = &matches_[row * capacity_];
    if (k_ >= min_k_for_sort) {
        Buffer<double> scores(buffer.size);
        std::transform(matches, matches + buffer.size, scores.begin(), std::mem_fn(&Match::score));
        SortFunctions<double>::sort(scores);
        buffer.threshold = scores[buffer.size - k_];
        Index kept_count = 0;
        for (Index i = 0; i < buffer.size; ++i) {
            matches[kept_count] = matches[i];
            kept_count += matches[i].score >= buffer.threshold ? 1 : 0;
        }
        buffer.size = kept_count;
    }
    if (buffer.size > k_) {
        std::nth_element(matches, matches + k_ - 1, matches + buffer.size);
        buffer.threshold = matches[k_ - 1].score;
        buffer.size = k_;
    }
    buffer.surrogate_threshold.store(scanner_.compute_surrogate_threshold(buffer.threshold),
                                     std::memory_order_relaxed);
}

std::span<const Match> TopKCollector::get_sorted_matches(Index row) {
    if (buffers_[row].size > k_) prune_candidates(row);
    const auto matches = std::span(matches_).subspan(row * capacity_, buffers_[row].size);
    sort_matches(matches);
    return matches;
}

Gallery::Gallery(const ScoringConfig& config, const Embeddings& embeddings, Index probe_count,
                 std::span<const Index> order)
    : probe_count_(probe_count),
      projected_(config),
      columns_(ScanColumns::from_embeddings(embeddings, order)) {
    if (is_projected_on_load() && columns_.count <= probe_count) {
        columns_ = ScanColumns::from_embeddings(columns_.load({0, columns_.count}, projected_));
    }
}

void search(const Embeddings& gallery, const Embeddings& probes, Index k, double* scores,
            Index* indices) {
    const ScoringConfig config(gallery, probes);
    const EmbeddingScaler scaler(config, gallery);
    const double sign = config.score_type == ScoreType::Distance ? -1 : 1;
    const Index bytes_per_probe = 2 * config.row_bytes() + 2 * k * Index{sizeof(Match)};
    const std::vector<Index> shortlist = select_shortlist(gallery, probes, k);
    const Gallery columns(config, gallery, probes.matrix.rows, shortlist);
    const Index column_count = columns.get_columns().count;
    const Index group_count = columns.count_probe_groups(
        std::max(probe_group_bytes / bytes_per_probe, min_probes_per_group));
    EmbeddingBlock block(config);
    for (Index index = 0; index < group_count; ++index) {
        const Range group = Range::get_partition(probes.matrix.rows, group_count, index);
        PairScanner scanner(scaler, block.load(probes, group), columns.get_columns());
        TopKCollector top_k(scanner, group.size, k, column_count);
        scanner.run([&](Index) { return Range{0, column_count}; },
                    [&](ScoreBoundsRow& bounds, int) { top_k.filter_candidates(bounds); });
        const int thread_count = choose_thread_count(50 * static_cast<double>(group.size * k));
        parallel_for_blocks(
            group.size, ceil_div(tile_column_count, k), thread_count, [&](Range rows, int) {
                for (Index row = rows.first; row < rows.end(); ++row) {
                    const std::span<const Match> matches = top_k.get_sorted_matches(row);
                    for (Index i = 0; i < k; ++i) {
                        scores[(group.first + row) * k + i] = sign * matches[i].score + 0;
                        const Index column = matches[i].column;
                        indices[(group.first + row) * k + i] =
                            shortlist.empty() ? column : shortlist[column];
                    }
                }
            });
    }
}

}  // namespace fisherkit
