"""Tests `fisherkit score` against Kaldi's programs and against brute force."""

import gzip
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk
from fisherkit._cli import main
from fisherkit._io.trial_list import TrialList
from kaldi_programs import format_text_array, run_kaldi

IDS = ["ann", "bob", "cat", "dan"]
ROWS = np.array([[1, 2, 3], [3, -1, 0.5], [0, 4, 1], [2, 2, -5]])
PAIRS = [(0, 1), (2, 0), (3, 3), (1, 2)]
IS_TARGET = [False, True, True, False]


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("x.npz", ids=IDS, embeddings=ROWS)
    write_trials("{e} {t} {l}")


@pytest.fixture
def run_score(capsys):
    def run_score(line):
        try:
            status = main(["score", *shlex.split(line)])
        except SystemExit as error:
            status = error.code
        return status, *capsys.readouterr()

    return run_score


@pytest.fixture
def compute_scores(run_score):
    def compute_scores(line):
        status, output, errors = run_score(line)
        assert status == 0, errors
        return np.array([float(line.split()[2]) for line in output.splitlines()])

    return compute_scores


def write_trials(layout, ids=IDS):
    """Repeat the last line of `layout` for each trial, after its other lines."""
    *lines, row = layout.split("\n")
    for n, ((i, j), y) in enumerate(zip(PAIRS, IS_TARGET, strict=True)):
        lines.append(row.format(e=ids[i], t=ids[j], y=int(y), l="non" * (not y) + "target", n=n))
    Path("trials").write_text("\n".join(lines) + "\n", "utf-8")


def format_expected_output(has_labels, ids=IDS):
    scores = fk.cosine_scores(ROWS, ROWS, *np.transpose(PAIRS)).tolist()
    labels = [(" target" if y else " nontarget") * has_labels for y in IS_TARGET]
    rows = zip(PAIRS, scores, labels, strict=True)
    return [(ids[i], ids[j], score, *label.split()) for (i, j), score, label in rows]


def parse_output(text):
    rows = map(str.split, text.splitlines())
    return [(enroll, test, float(score), *label) for enroll, test, score, *label in rows]


def write_speakers(rng, name, speaker_count, mixing):
    """Write an archive and its script file with Kaldi, and utt2spk and spk2utt."""
    y = np.arange(speaker_count).repeat(rng.integers(1, 9, speaker_count))
    X = (rng.normal(size=(speaker_count, 12))[y] + rng.normal(size=(len(y), 12))) @ mixing + 3
    speakers = np.array([f"{name}{speaker:03}" for speaker in y])
    ids = np.array([f"{speaker}-{index:04}" for index, speaker in enumerate(speakers)])
    text = "".join(f"{key} {format_text_array(row)}" for key, row in zip(ids, X, strict=True))
    run_kaldi("copy-vector", "ark:-", f"ark,scp:{name}.ark,{name}.scp", stdin=text)
    np.savetxt(f"{name}.utt2spk", np.c_[ids, speakers], "%s")
    lines = [" ".join([key, *ids[speakers == key]]) + "\n" for key in np.unique(speakers)]
    Path(f"{name}.spk2utt").write_text("".join(lines))
    return X, speakers, ids


@pytest.mark.usefixtures("kaldi")
@pytest.mark.parametrize("uses_enrollment_map", [True, False])
def test_sre16_chain_matches_kaldi(rng, compute_scores, uses_enrollment_map):
    mixing = rng.normal(size=(12, 12)) + 4 * np.eye(12)
    write_speakers(rng, "train", 80, mixing)
    _, models, enroll_ids = write_speakers(rng, "enroll", 15, mixing)
    test_ids = write_speakers(rng, "test", 15, mixing)[2]
    enroll_ids = np.unique(models if uses_enrollment_map else enroll_ids)[2:]  # two are unused
    np.savetxt("trials", np.c_[rng.choice(enroll_ids, 300), rng.choice(test_ids[3:], 300)], "%s")

    def preprocess(source):
        return (
            f"ark:ivector-subtract-global-mean mean.vec {source} ark:- | "
            "transform-vec lda.mat ark:- ark:- | ivector-normalize-length ark:- ark:- |"
        )

    run_kaldi("ivector-mean", "scp:train.scp", "mean.vec")
    centered = "ark:ivector-subtract-global-mean scp:train.scp ark:- |"
    run_kaldi("ivector-compute-lda", "--dim=8", centered, "ark:train.utt2spk", "lda.mat")
    run_kaldi("ivector-compute-plda", "ark:train.spk2utt", preprocess("scp:train.scp"), "plda")
    flags = "trials --embeddings enroll.scp --embeddings test.ark --transform lda.mat --plda plda"
    sides = [preprocess("scp:enroll.scp"), preprocess("scp:test.scp")]
    options = []
    if uses_enrollment_map:
        run_kaldi("ivector-mean", "ark:enroll.spk2utt", "scp:enroll.scp", "ark:means", "ark:counts")
        sides[0], options = preprocess("ark:means"), ["--num-utts=ark:counts"]
        flags += " --enroll-map enroll.spk2utt"
    run_kaldi("ivector-plda-scoring", *options, "plda", *sides, "trials", "expected")
    expected = np.loadtxt("expected", usecols=2)
    for mean in ("mean.vec", "train.scp"):
        assert_allclose(compute_scores(f"{flags} --mean {mean}"), expected, rtol=2e-6, atol=2e-5)


