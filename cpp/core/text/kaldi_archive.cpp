#include "text/kaldi_archive.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "system/threads.h"
#include "text/numbers.h"

namespace fisherkit {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view binary_magic{"\0B", 2};
constexpr Index max_id_length = 4096;
constexpr Index vectors_per_task = 1024;
constexpr double nanoseconds_per_vector = 200;

struct StoredVector {
    VectorKind kind;
    std::string_view values;  // raw bytes, or the text between the brackets
};

bool is_token_byte(char byte) { return static_cast<std::uint8_t>(byte) > ' '; }
bool is_ascii_space(char byte) { return byte == ' ' || (byte >= '\t' && byte <= '\r'); }

void skip_ascii_spaces(std::string_view& text) {
    while (!text.empty() && is_ascii_space(text.front())) text.remove_prefix(1);
}

std::string_view consume_token(std::string_view& text) {
    const std::string_view token(text.begin(), std::ranges::find_if(text, is_ascii_space));
    text.remove_prefix(token.size());
    skip_ascii_spaces(text);
    return token;
}

// Returns -1 for a malformed dimension. `bytes` must have five bytes at `offset`.
Index read_stored_dimension(std::string_view bytes, Index offset) {
    std::int32_t size = 0;
    std::memcpy(&size, &bytes[offset + 1], sizeof size);
    return bytes[offset] == sizeof size ? size : -1;
}

StoredVector locate_binary_vector(std::string_view bytes) {
    constexpr Index type_length = 3;
    constexpr Index dimension_length = 5;
    if (std::ssize(bytes) < type_length) return {VectorKind::truncated};
    if (bytes.starts_with("CM")) return {VectorKind::matrix};  // compressed
    const bool is_float32 = bytes[0] == 'F';
    const bool is_matrix = bytes[1] == 'M';
    if ((!is_float32 && bytes[0] != 'D') || (!is_matrix && bytes[1] != 'V') || bytes[2] != ' ') {
        return {VectorKind::invalid};
    }
    const Index header_length = type_length + (is_matrix ? 2 : 1) * dimension_length;
    if (std::ssize(bytes) < header_length) return {VectorKind::truncated};
    const Index row_count = is_matrix ? read_stored_dimension(bytes, type_length) : 1;
    const Index size = read_stored_dimension(bytes, header_length - dimension_length);
    if (row_count < 0 || size < 0) return {VectorKind::invalid};
    if (row_count != 1) return {VectorKind::matrix};
    const Index byte_count = size * (is_float32 ? 4 : 8);
    if (byte_count > std::ssize(bytes) - header_length) return {VectorKind::truncated};
    return {is_float32 ? VectorKind::float32 : VectorKind::float64,
            bytes.substr(header_length, byte_count)};
}

StoredVector locate_vector(std::string_view archive, Index offset) {
    if (offset < 0) return {VectorKind::invalid};
    std::string_view bytes = archive.substr(std::min(offset, std::ssize(archive)));
    if (bytes.starts_with(binary_magic)) {
        return locate_binary_vector(bytes.substr(binary_magic.size()));
    }
    skip_ascii_spaces(bytes);
    if (bytes.size() < binary_magic.size()) return {VectorKind::truncated};
    if (bytes.front() != '[') return {VectorKind::invalid};
    const std::size_t end = bytes.find(']');
    if (end == std::string_view::npos) return {VectorKind::truncated};
    std::string_view values = bytes.substr(1, end - 1);
    if (values.find('[') != std::string_view::npos) return {VectorKind::invalid};
    skip_ascii_spaces(values);
    std::string_view lines = values;
    while (!lines.empty() && is_ascii_space(lines.back())) lines.remove_suffix(1);
    const bool is_matrix = std::min(lines.find('\n'), lines.find('\r')) != std::string_view::npos;
    return {is_matrix ? VectorKind::matrix : VectorKind::text, values};
}

Index count_stored_values(const StoredVector& vector) {
    const std::string_view values = vector.values;
    if (vector.kind == VectorKind::float32) return std::ssize(values) / 4;
    if (vector.kind == VectorKind::float64) return std::ssize(values) / 8;
    if (vector.kind != VectorKind::text || values.empty()) return 0;
    Index count = 1;
    for (Index i = 1; i < std::ssize(values); ++i) {
        const bool is_after_space = is_ascii_space(values[i - 1]);
        const bool is_space = is_ascii_space(values[i]);
        count += static_cast<Index>(is_after_space && !is_space);
    }
    return count;
}

template <class Stored, class T>
void convert_stored_values(std::string_view bytes, std::span<T> output) {
    for (std::size_t i = 0; i < output.size(); ++i) {
        Stored value = 0;
        std::memcpy(&value, &bytes[i * sizeof value], sizeof value);  // entries are not aligned
        output[i] = static_cast<T>(value);
    }
}

template <class T>
void read_stored_vector(StoredVector vector, std::span<T> output, std::string& scratch) {
    if (count_stored_values(vector) != std::ssize(output)) {
        std::ranges::fill(output, std::numeric_limits<T>::quiet_NaN());
    } else if (vector.kind == VectorKind::float32) {
        convert_stored_values<float>(vector.values, output);
    } else if (vector.kind == VectorKind::float64) {
        convert_stored_values<double>(vector.values, output);
    } else {
        for (T& value : output) {
            value = static_cast<T>(parse_number(consume_token(vector.values), '.', scratch));
        }
    }
}

template <class Body>
void for_each_vector_block(Index vector_count, Body body) {
    const int thread_count =
        choose_thread_count(nanoseconds_per_vector * static_cast<double>(vector_count));
    parallel_for_blocks(vector_count, vectors_per_task, thread_count,
                        [&](Range block, int) { body(block); });
}

}  // namespace

