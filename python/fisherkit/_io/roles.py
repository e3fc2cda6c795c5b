"""Reads the labels and the scores. A role that is still unassigned needs exactly one candidate."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .._validation.arrays import Array
from . import vocabulary
from .dialect import WHITESPACE
from .table import Column, Table
from .vocabulary import BOOLEANS, format_list, get_header_role, normalize_label, quote_text


class Labels(NamedTuple):
    classes: Array  # each trial's index into `names`
    names: list[str]  # the positive class, and then each negative class
    column: Column | None = None

    @property
    def y_true(self) -> Array:
        return np.asarray(self.classes == 0)


def _assign_only_candidate(table: Table, candidates: list[Column], role: str, advice: str) -> None:
    if len(candidates) > 1:
        problem = f"the {role}s may be in any of the columns {format_list(candidates)}"
        raise table.make_error(f"{problem}: choose with --{role}")
    if not candidates:
        problem = f"no column of {role}s; the first trial is {table.quote_row(0)}"
        raise table.make_error(f"{problem}. Name the column with --{role}{advice}")
    candidates[0].role = role


def read_labels(
    table: Table, positive: str | None, *, is_key: bool = False, allows_one_class: bool = False
) -> Labels:
    candidates = table.get_columns("label")
    if not candidates and positive is None and table.get_columns("claimed"):
        return _read_bob_labels(table)
    advice = " and its positive value with --positive"
    advice += "" if is_key else ", or give the file of labels as --key"
    if not is_key and not table.dialect.header and len(table.columns) in (4, 5):
        advice += ". If equal identities mark the genuine trials, use --format bob"
    candidates = candidates or _find_label_candidates(table, positive, is_key)
    _assign_only_candidate(table, candidates, "label", advice)
    return decode_labels(table, candidates[0], positive, allows_one_class=allows_one_class)


def _find_label_candidates(table: Table, positive: str | None, is_key: bool) -> list[Column]:
    columns = [c for c in table.get_columns(None) if not (c.has_fractions or c.is_frame_index)]
    if positive is not None:
        return [column for column in columns if normalize_label(positive) in column.classes]
    known = [column for column in columns if column.has_labels]
    known = [column for column in known if len(column.classes) > 1] or known
    if is_key and not table.dialect.header:  # beside trial types, 0/1 or Y/N is an ID or condition
        known = [column for column in known if "nontarget" in column.classes] or known
    if any(column.classes & vocabulary.DOMAIN_LABELS for column in known):
        return known

    def has_classes(column: Column) -> bool:
        max_count = 10 if (get_header_role(column.header) or "").startswith("label") else 2
        return len(set(column.sample)) <= max_count < table.row_count and len(column.classes) > 1

    # Beside a generic 0/1 column, any other column of two values is also a candidate.
    return [column for column in columns if column in known or has_classes(column)]


def decode_labels(
    table: Table, column: Column, positive: str | None, *, allows_one_class: bool = False
) -> Labels:
    if not column.classes:
        raise table.make_error(
            f"column {column} has too many values for labels (over 1,000 distinct ones): "
            "choose another with --label"
        )
    if invalid := column.classes & vocabulary.MISSING_LABELS:
        rows = np.flatnonzero(column.map_cells(lambda cell: normalize_label(cell) in invalid))
        raise table.make_row_error(rows, "missing label", f"in column {column}", [column])
    if positive is None and (invalid := column.classes - vocabulary.LABELS):
        rows = np.flatnonzero(column.map_cells(lambda cell: normalize_label(cell) in invalid))
        advice = ". Name the positive label with --positive, or another column with --label"
        raise table.make_row_error(rows, "unknown label", f"in column {column}", [column], advice)
    accepted = vocabulary.POSITIVES if positive is None else {normalize_label(positive)}
    positives = column.classes & accepted
    names = [*positives, *sorted(column.classes - positives)]
    listed = f"column {column} has the labels {format_list(map(quote_text, sorted(names)))}"
    # In a column named "is_spoof", 1 may mark either class.
    is_negated = vocabulary.names_negative_class(column.header)
    is_ambiguous = {"0", "-1"} <= column.classes or (is_negated and column.classes <= BOOLEANS)
    if len(positives) > 1 or (positive is None and is_ambiguous):
        raise table.make_error(f"{listed}: name the positive one with --positive")
    if allows_one_class and (positives or positive is None):
        names = names if positives else ["target", *names]
    elif not positives or len(names) == 1:
        raise table.make_error(f"no {'negative' if positives else 'positive'} trial: {listed}")
    dtype = np.min_scalar_type(len(names)).type
    return Labels(column.map_cells(lambda x: dtype(names.index(normalize_label(x)))), names, column)


def _read_bob_labels(table: Table) -> Labels:
    """bob writes no label: a trial is genuine if its claimed identity is the probe's real one."""
    (claimed,), (real,) = table.get_columns("claimed"), table.get_columns("real")
    for column in (claimed, real):
        if "" in column.encoded.values:
            rows = np.flatnonzero(column.map_cells(lambda cell: not cell))
            raise table.make_row_error(rows, "empty ID", f"in column {column}")
    is_attack = real.map_cells(lambda cell: cell.partition("/")[0] == "attack")
    for column in table.get_columns("attack_type"):
        is_attack = column.map_cells(lambda cell: cell.lower() not in vocabulary.MISSING_VALUES)
    classes = np.where(is_attack, 2, ~real.compare_cells(claimed))
    labels = Labels(classes, ["genuine", "impostor", "attack"])
    return drop_absent_classes(labels, f"{table.name}, by columns {claimed} and {real},")


