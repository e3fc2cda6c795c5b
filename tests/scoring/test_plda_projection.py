"""A Plda's blockwise projection of large inputs gives the same results as a precomputed one."""

import numpy as np
import pytest

import fisherkit as fk
from embedding_cases import make_embeddings


@pytest.fixture
def enable_projection_on_load(monkeypatch):
    return lambda: monkeypatch.setattr("fisherkit._scoring.plda._MAX_PRECOMPUTED_BYTES", 0)


def make_plda(rng, dimension_count, normalize_length):
    transform = rng.normal(size=(dimension_count, 20))
    return fk.Plda(
        rng.normal(size=20), transform, rng.uniform(0.1, 3, dimension_count), normalize_length
    )


@pytest.mark.parametrize("probe_count", [3, 450, 900])
@pytest.mark.parametrize(
    ("dimension_count", "normalize_length", "dtype", "order", "use_as_norm"),
    [
        (20, False, np.float64, "C", False),
        (13, True, np.float32, "C", False),
        (1, False, np.float16, "F", False),
        (13, True, np.float32, "C", True),
    ],
)
def test_results_are_bit_identical(
    rng,
    enable_projection_on_load,
    probe_count,
    dimension_count,
    normalize_length,
    dtype,
    order,
    use_as_norm,
):
    X, labels = make_embeddings(rng, 700 + probe_count, 20, 300)
    X = X.astype(dtype, order=order)
    labels[700] = labels[0]
    gallery, probes = X[:700], X[700:]
    plda, cohort = make_plda(rng, dimension_count, normalize_length), rng.normal(size=(200, 20))

    def compute_results():
        scorer = fk.AsNorm(cohort, 20, scorer=plda) if use_as_norm else plda
        identification = fk.Identification(
            gallery, labels[:700], probes, labels[700:], scorer=scorer
        ).__getstate__()
        return [
            *fk.search(gallery, probes, 5, scorer=scorer),
            identification["scores"],
            identification["ranks"],
            fk.Pairs(X, labels, scorer=scorer).roc_curve(),
            scorer.scores(gallery, probes),
        ]

    expected = compute_results()
    enable_projection_on_load()
    for actual_array, expected_array in zip(compute_results(), expected, strict=True):
        np.testing.assert_array_equal(actual_array, expected_array)


@pytest.mark.parametrize("use_as_norm", [False, True])
@pytest.mark.parametrize(
    ("value", "normalize_length", "message"),
    [
        (np.nan, False, "gallery has NaN at row 301, column 0"),
        (1e200, False, "row 301 of gallery overflows float64"),
        (None, True, "row 301 of gallery equals the mean of the Plda"),
    ],
)
def test_error_names_first_invalid_row(
    rng, enable_projection_on_load, use_as_norm, value, normalize_length, message
):
    plda = make_plda(rng, 13, normalize_length)
    scorer = fk.AsNorm(rng.normal(size=(50, 20)), scorer=plda) if use_as_norm else plda
    gallery = rng.normal(size=(640, 20))
    gallery[[301, 500]] = plda.mean if value is None else value
    enable_projection_on_load()
    with pytest.raises(ValueError, match=message):
        fk.search(gallery, gallery[:3], scorer=scorer)
