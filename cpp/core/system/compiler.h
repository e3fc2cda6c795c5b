// Compiler extensions, in the syntax that both g++ and clang accept.
#pragma once

#include <cstddef>
#include <cstdint>

#if !defined(__GNUC__) && !defined(__clang__)
#error "fisherkit is compiled with g++ or clang"
#endif

#define FISHERKIT_PRAGMA(text) _Pragma(#text)

// Forces inlining, so that the function is compiled for its caller's instruction set.
#define FISHERKIT_KERNEL [[gnu::always_inline]] inline
// Forces inlining of a lambda. It follows the parameter list.
#define FISHERKIT_INLINED __attribute__((always_inline))
#define FISHERKIT_NOINLINE [[gnu::noinline]]
// Inlines the calls in a function. g++ does so recursively.
#define FISHERKIT_FLATTEN [[gnu::flatten]]
// Unrolls the loop that follows.
#define FISHERKIT_UNROLL(count) FISHERKIT_PRAGMA(GCC unroll count)

namespace fisherkit {

// Only for reading NumPy's longdouble. It equals double on some platforms, so sums that need more
// precision use CompensatedSum.
using LongDouble = long double;

// Returns the upper 64 bits of the 128-bit product.
constexpr std::uint64_t multiply_high(std::uint64_t a, std::uint64_t b) {
    return static_cast<std::uint64_t>((static_cast<__uint128_t>(a) * b) >> 64U);
}

inline constexpr std::ptrdiff_t cache_line_bytes = 64;

// Prefetches the cache line at `address`, which need not be valid.
FISHERKIT_KERNEL void prefetch_line(const void* address) { __builtin_prefetch(address); }

// Prefetches `byte_count` bytes, from `byte_offset` bytes after `start`.
FISHERKIT_KERNEL void prefetch(const void* start, std::ptrdiff_t byte_count,
                               std::ptrdiff_t byte_offset = 0) {
    for (auto offset = byte_offset; offset < byte_offset + byte_count; offset += cache_line_bytes) {
        prefetch_line(static_cast<const char*>(start) + offset);
    }
}

}  // namespace fisherkit
