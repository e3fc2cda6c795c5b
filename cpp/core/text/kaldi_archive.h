// Parses Kaldi's archives of vectors. An entry is an ID, a space and a vector in one of two forms:
//   binary: "\0B", "FV " or "DV ", the byte 4, the size as an int32, and the values;
//   text:   "[", the values, and "]".
// A matrix of one row counts as a vector. Every read is checked against the end of the archive.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "system/types.h"

namespace fisherkit {

enum class VectorKind : std::uint8_t { float32, float64, text, matrix, truncated, invalid };

struct ArchiveIndex {
    std::string ids;             // each is followed by a line feed
    std::vector<Index> offsets;  // of each entry's vector, or -1 after a malformed ID
};

// Lists the entries up to and including the first one whose end cannot be determined.
ArchiveIndex index_archive(std::string_view archive);

// Writes the kind and the number of values of the vector at each offset.
void measure_vectors(std::string_view archive, std::span<const Index> offsets, VectorKind* kinds,
                     Index* sizes);

// Writes the vector at offsets[i] to row rows[i] of the row-major matrix `output`. Text that is not
// a number becomes NaN, and so does a vector that does not have `column_count` values.
template <class T>
void read_vectors(std::string_view archive, std::span<const Index> offsets, const Index* rows,
                  Index column_count, T* output);

}  // namespace fisherkit
