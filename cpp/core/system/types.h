#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <stdexcept>

namespace fisherkit {

using Index = std::ptrdiff_t;
// The zero-based integer encoding of a label.
using ClassId = std::int32_t;

inline constexpr double infinity = std::numeric_limits<double>::infinity();

constexpr Index ceil_div(Index dividend, Index divisor) {
    return (dividend + divisor - 1) / divisor;
}

struct Range {
    Index first;
    Index size;

    [[nodiscard]] constexpr Index end() const { return first + size; }

    // Splits [0, item_count) into `partition_count` nearly equal ranges, and returns one of them.
    static constexpr Range get_partition(Index item_count, Index partition_count, Index index) {
        const auto get_start = [=](Index i) {
            return item_count / partition_count * i +
                   item_count % partition_count * i / partition_count;
        };
        return {get_start(index), get_start(index + 1) - get_start(index)};
    }

    // Splits [0, item_count) into ranges of `block_size` items, and returns one of them.
    static constexpr Range get_block(Index item_count, Index block_size, Index index) {
        const Index first = index * block_size;
        return {first, item_count - first < block_size ? item_count - first : block_size};
    }
};

// Inner loops only detect a non-finite result. The Python layer locates the element and reports it.
struct NonFiniteError : std::domain_error {
    NonFiniteError()
        : std::domain_error("the input has NaN, infinity or values that overflow: rescale it") {}
};

struct InputChangedError : std::runtime_error {
    InputChangedError() : std::runtime_error("the scores changed while they were being read") {}
};

}  // namespace fisherkit
