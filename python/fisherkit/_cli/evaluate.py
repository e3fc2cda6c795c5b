"""The ``evaluate`` subcommand: reads score files and formats their report."""

import json
import math
import re
import sys
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np

from .._io.formats import ReadOptions
from .._io.reader import MetadataColumn, ScoreFile, read_class_files, read_files
from .._io.vocabulary import format_list
from .._metrics.formatting import escape_control_characters
from .._metrics.scores import Scores
from .._metrics.trials import validate_trials
from .._reporting.conditions import encode_conditions, sort_conditions
from .._reporting.report import report
from .._reporting.table import Report, Row
from .._validation.arrays import Array

type Conditions = tuple[Array, list[str | None]]  # each trial's code, and each code's name


def run_evaluate(arguments: Namespace) -> str:
    """Return the text for standard output. The interpretation goes to standard error."""
    if arguments.plot:
        from .plotting import save_det_plot  # a missing extra fails before any file is read

    rows: list[Row] = []
    scores: dict[str | None, Scores] = {}
    conditions: dict[str | None, list[tuple[str, Scores]]] = {}
    for name, file, y_score, groups in _read_systems(arguments):
        system_report = _compute_system_report(name, file, y_score, groups, arguments)
        rows += system_report.rows
        scores |= system_report.scores
        if arguments.plot and arguments.by:
            conditions[name] = _split_scores(file, y_score, scores[name], arguments.by)
    combined_report = system_report  # every system's report has the same options
    combined_report.rows, combined_report.scores = rows, scores
    if arguments.plot:
        save_det_plot(scores, conditions, arguments.method, arguments.plot)
    if arguments.json:
        _log_lines(*combined_report._format_notes())
    if any(row.get("eer_low", 0) is None for row in rows) and not arguments.independent:
        _log_lines(
            "Some intervals are missing. If a class has too few groups, choose other columns with "
            "--group, or use --independent, whose intervals are too narrow for correlated trials."
        )
    return _format_json(rows) if arguments.json else str(combined_report)


def _log_lines(*lines: str) -> None:
    for line in lines:
        print(escape_control_characters(line), file=sys.stderr)


def _make_read_options(arguments: Namespace) -> ReadOptions:
    where: dict[str, list[str]] = {}
    for column, value in arguments.where:
        where.setdefault(column, []).append(value)
    return ReadOptions(
        scores=arguments.score,
        label=arguments.label,
        positive=arguments.positive,
        repeats=arguments.repeats,
        format=arguments.format,
        id_columns=arguments.id,
        where=where,
        encoding=arguments.encoding,
    )


def _find_identity_columns(file: ScoreFile) -> list[MetadataColumn]:
    """Return the enrollment and test IDs, or only the former, or nothing."""
    by_role = {item.column.role: item for item in reversed(file.metadata)}
    for roles in (["claimed", "real"], ["enroll", "test"]):
        if all(role in by_role for role in roles):
            return [by_role[role] for role in roles]
    if len(joined := [item for item in file.metadata if item.column.is_joined]) == 2:
        return joined
    return [by_role["enroll"]] if "enroll" in by_role else []


def _select_groups(file: ScoreFile, arguments: Namespace) -> Array | None:
    """Return the groups that --intervals resamples, and log the choice."""
    columns = [file.get_metadata(name) for name in arguments.group]
    if not columns and not arguments.independent:
        columns = _find_identity_columns(file)
    if not columns:
        _log_lines(
            "intervals resample independent trials; if they share speakers or subjects, use --group"
        )
        return None
    _log_lines(
        f"intervals resample the IDs in column {format_list(item.column for item in columns)}"
    )
    ids = [item.read_values(as_text=True) for item in columns]
    return np.column_stack(ids) if len(ids) == 2 else ids[0]


