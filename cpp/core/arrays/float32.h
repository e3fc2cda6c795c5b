#pragma once

#include <cmath>
#include <limits>

namespace fisherkit {

// Whether conversion to float is exact.
inline bool is_float32_representable(double value) {
    return std::isinf(value) || (std::abs(value) <= std::numeric_limits<float>::max() &&
                                 static_cast<float>(value) == value);
}

}  // namespace fisherkit
