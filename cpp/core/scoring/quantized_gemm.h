// The matrix product and the comparison of the filter step, for each instruction set.
//
// A general gemm would repack both operands for every tile, has no int8 type, and rounds an element
// depending on its position. Here each element is one sequential sum over the features, which the
// error bound in quantized_embeddings.h assumes.
#pragma once

#include <cstdint>

#include "scoring/column_mask.h"

namespace fisherkit {

// Holds one float32 or four int8 values.
using Word = std::uint32_t;

// The rows per microkernel call. The row count is padded to a multiple of it.
inline constexpr Index microkernel_row_count = 6;

struct QuantizedGemmKernel {
    // The columns per panel, which are interleaved word by word. Each block of a column's words is
    // preceded by one word with the initial value of its sums.
    Index panel_width;
    // Added to each int8 value of the rows, because x86 requires one unsigned operand.
    int row_offset;
    // If set, bytes 0 and 1 of the words of a block have one int16 sum and bytes 2 and 3 another,
    // and the rows have 7 bits. Otherwise all words form one block.
    bool has_int16_sums;
    // Multiplies rows of `word_count` words with a panel that has blocks of `block_size` words. The
    // output stride is `tile_column_count`.
    void (*multiply)(const Word* rows, Index row_count, const Word* panel, Index word_count,
                     Index block_size, float* output);
};

QuantizedGemmKernel get_float32_kernel();

// Whether the selected instruction set has an int8 kernel, which `get_int8_kernel` requires.
bool has_int8_kernel();
QuantizedGemmKernel get_int8_kernel();

// Returns the mask of the `tile_column_count` values that are at least `threshold`.
using CompareFunction = ColumnMask (*)(const float* values, float threshold);
CompareFunction get_compare_function();

}  // namespace fisherkit
