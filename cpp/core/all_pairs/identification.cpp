#include "all_pairs/identification.h"

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "scoring/search.h"

namespace fisherkit {
namespace {

// The approximate size of a group of probes, which bounds the working memory.
constexpr Index identification_group_bytes = Index{1} << 25;
constexpr Index min_identification_group_size = 512;

// Counts, for each probe, the other identities that score at least its mated score.
class RankCounter {
  public:
    RankCounter(const ClassOrder& gallery, Index probe_count)
        : gallery_(gallery),
          words_per_probe_(ceil_div(std::ssize(gallery.row_indices), 64 * tile_column_count)),
          counts_(probe_count) {
        require_memory(static_cast<double>(probe_count * words_per_probe_) * sizeof(std::uint64_t),
                       "identification with this many probes");
        visited_bits_ = std::vector<std::atomic<std::uint64_t>>(probe_count * words_per_probe_);
    }

    void add(ScoreBoundsRow& bounds, const ColumnMask& nonmate_mask, double mated_score,
             float mated_surrogate) {
        const ColumnMask candidates = bounds.compare_upper_bounds(mated_surrogate) & nonmate_mask;
        if (!candidates.any()) return;
        ColumnMask outranking = bounds.compare_lower_bounds(mated_surrogate) & candidates;
        const ColumnMask undecided = candidates - outranking;
        const double* score = bounds.compute_exact_scores(undecided).data();
        outranking = outranking | undecided.filter([&](Index) { return *score++ >= mated_score; });

        Index identity_count = 0;
        Index next_class_column = 0;
        outranking.for_each([&](Index j) {
            const Index column = bounds.first_column + j;
            if (column < next_class_column) return;
            const Range rows = gallery_.get_class_range(gallery_.class_ids[column]);
            next_class_column = rows.end();
            identity_count += try_visit_identity(bounds.row, rows) ? 1 : 0;
        });
        counts_[bounds.row] += identity_count;
    }

    [[nodiscard]] Index get_count(Index probe) const { return counts_[probe]; }

  private:
    // Returns true once per probe and identity, although an identity can span several tiles. At
    // most one identity starts in a tile and continues into the next, so one bit per tile suffices.
    bool try_visit_identity(Index probe, Range rows) {
        const Index tile_index = rows.first / tile_column_count;
        if ((rows.end() - 1) / tile_column_count == tile_index) return true;
        const std::uint64_t bit = std::uint64_t{1} << (tile_index % 64);
        return (visited_bits_[probe * words_per_probe_ + tile_index / 64].fetch_or(bit) & bit) == 0;
    }

    const ClassOrder& gallery_;
    Index words_per_probe_;
    std::vector<std::atomic<Index>> counts_;
    std::vector<std::atomic<std::uint64_t>> visited_bits_;
};

// Adds the gallery rows of each probe's identity to `top_matches`, and loads no other row. A scan
// of the whole gallery also loads the rows in between, which is slow if loading projects them.
void collect_mated_matches(const EmbeddingScaler& scaler, EmbeddingSpan probes,
                           std::span<const ClassId> probe_class_ids, const Embeddings& gallery,
                           const ClassOrder& gallery_order, TopKCollector& top_matches) {
    std::vector<Index> mate_rows;
    std::vector<Range> mate_ranges(probes.size());
    for (std::size_t probe = 0; probe < probes.size(); ++probe) {
        const Range mates = gallery_order.get_class_range(probe_class_ids[probe]);
        if (probe == 0 || probe_class_ids[probe] != probe_class_ids[probe - 1]) {
            const auto rows = std::span(gallery_order.row_indices).subspan(mates.first, mates.size);
            mate_rows.insert(mate_rows.end(), rows.begin(), rows.end());
        }
        mate_ranges[probe] = {std::ssize(mate_rows) - mates.size, mates.size};
    }
    PairScanner(scaler, probes, ScanColumns::from_embeddings(gallery, mate_rows))
        .run([&](Index probe) { return mate_ranges[probe]; },
             [&](ScoreBoundsRow& bounds, int) { top_matches.filter_candidates(bounds); });
}

}  // namespace

void identify(const LabeledEmbeddings& gallery, const LabeledEmbeddings& probes, Index class_count,
              double* scores, Index* ranks) {
    const ScoringConfig config(gallery.embeddings, probes.embeddings);
    const EmbeddingScaler scaler(config, gallery.embeddings);
    const ClassOrder gallery_order(gallery, class_count);
    const ClassOrder probe_order(probes, class_count);
    const Index probe_count = std::ssize(probe_order.row_indices);
    const Gallery columns(config, gallery.embeddings, probe_count, gallery_order.row_indices);
    const Index group_count = columns.count_probe_groups(
        std::max(identification_group_bytes / config.row_bytes(), min_identification_group_size));
    EmbeddingBlock block(config);
    for (Index group_index = 0; group_index < group_count; ++group_index) {
        const Range group = Range::get_partition(probe_count, group_count, group_index);
        const auto probe_indices =
            std::span(probe_order.row_indices).subspan(group.first, group.size);
        const auto get_mate_range = [&](Index probe) {
            return gallery_order.get_class_range(probe_order.class_ids[group.first + probe]);
        };
        PairScanner scanner(scaler, block.load(probes.embeddings, probe_indices),
                            columns.get_columns());
        TopKCollector top_matches(scanner, group.size, 1);
        if (columns.is_projected_on_load()) {
            collect_mated_matches(scaler, block.rows(),
                                  std::span(probe_order.class_ids).subspan(group.first, group.size),
                                  gallery.embeddings, gallery_order, top_matches);
        } else {
            scanner.run(get_mate_range, [&](ScoreBoundsRow& bounds, int) {
                top_matches.filter_candidates(bounds);
            });
        }

        std::vector<double> mated_scores(group.size);
        for (Index probe = 0; probe < group.size; ++probe) {
            if (get_mate_range(probe).size > 0)
                mated_scores[probe] = top_matches.get_sorted_matches(probe).front().score;
        }
        RankCounter rank_counter(gallery_order, group.size);
        const auto get_all_columns = [&](Index) {
            return Range{0, std::ssize(gallery_order.row_indices)};
        };
        scanner.run(get_all_columns, [&](ScoreBoundsRow& bounds, int) {
            const Range mate_range = get_mate_range(bounds.row);
            if (mate_range.size == 0) {
                top_matches.filter_candidates(bounds);
            } else {
                rank_counter.add(bounds, bounds.valid_mask - bounds.select_columns(mate_range),
                                 mated_scores[bounds.row],
                                 scanner.compute_surrogate_threshold(mated_scores[bounds.row]));
            }
        });
        for (Index probe = 0; probe < group.size; ++probe) {
            scores[probe_indices[probe]] = top_matches.get_sorted_matches(probe).front().score;
            ranks[probe_indices[probe]] =
                get_mate_range(probe).size == 0 ? 0 : 1 + rank_counter.get_count(probe);
        }
    }
}

}  // namespace fisherkit