@pytest.mark.usefixtures("kaldi")
def test_estimator_has_directions_of_kaldi_lda(rng):
    X, speakers, _ = write_speakers(rng, "train", 30, rng.normal(size=(12, 12)) + 4 * np.eye(12))
    run_kaldi("ivector-compute-lda", "--dim=6", "ark:train.ark", "ark:train.utt2spk", "lda.mat")
    expected = fk.read_kaldi_transform("lda.mat").Z

    def compute_cosines(Z):
        return abs(np.diag(fk.cosine_scores(Z, expected)))

    estimator = fk.sklearn.LinearDiscriminantAnalysis(n_components=6).fit(X, speakers)
    assert_allclose(compute_cosines(estimator.scalings_[:, :6].T), 1, rtol=1e-9)
    # The classes have 1 to 8 samples, so equal class weights give other directions.
    assert compute_cosines(fk.compute_lda_transform(X, speakers, lda_dims=6).Z).min() < 0.95


@pytest.mark.parametrize("uses_plda", [True, False])
def test_all_steps_match_brute_force(rng, compute_scores, uses_plda):
    X, cohort, mean = rng.normal(size=(30, 6)), rng.normal(size=(40, 6)), rng.normal(size=6)
    lda = fk.LdaTransform(rng.normal(size=(4, 6)), rng.normal(size=4))
    plda = fk.Plda(rng.normal(size=4), rng.normal(size=(4, 4)), np.array([4.0, 3, 2, 1]), True)
    np.savez("x.npz", ids=np.arange(30), embeddings=X)
    np.savez("cohort.npz", ids=np.arange(40), embeddings=cohort)
    np.savez("lda.npz", **lda._asdict())
    np.savez("plda.npz", **plda._asdict())
    np.save("mean.npy", mean)
    models = {"z": [0, 1, 2], "unused": [9, 8], "3": [4], "a": [2, 5]}
    Path("map").write_text("".join(f"{k} {' '.join(map(str, v))}\n" for k, v in models.items()))
    trials = [("a", 20), ("z", 3), ("3", 29), ("a", 3), ("a", 20)]
    np.savetxt("trials", trials, "%s")

    def score_pairs(enroll, test, count):
        left, right = ((rows - mean) @ lda.Z.T - lda.M for rows in (enroll[None], test))
        left, right = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (left, right))
        if uses_plda:
            return plda.scores(2 * left, 2 * right, enroll_counts=count)[0]
        return right @ left[0]

    expected = []
    for model, test in trials:
        enroll, count = X[models[model]].mean(axis=0), len(models[model])
        raw = score_pairs(enroll, X[[test]], count)[0]
        top = np.sort([score_pairs(enroll, cohort, count), score_pairs(X[test], cohort, 1)])[:, -7:]
        expected.append(np.mean((raw - top.mean(axis=1)) / top.std(axis=1)))
    flags = "trials --embeddings x.npz --enroll-map map --mean mean.npy --transform lda.npz"
    flags += " --cohort cohort.npz --top 7" + " --plda plda.npz" * uses_plda
    assert_allclose(compute_scores(flags), expected, rtol=1e-9)