def drop_absent_classes(labels: Labels, subject: str) -> Labels:
    present = np.flatnonzero(np.bincount(labels.classes))
    if len(present) < 2 or present[0] != 0:
        raise ValueError(f"{subject} has no {'negative' if 0 in present else 'positive'} trial")
    names = [labels.names[index] for index in present]
    return Labels(np.searchsorted(present, labels.classes), names, labels.column)


def check_not_decisions(
    table: Table, column: Column, y_true: Array, scores: Iterable[Array]
) -> None:
    """Reject labels that a threshold reproduces, unless named and the only candidate."""
    is_named = get_header_role(column.header) in ("label", "label_alias")
    is_declared = table.format_name != "table" and column.classes & vocabulary.DOMAIN_LABELS
    others = [c for c in table.get_columns(None) if c.has_labels and len(set(c.sample)) > 1]
    is_trusted = (is_named or is_declared) and not others
    if not is_trusted and any(is_threshold_of(y_true, s) for s in scores):
        raise table.make_error(
            f"column {column} is exactly a threshold of the scores, so it may hold the system's "
            "decisions: give the true labels as --key, or name their column with --label"
        )


def is_threshold_of(y_true: Array, scores: Array) -> bool:
    """Return whether one threshold on the scores, in either direction, reproduces `y_true`."""
    for step in (101, 1):  # a subsample refutes it for most files
        positives, negatives = scores[::step][y_true[::step]], scores[::step][~y_true[::step]]
        is_above = positives.min(initial=np.inf) > negatives.max(initial=-np.inf)
        if not is_above and positives.max(initial=-np.inf) >= negatives.min(initial=np.inf):
            return False
    return True


def find_score_candidates(table: Table) -> list[Column]:
    columns = [c for c in table.get_columns(None) if c.can_be_scores or len(table.columns) == 1]
    columns = [column for column in columns if not column.is_joined]
    if any(column.has_fractions for column in columns):
        varying = [c for c in columns if len(set(c.sample)) > 1]
        columns = [c for c in varying if not (c.has_labels or c.is_counter)] or columns
    return table.get_columns("score") or columns


def read_score_columns(table: Table, names: Sequence[str | int]) -> dict[str, Array]:
    if not names:
        candidates = find_score_candidates(table)
        _assign_only_candidate(table, candidates, "score", "")
        _check_score_column(table, candidates[0])
    columns = [table.get_column(name) for name in names] or table.get_columns("score")
    return {column.name: _parse_scores(table, column) for column in columns}


def _check_score_column(table: Table, column: Column) -> None:
    """Reject the files in which the only candidate for the scores may be something else."""
    others = [c for c in table.columns if c is not column and c.role != "label" and not c.is_joined]
    if get_header_role(column.header) == "score":
        # A title such as "Similarity results" looks like a header, and may name a column of IDs.
        others = [c for c in others if c.has_fractions and c.role in (None, "id")]
        if others and table.dialect.separator == WHITESPACE and not column.has_fractions:
            raise table.make_error(
                f"column {column} is named as the scores but holds integers, while column "
                f"{others[0]} holds fractions. The header may be a title: choose with --score"
            )
        return
    if not all(map(str.isdigit, column.sample)):
        has_index_row = all(c.sample[0] == str(c.index) for c in table.columns)
        if has_index_row and not table.dialect.header and all("." in x for x in column.sample[1:]):
            problem = "the first line may be a trial or pandas' column numbers"
            raise table.make_error(f"{problem}: remove it, or write its score as {column.index}.0")
        return
    has_neighbor = any(abs(c.index - column.index) == 1 and c.numbers for c in others)
    if has_neighbor and table.dialect.separator == "," and not table.dialect.header:
        raise table.make_error(f"column {column} may be split at a decimal comma: use --score")
    is_key = table.get_columns("label") and len(set(column.sample)) == len(column.sample)
    other_cells = " ".join(cell for c in others if c.role is None for cell in c.sample)
    if (is_key and not others) or re.search(r"\d[.,]\d|%", other_cells):
        raise table.make_error(f"column {column} may hold scores or IDs: choose with --score")


def _parse_scores(table: Table, column: Column) -> Array:
    scores, mark = column.parse_numbers()
    if np.isnan(scores.min()):
        rows, noun = np.flatnonzero(np.isnan(scores)), "empty or non-numeric score"
        raise table.make_row_error(rows, noun, f"in column {column}", [column])
    # Spreadsheets that separate by semicolons group thousands by points, and others by commas.
    has_hundreds = any(re.fullmatch(r"-?\d{3}", cell) for cell in column.sample)
    if (mark == "." and has_hundreds) if table.dialect.separator == ";" else mark == ",":
        cells = [cell for cell in column.encoded.values if mark in cell]
        if cells and all(re.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}", cell) for cell in cells):
            problem = f"the {mark!r} of {cells[0]!r} may mark decimals or thousands"
            raise table.make_error(f"{problem}: use the other decimal mark, or no grouping")
    return scores
