#include "statistics/class_means.h"

#include <algorithm>
#include <vector>

#include "system/threads.h"

namespace fisherkit {
namespace {

// T is the type in which the samples are read.
template <class T>
void accumulate_means(const LabeledRows& samples, ClassMeans& means) {
    const MatrixView& matrix = samples.matrix;
    const int thread_count =
        choose_thread_count(estimate_scan_time(count_operations(matrix.rows, matrix.cols + 16)));
    std::vector<RowMajorMatrix<T>> blocks(std::min<Index>(thread_count, matrix.rows));
    for_each_residual_block<T>(samples, means, blocks, nullptr);
}

}  // namespace

ClassMeans compute_class_means(const LabeledRows& samples) {
    const Index feature_count = samples.matrix.cols;
    require_memory(2 * static_cast<double>(samples.class_count * feature_count) * sizeof(double),
                   "storing the class means");
    ClassMeans means(samples.class_count, feature_count);
    if (samples.matrix.rows == 0) return means;
    if (samples.matrix.buffer.is_float32_representable()) {
        accumulate_means<float>(samples, means);
    } else {
        accumulate_means<double>(samples, means);
    }
    if (!means.means().allFinite()) throw NonFiniteError();
    return means;
}

}  // namespace fisherkit
