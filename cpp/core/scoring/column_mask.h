#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "system/types.h"

namespace fisherkit {

// The number of columns per tile, chosen so that their quantized and exact values stay in cache.
inline constexpr Index tile_column_count = 256;

// A bit set over the columns of one tile.
struct ColumnMask {
    static constexpr Index word_count = tile_column_count / 64;
    std::array<std::uint64_t, word_count> words{};

    // Returns the mask of [first, end), clipped to the tile.
    static ColumnMask from_range(Index first, Index end) {
        const auto make_low_bits = [](Index bit_count) {
            return bit_count >= 64 ? ~std::uint64_t{0}
                                   : (std::uint64_t{1} << std::max<Index>(bit_count, 0)) - 1;
        };
        ColumnMask mask;
        if (first <= 0 && end >= tile_column_count) return {{~0ULL, ~0ULL, ~0ULL, ~0ULL}};
        if (end <= 0 || first >= tile_column_count) return mask;
        for (Index i = 0; i < word_count; ++i) {
            mask.words[i] = make_low_bits(end - 64 * i) & ~make_low_bits(first - 64 * i);
        }
        return mask;
    }

    [[nodiscard]] bool any() const { return (words[0] | words[1] | words[2] | words[3]) != 0; }

    [[nodiscard]] Index count() const {
        Index total = 0;
        for (const std::uint64_t word : words) total += std::popcount(word);
        return total;
    }

    // Calls visit(column) in ascending order.
    template <class Visitor>
    void for_each(Visitor visit) const {
        for (Index i = 0; i < word_count; ++i) {
            for (std::uint64_t bits = words[i]; bits != 0; bits &= bits - 1) {
                visit(64 * i + std::countr_zero(bits));
            }
        }
    }

    // Returns the columns for which predicate(column) is true. Calls it in ascending order.
    template <class Predicate>
    [[nodiscard]] ColumnMask filter(Predicate predicate) const {
        ColumnMask selected;
        for (Index i = 0; i < word_count; ++i) {
            std::uint64_t word = 0;
            for (std::uint64_t bits = words[i]; bits != 0; bits &= bits - 1) {
                const int bit = std::countr_zero(bits);
                word |= std::uint64_t{predicate(64 * i + bit)} << bit;
            }
            selected.words[i] = word;
        }
        return selected;
    }

    friend ColumnMask operator&(ColumnMask a, const ColumnMask& b) {
        for (Index i = 0; i < word_count; ++i) a.words[i] &= b.words[i];
        return a;
    }
    friend ColumnMask operator|(ColumnMask a, const ColumnMask& b) {
        for (Index i = 0; i < word_count; ++i) a.words[i] |= b.words[i];
        return a;
    }
    friend ColumnMask operator-(ColumnMask a, const ColumnMask& b) {
        for (Index i = 0; i < word_count; ++i) a.words[i] &= ~b.words[i];
        return a;
    }
};

}  // namespace fisherkit
