"""Determines a file's separator, header and first data line from its first lines."""

import re
from collections import Counter
from collections.abc import Callable, Set
from typing import NamedTuple

from .. import _core
from .._validation.arrays import Array
from .vocabulary import MISSING_VALUES, classify_cell, get_header_role

WHITESPACE = " "  # as a separator: any run of spaces and tabs
_SEPARATORS = "\t;|,"  # the least likely to occur inside a cell comes first
_HEAD_BYTE_COUNT = 1 << 18
_HEAD_LINE_COUNT = 200
_DECIMAL_COMMA = re.compile(r"(?<!\S)[-+]?\d++,\d++(e[-+]?\d++)?(?!\S)", re.IGNORECASE)
_INVALID_SCORE = re.compile(r"(tensor|array|np\.float\d\d)?[-+(\[]*+\d++[.,]\d|#[A-Z/0]++[!?]")
_INVALID_HEADER_WORDS = (MISSING_VALUES - {""}) | {"of", "for", "from", "by", "on", "with"}

type Row = list[str]
type HeaderPredicate = Callable[[Row], bool]  # may declare an apparent header to be data


class Dialect(NamedTuple):
    separator: str
    column_count: int
    header: Row | None
    first_line: int  # the index of the first line after the title and the header
    is_ragged: bool


def detect_dialect(
    name: str, text: Array, is_header: HeaderPredicate, header_names: Set[str], *, has_labels: bool
) -> tuple[Dialect, int]:
    """Return the dialect, and the byte offset of its first line.

    A first line that has all of `header_names`, which the user gave, is the header.
    """
    head = text[:_HEAD_BYTE_COUNT].tobytes()
    if b"\0" in head or re.match(rb'[\[\s]*+\{\s*+"', head):  # binary, or JSON
        raise ValueError(f"{name} is not a table in plain text: save it as CSV")
    raw_lines = head.splitlines(keepends=True)
    if len(text) > len(head) and len(raw_lines[-1]) <= _core.MAX_LINE_LENGTH:
        raw_lines.pop()  # truncated
    del raw_lines[_HEAD_LINE_COUNT:]
    lines = [line.decode(errors="ignore").rstrip("\r\n") for line in raw_lines]
    separator = _detect_separator(name, lines, has_labels)
    dialect = _detect_header(lines, separator)
    if separator == "\t" and _is_tab_padding(dialect, spaced := _detect_header(lines, WHITESPACE)):
        dialect = spaced
    first_row = _split_line(lines[0], dialect.separator)
    if header_names and header_names <= {*first_row} and len(first_row) == dialect.column_count:
        dialect = dialect._replace(header=first_row, first_line=1)
    elif dialect.header and not is_header(dialect.header):
        dialect = dialect._replace(header=None, first_line=dialect.first_line - 1)
    return dialect, sum(map(len, raw_lines[: dialect.first_line]))


def _split_line(line: str, separator: str) -> Row:
    return _core.split_line(line, separator) or []


def _has_number_or_label(row: Row) -> bool:
    return any(classify_cell(cell) != "text" for cell in row)


def _count_role_names(row: Row) -> int:
    return sum((get_header_role(cell) or "").startswith(("score", "label")) for cell in row)