@pytest.mark.parametrize("ids", [IDS, ["0", "1", "20", "007"], ["a/1.wav", "1.5", "Zoë", "b-2"]])
@pytest.mark.parametrize(
    ("layout", "flags", "has_labels"),
    [
        ("{e} {t}", "", False),
        ("{e},{t}", "", False),
        ("{e}\t{t}", "", False),
        ("test,enroll\n{t},{e}", "", False),
        ("modelid\tsegmentid\tside\n{e}\t{t}\ta", "", False),
        ("utt1,utt2\n{e},{t}", "--id utt1 --id utt2", False),
        ("enroll test side\n{e} {t} s{n}", "", False),
        ("{t} {e}", "--id 2 --id 1", False),
        ("{e} {t} {l}", "", True),
        ("{y} {e} {t}", "", True),
        ("modelid segmentid side targettype gender\n{e} {t} a {l} f", "", True),
        (",probe_file,model_file,label\n{n},{t},{e},{y}", "", True),
        ("a b c d\n{t} x{y} {e} r", "--id c --id a --label b --positive x1", True),
    ],
)
def test_trial_layouts(run_score, ids, layout, flags, has_labels):
    np.savez("x.npz", ids=ids, embeddings=ROWS)
    write_trials(layout, ids)
    status, output, errors = run_score(f"trials --embeddings x.npz {flags}")
    assert status == 0, errors
    assert parse_output(output) == format_expected_output(has_labels, ids)
    assert "4 trials" in errors
    assert "\r" not in errors


@pytest.mark.parametrize("label", ["target", "nontarget"])
def test_trials_of_one_class(run_score, label):
    write_trials(f"{{e}} {{t}} {label}")
    assert [row[3] for row in parse_output(run_score("trials --embeddings x.npz")[1])] == [
        label
    ] * 4


def test_output_cannot_replace_archive_of_script_file(run_score):
    Path("v.vec").write_text("[ 1 2 3 ]")
    Path("v.scp").write_text("eve v.vec")
    for flag in ("--embeddings", "--mean", "--cohort"):
        status, _, errors = run_score(f"trials --embeddings x.npz {flag} v.scp --output v.vec")
        assert (status, Path("v.vec").read_text()) == (1, "[ 1 2 3 ]")
        assert "is also an input" in errors


def test_output_reads_back_exactly(rng, run_score):
    ids = ["two words", "#hash", '"quoted', "%", *(f"u{n}" for n in range(196))]
    X = rng.normal(size=(200, 3)) ** 31
    np.savez("x.npz", ids=ids, embeddings=X)
    i, j = np.divmod(np.arange(200 * 100), 100)  # more than one block of lines
    cells = np.array(['"' + key.replace('"', '""') + '"' for key in ids])
    np.savetxt("trials", np.c_[cells[i], cells[j], (i + j) % 2], "%s", ",")
    assert run_score("trials --embeddings x.npz --output scores.gz")[:2] == (0, "")
    assert gzip.decompress(Path("scores.gz").read_bytes()).count(b"\n") == len(i)
    actual = fk.read_scores("scores.gz")
    assert_array_equal(actual.y_score, fk.cosine_scores(X, X, i, j))
    assert_array_equal(actual.y_true, (i + j) % 2)
    assert_array_equal(actual["1"], np.array(ids)[i])


@pytest.mark.parametrize("key", ["ann ", "x\nann", "x\ry", "x" * 70_000], ids=range(4))
def test_unusable_id_is_rejected(run_score, key):
    np.savez("x.npz", ids=[key, *IDS], embeddings=np.eye(5))
    status, _, errors = run_score("trials --embeddings x.npz")
    assert status == 1
    assert f"no trial can name the ID {key[:5]!r}"[:-1] in errors


def test_pipe_into_evaluate():
    command = [sys.executable, "-m", "fisherkit"]
    text = Path("trials").read_bytes()
    for arguments in ("score - --embeddings x.npz", "evaluate - --json"):
        process = subprocess.run(command + arguments.split(), input=text, capture_output=True)
        assert process.returncode == 0, process.stderr
        text = process.stdout
    expected = fk.report(IS_TARGET, fk.cosine_scores(ROWS, ROWS, *np.transpose(PAIRS)))
    assert json.loads(text) == expected.rows


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_failure_leaves_no_partial_output(run_score, monkeypatch, error):
    def format_scores(self, scores):
        yield b"partial"
        raise error

    monkeypatch.setattr(TrialList, "format_scores", format_scores)
    Path("old").write_text("previous scores")
    for name in ("old", "new"):
        assert run_score(f"trials --embeddings x.npz --output {name}")[0] != 0
    assert sorted(os.listdir()) == ["old", "trials", "x.npz"]
    assert Path("old").read_text() == "previous scores"


