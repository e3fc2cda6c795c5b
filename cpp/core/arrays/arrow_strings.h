// A column of strings, read without copying through Arrow's C stream interface.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "arrays/label_encoding.h"

namespace fisherkit {

struct ArrowArray;
struct ArrowSchema;
struct ArrowStream;

class ArrowStrings {
  public:
    // Consumes all chunks of a stream of strings, and none of any other stream.
    explicit ArrowStrings(ArrowStream& stream);

    // Whether the column holds strings and no nulls, which `read` requires.
    [[nodiscard]] bool is_readable() const { return is_readable_; }
    [[nodiscard]] Index size() const { return chunk_offsets_.back(); }
    void read(Range rows, StringRef* strings) const;

  private:
    void (*read_chunk_)(const ArrowArray&, Range, StringRef*) = nullptr;
    bool is_readable_ = false;
    std::vector<std::shared_ptr<ArrowArray>> chunks_;
    std::vector<Index> chunk_offsets_{0};  // the first row of each chunk, then the row count
};

}  // namespace fisherkit
