#include "text.h"

#include <pybind11/native_enum.h>

#include <algorithm>
#include <string>
#include <vector>

#include "arrays/label_encoding.h"
#include "text/numbers.h"
#include "text/row_index.h"
#include "text/score_writer.h"

namespace fisherkit::bindings {
namespace {

using TextByteArray = py::array_t<std::uint8_t, py::array::c_style>;
using TableIndexArray = py::array_t<Index, py::array::c_style | py::array::forcecast>;

// A dictionary-encoded column: the cell of row i is values[codes[i]].
struct EncodedTextColumn {
    py::array codes;
    py::list values;
};

void check_table_index(const char* name, Index index, Index size) {
    if (index >= 0 && index < size) return;
    throw py::index_error(std::string(name) + " is " + std::to_string(index) +
                          ", but must be in [0, " + std::to_string(size) + ")");
}

template <class T>
py::array_t<T> allocate_table_column(const TextTable& table) {
    require_memory(static_cast<double>(table.row_count()) * sizeof(T), "reading a column");
    return py::array_t<T>(table.row_count());
}

// Returns None for a blank line or a comment, and no cells for a malformed line.
py::object split_text_line(std::string line, char separator) {
    std::vector<CellBounds> bounds(line.size() + 1);
    const ParsedLine parsed = split_line(line, separator, bounds);
    if (parsed.kind == LineKind::blank || parsed.kind == LineKind::comment) return py::none();
    py::list cells;
    for (Index i = 0; parsed.kind == LineKind::data && i < parsed.cell_count; ++i) {
        cells.append(py::str(line.data() + bounds[i].begin, bounds[i].end - bounds[i].begin));
    }
    return cells;
}

std::unique_ptr<TextTable> create_text_table(TextByteArray& text, char separator,
                                             Index column_count) {
    const std::span bytes(reinterpret_cast<char*>(text.mutable_data()), text.size());
    check_table_index("column_count - 1", column_count - 1, max_line_length + 1);
    return run_without_gil(
        [&] { return std::make_unique<TextTable>(bytes, separator, column_count); });
}

py::list get_table_cells(const TextTable& table, Index column, const TableIndexArray& rows) {
    check_table_index("column", column, table.column_count());
    py::list cells;
    for (const Index row : std::span(rows.data(), rows.size())) {
        check_table_index("row", row, table.row_count());
        cells.append(py::str(table.get_cell(row, column)));
    }
    return cells;
}

py::array parse_text_column(const TextTable& table, Index column, char decimal_mark) {
    check_table_index("column", column, table.column_count());
    auto numbers = allocate_table_column<double>(table);
    double* output = numbers.mutable_data();
    run_without_gil([&] { parse_numbers(table, column, decimal_mark, output); });
    return numbers;
}

EncodedTextColumn encode_text_column(const TextTable& table, Index column) {
    check_table_index("column", column, table.column_count());
    auto codes = allocate_table_column<ClassId>(table);
    ClassId* output = codes.mutable_data();
    const auto read_cells = [&](Range rows, StringRef* texts) {
        for (Index i = 0; i < rows.size; ++i) {
            const std::string_view cell = table.get_cell(rows.first + i, column);
            texts[i] = {std::to_address(cell.begin()), std::ssize(cell)};
        }
    };
    const auto first_rows =
        run_without_gil([&] { return encode_strings(table.row_count(), read_cells, output); });
    return {codes, get_table_cells(table, column,
                                   TableIndexArray(std::ssize(first_rows), first_rows.data()))};
}

KeyColumns make_key_columns(const TextTable& table, const TableIndexArray& columns) {
    KeyColumns keys{&table, {columns.data(), columns.data() + columns.size()}};
    if (keys.columns.empty())
        throw py::value_error("columns is empty, but an index needs at least one");
    for (const Index column : keys.columns)
        check_table_index("column", column, table.column_count());
    return keys;
}

std::unique_ptr<RowIndex> create_row_index(const TextTable& table, const TableIndexArray& columns) {
    const KeyColumns keys = make_key_columns(table, columns);
    return run_without_gil([&] { return std::make_unique<RowIndex>(keys); });
}

py::array find_indexed_rows(const RowIndex& index, const TextTable& table,
                            const TableIndexArray& columns) {
    const KeyColumns queries = make_key_columns(table, columns);
    auto matches = allocate_table_column<std::int32_t>(table);
    std::int32_t* output = matches.mutable_data();
    run_without_gil([&] { index.find_rows(queries, output); });
    return matches;
}

py::bytes format_table_scores(const TextTable& table, Index enroll_column, Index test_column,
                              const py::array& scores, const py::object& is_target, Index first_row,
                              Index max_row_count) {
    check_table_index("enroll_column", enroll_column, table.column_count());
    check_table_index("test_column", test_column, table.column_count());
    check_table_index("first_row", first_row, table.row_count());
    const Range rows{first_row, std::clamp<Index>(max_row_count, 0, table.row_count() - first_row)};
    return format_score_lines({&table, enroll_column, test_column}, rows,
                              get_checked_pointer<double>(scores, table.row_count()),
                              get_checked_pointer<bool>(is_target, table.row_count()));
}

}  // namespace

void register_text(py::module_& module) {
    module.attr("MAX_LINE_LENGTH") = max_line_length;
    py::native_enum<LineKind>(module, "LineKind", "enum.Enum")
        .value("DATA", LineKind::data)
        .value("BLANK", LineKind::blank)
        .value("COMMENT", LineKind::comment)
        .value("TOO_LONG", LineKind::too_long)
        .value("BAD_QUOTE", LineKind::bad_quote)
        .finalize();
    module.def("split_line", &split_text_line, py::arg("line"), py::arg("separator"));
    py::class_<SkippedLines>(module, "SkippedLines")
        .def_property_readonly("comment_offsets",
                               [](const SkippedLines& lines) {
                                   return TableIndexArray(std::ssize(lines.comment_offsets),
                                                          lines.comment_offsets.data());
                               })
        .def_readonly("malformed_count", &SkippedLines::malformed_count)
        .def_readonly("first_malformed_offset", &SkippedLines::first_malformed_offset)
        .def_property_readonly("first_malformed_kind",
                               [](const SkippedLines& lines) { return lines.first_malformed.kind; })
        .def_property_readonly("first_malformed_cell_count", [](const SkippedLines& lines) {
            return lines.first_malformed.cell_count;
        });
    py::class_<EncodedTextColumn>(module, "EncodedTextColumn")
        .def_readonly("codes", &EncodedTextColumn::codes)
        .def_readonly("values", &EncodedTextColumn::values);
    py::class_<TextTable>(module, "TextTable")
        .def(py::init(&create_text_table), py::arg("text").noconvert(), py::arg("separator"),
             py::arg("column_count"), py::keep_alive<1, 2>())
        .def_property_readonly("row_count", &TextTable::row_count)
        .def_property_readonly("skipped_lines", &TextTable::skipped_lines)
        .def("get_row_offsets",
             [](const TextTable& table) {
                 return TableIndexArray(table.row_count(), table.row_offsets().data());
             })
        .def("get_cells", &get_table_cells, py::arg("column"), py::arg("rows"))
        .def("parse_numbers", &parse_text_column, py::arg("column"), py::arg("decimal_mark"))
        .def("encode_column", &encode_text_column, py::arg("column"))
        .def("format_score_lines", &format_table_scores, py::arg("enroll_column"),
             py::arg("test_column"), py::arg("scores"), py::arg("is_target"), py::arg("first_row"),
             py::arg("max_row_count"));
    py::class_<RowIndex>(module, "RowIndex")
        .def(py::init(&create_row_index), py::arg("table"), py::arg("columns"),
             py::keep_alive<1, 2>())
        .def_property_readonly("has_duplicates", &RowIndex::has_duplicates)
        .def("find_rows", &find_indexed_rows, py::arg("table"), py::arg("columns"));
}

}  // namespace fisherkit::bindings
