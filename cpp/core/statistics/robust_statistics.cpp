#include "statistics/robust_statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace fisherkit {
namespace {

// The median of this many samples is an inlier unless most samples are outliers.
constexpr Index stratum_count = 9;

// Stratified sampling: in each stratum, calls accept(row) on the rows of positive weight until it
// returns true.
template <class Accept>
void sample_strata(const LabeledRows& samples, Accept accept) {
    Random random;  // a fixed start could alias with periodic data
    for (Index index = 0; index < stratum_count; ++index) {
        const Range stratum = Range::get_partition(samples.matrix.rows, stratum_count, index);
        const Index start = random.generate_index(stratum.size);
        for (Index step = start; step < start + stratum.size; ++step) {
            const Index row = stratum.first + (step < stratum.size ? step : step - stratum.size);
            if (samples.get_weight(row) > 0 && accept(row)) break;
        }
    }
}

}  // namespace

// Odd-even transposition sort, vectorized across the columns.
void sort_each_column(Matrix& sample) {
    for (Index round = 0; round < sample.rows(); ++round) {
        for (Index i = round % 2; i + 1 < sample.rows(); i += 2) {
            double* low = &sample(i, 0);
            double* high = &sample(i + 1, 0);
#pragma omp simd
            for (Index j = 0; j < sample.cols(); ++j) {
                const double a = low[j];
                const double b = high[j];
                low[j] = a < b ? a : b;
                high[j] = a > b ? a : b;
            }
        }
    }
}

RobustColumnStatistics::RobustColumnStatistics(const LabeledRows& samples)
    : RobustColumnStatistics(samples.matrix.cols) {
    const DataType data_type = samples.input_data_type;
    set_float32_fraction(data_type == DataType::Float32 || data_type == DataType::Float16 ? 1 : 0);
    std::array<Index, stratum_count> rows{};
    Index count = 0;
    sample_strata(samples, [&](Index row) {
        rows[count++] = row;
        return true;
    });
    Matrix sample(count, samples.matrix.cols);
    copy_rows(samples.matrix, std::span(rows).first(count), sample.data(), sample.cols());
    if (count == 0) return;
    sort_each_column(sample);
    table.row(0) = sample.row((count - 1) / 2);
    sample = (sample.rowwise() - medians()).cwiseAbs();
    sort_each_column(sample);
    for (Index j = 0; j < sample.cols(); ++j) {
        const Index tie_count = (sample.col(j).array() == 0).count();
        table(1, j) = sample((tie_count + count - 1) / 2, j);
    }
}

WithinClassPairs::WithinClassPairs(const LabeledRows& samples,
                                   const std::function<const double*(ClassId)>& get_previous_mean) {
    std::vector<Index> last_row_by_class(samples.class_count, -1);
    std::vector<Index> first_indices;
    std::vector<Index> second_indices;
    sample_strata(samples, [&](Index row) {
        const Index previous_row = std::exchange(last_row_by_class[samples.class_ids[row]], row);
        if (previous_row < 0) return false;
        first_indices.push_back(row);
        second_indices.push_back(previous_row);
        return true;
    });
    const Index pair_count = std::ssize(first_indices);
    std::vector<const double*> means;
    if (pair_count < stratum_count) {
        sample_strata(samples, [&](Index row) {
            const double* mean = get_previous_mean(samples.class_ids[row]);
            if (mean == nullptr) return false;
            first_indices.push_back(row);
            means.push_back(mean);
            return true;
        });
    }
    first_rows.resize(std::ssize(first_indices), samples.matrix.cols);
    second_rows.resizeLike(first_rows);
    copy_rows<double>(samples.matrix, first_indices, first_rows.data(), first_rows.cols());
    copy_rows<double>(samples.matrix, second_indices, second_rows.data(), first_rows.cols());
    for (Index i = pair_count; i < first_rows.rows(); ++i) {
        std::copy_n(means[i - pair_count], first_rows.cols(), second_rows.row(i).data());
    }
}

}  // namespace fisherkit
