#include "scoring/pair_scanner.h"

#include <algorithm>
#include <atomic>
#include <limits>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

#include "scoring/pair_scan_worker.h"
#include "scoring/scan_cost.h"
#include "system/machine.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// A task has enough chunks to amortize the quantization of its columns.
constexpr Index max_chunks_per_task = 64;
// Quantizing a row costs about as much as this many exact scores.
constexpr Index min_rows_for_quantization = 24;

constexpr float max_float32 = std::numeric_limits<float>::max();

std::atomic<std::optional<Precision>> pinned_precision;
std::atomic<int> pinned_reduction_level = 0;
std::atomic<Index> reduced_pair_count = 0;

// Calls visit(index) for `sample_size` evenly spaced indices below `count`, or for all of them.
template <class Visitor>
void for_each_sample_index(Index count, Index sample_size, Visitor visit) {
    const Index stratum_count = std::min(count, sample_size);
    for (Index i = 0; i < stratum_count; ++i) {
        visit(Range::get_partition(count, stratum_count, i).first);
    }
}

}  // namespace

ScanColumns ScanColumns::from_embeddings(EmbeddingSpan rows) {
    return {std::ssize(rows), [rows](Range range, EmbeddingBlock&) { return slice(rows, range); },
            0, rows};
}

ScanColumns ScanColumns::from_embeddings(const Embeddings& embeddings,
                                         std::span<const Index> order) {
    return {order.empty() ? embeddings.matrix.rows : std::ssize(order),
            [&embeddings, order](Range range, EmbeddingBlock& scratch) {
                return order.empty()
                           ? scratch.load(embeddings, range)
                           : scratch.load(embeddings, order.subspan(range.first, range.size));
            },
            estimate_projection_nanoseconds(embeddings)};
}

void pin_scan_precision(std::optional<Precision> precision, int reduction_level) {
    if (reduction_level < 0 || reduction_level >= reduction_level_count) {
        throw std::invalid_argument("reduction_level is " + std::to_string(reduction_level) +
                                    ", but must be from 0 to " +
                                    std::to_string(reduction_level_count - 1));
    }
    pinned_precision = precision;
    pinned_reduction_level = reduction_level;
}

Index get_reduced_pair_count() { return reduced_pair_count; }

void PairScanner::record_reduced_pairs(Index pair_count) { reduced_pair_count += pair_count; }

PairScanner::PairScanner(const EmbeddingScaler& scaler, EmbeddingSpan rows, ScanColumns columns)
    : scaler_(scaler), rows_(rows), columns_(std::move(columns)) {
    const Index count = std::ssize(rows);
    const auto feature_count = static_cast<double>(scaler.config().feature_count);
    thread_count_ =
        choose_thread_count(static_cast<double>(count + min_rows_for_quantization) *
                                static_cast<double>(columns_.count) *
                                (0.5 + estimate_feature_nanoseconds(Float32) * feature_count) +
                            static_cast<double>(columns_.count) * columns_.projection_nanoseconds);
    min_precision_ = has_int8_kernel() ? Int8 : Float32;
    if (const std::optional<Precision> pinned = pinned_precision.load()) {
        if (*pinned < min_precision_) {
            throw std::invalid_argument(
                "the pinned precision is int8, but the instruction set has no int8 dot product. "
                "Select another instruction set");
        }
        min_precision_ = max_precision_ = *pinned;
        is_pinned_ = true;
    } else if (std::min(count, columns_.count) < min_rows_for_quantization) {
        min_precision_ = Exact;
    }
    if (scaler.config().feature_count > max_quantized_feature_count) {
        min_precision_ = max_precision_ = Exact;
    }
    if (min_precision_ == Exact) return;
    require_memory(static_cast<double>(count) * (feature_count + 4) * (1 + sizeof(float)),
                   "quantizing the embeddings");
    quantized_chunks_ = std::vector<QuantizedChunk>(ceil_div(count, chunk_height));
    // The basis cannot have more directions than there are features.
    if (const Index size = scaler.config().feature_count;
        is_pinned_ && pinned_reduction_level > 0 && count_level_coordinates(size, 1) < size &&
        size <= max_pca_feature_count) {
        pinned_reduction_level_ = pinned_reduction_level;
        basis_ = estimate_basis(false);
        published_basis_ = basis_ ? &*basis_ : nullptr;
    }
}

