"""Simulated designs with known true values, for interval coverage and false-positive rates.

The tests run a subset of the experiments, and benchmarks/simulations.py runs all of them.
"""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import chdtr, ndtr, ndtri

import fisherkit as fk

RESAMPLE_COUNT = 399  # the 2.5% quantiles are then exactly the tenth order statistics
SMALL_CLASS_RESAMPLE_COUNT = 119  # the third order statistics

type Metric = Callable[[fk.Scores], float]


class Sample(NamedTuple):
    """The noise of each class is marginally standard normal, so the true metrics are known."""

    y: Any
    noise: Any
    groups: Any = None
    weights: Any = None


type Design = Callable[[np.random.Generator], Sample]


def draw_independent_trials(size: int, rng: np.random.Generator) -> Sample:
    return Sample(np.arange(2 * size) % 2, rng.normal(size=2 * size))


def draw_speakers(count: int, rng: np.random.Generator) -> Sample:
    """Each speaker has 30 trials. The speaker explains 64% of the variance."""
    identity, y = np.arange(count).repeat(30), np.arange(30 * count) % 2
    return Sample(
        y, 0.8 * rng.normal(size=(count, 2))[identity, y] + 0.6 * rng.normal(size=len(y)), identity
    )


def draw_all_pairs(count: int, rng: np.random.Generator, recordings: Any = 4) -> Sample:
    """The identities explain half of the variance."""
    identity = np.arange(count).repeat(recordings)
    a, b = identity[np.array(np.triu_indices(len(identity), 1))]
    target_effect, impostor_effect = rng.normal(size=(2, count))
    shared = np.where(
        a == b, target_effect[a], (impostor_effect[a] + impostor_effect[b]) / np.sqrt(2)
    )
    return Sample(a == b, (shared + rng.normal(size=len(a))) / np.sqrt(2), np.column_stack([a, b]))


