// The ranks of each probe's positives among its negatives, without a sort of the gallery.
//
// The R sorted positive scores of a probe divide the score axis into R + 1 bins, each of which
// includes its lower edge. The rank of every positive follows from the number of negatives in each
// bin.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "scoring/pair_scanner.h"

namespace fisherkit {

// The metrics of one probe. With R positives, the i-th best has rank r_i = i + the number of
// negatives that score at least as well.
struct ProbeMetrics {
    double average_precision;       // sum(i / r_i) / R
    double average_precision_at_r;  // the same sum over r_i <= R, divided by R
    double r_precision;             // the fraction of positives with r_i <= R
    Index first_rank;               // r_1, or 0 if R = 0. The other fields are then 0 too
};

// Usage: fill `get_positive_scores` of every probe, call `sort_positives`, pass each negative pair
// to `count_negatives`, and call `compute_metrics`.
class PositiveRanking {
  public:
    // `max_positive_counts` has one element per probe, which is a row of `scanner`.
    PositiveRanking(const PairScanner& scanner, std::span<const Index> max_positive_counts);

    // The memory for one probe.
    static Index count_bytes(Index max_positive_count, int thread_count);

    // Has `max_positive_count` elements, of which the unused ones must be set to infinity.
    std::span<double> get_positive_scores(Index probe);
    void sort_positives();

    // Counts the pairs `negatives` for the probe `bounds.row`. Those in `mirrored` also count for
    // their column, which is the probe `column - first_probe_column`.
    void count_negatives(ScoreBoundsRow& bounds, const ColumnMask& negatives,
                         const ColumnMask& mirrored, Index first_probe_column, int worker);

    [[nodiscard]] std::vector<ProbeMetrics> compute_metrics() const;

  private:
    struct Candidates;

    struct Probe {
        Index first_bin;  // the offset into the arrays that have one element per bin
        std::uint32_t positive_count;
        // A uniform grid over the surrogate scores of the positives, from the lowest.
        float origin;
        float scale;
        float last_cell;
        std::int32_t first_prefetched_cell = 0;
        std::int32_t prefetched_cell_count = 0;

        // These are nondecreasing in `surrogate`, and index the probe's cells and `grid_`.
        [[nodiscard]] std::int32_t find_cell_offset(float surrogate) const;
        [[nodiscard]] Index find_cell(float surrogate) const;
    };

    template <class Body>
    void for_each_probe(Body body) const;
    void index_positives(Index probe_index);
    void prefetch_bins(const Probe& probe, const std::uint32_t* counts) const;
    // Finds the bins of the `undecided` candidates by binary search, and refines them if necessary.
    template <class GetProbe>
    void resolve_bins(ScoreBoundsRow& bounds, Candidates& candidates,
                      std::span<std::uint32_t> undecided, GetProbe get_probe) const;

    const PairScanner& scanner_;
    CompareFunction compare_ = get_compare_function();
    std::vector<Probe> probes_;
    std::vector<float> min_surrogates_;  // per probe, with a tile of padding at each end
    // The upper edge of each bin, in ascending order. The last surrogate of a probe is NaN.
    Buffer<double> scores_;
    Buffer<float> surrogates_;
    Buffer<std::uint32_t> grid_;  // per cell, the lowest bin that overlaps it
    std::vector<Buffer<std::uint32_t>> negative_counts_;  // per worker and bin
};

}  // namespace fisherkit