const QuantizedEmbeddings& PairScanner::get_quantized_rows(Index chunk, FilterLevel level) {
    QuantizedChunk& cached = quantized_chunks_[chunk];
    const std::scoped_lock lock(cached.mutex);
    std::unique_ptr<QuantizedEmbeddings>& cached_level = cached.levels[level.get_index()];
    if (!cached_level) {
        auto quantized = std::make_unique<QuantizedEmbeddings>();  // cached only if none throws
        quantized->quantize_rows(
            scaler_, level.precision,
            slice(rows_, Range::get_block(std::ssize(rows_), chunk_height, chunk)),
            get_reduction(level));
        cached_level = std::move(quantized);
    }
    return *cached_level;
}

// Samples both operands, because the bound is the product of their residual norms.
std::optional<PcaBasis> PairScanner::estimate_basis(bool rejects_isotropic) const {
    const Index feature_count = scaler_.config().feature_count;
    const Index sample_size = PcaSample::choose_row_count(feature_count);
    const Index sampled_column_count =
        std::min(columns_.count, sample_size - std::min(std::ssize(rows_), sample_size / 2));
    PcaSample sample(scaler_);
    for_each_sample_index(std::ssize(rows_), sample_size - sampled_column_count,
                          [&](Index row) { sample.add_row(rows_[row]); });
    // Reversed, so that one set on both sides yields distinct rows.
    EmbeddingBlock scratch(scaler_.config());
    for_each_sample_index(columns_.count, sampled_column_count, [&](Index column) {
        sample.add_row(columns_.load({columns_.count - 1 - column, 1}, scratch).front());
    });
    return PcaBasis::estimate(sample,
                              count_level_coordinates(feature_count, reduction_level_count - 1),
                              count_level_coordinates(feature_count, 1), rejects_isotropic);
}

bool PairScanner::try_prepare_basis() {
    if (!is_basis_claimed_.exchange(true)) {
        // The PCA's matrices, and the rows at every level, which add up to under 2 d coordinates.
        const Index size = scaler_.config().feature_count;
        const double byte_count =
            count_operations(size, size, 32) +
            count_operations(std::ssize(rows_), 2 * size, min_precision_ == Int8 ? 1 : 4);
        if (byte_count < get_available_memory()) basis_ = estimate_basis(true);
        if (basis_) published_basis_ = &*basis_;
    }
    return published_basis_ != nullptr;
}

PcaReduction PairScanner::get_reduction(FilterLevel level) const {
    if (level.reduction_level == 0) return {};
    return {published_basis_,
            count_level_coordinates(scaler_.config().feature_count, level.reduction_level)};
}

void PairScanner::run(const ColumnRangeFunction& get_column_range, const Callback& callback) {
    const Index row_count = std::ssize(rows_);
    Index pair_count = 0;
    for (Index row = 0; row < row_count; ++row) pair_count += get_column_range(row).size;
    if (pair_count == 0) return;
    begin_pass(pair_count);

    const Index tile_count = ceil_div(columns_.count, tile_column_count);
    const Index chunk_count = ceil_div(row_count, chunk_height);
    const Index parallel_group_count = ceil_div(Index{8} * (thread_count_ - 1), tile_count);
    // Each group of chunks reloads the columns, which would repeat their projection.
    const Index min_group_count =
        columns_.projection_nanoseconds > 0 ? 1 : ceil_div(chunk_count, max_chunks_per_task);
    const Index group_count =
        std::min(chunk_count, std::max(min_group_count, parallel_group_count));
    ReductionSelector selector(scaler_.config(), is_pinned_ ? Exact : min_precision_, pair_count,
                               row_count + (are_columns_rows() ? 0 : group_count * columns_.count));
    std::vector<std::unique_ptr<PairScanWorker>> workers(thread_count_);
    parallel_for(tile_count * group_count, thread_count_, [&](Index task, int worker) {
        auto& scan_worker = workers[worker];
        if (!scan_worker) {
            scan_worker = std::make_unique<PairScanWorker>(*this, selector, get_column_range,
                                                           callback, worker);
        }
        scan_worker->run(Range::get_partition(chunk_count, group_count, task / tile_count),
                         Range::get_block(columns_.count, tile_column_count, task % tile_count));
    });
}

float PairScanner::compute_surrogate_threshold(double threshold) const {
    return static_cast<float>(std::clamp<double>(
        get_bounds_transform(scaler_).to_surrogate(threshold), -max_float32, max_float32));
}

}  // namespace fisherkit
