#include "statistics/buffered_statistics.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "simd/dispatch.h"

namespace fisherkit {
namespace {

constexpr Index max_buffer_bytes = Index{32} << 20;
constexpr Index max_buffered_rows = Index{1} << 16;
// Smaller values and weights cannot cause overflow in `flush_buffer`, where their batch could no
// longer be rejected.
constexpr double max_buffered_magnitude = 1e15;

template <class T>
FISHERKIT_KERNEL bool are_in_buffer_range(const T* values, Index count) {
    int is_out_of_range = 0;
#pragma omp simd reduction(| : is_out_of_range)
    for (Index i = 0; i < count; ++i)
        is_out_of_range |= !(std::abs(values[i]) < T{max_buffered_magnitude});
    return is_out_of_range == 0;
}

}  // namespace

BufferedClassStatistics::BufferedClassStatistics(ClassStatistics statistics, bool is_all_float32)
    : statistics_(std::move(statistics)),
      class_count_(statistics_.class_means().class_count()),
      is_all_float32_(is_all_float32) {}

void BufferedClassStatistics::add(const LabeledRows& samples, bool allow_buffering) {
    if (samples.matrix.rows == 0) return;
    const bool is_buffered =
        allow_buffering && (samples.can_use_float32() ? try_buffer_batch(samples, float32_buffer_)
                                                      : try_buffer_batch(samples, float64_buffer_));
    if (!is_buffered) statistics_.add(samples);
    class_count_ = samples.class_count;
    is_all_float32_ = is_all_float32_ && samples.matrix.buffer.data_type == DataType::Float32;
}

template <class T>
bool BufferedClassStatistics::try_buffer_batch(const LabeledRows& samples, Buffer<T>& buffer) {
    const Index row_count = samples.matrix.rows;
    const Index capacity =
        std::min(max_buffer_bytes / (feature_count() * Index{sizeof(T)}), max_buffered_rows);
    if (row_count > capacity / 2) return false;
    if (samples.weights != nullptr && !are_in_buffer_range(samples.weights, row_count))
        return false;
    if (buffer.empty() || samples.input_data_type != buffered_data_type_ ||
        std::ssize(buffered_class_ids_) + row_count > capacity) {
        flush_buffer();
    }
    buffered_data_type_ = samples.input_data_type;

    // Reserved first, so that nothing can throw once the buffer has grown.
    buffer.reserve(capacity * feature_count());
    buffered_class_ids_.reserve(capacity);
    buffered_weights_.reserve(capacity);
    const Index start = std::ssize(buffer);
    buffer.resize(start + row_count * feature_count());
    copy_rows(samples.matrix, Range{0, row_count}, &buffer[start], feature_count());
    if (!dispatch_simd<are_in_buffer_range<T>>(&buffer[start], row_count * feature_count())) {
        buffer.resize(start);
        return false;
    }
    buffered_class_ids_.insert(buffered_class_ids_.end(), samples.class_ids,
                               samples.class_ids + row_count);
    for (Index row = 0; row < row_count; ++row)
        buffered_weights_.push_back(samples.get_weight(row));
    return true;
}

void BufferedClassStatistics::merge(BufferedClassStatistics& other, const ClassId* class_ids,
                                    Index class_count) {
    statistics_.merge(other.flush_buffer(), class_ids, class_count);
    class_count_ = class_count;
    is_all_float32_ = is_all_float32_ && other.is_all_float32_;
}

const ClassStatistics& BufferedClassStatistics::flush_buffer() {
    const Index row_count = std::ssize(buffered_class_ids_);
    if (row_count > 0) {
        const MatrixView matrix =
            float32_buffer_.empty()
                ? MatrixView::from_pointer(float64_buffer_.data(), row_count, feature_count())
                : MatrixView::from_pointer(float32_buffer_.data(), row_count, feature_count());
        statistics_.add({matrix, buffered_class_ids_.data(), class_count_, buffered_weights_.data(),
                         nullptr, buffered_data_type_});
        float32_buffer_.clear();
        float64_buffer_.clear();
        buffered_class_ids_.clear();
        buffered_weights_.clear();
    }
    return statistics_;
}

}  // namespace fisherkit
