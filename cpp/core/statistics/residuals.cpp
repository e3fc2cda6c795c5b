#include "statistics/residuals.h"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

#include "linalg/tolerances.h"
#include "simd/dispatch.h"
#include "statistics/mean_update.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// Weights outside (1 / this, this) could move residuals out of float32's range.
constexpr double max_float32_weight = 1e12;

// Locates the running mean of each class. If a class spans several partitions, each partition but
// the first accumulates it in a separate `partial_mean`.
struct MeanTable {
    ClassMeans::Entry base;
    Index feature_count;
    ClassId split_class_id = -1;
    ClassMeans::Entry partial_mean{};

    explicit MeanTable(ClassMeans& table)
        : base(table.get_entry(0)), feature_count(table.feature_count()) {}

    [[nodiscard]] ClassMeans::Entry get_entry(ClassId id) const {
        if (id == split_class_id) return partial_mean;
        return {base.mean + id * feature_count, base.correction + id * feature_count,
                base.weight + id, base.update_count + id};
    }
};

// The samples of one block: in the caller's matrix (`is_indexed`), or converted and consecutive.
template <class T>
struct RowSource {
    const T* values;
    Index stride;
    bool is_indexed;

    [[nodiscard]] const T* get_row(std::span<const Index> rows, Index i) const {
        return values + (is_indexed ? rows[i] : i) * stride;
    }
};

// Applies Welford's update to each of `rows`, and writes the residuals to `block`. Returns their
// count, or -1 if the first sample of a class, which has no residual, is too large or not finite.
template <class T, bool KeepResiduals>
FISHERKIT_KERNEL Index update_class_means(const LabeledRows* samples, std::span<const Index> rows,
                                          RowSource<T> source, MeanTable table, T* block,
                                          Index stride) {
    constexpr Index max_prefetched_values = 128;
    const Index feature_count = table.feature_count;
    const Index prefetch_distance = 1 + 512 / (feature_count + 32);
    // A float64 mean of float32 values has 29 spare bits, and needs no compensation.
    const bool may_stagnate =
        std::is_same_v<T, double> && !samples->matrix.buffer.is_float32_representable();
    const ClassMeans* source_means = samples->source_means;
    const ClassId* class_ids = samples->class_ids;
    Index residual_count = 0;
    int is_out_of_range = 0;
    for (Index i = 0; i < std::ssize(rows); ++i) {
        const ClassId id = class_ids[rows[i]];
        const double weight = samples->get_weight(rows[i]);
        const ClassMeans::Entry entry = table.get_entry(id);
        const double class_weight = *entry.weight;
        *entry.weight = class_weight + weight;
        const T* row = source.get_row(rows, i);
        T* residual = block + residual_count * stride;
        const Index next_index = std::min(i + prefetch_distance, std::ssize(rows) - 1);
        const T* next_row = source.get_row(rows, next_index);
        const double step = weight / (class_weight + weight);
        const double scale = std::sqrt(class_weight * step);

        // One branch excludes all special cases, because its cost matters for narrow rows. A count
        // of the form 2^k - 1 precedes each offset test, and `compensated` has that form too.
        const std::uint32_t count = *entry.update_count;
        const bool is_plain =
            may_stagnate ? (count & (count + 1)) != 0 : count != ClassMeans::compensated;
        const bool is_dominant = weight > dominant_weight_ratio * class_weight;
        if (is_plain && !is_dominant && source_means == nullptr) [[likely]] {
            *entry.update_count = count + std::uint32_t{may_stagnate};
        } else {
            const double* row_correction =
                source_means != nullptr ? source_means->get_correction(rows[i]) : nullptr;
            if (class_weight == 0) {
                is_out_of_range |= initialize_mean(row, row_correction, entry, feature_count);
                continue;
            }
            if (update_compensation(row, row_correction != nullptr, may_stagnate, entry,
                                    feature_count)) {
                prefetch(next_row,
                         std::min(feature_count, max_prefetched_values) * Index{sizeof(T)});
                update_compensated_mean<T, KeepResiduals>(row, row_correction, entry, feature_count,
                                                          weight, class_weight, residual);
                residual_count += KeepResiduals;
                continue;
            }
            if (is_dominant) {
                update_mean_from_row<T, KeepResiduals>(row, entry.mean, feature_count,
                                                       class_weight / (class_weight + weight),
                                                       scale, residual);
                residual_count += KeepResiduals;
                continue;
            }
        }
        update_mean<T, KeepResiduals>(
            row, entry.mean, feature_count, step, scale, residual, next_row,
            table.base.mean + class_ids[rows[next_index]] * feature_count);
        residual_count += KeepResiduals;
    }
    return is_out_of_range == 0 ? residual_count : -1;
}

