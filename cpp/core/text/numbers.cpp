#include "text/numbers.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <string>

#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr double unparsed_value = std::numeric_limits<double>::quiet_NaN();
constexpr double nanoseconds_per_number = 20;
constexpr Index cells_per_task = 1 << 16;

// Case-insensitive; `prefix` is in lower case.
bool consume_prefix(std::string_view& text, std::string_view prefix) {
    const auto is_equal = [](char byte, char expected) {
        return byte == expected || (expected >= 'a' && byte == expected - 'a' + 'A');
    };
    if (!std::ranges::equal(text.substr(0, prefix.size()), prefix, is_equal)) return false;
    text.remove_prefix(prefix.size());
    return true;
}

std::string_view consume_digits(std::string_view& text) {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    text.remove_prefix(digits.size());
    return digits;
}

int consume_sign(std::string_view& text) {
    constexpr std::string_view unicode_minus = "\xe2\x88\x92";
    if (text.starts_with(unicode_minus)) {
        text.remove_prefix(unicode_minus.size());
        return -1;
    }
    return !consume_prefix(text, "+") && consume_prefix(text, "-") ? -1 : 1;
}

// Rewrites the number as an integer and an exponent, because strtod's decimal mark depends on the
// locale.
double parse_any_notation(std::string_view text, char decimal_mark, std::string& scratch) {
    if (std::ssize(text) > max_line_length) return unparsed_value;
    const int sign = consume_sign(text);
    if (consume_prefix(text, "infinity") || consume_prefix(text, "inf")) {
        return text.empty() ? sign * infinity : unparsed_value;
    }
    scratch = consume_digits(text);
    Index exponent = 0;
    if (consume_prefix(text, {&decimal_mark, 1})) {
        const std::string_view fraction = consume_digits(text);
        scratch += fraction;
        exponent = -std::ssize(fraction);
    }
    if (consume_prefix(text, "e")) {
        const int exponent_sign = consume_sign(text);
        const std::string_view digits = consume_digits(text);
        if (digits.empty()) return unparsed_value;
        Index magnitude = 0;  // clamped to a value at which every mantissa is out of range
        for (const char digit : digits) {
            magnitude = std::min(10 * magnitude + (digit - '0'), 2 * max_line_length);
        }
        exponent += exponent_sign * magnitude;
    }
    if (scratch.empty() || !text.empty()) return unparsed_value;
    scratch.append("e").append(std::to_string(exponent));
    return sign * std::strtod(scratch.c_str(), nullptr);
}

}  // namespace

double parse_number(std::string_view text, char decimal_mark, std::string& scratch) {
#ifdef __cpp_lib_to_chars  // libc++ has no from_chars for double on the supported macOS versions
    if (decimal_mark == '.') {
        double number = 0;
        const char* end = std::to_address(text.end());
        const auto result = std::from_chars(std::to_address(text.begin()), end, number);
        if (result.ec == std::errc() && result.ptr == end) return number;
    }
#endif
    return parse_any_notation(text, decimal_mark, scratch);
}

void parse_numbers(const TextTable& table, Index column, char decimal_mark, double* numbers) {
    const int thread_count =
        choose_thread_count(nanoseconds_per_number * static_cast<double>(table.row_count()));
    parallel_for_blocks(table.row_count(), cells_per_task, thread_count, [&](Range rows, int) {
        std::string scratch;
        for (Index row = rows.first; row < rows.end(); ++row) {
            numbers[row] = parse_number(table.get_cell(row, column), decimal_mark, scratch);
        }
    });
}

}  // namespace fisherkit
