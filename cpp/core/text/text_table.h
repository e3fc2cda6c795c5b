// Tokenizes delimited text in place. A cell is a range of the caller's buffer.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

#include "system/memory.h"

namespace fisherkit {

// Byte offsets from the start of the line.
struct CellBounds {
    std::uint16_t begin;
    std::uint16_t end;
};

inline constexpr Index max_line_length = std::numeric_limits<std::uint16_t>::max();

enum class LineKind : std::uint8_t { data, blank, comment, too_long, bad_quote };

struct ParsedLine {
    LineKind kind;
    Index cell_count;
    Index length;  // in bytes, with the terminator: LF, CRLF or CR
};

// Splits the first line of `text`, and writes the bounds of as many cells as `cells` holds. The
// separator ' ' stands for any run of spaces and tabs. Cells are trimmed, and quoted ones are
// unescaped in place. A comment starts with a run of '#' or '%', or with "//", and then a space.
ParsedLine split_line(std::span<char> text, char separator, std::span<CellBounds> cells);

// The lines that are not rows. Offsets are in bytes from the start of the text.
struct SkippedLines {
    std::vector<Index> comment_offsets;
    Index malformed_count = 0;
    Index first_malformed_offset = 0;
    ParsedLine first_malformed{};
};

// Indexes the lines of `text` that have `column_count` cells. `text` must outlive the table.
class TextTable {
  public:
    TextTable(std::span<char> text, char separator, Index column_count);

    [[nodiscard]] Index row_count() const { return std::ssize(row_offsets_); }
    [[nodiscard]] Index column_count() const { return column_count_; }
    [[nodiscard]] const SkippedLines& skipped_lines() const { return skipped_lines_; }
    [[nodiscard]] std::span<const Index> row_offsets() const { return row_offsets_; }
    [[nodiscard]] const CellBounds* get_bounds(Index row) const {
        return cells_.data() + row * column_count_;
    }
    [[nodiscard]] std::string_view get_cell(Index row, Index column) const {
        const CellBounds bounds = get_bounds(row)[column];
        const char* line = text_.data() + row_offsets_[row];
        return {line + bounds.begin, line + bounds.end};
    }

  private:
    struct Chunk;
    void split_chunk(Chunk& chunk, char separator);

    std::span<char> text_;
    Index column_count_;
    Buffer<Index> row_offsets_;
    Buffer<CellBounds> cells_;
    SkippedLines skipped_lines_;
};

}  // namespace fisherkit