def _read_systems(
    arguments: Namespace,
) -> Iterator[tuple[str | None, ScoreFile, Array, Array | None]]:
    options = _make_read_options(arguments)
    files: Iterable[ScoreFile]
    if arguments.paths:
        files = read_files(arguments.paths, arguments.key, options)
    else:
        files = [read_class_files(arguments.positives, arguments.negatives, options)]
    for file_name, file in zip(_make_system_names(arguments.paths), files, strict=True):
        _log_lines(*file.interpretation)
        groups = _select_groups(file, arguments) if arguments.intervals else None
        for column, y_score in file.scores.items():
            name = ": ".join(filter(None, [file_name, column if len(file.scores) > 1 else None]))
            yield name or None, file, y_score, groups


def _make_system_names(paths: Sequence[str]) -> Sequence[str | None]:
    """Return None for a single file, else the file names if distinct, else the paths."""
    if len(paths) < 2:
        return [None]
    path, count = Counter(paths).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{path} is given twice")
    names = [PurePath(path).name for path in paths]
    return names if len(set(names)) == len(names) else paths


def _compute_system_report(
    name: str | None, file: ScoreFile, y_score: Array, groups: Array | None, arguments: Namespace
) -> Report:
    """Return the pooled row, then a row per negative class, then the rows of each --by column."""
    partitions = list(_encode_conditions(file, arguments.by))
    system_report = report(
        file.labels.y_true,
        {name: y_score},
        by={index: codes for index, (codes, _) in enumerate(partitions)},
        method=arguments.method,
        p_target=arguments.p_target,
        c_miss=arguments.c_miss,
        c_fa=arguments.c_fa,
        fprs=arguments.fpr,
        llr=arguments.llr,
        intervals=arguments.intervals,
        groups=groups,
        distances=arguments.distances,
    )
    rows_by_partition: dict[int | None, list[Row]] = defaultdict(list)
    for row in system_report.rows:
        rows_by_partition[row.pop("by")].append(row)
    rows = rows_by_partition[None]  # the pooled row
    for index, (_, names) in enumerate(partitions):
        named = (row | {"condition": names[row["condition"]]} for row in rows_by_partition[index])
        visible_rows = (row for row in named if row["condition"] is not None)
        rows += sorted(visible_rows, key=lambda row: _make_natural_sort_key(str(row["condition"])))
    system_report.rows = rows
    return system_report


def _split_scores(
    file: ScoreFile, y_score: Array, pooled: Scores, by: Sequence[str]
) -> list[tuple[str, Scores]]:
    """Return the name and the scores of each condition, in the order of the report's rows."""
    (trials,), _ = validate_trials(
        file.labels.y_true, {"y_score": y_score}, None, None, None, pooled.distances
    )
    named_scores = []
    for codes, names in _encode_conditions(file, by):
        breakdown = encode_conditions(codes, "by", trials)
        conditions = sort_conditions(trials, pooled, breakdown, add_binned_class=True)
        named = [
            (name, Scores._wrap(scores, pooled.distances))
            for index, scores in conditions.items()
            if (name := names[breakdown.conditions[index]]) is not None
        ]
        named_scores += sorted(named, key=lambda item: _make_natural_sort_key(item[0]))
    return named_scores


def _encode_conditions(file: ScoreFile, by: Sequence[str]) -> Iterator[Conditions]:
    columns = [file.get_metadata(name) for name in by]
    labels = file.labels
    if len(labels.names) > 2 and not any(item.column is labels.column for item in columns):
        yield labels.classes, [None, *labels.names[1:]]  # the positives' row is the pooled one
    for item in columns:
        codes, values = item.encode()
        prefix = f"{item.column.name}=" if len(columns) > 1 else ""
        yield codes, [prefix + value for value in values]


def _make_natural_sort_key(name: str) -> list[Any]:
    """Return a key that sorts "5 dB" before "10 dB"."""
    parts = re.split(r"(\d{1,18})", name)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _format_json(rows: list[Row]) -> str:
    # JSON has no literal for infinity, but parsers round 1e999 to it.
    def format_value(value: Any) -> str:
        is_infinite = isinstance(value, float) and math.isinf(value)
        return f"{'-' * (value < 0)}1e999" if is_infinite else json.dumps(value)

    lines = (
        ", ".join(f'"{key}": {format_value(value)}' for key, value in row.items()) for row in rows
    )
    return "[\n" + ",\n".join(f"  {{{line}}}" for line in lines) + "\n]"