@pytest.mark.posix
def test_output_preserves_links_modes_and_pipes(run_score):
    Path("scores").touch(0o600)
    Path("link").symlink_to("scores")
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        for name in ("link", "pipe"):
            assert run_score(f"trials --embeddings x.npz --output {name}")[0] == 0
        assert parse_output(pipe.read()) == format_expected_output(True)
    assert parse_output(Path("scores").read_text()) == format_expected_output(True)
    assert Path("link").is_symlink()
    assert Path("scores").stat().st_mode & 0o777 == 0o600


def test_progress_on_terminal(run_score, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    _, output, errors = run_score("trials --embeddings x.npz")
    assert parse_output(output) == format_expected_output(True)
    assert "[4/5] scoring 4 trials by cosine" in errors
    assert errors.split("\r")[-2].isspace()  # the line is erased


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("ann bob\neve bob\nzed bob", "f", "f: 2 trials without an embedding in x.npz"),
        ("ann bob\neve bob\nann zed", "f", "f: 2 trials without an embedding in x.npz"),
        ("enroll test side\nann bob a\ncat bob b", "f", "1 trial whose test ID also occurs"),
        ("ann bob -\ncat dan -\nann cat -", "f", "no labels, give --id ENROLL_COLUMN"),
        ("[ 1 2 3 ]", "trials --transform f", "--transform f has one row"),
        ("ann bob", "f --output ./f", "--output ./f is also an input"),
        ("", "trials --cohort scp:f", "scp:f: give a plain path, without 'scp:'"),
        ("eve x.npz:99999", "trials --cohort f", "line 1: 'eve' at 'x.npz:99999'"),
        ("\0B<Plda> DV ", "trials --mean f", "not stored as a Kaldi vector"),
        ("ann eve\nann bob", "f", "--enroll-map); the first is line 1: 'eve'"),
        ("ann\nbob", "f", "requires an enrollment ID and a test ID"),
        ("ann bob yes\nann cat maybe", "f", "column"),
        ("a1 b1 c1 1\na2 b2 c2 0", "f", "give --id ENROLL_COLUMN --id TEST_COLUMN"),
        ("ann bob a\ncat dan b", "f --id 1 --id 2", "may be a header or a trial"),
        ("", "trials --label 3 --positive tgt", "no positive trial"),
        ("ann ann\nann bob", "trials --enroll-map f", "1 model with a duplicated ID"),
        ("ann ann\nbob", "trials --enroll-map f", "without utterances; the first is line 2"),
        ("ann bob bob", "trials --enroll-map f", "1 utterance repeated within a model"),
        ("ann eve zed", "trials --enroll-map f", "2 utterances without an embedding"),
        ("ann ann bob", "trials --enroll-map f", "3 trials without a model in f"),
        ("bob [ 1 2 3 ]", "trials --embeddings f", "f: 1 embedding with an ID that an earlier"),
        ("eve [ 1 2 ]", "trials --embeddings f", "f has dimension 2, but x.npz has dimension 3"),
        ("eve [ 1 2 ]", "trials --cohort f", "f has dimension 2"),
        ("[ 1 2 ]", "trials --mean f", "f has dimension 2"),
        ("[ 0 4 1 ]", "trials --mean f", "which cannot be scored; the first is 'cat'"),
        ("[ 1 2\n 3 4 ]", "trials --transform f", "'f' has 2 columns"),
        ("<Plda> [ 0 ] [ 1 ] [ 1 ] </Plda>", "trials --plda f", "f has dimension 1"),
        ("", "trials --plda x.npz", "expected the keys 'mean', 'transform', 'psi'"),
        ("", "trials --transform x.npz", "expected the keys 'Z', 'M'"),
        ("", "trials --mean missing", "missing: No such file"),
        ("", "trials --output missing/scores", "existing directory"),
        ("", "trials --top 5", "--top requires --cohort"),
        ("", "trials --top 1 --cohort f", "--top must be at least 2"),
        ("", "trials --mean f --mean g", "--mean: takes one value"),
        ("", "trials --plda ''", "--plda: the path is empty"),
        ("", "trials --id 1", "--id must be given twice"),
        ("", "- --mean -", "only one file can come from standard input"),
    ],
)
def test_error_is_one_line(run_score, content, flags, message):
    Path("f").write_text(content)
    status, output, errors = run_score(f"--embeddings x.npz {flags}")
    assert status in (1, 2)
    assert (output, errors.count("\n")) == ("", 1)
    assert message in errors
