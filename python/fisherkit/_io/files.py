"""Loads a file or standard input into a byte array: decompression and text decoding."""

import bz2
import gzip
import json
import os
import sys
import zlib
from compression import zstd
from pathlib import Path

import numpy as np

from .._validation.arrays import Array

type FilePath = str | os.PathLike[str]

_DECOMPRESSORS = {".bz2": bz2.decompress, ".zst": zstd.decompress}
_MIN_MAPPED_BYTES = 1 << 16  # reading a smaller file is faster than mapping it


def format_path(path: FilePath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def map_file(path: FilePath) -> Array:
    """Return the bytes of a regular file, of which only the accessed pages are loaded."""
    if os.path.getsize(path) < _MIN_MAPPED_BYTES:
        return np.fromfile(path, "u1")
    return np.asarray(np.memmap(path, "u1", "r"))


def load_bytes(path: FilePath, *, is_mapped: bool = False) -> Array:
    """Return the decompressed content. Map a file whose bytes are only copied elsewhere."""
    file = Path(path).expanduser()
    if path == "-":
        data = np.frombuffer(sys.stdin.buffer.read(), "u1")
    elif file.is_file():
        data = map_file(file) if is_mapped else np.fromfile(file, "u1")  # in huge pages
    else:
        data = np.frombuffer(file.read_bytes(), "u1")
    is_gzip = data[:2].tobytes() == b"\x1f\x8b"
    try:
        if decompress := gzip.decompress if is_gzip else _DECOMPRESSORS.get(file.suffix):
            data = np.frombuffer(decompress(data.data), "u1")
    except (OSError, EOFError, ValueError, zlib.error, zstd.ZstdError) as error:
        raise ValueError(f"{format_path(path)}: cannot decompress: {error}") from error
    return data


def decode_text(data: Array, name: str, encoding: str | None) -> str:
    detected = json.detect_encoding(data[:4].tobytes())  # a byte-order mark comes first
    try:
        return str(data.data, encoding if encoding and detected == "utf-8" else detected)
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{name}: {error}. Name the file's encoding with --encoding") from error


def convert_to_utf8(data: Array, name: str, encoding: str | None) -> Array:
    """Return valid UTF-8 without a byte-order mark. ASCII is not copied."""
    is_utf8 = not encoding and json.detect_encoding(data[:4].tobytes()) == "utf-8"
    if is_utf8 and data.max(initial=0) <= 0x7F:
        return data
    return np.frombuffer(decode_text(data, name, encoding).encode(), "u1")
