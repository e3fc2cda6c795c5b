"""The `report` function: standard metrics for each system and condition."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._metrics.bootstrap import Bootstrap
from .._metrics.operating_points import EerMethod
from .._metrics.scores import Scores
from .._metrics.trials import validate_trials
from .conditions import encode_conditions, sort_conditions
from .intervals import IntervalEstimator
from .rows import DEFAULT_FPRS, RowEvaluator, validate_metric_options
from .table import Report, Row


def report(
    y_true: ArrayLike,
    y_score: ArrayLike | Mapping[Any, ArrayLike],
    *,
    by: ArrayLike | Mapping[Any, ArrayLike] | None = None,
    method: EerMethod = "threshold",
    p_target: ArrayLike = 0.01,
    c_miss: float = 1.0,
    c_fa: float = 1.0,
    fprs: ArrayLike = DEFAULT_FPRS,
    llr: bool = False,
    intervals: bool = False,
    level: float = 0.95,
    resamples: int = 1000,
    seed: int = 0,
    pos_label: Any = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    distances: bool = False,
) -> Report:
    """Tabulate the standard metrics for one or several systems, pooled and by condition.

    Parameters
    ----------
    y_true : array_like
        The label of each trial.
    y_score : array_like or mapping
        The scores of one system, or a mapping from system names to scores.
    by : array_like or mapping, optional
        The condition of each trial. A condition with only one class, such as an attack, is
        evaluated against all trials of the other class. A mapping from names to such columns gives
        the conditions of each column in turn, and adds the column's name to each row as ``"by"``.
    method : {"threshold", "interpolated", "rocch", "midpoint", "kaldi", "asvspoof"}
        The method of `Scores.equal_error_rate`.
    p_target : float or sequence of float, default 0.01
        The priors of `Scores.min_dcf`. Each row's ``"costs"`` has one dict per prior, and its
        ``"min_dcf"`` is the cost at the first.
    c_miss, c_fa : float, default 1
        The costs of a miss and of a false alarm, for every prior.
    fprs : float or sequence of float, default (0.01, 0.001)
        The FPRs of `Scores.at_fpr`. Each row's ``"tprs"`` has one dict per rate. Its TPR is None if
        the rate is above 0 but below that of one false accept.
    llr : bool, default False
        Declares that the scores are natural-log likelihood ratios. It adds ``"act_dcf"`` to each
        cost, and ``"cllr"`` and ``"min_cllr"`` to each row.
    intervals : bool, default False
        Add `Scores.confidence_interval` for the EER, the AUC and each min DCF. Its bounds are
        None in a row that has too few trials or groups in one class.
    level : float, default 0.95
        The confidence level of the intervals.
    resamples : int, default 1000
        The number of resamples for each row.
    seed : int, default 0
        The seed of the random draws.
    pos_label : optional
        The label of the positives, as in `Scores.from_labels`.
    sample_weight : array_like, optional
        The weight of each trial.
    groups : array_like, optional
        The speaker or subject of each trial, or two columns with its enrollment and test
        identities. The intervals resample whole groups.
    distances : bool, default False
        If true, lower values mean positive.

    Returns
    -------
    Report
        It prints as a table, and its ``rows`` hold the metrics.

    Raises
    ------
    ValueError
        If the trials are invalid, as in `Scores.from_labels`, a condition is missing, or an option
        is out of range.

    Examples
    --------
    >>> kind = ["real", "real", "replay", "replay", "cloned", "cloned"]
    >>> table = fk.report([1, 1, 0, 0, 0, 0], [5, 3, 1, 2, 4, 0], by=kind)
    >>> [(row["condition"], row["eer"]) for row in table.rows]
    [(None, 0.5), ('cloned', 0.5), ('real', 0.5), ('replay', 0.0)]
    >>> fk.report([1, 1, 0, 0], [5, 3, 1, 4], p_target=[0.01, 0.9]).rows[0]["costs"]
    [{'p_target': 0.01, 'min_dcf': 0.5}, {'p_target': 0.9, 'min_dcf': 0.5}]
    """
    options = validate_metric_options(method, p_target, c_miss, c_fa, fprs, llr)
    bootstrap = Bootstrap(level, resamples, seed)
    names, arguments = _get_named_columns(y_score, "y_score")
    if not names:
        raise ValueError("y_score is an empty mapping: it needs at least one system")
    by_names, by_columns = ([], {}) if by is None else _get_named_columns(by, "by")
    systems, by_columns = validate_trials(
        y_true, arguments, pos_label, sample_weight, groups, distances, by_columns
    )
    breakdowns = [
        encode_conditions(column, name, systems[0]) for name, column in by_columns.items()
    ]

    def make_names(system: Any, by_name: Any, condition: Any) -> Row:
        column = {"by": by_name} if isinstance(by, Mapping) else {}
        return {"system": system, **column, "condition": condition}

    rows, pooled_scores = [], {}
    for name, trials in zip(names, systems, strict=True):
        # A condition takes its missing class from the pooled trials, which must not be counted.
        pooled = pooled_scores[name] = (
            Scores._wrap(trials.sort(), trials.distances)
            if breakdowns
            else Scores._from_trials(trials)
        )
        evaluator = RowEvaluator(pooled, options)
        rows.append(make_names(name, None, None) | evaluator.compute_row(pooled))
        if intervals:
            estimator = IntervalEstimator(pooled, options, bootstrap)
            estimator.add_intervals(rows[-1], pooled)
        for by_name, breakdown in zip(by_names, breakdowns, strict=True):
            conditions = sort_conditions(trials, pooled, breakdown, add_binned_class=True)
            condition_rows = {
                index: make_names(name, by_name, _to_json_value(breakdown.conditions[index]))
                | evaluator.compute_row(Scores._wrap(scores, trials.distances))
                for index, scores in conditions.items()
            }
            conditions.clear()  # frees the scores before the next sort
            if intervals:
                estimator.add_condition_intervals(
                    condition_rows,
                    sort_conditions(trials, pooled, breakdown, add_binned_class=False),
                )
            rows += condition_rows.values()
    return Report(
        rows, pooled_scores, method, options.p_target, bootstrap.level, float(c_miss), float(c_fa)
    )


def _get_named_columns(value: Any, argument: str) -> tuple[list[Any], dict[str, Any]]:
    """Return the columns' names, and the columns keyed by their names in error messages."""
    if not isinstance(value, Mapping):
        return [None], {argument: value}
    names = [_to_json_value(name) for name in value]
    if len(set(names)) < len(names):
        raise ValueError(
            f"{argument} has duplicate names after conversion to text: {names}. Rename them"
        )
    return names, {f"{argument}[{n!r}]": v for n, v in zip(names, value.values(), strict=True)}


def _to_json_value(name: Any) -> Any:
    """Convert a name to a type that JSON can represent."""
    if isinstance(name, np.generic) and name.dtype.kind not in "mM":
        name = name.item()
    if isinstance(name, bytes):
        return name.decode("utf-8", "backslashreplace")
    if isinstance(name, Decimal):
        return float(name)
    return name if name is None or type(name) in (str, int, float, bool) else str(name)
