#pragma once

#include <vector>

#include "statistics/class_statistics.h"

namespace fisherkit {

// Incremental class statistics. Small batches are collected in a fixed-size buffer, so that their
// cost per row equals that of large ones. A rejected or interrupted batch leaves the state
// unchanged.
class BufferedClassStatistics {
  public:
    // `is_all_float32` is whether every sample in `statistics` had dtype float32.
    BufferedClassStatistics(ClassStatistics statistics, bool is_all_float32);

    void add(const LabeledRows& samples, bool allow_buffering);
    void merge(BufferedClassStatistics& other, const ClassId* class_ids, Index class_count);

    // Processes the buffered samples, and returns the statistics of all samples.
    const ClassStatistics& flush_buffer();

    [[nodiscard]] Index feature_count() const { return statistics_.feature_count(); }
    [[nodiscard]] Index class_count() const { return class_count_; }
    [[nodiscard]] bool is_all_float32() const { return is_all_float32_; }

  private:
    template <class T>
    bool try_buffer_batch(const LabeledRows& samples, Buffer<T>& buffer);

    ClassStatistics statistics_;
    Index class_count_;
    bool is_all_float32_;
    DataType buffered_data_type_ = DataType::Float64;  // the input dtype of all buffered rows
    // At most one of these two is nonempty.
    Buffer<float> float32_buffer_;
    Buffer<double> float64_buffer_;
    std::vector<ClassId> buffered_class_ids_;
    std::vector<double> buffered_weights_;
};

}  // namespace fisherkit
