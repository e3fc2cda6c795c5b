"""Reads a matrix or a PLDA model in Kaldi's binary or text format, as float64.

The callers add the path to errors.
"""

import math
import os
import re
import struct
from io import BytesIO
lazy import json
lazy from pathlib import Path

import numpy as np

from .arrays import Array

_BINARY_MAGIC = b"\0B"
_BINARY_PLDA_START = _BINARY_MAGIC + b"<Plda> "
_BINARY_PLDA_END = b"</Plda>"
# Each array begins with a token for its precision and its number of dimensions.
_BINARY_ARRAY_TYPES = {
    b"DV ": ("<f8", 1),
    b"FV ": ("<f4", 1),
    b"DM ": ("<f8", 2),
    b"FM ": ("<f4", 2),
}
# A dimension is stored as a byte that holds the integer's width, followed by the integer.
_BINARY_DIMENSION = struct.Struct("<bi")
_TEXT_ARRAY = r"\s*+\[([^][]*+)\]\s*+"
_TEXT_PLDA = rf"\s*+<Plda>{3 * _TEXT_ARRAY}</Plda>\s*+"
_HEADER_BYTES = 4096
_PLDA_FIELDS = (("mean", 1), ("transform", 2), ("psi", 1))


def read_plda_arrays(path: str | os.PathLike[str]) -> list[Array]:
    """Return the mean, the transform and psi."""
    data = _read_file(path, _BINARY_PLDA_START, "<Plda>")
    if isinstance(data, str):
        return _parse_text_plda(data)
    arrays = [_read_binary_array(data, *field) for field in _PLDA_FIELDS]
    if data.read().strip() != _BINARY_PLDA_END:
        raise ValueError("psi is not followed by </Plda> alone, so it is truncated or corrupt")
    return arrays


def read_matrix(path: str | os.PathLike[str]) -> Array:
    data = _read_file(path, _BINARY_MAGIC, "[")
    if isinstance(data, str):
        matrix = _parse_text_matrix(data)
    else:
        matrix = _read_binary_array(data, "the matrix", 2)
        if data.read().strip():
            raise ValueError(f"it has more data after a matrix of shape {matrix.shape}")
    if not matrix.size:
        raise ValueError("it has no values")
    return matrix


def _read_file(path: str | os.PathLike[str], binary_start: bytes, text_start: str) -> BytesIO | str:
    """Return a stream of the bytes after `binary_start`, or the whole text."""
    with Path(path).expanduser().open("rb") as file:
        # The start is checked first, so that a large file of another type is not loaded.
        header = file.read(_HEADER_BYTES)
        if header.startswith(binary_start):
            return BytesIO(header.removeprefix(binary_start) + file.read())
        encoding = json.detect_encoding(header)
        if not header.decode(encoding, "ignore").lstrip().startswith(text_start):
            problem = f"it does not begin with {text_start}, or its binary form"
            raise ValueError(problem if header else "it is empty")
        return (header + file.read()).decode(encoding)


def _read_binary_array(stream: BytesIO, field: str, expected_dimension_count: int) -> Array:
    def read_bytes(byte_count: int) -> bytes:
        if byte_count > len(stream.getbuffer()) - stream.tell():
            raise ValueError(f"it is truncated in {field}")
        return stream.read(byte_count)

    token = read_bytes(3)
    dtype, dimension_count = _BINARY_ARRAY_TYPES.get(token, ("", 0))
    if dimension_count != expected_dimension_count:
        raise ValueError(f"it has an invalid header for {field}: the type is {token!r}")
    sizes = list(
        _BINARY_DIMENSION.iter_unpack(read_bytes(dimension_count * _BINARY_DIMENSION.size))
    )
    if any(width != 4 or size < 0 for width, size in sizes):
        raise ValueError(f"it has an invalid header for {field}")
    shape = [size for _, size in sizes]
    values = read_bytes(math.prod(shape) * np.dtype(dtype).itemsize)
    with np.errstate(invalid="ignore"):  # the callers reject a signaling NaN like any other
        return np.frombuffer(values, dtype).reshape(shape).astype(np.float64)


def _parse_text_matrix(text: str) -> Array:
    if not (match := re.fullmatch(_TEXT_ARRAY, text)):
        raise ValueError("it is not one array in brackets, so it is truncated or corrupt")
    rows = [row for line in match[1].splitlines() if (row := line.split())]
    for index, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(f"row {index} has {len(row)} values, but row 0 has {len(rows[0])}")
    return np.array(rows, np.float64)


def _parse_text_plda(text: str) -> list[Array]:
    if not (match := re.fullmatch(_TEXT_PLDA, text)):
        raise ValueError(
            "it is not three arrays in brackets between <Plda> and </Plda>, "
            "so it is truncated or corrupt"
        )
    mean, transform, psi = (np.array(field.split(), np.float64) for field in match.groups())
    if transform.size != len(psi) * len(mean):
        raise ValueError(
            f"transform has {transform.size} values, but psi has {len(psi)} and mean {len(mean)}"
        )
    return [mean, transform.reshape(len(psi), len(mean)), psi]
