#include "statistics/running_means.h"

#include <algorithm>
#include <utility>

#include "linalg/parallel_rows.h"

namespace fisherkit {

void ClassMeans::resize(Index new_class_count) {
    if (new_class_count * feature_count_ > std::ssize(corrections_)) {
        Buffer<double> reallocated(
            std::max(new_class_count * feature_count_, 2 * std::ssize(corrections_)));
        for (Index id = 0; id < class_count(); ++id) {
            if (const double* correction = get_correction(id)) {
                std::copy_n(correction, feature_count_, reallocated.data() + id * feature_count_);
            }
        }
        corrections_ = std::move(reallocated);
    }
    means_.resize(new_class_count * feature_count_);
    parallel_for_rows(new_class_count - class_count(), feature_count_, [&](Index i) {
        std::fill_n(means_.data() + (class_count() + i) * feature_count_, feature_count_, 0.0);
    });
    update_counts_.resize(new_class_count, 0);
    weights_.resize(new_class_count, 0.0);
}

MeanCorrections ClassMeans::copy_corrections(std::span<const Index> class_ids) const {
    MeanCorrections copy;
    for (const Index id : class_ids) {
        if (const double* correction = get_correction(id)) {
            copy.class_ids.push_back(id);
            copy.values.insert(copy.values.end(), correction, correction + feature_count_);
        }
    }
    return copy;
}

void ClassMeans::set_corrections(const MeanCorrections& corrections) {
    for (Index i = 0; i < std::ssize(corrections.class_ids); ++i) {
        const Entry entry = get_entry(corrections.class_ids[i]);
        std::copy_n(corrections.values.data() + i * feature_count_, feature_count_,
                    entry.correction);
        *entry.update_count = compensated;
    }
}

}  // namespace fisherkit
