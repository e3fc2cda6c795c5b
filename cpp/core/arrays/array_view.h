// Read-only views of the caller's arrays, of any data type and memory layout.
#pragma once

#include <cstddef>
#include <span>
#include <type_traits>

#include "system/types.h"

namespace fisherkit {

// Ordered so that every type up to Float32 converts to float exactly.
enum class DataType : std::uint8_t {
    Bool,
    Int8,
    UInt8,
    Int16,
    UInt16,
    Float16,
    Float32,
    Int32,
    UInt32,
    Int64,
    UInt64,
    Float64,
    LongDouble,
};

template <class T>
inline constexpr DataType data_type_for =
    std::is_same_v<T, float> ? DataType::Float32 : DataType::Float64;

struct TypedBuffer {
    const std::byte* data;
    DataType data_type;
    bool is_byte_swapped;  // not in native byte order

    [[nodiscard]] bool is_float32_representable() const { return data_type <= DataType::Float32; }

    // Returns the data if it is aligned, in native byte order and of type T, and otherwise null.
    template <class T>
    [[nodiscard]] const T* get_if() const {
        const bool is_aligned = reinterpret_cast<std::uintptr_t>(data) % alignof(T) == 0;
        return data_type == data_type_for<T> && !is_byte_swapped && is_aligned
                   ? reinterpret_cast<const T*>(data)
                   : nullptr;
    }

    [[nodiscard]] TypedBuffer offset_by(Index bytes) const {
        return {data + bytes, data_type, is_byte_swapped};
    }
};

// Strides are in bytes.
struct VectorView {
    TypedBuffer buffer;
    Index size;
    Index stride;

    template <class T>
    static VectorView from_pointer(const T* values, Index size) {
        return {
            {reinterpret_cast<const std::byte*>(values), data_type_for<T>, false}, size, sizeof(T)};
    }

    [[nodiscard]] VectorView slice(Range range) const {
        return {buffer.offset_by(range.first * stride), range.size, stride};
    }
};

// Compressed sparse row indices. Row i stores the entries from row_offsets[i] up to
// row_offsets[i + 1], sorted by column.
struct CsrIndices {
    const std::int64_t* row_offsets = nullptr;
    const std::int64_t* column_indices = nullptr;
    Index first_column = 0;  // the column offset of a slice
};

struct MatrixView {
    TypedBuffer buffer;
    Index rows;
    Index cols;
    Index row_stride;
    Index col_stride;
    // A sparse view has zero strides, and `buffer` holds its stored values as float or double.
    // Read it with `copy_rows` or `get_stored_value`.
    CsrIndices csr = {};

    [[nodiscard]] bool is_sparse() const { return csr.row_offsets != nullptr; }
    [[nodiscard]] double get_stored_value(Index index) const {
        const auto* floats = buffer.get_if<float>();
        return floats != nullptr ? floats[index] : buffer.get_if<double>()[index];
    }

    template <class T>
    static MatrixView from_pointer(const T* values, Index rows, Index cols) {
        return {VectorView::from_pointer(values, 0).buffer, rows, cols, cols * Index{sizeof(T)},
                sizeof(T)};
    }

    [[nodiscard]] VectorView row(Index i) const {
        return {buffer.offset_by(i * row_stride), cols, col_stride};
    }
    [[nodiscard]] MatrixView slice_columns(Range range) const {
        MatrixView slice = *this;
        slice.buffer = buffer.offset_by(range.first * col_stride);
        slice.cols = range.size;
        slice.csr.first_column += range.first;
        return slice;
    }
    [[nodiscard]] bool is_column_major() const {
        const auto get_magnitude = [](Index stride) { return stride < 0 ? -stride : stride; };
        return get_magnitude(col_stride) > get_magnitude(row_stride);
    }
};

// Converts `rows` to T, float or double, and writes them `output_stride` elements apart.
template <class T>
void copy_rows(const MatrixView& matrix, std::span<const Index> rows, T* output,
               Index output_stride);

template <class T>
void copy_rows(const MatrixView& matrix, Range rows, T* output, Index output_stride);

// Converts the elements at `indices` to T, and writes them contiguously.
template <class T>
void copy_elements(const VectorView& vector, std::span<const Index> indices, T* output) {
    copy_rows(MatrixView{vector.buffer, vector.size, 1, vector.stride, 0}, indices, output, 1);
}

// Returns the elements as a contiguous array of T. They are copied to `scratch` only if necessary.
template <class T>
const T* read_contiguous(const VectorView& vector, T* scratch) {
    const T* values = vector.buffer.get_if<T>();
    if (values != nullptr && vector.stride == sizeof(T)) return values;
    const Index row_index = 0;
    copy_rows(MatrixView{vector.buffer, 1, vector.size, 0, vector.stride}, {&row_index, 1}, scratch,
              0);
    return scratch;
}

}  // namespace fisherkit
