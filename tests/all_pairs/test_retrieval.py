"""`evaluate_retrieval` against a full sort of the trial scores."""

import pickle
import signal
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import average_precision_score

import fisherkit as fk
from embedding_cases import (
    EMBEDDING_CASES,
    MODEL_NAMES,
    TRIAL_SCORERS,
    make_embeddings,
    make_scorer,
    score_all_trials,
)
from fisherkit import _core
from memory_measurement import PRELUDE
from reference import run_python


def compute_positive_ranks(scores, is_positive):
    """Sort best first, with negatives before positives among ties."""
    return 1 + np.flatnonzero(is_positive[np.lexsort([is_positive, -scores])])


def check_against_sort(retrieval, scores, is_same_label, is_ignored):
    """The arguments are matrices with one row per probe. A higher score is better."""
    metrics = np.full((len(scores), 4), np.nan)
    for probe, is_trial in enumerate(~is_ignored):
        ranks = compute_positive_ranks(scores[probe, is_trial], is_same_label[probe, is_trial])
        if len(ranks):
            precisions, is_top = np.arange(1, len(ranks) + 1) / ranks, ranks <= len(ranks)
            metrics[probe] = (
                precisions.mean(),
                (precisions * is_top).mean(),
                is_top.mean(),
                ranks[0],
            )
    assert_allclose(retrieval.average_precisions, metrics[:, 0], rtol=1e-12)
    evaluated = metrics[~np.isnan(metrics[:, 0])]
    assert retrieval.counts == (len(evaluated), len(metrics) - len(evaluated))
    means = retrieval.mean_average_precision, retrieval.map_at_r, retrieval.r_precision
    assert_allclose(means, evaluated[:, :3].mean(0), rtol=1e-12)
    k = np.unique(evaluated[:, 3]).astype(int)
    assert_array_equal(retrieval.rank_rate(k), (evaluated[:, 3] <= k[:, None]).mean(1))


def check_both_forms(X, labels, probe_count, scorer, score, sources=None, distances=False):
    scores = score_all_trials(score, X, X)
    if distances or scorer == "euclidean":
        scores = -scores
    is_same_label = labels[:, None] == labels
    is_ignored = np.eye(len(X), dtype=bool)
    if sources is not None:
        is_ignored = is_same_label & (sources[:, None] == sources)
    retrieval = fk.evaluate_retrieval(X, labels, gallery_source_ids=sources, scorer=scorer)
    check_against_sort(retrieval, scores, is_same_label, is_ignored)

    probes, gallery = slice(probe_count), slice(probe_count, None)
    options = {"scorer": scorer}
    if sources is not None:
        options |= {"gallery_source_ids": sources[gallery], "probe_source_ids": sources[probes]}
    retrieval = fk.evaluate_retrieval(
        X[gallery], labels[gallery], X[probes], labels[probes], **options
    )
    check_against_sort(
        retrieval, *(m[probes, gallery] for m in (scores, is_same_label, is_ignored))
    )


@pytest.mark.parametrize("scorer", TRIAL_SCORERS)
@pytest.mark.parametrize("case", EMBEDDING_CASES)
def test_difficult_embeddings(rng, case, scorer):
    X, labels = make_embeddings(rng, 320, 35, 6)
    check_both_forms(EMBEDDING_CASES[case](rng, X), labels, 40, scorer, TRIAL_SCORERS[scorer])


@pytest.mark.parametrize(
    ("precision", "reduction_level"),
    [("int8", 0), ("int8", 3), ("float32", 0), ("float32", 1), ("exact", 0)],
)
@pytest.mark.parametrize("case", ["float32", "binary codes", "outlier rows"])
def test_each_scan_precision(rng, case, precision, reduction_level):
    if precision == "int8" and _core.instruction_sets() == ["baseline"]:
        pytest.skip("the baseline instruction set has no int8 kernel")
    X, labels = make_embeddings(rng, 300, 35, 4)
    _core.use_scan_precision(precision, reduction_level)
    try:
        check_both_forms(
            EMBEDDING_CASES[case](rng, X), labels, 40, "euclidean", fk.euclidean_distances
        )
    finally:
        _core.use_scan_precision(None)


