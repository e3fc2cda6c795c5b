"""Passing one labeled set as both operands raises, because each sample would match itself."""

import numpy as np
import pandas as pd
import pytest

import fisherkit as fk

LABELS = np.arange(12) % 3
X = np.random.default_rng(0).integers(1, 100, (12, 4)) * [0, 1, 1, 1]


@pytest.fixture(params=["Pairs", "Identification", "evaluate_retrieval"])
def evaluate(request):
    def evaluate_sets(first, second, second_labels=LABELS):
        labels = second_labels[: len(second)]
        if request.param == "Pairs":
            return fk.Pairs(first, LABELS, test=second, test_labels=labels).counts
        return getattr(fk, request.param)(first, LABELS, second, labels).counts

    return evaluate_sets


@pytest.mark.parametrize(
    ("first", "second"),
    [
        pytest.param(X, X, id="same object"),
        pytest.param(X, X[:], id="view"),
        pytest.param(X, np.asfortranarray(X), id="copy"),
        pytest.param(X, X.tolist(), id="list"),
        pytest.param(pd.DataFrame(X), X.astype(np.uint8), id="frame"),
        pytest.param(X, X.astype(">f4"), id="byte order"),
        pytest.param(X / 7, np.float32(X / 7), id="rounded"),
        pytest.param(X, X * [-1.0, 1, 1, 1], id="negative zero"),
        pytest.param(X, np.roll(X, 3, axis=0), id="reordered"),
    ],
)
def test_same_set_is_rejected(evaluate, first, second):
    one_set_form = r"Pairs\(embeddings, labels\)|evaluate_retrieval\(gallery, gallery_labels\)"
    with pytest.raises(ValueError, match=rf"same 12 samples.* call ({one_set_form})"):
        evaluate(first, second)


@pytest.mark.parametrize("index", [(0, 1), (0, 3), (11, 1)])
def test_one_different_element_is_accepted(evaluate, index):
    other = X.astype(float)
    other[index] = np.nextafter(other[index], np.inf)
    assert evaluate(X, other) == evaluate(X, X + 1)


def test_shuffled_samples_are_rejected(evaluate, rng):
    order = rng.permutation(len(X))
    with pytest.raises(ValueError, match="same 12 samples"):
        evaluate(X, X[order], LABELS[order])


@pytest.mark.parametrize(
    "labels",
    [np.roll(LABELS, 1), np.append(LABELS[:-1], 0), np.append(LABELS[:-1], 9)],
    ids=["permuted", "one changed", "one new"],
)
def test_equal_rows_with_different_labels_are_accepted(evaluate, labels):
    assert evaluate(X, X, labels) == evaluate(X, X + 1, labels)


def test_overlapping_sets_are_accepted(evaluate):
    assert evaluate(X, X[:6]) == evaluate(X, X[:6] + 1)
    assert evaluate(X, X[[0, 0, *range(2, 12)]]) == evaluate(X, X + 1)