def _detect_separator(name: str, lines: list[str], has_labels: bool) -> str:
    lines = [x for x in lines if x.strip(_SEPARATORS) and _core.split_line(x, " ") is not None]
    if not lines:
        raise ValueError(f"{name} is empty: its first {_HEAD_LINE_COUNT} lines have no trial")
    body = lines[len(lines) // 2 :]  # below any title
    for separator in _SEPARATORS:
        if separator == "," and _has_decimal_commas(name, lines, has_labels):
            return WHITESPACE
        rows = [_split_line(line, separator) for line in body if separator in line]
        if 2 * sum(map(_has_number_or_label, rows)) >= len(body):
            return separator
    if any(_has_number_or_label(_split_line(line, WHITESPACE)) for line in body):
        return WHITESPACE
    return next((separator for separator in _SEPARATORS if separator in body[-1]), WHITESPACE)


def _has_decimal_commas(name: str, lines: list[str], has_labels: bool) -> bool:
    if any("," in _DECIMAL_COMMA.sub("", line) for line in lines):
        return False  # a header such as "id,score" makes "12,87" two cells
    if any(len(line.split()) > 1 for line in lines[len(lines) // 2 :]):
        return True
    integer_parts = {line.partition(",")[0] for line in lines if "," in line}
    if not has_labels and len(integer_parts) == len(lines):
        raise ValueError(
            f"{name}: {lines[0]!r} may be one score with a decimal comma, or an ID and a score: "
            "add the header 'score' or 'id,score'"
        )
    return not has_labels


def _is_tab_padding(tabbed: Dialect, spaced: Dialect) -> bool:
    """Return whether tabs only align the columns, or are mixed with spaces as by `paste`."""
    if spaced.is_ragged or (tabbed.header and not spaced.header):
        return False
    if tabbed.header and spaced.header and not tabbed.is_ragged:
        return _count_role_names(spaced.header) > _count_role_names(tabbed.header)
    return tabbed.is_ragged or spaced.column_count != tabbed.column_count or bool(spaced.header)


def _detect_header(lines: list[str], separator: str) -> Dialect:
    rows = [_split_line(line, separator) for line in lines]
    data = list(filter(_has_number_or_label, rows)) or list(filter(None, rows)) or [[""]]
    column_count = Counter(map(len, reversed(data))).most_common(1)[0][0]
    data = [row for row in data if len(row) == column_count]
    columns = [list(cells) for cells in zip(*data[len(data) // 2 :], strict=True)]
    header, first_line, required_role_count = None, 0, 0
    for index, (line, row) in enumerate(zip(lines, rows, strict=True)):
        if _core.split_line(line, separator) is None:
            continue  # blank, or a comment
        names = _parse_header(line, separator, columns, rows[index + 1 :])
        if names and (role_count := _count_role_names(names)) >= required_role_count:
            header, first_line, required_role_count = names, index + 1, max(1, role_count)
        elif row and _is_title(line, row, columns):
            first_line = first_line if required_role_count else index + 1
        elif not row or _has_number_or_label(row) or not any(map(_has_number_or_label, columns)):
            break
        else:  # a malformed trial, unless a header with known names follows
            required_role_count = max(1, required_role_count)
    column_count = len(header) if header else column_count
    is_ragged = any(len(row) not in (0, column_count) for row in rows[first_line:])
    return Dialect(separator, column_count, header, first_line, is_ragged)


def _parse_header(line: str, separator: str, columns: list[Row], below: list[Row]) -> Row | None:
    """Return the column names, if the line is a header for these columns of data."""
    names = _split_line(line, separator)
    role_count, column_count = _count_role_names(names), len(columns)
    if not any(names) or line.startswith("sep="):
        return None
    if column_count > 1 and names == ["", *map(str, range(column_count - 1))]:
        return names  # pandas numbers the columns that have no names
    for name in names:
        if name.lower() in _INVALID_HEADER_WORDS or _INVALID_SCORE.match(name):
            return None
        if classify_cell(name) == "number":
            return None
    if len(names) == column_count - 1 and not any(columns[-1]):
        names.append("")  # only the data lines end with a separator
    elif len(names) == column_count - 1 and role_count and separator in " \t":
        # R's write.table quotes the header, and gives the row names no header.
        has_row_names = line.startswith('"') or all(map(str.isdigit, columns[0]))
        names = ["", *names] if has_row_names else names
    if len(names) != column_count:
        # An unmistakable header fixes the column count, so the data lines are then malformed.
        min_role_count = 2 if separator == WHITESPACE else 1
        return names if len(names) > 1 and role_count >= min_role_count else None
    if not {"score", "label"}.isdisjoint(map(get_header_role, names)):
        return names
    for index, (name, cells) in enumerate(zip(names, columns, strict=True)):
        is_label = classify_cell(name) == classify_cell(cells[-1]) != "text"
        is_repeated = any(row[index : index + 1] == [name] for row in below)
        if name and (is_repeated or is_label):
            return None
        if not name and index > 0 and any(cells):  # only an index column may be unnamed
            return None
    has_values = any(map(_has_number_or_label, columns))  # a key with unrecognized labels has none
    return names if has_values or role_count or not re.search(r"\d", line) else None


def _is_title(line: str, row: Row, columns: list[Row]) -> bool:
    words = " ".join(row).split()
    if " " not in line or sum(map(bool, row)) == len(columns) > 1:
        return line.startswith("sep=")  # Excel's separator hint
    if re.search(r"\d[.,]\d", line) or any(word in cells for word in words for cells in columns):
        return False
    plain_words = [word for word in words if word.rstrip(":,").isalpha()]
    return len(plain_words) >= 2 and not _has_number_or_label(plain_words)
