"""The output file and the progress line of a long-running subcommand."""

import bz2
import gzip
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from .._metrics.formatting import escape_control_characters

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".zst": zstd.open}


def check_output_path(path: str, input_paths: Iterable[str | None]) -> None:
    """Fail before any work is done if `open_output` cannot create the file, or would lose input."""
    if path == "-":
        return
    file = Path(path).expanduser()
    if file.is_dir() or not file.parent.is_dir():
        raise ValueError(f"--output {path} must be a file in an existing directory")
    inputs = [Path(name).expanduser() for name in input_paths if name]
    if file.is_file() and any(other.exists() and file.samefile(other) for other in inputs):
        raise ValueError(f"--output {path} is also an input, which it would overwrite")


@contextmanager
def open_output(path: str) -> Iterator[BinaryIO]:
    """Yield a binary stream. A regular file is replaced atomically, and only on success."""
    if path == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    file = Path(path).expanduser()
    open_file = _OPENERS.get(file.suffix, open)
    if file.exists() and not file.is_file():  # a pipe or a device
        with open_file(file, "wb") as stream:
            yield stream
        return
    file = file.resolve()
    temporary_file = file.with_name(f".fisherkit-{os.urandom(8).hex()}.tmp")
    try:
        with open_file(temporary_file, "xb") as stream:
            yield stream
        if file.exists():
            shutil.copymode(file, temporary_file)
        temporary_file.replace(file)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from error
    finally:
        temporary_file.unlink(missing_ok=True)


def show_progress(text: str) -> None:
    """Replace the progress line, if standard error is a terminal. An empty `text` erases it."""
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1  # a wrapped line could not be erased
        line = escape_control_characters(text)[:width]
        print(f"\r{line:{width}}\r", end="", file=sys.stderr, flush=True)
