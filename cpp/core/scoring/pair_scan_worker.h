// The state of one thread during `PairScanner::run`.
#pragma once

#include <array>
#include <bitset>
#include <vector>

#include "scoring/pair_scanner.h"

namespace fisherkit {

// A strip's products fit in the L1 cache. A chunk is the unit of quantization and of the choice of
// the filter level.
inline constexpr Index strip_height = 4 * microkernel_row_count;
inline constexpr Index chunk_height = 384;
static_assert(chunk_height % strip_height == 0);

class PairScanWorker {
  public:
    PairScanWorker(PairScanner& scanner, ReductionSelector& selector,
                   const PairScanner::ColumnRangeFunction& get_column_range,
                   const PairScanner::Callback& callback, int worker);

    // Compares the rows of `chunks` with one tile of columns.
    void run(Range chunks, Range columns);

  private:
    // Returns the columns that any of `rows` is compared with, relative to the tile.
    [[nodiscard]] Range get_tile_range(Range rows) const;
    [[nodiscard]] Precision choose_precision() const;
    const QuantizedEmbeddings& get_quantized_columns(FilterLevel level);

    void run_chunk(Index chunk, Range rows);
    // Returns the number of products.
    Index scan_chunk(Index chunk, Range rows, FilterLevel level);
    // Returns whether the row is compared with any column of the tile.
    bool begin_row(Index row);
    void visit_products(Range strip, const QuantizedEmbeddings& rows, Index first_in_chunk,
                        const QuantizedEmbeddings& columns);
    void score_strip(Range strip, Range column_range);

    ScoreBoundsRow bounds_;
    alignas(64) std::array<float, strip_height * tile_column_count> products_{};
    PairScanner& scanner_;
    ReductionSelector& selector_;
    const ScoringConfig& config_;
    const PairScanner::ColumnRangeFunction& get_column_range_;
    const PairScanner::Callback& callback_;
    int worker_;
    EmbeddingBlock scratch_;
    Range columns_{};
    bool is_full_chunk_ = false;  // whether each row of the chunk is compared with the whole tile
    std::array<QuantizedEmbeddings, FilterLevel::count> quantized_columns_;
    std::bitset<FilterLevel::count> is_tile_quantized_;
    std::array<double, Exact + 1> refine_fractions_{};  // as last measured, without a reduction
    std::vector<double> scores_;
    Index visited_pair_count_ = 0;
};

}  // namespace fisherkit
