"""Plots of Pairs, Identification and Retrieval, compared with explicitly computed scores."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal

import fisherkit as fk


@pytest.fixture
def labeled_embeddings(rng):
    subjects = np.arange(120) % 30
    return rng.normal(size=(120, 8)) + rng.normal(size=(30, 8))[subjects], subjects


@pytest.mark.parametrize("plot", [fk.plot.roc, fk.plot.det])
@pytest.mark.parametrize("scorer", ["cosine", "euclidean"])
def test_pairs_plot_matches_scores_plot(labeled_embeddings, plot, scorer):
    embeddings, subjects = labeled_embeddings
    left, right = np.triu_indices(len(embeddings), 1)
    score = fk.cosine_scores if scorer == "cosine" else fk.euclidean_distances
    scores = fk.Scores.from_labels(
        subjects[left] == subjects[right],
        score(embeddings, embeddings, left, right),
        distances=scorer == "euclidean",
    )
    actual, expected = plot(fk.Pairs(embeddings, subjects, scorer=scorer)), plot(scores)
    for line, expected_line in zip(actual.lines, expected.lines, strict=True):
        assert_allclose(line.get_xydata(), expected_line.get_xydata())
    assert_allclose(actual.axis(), expected.axis())


def make_large_pairs(rng, kind):
    """Return a Pairs with too many positives for its exact curve, and the same trials as Scores."""
    labels = np.arange(900) % 3
    noise = rng.standard_t(3, (900, 8)) if kind == "heavy tails" else rng.normal(size=(900, 8))
    separation = {"weak": 0.5, "accurate": 6, "perfect": 30, "heavy tails": 20}.get(kind, 3)
    embeddings = noise + separation * np.eye(3, 8)[labels]
    if kind == "tied":
        embeddings = np.sign(embeddings - 0.5)
    is_cosine = kind in ("weak", "accurate", "perfect")
    left, right = np.triu_indices(900, 1)
    score = fk.cosine_scores if is_cosine else fk.euclidean_distances
    values = score(embeddings, embeddings, left, right)
    return (
        fk.Pairs(embeddings, labels, scorer="cosine" if is_cosine else "euclidean"),
        fk.Scores.from_labels(labels[left] == labels[right], values, distances=not is_cosine),
    )


@pytest.mark.parametrize("kind", ["weak", "accurate", "perfect", "heavy tails", "tied"])
def test_sampled_curve_follows_the_exact_curve(rng, kind, monkeypatch):
    pairs, scores = make_large_pairs(rng, kind)
    monkeypatch.setattr(fk.Pairs, "_get_curve_scores", None)  # it would store the positives
    ax = fk.plot.roc(pairs)
    fpr, tpr = ax.lines[0].get_data()
    exact = scores.roc_curve()
    exact_fpr, exact_tpr = exact.false_positive_rate, exact.true_positive_rate
    # FPR + TPR increases strictly along a curve, so it identifies a point.
    assert_allclose(fpr, np.interp(fpr + tpr, exact_fpr + exact_tpr, exact_fpr), atol=1e-12)
    drawn_fpr = np.interp(exact_fpr + exact_tpr, fpr + tpr, fpr)
    error_rates = np.minimum(exact_fpr, 1 - exact_tpr)
    assert (abs(drawn_fpr - exact_fpr) < 0.05 * error_rates + 5 / scores.counts[0]).all()
    prefix, auc = ax.get_legend().get_texts()[0].get_text().rsplit(" ", 1)
    assert (prefix, float(auc)) == ("AUC about", pytest.approx(scores.auc(), abs=2e-4))

    actual, expected = fk.plot.det(pairs), fk.plot.det(scores)
    assert_allclose(actual.axis(), expected.axis(), rtol=0.05)
    assert str(actual.get_legend().get_texts()) == str(expected.get_legend().get_texts())
    for marker, expected_marker in zip(actual.lines[1:], expected.lines[1:], strict=True):
        assert_allclose(marker.get_xydata(), expected_marker.get_xydata(), rtol=0.02)
    if kind != "perfect":
        visible_end = min(expected.get_xlim()[1], expected.lines[0].get_xdata()[-1])
        assert actual.lines[0].get_xdata()[-1] >= 0.9 * visible_end


def test_sampled_curve_with_few_negatives(rng):
    pairs = fk.Pairs(rng.normal(size=(400, 4)), np.arange(400) > 0)
    fpr, tpr = fk.plot.roc(pairs).lines[0].get_data()
    assert np.trapezoid(tpr, fpr) == pytest.approx(pairs.auc(), abs=1e-3)


def test_pairs_without_positives_create_no_figure(rng):
    pairs = fk.Pairs(rng.normal(size=(5, 4)), range(5))
    for plot in (fk.plot.roc, fk.plot.det):
        with pytest.raises(ValueError, match="positive"):
            plot(pairs)
    assert pyplot.get_fignums() == []


def test_retrieval_cmc_spans_the_gallery_samples(labeled_embeddings):
    embeddings, subjects = labeled_embeddings
    cosines = fk.cosine_scores(embeddings, embeddings) - 9 * np.eye(120)
    best_positives = np.where(subjects[:, None] == subjects, cosines, -9).max(1)
    ranks = (cosines >= best_positives[:, None]).sum(1)
    ax = fk.plot.cmc(fk.evaluate_retrieval(embeddings, subjects))
    plotted_ranks, rates = ax.lines[0].get_data()
    assert_array_equal(plotted_ranks, np.arange(1, 120))
    assert_allclose(rates, (ranks <= plotted_ranks[:, None]).mean(1))


def test_cmc_matches_brute_force(labeled_embeddings):
    embeddings, subjects = labeled_embeddings
    identification = fk.Identification(
        embeddings[:30], subjects[:30], embeddings[30:], subjects[30:]
    )
    cosines = fk.cosine_scores(embeddings[30:], embeddings[:30])
    ranks = (cosines >= cosines[range(90), subjects[30:]][:, None]).sum(1)
    ax = fk.plot.cmc(identification, label="_system $1")
    ax.figure.canvas.draw()
    plotted_ranks, rates = ax.lines[0].get_data()
    assert_array_equal(plotted_ranks, np.arange(1, 31))
    assert_allclose(rates, (ranks <= plotted_ranks[:, None]).mean(1))
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["_system $1"]


@pytest.mark.parametrize("max_rank", [1, None])
def test_perfect_cmc_has_valid_ticks(rng, max_rank):
    embeddings, labels = rng.normal(size=(30, 8)), np.arange(30)
    ax = fk.plot.cmc(
        fk.Identification(embeddings, labels, 2 * embeddings, labels), max_rank=max_rank
    )
    assert all(tick <= 1 + 1e-9 for tick in ax.get_yticks() if tick <= ax.get_ylim()[1])
    assert all(tick >= 1 for tick in ax.get_xticks() if tick >= ax.get_xlim()[0])
