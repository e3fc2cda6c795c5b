"""Reads embeddings from Kaldi's archives and script files, and from NumPy's files."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .. import _core
from .._validation.arrays import Array
from .._validation.error_location import find_first_index
lazy from .files import FilePath, convert_to_utf8, decode_text, format_path, load_bytes, map_file
lazy from .numpy_files import detect_numpy_format, read_npy, read_npz
lazy from .vocabulary import format_count, quote_text

_HEAD_BYTES = 1 << 13
_BINARY_MARKER = re.compile(rb"\0B[A-Z<\x04]")  # with the first byte of the type, unlike UTF-16
_VECTOR_START = re.compile(rb"\0B|\s*+\[[-.\d\s]")
_ARCHIVE_START = re.compile(rb"\s*+\S++\s++(\0|\[)")
_KALDI_SPECIFIER = re.compile(r"(ark|scp)(,\w+)*:")
_MAX_OFFSET_DIGITS = 18  # fits in int64


class EmbeddingTable(NamedTuple):
    ids: list[str]
    rows: Array
    archive_paths: Sequence[str] = ()  # the files that a script file names


class _Archive(NamedTuple):
    """The vectors that one archive contributes to a matrix of embeddings."""

    load: Callable[[], Array]  # a script file may list more archives than can be open at once
    offsets: Array
    row_indices: Array


class _Entries(NamedTuple):
    """The entries of one file, for error messages."""

    name: str
    ids: list[str]
    line_numbers: Sequence[int] | None = None
    script_lines: Sequence[str] = ()
    archive_paths: Sequence[str] = ()

    def format_location(self, index: int) -> str:
        """Return the archive and the offset of an entry of a script file."""
        if not self.line_numbers:
            return ""
        line = self.script_lines[self.line_numbers[index] - 1]
        return f" at {line.split(maxsplit=1)[1].rstrip()!r}"

    def make_error(self, indices: Array | list[int], problem: str, detail: str = "") -> ValueError:
        """Return an error with the count of the entries at `indices`, and the first one."""
        index = int(min(indices))
        position = f"line {self.line_numbers[index]}" if self.line_numbers else f"entry {index + 1}"
        return ValueError(
            f"{self.name}: {format_count(len(indices), 'embedding')} {problem}; "
            f"the first is {position}: {quote_text(self.ids[index])}{detail}"
        )


def read_embeddings(
    path: str | os.PathLike[str], *, encoding: str | None = None
) -> tuple[Array, Array]:
    """Read embeddings and their IDs from a Kaldi ``.ark`` or ``.scp`` file, or from an ``.npz``.

    Nothing in a file is ever executed or unpickled.

    Parameters
    ----------
    path : str or path-like
        One of the following, recognized by its content. Kaldi's files may be gzipped, and ``"-"``
        is standard input.

        - An archive of float or double vectors, binary or text. A matrix of one row counts as a
          vector.
        - A script file with the lines ``id archive:offset``, or ``id file`` for a file of one
          vector. As in Kaldi, relative paths start at the working directory.
        - An ``.npz`` with the keys ``ids`` (strings or integers) and ``embeddings``.
    encoding : str, optional
        The encoding of the IDs and paths in Kaldi's files, if it is not UTF-8 and there is no
        byte-order mark.

    Returns
    -------
    ids : ndarray of str, of shape (rows,)
        The IDs, in the order of the file.
    embeddings : ndarray of shape (rows, columns)
        The dtype is float32 if Kaldi's vectors are all binary floats, and float64 otherwise. An
        ``.npz`` keeps its dtype.

    Raises
    ------
    ValueError
        If the file is empty, truncated or malformed, or has a duplicated ID, mixed dimensions, a
        non-finite value, a command or a missing archive. The message has the file, the count and
        the first case.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("xvector.ark").write_text("ann-1 [ 1 2.5 ]\\nbob-1 [ 0 -3 ]\\n")
    >>> ids, embeddings = fk.read_embeddings("xvector.ark")
    >>> ids.tolist(), embeddings.tolist()
    (['ann-1', 'bob-1'], [[1.0, 2.5], [0.0, -3.0]])
    """
    ids, rows, _ = read_embedding_table(path, encoding)
    return np.array(ids, str), rows


def read_embedding_table(
    path: FilePath, encoding: str | None, *, requires_ids: bool = True
) -> EmbeddingTable:
    if (prefix := _KALDI_SPECIFIER.match(os.fspath(path))) and not os.path.exists(path):
        raise ValueError(f"{format_path(path)}: give a plain path, without {prefix[0]!r}")
    if numpy_format := detect_numpy_format(path):
        entries, rows = _read_numpy_file(path, numpy_format, requires_ids)
    else:
        entries, archives = _index_kaldi_file(path, encoding, requires_ids)
        rows = _read_archives(entries, archives)
    if len(set(entries.ids)) < len(entries.ids):
        raise entries.make_error(find_duplicates(entries.ids), "with a duplicated ID")
    if position := find_first_index(rows, lambda block: ~np.isfinite(block)):
        indices = np.flatnonzero(~np.isfinite(rows).all(axis=1))
        problem = "with a non-finite or non-numeric value"
        raise entries.make_error(indices, problem, f", in column {position[1]}")
    return EmbeddingTable(entries.ids, rows, entries.archive_paths)


def find_duplicates(ids: Sequence[str]) -> list[int]:
    """Return the indices of the IDs that also occur earlier."""
    first_indices: dict[str, int] = {}
    return [index for index, key in enumerate(ids) if first_indices.setdefault(key, index) != index]


def _read_numpy_file(
    path: FilePath, numpy_format: str, requires_ids: bool
) -> tuple[_Entries, Array]:
    name = format_path(path)
    if numpy_format == "npz":
        arrays = read_npz(path, ["ids", "embeddings"])
        ids, rows = arrays["ids"], arrays["embeddings"]
    elif requires_ids:
        raise ValueError(f"{name} has no IDs: save it with np.savez(path, ids=..., embeddings=...)")
    else:
        rows = np.atleast_2d(read_npy(path))
        ids = np.arange(len(rows) if rows.size else 0)
    if rows.ndim != 2 or not rows.size or rows.dtype.kind not in "fiub":
        found = f"dtype {rows.dtype} and shape {rows.shape}"
        raise ValueError(f"{name}: embeddings must be a non-empty real matrix, but has {found}")
    if ids.shape != (len(rows),) or ids.dtype.kind not in "USiu":
        found = f"dtype {ids.dtype} and shape {ids.shape}"
        raise ValueError(f"{name}: ids must be {len(rows):,} strings or integers, but has {found}")
    try:
        keys = [key.decode() if type(key) is bytes else str(key) for key in ids.tolist()]
    except UnicodeError as error:
        raise ValueError(f"{name}: ids must be UTF-8: {error}") from error
    return _Entries(name, keys), rows


def _index_kaldi_file(
    path: FilePath, encoding: str | None, requires_ids: bool
) -> tuple[_Entries, list[_Archive]]:
    name, data = format_path(path), load_bytes(path, is_mapped=True)
    head = data[:_HEAD_BYTES].tobytes()
    if not _BINARY_MARKER.search(head):
        data, encoding = convert_to_utf8(data, name, encoding), None
        head = data[:_HEAD_BYTES].tobytes()
    if _VECTOR_START.match(head):
        if requires_ids:
            raise ValueError(f"{name} holds one array without an ID: give an .ark, .scp or .npz")
        return _Entries(name, [name]), [_Archive(lambda: data, *np.zeros((2, 1), np.intp))]
    if not (_ARCHIVE_START.match(head) or name.endswith(".ark")):
        return _parse_script_file(name, decode_text(data, name, encoding))
    id_bytes, offsets = _core.index_archive(data)
    # The last ID of a corrupt archive may be any bytes, and its entry gets the better message.
    last_kind = _core.measure_vectors(data, offsets[-1:])[0].max(initial=0)
    if last_kind > _core.VectorKind.TEXT:
        id_bytes, encoding = id_bytes.decode(errors="replace").encode(), None
    ids = decode_text(np.frombuffer(id_bytes, "u1"), name, encoding).split("\n")[:-1]
    return _Entries(name, ids), [_Archive(lambda: data, offsets, np.arange(len(offsets)))]


def _parse_script_file(name: str, text: str) -> tuple[_Entries, list[_Archive]]:
    ids: list[str] = []
    line_numbers, offsets = [], []
    indices_by_path: dict[str, list[int]] = defaultdict(list)
    lines = text.splitlines()
    for line_number, line in enumerate(lines, 1):
        if not (fields := line.split(maxsplit=1)):
            continue
        location = fields[1].rstrip() if len(fields) > 1 else ""
        path, colon, offset = location.rpartition(":")
        if not (colon and offset.isdecimal() and len(offset) <= _MAX_OFFSET_DIGITS):
            path, offset = location, "0"
        indices_by_path[path].append(len(ids))
        ids.append(fields[0])
        line_numbers.append(line_number)
        offsets.append(int(offset))
    entries = _Entries(name, ids, line_numbers, lines, list(indices_by_path))
    _check_archive_paths(entries, indices_by_path)
    offset_array = np.array(offsets, np.intp)
    return entries, [
        _Archive(partial(map_file, path), offset_array[indices], np.array(indices, np.intp))
        for path, indices in indices_by_path.items()
    ]


def _check_archive_paths(entries: _Entries, indices_by_path: dict[str, list[int]]) -> None:
    layout = "Each line of an .scp must be 'id archive:offset'"
    checks: list[tuple[Callable[[str], bool], str, str]] = [
        (
            lambda path: path.startswith("|") or path.endswith("|"),
            "given by a command, which is never executed",
            "Write the vectors to an archive, with Kaldi's copy-vector",
        ),
        (lambda path: not path, "without a path", layout),
        (
            lambda path: not os.path.isfile(path),
            "in a file that does not exist",
            f"{layout}, and a relative path starts at the working directory",
        ),
    ]
    for is_invalid, problem, advice in checks:
        if paths := list(filter(is_invalid, indices_by_path)):
            indices = [index for path in paths for index in indices_by_path[path]]
            location = f" at {quote_text(paths[0])}" if paths[0] else ""
            raise entries.make_error(indices, problem, f"{location}. {advice}")


def _read_archives(entries: _Entries, archives: list[_Archive]) -> Array:
    """Validate every header against its file, and only then allocate and fill the matrix."""
    if not entries.ids:
        raise ValueError(f"{entries.name} has no embeddings")
    kinds, sizes = np.empty(len(entries.ids), np.uint8), np.empty(len(entries.ids), np.intp)
    for load, offsets, row_indices in archives:
        kinds[row_indices], sizes[row_indices] = _core.measure_vectors(load(), offsets)
    for kind, problem in {
        _core.VectorKind.TRUNCATED: "truncated by the end of the archive",
        _core.VectorKind.MATRIX: "stored as a compressed matrix or a matrix of several rows",
        _core.VectorKind.INVALID: "not stored as a Kaldi vector of floats or doubles",
    }.items():
        if len(indices := np.flatnonzero(kinds == kind)):
            raise entries.make_error(indices, problem, entries.format_location(int(indices[0])))
    if not sizes.all():
        raise entries.make_error(np.flatnonzero(sizes == 0), "without values")
    distinct_sizes, counts = np.unique_counts(sizes)
    column_count = int(distinct_sizes[counts.argmax()])
    if len(indices := np.flatnonzero(sizes != column_count)):
        problem = f"of a dimension other than {column_count}"
        raise entries.make_error(indices, problem, f", of dimension {sizes[indices[0]]}")
    dtype = np.dtype(np.float32 if (kinds == _core.VectorKind.FLOAT32).all() else np.float64)
    rows = _core.allocate_embeddings(len(sizes), column_count, dtype)
    for load, offsets, row_indices in archives:
        _core.read_vectors(load(), offsets, row_indices, rows)
    return rows
