"""Compares PLDA with Kaldi's programs, and tests the reader of Kaldi's model files."""

import struct
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk
from kaldi_programs import format_text_archive, run_kaldi
from plda_reference import compute_log_likelihood, make_speakers

MODEL = fk.Plda(np.array([1, -2.5]), np.array([[1, 0.5], [0, 2.0]]), np.array([4, 0.25]), True)
TEXT = "<Plda>  [ 1 -2.5 ]\n [\n  1 0.5 \n  0 2 ]\n [ 4 2.5e-01 ]\n</Plda> "


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(command):
    run_kaldi(*command.split())


def write_rows(name, X):
    run_kaldi("copy-vector", "ark:-", f"ark:{name}", stdin=format_text_archive(X))


def train_kaldi_plda(X, y, iterations=10):
    write_rows("train.ark", X)
    lines = [" ".join(map(str, [label, *np.flatnonzero(y == label)])) for label in np.unique(y)]
    Path("spk2utt").write_text("\n".join(lines) + "\n")
    run_command(f"ivector-compute-plda --num-em-iters={iterations} ark:spk2utt ark:train.ark plda")
    return fk.read_kaldi_plda("plda")


def compute_kaldi_scores(enroll, test, options=""):
    write_rows("enroll.ark", enroll)
    write_rows("test.ark", test)
    np.savetxt("trials", list(np.ndindex(len(enroll), len(test))), "%d")
    run_command(f"ivector-plda-scoring {options} plda ark:enroll.ark ark:test.ark trials scores")
    return np.loadtxt("scores", usecols=2).reshape(len(enroll), len(test))


def make_float32_speakers(rng, sizes, psi=None):
    X, y = make_speakers(rng, sizes, 16, psi)
    return X.astype(np.float32), y


@pytest.mark.usefixtures("kaldi")
@pytest.mark.parametrize("normalize_length", [True, False])
@pytest.mark.parametrize("with_counts", [True, False])
def test_scores_match_kaldi(rng, normalize_length, with_counts):
    X, y = make_float32_speakers(rng, rng.integers(1, 12, 100))
    plda, options, counts = train_kaldi_plda(X, y), "", None
    enroll, labels, sizes = fk.class_means(X, y)
    if not normalize_length:
        plda, options = plda._replace(normalize_length=False), "--normalize-length=false"
    if with_counts:
        np.savetxt("counts", np.c_[labels, sizes], "%d")
        counts, options = sizes, f"{options} --num-utts=ark:counts"
    actual = plda.scores(enroll, X[:40], enroll_counts=counts)
    assert_allclose(actual, compute_kaldi_scores(enroll, X[:40], options), rtol=0, atol=1e-4)


@pytest.mark.usefixtures("kaldi")
@pytest.mark.parametrize("sizes", [[8] * 100, [30] * 6, [1] * 300 + [20] * 30, range(1, 60)])
@pytest.mark.parametrize("psi", [None, 0.05])
def test_likelihood_is_at_least_kaldis(rng, sizes, psi):
    X, y = make_float32_speakers(rng, sizes, psi)
    actual, expected = fk.compute_plda(X, y), train_kaldi_plda(X, y)
    assert compute_log_likelihood(actual, X, y) >= compute_log_likelihood(expected, X, y) - 1e-9


@pytest.mark.usefixtures("kaldi")
def test_converged_model_matches_kaldi(rng):
    X, y = make_float32_speakers(rng, rng.integers(1, 12, 200))
    expected = train_kaldi_plda(X, y, 100)
    actual = fk.compute_plda(X, y, iterations=100)._replace(normalize_length=True)
    assert_allclose(actual.mean, expected.mean)
    assert_allclose(actual.psi, expected.psi, 1e-6)
    assert_allclose(
        actual.scores(X[:40], X[40:80]), compute_kaldi_scores(X[:40], X[40:80]), 0, 1e-4
    )


@pytest.mark.usefixtures("kaldi")
def test_text_model_matches_binary(rng):
    binary = train_kaldi_plda(*make_float32_speakers(rng, [5] * 40))
    run_command("ivector-copy-plda --binary=false plda plda.txt")
    for actual, expected in zip(fk.read_kaldi_plda(Path("plda.txt")), binary, strict=True):
        assert_allclose(actual, expected, 1e-6)


def make_binary_model(precision="D"):
    data = b"\0B<Plda> "
    for array in MODEL[:3]:
        data += f"{precision}{'VM'[array.ndim - 1]} ".encode()
        data += b"".join(struct.pack("<bi", 4, size) for size in array.shape)
        data += array.astype(precision.lower()).tobytes()
    return data + b"</Plda> "


def read_model_bytes(data):
    Path("model").write_bytes(data)
    return fk.read_kaldi_plda("model")


@pytest.mark.parametrize(
    "data",
    [
        make_binary_model("D"),
        make_binary_model("F"),
        TEXT.encode(),
        f"\n{TEXT}\n".replace("\n", "\r\n").replace(" ", "\t").encode("utf-8-sig"),
    ],
    ids=["double", "float", "text", "text from Windows"],
)
def test_formats_are_read_and_truncation_is_rejected(data):
    for actual, expected in zip(read_model_bytes(data), MODEL, strict=True):
        assert_array_equal(actual, expected)
    for length in range(len(data.rstrip())):
        with pytest.raises(ValueError, match="'model' is not a Kaldi PLDA model"):
            read_model_bytes(data[:length])


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"\x93NUMPY\x01\x00", "does not begin with <Plda>"),
        (b"\0BFM \x04\0\0\0\0\x04\0\0\0\0", "does not begin with <Plda>"),
        (make_binary_model() * 2, "not followed by </Plda> alone"),
        (make_binary_model().replace(b"DM", b"DV"), "invalid header for transform"),
        (make_binary_model().replace(b"\x02\0\0\0", b"\xff\xff\xff\x7f"), "truncated in mean"),
        (
            make_binary_model().replace(b"\x02\0\0\0", b"\xff\xff\xff\xff"),
            "invalid header for mean",
        ),
        (TEXT.replace("0.5 ", "").encode(), "transform has 3 values"),
        (TEXT.replace("0.5", "0,5").encode(), "0,5"),
        (TEXT.replace("0.5", "nan").encode(), "transform has nan at row 0, column 1"),
        (TEXT.replace("4", "-4").encode(), "psi has a negative variance"),
        (b"<Plda> [ ] [ ] [ ] </Plda>", "at least one column"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_model_is_rejected(data, cause):
    with pytest.raises(ValueError, match=f"not a Kaldi PLDA model.*{cause}"):
        read_model_bytes(data)
