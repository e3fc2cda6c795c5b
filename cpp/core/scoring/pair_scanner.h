// Compares every row with every column by filter and refine.
//
// Filter: an int8 or float32 matrix product gives a lower and an upper bound on the surrogate score
// of each pair (see quantized_embeddings.h). The callback receives these for one row and one tile
// of columns at a time.
// Refine: the callback calls `compute_exact_scores` for the pairs whose bounds contain its
// threshold.
//
// A large scan can also multiply only the leading PCA coordinates (see pca_basis.h). The scanner
// measures the fraction of refined pairs, and selects the precision and the number of coordinates
// with the lowest estimated cost. They affect the bounds and the run time, but never a result.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "scoring/reduction_selector.h"
#include "scoring/score_bounds.h"

namespace fisherkit {

// The columns of a scan, which are loaded one tile at a time.
struct ScanColumns {
    Index count;
    std::function<EmbeddingSpan(Range, EmbeddingBlock& scratch)> load;
    double projection_nanoseconds = 0;  // per column, each time it is loaded
    EmbeddingSpan loaded;               // all columns, if `load` only slices them

    static ScanColumns from_embeddings(EmbeddingSpan rows);
    // Uses the rows listed in `order`, or all rows if it is empty.
    static ScanColumns from_embeddings(const Embeddings& embeddings,
                                       std::span<const Index> order = {});
};

// How the bounds of a chunk of rows are computed.
struct FilterLevel {
    static constexpr int count = int{Exact} * reduction_level_count;

    Precision precision;
    int reduction_level = 0;

    // Requires a precision below Exact.
    [[nodiscard]] int get_index() const {
        return precision * reduction_level_count + reduction_level;
    }
};

// For tests: makes every later PairScanner use `precision` and `reduction_level`, or choose both by
// cost again if `precision` is empty.
void pin_scan_precision(std::optional<Precision> precision, int reduction_level = 0);

// For tests: the number of pairs that this process has filtered by their PCA coordinates.
Index get_reduced_pair_count();

// Not thread-safe. Caches the quantized rows between calls of `run`.
class PairScanner {
  public:
    // Returns the columns to compare with a row. Both ends must be nondecreasing in `row`.
    using ColumnRangeFunction = std::function<Range(Index row)>;
    using Callback = std::function<void(ScoreBoundsRow&, int worker)>;

    PairScanner(const EmbeddingScaler& scaler, EmbeddingSpan rows, ScanColumns columns);

    // Calls `callback` in unspecified order. Two workers may process the same row concurrently.
    void run(const ColumnRangeFunction& get_column_range, const Callback& callback);

    // Converts a score threshold for comparison with the bounds. It is nondecreasing.
    [[nodiscard]] float compute_surrogate_threshold(double threshold) const;

    [[nodiscard]] int thread_count() const { return thread_count_; }

  private:
    friend class PairScanWorker;

    struct QuantizedChunk {
        std::mutex mutex;
        std::array<std::unique_ptr<QuantizedEmbeddings>, FilterLevel::count> levels;
    };
    const QuantizedEmbeddings& get_quantized_rows(Index chunk, FilterLevel level);
    // Whether a set is compared with itself, so that its quantized rows can serve as the columns.
    [[nodiscard]] bool are_columns_rows() const {
        return columns_.loaded.data() == rows_.data() && columns_.loaded.size() == rows_.size();
    }

    [[nodiscard]] std::optional<PcaBasis> estimate_basis(bool rejects_isotropic) const;
    // Returns whether there is a basis. The first caller estimates it, while the other workers
    // continue without one, so the PCA is no serial step.
    bool try_prepare_basis();
    [[nodiscard]] PcaReduction get_reduction(FilterLevel level) const;
    static void record_reduced_pairs(Index pair_count);

    const EmbeddingScaler& scaler_;
    EmbeddingSpan rows_;
    ScanColumns columns_;
    int thread_count_;
    Precision min_precision_;
    Precision max_precision_ = Exact;
    bool is_pinned_ = false;
    int pinned_reduction_level_ = 0;
    std::vector<QuantizedChunk> quantized_chunks_;
    std::optional<PcaBasis> basis_;
    std::atomic<bool> is_basis_claimed_ = false;
    std::atomic<const PcaBasis*> published_basis_ = nullptr;
};

}  // namespace fisherkit
