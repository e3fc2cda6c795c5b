#include "all_pairs/pair_set.h"

#include <algorithm>
#include <array>
#include <utility>

#include "metrics/threshold_selection.h"
#include "scoring/exact_kernel.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr Index samples_per_task = 512;

EmbeddingBlock load_in_order(const ScoringConfig& config, const Embeddings& embeddings,
                             std::span<const Index> order, EmbeddingBlock::Mode mode) {
    EmbeddingBlock block(config, mode);
    block.load(embeddings, order);
    return block;
}

}  // namespace

PairSet::PairSet(PairLayout layout, const Embeddings& rows, const Embeddings* test,
                 EmbeddingBlock::Mode mode)
    : layout_(std::move(layout)),
      config_(rows, test != nullptr ? *test : rows),
      rows_(load_in_order(config_, rows, layout_.get_row_order(), mode)),
      scaler_(config_, rows) {
    if (test != nullptr) test_ = load_in_order(config_, *test, layout_.get_column_order(), mode);
}

std::vector<double> PairSet::sample_scores(TrialClass trial_class, Index sample_size) const {
    std::vector<Index> indices =
        choose_stratified_indices(layout_.get_pair_counts()[trial_class], sample_size);
    Index row = 0;
    Index row_offset = 0;
    const Index column_count = std::ssize(get_columns());
    // Converts each index among the class's pairs to a flat index, row * column_count + column.
    for (Index& index : indices) {
        while (row_offset + layout_.count_pairs(trial_class, row) <= index)
            row_offset += layout_.count_pairs(trial_class, row++);
        index = row * column_count + layout_.find_column(trial_class, row, index - row_offset);
    }
    std::vector<double> scores(indices.size());
    const int thread_count =
        choose_thread_count(static_cast<double>(indices.size()) *
                            (10 + 0.05 * static_cast<double>(config_.row_bytes())));
    parallel_for_blocks(std::ssize(indices), samples_per_task, thread_count, [&](Range block, int) {
        std::array<EmbeddingRef, samples_per_task> left;
        std::array<EmbeddingRef, samples_per_task> right;
        for (Index i = 0; i < block.size; ++i) {
            left[i] = rows_.rows()[indices[block.first + i] / column_count];
            right[i] = get_columns()[indices[block.first + i] % column_count];
        }
        score_pairs(config_, std::span(left).first(block.size), right.data(), &scores[block.first]);
    });
    require_finite(scores);
    return scores;
}

PairScanner& LocalPasses::get_scanner() {
    if (scanner_) return *scanner_;
    return scanner_.emplace(pairs_.scaler_, pairs_.rows_.rows(),
                            ScanColumns::from_embeddings(pairs_.get_columns()));
}

void LocalPasses::scan(std::optional<TrialClass> only_class, const PairScanner::Callback& visit) {
    const PairLayout& layout = get_layout();
    const auto get_columns = [&](Index row) -> Range {
        const Range class_range = layout.get_class_range(row);
        if (only_class == Positive) return class_range;
        const Range column_range = layout.get_column_range(row);
        return only_class == Negative && !layout.has_test_set()
                   ? Range{class_range.end(), column_range.end() - class_range.end()}
                   : column_range;
    };
    get_scanner().run(get_columns, visit);
}

PerClass<std::vector<double>> LocalPasses::sample_scores(PerClass<Index> sample_sizes) {
    return {pairs_.sample_scores(Negative, sample_sizes[Negative]),
            pairs_.sample_scores(Positive, sample_sizes[Positive])};
}

Buffer<double> LocalPasses::collect_positive_scores() {
    const PairLayout& layout = get_layout();
    std::vector<Index> row_offsets{0};
    for (Index row = 0; row < std::ssize(layout.get_row_order()); ++row)
        row_offsets.push_back(row_offsets.back() + layout.count_pairs(Positive, row));
    Buffer<double> scores(row_offsets.back());
    scan(Positive, [&](ScoreBoundsRow& bounds, int) {
        const auto count_before_tile = [&](Range columns) {
            return std::clamp<Index>(bounds.first_column - columns.first, 0, columns.size);
        };
        const Index offset = row_offsets[bounds.row] +
                             count_before_tile(layout.get_class_range(bounds.row)) -
                             count_before_tile(layout.get_excluded_range(bounds.row));
        std::ranges::copy(
            bounds.compute_exact_scores(select_class_columns(layout, Positive, bounds)),
            scores.begin() + offset);
    });
    return scores;
}

}  // namespace fisherkit
