"""Reading and joining score files, and the whole command. The files are in the page cache."""

import json
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import polars as pl

import fisherkit as fk
from data import Array
from harness import Row, compare_with_baselines, measure, measure_peak_memory
from peers import has_kaldi

RECORDINGS = 140_000  # about as many as VoxCeleb1-H draws on
IDS = ["enroll", "test"]
MAX_MEMORY_RATIO = 3  # times the files' size


def write_trials(directory: Path, count: int) -> None:
    """A key with VoxCeleb's paths as IDs, its scores in another order, and `score label` lines."""
    rng = np.random.default_rng(0)
    names = pl.Series(
        f"id1{n // 120:04}/{rng.integers(16**11):011x}/{n % 30:05}.wav" for n in range(RECORDINGS)
    )
    enroll, test = np.divmod(np.sort(rng.choice(RECORDINGS**2, count, replace=False)), RECORDINGS)
    y = rng.random(count) < 0.5
    trials = pl.DataFrame(
        {
            "enroll": names.gather(enroll),
            "test": names.gather(test),
            "score": rng.normal(size=count) + 3 * y,
            "label": pl.Series(["nontarget", "target"]).gather(y.astype(np.uint8)),
        }
    )
    for name, table in {
        "key": trials.select(*IDS, "label"),
        "scores": trials.select(*IDS, "score")[rng.permutation(count)],
        "labeled": trials.select("score", "label"),
    }.items():
        table.write_csv(directory / name, separator=" ", include_header=False, float_precision=6)


def read_with_fisherkit(directory: Path) -> tuple[Array, Array]:
    trials = fk.read_scores(directory / "scores", directory / "key")
    return trials.y_true, trials.y_score


def read_with_pandas(directory: Path, engine: str) -> tuple[Array, Array]:
    key, scores = (
        pd.read_csv(directory / name, sep=" ", names=[*IDS, last], engine=engine)
        for name, last in [("key", "label"), ("scores", "score")]
    )
    joined = key.merge(scores, on=IDS)
    return (joined["label"] == "target").to_numpy(), joined["score"].to_numpy()


def read_with_polars(directory: Path) -> tuple[Array, Array]:
    key, scores = (
        pl.scan_csv(
            directory / name,
            separator=" ",
            has_header=False,
            new_columns=[*IDS, last],
            quote_char=None,
        )
        for name, last in [("key", "label"), ("scores", "score")]
    )
    query = key.join(scores, on=IDS, validate="1:1")
    joined = query.select(pl.col("label") == "target", "score").collect()
    return joined["label"].to_numpy(), joined["score"].to_numpy()


def are_trials_equal(actual: tuple[Array, Array], expected: tuple[Array, Array]) -> bool:
    """Compare in any order, so that the baselines need not preserve one."""
    return all(
        np.allclose(*(np.sort(scores[y == side]) for y, scores in (actual, expected)))
        for side in (True, False)
    )


def measure_first_call_memory(directory: Path) -> int:
    return measure_peak_memory(partial(read_with_fisherkit, directory))


def bench_join(directory: Path, count: int) -> Iterator[Row]:
    size = sum((directory / name).stat().st_size for name in ("key", "scores"))
    job = f"read and join {count:,} shuffled trials, {size / 1e6:.0f} MB"
    baselines = {
        f"pandas, {engine}": partial(read_with_pandas, engine=engine) for engine in ("pyarrow", "c")
    }
    row = compare_with_baselines(
        job,
        [(directory,)],
        read_with_fisherkit,
        baselines | {"polars": read_with_polars},
        are_trials_equal,
    )
    # In a new process: the allocator keeps freed memory, and would reuse it unmeasured.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        row.memory = pool.submit(measure_first_call_memory, directory).result()
    missed = " **missed**" if row.memory > MAX_MEMORY_RATIO * size else ""
    row.notes.append(
        f"memory {row.memory / size:.2g} times that, of at most {MAX_MEMORY_RATIO}{missed}"
    )
    polars = {"polars": row.baselines.pop("polars")}  # it has its own target
    yield row
    yield Row(job, row.seconds, polars, 1)


def run_command(*command: str | Path) -> bytes:
    return subprocess.run(command, capture_output=True, check=True).stdout


def bench_command(path: Path, count: int) -> Row:
    actual = measure(run_command, [(sys.executable, "-m", "fisherkit", "evaluate", path, "--json")])
    kaldi = measure(run_command, [("compute-eer", path)])
    if abs(100 * json.loads(actual.result)[0]["eer"] - float(kaldi.result)) > 0.01:
        raise AssertionError("compute-eer disagrees")
    job = f"the whole command on {count:,} `score label` lines"
    return Row(job, actual.seconds, {"compute-eer": kaldi.seconds}, 2)


def bench_files() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        directory = Path(name)
        for count in (550_000, 3_000_000):
            write_trials(directory, count)
            yield from bench_join(directory, count)
        if has_kaldi():
            yield bench_command(directory / "labeled", count)


def bench_large_files() -> Iterator[Row]:
    """Writes 5 GB of files, and the baselines need several times that in memory."""
    count = 30_000_000
    with TemporaryDirectory() as name:
        write_trials(Path(name), count)
        yield from bench_join(Path(name), count)
