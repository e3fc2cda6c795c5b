// W = R'R, where R is the rows minus their class means. R is dense, so the means are subtracted
// after projection instead: V R' is V X' minus its own class means.
//
// That causes cancellation only if a mean is far larger than the standard deviation, which requires
// a column without a zero in the class, such as a timestamp. There the mean is subtracted from the
// stored entries, which causes no fill-in.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "lda/scatter_operator.h"
#include "linalg/blas.h"
#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

// The number of directions per pass. A row's coordinates take two cache lines, and those of all
// rows should stay in the cache.
constexpr Index panel_size = 16;
// In entries.
constexpr Index prefetch_distance = 12;

// The matrix in CSC format, so that directions and products are accessed sequentially.
struct CompressedColumns {
    std::vector<Index> column_offsets;
    Buffer<Index> rows;  // padded with `prefetch_distance` zeros
    Buffer<double> values;

    explicit CompressedColumns(const LabeledRows& data) : column_offsets(data.matrix.cols + 1) {
        const CsrIndices& entries = data.matrix.csr;
        const auto for_each_entry = [&](Index first_column, Index end_column, auto visit) {
            parallel_for_blocks(data.matrix.rows, 1 << 14, 1, [&](Range block, int) {
                for (Index row = block.first; row < block.end(); ++row) {
                    if (data.get_weight(row) == 0) continue;
                    const auto* end = entries.column_indices + entries.row_offsets[row + 1];
                    const auto* column = std::lower_bound(
                        entries.column_indices + entries.row_offsets[row], end, first_column);
                    for (; column != end && *column < end_column; ++column)
                        visit(row, *column, column - entries.column_indices);
                }
            });
        };
        for_each_entry(0, column_count(),
                       [&](Index, Index column, Index) { ++column_offsets[column + 1]; });
        std::partial_sum(column_offsets.begin(), column_offsets.end(), column_offsets.begin());
        require_memory(count_operations(column_offsets.back(), sizeof(Index) + sizeof(double)),
                       "LDA on this many entries");
        rows.resize(column_offsets.back() + prefetch_distance);
        values.resize(column_offsets.back());
        std::fill_n(&rows[column_offsets.back()], prefetch_distance, 0);
        std::vector<Index> next_entry = column_offsets;
        // Each thread fills a range of columns with an equal part of the entries.
        const int thread_count =
            choose_thread_count(estimate_scan_time(count_operations(std::ssize(values), 10)));
        const auto find_column = [&](Index entry) {
            return std::ranges::lower_bound(column_offsets, entry) - column_offsets.begin();
        };
        parallel_for(thread_count, thread_count, [&](Index index, int) {
            const Range range = Range::get_partition(std::ssize(values), thread_count, index);
            for_each_entry(find_column(range.first), find_column(range.end()),
                           [&](Index row, Index column, Index entry) {
                               rows[next_entry[column]] = row;
                               values[next_entry[column]++] = data.matrix.get_stored_value(entry);
                           });
        });
    }

    [[nodiscard]] Index column_count() const { return std::ssize(column_offsets) - 1; }
};

// Adds X V' to `coordinates`, for `count` directions. Unused lanes repeat the last direction.
FISHERKIT_KERNEL void add_coordinates(const CompressedColumns* matrix, const double* directions,
                                      Index count, Index stride, double* coordinates) {
    const Index* rows = matrix->rows.data();
    const double* values = matrix->values.data();
    for (Index j = 0; j < matrix->column_count(); ++j) {
        std::array<double, panel_size> weights;
        for (Index i = 0; i < panel_size; ++i) {
            weights[i] = directions[std::min(i, count - 1) * stride + j];
        }
        for (Index entry = matrix->column_offsets[j], end = matrix->column_offsets[j + 1];
             entry < end; ++entry) {
            prefetch(coordinates + rows[entry + prefetch_distance] * panel_size,
                     panel_size * sizeof(double));
            double* row = coordinates + rows[entry] * panel_size;
            const double value = values[entry];
#pragma omp simd
            for (Index i = 0; i < panel_size; ++i) row[i] += value * weights[i];
        }
    }
}

