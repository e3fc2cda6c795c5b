#pragma once

#include <cstdint>

#include "arrays/array_view.h"

namespace fisherkit {

// Sets is_positive[i] to labels[i] == 1. Returns whether the other labels are all 0 or all -1.
bool compute_positive_mask(const VectorView& labels, std::uint8_t* is_positive);

}  // namespace fisherkit
