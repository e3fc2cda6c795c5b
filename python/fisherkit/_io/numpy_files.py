"""Reads NumPy's files. Unlike `np.load`, it does not allocate the size that a header claims."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO
lazy from zipfile import ZipFile

import numpy as np

from .._validation.arrays import Array
from .files import FilePath, format_path
from .vocabulary import format_list

_FORMATS_BY_MAGIC = {b"PK\x03\x04": "npz", b"PK\x05\x06": "npz", b"\x93NUM": "npy"}
_CHUNK_BYTES = 1 << 20


def detect_numpy_format(path: FilePath) -> str | None:
    """Return "npz", "npy" or None. Nothing is consumed from a pipe."""
    if path == "-" or not (file := Path(path).expanduser()).is_file():
        return None
    with file.open("rb") as stream:
        return _FORMATS_BY_MAGIC.get(stream.read(4))


def read_npy(path: FilePath) -> Array:
    with Path(path).expanduser().open("rb") as stream, _translate_errors(path):
        return _read_array(stream, "the array")


def read_npz(path: FilePath, keys: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Array]:
    arrays = {}
    with _translate_errors(path), ZipFile(Path(path).expanduser()) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist()}
        if not members.keys() >= set(keys):
            found = format_list(map(repr, members)) or "none"
            raise ValueError(f"expected the keys {format_list(map(repr, keys))}, but found {found}")
        for key in members.keys() & {*keys, *optional}:
            with archive.open(members[key]) as stream:
                arrays[key] = _read_array(stream, repr(key))
    return arrays


@contextmanager
def _translate_errors(path: FilePath) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # zipfile, its codecs and NumPy's header parser share no base class
        cause = "" if type(error) is ValueError else "the file is truncated or corrupt: "
        raise ValueError(f"{format_path(path)}: {cause}{error}") from error


def _read_array(stream: IO[bytes], name: str) -> Array:
    npy = np.lib.format
    is_version_1 = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
    shape, is_column_major, dtype = read_header(stream)
    if dtype.hasobject:
        raise ValueError(
            f"{name} holds Python objects, which are never unpickled. "
            "Save numbers or strings, for example np.array(list(ids), str)"
        )
    byte_count = math.prod(shape) * dtype.itemsize
    data = bytearray()
    while len(data) <= byte_count and (chunk := stream.read(_CHUNK_BYTES)):
        data += chunk
    if len(data) != byte_count:
        raise ValueError(
            f"{name} is truncated or corrupt: its shape {shape} requires {byte_count:,} bytes, "
            f"but {len(data):,} were read"
        )
    return np.frombuffer(data, dtype).reshape(shape, order="F" if is_column_major else "C")
