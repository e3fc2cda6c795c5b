#include "text/text_table.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <iterator>
#include <utility>

#include "system/compiler.h"
#include "system/threads.h"

namespace fisherkit {
namespace {

constexpr Index chunk_length = Index{1} << 20;
constexpr double nanoseconds_per_byte = 0.5;

bool is_line_end(char byte) { return byte == '\n' || byte == '\r'; }
bool is_blank(char byte) { return byte == ' ' || byte == '\t'; }

class LineScanner {
  public:
    LineScanner(std::span<char> text, char separator)
        : line_(text.data()), cursor_(line_), end_(line_ + text.size()), separator_(separator) {}

    FISHERKIT_KERNEL ParsedLine split_cells(std::span<CellBounds> cells) {
        skip_padding();
        if (is_at_comment()) return finish_line(LineKind::comment, 0);
        Index cell_count = 0;
        bool has_content = false;
        bool is_quoted = false;
        while (separator_ != ' ' || !is_at_line_end()) {
            is_quoted = cursor_ != end_ && *cursor_ == '"';
            const char* begin = is_quoted ? cursor_ + 1 : cursor_;
            const char* end = is_quoted ? read_quoted_cell() : read_plain_cell();
            if (end == nullptr) return finish_line(LineKind::bad_quote, cell_count);
            while (begin != end && is_blank(*begin)) ++begin;
            while (begin != end && is_blank(end[-1])) --end;
            if (cell_count < std::ssize(cells)) {
                cells[cell_count] = {static_cast<std::uint16_t>(begin - line_),
                                     static_cast<std::uint16_t>(end - line_)};
            }
            ++cell_count;
            has_content |= begin != end;
            if (is_at_line_end()) break;
            ++cursor_;
            skip_padding();
        }
        // pandas writes NaN as "" in a file of one column.
        has_content |= is_quoted && cell_count == 1;
        return finish_line(has_content ? LineKind::data : LineKind::blank, cell_count);
    }

  private:
    [[nodiscard]] bool is_at_line_end() const { return cursor_ == end_ || is_line_end(*cursor_); }

    [[nodiscard]] bool is_at_cell_end() const {
        return is_at_line_end() || *cursor_ == separator_ ||
               (separator_ == ' ' && *cursor_ == '\t');
    }

    [[nodiscard]] bool is_at_comment() const {
        if (cursor_ == end_ || (*cursor_ != '#' && *cursor_ != '%' && *cursor_ != '/')) {
            return false;
        }
        const char* next = cursor_;
        while (next != end_ && *next == *cursor_) ++next;
        if (*cursor_ == '/' && next - cursor_ != 2) return false;
        return next == end_ || is_blank(*next) || is_line_end(*next);
    }

    void skip_padding() {
        while (cursor_ != end_ && (*cursor_ == ' ' || (*cursor_ == '\t' && separator_ != '\t'))) {
            ++cursor_;
        }
    }

    // SWAR search, eight bytes at a time, for the separator or a control character up to CR.
    FISHERKIT_KERNEL const char* read_plain_cell() {
        static_assert(std::endian::native == std::endian::little);
        constexpr std::uint64_t ones = 0x0101010101010101U;
        while (end_ - cursor_ >= 8) {
            std::uint64_t word = 0;
            std::memcpy(&word, cursor_, sizeof word);
            const std::uint64_t difference = word ^ (ones * static_cast<std::uint8_t>(separator_));
            const std::uint64_t matches =
                (((word - ones * ('\r' + 1)) & ~word) | ((difference - ones) & ~difference)) &
                (ones << 7U);
            if (matches == 0) {
                cursor_ += 8;
                continue;
            }
            cursor_ += std::countr_zero(matches) / 8;
            if (is_at_cell_end()) return cursor_;
            ++cursor_;
        }
        while (!is_at_cell_end()) ++cursor_;
        return cursor_;
    }

    // Returns the end of the unescaped cell, or null if the cell does not end with a quote.
    const char* read_quoted_cell() {
        char* output = ++cursor_;
        while (!is_at_line_end()) {
            const char byte = *cursor_++;
            if (byte == '"') {
                if (cursor_ == end_ || *cursor_ != '"') {
                    if (separator_ != ' ') skip_padding();
                    return is_at_cell_end() ? output : nullptr;
                }
                ++cursor_;
            }
            *output++ = byte;
        }
        return nullptr;
    }

    ParsedLine finish_line(LineKind kind, Index cell_count) {
        while (!is_at_line_end()) ++cursor_;
        if (cursor_ - line_ > max_line_length) kind = LineKind::too_long;
        if (cursor_ != end_ && *cursor_ == '\r') ++cursor_;
        if (cursor_ != end_ && *cursor_ == '\n') ++cursor_;
        return {kind, cell_count, cursor_ - line_};
    }

