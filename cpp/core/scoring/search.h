// Exact k-nearest-neighbor search on top of PairScanner.
#pragma once

#include <atomic>
#include <limits>
#include <mutex>
#include <vector>

#include "scoring/pair_scanner.h"

namespace fisherkit {

struct Match {
    double score;
    Index column;

    // Orders by descending score, then by ascending column.
    friend bool operator<(const Match& a, const Match& b) {
        return a.score > b.score || (a.score == b.score && a.column < b.column);
    }
};

// Top-k selection for each row, shared by the workers of a scan. Candidates that reach the row's
// threshold are appended to an unordered buffer of 1.5 k matches. A full buffer is pruned to its k
// best, and the k-th score becomes the new threshold.
class TopKCollector {
  public:
    // No row may be compared with more than `column_count` columns.
    TopKCollector(const PairScanner& scanner, Index row_count, Index k,
                  Index column_count = std::numeric_limits<Index>::max());

    // The scan callback: refines and adds the pairs whose upper bound reaches the threshold.
    void filter_candidates(ScoreBoundsRow& bounds);

    // Returns at most `k` matches, best first. No scan may be adding to `row` concurrently.
    std::span<const Match> get_sorted_matches(Index row);

  private:
    struct CandidateBuffer {
        std::atomic<float> surrogate_threshold;
        double threshold = -infinity;
        Index size = 0;
    };

    void add_candidates(ScoreBoundsRow& bounds, const ColumnMask& columns);
    void prune_candidates(Index row);

    const PairScanner& scanner_;
    Index k_;
    Index capacity_;
    Buffer<Match> matches_;
    std::vector<CandidateBuffer> buffers_;
    std::vector<std::mutex> mutexes_;
};

// The gallery as the columns of one scan per group of probes. Each row is projected only once: the
// smaller of the gallery and the probes is stored projected, and the other is streamed.
class Gallery {
  public:
    // `order` is as for ScanColumns::from_embeddings.
    Gallery(const ScoringConfig& config, const Embeddings& embeddings, Index probe_count,
            std::span<const Index> order = {});

    [[nodiscard]] const ScanColumns& get_columns() const { return columns_; }
    [[nodiscard]] bool is_projected_on_load() const { return columns_.projection_nanoseconds > 0; }
    [[nodiscard]] Index count_probe_groups(Index preferred_group_size) const {
        return ceil_div(probe_count_,
                        is_projected_on_load() ? columns_.count : preferred_group_size);
    }

  private:
    Index probe_count_;
    EmbeddingBlock projected_;
    ScanColumns columns_;
};

// Writes the `k` best scores of each probe and their gallery row indices; distances are not
// negated. Requires k <= gallery size.
void search(const Embeddings& gallery, const Embeddings& probes, Index k, double* scores,
            Index* indices);

}  // namespace fisherkit
