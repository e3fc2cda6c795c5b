// Which pairs of rows are trials, and of which class. It depends only on the labels.
#pragma once

#include <span>
#include <vector>

#include "metrics/sorted_scores.h"

namespace fisherkit {

struct RowLabels {
    std::span<const ClassId> class_ids;
    const ClassId* source_ids;  // null, or one per row
};

// Sorts each set by class and then by source ID. The columns that share a row's class are then one
// range, and those that also share its source ID, which are not trials, are a subrange of it.
// Except in the two permutations, `row` and `column` are sorted indices.
class PairLayout {
  public:
    // If `test` is null, the unordered pairs of `rows`. Both sets must use the same IDs.
    PairLayout(const RowLabels& rows, const RowLabels* test, Index class_count);

    [[nodiscard]] bool has_test_set() const { return has_test_set_; }
    [[nodiscard]] PerClass<Index> get_pair_counts() const { return pair_counts_; }

    // The caller's row index at each sorted index.
    [[nodiscard]] std::span<const Index> get_row_order() const { return row_order_; }
    [[nodiscard]] std::span<const Index> get_column_order() const {
        return has_test_set_ ? test_order_ : row_order_;
    }

    // Both ends of these two ranges are nondecreasing in `row`. In one set, they start after the
    // row and after the columns with its source ID.
    [[nodiscard]] Range get_column_range(Index row) const {
        const Index first = has_test_set_ ? 0 : class_ranges_[row].first;
        return {first, std::ssize(get_column_order()) - first};
    }
    [[nodiscard]] Range get_class_range(Index row) const { return class_ranges_[row]; }
    // The part of the class range that is not a trial.
    [[nodiscard]] Range get_excluded_range(Index row) const {
        return excluded_ranges_.empty() ? Range{0, 0} : excluded_ranges_[row];
    }

    [[nodiscard]] Index count_pairs(TrialClass trial_class, Index row) const {
        return trial_class == Positive ? class_ranges_[row].size - get_excluded_range(row).size
                                       : get_column_range(row).size - class_ranges_[row].size;
    }

    // The column of the row's pair number `index`, among its pairs of `trial_class`.
    [[nodiscard]] Index find_column(TrialClass trial_class, Index row, Index index) const {
        const bool is_positive = trial_class == Positive;
        const Range skipped = is_positive ? get_excluded_range(row) : class_ranges_[row];
        const Index column =
            (is_positive ? class_ranges_[row] : get_column_range(row)).first + index;
        return column < skipped.first ? column : column + skipped.size;
    }

  private:
    bool has_test_set_;
    std::vector<Index> row_order_;
    std::vector<Index> test_order_;
    std::vector<Range> class_ranges_;
    std::vector<Range> excluded_ranges_;  // empty unless two sets have source IDs
    PerClass<Index> pair_counts_{};
};

}  // namespace fisherkit
