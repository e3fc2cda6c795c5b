import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk
from plda_reference import compute_covariances, compute_log_likelihood, make_speakers, run_em_step


@pytest.fixture
def samples(rng):
    return make_speakers(rng, rng.integers(1, 12, 80))


def fit_and_score(X, y, **options):
    return fk.compute_plda(X, y, **options).scores(X[:30], X[30:60])


@pytest.mark.parametrize("iterations", [0, 3])
def test_iteration_matches_reference_em_step(rng, iterations, threads):
    X, y = make_speakers(rng, rng.integers(1, 5, 700), 40)
    before, after = (fk.compute_plda(X, y, iterations=n) for n in (iterations, iterations + 1))
    assert_allclose(
        compute_covariances(after), run_em_step(X, y, *compute_covariances(before)), atol=1e-10
    )
    assert_allclose(after.mean, fk.class_means(X, y).means.mean(0))
    assert (np.diff(after.psi) <= 0).all()


def test_balanced_classes_match_closed_form(rng):
    X, y = make_speakers(rng, [5] * 300)
    means = fk.class_means(X, y).means
    within = (X - means[y]).T @ (X - means[y]) / (len(X) - 300)
    expected = within, np.cov(means.T, bias=True) - within / 5
    assert_allclose(compute_covariances(fk.compute_plda(X, y)), expected, atol=1e-10)


SIZES = {
    "few classes": [30] * 4,
    "pairs": [2] * 200,
    "mostly single": [1] * 300 + [3] * 15,
    "single or large": [1] * 300 + [60] * 10,
    "two large classes": [3] * 100 + [1000] * 2,
}


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("psi", [0, 0.05, 1, None])
def test_moment_initialization_beats_identity(rng, sizes, psi):
    X, y = make_speakers(rng, SIZES[sizes], 8, psi)
    actual = fk.compute_plda(X, y)
    within = between = np.eye(8)
    for _ in range(10):
        within, between = run_em_step(X, y, within, between)
    whitener = np.linalg.inv(np.linalg.cholesky(within))
    values, vectors = np.linalg.eigh(whitener @ between @ whitener.T)
    expected = fk.Plda(actual.mean, vectors.T @ whitener, values)
    assert compute_log_likelihood(actual, X, y) >= compute_log_likelihood(expected, X, y)


def test_em_recovers_underestimated_variance(rng):
    # Singletons vary less than the within-class variance, but the large classes' means differ.
    y = np.arange(410).repeat([1] * 400 + [50] * 10)
    X = rng.normal(size=900) * np.where(y < 400, 0.5, 1) + np.where(y < 400, 0, 0.5 * (-1) ** y)
    assert 0.05 < fk.compute_plda(X[:, None], y, iterations=500).psi[0] < 0.5


def test_fewer_classes_than_features(rng):
    plda = fk.compute_plda(*make_speakers(rng, [20, 30, 40, 50], 12))
    assert plda.transform.shape == (12, 12)
    assert plda.psi[2] > 0.1
    assert_allclose(plda.psi[3:], 0, atol=1e-12)
    assert plda.psi.min() >= 0


@pytest.mark.parametrize(
    ("scale", "shift"),
    [(np.geomspace(1e-8, 1e8, 6), 0), (1e-125, 0), (1e120, 0), (1, 1e9), (-1, 0)],
)
def test_scale_and_shift_invariance(samples, scale, shift):
    X, y = samples
    assert_allclose(
        fit_and_score(X * scale + shift, y), fit_and_score(X, y), atol=1e-4 if shift else 1e-9
    )


def test_redundant_features_are_ignored(samples, rng):
    X, y = samples
    one_hot = np.eye(3)[rng.integers(0, 3, len(y))]
    rounding = np.where(rng.random(len(y)) < 0.5, 0.3, 0.1 + 0.2)
    padded = np.c_[0 * y, X, X[:, 0], 1e6 * X[:, 1] - X[:, 2] + 9, one_hot, 0 * y + 0.1, rounding]
    assert fk.compute_plda(padded, y).transform.shape == (8, 14)
    assert_allclose(fit_and_score(padded, y), fit_and_score(np.c_[X, one_hot[:, :2]], y), atol=1e-7)


@pytest.mark.parametrize("separation", [0, 1e2, 1e4])
def test_id_feature_preserves_other_features(rng, separation):
    X, y = make_speakers(rng, [6] * 200)
    column = 1.7e9 + separation * rng.normal(size=200)[y] + rng.normal(size=len(y))
    psi = fk.compute_plda(np.c_[X, column], y).psi
    assert_allclose(psi[1:] if separation else psi[:-1], fk.compute_plda(X, y).psi, rtol=0.1)
    if separation:
        assert_allclose(psi[0], separation**2, rtol=0.3)


def test_class_constant_feature_is_rejected(samples, rng):
    X, y = samples
    for column in (y % 2, 1e-9 * y, y + 1e-6 * rng.normal(size=len(y))):
        with pytest.raises(ValueError, match=r"within-class variance.* column 2\)"):
            fk.compute_plda(np.insert(X, 2, column, 1), y)
    with pytest.raises(ValueError, match=r"within-class variance.* column [06]\)"):
        fk.compute_plda(np.c_[X, X[:, 0] + y % 2], y)


@pytest.mark.parametrize("sizes", [[4] * 10, [1] * 200 + [2] * 30])
def test_rank_deficient_scatter(rng, sizes):
    X, y = make_speakers(rng, sizes, 50, psi=20)
    plda = fk.compute_plda(X, y)
    assert plda.transform.shape == (30, 50)
    projections = (X - plda.mean) @ plda.transform.T
    assert np.linalg.matrix_rank(projections - fk.class_means(projections, y).means[y]) == 30
    assert fk.Scores.from_labels((y[:, None] == y).ravel(), plda.scores(X, X).ravel()).auc() > 0.99


