"""Metrics and plots."""

from collections.abc import Callable, Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import KFold

import fisherkit as fk
from data import Array, choose_seeds, make_class_scores, make_labeled_scores
from harness import Row, compare_with_baselines, measure, measure_seconds
from peers import import_peer

AUC_BASELINES: dict[str, Callable[..., float]] = {
    "scikit-learn": roc_auc_score,
    "scors": lambda *arguments: import_peer("scors").roc_auc(*arguments),
    "rapidstats": lambda *arguments: import_peer("rapidstats.metrics").roc_auc(*arguments),
}


def compute_eer(scores: fk.Scores) -> float:
    return scores.equal_error_rate().error


def bench_metrics() -> Iterator[Row]:
    for size, target in {1000: 2, 100_000: 2, 10_000_000: 10}.items():
        inputs = [make_labeled_scores(size, seed) for seed in choose_seeds(size)]
        row = compare_with_baselines(
            f"AUC from labels, {size:,} scores",
            inputs,
            lambda y, x: fk.Scores.from_labels(y, x).auc(),
            AUC_BASELINES,
            np.isclose,
            target,
        )
        yield row
    summary = measure(lambda y, x: fk.Scores.from_labels(y, x).summary(), inputs).seconds
    yield Row(
        f"summary() from labels, {size:,} scores, against AUC alone", summary, row.baselines, 4
    )
    yield compare_with_baselines(
        "weighted AUC from labels, 1,000,000 scores",
        [(*make_labeled_scores(1_000_000), np.random.default_rng(1).random(1_000_000))],
        lambda y, x, w: fk.Scores.from_labels(y, x, sample_weight=w).auc(),
        AUC_BASELINES | {"scikit-learn": lambda y, x, w: roc_auc_score(y, x, sample_weight=w)},
        np.isclose,
        2,
    )

    for dtype in (np.float64, np.float32):
        low, high = make_class_scores(40_000, dtype=dtype)
        interval = measure(
            lambda scores: scores.confidence_interval(compute_eer),
            [(fk.Scores(positives=high, negatives=low),)],
        )
        sorts = {"1,000 np.sort": 1000 * measure(np.sort, [(np.append(low, high),)]).seconds}
        yield Row(f"1,000 resamples of the EER, 40,000 {low.dtype}", interval.seconds, sorts, 1)

    for plot in (fk.plot.roc, fk.plot.det, fk.plot.histogram):

        def draw(y: Array, x: Array, plot: Any = plot) -> None:
            canvas = FigureCanvasAgg(Figure())
            plot(fk.Scores.from_labels(y, x), canvas.figure.subplots())
            canvas.draw()  # type: ignore[no-untyped-call]

        job = f"plot.{plot.__name__} from labels, {size:,} scores"
        yield Row(job, measure(draw, inputs).seconds, {})


def compute_aucs_by_condition(y: Array, x: Array, by: Array) -> list[float]:
    frame = pd.DataFrame({"y": y, "x": x})
    compute_auc = import_peer("scors").roc_auc if find_spec("scors") else roc_auc_score
    return [compute_auc(part.y.to_numpy(), part.x.to_numpy()) for _, part in frame.groupby(by)]


def compute_sklearn_accuracy(y: Array, x: Array) -> float:
    accuracies = []
    for others, fold in KFold(10).split(x):
        fpr, tpr, thresholds = roc_curve(y[others], x[others])
        fraction = y[others].mean()
        best = thresholds[np.argmax(fraction * tpr - (1 - fraction) * fpr)]
        accuracies.append(np.mean((x[fold] >= best) == y[fold]))
    return float(np.mean(accuracies))


def bench_reports() -> Iterator[Row]:
    rng = np.random.default_rng(1)
    y, x = make_labeled_scores(40_000)
    other, speakers = x + rng.normal(size=len(x)), rng.integers(0, 40, (len(x), 2))
    for name, groups in {
        "no": None,
        "one column of": speakers[:, 0],
        "two columns of": speakers,
    }.items():
        one = measure(
            lambda g: fk.Scores.from_labels(y, x, groups=g).confidence_interval(compute_eer),
            [(groups,)],
        )
        both = measure(lambda g: fk.compare(y, x, other, compute_eer, groups=g), [(groups,)])
        job = f"compare by EER, 40,000 scores, {name} groups"
        yield Row(job, both.seconds, {"3 intervals": 3 * one.seconds}, 1)

    labels, scores = make_labeled_scores(3_000_000)
    by = rng.integers(0, 300, len(scores))
    yield compare_with_baselines(
        "report, 3,000,000 scores",
        [(labels, scores)],
        lambda y, x: fk.report(y, x).rows[0]["auc"],
        {f"{name}, AUC alone": baseline for name, baseline in AUC_BASELINES.items()},
        np.isclose,
    )
    yield compare_with_baselines(
        "report, 3,000,000 scores in 300 conditions",
        [(labels, scores, by)],
        lambda y, x, by: [row["auc"] for row in fk.report(y, x, by=by).rows[1:]],
        {"pandas, AUC alone": compute_aucs_by_condition},
        np.allclose,
    )
    attacks = measure(lambda by: fk.report(labels, scores, by=by), [(np.where(labels, -1, by),)])
    yield Row("report, 3,000,000 scores in 300 conditions of one class", attacks.seconds, {})
    yield compare_with_baselines(
        "cross_validated_accuracy, 3,000,000 scores",
        [(labels, scores)],
        lambda y, x: fk.cross_validated_accuracy(y, x).mean,
        {"scikit-learn": compute_sklearn_accuracy},
        lambda actual, expected: abs(actual - expected) < 1e-4,  # they break ties differently
    )


def bench_condition_intervals(size: int = 200_000) -> Iterator[Row]:
    """Each condition has 100 negatives, and is evaluated against all positives."""

    def measure_report(score_count: int, has_groups: bool) -> float:
        rng = np.random.default_rng(1)
        rows = np.arange(score_count)
        y = rows % 2 == 0
        x, by = rng.normal(size=score_count) + 2 * y, np.where(y, -1, rows // 200)
        groups = rng.integers(0, score_count // 50, (score_count, 2)) if has_groups else None
        return measure_seconds(
            lambda: fk.report(y, x, by=by, groups=groups, intervals=True, resamples=99)
        )

    for name, has_groups in {"no": False, "two columns of": True}.items():
        yield Row(
            f"report with 99 resamples, {size:,} scores in {size // 200:,} conditions of one "
            f"class, {name} groups",
            measure_report(size, has_groups),
            {"10 reports of a tenth of the size": 10 * measure_report(size // 10, has_groups)},
            0.67,  # about linear: at most 15 times as long
        )