// Writes the first `count` rows of coordinates' X.
FISHERKIT_KERNEL void write_products(const CompressedColumns* matrix, const double* coordinates,
                                     Index count, Index stride, double* products) {
    const Index* rows = matrix->rows.data();
    const double* values = matrix->values.data();
    for (Index j = 0; j < matrix->column_count(); ++j) {
        std::array<double, panel_size> sums{};
        for (Index entry = matrix->column_offsets[j], end = matrix->column_offsets[j + 1];
             entry < end; ++entry) {
            prefetch(coordinates + rows[entry + prefetch_distance] * panel_size,
                     panel_size * sizeof(double));
            const double* row = coordinates + rows[entry] * panel_size;
            const double value = values[entry];
#pragma omp simd
            for (Index i = 0; i < panel_size; ++i) sums[i] += value * row[i];
        }
        for (Index i = 0; i < count; ++i) products[i * stride + j] = sums[i];
    }
}

class SparseScatter : public ScatterOperator, public WideScatterFactor {
  public:
    explicit SparseScatter(const LabeledRows& data)
        : data_(data),
          robust_statistics_(data),
          means_(data.class_count, data.matrix.cols),
          sum_of_squares_(RowVector::Zero(data.matrix.cols)),
          entries_(data) {
        std::vector<Index> class_sizes(data.class_count);
        for (Index row = 0; row < data.matrix.rows; ++row) {
            means_.weights()[data.class_ids[row]] += data.get_weight(row);
            class_sizes[data.class_ids[row]] += data.get_weight(row) > 0;
        }
        const int thread_count = choose_thread_count(
            estimate_scan_time(count_operations(std::ssize(entries_.values), 20)));
        std::vector<std::vector<ClassEntries>> scratch(thread_count);
        parallel_for_blocks(entries_.column_count(), 256, thread_count,
                            [&](Range columns, int worker) {
                                scratch[worker].resize(data.class_count);
                                for (Index j = columns.first; j < columns.end(); ++j)
                                    compute_column_moments(j, class_sizes, scratch[worker]);
                            });
        if (!sum_of_squares_.allFinite()) throw NonFiniteError();
    }

    RowVector apply_to_sketch(const Sketch& sketch, MatrixRef<double> product) override {
        sketch.write(product);
        apply(product, product);  // each panel is read before it is written
        return sum_of_squares_;
    }

    void apply(ConstMatrixRef<double> directions, MatrixRef<double> product) override {
        for_each_panel(directions, [&](Range panel, MatrixRef<double> coordinates) {
            write_panel_product(panel, coordinates, product);
        });
    }

    Matrix apply_factor(ConstMatrixRef<double> directions, MatrixRef<double> product) override {
        require_memory(count_operations(data_.matrix.rows, directions.rows(), sizeof(double)),
                       "PCA on this many sparse rows");
        Matrix all_coordinates = allocate_matrix(data_.matrix.rows, directions.rows());
        for_each_panel(directions, [&](Range panel, MatrixRef<double> coordinates) {
            for (Index row = 0; row < coordinates.rows(); ++row) {
                all_coordinates.row(row).segment(panel.first, panel.size) =
                    std::sqrt(data_.get_weight(row)) * coordinates.row(row).head(panel.size);
            }
            if (product.rows() > 0) write_panel_product(panel, coordinates, product);
        });
        return all_coordinates;
    }

    Matrix project(ConstMatrixRef<double> directions) override {
        Matrix no_product;
        return compute_gram(apply_factor(directions, no_product).transpose());
    }

    [[nodiscard]] const ClassMeans& means() const override { return means_; }
    [[nodiscard]] const RobustColumnStatistics& robust_statistics() const override {
        return robust_statistics_;
    }
    WideScatterFactor* get_wide_factor() override {
        return data_.matrix.rows < entries_.column_count() ? this : nullptr;
    }

  private:
    // The entries of one class in one column.
    struct ClassEntries {
        Index count = 0;
        double weight = 0;
        double first_value = 0;
        double shifted_sum = 0;  // of value - first_value, so that equal values have an exact mean
    };

