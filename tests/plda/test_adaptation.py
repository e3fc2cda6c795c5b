import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk
from kaldi_programs import format_text_archive, format_text_array, run_kaldi
from plda_reference import compute_covariances, make_speakers


@pytest.fixture
def plda(rng):
    return fk.compute_plda(*make_speakers(rng, [5] * 100, 12))


@pytest.fixture
def X(rng):
    """Samples whose variance exceeds the model's in some directions only."""
    return (rng.normal(size=(300, 12)) * np.geomspace(0.3, 8, 12) + 4).astype(np.float32)


@pytest.mark.usefixtures("kaldi")
@pytest.mark.parametrize("scales", [{}, {"within": 0.75, "between": 0.25}, {"within": 0}])
@pytest.mark.parametrize("row_count", [1, 5, 300])
def test_model_matches_kaldi(plda, X, tmp_path, scales, row_count):
    (tmp_path / "plda").write_text(f"<Plda> {''.join(map(format_text_array, plda[:3]))}</Plda> ")
    flags = [f"--{name}-covar-scale={scale}" for name, scale in scales.items()]
    arguments = [*flags, tmp_path / "plda", "ark:-", tmp_path / "adapted"]
    run_kaldi("ivector-adapt-plda", *arguments, stdin=format_text_archive(X[:row_count]))
    expected = fk.read_kaldi_plda(tmp_path / "adapted")
    options = {f"{name}_scale": scale for name, scale in scales.items()}
    actual = fk.adapt_plda(plda, X[:row_count], **options)
    assert_allclose(actual.mean, expected.mean, 1e-12)
    assert_allclose(actual.psi, expected.psi, 1e-6)  # Kaldi's scales are float32
    assert_allclose(compute_covariances(actual), compute_covariances(expected), atol=1e-5)


@pytest.mark.parametrize("dims", [12, 7])
def test_model_matches_formula(plda, X, dims):
    plda = plda._replace(transform=plda.transform[:dims], psi=plda.psi[:dims])
    basis = plda.transform / np.sqrt(1 + plda.psi)[:, None]
    projections = (X - plda.mean) @ basis.T
    values, vectors = np.linalg.eigh(projections.T @ projections / len(X))
    assert values[0] < 1 < values[-1]
    excess = vectors * np.maximum(values - 1, 0) @ vectors.T
    within = np.diag(1 / (1 + plda.psi)) + 0.3 * excess
    between = np.diag(plda.psi / (1 + plda.psi)) + 0.7 * excess

    actual = fk.adapt_plda(plda, X)
    change_of_basis = actual.transform @ np.linalg.pinv(basis)
    assert_allclose(change_of_basis @ basis, actual.transform, atol=1e-12)
    assert_allclose(change_of_basis @ within @ change_of_basis.T, np.eye(dims), atol=1e-12)
    assert_allclose(change_of_basis @ between @ change_of_basis.T, np.diag(actual.psi), atol=1e-11)
    assert_allclose(actual.mean, X.mean(0, np.float64))
    assert (np.diff(actual.psi) <= 0).all()


def test_large_offset_does_not_cancel(plda, X):
    shifted = fk.adapt_plda(plda._replace(mean=plda.mean + 1e9), X.astype(np.float64) + 1e9)
    assert_allclose(shifted.psi, fk.adapt_plda(plda, X).psi, rtol=1e-5)


@pytest.mark.parametrize("normalize_length", [False, True])
def test_settings_and_feature_names_are_kept(rng, normalize_length):
    X, y = make_speakers(rng, [5] * 20, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    plda = fk.compute_plda(frame, y)._replace(normalize_length=normalize_length)
    adapted = fk.adapt_plda(plda, 2 * frame)
    assert adapted.normalize_length is normalize_length
    assert_array_equal(adapted.psi, fk.adapt_plda(plda, da.from_array(2 * X, 30)).psi)
    with pytest.raises(ValueError, match="different orders"):
        fk.adapt_plda(adapted, frame[list("cba")])


def test_outlier_is_accepted_up_to_the_limit():
    plda = fk.Plda(np.zeros(2), np.eye(2), np.array([3.0, 1.0]))
    assert_allclose(fk.adapt_plda(plda, [[1.9e6, 0]]).psi, [7 / 3, 1], rtol=1e-4)
    with pytest.raises(ValueError, match="times the variance of plda"):
        fk.adapt_plda(plda, [[2.1e6, 0]])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"plda": (1, 2, 3)}, TypeError, "plda must be a Plda, not tuple"),
        ({"X": [[1, 2, 3]]}, ValueError, "X has 3 columns, but the Plda has 2"),
        ({"X": np.empty((0, 2))}, ValueError, "X has no rows"),
        ({"X": [[1, 2], [3, np.nan]]}, ValueError, "X has NaN at row 1, column 1"),
        ({"X": [[1e200, 0]]}, ValueError, "too large"),
        ({"within_scale": -0.1}, ValueError, "within_scale must be finite and at least 0"),
        ({"between_scale": np.inf}, ValueError, "between_scale must be finite"),
        ({"between_scale": "1"}, TypeError, "between_scale must be a number"),
    ],
)
def test_invalid_argument_is_rejected(arguments, error, message):
    defaults = {"plda": fk.Plda(np.zeros(2), np.eye(2), np.ones(2)), "X": [[1, 2], [3, 4]]}
    with pytest.raises(error, match=message):
        fk.adapt_plda(**defaults | arguments)
