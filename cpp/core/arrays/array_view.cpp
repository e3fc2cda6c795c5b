#include "arrays/array_view.h"

#include <Eigen/Core>
#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "simd/dispatch.h"

namespace fisherkit {
namespace {

struct Boolean {
    std::uint8_t byte;
    explicit operator float() const { return byte != 0 ? 1.0F : 0.0F; }
};

template <class Source, class T>
FISHERKIT_KERNEL T load_element(const std::byte* address) {
    Source value;
    std::memcpy(static_cast<void*>(&value), address, sizeof value);
    if constexpr (std::is_class_v<Source>) {
        return static_cast<float>(value);
    } else {
        return static_cast<T>(value);
    }
}

template <class Source, class T>
FISHERKIT_KERNEL void copy_contiguous(MatrixView matrix, std::span<const Index> rows, T* output,
                                      Index output_stride) {
    // The hardware prefetcher handles reads within a row, but cannot predict the next row.
    constexpr std::size_t prefetch_distance = 4;
    const Index prefetch_bytes = std::min<Index>(matrix.cols * Index{sizeof(Source)}, 1024);
    for (std::size_t i = 0; i < rows.size(); ++i, output += output_stride) {
        if (i + prefetch_distance < rows.size()) {
            prefetch(matrix.buffer.data + rows[i + prefetch_distance] * matrix.row_stride,
                     prefetch_bytes);
        }
        const std::byte* row = matrix.buffer.data + rows[i] * matrix.row_stride;
#pragma omp simd
        for (Index j = 0; j < matrix.cols; ++j) {
            output[j] = load_element<Source, T>(row + j * sizeof(Source));
        }
    }
}

template <class Source, class T, bool IsByteSwapped>
void copy_strided(const MatrixView& matrix, std::span<const Index> rows, T* output,
                  Index output_stride) {
    // Column-major data is read in blocks of columns, each column a sequential memory stream.
    constexpr Index max_stream_count = 16;
    const Index block_size =
        matrix.is_column_major() && rows.size() > 1 ? max_stream_count : matrix.cols;
    const Index col_stride = matrix.col_stride;
    for (Index first_column = 0; first_column < matrix.cols; first_column += block_size) {
        const Index column_count = std::min(block_size, matrix.cols - first_column);
        T* target = output + first_column;
        for (std::size_t i = 0; i < rows.size(); ++i) {
            const std::byte* row =
                matrix.buffer.data + rows[i] * matrix.row_stride + first_column * col_stride;
            FISHERKIT_UNROLL(4)
            for (Index j = 0; j < column_count; ++j) {
                const std::byte* address = row + j * col_stride;
                std::array<std::byte, sizeof(Source)> native_bytes{};
                if constexpr (IsByteSwapped) {
                    std::reverse_copy(address, address + sizeof(Source), native_bytes.begin());
                    address = native_bytes.data();
                }
                target[static_cast<Index>(i) * output_stride + j] =
                    load_element<Source, T>(address);
            }
        }
    }
}

template <class Source, class T>
void copy_dense(const MatrixView& matrix, std::span<const Index> rows, T* output,
                Index output_stride) {
    if (matrix.buffer.is_byte_swapped) {
        copy_strided<Source, T, true>(matrix, rows, output, output_stride);
    } else if (matrix.col_stride == sizeof(Source)) {
        dispatch_simd<copy_contiguous<Source, T>>(matrix, rows, output, output_stride);
    } else {
        copy_strided<Source, T, false>(matrix, rows, output, output_stride);
    }
}

template <class T>
void copy_sparse(const MatrixView& matrix, std::span<const Index> rows, T* output,
                 Index output_stride) {
    const auto [row_offsets, column_indices, first_column] = matrix.csr;
    for (const Index row : rows) {
        std::fill_n(output, matrix.cols, T{0});
        const auto* end = column_indices + row_offsets[row + 1];
        for (const auto* column =
                 std::lower_bound(column_indices + row_offsets[row], end, first_column);
             column != end && *column < first_column + matrix.cols; ++column) {
            output[*column - first_column] =
                static_cast<T>(matrix.get_stored_value(column - column_indices));
        }
        output += output_stride;
    }
}

}  // namespace

template <class T>
void copy_rows(const MatrixView& matrix, std::span<const Index> rows, T* output,
               Index output_stride) {
    if (matrix.is_sparse()) return copy_sparse(matrix, rows, output, output_stride);
    // Indexed by DataType.
    static constexpr std::array copy_functions = {
        copy_dense<Boolean, T>,      copy_dense<std::int8_t, T>,   copy_dense<std::uint8_t, T>,
        copy_dense<std::int16_t, T>, copy_dense<std::uint16_t, T>, copy_dense<Eigen::half, T>,
        copy_dense<float, T>,        copy_dense<std::int32_t, T>,  copy_dense<std::uint32_t, T>,
        copy_dense<std::int64_t, T>, copy_dense<std::uint64_t, T>, copy_dense<double, T>,
        copy_dense<LongDouble, T>};
    copy_functions[static_cast<std::size_t>(matrix.buffer.data_type)](matrix, rows, output,
                                                                      output_stride);
}

template <class T>
void copy_rows(const MatrixView& matrix, Range rows, T* output, Index output_stride) {
    constexpr Index batch_size = 1024;
    std::array<Index, batch_size> indices;
    for (Index offset = 0; offset < rows.size; offset += batch_size) {
        const auto batch = std::span(indices).first(std::min(batch_size, rows.size - offset));
        std::iota(batch.begin(), batch.end(), rows.first + offset);
        copy_rows<T>(matrix, batch, output + offset * output_stride, output_stride);
    }
}

template void copy_rows(const MatrixView&, std::span<const Index>, float*, Index);
template void copy_rows(const MatrixView&, std::span<const Index>, double*, Index);
template void copy_rows(const MatrixView&, Range, float*, Index);
template void copy_rows(const MatrixView&, Range, double*, Index);

}  // namespace fisherkit
