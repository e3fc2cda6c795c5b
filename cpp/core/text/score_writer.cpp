#include "text/score_writer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdio>

namespace fisherkit {
namespace {

// Quotes an ID that would otherwise be split, unquoted or taken for a comment.
void append_trial_id(std::string& output, std::string_view id) {
    constexpr std::size_t npos = std::string_view::npos;
    const bool needs_quotes = id.find_first_not_of("%/") == npos || id.starts_with('#') ||
                              id.starts_with('"') || id.find(' ') != npos || id.find('\t') != npos;
    if (needs_quotes) {
        output += '"';
        for (const char byte : id) output.append(byte == '"' ? 2 : 1, byte);
        output += '"';
    } else {
        output += id;
    }
    output += ' ';
}

void append_trial_score(std::string& output, double score) {
    std::array<char, 32> buffer{};
#ifdef __cpp_lib_to_chars  // the shortest text that reads back exactly
    const char* end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), score).ptr;
#else  // libc++ lacks that on the supported macOS versions
    const char* end = buffer.data() + std::snprintf(buffer.data(), buffer.size(), "%.17g", score);
#endif
    const std::string_view text(buffer.data(), end - buffer.data());
    output += text;
    // A column of the integers 0 and 1 could be taken for labels.
    if (std::ranges::none_of(text, [](char byte) { return byte == '.' || byte > '9'; })) {
        output += ".0";
    }
}

}  // namespace

std::string format_score_lines(const TrialColumns& trials, Range rows, const double* scores,
                               const bool* is_target) {
    std::string output;
    for (Index row = rows.first; row < rows.end(); ++row) {
        append_trial_id(output, trials.table->get_cell(row, trials.enroll_column));
        append_trial_id(output, trials.table->get_cell(row, trials.test_column));
        append_trial_score(output, scores[row]);
        if (is_target != nullptr) output += is_target[row] ? " target" : " nontarget";
        output += '\n';
    }
    return output;
}

}  // namespace fisherkit