def draw_unequal_pairs(rng: np.random.Generator) -> Sample:
    """Identities have 2 to 22 recordings. Two identities have two thirds of the positives."""
    return draw_all_pairs(40, rng, 2 + 20 // np.arange(1, 41))


def draw_few_positives(count: int, rng: np.random.Generator) -> Sample:
    return Sample(np.arange(300) < count, rng.normal(size=300))


def draw_heavy_positives(count: int, rng: np.random.Generator) -> Sample:
    """Of 100 positives, ``count`` have weight 100 and the others weight 1."""
    rows = np.arange(300)
    return Sample(rows < 100, rng.normal(size=300), weights=np.where(rows < count, 100, 1))


def draw_positive_speakers(sizes: list[int], rng: np.random.Generator) -> Sample:
    """60 speakers have 5 negatives each, and the first few have ``sizes`` positives."""
    speaker = np.r_[np.arange(len(sizes)).repeat(sizes), np.arange(60).repeat(5)]
    y = (np.arange(len(speaker)) < sum(sizes)).astype(int)
    noise = 0.8 * rng.normal(size=(60, 2))[speaker, y] + 0.6 * rng.normal(size=len(y))
    return Sample(y, noise, speaker)


def draw_enrolled_speakers(count: int, rng: np.random.Generator) -> Sample:
    """The negatives pair ``count`` enrolled speakers with 60 others, who have 5 positives each."""
    enroll, test = np.divmod(np.arange(60 * count), 60)
    speaker = np.arange(60).repeat(5)
    groups = np.c_[np.r_[speaker, 60 + enroll], np.r_[speaker, test]]
    noise = 0.8 * rng.normal(size=60 + count)[groups[:, 0]] + 0.6 * rng.normal(size=len(groups))
    return Sample(groups[:, 0] == groups[:, 1], noise, groups)


def draw_correlated_groups(
    count: int, correlation: float, label: int, rng: np.random.Generator
) -> Sample:
    """Class ``label`` has ``count`` groups of 30 trials, and the other has 100 groups of one."""
    groups = np.r_[np.arange(count).repeat(30), count + np.arange(100)]
    noise = np.sqrt(correlation) * rng.normal(size=count + 100)[groups]
    noise += np.sqrt(1 - correlation) * rng.normal(size=len(groups))
    return Sample(np.where(groups < count, label, 1 - label), noise, groups)


SMALL_CLASS_DESIGNS: dict[str, Design] = {
    **{f"{n} positives in 300 trials": partial(draw_few_positives, n) for n in (5, 8, 20)},
    **{f"{n} heavy positives in 100": partial(draw_heavy_positives, n) for n in (2, 8)},
    **{
        f"positives from {n} of 60 speakers": partial(draw_positive_speakers, [30] * n)
        for n in (5, 8, 15)
    },
    **{
        f"{n} of 60 speakers have most positives": partial(
            draw_positive_speakers, [200] * n + [2] * (60 - n)
        )
        for n in (2, 6)
    },
    **{f"{n} enrolled speakers": partial(draw_enrolled_speakers, n) for n in (5, 8)},
}


def compute_eer(scores: fk.Scores) -> float:
    return scores.equal_error_rate().error


class Estimand(NamedTuple):
    metric: Metric
    separation: float  # between the means of the two classes
    true_value: float


def make_eer_estimand(true_value: float) -> Estimand:
    return Estimand(compute_eer, -2 * ndtri(true_value), true_value)


def make_auc_estimand(true_value: float) -> Estimand:
    return Estimand(fk.Scores.auc, np.sqrt(2) * ndtri(true_value), true_value)


def make_fpr_estimand(true_value: float) -> Estimand:
    threshold = -ndtri(true_value)
    return Estimand(lambda scores: scores.at_threshold(threshold).fpr, 3, true_value)


def make_tpr_estimand(true_value: float) -> Estimand:
    threshold = 2 - ndtri(true_value)
    return Estimand(lambda scores: scores.at_threshold(threshold).tpr, 2, true_value)


def make_dcf_estimand(separation: float, prior: float) -> Estimand:
    odds = (1 - prior) / prior
    threshold = separation / 2 + np.log(odds) / separation
    true_value = ndtr(threshold - separation) + odds * ndtr(-threshold)
    return Estimand(lambda scores: scores.min_dcf(prior).cost, separation, true_value)


def is_covered(
    design: Design,
    estimand: Estimand,
    rng: np.random.Generator,
    resamples: int,
    use_groups: bool = True,
) -> bool:
    y, noise, groups, weights = design(rng)
    scores = fk.Scores.from_labels(
        y,
        estimand.separation * y + noise,
        groups=groups if use_groups else None,
        sample_weight=weights,
    )
    seed = int(rng.integers(1 << 32))
    low, high = scores.confidence_interval(estimand.metric, resamples=resamples, seed=seed)
    return bool(low <= estimand.true_value <= high)


def is_significant(
    design: Design,
    metric: Metric,
    rng: np.random.Generator,
    resamples: int,
    use_groups: bool = True,
) -> bool:
    """Compare two equally good systems that share half of their noise variance."""
    y, shared, groups, weights = design(rng)
    a, b = (2 * y + (shared + design(rng).noise) / np.sqrt(2) for _ in "ab")
    seed = int(rng.integers(1 << 32))
    result = fk.compare(
        y,
        a,
        b,
        metric,
        groups=groups if use_groups else None,
        sample_weight=weights,
        resamples=resamples,
        seed=seed,
    )
    return result.p_value <= 0.05


class Experiment(NamedTuple):
    name: str
    run_once: Callable[[np.random.Generator, int], bool]
    target: tuple[float, float] | None
    resamples: int = RESAMPLE_COUNT

    def estimate_rate(self, run_count: int, resamples: int) -> float:
        rng = np.random.default_rng(0)
        return sum(self.run_once(rng, resamples) for _ in range(run_count)) / run_count


def generate_coverage_experiments() -> Iterator[Experiment]:
    conservative, nominal = (0.93, 1.0), (0.93, 0.985)
    small, medium, large = (partial(draw_independent_trials, size) for size in (10, 100, 2000))
    pairs, eer = partial(draw_all_pairs, 30), make_eer_estimand(0.15)
    cases: list[tuple[str, Design, Estimand, tuple[float, float]]] = [
        ("AUC of 0.9, 10 + 10 scores", small, make_auc_estimand(0.9), conservative),
        ("AUC of 0.98, 10 + 10 scores", small, make_auc_estimand(0.98), conservative),
        ("EER of 5%, 10 + 10 scores", small, make_eer_estimand(0.05), conservative),
        *(
            (f"FPR of {fpr:.1%}, 100 negatives", medium, make_fpr_estimand(fpr), conservative)
            for fpr in (0.005, 0.021, 0.031, 0.051)
        ),
        ("EER of 15%, 2,000 + 2,000 scores", large, eer, nominal),
        ("AUC of 0.9, 2,000 + 2,000 scores", large, make_auc_estimand(0.9), nominal),
        ("min DCF (p=0.05), 2,000 + 2,000 scores", large, make_dcf_estimand(3, 0.05), nominal),
        *(
            (f"EER of 15%, {n} speakers", partial(draw_speakers, n), eer, conservative)
            for n in (5, 15, 60)
        ),
        ("EER of 15%, all pairs of 30 identities", pairs, eer, conservative),
        ("EER of 2%, all pairs of 30 identities", pairs, make_eer_estimand(0.02), conservative),
        ("AUC of 0.9, all pairs of 30 identities", pairs, make_auc_estimand(0.9), conservative),
        ("FPR of 5%, all pairs of 30 identities", pairs, make_fpr_estimand(0.05), conservative),
        ("EER of 15%, all pairs of 40 unequal identities", draw_unequal_pairs, eer, conservative),
    ]
    for name, design, estimand, target in cases:
        yield Experiment(f"coverage: {name}", partial(is_covered, design, estimand), target)
    for name, design in {
        "60 speakers": partial(draw_speakers, 60),
        "all pairs of 30 identities": pairs,
    }.items():
        run_once = partial(is_covered, design, eer, use_groups=False)
        yield Experiment(f"coverage: EER of 15%, {name}, without groups", run_once, None)


def generate_comparison_experiments() -> Iterator[Experiment]:
    designs: dict[str, Design] = {
        "1,000 + 1,000 scores": partial(draw_independent_trials, 1000),
        "15 speakers": partial(draw_speakers, 15),
        "60 speakers": partial(draw_speakers, 60),
        "all pairs of 30 identities": partial(draw_all_pairs, 30),
        "all pairs of 40 unequal identities": draw_unequal_pairs,
    }
    for name, design in designs.items():
        # Two identities dominate draw_unequal_pairs, which makes the test conservative.
        target = (0.0 if design is draw_unequal_pairs else 0.025, 0.07)
        for metric_name, metric in {"AUC": fk.Scores.auc, "EER": compute_eer}.items():
            yield Experiment(
                f"false positives: {metric_name}, {name}",
                partial(is_significant, design, metric),
                target,
            )
    run_once = partial(is_significant, designs["60 speakers"], fk.Scores.auc, use_groups=False)
    yield Experiment("false positives: AUC, 60 speakers, without groups", run_once, None)


def generate_small_class_experiments() -> Iterator[Experiment]:
    auc, eer = make_auc_estimand(0.9), make_eer_estimand(0.15)
    for name, design in SMALL_CLASS_DESIGNS.items():
        for label, run_once, target in [
            ("coverage: AUC of 0.9", partial(is_covered, design, auc), (0.93, 1.0)),
            ("coverage: EER of 15%", partial(is_covered, design, eer), (0.93, 1.0)),
            ("false positives: AUC", partial(is_significant, design, fk.Scores.auc), (0.0, 0.07)),
            ("false positives: EER", partial(is_significant, design, compute_eer), (0.0, 0.07)),
        ]:
            yield Experiment(f"{label}, {name}", run_once, target, SMALL_CLASS_RESAMPLE_COUNT)


def generate_correlated_group_experiments() -> Iterator[Experiment]:
    """With few correlated groups, a sample may lack the groups that make most of the errors."""
    for count, correlation in [(5, 0.5), (6, 0.7), (6, 0.9), (10, 0.7), (15, 0.3), (15, 0.9)]:
        for label, class_name, metric_name, estimand in [
            (1, "positive", "TPR of 90%", make_tpr_estimand(0.9)),
            (0, "negative", "FPR of 10%", make_fpr_estimand(0.1)),
        ]:
            design = partial(draw_correlated_groups, count, correlation, label)
            name = f"{metric_name}, {count} {class_name} groups, correlation {correlation}"
            for kind, run_once, target in [
                ("coverage", partial(is_covered, design, estimand), (0.93, 1.0)),
                ("false positives", partial(is_significant, design, estimand.metric), (0.0, 0.07)),
            ]:
                yield Experiment(f"{kind}: {name}", run_once, target, SMALL_CLASS_RESAMPLE_COUNT)


EMBEDDING_COLUMN_COUNT = 16
NOISE_VARIANCES = np.array([0.3, 0.6, 1.2])  # each identity has one, with equal probability


@cache
def compute_true_tpr(fpr: float) -> float:
    """Given the two noise variances, a squared distance is a scaled chi-squared variable."""

    def compute_acceptance_rate(threshold: float, variances: Any) -> float:
        return float(chdtr(EMBEDDING_COLUMN_COUNT, threshold / variances).mean())

    negative_variances = 2 + NOISE_VARIANCES + NOISE_VARIANCES[:, None]
    threshold = brentq(lambda t: compute_acceptance_rate(t, negative_variances) - fpr, 0, 1000)
    return compute_acceptance_rate(threshold, 2 * NOISE_VARIANCES)


def is_tpr_covered(sizes: Any, fpr: float, rng: np.random.Generator, resamples: int) -> bool:
    """Identity i has ``sizes[i]`` embeddings around a standard normal mean."""
    labels = np.arange(len(sizes)).repeat(sizes)
    means = rng.normal(size=(len(sizes), EMBEDDING_COLUMN_COUNT))[labels]
    scales = np.sqrt(rng.choice(NOISE_VARIANCES, (len(sizes), 1)))[labels]
    pairs = fk.Pairs(means + scales * rng.normal(size=means.shape), labels, scorer="euclidean")
    seed = int(rng.integers(1 << 32))
    low, high = pairs.compute_tpr_interval(fpr, resamples=resamples, seed=seed)
    return low <= compute_true_tpr(fpr) <= high


def generate_pair_interval_experiments() -> Iterator[Experiment]:
    """In the last three designs, `Pairs.compute_tpr_interval` stores only the top negatives."""
    for name, sizes, fpr in [
        ("30 identities", [4] * 30, 1e-2),
        ("40 unequal identities", 2 + 20 // np.arange(1, 41), 1e-2),
        ("10 large identities", [50] * 10, 1e-2),
        ("200 identities", [3] * 200, 1e-4),
        ("150 unequal identities", 2 + 60 // np.arange(1, 151), 1e-3),
    ]:
        run_once = partial(is_tpr_covered, sizes, fpr)
        yield Experiment(f"coverage: Pairs, TPR at FPR {fpr:g}, {name}", run_once, (0.93, 1.0))


def generate_experiments() -> Iterator[Experiment]:
    yield from generate_coverage_experiments()
    yield from generate_comparison_experiments()
    yield from generate_small_class_experiments()
    yield from generate_correlated_group_experiments()
    yield from generate_pair_interval_experiments()
