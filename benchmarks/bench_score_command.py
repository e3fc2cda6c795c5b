"""`fisherkit score` as a whole process, from archives in the page cache to a score file."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import kaldi
from data import Array, make_spectral_embeddings
from harness import Row, measure

FEATURE_COUNT, LDA_DIMS, TOP = 256, 200, 300
TRAINING_ROW_COUNT = 10_000
MAX_MEMORY_RATIO = 3  # times the embeddings' size, plus the trials' size
PREPROCESS = (
    "ivector-subtract-global-mean mean.vec ark:{} ark:- | transform-vec lda.mat ark:- ark:- | "
    "ivector-normalize-length ark:- ark:{}"
)
# A child's ru_maxrss starts at its parent's, so the process reports its own peak.
PRINT_PEAK_MEMORY = (
    "from fisherkit._cli import main; assert main() == 0; print(open('/proc/self/status').read())"
)


def write_inputs(directory: Path, row_count: int, trial_count: int, cohort_size: int) -> None:
    """Write embeddings and trials with VoxCeleb's IDs, and train a back end with Kaldi."""
    rng = np.random.default_rng(0)
    total_count = row_count + cohort_size + TRAINING_ROW_COUNT
    X, y = make_spectral_embeddings(total_count, FEATURE_COUNT, classes=1200)
    ids = np.array([f"id1{c:04}/{rng.integers(16**11):011x}/00001.wav" for c in y])
    splits = np.split(np.arange(total_count), [row_count, row_count + cohort_size])
    for name, rows in zip(["test", "cohort", "train"], splits, strict=True):
        kaldi.write_vectors(directory / f"{name}.ark", ids[rows], X[rows])
    # As in VoxCeleb1-E, each recording enrolls in about four consecutive trials.
    enroll = np.arange(trial_count) * row_count // trial_count
    test = rng.integers(0, row_count, trial_count)
    pairs = np.strings.add(np.strings.add(ids[enroll], " "), ids[test])
    labels = np.where(y[enroll] == y[test], " target", " nontarget")
    (directory / "trials").write_text("\n".join(np.strings.add(pairs, labels).tolist()) + "\n")
    parts = {"all": pairs, **dict(enumerate(np.array_split(pairs, kaldi.CORES)))}
    for suffix, part in parts.items():
        (directory / f"pairs.{suffix}").write_text("\n".join(part.tolist()) + "\n")
    train_ids, train_labels = ids[splits[2]], y[splits[2]]
    np.savetxt(directory / "utt2spk", np.c_[train_ids, train_labels], "%s")
    lines = [" ".join([str(c), *train_ids[train_labels == c]]) for c in np.unique(train_labels)]
    (directory / "spk2utt").write_text("\n".join(lines) + "\n")
    for command in [
        "ivector-mean ark:train.ark mean.vec",
        f"ivector-compute-lda --dim={LDA_DIMS} "
        "'ark:ivector-subtract-global-mean ark:train.ark ark:- |' ark:utt2spk lda.mat",
        "ivector-compute-plda --num-em-iters=2 ark:spk2utt "
        f"'ark:{PREPROCESS.format('train.ark', '-')} |' plda",
    ]:
        kaldi.run(directory, [command])


def run_kaldi_chain(directory: Path, suffixes: list[str]) -> list[str]:
    """Preprocess once, where the recipe does so for each side, and run a job per suffix."""
    kaldi.run(directory, [f"sh -c '{PREPROCESS.format('test.ark', 'normalized.ark')}'"])
    command = "ivector-plda-scoring plda ark:normalized.ark ark:normalized.ark pairs.{0} scores.{0}"
    kaldi.run(directory, [command.format(suffix) for suffix in suffixes])
    return [f"scores.{suffix}" for suffix in suffixes]


def run_python(directory: Path, *arguments: str, **environment: str) -> str:
    return subprocess.run(
        [sys.executable, *arguments],
        cwd=directory,
        env=os.environ | environment,
        capture_output=True,
        check=True,
        text=True,
    ).stdout


def run_numpy_script(directory: Path) -> list[str]:
    script = str(Path(__file__).resolve().with_name("numpy_as_norm.py"))
    arguments = ["trials", "test.ark", "cohort.ark", str(TOP), "scores.numpy"]
    run_python(directory, script, *arguments, OPENBLAS_NUM_THREADS="1")  # it has its own threads
    return ["scores.numpy"]


def read_score_column(directory: Path, names: list[str]) -> Array:
    return np.concatenate([np.loadtxt(directory / name, usecols=2) for name in names])


def compare_commands(
    directory: Path,
    job: str,
    flags: str,
    baselines: dict[str, Callable[[Path], list[str]]],
    target: float,
) -> Row:
    arguments = f"score trials --embeddings test.ark --output scores {flags}".split()
    seconds = measure(run_python, [(directory, "-m", "fisherkit", *arguments)]).seconds
    actual = read_score_column(directory, ["scores"])
    status = run_python(directory, "-c", PRINT_PEAK_MEMORY, *arguments)
    memory = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    row = Row(job, seconds, {}, target, memory=memory)
    for name, baseline in baselines.items():
        output_names, row.baselines[name] = measure(baseline, [(directory,)])
        if not np.allclose(actual, read_score_column(directory, output_names), 1e-5, 1e-3):
            raise AssertionError(f"{job}: {name} disagrees")
    return row


def bench_score_command(
    row_count: int = 150_000, trial_count: int = 580_000, cohort_size: int = 6000
) -> Iterator[Row]:
    kaldi.require_programs()
    job = f"`fisherkit score`, {row_count:,} x {FEATURE_COUNT} embeddings, {trial_count:,} trials"
    with TemporaryDirectory() as name:
        directory = Path(name)
        write_inputs(directory, row_count, trial_count, cohort_size)
        job_suffixes = {
            "Kaldi": ["all"],
            "Kaldi, a job per core": list(map(str, range(kaldi.CORES))),
        }
        row = compare_commands(
            directory,
            f"{job}, LDA to {LDA_DIMS} and PLDA",
            "--mean mean.vec --transform lda.mat --plda plda",
            {key: partial(run_kaldi_chain, suffixes=value) for key, value in job_suffixes.items()},
            target=5,
        )
        limit = MAX_MEMORY_RATIO * 4 * row_count * FEATURE_COUNT
        limit += (directory / "trials").stat().st_size
        missed = " **missed**" if (row.memory or 0) > limit else ""
        row.notes.append(f"memory of the whole process, of at most {limit / 1e6:.0f} MB{missed}")
        yield row
        row = compare_commands(
            directory,
            f"{job}, cosine and AS-norm on {cohort_size:,}",
            f"--cohort cohort.ark --top {TOP}",
            {"NumPy": run_numpy_script},
            target=2,
        )
        row.notes.append("memory of the whole process")
        yield row
