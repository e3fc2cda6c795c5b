// All pairs of labeled rows in this process, and the passes over them.
#pragma once

#include <optional>
#include <vector>

#include "all_pairs/pair_layout.h"
#include "all_pairs/pair_passes.h"
#include "scoring/pair_scanner.h"

namespace fisherkit {

// The rows of one or two sets, in the order of a PairLayout. It is immutable.
class PairSet {
  public:
    // Unless `mode` is Copied, the embeddings must outlive the object.
    PairSet(PairLayout layout, const Embeddings& rows, const Embeddings* test,
            EmbeddingBlock::Mode mode);

    [[nodiscard]] const PairLayout& get_layout() const { return layout_; }

  private:
    friend class LocalPasses;

    [[nodiscard]] EmbeddingSpan get_columns() const { return test_ ? test_->rows() : rows_.rows(); }
    [[nodiscard]] std::vector<double> sample_scores(TrialClass trial_class,
                                                    Index sample_size) const;

    PairLayout layout_;
    ScoringConfig config_;
    EmbeddingBlock rows_;
    std::optional<EmbeddingBlock> test_;
    EmbeddingScaler scaler_;
};

// The passes of one computation, which share the scanner's quantized rows.
class LocalPasses final : public PairPasses {
  public:
    explicit LocalPasses(const PairSet& pairs) : pairs_(pairs) {}

    [[nodiscard]] PerClass<Index> get_pair_counts() const override {
        return get_layout().get_pair_counts();
    }
    PerClass<std::vector<double>> sample_scores(PerClass<Index> sample_sizes) override;
    Buffer<double> collect_positive_scores() override;
    // Defined in bracket_pass.cpp, score_histogram.cpp and error_list.cpp.
    std::vector<BracketSummary> summarize_brackets(std::optional<TrialClass> only_class,
                                                   std::span<const Bracket> brackets) override;
    SortedClassScores<double> compute_histogram(TrialClass trial_class,
                                                std::span<const double> thresholds) override;
    std::vector<ScoredPair> collect_errors(const ErrorQuery& query) override;

  private:
    [[nodiscard]] const PairLayout& get_layout() const { return pairs_.layout_; }
    // Constructs the scanner on first use, because sampling needs none.
    PairScanner& get_scanner();
    // Calls visit(bounds, thread_index) on tile rows that cover every pair of `only_class`, or of
    // both classes. They may also contain other pairs: see `select_class_columns`.
    void scan(std::optional<TrialClass> only_class, const PairScanner::Callback& visit);

    const PairSet& pairs_;
    std::optional<PairScanner> scanner_;
};

// The columns of a tile row whose pairs are trials of `trial_class`.
inline ColumnMask select_class_columns(const PairLayout& layout, TrialClass trial_class,
                                       const ScoreBoundsRow& bounds) {
    const ColumnMask same_class = bounds.select_columns(layout.get_class_range(bounds.row));
    if (trial_class == Negative) return bounds.valid_mask - same_class;
    return same_class.any()
               ? same_class - bounds.select_columns(layout.get_excluded_range(bounds.row))
               : same_class;
}

}  // namespace fisherkit