template <class T>
Index process_block(const LabeledRows& samples, std::span<const Index> rows, const MeanTable& table,
                    MatrixRef<T> out, bool keep_residuals = true) {
    const MatrixView& matrix = samples.matrix;
    constexpr Index item_size = sizeof(T);
    RowSource<T> source{matrix.buffer.get_if<T>(), matrix.row_stride / item_size, true};
    if (source.values == nullptr || matrix.col_stride != item_size ||
        matrix.row_stride % item_size != 0) {
        copy_rows(matrix, rows, out.data(), out.outerStride());
        source = {out.data(), out.outerStride(), false};
    }
    const auto run_kernel = [&](auto... arguments) {
        return keep_residuals ? dispatch_simd<update_class_means<T, true>>(arguments...)
                              : dispatch_simd<update_class_means<T, false>>(arguments...);
    };
    const Index residual_count =
        run_kernel(&samples, rows, source, table, out.data(), out.outerStride());
    if (residual_count < 0) throw NonFiniteError();
    return residual_count;
}

// A position in the samples sorted by class: sample number `rank` of class `id`.
struct PartitionBoundary {
    ClassId id;
    Index rank;
};

// Splits the samples, sorted by class, into equal partitions. Each mean then has one writer, so the
// threads need neither locks nor private tables of means, even if class sizes are unbalanced.
std::vector<PartitionBoundary> partition_by_class(const LabeledRows& samples, int partition_count) {
    std::vector<PartitionBoundary> boundaries(partition_count + 1, PartitionBoundary{0, 0});
    boundaries.back().id = static_cast<ClassId>(samples.class_count);
    if (partition_count == 1) return boundaries;
    std::vector<Index> class_sizes(samples.class_count);
    for (Index row = 0; row < samples.matrix.rows; ++row) ++class_sizes[samples.class_ids[row]];
    ClassId id = 0;
    Index preceding_count = 0;
    for (int partition = 1; partition < partition_count; ++partition) {
        const Index position =
            Range::get_partition(samples.matrix.rows, partition_count, partition).first;
        while (preceding_count + class_sizes[id] <= position) preceding_count += class_sizes[id++];
        boundaries[partition] = {id, position - preceding_count};
    }
    return boundaries;
}

// Iterates over the row indices of positive weight between two boundaries, in ascending order.
class PartitionRowIterator {
  public:
    PartitionRowIterator(const LabeledRows& samples, PartitionBoundary begin, PartitionBoundary end)
        : samples_(samples), begin_(begin), end_(end) {}

    // Returns the filled prefix of `indices`, which is empty at the end of the partition.
    std::span<const Index> fill_indices(std::span<Index> indices) {
        std::size_t count = 0;
        Index row = next_row_;
        Index begin_rank = begin_.rank;
        Index end_rank = end_.rank;
        for (; row < samples_.matrix.rows && count < indices.size(); ++row) {
            // Branch-free, because the partition of a row is unpredictable.
            const ClassId id = samples_.class_ids[row];
            begin_rank -= id == begin_.id;
            end_rank -= id == end_.id;
            const bool is_after_begin = id + ClassId{begin_rank < 0} > begin_.id;
            const bool is_after_end = id + ClassId{end_rank < 0} > end_.id;
            indices[count] = row;
            count += is_after_begin & !is_after_end & (samples_.get_weight(row) > 0);
        }
        next_row_ = row;
        begin_.rank = begin_rank;
        end_.rank = end_rank;
        return indices.first(count);
    }

  private:
    const LabeledRows& samples_;
    PartitionBoundary begin_;
    PartitionBoundary end_;
    Index next_row_ = 0;
};

}  // namespace

