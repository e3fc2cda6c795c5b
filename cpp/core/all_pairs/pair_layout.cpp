#include "all_pairs/pair_layout.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "all_pairs/class_order.h"

namespace fisherkit {
namespace {

ClassOrder sort_by_class_and_source(const RowLabels& labels, Index class_count) {
    ClassOrder order(labels.class_ids, class_count);
    if (labels.source_ids == nullptr) return order;
    for (Index first = 0; first < std::ssize(order.row_indices);) {
        const Range range = order.get_class_range(order.class_ids[first]);
        std::ranges::sort(std::span(order.row_indices).subspan(range.first, range.size), {},
                          [&](Index row) { return std::pair(labels.source_ids[row], row); });
        first = range.end();
    }
    return order;
}

// The part of `class_range` whose rows have `source_id`.
Range find_rows_of_source(std::span<const Index> order, Range class_range,
                          const ClassId* source_ids, ClassId source_id) {
    const auto class_rows = order.subspan(class_range.first, class_range.size);
    const auto rows = std::ranges::equal_range(class_rows, source_id, {},
                                               [&](Index row) { return source_ids[row]; });
    return {class_range.first + (rows.begin() - class_rows.begin()), std::ssize(rows)};
}

}  // namespace

PairLayout::PairLayout(const RowLabels& rows, const RowLabels* test, Index class_count)
    : has_test_set_(test != nullptr), class_ranges_(rows.class_ids.size()) {
    ClassOrder order = sort_by_class_and_source(rows, class_count);
    std::optional<ClassOrder> test_order;
    if (test != nullptr) test_order = sort_by_class_and_source(*test, class_count);
    const ClassOrder& column_order = test_order ? *test_order : order;
    const ClassId* column_source_ids = (test != nullptr ? *test : rows).source_ids;
    const bool has_sources = rows.source_ids != nullptr && column_source_ids != nullptr;

    for (Index row = 0; row < std::ssize(class_ranges_); ++row) {
        const Range same_class = column_order.get_class_range(order.class_ids[row]);
        const Range excluded =
            has_sources
                ? find_rows_of_source(column_order.row_indices, same_class, column_source_ids,
                                      rows.source_ids[order.row_indices[row]])
                : Range{row, 1};
        class_ranges_[row] =
            has_test_set_ ? same_class : Range{excluded.end(), same_class.end() - excluded.end()};
        if (has_test_set_ && has_sources) excluded_ranges_.push_back(excluded);
    }
    row_order_ = std::move(order.row_indices);
    if (test_order) test_order_ = std::move(test_order->row_indices);
    for (Index row = 0; row < std::ssize(class_ranges_); ++row) {
        for (const TrialClass trial_class : trial_classes)
            pair_counts_[trial_class] += count_pairs(trial_class, row);
    }
}

}  // namespace fisherkit
