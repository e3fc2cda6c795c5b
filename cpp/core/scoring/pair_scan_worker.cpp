#include "scoring/pair_scan_worker.h"

#include <algorithm>
#include <utility>

#include "scoring/exact_kernel.h"
#include "scoring/scan_cost.h"
#include "system/execution_context.h"

namespace fisherkit {
namespace {

// Applied after each chunk, so that a rejected precision is eventually tried again.
constexpr double refine_fraction_decay = 0.99;

Range intersect_ranges(Range a, Range b) {
    const Index first = std::max(a.first, b.first);
    return {first, std::max<Index>(std::min(a.end(), b.end()) - first, 0)};
}

}  // namespace

PairScanWorker::PairScanWorker(PairScanner& scanner, ReductionSelector& selector,
                               const PairScanner::ColumnRangeFunction& get_column_range,
                               const PairScanner::Callback& callback, int worker)
    : scanner_(scanner),
      selector_(selector),
      config_(scanner.scaler_.config()),
      get_column_range_(get_column_range),
      callback_(callback),
      worker_(worker),
      scratch_(config_) {
    bounds_.config_ = &config_;
}

void PairScanWorker::run(Range chunks, Range columns) {
    columns_ = columns;
    bounds_.first_column = columns.first;
    bounds_.columns_ = {};
    is_tile_quantized_.reset();
    // Workers start at different chunks, so that they do not wait for each other's quantization.
    const Index start = Range::get_partition(chunks.size, scanner_.thread_count_, worker_).first;
    for (Index index = 0; index < chunks.size; ++index) {
        const Index chunk = chunks.first + (start + index) % chunks.size;
        const Range rows = Range::get_block(std::ssize(scanner_.rows_), chunk_height, chunk);
        if (get_tile_range(rows).size == 0) continue;
        if (bounds_.columns_.empty()) bounds_.columns_ = scanner_.columns_.load(columns, scratch_);
        run_chunk(chunk, rows);
    }
}

Range PairScanWorker::get_tile_range(Range rows) const {
    const Index first = get_column_range_(rows.first).first;
    const Range column_range =
        intersect_ranges({first, get_column_range_(rows.end() - 1).end() - first}, columns_);
    return {column_range.first - columns_.first, column_range.size};
}

Precision PairScanWorker::choose_precision() const {
    const auto estimate_cost = [&](Precision precision) {
        return estimate_filter_nanoseconds(precision, config_.feature_count) +
               estimate_refine_nanoseconds(config_, refine_fractions_[precision]);
    };
    Precision best = scanner_.max_precision_;
    for (const Precision precision : {Float32, Int8}) {
        if (precision >= scanner_.min_precision_ && precision < best &&
            estimate_cost(precision) < estimate_cost(best)) {
            best = precision;
        }
    }
    return best;
}

const QuantizedEmbeddings& PairScanWorker::get_quantized_columns(FilterLevel level) {
    QuantizedEmbeddings& quantized = quantized_columns_[level.get_index()];
    if (is_tile_quantized_[level.get_index()]) return quantized;
    const PcaReduction reduction = scanner_.get_reduction(level);
    if (scanner_.are_columns_rows()) {
        for (Index chunk = columns_.first / chunk_height; chunk * chunk_height < columns_.end();
             ++chunk) {
            const Range rows = intersect_ranges({chunk * chunk_height, chunk_height}, columns_);
            quantized.copy_columns(
                scanner_.scaler_, reduction, scanner_.get_quantized_rows(chunk, level),
                {rows.first % chunk_height, rows.size}, rows.first - columns_.first);
        }
    } else {
        quantized.quantize_columns(scanner_.scaler_, level.precision, bounds_.columns_, reduction);
    }
    is_tile_quantized_.set(level.get_index());
    return quantized;
}

void PairScanWorker::run_chunk(Index chunk, Range rows) {
    FilterLevel level{choose_precision(), scanner_.pinned_reduction_level_};
    // A reduction widens the bounds, so it cannot help where the lowest precision's are too wide.
    const bool uses_selector = level.precision == scanner_.min_precision_ &&
                               selector_.is_worthwhile() && scanner_.try_prepare_basis();
    if (uses_selector) level.reduction_level = selector_.choose_level();

    bounds_.rescore_count_ = 0;
    const Index pair_count = scan_chunk(chunk, rows, level);
    if (uses_selector) {
        selector_.record_chunk(level.reduction_level, pair_count, bounds_.rescore_count_);
    }
    for (double& fraction : refine_fractions_) fraction *= refine_fraction_decay;
    if (level.reduction_level > 0) {
        PairScanner::record_reduced_pairs(visited_pair_count_);
    } else if (level.precision != Exact && pair_count > 0) {
        refine_fractions_[level.precision] =
            static_cast<double>(bounds_.rescore_count_) / static_cast<double>(pair_count);
    }
    check_cancellation(std::exchange(visited_pair_count_, 0));
}

Index PairScanWorker::scan_chunk(Index chunk, Range rows, FilterLevel level) {
    const bool is_exact = level.precision == Exact;
    const QuantizedEmbeddings* columns = is_exact ? nullptr : &get_quantized_columns(level);
    const QuantizedEmbeddings* quantized =
        is_exact ? nullptr : &scanner_.get_quantized_rows(chunk, level);
    is_full_chunk_ = get_column_range_(rows.end() - 1).first <= columns_.first &&
                     get_column_range_(rows.first).end() >= columns_.end();
    Index pair_count = 0;
    for (Index index = 0; index < ceil_div(rows.size, strip_height); ++index) {
        const Range range_in_chunk = Range::get_block(rows.size, strip_height, index);
        const Range strip{rows.first + range_in_chunk.first, range_in_chunk.size};
        const Range column_range = is_full_chunk_ ? Range{0, columns_.size} : get_tile_range(strip);
        if (column_range.size == 0) continue;
        pair_count += strip.size * column_range.size;
        if (is_exact) {
            score_strip(strip, column_range);
        } else {
            quantized->multiply(range_in_chunk, *columns, column_range, products_.data());
            visit_products(strip, *quantized, range_in_chunk.first, *columns);
        }
    }
    return pair_count;
}

bool PairScanWorker::begin_row(Index row) {
    bounds_.row = row;
    bounds_.row_ = &scanner_.rows_[row];
    if (is_full_chunk_) {
        bounds_.valid_mask = ColumnMask::from_range(0, columns_.size);
        visited_pair_count_ += columns_.size;
        return true;
    }
    const Range column_range = intersect_ranges(get_column_range_(row), columns_);
    bounds_.valid_mask = ColumnMask::from_range(column_range.first - columns_.first,
                                                column_range.end() - columns_.first);
    visited_pair_count_ += column_range.size;
    return column_range.size > 0;
}

void PairScanWorker::visit_products(Range strip, const QuantizedEmbeddings& rows,
                                    Index first_in_chunk, const QuantizedEmbeddings& columns) {
    const Index previous_rescore_count = bounds_.rescore_count_;
    for (Index i = 0; i < strip.size; ++i) {
        if (!begin_row(strip.first + i)) continue;
        // Prefetch the next row if the previous strip refined more than one pair per row.
        if (bounds_.is_prefetched_ && bounds_.row + 1 < std::ssize(scanner_.rows_)) {
            prefetch(bounds_.row_[1].values, config_.row_bytes());
        }
        bounds_.assign_products(scanner_.scaler_, &products_[i * tile_column_count], rows,
                                first_in_chunk + i, columns);
        callback_(bounds_, worker_);
    }
    bounds_.is_prefetched_ = bounds_.rescore_count_ - previous_rescore_count > strip.size;
}

void PairScanWorker::score_strip(Range strip, Range column_range) {
    check_cancellation();  // a chunk with very many features takes seconds
    scores_.resize(strip_height * tile_column_count);
    score_tile(config_, slice(scanner_.rows_, strip), slice(bounds_.columns_, column_range),
               &scores_[column_range.first], tile_column_count);
    for (Index i = 0; i < strip.size; ++i) {
        if (!begin_row(strip.first + i)) continue;
        bounds_.assign_scores(scanner_.scaler_, &scores_[i * tile_column_count]);
        callback_(bounds_, worker_);
    }
}

}  // namespace fisherkit