    // Computes the class means and the sum of squares of column j, and centers the entries of
    // classes that have no zero in it. `entries_by_class` is scratch space, zero on entry and exit.
    void compute_column_moments(Index j, const std::vector<Index>& class_sizes,
                                std::vector<ClassEntries>& entries_by_class) {
        const Range column{entries_.column_offsets[j],
                           entries_.column_offsets[j + 1] - entries_.column_offsets[j]};
        for (Index entry = column.first; entry < column.end(); ++entry) {
            ClassEntries& class_entries = entries_by_class[data_.class_ids[entries_.rows[entry]]];
            const double weight = data_.get_weight(entries_.rows[entry]);
            if (class_entries.count++ == 0) class_entries.first_value = entries_.values[entry];
            class_entries.weight += weight;
            class_entries.shifted_sum +=
                weight * (entries_.values[entry] - class_entries.first_value);
        }
        for (Index entry = column.first; entry < column.end(); ++entry) {
            const ClassId id = data_.class_ids[entries_.rows[entry]];
            const ClassEntries& class_entries = entries_by_class[id];
            const double class_weight = means_.weights()[id];
            const double mean = class_entries.first_value * (class_entries.weight / class_weight) +
                                class_entries.shifted_sum / class_weight;
            means_.means()(id, j) = mean;
            const bool is_dense = class_entries.count == class_sizes[id];
            double& value = entries_.values[entry];
            if (is_dense) {
                value =
                    (value - class_entries.first_value) - class_entries.shifted_sum / class_weight;
            }
            const double residual = is_dense ? value : value - mean;
            sum_of_squares_[j] += data_.get_weight(entries_.rows[entry]) * residual * residual;
        }
        for (Index entry = column.first; entry < column.end(); ++entry) {
            const ClassId id = data_.class_ids[entries_.rows[entry]];
            if (entries_by_class[id].count == 0) continue;
            const double weight_of_zeros = means_.weights()[id] - entries_by_class[id].weight;
            sum_of_squares_[j] += weight_of_zeros * std::pow(means_.means()(id, j), 2);
            entries_by_class[id] = {};
        }
    }

    // Calls callback(row range of V, R V') for each panel of V.
    template <class Callback>
    void for_each_panel(ConstMatrixRef<double> directions, Callback callback) {
        const Index rows = data_.matrix.rows;
        const int thread_count = choose_thread_count(estimate_scan_time(
            count_operations(std::ssize(entries_.values) + rows, directions.rows())));
        std::vector<Buffer<double>> scratch(thread_count);
        begin_pass(directions.rows());
        parallel_for_blocks(
            directions.rows(), panel_size, thread_count, [&](Range panel, int worker) {
                scratch[worker].resize(rows * panel_size);
                Eigen::Map<Matrix> coordinates(scratch[worker].data(), rows, panel_size);
                coordinates.setZero();
                dispatch_simd<add_coordinates>(&entries_, directions.row(panel.first).data(),
                                               panel.size, directions.outerStride(),
                                               coordinates.data());
                subtract_class_means(coordinates);
                callback(panel, coordinates);
                check_cancellation(panel.size);
            });
    }

    void write_panel_product(Range panel, MatrixRef<double> coordinates,
                             MatrixRef<double> product) const {
        for (Index row = 0; row < coordinates.rows(); ++row)
            coordinates.row(row) *= data_.get_weight(row);
        // The weighted coordinates sum to zero in each class, so X and R give the same product.
        dispatch_simd<write_products>(&entries_, coordinates.data(), panel.size,
                                      product.outerStride(), product.row(panel.first).data());
    }

    void subtract_class_means(MatrixRef<double> coordinates) const {
        Matrix class_means = allocate_zeros(data_.class_count, panel_size);
        for (Index row = 0; row < coordinates.rows(); ++row) {
            if (data_.get_weight(row) == 0) continue;
            const ClassId id = data_.class_ids[row];
            class_means.row(id) +=
                data_.get_weight(row) / means_.weights()[id] * coordinates.row(row);
        }
        for (Index row = 0; row < coordinates.rows(); ++row) {
            coordinates.row(row) -= class_means.row(data_.class_ids[row]);
        }
    }

    const LabeledRows& data_;
    RobustColumnStatistics robust_statistics_;
    ClassMeans means_;
    RowVector sum_of_squares_;
    CompressedColumns entries_;
};

}  // namespace

std::unique_ptr<ScatterOperator> make_sparse_scatter_operator(const LabeledRows& data) {
    return std::make_unique<SparseScatter>(data);
}

}  // namespace fisherkit
