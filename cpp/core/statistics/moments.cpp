#include "statistics/moments.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <stdexcept>
#include <string>

#include "simd/dispatch.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr Index moment_block_columns = 128;

template <class T>
FISHERKIT_KERNEL void accumulate_squares(const T* rows, Index row_count, Index feature_count,
                                         Index stride, double* sums) {
    const auto square = [&](Index i, Index j) FISHERKIT_INLINED {
        return double{rows[i * stride + j]} * double{rows[i * stride + j]};
    };
    Index i = 0;
    for (; i + 4 <= row_count; i += 4) {  // unrolled: one load and store of `sums` per four rows
#pragma omp simd
        for (Index j = 0; j < feature_count; ++j) {
            sums[j] += square(i, j) + square(i + 1, j) + square(i + 2, j) + square(i + 3, j);
        }
    }
    for (; i < row_count; ++i) {
#pragma omp simd
        for (Index j = 0; j < feature_count; ++j) sums[j] += square(i, j);
    }
}

// `compute_centered_class_means` for a block of columns. The means are shifted by the first, so
// that a constant feature gives exactly zero and a large offset adds no rounding error.
FISHERKIT_KERNEL void center_class_means(const ClassMeans* class_means,
                                         const PresentClasses* classes, Range columns,
                                         Matrix* centered_means, ColumnMoments* moments,
                                         Index first_column) {
    const auto get_mean = [&](Index i) FISHERKIT_INLINED {
        return class_means->means().data() + classes->ids[i] * class_means->feature_count() +
               columns.first;
    };
    // Local, because other threads write the adjacent elements of `moments`.
    std::array<double, moment_block_columns> center;
    std::array<double, moment_block_columns> max_abs_mean;
    std::array<double, moment_block_columns> sum_of_squares;
    for (Index j = 0; j < columns.size; ++j) center[j] = max_abs_mean[j] = sum_of_squares[j] = 0;

    const double total_weight = classes->weights.sum();
    const double* first_mean = get_mean(0);
    for (Index i = 0; i < classes->count(); ++i) {
        const double* mean = get_mean(i);
        const double* correction = class_means->get_correction(classes->ids[i]);
        double* centered = &(*centered_means)(i, columns.first);
        const double fraction = classes->weights[i] / total_weight;
        for (Index j = 0; j < columns.size; ++j) {
            centered[j] = mean[j] - first_mean[j];
            if (correction != nullptr) centered[j] += correction[columns.first + j];
            center[j] += fraction * centered[j];
            max_abs_mean[j] = std::max(max_abs_mean[j], std::abs(mean[j]));
        }
    }
    for (Index i = 0; i < classes->count(); ++i) {
        double* centered = &(*centered_means)(i, columns.first);
        const double weight = classes->weights[i];
        for (Index j = 0; j < columns.size; ++j) {
            centered[j] -= center[j];
            sum_of_squares[j] += weight * (centered[j] * centered[j]);
        }
    }
    for (Index j = 0; j < columns.size; ++j) {
        const Index column = first_column + columns.first + j;
        moments->center[column] = center[j] + first_mean[j];
        moments->between_sum_of_squares[column] = sum_of_squares[j];
        moments->max_abs_mean[column] = std::max(moments->max_abs_mean[column], max_abs_mean[j]);
    }
}

Vector compute_class_weights(const LabeledRows& samples) {
    Vector weights = Vector::Zero(samples.class_count);
    for (Index row = 0; row < samples.matrix.rows; ++row) {
        weights[samples.class_ids[row]] += samples.get_weight(row);
    }
    return weights;
}

}  // namespace

PresentClasses::PresentClasses(const Eigen::Ref<const Vector>& all_weights) {
    ids.reserve(all_weights.size());
    for (Index id = 0; id < all_weights.size(); ++id) {
        if (all_weights[id] > 0) ids.push_back(id);
    }
    if (ids.size() < 2) {
        throw std::invalid_argument(
            "the labels must contain at least two classes with positive sample_weight, but "
            "contain " +
            std::to_string(ids.size()) + (ids.empty() ? " classes" : " class"));
    }
    weights.resize(std::ssize(ids));
    for (Index i = 0; i < count(); ++i) weights[i] = all_weights[ids[i]];
}

PresentClasses::PresentClasses(const LabeledRows& samples)
    : PresentClasses(compute_class_weights(samples)) {}

ColumnMoments::ColumnMoments(Index feature_count)
    : center(RowVector::Zero(feature_count)),
      within_sum_of_squares(center),
      between_sum_of_squares(center),
      max_abs_mean(center) {}

Matrix compute_centered_class_means(const ClassMeans& class_means,
                                    const PresentClasses& present_classes, ColumnMoments& moments,
                                    Index first_column) {
    const Index feature_count = class_means.feature_count();
    Matrix centered_means = allocate_matrix(present_classes.count(), feature_count);
    const int thread_count = choose_thread_count(
        estimate_scan_time(4 * count_operations(present_classes.count(), feature_count)));
    parallel_for_blocks(feature_count, moment_block_columns, thread_count, [&](Range columns, int) {
        dispatch_simd<center_class_means>(&class_means, &present_classes, columns, &centered_means,
                                          &moments, first_column);
    });
    return centered_means;
}

template <class T>
void add_column_sum_of_squares(ConstMatrixRef<T> rows, double* sums) {
    dispatch_simd<accumulate_squares<T>>(rows.data(), rows.rows(), rows.cols(), rows.outerStride(),
                                         sums);
}

template void add_column_sum_of_squares<float>(ConstMatrixRef<float>, double*);
template void add_column_sum_of_squares<double>(ConstMatrixRef<double>, double*);

}  // namespace fisherkit
