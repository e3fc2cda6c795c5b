// SIMD vectors as the compiler's vector types, and the operations that need no intrinsics.
//
// Vectors are passed by reference. A kernel is compiled for an instruction set only once it is
// inlined into `Isa::run`, and until then passing a wide vector by value would change the ABI.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "system/compiler.h"
#include "system/types.h"

namespace fisherkit::simd {

template <class T, std::size_t Bytes>
struct VectorType {
    // NOLINTNEXTLINE(modernize-use-using): g++ ignores the attribute on a dependent alias
    typedef T Type __attribute__((vector_size(Bytes)));
};

template <class T, std::size_t Bytes>
using SizedVector = VectorType<T, Bytes>::Type;

// One register of the instruction set `Isa`, filled with elements of type T.
template <class Isa, class T>
using Vector = SizedVector<T, Isa::vector_bytes>;

template <class Isa, class T>
inline constexpr Index lane_count = Isa::vector_bytes / sizeof(T);

template <class V>
struct __attribute__((packed, may_alias)) Unaligned {
    V value;
};

template <class V>
FISHERKIT_KERNEL void load(V& output, const void* address) {
    output = static_cast<const Unaligned<V>*>(address)->value;
}

template <class V>
FISHERKIT_KERNEL void store(void* address, const V& values) {
    static_cast<Unaligned<V>*>(address)->value = values;
}

// Converts each lane to the element type of `output`.
template <class To, class From>
FISHERKIT_KERNEL void convert(To& output, const From& input) {
    output = __builtin_convertvector(input, To);
}

// Calls step(0) to step(Count - 1), unrolled so that arrays of vectors stay in registers. Mark
// `step` FISHERKIT_INLINED.
template <int Count, class Step>
FISHERKIT_KERNEL void unroll(Step step) {
    FISHERKIT_UNROLL(24)
    for (int i = 0; i < Count; ++i) step(i);
}

// Calls body.operator()<count>() for a run-time `count` from 1 to MaxCount.
template <int MaxCount, class Body>
FISHERKIT_KERNEL void call_with_constant(Index count, Body body) {
    if constexpr (MaxCount > 1) {
        if (count < MaxCount) return call_with_constant<MaxCount - 1>(count, body);
    }
    body.template operator()<MaxCount>();
}

template <class Half, class V, std::size_t... Lane>
FISHERKIT_KERNEL void add_halves(Half& output, const V& input,
                                 std::index_sequence<Lane...> /*lanes*/) {
    output = __builtin_shufflevector(input, input, Lane...) +
             __builtin_shufflevector(input, input, (Lane + sizeof...(Lane))...);
}

// Sums the lanes by repeatedly adding the upper half to the lower. Exact scores rely on this order.
template <class T, class V>
FISHERKIT_KERNEL T reduce_sum(const V& values) {
    constexpr std::size_t half_count = sizeof(V) / sizeof(T) / 2;
    if constexpr (half_count == 1) {
        return values[0] + values[1];
    } else {
        SizedVector<T, sizeof(V) / 2> half;
        add_halves(half, values, std::make_index_sequence<half_count>());
        return reduce_sum<T>(half);
    }
}

// Exchanges the odd blocks of `first` with the even blocks of `second`, of Block lanes each.
template <std::size_t Block, class V, std::size_t... Lane>
FISHERKIT_KERNEL void exchange_blocks(V& first, V& second, std::index_sequence<Lane...> /*lanes*/) {
    constexpr std::size_t count = sizeof...(Lane);
    const V even = __builtin_shufflevector(first, second,
                                           ((Lane & Block) != 0 ? count + Lane - Block : Lane)...);
    second = __builtin_shufflevector(first, second,
                                     ((Lane & Block) != 0 ? count + Lane : Lane + Block)...);
    first = even;
}

// Transposes a square matrix in registers, by recursive block transposition in log2(Size) stages.
template <std::size_t Block = 1, class V, std::size_t Size>
FISHERKIT_KERNEL void transpose(std::array<V, Size>& rows) {
    FISHERKIT_UNROLL(16)
    for (std::size_t i = 0; i < Size; ++i) {
        if ((i & Block) == 0) {
            exchange_blocks<Block>(rows[i], rows[i | Block], std::make_index_sequence<Size>());
        }
    }
    if constexpr (2 * Block < Size) transpose<2 * Block>(rows);
}

}  // namespace fisherkit::simd
