// int8 dot products with int16 sums, for AVX2 and AVX-512 without VNNI.
//
// The interface is that of Int8Dot in traits.h, but `add_dots` adds to each int16 lane the dot
// product of two bytes, modulo 2^16. vpmaddubsw cannot saturate, because the unsigned operand has
// only 7 bits: 2 * 127 * 127 < 2^15. `widen` adds adjacent int16 lanes, as signed values.
#pragma once

#include "simd/traits.h"

namespace fisherkit::simd {

template <class Isa>
struct Int16Dot {};

template <class Dot>
concept HasInt16Sums = requires { typename Dot::Shorts; };

#ifdef __x86_64__
template <>
struct Int16Dot<Avx2> {
    using Shorts = SizedVector<std::uint16_t, 32>;
    using Ints = SizedVector<std::int32_t, 32>;
    static constexpr int row_offset = 64;
    FISHERKIT_DEFINE_RUN(FISHERKIT_AVX2)

    FISHERKIT_AVX2 static void add_dots(Shorts& sums, std::uint32_t word, const Shorts& columns) {
        sums += reinterpret_cast<Shorts>(_mm256_maddubs_epi16(
            _mm256_set1_epi32(static_cast<int>(word)), reinterpret_cast<__m256i>(columns)));
    }
    FISHERKIT_AVX2 static void widen(Ints& output, const Shorts& sums) {
        output = reinterpret_cast<Ints>(
            _mm256_madd_epi16(reinterpret_cast<__m256i>(sums), _mm256_set1_epi16(1)));
    }
};

template <>
struct Int16Dot<Avx512> {
    using Shorts = SizedVector<std::uint16_t, 64>;
    using Ints = SizedVector<std::int32_t, 64>;
    static constexpr int row_offset = Int16Dot<Avx2>::row_offset;
    FISHERKIT_DEFINE_RUN(FISHERKIT_AVX512)

    FISHERKIT_AVX512 static void add_dots(Shorts& sums, std::uint32_t word, const Shorts& columns) {
        sums += reinterpret_cast<Shorts>(_mm512_maddubs_epi16(
            _mm512_set1_epi32(static_cast<int>(word)), reinterpret_cast<__m512i>(columns)));
    }
    FISHERKIT_AVX512 static void widen(Ints& output, const Shorts& sums) {
        output = reinterpret_cast<Ints>(
            _mm512_madd_epi16(reinterpret_cast<__m512i>(sums), _mm512_set1_epi16(1)));
    }
};
#endif

}  // namespace fisherkit::simd
