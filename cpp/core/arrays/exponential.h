// An inline exponential function, because loops that call std::exp are not vectorized.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "simd/dispatch.h"

namespace fisherkit {

template <class T>
using UnsignedBits = std::conditional_t<std::is_same_v<T, float>, std::uint32_t, std::uint64_t>;

template <class T>
inline constexpr unsigned fraction_bits = std::numeric_limits<T>::digits - 1;

// Returns 2^ExponentBias exp(-x) for x >= 0. The result is valid only if it is a normal number.
// Cody-Waite range reduction gives -x = k ln 2 + r with |r| <= ln(2) / 2, so exp(-x) = 2^k exp(r).
// exp(r) is a Taylor polynomial, whose even and odd terms are evaluated by Horner's rule in r^2.
template <class T, unsigned ExponentBias = 0>
FISHERKIT_KERNEL T compute_negative_exp(T x) {
    constexpr bool is_float32 = std::is_same_v<T, float>;
    // Adding this constant rounds to an integer, which is left in the low bits of the significand.
    constexpr T rounding_shift = T{1.5} * (UnsignedBits<T>{1} << fraction_bits<T>);
    // ln2_high has few significant bits, so k * ln2_high is exact.
    // NOLINTNEXTLINE(modernize-use-std-numbers)
    constexpr T ln2_high = is_float32 ? 0x1.62e4p-1F : std::numbers::ln2_v<float>;
    constexpr double ln2_error = 2.3190468138462996e-17;  // ln 2 minus the nearest double
    constexpr auto ln2_low = static_cast<T>(std::numbers::ln2 - ln2_high + ln2_error);
    constexpr int degree = is_float32 ? 8 : 12;
    constexpr auto coefficients = [] {
        std::array<T, degree + 1> terms{1};
        for (std::size_t i = 1; i < terms.size(); ++i) terms[i] = terms[i - 1] / static_cast<T>(i);
        return terms;
    }();
    const T shifted = rounding_shift - x * std::numbers::log2e_v<T>;
    const T exponent = shifted - rounding_shift;
    const T remainder = -x - exponent * ln2_high - exponent * ln2_low;
    T even_terms = coefficients[degree];
    T odd_terms = 0;
    FISHERKIT_UNROLL(6)
    for (int i = degree - 2; i >= 0; i -= 2) {
        even_terms = even_terms * (remainder * remainder) + coefficients[i];
        odd_terms = odd_terms * (remainder * remainder) + coefficients[i + 1];
    }
    constexpr UnsignedBits<T> bias = std::numeric_limits<T>::max_exponent - 1 + ExponentBias;
    const auto power_of_two =
        std::bit_cast<T>((std::bit_cast<UnsignedBits<T>>(shifted) + bias) << fraction_bits<T>);
    return (even_terms + odd_terms * remainder) * power_of_two;
}

}  // namespace fisherkit