@pytest.mark.parametrize("precision", ["int8", "float32", "exact"])
@pytest.mark.parametrize("case", ["float32", "binary codes"])
def test_large_overlapping_classes(rng, case, precision):
    """Whole tiles are negatives, many of which are between a probe's lowest positives."""
    if precision == "int8" and _core.instruction_sets() == ["baseline"]:
        pytest.skip("the baseline instruction set has no int8 kernel")
    labels = rng.integers(0, 8, 800)
    X = rng.normal(size=(800, 35)) + 0.6 * rng.normal(size=(8, 35))[labels]
    _core.use_scan_precision(precision, 0)
    try:
        check_both_forms(EMBEDDING_CASES[case](rng, X), labels, 100, "cosine", fk.cosine_scores)
    finally:
        _core.use_scan_precision(None)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_scoring_models(rng, name):
    X, labels = make_embeddings(rng, 350, 12, 30)
    check_both_forms(X, labels, 60, *make_scorer(name, rng, X), distances="euclidean" in name)


@pytest.mark.parametrize("source_count", [None, 2, 50])
@pytest.mark.parametrize("class_count", [2, 3, 400])
def test_class_sizes_and_source_ids(rng, class_count, source_count, threads):
    """Of 400 classes, many have one row or only one source."""
    X, labels = make_embeddings(rng, 800, 16, class_count)
    sources = None if source_count is None else rng.integers(0, source_count, len(X))
    check_both_forms(X, labels, 200, "cosine", fk.cosine_scores, sources)


@pytest.mark.parametrize("probe_count", [None, 2400])
def test_several_groups_of_probes(rng, probe_count, threads):
    """The positives take more than the memory budget, and a class spans two groups."""
    X, labels = make_embeddings(rng, 3000, 8, 2)
    X = np.round(20 * X)
    scores = -fk.euclidean_distances(X[:probe_count:15], X)
    is_same_label = labels[:probe_count:15, None] == labels
    probes = () if probe_count is None else (X[:probe_count], labels[:probe_count])
    actual = fk.evaluate_retrieval(X, labels, *probes, scorer="euclidean").average_precisions
    for index, (row, is_positive) in enumerate(zip(scores, is_same_label, strict=True)):
        is_trial = np.arange(len(X)) != (-1 if probes else 15 * index)
        ranks = compute_positive_ranks(row[is_trial], is_positive[is_trial])
        assert actual[15 * index] == pytest.approx(np.mean(np.arange(1, len(ranks) + 1) / ranks))


def test_matches_scikit_learn_without_ties(rng):
    X, labels = make_embeddings(rng, 120, 8, 5)
    scores = fk.cosine_scores(X[:20], X[20:])
    expected = [average_precision_score(labels[20:] == labels[i], scores[i]) for i in range(20)]
    retrieval = fk.evaluate_retrieval(X[20:], labels[20:], X[:20], labels[:20])
    assert_allclose(retrieval.average_precisions, expected)


def test_source_ids_are_matched_by_value():
    """Each set lists the cameras in a different order. A negative from one's camera is kept."""
    gallery = pd.DataFrame({"x": [1, 2, 3], "id": list("aba"), "camera": ["c1", "c1", "c2"]})
    probes = pd.DataFrame({"x": [0, 0, 0], "id": list("aab"), "camera": ["c2", "c1", "c1"]})
    retrieval = fk.evaluate_retrieval(
        gallery[["x"]],
        gallery["id"],
        probes[["x"]],
        probes["id"],
        gallery_source_ids=gallery["camera"].astype("category"),
        probe_source_ids=probes["camera"],
        scorer="euclidean",
    )
    assert_array_equal(retrieval.average_precisions, [1, 0.5, np.nan])
    assert repr(retrieval) == "<Retrieval of 2 probes (1 skipped): mAP 0.7500, rank 1 0.5000>"


def test_result_is_immutable_and_picklable(rng):
    retrieval = fk.evaluate_retrieval(*make_embeddings(rng, 50, 4, 20))
    restored = pickle.loads(pickle.dumps(retrieval))
    np.testing.assert_equal(restored.__getstate__(), retrieval.__getstate__())
    with pytest.raises(ValueError, match="read-only"):
        restored.average_precisions[0] = 1
    with pytest.raises(TypeError, match="call evaluate_retrieval"):
        fk.Retrieval(np.eye(2), [0, 0])


GALLERY, LABELS = np.eye(4) + 1, [0, 0, 1, 1]
PROBES = {"probes": GALLERY[:2] + 1, "probe_labels": [0, 1]}
SOURCES = {"gallery_source_ids": [0, 1, 0, 1]}


