#include "arrays/arrow_strings.h"

#include <algorithm>
#include <string>

namespace fisherkit {

// The structs of Arrow's C data and C stream interfaces, whose layouts are a stable ABI.
struct ArrowSchema {
    const char *format, *name, *metadata;
    std::int64_t flags, child_count;
    ArrowSchema **children, *dictionary;
    void (*release)(ArrowSchema*);
    void* private_data;
};

struct ArrowArray {
    std::int64_t length, null_count, offset, buffer_count, child_count;
    const void** buffers;
    ArrowArray **children, *dictionary;
    void (*release)(ArrowArray*);
    void* private_data;
};

struct ArrowStream {
    int (*get_schema)(ArrowStream*, ArrowSchema*);
    int (*get_next)(ArrowStream*, ArrowArray*);
    const char* (*get_last_error)(ArrowStream*);
    void (*release)(ArrowStream*);
    void* private_data;
};

namespace {

template <class Offset>
void read_offset_layout(const ArrowArray& chunk, Range rows, StringRef* strings) {
    const Offset* offsets =
        static_cast<const Offset*>(chunk.buffers[1]) + chunk.offset + rows.first;
    const auto* characters = static_cast<const char*>(chunk.buffers[2]);
    for (Index i = 0; i < rows.size; ++i) {
        strings[i] = {characters + offsets[i], offsets[i + 1] - offsets[i]};
    }
}

void read_view_layout(const ArrowArray& chunk, Range rows, StringRef* strings) {
    // A string of up to 12 bytes is stored inline, starting at `prefix`.
    struct StringView {
        std::int32_t size, prefix, buffer, offset;
    };
    constexpr Index max_inline_size = 12;
    const StringView* views =
        static_cast<const StringView*>(chunk.buffers[1]) + chunk.offset + rows.first;
    for (Index i = 0; i < rows.size; ++i) {
        const StringView& view = views[i];
        strings[i] = {&view.prefix, view.size};
        if (view.size > max_inline_size) {
            strings[i].data =
                static_cast<const char*>(chunk.buffers[2 + view.buffer]) + view.offset;
        }
    }
}

std::string read_format(ArrowStream& stream) {
    ArrowSchema schema{};
    if (stream.get_schema(&stream, &schema) != 0) return {};
    std::string format = schema.format;
    schema.release(&schema);
    return format;
}

void release_chunk(ArrowArray* chunk) {
    if (chunk->release != nullptr) chunk->release(chunk);
    delete chunk;
}

}  // namespace

ArrowStrings::ArrowStrings(ArrowStream& stream) {
    const std::string format = read_format(stream);
    if (format == "u") read_chunk_ = read_offset_layout<std::int32_t>;
    if (format == "U") read_chunk_ = read_offset_layout<std::int64_t>;
    if (format == "vu") read_chunk_ = read_view_layout;
    while (read_chunk_ != nullptr && !is_readable_) {
        const std::shared_ptr<ArrowArray> chunk(new ArrowArray{}, release_chunk);
        if (stream.get_next(&stream, chunk.get()) != 0) return;
        is_readable_ = chunk->release == nullptr;  // a released chunk ends the stream
        if (is_readable_ || chunk->length == 0) continue;
        if (chunk->null_count != 0 && chunk->buffers[0] != nullptr) return;
        chunks_.push_back(chunk);
        chunk_offsets_.push_back(size() + chunk->length);
    }
}

void ArrowStrings::read(Range rows, StringRef* strings) const {
    auto chunk = std::ranges::upper_bound(chunk_offsets_, rows.first) - chunk_offsets_.begin() - 1;
    for (Index row = rows.first; row < rows.end(); row = chunk_offsets_[++chunk]) {
        const Index count = std::min(rows.end(), chunk_offsets_[chunk + 1]) - row;
        read_chunk_(*chunks_[chunk], {row - chunk_offsets_[chunk], count},
                    strings + (row - rows.first));
    }
}

}  // namespace fisherkit
