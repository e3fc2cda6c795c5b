"""A paired bootstrap test of two systems on the same trials."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from numpy.typing import ArrayLike

from .. import _core
from .bootstrap import Bootstrap, check_metric, evaluate_metric
from .results import Comparison
from .scores import Scores
from .trials import Trials, validate_trials


def compare(
    y_true: ArrayLike,
    score_a: ArrayLike,
    score_b: ArrayLike,
    metric: Callable[[Scores], float],
    *,
    level: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    distances: bool = False,
) -> Comparison:
    """Compare two systems by a paired bootstrap, which evaluates both on the same resamples.

    If their errors are correlated, the difference is more precise than separate intervals suggest.

    Parameters
    ----------
    y_true : array_like
        The label of each trial.
    score_a, score_b : array_like
        Each system's score for every trial.
    metric, level, resamples, seed
        See `Scores.confidence_interval`.
    pos_label, sample_weight, groups, distances
        See `Scores.from_labels`. Pass ``groups`` if trials share speakers or subjects.

    Returns
    -------
    difference, low, high, p_value : float
        ``metric(a) - metric(b)``, its interval, and the two-sided p-value of no difference, which
        is at least ``2 / (resamples + 1)``. It is also at least a sign test's ``2 ** (1 - n)``,
        where n is the number of groups, or else trials, in the class that has fewer.

    Raises
    ------
    ValueError
        If a class has too few groups or trials, as for `Scores.confidence_interval`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y, noise = np.arange(1000) % 2, rng.normal(size=1000)
    >>> result = fk.compare(y, 2.1 * y + noise, 2 * y + noise, fk.Scores.auc)
    >>> 0 < result.low < result.difference < result.high < 0.02, result.p_value < 0.01
    (True, True)
    """
    check_metric(metric)
    bootstrap = Bootstrap(level, resamples, seed)
    scores = {"score_a": score_a, "score_b": score_b}
    systems, _ = validate_trials(y_true, scores, pos_label, sample_weight, groups, distances)

    def evaluate_system(sorted_scores: _core.SortedScores) -> float:
        return evaluate_metric(metric, Scores._wrap(sorted_scores, systems[0].distances))

    def compute_difference(pair: Iterable[_core.SortedScores]) -> float:
        a, b = map(evaluate_system, pair)
        return 0.0 if a == b else a - b  # avoids NaN for two infinite costs

    sorted_systems = [trials.sort() for trials in systems]
    sample_size = bootstrap.validate_sample_size(sorted_systems[0])
    difference = compute_difference(sorted_systems)
    # The system with the higher metric is the reference, so swapping them only negates the result.
    step = 1 if difference >= 0 else -1
    pairs = _draw_paired_resamples(
        systems[::step], sorted_systems[::step], bootstrap, sample_size.draw_fraction
    )
    values = bootstrap.collect_values(compute_difference(pair[::step]) for pair in pairs)
    tail_count = int(min((values <= 0).sum(), (values >= 0).sum()))
    p_value = min(1.0, 2 * (tail_count + 1) / (len(values) + 1))
    low, high = bootstrap.compute_interval(values)
    # The sign test: the probability that every unit favors the same one of two equal systems.
    min_p_value = 0.5 ** (sample_size.unit_count - 1)
    if min_p_value > 1 - bootstrap.level:
        low, high = min(low, 0.0), max(high, 0.0)
    return Comparison(difference, low, high, max(p_value, min_p_value))


def _draw_paired_resamples(
    systems: list[Trials],
    sorted_systems: list[_core.SortedScores],
    bootstrap: Bootstrap,
    draw_fraction: float,
) -> Iterator[tuple[_core.SortedScores, _core.SortedScores]]:
    """Yield resamples in which the second system has the trials drawn for the first."""
    reference, other = systems
    sorted_reference, sorted_other = sorted_systems
    mode = _core.ResamplingMode.STANDARD
    if reference.group_ids is None:
        with reference.translate_errors():
            indices = _core.compute_sorted_indices(reference.orient(), other.orient())
        sorted_other, mode = other._replace(group_ids=indices).sort(), _core.ResamplingMode.PAIRED
    for seeds in bootstrap.generate_seed_batches(2 * len(reference.scores)):
        yield from zip(
            sorted_reference.draw_resamples(seeds, _core.ResamplingMode.STANDARD, draw_fraction),
            sorted_other.draw_resamples(seeds, mode, draw_fraction),
            strict=True,
        )
