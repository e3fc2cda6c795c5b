#include "scoring/quantized_gemm.h"

#include <array>
#include <bit>
#include <type_traits>

#include "simd/dispatch.h"
#include "simd/int16_dot.h"

namespace fisherkit {
namespace {

// With this many accumulators for each of `microkernel_row_count` rows, the tile fills the
// registers.
template <class Isa>
constexpr int panel_vectors = Isa::register_count / 8;

template <class Isa, class T>
using SumTile = std::array<simd::Vector<Isa, T>, microkernel_row_count * panel_vectors<Isa>>;

// The microkernel: multiplies `word_count` words of each row with one block of a panel. T is float
// if Extension is Isa itself, and otherwise the type of the sums of its int8 dot products.
template <class Isa, class Extension, class T>
FISHERKIT_KERNEL void multiply_block(SumTile<Isa, T>& sums, const Word* rows, Index row_stride,
                                     const Word* block, Index word_count) {
    using Vector = simd::Vector<Isa, T>;
    constexpr Index lanes = simd::lane_count<Isa, Word>;
    constexpr int vectors = panel_vectors<Isa>;
    constexpr int sum_count = microkernel_row_count * vectors;
    simd::unroll<sum_count>(
        [&](int i) FISHERKIT_INLINED { simd::load(sums[i], block + i % vectors * lanes); });
    for (Index k = 0; k < word_count; ++k) {
        if constexpr (!simd::HasInt16Sums<Extension>) {  // its loop has no spare issue slot
            prefetch_line(rows + microkernel_row_count * (row_stride + k));
        }
        std::array<Vector, vectors> columns;
        simd::unroll<vectors>([&](int v) FISHERKIT_INLINED {
            simd::load(columns[v], block + ((k + 1) * vectors + v) * lanes);
        });
        simd::unroll<sum_count>([&](int i) FISHERKIT_INLINED {
            const Word word = rows[i / vectors * row_stride + k];
            if constexpr (std::is_same_v<T, float>) {
                Vector row;
                Isa::broadcast(row, std::bit_cast<float>(word));
                Isa::multiply_add(sums[i], row, columns[i % vectors]);
            } else {
                Extension::add_dots(sums[i], word, columns[i % vectors]);
            }
        });
    }
}

// T is float, or int32 for sums of int8 dot products. With int16 sums, `output` holds the int32
// sums of the earlier blocks until the last one, because no register is free for them.
template <class Isa, class Extension, class T, bool IsFirst, bool IsLast>
FISHERKIT_KERNEL void accumulate_panel_block(const Word* rows, Index row_stride, const Word* block,
                                             Index word_count, float* output) {
    constexpr int vectors = panel_vectors<Isa>;
    using Sum = std::conditional_t<simd::HasInt16Sums<Extension>, std::uint16_t, T>;
    SumTile<Isa, Sum> sums;
    multiply_block<Isa, Extension, Sum>(sums, rows, row_stride, block, word_count);
    simd::unroll<microkernel_row_count * vectors>([&](int i) FISHERKIT_INLINED {
        float* address =
            output + i / vectors * tile_column_count + i % vectors * simd::lane_count<Isa, T>;
        simd::Vector<Isa, T> total;
        if constexpr (simd::HasInt16Sums<Extension>) {
            Extension::widen(total, sums[i]);
        } else {
            total = sums[i];
        }
        if constexpr (!IsFirst) {
            simd::Vector<Isa, T> earlier;
            simd::load(earlier, address);
            total += earlier;
        }
        simd::Vector<Isa, std::conditional_t<IsLast, float, T>> values;
        simd::convert(values, total);
        simd::store(address, values);
    });
}

template <class Isa, class Extension, class T>
FISHERKIT_KERNEL void multiply_panel(const Word* rows, Index row_count, const Word* panel,
                                     Index word_count, Index block_size, float* output) {
    const Index row_stride = word_count;
    const Index block_stride = (block_size + 1) * panel_vectors<Isa> * simd::lane_count<Isa, T>;
    for (Index row = 0; row < row_count; row += microkernel_row_count) {
        const Word* words = rows + row * row_stride;
        float* products = output + row * tile_column_count;
        if (!simd::HasInt16Sums<Extension> || word_count <= block_size) {
            accumulate_panel_block<Isa, Extension, T, true, true>(words, row_stride, panel,
                                                                  word_count, products);
        } else if constexpr (simd::HasInt16Sums<Extension>) {
            accumulate_panel_block<Isa, Extension, T, true, false>(words, row_stride, panel,
                                                                   block_size, products);
            const Word* block = panel + block_stride;
            Index first = block_size;
            for (; first + block_size < word_count; first += block_size, block += block_stride) {
                accumulate_panel_block<Isa, Extension, T, false, false>(
                    words + first, row_stride, block, block_size, products);
            }
            accumulate_panel_block<Isa, Extension, T, false, true>(words + first, row_stride, block,
                                                                   word_count - first, products);
        }
    }
}

template <class Isa, class Extension, class T>
QuantizedGemmKernel make_tile_kernel(int row_offset) {
    return {panel_vectors<Isa> * simd::lane_count<Isa, T>, row_offset,
            simd::HasInt16Sums<Extension>,
            &Extension::template run<multiply_panel<Isa, Extension, T>, const Word*, Index,
                                     const Word*, Index, Index, float*>};
}

template <class Isa>
FISHERKIT_KERNEL ColumnMask compare_row(const float* values, float threshold) {
    // One vector store, because a wide load cannot be forwarded from several narrow stores.
    static_assert(ColumnMask::word_count == 4);
    const simd::SizedVector<std::uint64_t, sizeof(ColumnMask)> words{
        Isa::compare_at_least(values, threshold), Isa::compare_at_least(values + 64, threshold),
        Isa::compare_at_least(values + 128, threshold),
        Isa::compare_at_least(values + 192, threshold)};
    ColumnMask mask;
    simd::store(mask.words.data(), words);
    return mask;
}

}  // namespace

QuantizedGemmKernel get_float32_kernel() {
    return visit_instruction_set([]<class Isa> { return make_tile_kernel<Isa, Isa, float>(0); });
}

bool has_int8_kernel() {
    return get_instruction_set().has_int8_dot ||
           visit_instruction_set([]<class Isa> { return simd::HasInt16Sums<simd::Int16Dot<Isa>>; });
}

QuantizedGemmKernel get_int8_kernel() {
    return visit_instruction_set([]<class Isa> {
        using Dot = simd::Int16Dot<Isa>;
        if constexpr (simd::HasInt16Sums<Dot>) {
            if (!get_instruction_set().has_int8_dot) {
                return make_tile_kernel<Isa, Dot, std::int32_t>(Dot::row_offset);
            }
        }
        return make_tile_kernel<Isa, typename Isa::Int8Dot, std::int32_t>(Isa::Int8Dot::row_offset);
    });
}

CompareFunction get_compare_function() {
    return visit_instruction_set([]<class Isa>() -> CompareFunction {
        return &Isa::template run<compare_row<Isa>, const float*, float>;
    });
}

}  // namespace fisherkit