Index LabeledRows::count_weighted_rows() const {
    if (weights == nullptr) return matrix.rows;
    return std::count_if(weights, weights + matrix.rows, [](double w) { return w > 0; });
}

bool LabeledRows::can_use_float32() const {
    const auto is_in_range = [](double w) {
        return w == 0 || (w < max_float32_weight && w > 1 / max_float32_weight);
    };
    return matrix.buffer.is_float32_representable() &&
           (weights == nullptr || std::all_of(weights, weights + matrix.rows, is_in_range));
}

Index choose_residual_block_rows(Index feature_count) {
    // About the size of the L2 cache, but with enough rows for an efficient syrk.
    const Index min_rows = feature_count > 2048 ? 256 : 512;
    return std::clamp<Index>((1 << 17) / feature_count, min_rows, 2048);
}

template <class T>
Index write_residuals(const LabeledRows& samples, std::span<const Index> rows, ClassMeans& means,
                      MatrixRef<T> out) {
    return process_block<T>(samples, rows, MeanTable(means), out);
}

template <class T>
void for_each_residual_block(const LabeledRows& samples, ClassMeans& means,
                             std::vector<RowMajorMatrix<T>>& blocks, const ResidualSink<T>& sink,
                             Index block_rows) {
    const auto partition_count = static_cast<int>(blocks.size());
    const Index feature_count = samples.matrix.cols;
    if (block_rows == 0) block_rows = choose_residual_block_rows(feature_count);
    block_rows = std::min(block_rows, samples.matrix.rows);
    const std::vector<PartitionBoundary> boundaries = partition_by_class(samples, partition_count);
    ClassMeans partial_means(partition_count - 1, feature_count);
    begin_pass(samples.matrix.rows);

    parallel_for(partition_count, partition_count, [&](Index partition, int) {
        MeanTable table(means);
        if (boundaries[partition].rank > 0) {
            table.split_class_id = boundaries[partition].id;
            table.partial_mean = partial_means.get_entry(partition - 1);
        }
        PartitionRowIterator iterator(samples, boundaries[partition], boundaries[partition + 1]);
        Buffer<Index> indices(block_rows);
        RowMajorMatrix<T>& block = ensure_shape(blocks[partition], block_rows, feature_count);
        for (auto rows = iterator.fill_indices(indices); !rows.empty();
             rows = iterator.fill_indices(indices)) {
            const Index residual_count =
                process_block<T>(samples, rows, table, block, sink != nullptr);
            if (residual_count > 0)
                sink(block.topRows(residual_count), static_cast<int>(partition));
            check_cancellation(std::ssize(rows));
        }
    });
    if (partition_count == 1) return;

    // Merges each partial mean into its class, as one sample with the total weight.
    std::vector<ClassId> split_class_ids;
    for (int partition = 1; partition < partition_count; ++partition)
        split_class_ids.push_back(boundaries[partition].id);
    const LabeledRows partial_samples{
        MatrixView::from_pointer(partial_means.means().data(), partition_count - 1, feature_count),
        split_class_ids.data(), samples.class_count, partial_means.weights().data(),
        &partial_means};
    Buffer<Index> indices(partition_count - 1);
    const auto rows = PartitionRowIterator(partial_samples, boundaries.front(), boundaries.back())
                          .fill_indices(indices);
    Matrix block(partition_count - 1, feature_count);
    const Index residual_count = write_residuals<double>(partial_samples, rows, means, block);
    if (residual_count > 0 && sink) sink(block.topRows(residual_count).cast<T>(), 0);
}

template Index write_residuals(const LabeledRows&, std::span<const Index>, ClassMeans&,
                               MatrixRef<float>);
template Index write_residuals(const LabeledRows&, std::span<const Index>, ClassMeans&,
                               MatrixRef<double>);
template void for_each_residual_block(const LabeledRows&, ClassMeans&,
                                      std::vector<RowMajorMatrix<float>>&,
                                      const ResidualSink<float>&, Index);
template void for_each_residual_block(const LabeledRows&, ClassMeans&, std::vector<Matrix>&,
                                      const ResidualSink<double>&, Index);

}  // namespace fisherkit
