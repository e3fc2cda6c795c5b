import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.special import ndtri
from threadpoolctl import ThreadpoolController

import fisherkit as fk
import reference


def convert_to_matrix(curve):
    return np.asarray(curve).view(np.float64).reshape(-1, 3)


def test_curve_is_record_array():
    roc = fk.compute_roc_curve([3, 1], [2])
    assert isinstance(roc, np.recarray)
    assert roc[1].detection_threshold == 2
    assert roc.true_positive_rate.tolist() == [0.5, 0.5, 1]
    assert pd.DataFrame(roc)["false_positive_rate"].tolist() == [0, 1, 1]


@pytest.mark.parametrize("size", [1, 70, 5000, 300_000])
def test_curve_matches_reference(rng, size, threads):
    for name, (negatives, positives) in reference.make_score_distributions(rng, size).items():
        curve = fk.compute_roc_curve(positives, negatives)
        assert_array_equal(
            convert_to_matrix(curve),
            reference.compute_roc_curve(positives, negatives),
            err_msg=name,
        )


@pytest.mark.parametrize("sizes", [(1, 1), (3, 49), (3000, 2999), (9, 700_000)])
def test_curve_matches_dlib_without_ties(dlib, rng, sizes):
    positives, negatives = rng.normal(1, 1, sizes[0]), rng.normal(size=sizes[1])
    assert (
        fk.compute_roc_curve(positives, negatives).tobytes()
        == dlib.compute_roc_curve(positives, negatives)[0].tobytes()
    )


def test_curve_with_many_threads(rng):
    positives, negatives = rng.normal(size=(2, 400_000)).round(3)
    with ThreadpoolController().select(internal_api="fisherkit").limit(limits=20):
        assert_array_equal(
            convert_to_matrix(fk.compute_roc_curve(positives, negatives)),
            reference.compute_roc_curve(positives, negatives),
        )


def test_signed_zeros_tie():
    assert fk.compute_roc_curve([-0.0], [0.0]).tobytes() == np.array([1.0, 1, 0] * 2).tobytes()


def test_curve_rejects_empty_class_and_nan(rng):
    with pytest.raises(ValueError, match="false_detections is empty"):
        fk.compute_roc_curve([1], [])
    with pytest.raises(ValueError, match="true_detections has NaN at index 200000"):
        fk.compute_roc_curve(np.append(rng.random(200_000), np.nan), [1])


@pytest.mark.parametrize("size", [1, 30, 70_000])
def test_vertices_match_full_curve(rng, size):
    for name, (negatives, positives) in reference.make_score_distributions(rng, size).items():
        full_curve = np.vstack([[0, 0, np.inf], reference.compute_roc_curve(positives, negatives)])
        full_curve = full_curve[np.append(True, np.diff(full_curve[:, :2], axis=0).any(axis=1))]
        segments = np.diff(np.rint(full_curve[:, :2] * [len(positives), len(negatives)]), axis=0)
        is_vertex = segments[:-1, 0] * segments[1:, 1] != segments[:-1, 1] * segments[1:, 0]
        vertices = fk.Scores(positives=positives, negatives=negatives).roc_curve()
        assert_array_equal(
            convert_to_matrix(vertices), full_curve[[True, *is_vertex, True]], err_msg=name
        )


def test_downsampling_preserves_det_tails(rng):
    scores = fk.Scores(positives=rng.normal(2, 1, 300_000), negatives=rng.normal(size=300_000))
    downsampled = scores.roc_curve(300)
    assert 150 < len(downsampled) <= 300
    assert np.isin(downsampled.detection_threshold, scores.roc_curve().detection_threshold).all()
    assert convert_to_matrix(downsampled)[[0, -1], :2].tolist() == [[0, 0], [1, 1]]
    for fpr in (1e-5, 1e-4, 1e-2, 0.5, 0.9):
        interpolated_tpr = np.interp(
            fpr, downsampled.false_positive_rate, downsampled.true_positive_rate
        )
        assert ndtri(interpolated_tpr) == pytest.approx(ndtri(scores.at_fpr(fpr).tpr), abs=0.06)
    assert [len(scores.roc_curve(max_points)) for max_points in (2, 3)] == [2, 3]
