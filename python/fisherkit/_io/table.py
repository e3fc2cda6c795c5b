"""A tokenized file and its columns."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from .. import _core
from .._validation.arrays import Array
from . import vocabulary
from .dialect import WHITESPACE, HeaderPredicate, detect_dialect
from .files import FilePath, convert_to_utf8, format_path, load_bytes
from .vocabulary import format_count, format_list, normalize_label, normalize_name, quote_text

type ColumnName = str | int  # a name, or a number from 1

_SAMPLE_SIZE = 200


class Table:
    def __init__(
        self,
        path: FilePath,
        encoding: str | None,
        *,
        has_labels: bool,
        is_header: HeaderPredicate = bool,
        header_names: frozenset[str] = frozenset(),
    ) -> None:
        self.name = format_path(path)
        self.format_name = "table"
        text = np.require(convert_to_utf8(load_bytes(path), self.name, encoding), requirements="W")
        self.dialect, offset = detect_dialect(
            self.name, text, is_header, header_names, has_labels=has_labels
        )
        self.text, column_count = text[offset:], self.dialect.column_count
        self.cells = _core.TextTable(self.text, self.dialect.separator, column_count)
        if self.cells.skipped_lines.malformed_count:
            raise self._make_line_error(self.cells.skipped_lines)
        self.row_count = self.cells.row_count
        if not self.row_count:
            raise ValueError(f"{self.name} has no trials")
        headers = self.dialect.header or [""] * column_count
        columns = [Column(self, index, header) for index, header in enumerate(headers)]
        self.columns = [c for c in columns if c.header or any(c.sample) or any(c.encoded.values)]
        if self.dialect.separator != WHITESPACE and not columns[0].numbers:
            self._check_comments([vocabulary.classify_cell(c.sample[0]) for c in columns[1:]])

    def _check_comments(self, kinds: list[str]) -> None:
        """Reject a comment that is also a valid trial, with an ID such as "# 1 hit"."""
        for offset in self.cells.skipped_lines.comment_offsets if set(kinds) - {"text"} else ():
            line = self._get_line(offset).lstrip("#%/ \t")
            cells = _core.split_line(line, self.dialect.separator)
            if cells and list(map(vocabulary.classify_cell, cells[1:])) == kinds:
                problem = f"{self._format_line_number(offset)} may be a comment or a trial"
                raise self.make_error(f"{problem}: delete it, or quote its first cell")

    def get_columns(self, *roles: str | None) -> list[Column]:
        return [column for column in self.columns if column.role in roles]

    def get_column(self, name: ColumnName) -> Column:
        if len(matches := find_columns(self.columns, str(name))) != 1:
            problem = "several columns" if matches else "no column"
            raise self.make_error(f"{problem} {name!r} among {format_list(self.columns)}")
        return matches[0]

    def build_index(self, columns: Sequence[Column]) -> _core.RowIndex:
        return _core.RowIndex(self.cells, [column.index for column in columns])

    def find_rows(self, index: _core.RowIndex, columns: Sequence[Column]) -> Array:
        """Return, for each row, the first row of `index` with the same cells, or -1."""
        return index.find_rows(self.cells, [column.index for column in columns])

    def quote_row(self, row: int, columns: Iterable[Column] = ()) -> str:
        return quote_text(" ".join(c.get_cells([row])[0] for c in columns or self.columns))

    def make_error(self, message: str) -> ValueError:
        return ValueError(f"{self.name}: {message}")

    def make_row_error(
        self, rows: Array, noun: str, detail: str, columns: Iterable[Column] = (), advice: str = ""
    ) -> ValueError:
        """Return an error with the rows' count, and the first one's line and cells."""
        row = int(rows.min())
        first = f"the first is {self._format_line_number(self.cells.get_row_offsets()[row])}: "
        first += self.quote_row(row, columns)
        return self.make_error(f"{format_count(len(rows), noun)} {detail}; {first}{advice}")

    def _make_line_error(self, lines: _core.SkippedLines) -> ValueError:
        offset, kind = lines.first_malformed_offset, lines.first_malformed_kind
        cause = f"has {format_count(lines.first_malformed_cell_count, 'column')}"
        cause += f", not {self.dialect.column_count}"
        if kind is _core.LineKind.TOO_LONG:
            cause = f"is longer than {_core.MAX_LINE_LENGTH:,} bytes (write one trial per line)"
        elif kind is _core.LineKind.BAD_QUOTE:
            cause = "has a quotation mark that is not closed at the end of its cell"
        line = quote_text(self._get_line(offset))
        return self.make_error(
            f"{format_count(lines.malformed_count, 'malformed line')}; the first is "
            f"{self._format_line_number(offset)}, which {cause}: {line}"
        )

    def _get_line(self, offset: int) -> str:
        return self.text[offset : offset + 1000].tobytes().splitlines()[0].decode(errors="ignore")

    def _format_line_number(self, offset: int) -> str:
        text = self.text[:offset].tobytes()
        line_count = text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")
        return f"line {self.dialect.first_line + line_count + 1}"


class Column:
    """A column whose type is inferred from a sample. Reading it validates every cell."""

    def __init__(self, table: Table, index: int, header: str) -> None:
        self._cells = table.cells  # a reference to the table would be a cycle, and delay freeing
        self.index, self.header = index, header
        self.name = header or str(index + 1)
        self.alias = self.name  # the name that a headerless format declares
        self.role: str | None = None
        self.is_joined = False
        # Evenly spaced, because files are often sorted.
        size = min(table.row_count, _SAMPLE_SIZE)
        self.sample_rows = np.linspace(0, table.row_count - 1, size, dtype=np.intp)
        self.sample = self.get_cells(self.sample_rows)
        cells = [cell for cell in self.sample if cell.lower() not in vocabulary.MISSING_VALUES]
        numbers = [n for n in map(vocabulary.parse_number, cells) if n is not None]
        self.numbers = numbers if 2 * len(numbers) >= len(cells) else []
        self.has_fractions = not all(number.is_integer() for number in self.numbers)
        # A few other cells are tolerated here, and later reported as unknown labels.
        other_count = sum(normalize_label(cell) not in vocabulary.LABELS for cell in self.sample)
        max_unknown_label_count = max(size // 10, 1) if size > 2 else 0
        self.has_labels = not self.has_fractions and other_count <= max_unknown_label_count
        is_index_name = bool(table.dialect.header) and header.lower() in ("", "index", "unnamed: 0")
        self.is_frame_index = is_index_name and all(map(str.isdigit, self.sample))
        offsets = np.subtract(numbers, self.sample_rows) if len(numbers) == size > 2 else ()
        self.is_counter = set(offsets) in ({0}, {1})  # numbers the rows in order, from 0 or 1
        is_padded = any(cell.isdigit() and cell[0] == "0" != cell for cell in self.sample)
        self.can_be_scores = bool(self.numbers) and not (is_padded or self.is_frame_index)

    def __str__(self) -> str:
        return quote_text(self.header) if self.header else self.name

    @property
    def side(self) -> str | None:
        """The side of the trial, by the role or a word of the header, as in "probe_image"."""
        roles = {self.role, *map(vocabulary.get_header_role, vocabulary.split_words(self.header))}
        sides = roles.intersection(vocabulary.SIDES)
        return sides.pop() if len(sides) == 1 else None

    def get_cells(self, rows: Array | list[int]) -> list[str]:
        return self._cells.get_cells(self.index, rows)

    @cached_property
    def encoded(self) -> _core.EncodedTextColumn:
        return self._cells.encode_column(self.index)

    @cached_property
    def classes(self) -> set[str]:
        """The distinct normalized labels, or nothing if there are too many for labels."""
        values = self.encoded.values
        return set(map(normalize_label, values)) if len(values) <= 1000 else set()

    def map_cells(self, function: Callable[[str], object]) -> Array:
        """Return `function` of each row's cell, evaluated once per distinct cell."""
        return np.asarray(np.array(list(map(function, self.encoded.values)))[self.encoded.codes])

    def compare_cells(self, other: Column) -> Array:
        """Return, for each row, whether the two columns' cells are equal."""
        codes = {value: code for code, value in enumerate(other.encoded.values)}
        return np.asarray(self.map_cells(lambda cell: codes.get(cell, -1)) == other.encoded.codes)

    def parse_numbers(self) -> tuple[Array, str]:
        """Return the numbers, NaN where invalid, and the decimal mark."""
        numbers = self._cells.parse_numbers(self.index, ".")
        if np.isnan(numbers.min()):
            comma_numbers = self._cells.parse_numbers(self.index, ",")
            if np.isnan(comma_numbers).sum() < np.isnan(numbers).sum():
                return comma_numbers, ","
        return numbers, "."


def find_columns(columns: Sequence[Column], name: str) -> list[Column]:
    """Match by the exact header, else by the normalized name, else by number."""
    return (
        [c for c in columns if c.header == name]
        or [c for c in columns if normalize_name(c.header or c.alias) == normalize_name(name)]
        or [c for c in columns if str(c.index + 1) == name]
    )