def test_integer_weights_equal_repetition(samples, rng):
    X, y = samples
    counts = rng.integers(0, 4, len(y))
    weighted = fk.compute_plda(X, y, sample_weight=counts)
    repeated = fk.compute_plda(X.repeat(counts, 0), y.repeat(counts))
    for actual, expected in zip(weighted, repeated, strict=True):
        assert_allclose(actual, expected, atol=1e-10)


def test_unit_class_weights_are_rejected(samples):
    X, y = samples
    for excess in (0, 1e-12, 1e-3):
        with pytest.raises(ValueError, match="sample_weight w counts as w rows"):
            fk.compute_plda(X, y, sample_weight=(1 + excess) / np.bincount(y)[y])
    assert len(fk.compute_plda([[1], [2], [4]], [0, 0, 1]).psi) == 1


def test_batching_and_order_invariance(samples, rng):
    X, y = samples
    order = rng.permutation(len(y))
    streamed = fk.LdaStatistics().update(X[:100], y[:100]).update(X[100:], y[100:])
    for plda in (
        streamed.solve_plda(iterations=4),
        fk.compute_plda(da.from_array(X, (70, 4)), y, iterations=4),
        fk.compute_plda(X[order], y[order].astype(str), iterations=4),
    ):
        for actual, expected in zip(plda, fk.compute_plda(X, y, iterations=4), strict=True):
            assert_allclose(actual, expected, atol=1e-10)


def test_float32_offset_matches_float64(rng):
    X, y = make_speakers(rng, [40] * 600, 150)
    X_float32 = (X + 1e4).astype(np.float32)
    assert_allclose(
        fit_and_score(X_float32, y), fit_and_score(X_float32.astype(float), y), atol=1e-3
    )


@pytest.mark.parametrize("normalize_length", [False, True])
def test_npz_and_pickle_round_trip(samples, tmp_path, normalize_length):
    X, y = samples
    plda = fk.compute_plda(X, y)._replace(normalize_length=normalize_length)
    np.savez(tmp_path / "saved", **plda._asdict())
    with np.load(tmp_path / "saved.npz") as arrays:
        for loaded in (fk.Plda(**arrays), pickle.loads(pickle.dumps(plda))):
            assert_array_equal(loaded.scores(X, X), plda.scores(X, X))


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([[1], [2]], [0, 0], {}, "two classes"),
        (np.empty((0, 2)), [], {}, "two classes"),
        ([[1], [2]], [0, 1], {}, "more rows than classes"),
        ([[1], [1], [4]], [0, 0, 1], {}, "no variation within"),
        ([[1], [2], [np.nan]], [0, 0, 1], {}, "X has NaN at row 2, column 0"),
        ([[1e200], [2e200], [4e200]], [0, 0, 1], {}, "too large"),
        ([[1e-150], [2e-150], [0]], [0, 0, 1], {}, "column 0 of X are so small"),
        ([[1e-170], [2e-170], [0]], [0, 0, 1], {}, "column 0 of X are so small"),
        ([[1], [2], [4]], [0, 0, 1], {"iterations": -1}, "iterations must be at least 0"),
    ],
)
def test_invalid_input_is_rejected(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        fk.compute_plda(X, y, **options)


@pytest.mark.parametrize("size", [1e4, 1e7, 1e10])
def test_outlier_row_affects_one_direction(rng, size):
    X, y = make_speakers(rng, [10] * 100)
    perturbed = X.copy()
    perturbed[5] = size
    plda = fk.compute_plda(perturbed, y)
    # The limit is the model of the outlier's orthogonal complement.
    complement = np.linalg.svd(np.ones((1, 6)))[2][1:]
    assert plda.transform.shape == (6, 6)
    assert_allclose(plda.psi[:4], fk.compute_plda(X @ complement.T, y).psi[:4], rtol=0.1)


@pytest.mark.parametrize("label", [0, 999], ids=["in a class", "alone"])
@pytest.mark.parametrize("columns", [6, 3])
def test_sentinel_row_is_rejected(rng, label, columns):
    X, y = make_speakers(rng, [10] * 100)
    X[5, :columns], y[5] = 1e20, label
    with pytest.raises(ValueError, match="cannot resolve"):
        fk.compute_plda(X, y)


def test_timestamp_difference_is_preserved(rng):
    X, y = make_speakers(rng, [10] * 100)
    start = 1.7e9 + 3e7 * rng.random(len(y))
    expected = fk.compute_plda(np.c_[start, X[:, 0]], y).psi
    assert_allclose(fk.compute_plda(np.c_[start, start + X[:, 0]], y).psi, expected, rtol=1e-4)


@pytest.mark.parametrize("offset", [100, 10_000])
def test_shifted_float32_copy_is_redundant(rng, offset):
    X, y = make_speakers(rng, [10] * 100)
    assert len(fk.compute_plda(np.float32(np.c_[X, X[:, 0] + offset]), y).psi) == 6


def test_repeated_rows_with_rank_deficient_scatter(rng):
    X, y = rng.normal(size=(20, 30)), np.arange(20) // 2
    weighted = fk.compute_plda(X, y, sample_weight=np.full(20, 3))
    assert len(weighted.psi) == 10
    assert_allclose(fk.compute_plda(X.repeat(3, 0), y.repeat(3)).psi, weighted.psi, atol=1e-8)
