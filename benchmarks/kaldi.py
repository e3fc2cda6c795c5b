"""Kaldi's programs as baselines. They must be on PATH. Their times include reading archives."""

import os
import shlex
import struct
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from data import Array
from peers import has_kaldi

CORES = len(os.sched_getaffinity(0))
# Which BLAS thread count suits a program depends on the machine, so each is timed.
THREAD_COUNTS = {"Kaldi, one thread": 1, "Kaldi": CORES}


def require_programs() -> None:
    if not has_kaldi():
        raise ModuleNotFoundError("Kaldi's programs are not on PATH", name="Kaldi")


def write_vectors(path: Path, ids: Iterable[object], X: Array) -> None:
    """Write a binary archive of floats. Converting text with copy-vector would take minutes."""
    header = b" \0BFV " + struct.pack("<bi", 4, X.shape[1])
    with path.open("wb") as file:
        for key, row in zip(ids, X.astype("<f4", copy=False), strict=True):
            file.write(str(key).encode() + header + row.tobytes())


@contextmanager
def write_archive(X: Array, y: Array) -> Iterator[Path]:
    """Yield a directory with rows.ark, keyed by row index, and with utt2spk and spk2utt."""
    require_programs()
    with TemporaryDirectory() as name:
        directory = Path(name)
        write_vectors(directory / "rows.ark", range(len(X)), X)
        np.savetxt(directory / "utt2spk", np.c_[np.arange(len(y)), y], "%d")
        lines = [" ".join(map(str, [c, *np.flatnonzero(y == c)])) + "\n" for c in np.unique(y)]
        (directory / "spk2utt").write_text("".join(lines))
        yield directory


def run(directory: Path, commands: Sequence[str], threads: int = 1) -> Path:
    """Run the commands concurrently, and return the directory that holds their output."""
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": str(threads)}
    jobs = [
        subprocess.Popen(
            shlex.split(command), cwd=directory, env=environment, stderr=subprocess.DEVNULL
        )
        for command in commands
    ]
    if failed := [job.args for job in jobs if job.wait() != 0]:
        raise RuntimeError(f"Kaldi failed: {failed}")
    return directory
