"""The core's tokenizer, number parser and hash index, against the standard library."""

import csv
import io

import numpy as np
import pytest

from fisherkit import _core


def tokenize_text(text, separator, column_count):
    return _core.TextTable(np.frombuffer(text.encode(), np.uint8).copy(), separator, column_count)


@pytest.mark.parametrize("terminator", ["\n", "\r\n", "\r"])
def test_cells_match_csv_module(rng, terminator):
    cells = ["", "a", 'say "hi"', "x,y", "é" * 9, '"', "id10270/x6uYqmx31kE/00001.wav", "a\tb"]
    rows = [
        [str(n), cells[a], cells[b]] for n, (a, b) in enumerate(rng.integers(8, size=(90_000, 2)))
    ]
    stream = io.StringIO(newline="")
    writer = csv.writer(stream, lineterminator=terminator)
    for index, row in enumerate(rows):
        writer.writerow(row)
        if index % 1000 == 0:
            stream.write(f"# a comment{terminator} , ,{terminator}{terminator}")
    table = tokenize_text(stream.getvalue(), ",", 3)
    assert (table.row_count, len(table.skipped_lines.comment_offsets)) == (len(rows), 90)
    assert table.skipped_lines.malformed_count == 0
    for column in range(3):
        assert table.get_cells(column, np.arange(len(rows))) == [row[column] for row in rows]


@pytest.mark.parametrize("mark", ".,")
def test_numbers_are_correctly_rounded(rng, mark):
    doubles = rng.integers(2**64, size=2000, dtype=np.uint64).view(float)
    cells = [repr(number) for number in doubles.tolist() if not np.isnan(number)]
    cells += ["+1.5", ".5", "5.", "-0", "1E+3", "1e999", "-1e-999", "1e" + "9" * 30, "-Infinity"]
    cells += ["+inf", "9007199254740993", "0." + "0" * 400 + "1e401"]
    invalid = ["nan", "1e", ".", "-", "--1", "+-1", "0x10", "1_0", "1.2.3", "infinit", "e5", "1 2"]
    table = tokenize_text("\n".join(cells + invalid).replace(".", mark), ";", 1)
    expected = [*map(float, cells), *[np.nan] * len(invalid)]
    np.testing.assert_array_equal(table.parse_numbers(0, mark), expected)


def test_index_finds_first_occurrences(rng):
    def make_rows():
        return [f"{a} {b}" for a, b in rng.integers(400, size=(100_000, 2)).tolist()]

    rows, queries = make_rows(), make_rows()
    first_rows = {row: index for index, row in reversed(list(enumerate(rows)))}
    index = _core.RowIndex(tokenize_text("\n".join(rows), " ", 2), [0, 1])
    matches = index.find_rows(tokenize_text("\n".join(queries), " ", 2), [0, 1])
    assert index.has_duplicates
    assert matches.tolist() == [first_rows.get(query, -1) for query in queries]
    assert not _core.RowIndex(tokenize_text("1 23\n12 3", " ", 2), [0, 1]).has_duplicates