    char* line_;
    char* cursor_;
    char* end_;
    char separator_;
};

Index count_lines(std::span<const char> text) {
    // 8-bit counters vectorize best, and cannot overflow within a block of this length.
    constexpr Index block_length = 240;
    Index line_count = 1;
    for (Index first = 1; first < std::ssize(text); first += block_length) {
        const Index end = std::min(first + block_length, std::ssize(text));
        std::uint8_t block_count = 0;
        for (Index i = first; i < end; ++i) {
            const bool is_before_line_feed = text[i] == '\n';
            block_count += static_cast<std::uint8_t>(text[i - 1] == '\n');
            block_count += static_cast<std::uint8_t>(text[i - 1] == '\r' && !is_before_line_feed);
        }
        line_count += block_count;
    }
    return line_count;
}

}  // namespace

ParsedLine split_line(std::span<char> text, char separator, std::span<CellBounds> cells) {
    return LineScanner(text, separator).split_cells(cells);
}

struct TextTable::Chunk {
    Range bytes{};
    Range rows{};  // one per line until the chunk is split, and then one per data line
    SkippedLines skipped_lines;
};

TextTable::TextTable(std::span<char> text, char separator, Index column_count)
    : text_(text), column_count_(column_count) {
    std::vector<Chunk> chunks;
    for (Index first = 0; first < std::ssize(text); first = chunks.back().bytes.end()) {
        Index end = std::min(first + chunk_length, std::ssize(text));
        while (end < std::ssize(text) && !is_line_end(text[end - 1])) ++end;
        chunks.push_back({.bytes = {first, end - first}});
    }
    const int thread_count =
        choose_thread_count(nanoseconds_per_byte * static_cast<double>(text.size()));
    parallel_for(std::ssize(chunks), thread_count, [&](Index task, int) {
        Chunk& chunk = chunks[task];
        chunk.rows.size = count_lines(text.subspan(chunk.bytes.first, chunk.bytes.size));
    });
    Index line_count = 0;
    for (Chunk& chunk : chunks) {
        chunk.rows.first = line_count;
        line_count += chunk.rows.size;
    }
    const auto bytes_per_line = sizeof(Index) + column_count * sizeof(CellBounds);
    require_memory(static_cast<double>(line_count) * static_cast<double>(bytes_per_line),
                   "indexing the cells");
    row_offsets_.resize(line_count);
    cells_.resize(line_count * column_count);
    parallel_for(std::ssize(chunks), thread_count,
                 [&](Index task, int) { split_chunk(chunks[task], separator); });

    // Compact the rows: each skipped line left an unused entry at the end of its chunk.
    Index row_count = 0;
    for (const auto& [bytes, rows, skipped] : chunks) {
        if (rows.first != row_count) {
            std::copy(row_offsets_.begin() + rows.first, row_offsets_.begin() + rows.end(),
                      row_offsets_.begin() + row_count);
            std::copy(get_bounds(rows.first), get_bounds(rows.end()),
                      cells_.begin() + row_count * column_count);
        }
        row_count += rows.size;
        if (skipped_lines_.malformed_count == 0) {
            skipped_lines_.first_malformed_offset = skipped.first_malformed_offset;
            skipped_lines_.first_malformed = skipped.first_malformed;
        }
        skipped_lines_.malformed_count += skipped.malformed_count;
        std::ranges::copy(skipped.comment_offsets,
                          std::back_inserter(skipped_lines_.comment_offsets));
    }
    row_offsets_.resize(row_count);
}

void TextTable::split_chunk(Chunk& chunk, char separator) {
    SkippedLines skipped;
    Index row = chunk.rows.first;
    const Index end = chunk.bytes.end();
    for (Index offset = chunk.bytes.first; offset < end;) {
        const auto cells = std::span(cells_).subspan(row * column_count_, column_count_);
        const ParsedLine line =
            LineScanner(text_.subspan(offset, end - offset), separator).split_cells(cells);
        if (line.kind == LineKind::data && line.cell_count == column_count_) {
            row_offsets_[row++] = offset;
        } else if (line.kind == LineKind::comment) {
            skipped.comment_offsets.push_back(offset);
        } else if (line.kind != LineKind::blank && skipped.malformed_count++ == 0) {
            skipped.first_malformed_offset = offset;
            skipped.first_malformed = line;
        }
        offset += line.length;
    }
    chunk.rows.size = row - chunk.rows.first;
    chunk.skipped_lines = std::move(skipped);
}

}  // namespace fisherkit
