// Encodes labels as class IDs in order of first appearance, independently of the thread count.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "system/types.h"

namespace fisherkit {

// Labels of a fixed size, such as integers or padded strings, which are compared bytewise.
struct LabelView {
    const std::byte* data;
    Index size;
    Index stride;
    Index item_size;
};

// A non-owning string. Two are equal if both their bytes and their encodings are equal.
struct StringRef {
    const void* data;
    Index size;
    std::uint8_t encoding = 0;  // distinguishes different strings that have the same bytes
};

// Writes a StringRef for each row of a range. It is called concurrently.
using StringReader = std::function<void(Range, StringRef*)>;

// Both write a class ID for each row, and return the index of the first row of each class.
std::vector<Index> encode_labels(const LabelView& labels, ClassId* class_ids);
std::vector<Index> encode_strings(Index size, const StringReader& read_strings, ClassId* class_ids);

}  // namespace fisherkit
