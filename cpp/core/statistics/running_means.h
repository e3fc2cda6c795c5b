// The weight and the running mean of each class.
//
// Welford's increment (x - m) / n is lost once it falls below half an ulp of m, so the mean of a
// feature with a large offset stagnates. Such a class is compensated: its mean is the unevaluated
// sum of the rounded mean and a correction, as in Kahan summation. Other classes have no
// correction.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "linalg/matrix.h"

namespace fisherkit {

// The corrections of some compensated classes, concatenated.
struct MeanCorrections {
    std::vector<Index> class_ids;
    std::vector<double> values;
};

class ClassMeans {
  public:
    // The update count that identifies a compensated class.
    static constexpr std::uint32_t compensated = std::numeric_limits<std::uint32_t>::max();

    // Pointers to the state of one class, valid until the next resize.
    struct Entry {
        double* mean;
        double* correction;  // uninitialized unless the class is compensated
        double* weight;
        std::uint32_t* update_count;
    };

    ClassMeans(Index class_count, Index feature_count) : feature_count_(feature_count) {
        resize(class_count);
    }

    // Added classes have weight zero.
    void resize(Index new_class_count);

    [[nodiscard]] Index class_count() const { return std::ssize(weights_); }
    [[nodiscard]] Index feature_count() const { return feature_count_; }
    Eigen::Map<Matrix> means() { return {means_.data(), class_count(), feature_count_}; }
    [[nodiscard]] Eigen::Map<const Matrix> means() const {
        return {means_.data(), class_count(), feature_count_};
    }
    Eigen::Map<Vector> weights() { return {weights_.data(), class_count()}; }
    [[nodiscard]] Eigen::Map<const Vector> weights() const {
        return {weights_.data(), class_count()};
    }

    Entry get_entry(Index id) {
        return {means_.data() + id * feature_count_, corrections_.data() + id * feature_count_,
                weights_.data() + id, update_counts_.data() + id};
    }

    // Null unless the class is compensated.
    [[nodiscard]] const double* get_correction(Index id) const {
        return update_counts_[id] == compensated ? corrections_.data() + id * feature_count_
                                                 : nullptr;
    }

    [[nodiscard]] MeanCorrections copy_corrections(std::span<const Index> class_ids) const;
    void set_corrections(const MeanCorrections& corrections);

  private:
    Index feature_count_;
    Buffer<double> means_;
    Buffer<double> weights_;
    Buffer<std::uint32_t> update_counts_;
    // Only the rows of compensated classes are written, so the others never become resident.
    Buffer<double> corrections_;
};

}  // namespace fisherkit