ArchiveIndex index_archive(std::string_view archive) {
    ArchiveIndex index;
    std::string_view rest = archive;
    for (skip_ascii_spaces(rest); !rest.empty(); skip_ascii_spaces(rest)) {
        if (std::ssize(index.offsets) % vectors_per_task == 0) check_cancellation();
        const std::string_view head = rest.substr(0, max_id_length);
        const std::string_view id(head.begin(), std::ranges::find_if_not(head, is_token_byte));
        rest.remove_prefix(id.size());
        const bool is_separated = rest.empty() || is_ascii_space(rest.front());
        const Index offset = is_separated ? std::ssize(archive) - std::ssize(rest) + 1 : -1;
        index.ids.append(id).push_back('\n');
        index.offsets.push_back(offset);
        const StoredVector vector = locate_vector(archive, offset);
        if (vector.kind > VectorKind::text) break;
        const Index end = std::to_address(vector.values.end()) - std::to_address(archive.begin());
        rest = archive.substr(vector.kind == VectorKind::text ? end + 1 : end);
    }
    return index;
}

void measure_vectors(std::string_view archive, std::span<const Index> offsets, VectorKind* kinds,
                     Index* sizes) {
    for_each_vector_block(std::ssize(offsets), [&](Range block) {
        for (Index i = block.first; i < block.end(); ++i) {
            const StoredVector vector = locate_vector(archive, offsets[i]);
            kinds[i] = vector.kind;
            sizes[i] = count_stored_values(vector);
        }
    });
}

template <class T>
void read_vectors(std::string_view archive, std::span<const Index> offsets, const Index* rows,
                  Index column_count, T* output) {
    for_each_vector_block(std::ssize(offsets), [&](Range block) {
        std::string scratch;
        for (Index i = block.first; i < block.end(); ++i) {
            const std::span<T> row(output + rows[i] * column_count, column_count);
            read_stored_vector(locate_vector(archive, offsets[i]), row, scratch);
        }
    });
}

template void read_vectors(std::string_view, std::span<const Index>, const Index*, Index, float*);
template void read_vectors(std::string_view, std::span<const Index>, const Index*, Index, double*);

}  // namespace fisherkit