@pytest.mark.parametrize(
    ("arguments", "error_type", "message"),
    [
        ({"gallery_labels": range(4)}, ValueError, "all 4 values of gallery_labels are distinct"),
        (PROBES | {"probe_labels": [2, 3]}, ValueError, "no label of probe_labels"),
        ({"gallery_source_ids": LABELS}, ValueError, "also has its source ID"),
        ({"probes": GALLERY}, TypeError, "probe_labels is None"),
        ({"probe_labels": LABELS}, TypeError, "probes is None"),
        (PROBES | SOURCES, TypeError, "probe_source_ids is None"),
        (PROBES | {"probe_source_ids": [0, 1]}, TypeError, "gallery_source_ids is None"),
        (SOURCES | {"probe_source_ids": [0]}, TypeError, "is given, but probes is None"),
        ({"gallery_source_ids": [0, 1]}, ValueError, "gallery_source_ids has 2"),
        ({"gallery_source_ids": [0, 1, None, 1]}, ValueError, "gallery_source_ids has a missing"),
        (PROBES | SOURCES | {"probe_source_ids": ["0", "1"]}, TypeError, "mixes numbers and str"),
        (
            {"gallery": pd.DataFrame(GALLERY), "gallery_source_ids": pd.Series(LABELS)[::-1]},
            ValueError,
            "gallery_source_ids.* index",
        ),
        # Rows are validated even if they are skipped.
        ({"probes": [[1] * 4, [0] * 4], "probe_labels": [0, 9]}, ValueError, "row 1 of probes"),
        (
            {"gallery": GALLERY * [[1], [1], [np.nan], [1]], "gallery_labels": [0, 0, 1, 2]},
            ValueError,
            "gallery has NaN at row 2",
        ),
    ],
)
def test_invalid_arguments(arguments, error_type, message):
    with pytest.raises(error_type, match=message):
        fk.evaluate_retrieval(**{"gallery": GALLERY, "gallery_labels": LABELS} | arguments)


@pytest.mark.uninstrumented
def test_progress_spans_all_groups_and_can_be_interrupted(rng, monkeypatch):
    fractions = []

    def update_progress(fraction):
        fractions.append(fraction)
        if fraction > 0.04:  # a group has less than 1% of the probes
            signal.raise_signal(signal.SIGINT)

    @contextmanager
    def open_progress_bar(_title):
        yield update_progress

    monkeypatch.setattr("fisherkit._scoring.scorer.open_progress_bar", open_progress_bar)
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            fk.evaluate_retrieval(*make_embeddings(rng, 30_000, 8, 8, signal=3), progress=True)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert fractions == sorted(fractions)
    assert fractions[-1] < 0.5


@pytest.mark.linux
@pytest.mark.uninstrumented
def test_peak_memory():
    """The score matrix would take 512 MB, and its positives 51 MB."""
    code = """
from threadpoolctl import threadpool_limits
X, y = rng.standard_normal((8000, 10), np.float32), np.arange(8000) % 10
X += 5 * np.eye(10, dtype=np.float32)[y]
with threadpool_limits(2):
    print(measure_peak_megabytes(lambda: fk.evaluate_retrieval(X, y)))
"""
    assert float(run_python(PRELUDE + code)) < 24


def test_source_ids_allow_one_set_on_both_sides(rng):
    X, labels, sources = rng.normal(size=(60, 4)), np.arange(60) % 5, rng.integers(0, 3, 60)
    expected = fk.evaluate_retrieval(X, labels, gallery_source_ids=sources)
    actual = fk.evaluate_retrieval(
        X, labels, X, labels, gallery_source_ids=sources, probe_source_ids=sources
    )
    np.testing.assert_array_equal(actual.average_precisions, expected.average_precisions)
    with pytest.raises(ValueError, match="matched with itself"):
        fk.evaluate_retrieval(
            X, labels, X, labels, gallery_source_ids=sources, probe_source_ids=sources + 1
        )


def test_gallery_of_one_class_is_rejected(rng):
    with pytest.raises(ValueError, match="every label of the gallery and the probes is 7"):
        fk.Identification(rng.normal(size=(2, 4)), [7] * 2, rng.normal(size=(3, 4)), [7] * 3)
    with pytest.raises(ValueError, match="every value of gallery_labels is 7"):
        fk.evaluate_retrieval(rng.normal(size=(6, 4)), [7] * 6)
