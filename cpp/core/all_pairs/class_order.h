#pragma once

#include <numeric>
#include <span>
#include <vector>

#include "scoring/score_type.h"

namespace fisherkit {

struct LabeledEmbeddings {
    Embeddings embeddings;
    const ClassId* class_ids;  // one per row
};

// The permutation that sorts the rows of a matrix by class (a stable counting sort).
class ClassOrder {
  public:
    ClassOrder(const LabeledEmbeddings& labeled, Index class_count)
        : ClassOrder(std::span(labeled.class_ids, labeled.embeddings.matrix.rows), class_count) {}

    ClassOrder(std::span<const ClassId> row_class_ids, Index class_count)
        : row_indices(row_class_ids.size()),
          class_ids(row_class_ids.size()),
          class_offsets_(class_count + 1) {
        for (const ClassId class_id : row_class_ids) ++class_offsets_.at(class_id + 1);
        std::partial_sum(class_offsets_.begin(), class_offsets_.end(), class_offsets_.begin());
        std::vector<Index> next_indices = class_offsets_;
        for (Index row = 0; row < std::ssize(row_indices); ++row) {
            const Index sorted_index = next_indices[row_class_ids[row]]++;
            row_indices[sorted_index] = row;
            class_ids[sorted_index] = row_class_ids[row];
        }
    }

    [[nodiscard]] Range get_class_range(ClassId class_id) const {
        return {class_offsets_[class_id], class_offsets_[class_id + 1] - class_offsets_[class_id]};
    }

    std::vector<Index> row_indices;  // the original row at each sorted index
    std::vector<ClassId> class_ids;  // the class at each sorted index

  private:
    std::vector<Index> class_offsets_;
};

}  // namespace fisherkit
