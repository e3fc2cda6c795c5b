"""Reads score files, with or without a key, into labeled trials."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from .._validation.arrays import Array
from . import roles, vocabulary
from .files import FilePath
from .formats import ReadOptions, assign_roles
from .join import check_duplicates, format_pairs, join_tables
from .roles import Labels
from .table import Column, Table, find_columns
from .vocabulary import format_count, format_list, get_header_role, normalize_label, quote_text


class MetadataColumn(NamedTuple):
    """A column other than the scores, decoded on demand."""

    column: Column
    rows: Array | None = None  # of the trials, if reordered or filtered
    continuation: Column | None = None  # in the file of negatives

    def encode(self) -> tuple[Array, list[str]]:
        codes, values = self.column.encoded.codes, self.column.encoded.values
        if self.continuation:
            negatives = self.continuation.encoded
            merged, translation = np.unique_inverse(np.array(values + negatives.values, object))
            codes = translation[np.concatenate([codes, negatives.codes + len(values)])]
            values = merged.tolist()
        return codes if self.rows is None else codes[self.rows], values

    def read_values(self, *, as_text: bool = False) -> Array:
        """Return float64 if the column has fractions and only numbers, and otherwise text."""
        if self.column.has_fractions and not as_text:
            numbers = self.column.parse_numbers()[0]
            if not np.isnan(numbers.min()):
                return numbers if self.rows is None else numbers[self.rows]
        codes, values = self.encode()
        return np.asarray(np.array(values, object)[codes])


class ScoreFile(NamedTuple):
    labels: Labels
    scores: dict[str, Array]  # by column name
    metadata: list[MetadataColumn]  # the key's columns come first
    interpretation: list[str]

    def get_metadata(self, name: str) -> MetadataColumn:
        items = {item.column: item for item in self.metadata}
        if not (matches := find_columns(list(items), name)):
            names = format_list(items) or "none"
            raise ValueError(f"there is no column {name!r}; besides the scores there are: {names}")
        return items[matches[0]]

    def select_trials(self, where: Mapping[str, Sequence[str]]) -> ScoreFile:
        """Keep the trials that have one of the listed values in each column of `where`."""
        if not where:
            summary = "0 trials excluded"
            if any(item.column.alias == "subset" for item in self.metadata):
                summary += ", so all subsets are pooled: select one with --where subset=VALUE"
            return self._replace(interpretation=[*self.interpretation, summary])
        is_selected = np.ones(len(self.labels.classes), bool)
        for name, accepted in where.items():
            codes, values = self.get_metadata(name).encode()
            if unknown := [value for value in accepted if value not in values]:
                known = format_list(map(quote_text, values))
                raise ValueError(f"column {name!r} has no {unknown[0]!r} for --where, only {known}")
            is_selected &= np.array([value in accepted for value in values])[codes]
        rows = np.flatnonzero(is_selected)
        selection = " and ".join(f"{name}={'|'.join(values)}" for name, values in where.items())
        labels = self.labels._replace(classes=self.labels.classes[rows])
        excluded = format_count(len(is_selected) - len(rows), "trial")
        return ScoreFile(
            roles.drop_absent_classes(labels, f"the selection --where {selection}"),
            {name: values[rows] for name, values in self.scores.items()},
            [m._replace(rows=rows if m.rows is None else m.rows[rows]) for m in self.metadata],
            [*self.interpretation, f"{excluded} excluded, {len(rows):,} kept with {selection}"],
        )


@contextmanager
def _annotate_memory_errors(*paths: FilePath | None) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        names = format_list(filter(None, paths))
        raise MemoryError(f"out of memory while reading {names}. {error}".strip()) from error


def read_key(path: FilePath, options: ReadOptions) -> tuple[Table, Labels]:
    with _annotate_memory_errors(path):
        table = Table(path, options.encoding, has_labels=True)
        assign_roles(table, options._replace(scores=()), is_key=True)
        return table, roles.read_labels(table, options.positive, is_key=True)


def read_files(
    paths: Sequence[FilePath], key_path: FilePath | None, options: ReadOptions
) -> Iterator[ScoreFile]:
    """Read one file at a time. All must hold the same trials."""
    if [*paths, key_path].count("-") > 1:
        raise ValueError("'-' is given twice, but only one file can come from standard input")
    key = None if key_path is None else read_key(key_path, options)
    first: tuple[Table, Array, bool] | None = None
    for path in paths:
        with _annotate_memory_errors(path, key_path):
            table = Table(path, options.encoding, has_labels=key is None)
            assign_roles(table, options._replace(label=None) if key else options)
            if key:
                file = _read_keyed_file(table, *key, options)
            else:
                file = _read_labeled_file(table, options)
                y_true, y_score = file.labels.y_true, next(iter(file.scores.values()))
                has_ids = check_duplicates(table, options, y_score, y_true)
                if first:
                    _check_same_trials(table, y_true, *first[:2], options, has_ids and first[2])
                first = first or (table, y_true, has_ids)
            yield file.select_trials(options.where)


def describe_table(table: Table, labels: Labels | None = None, *, is_key: bool = False) -> str:
    parts = [f"{table.name}: format {table.format_name}", format_count(table.row_count, "trial")]
    if comment_count := len(table.cells.skipped_lines.comment_offsets):
        parts.append(f"{format_count(comment_count, 'comment line')} skipped")
    if not is_key:
        parts.append(f"score column {format_list(table.get_columns('score'))}")
    if labels:
        identities = " = ".join(map(str, table.get_columns("claimed", "real")))
        positive, *negatives = map(quote_text, labels.names)
        parts.append(f"label column {labels.column or identities}")
        parts.append(f"positive {positive}, negative {format_list(negatives) or 'none'}")
    return ", ".join(parts)


def _read_unkeyed_scores(table: Table, options: ReadOptions) -> dict[str, Array]:
    scores = roles.read_score_columns(table, options.scores)
    if table.columns[0].role != "score":
        # "#utt1 0.5 target" among lines without "#" may be a comment or a trial.
        rows = np.flatnonzero(table.text[table.cells.get_row_offsets()] == ord("#"))
        if 0 < len(rows) < table.row_count:
            advice = ". Add a space after '#' for a comment, or quote the ID"
            raise table.make_row_error(rows, "line", "with a leading '#'", (), advice)
    return scores


def _read_labeled_file(table: Table, options: ReadOptions) -> ScoreFile:
    labels = roles.read_labels(table, options.positive)
    scores = _read_unkeyed_scores(table, options)
    if labels.column and options.label is None:
        roles.check_not_decisions(table, labels.column, labels.y_true, scores.values())
    metadata = [MetadataColumn(column) for column in table.columns if column.role != "score"]
    return ScoreFile(labels, scores, metadata, [describe_table(table, labels)])


def _read_keyed_file(table: Table, key: Table, labels: Labels, options: ReadOptions) -> ScoreFile:
    # Unambiguous scores are assigned first, so that integer scores are not paired with IDs.
    candidates = roles.find_score_candidates(table)
    if len(candidates) == 1 and candidates[0].name not in (key.dialect.header or ()):
        candidates[0].role = "score"
    pairs, rows = join_tables(table, key, options) if candidates else ([], None)
    for column, key_column in pairs:
        column.is_joined = key_column.is_joined = True
    scores = roles.read_score_columns(table, options.scores)
    has_cm_scores = find_columns(table.get_columns("score"), "cm-score")
    if has_cm_scores and not options.label and find_columns(key.get_columns("label"), "asv-label"):
        raise key.make_error("for 'cm-score', choose 'cm-label' or 'asv-label' with --label")
    summary = f"joined on {format_pairs(pairs)}" if pairs else "joined by line"
    for column, y_true in _read_score_file_labels(table, scores, options.positive):
        mismatch_mask = labels.y_true != (y_true if rows is None else y_true[rows])
        if rows is None:
            _check_same_labels(table, mismatch_mask, key)
        count = format_count(int(mismatch_mask.sum()), "label")
        summary += f"; the key overruled {count} of column {column}"
    if rows is not None:
        scores = {name: values[rows] for name, values in scores.items()}
    others = [c for c in table.columns if c.role != "score" and not c.is_joined]
    metadata = [*map(MetadataColumn, key.columns), *(MetadataColumn(c, rows) for c in others)]
    lines = [describe_table(table), describe_table(key, labels, is_key=True), summary]
    return ScoreFile(labels, scores, metadata, lines)


def _read_score_file_labels(
    table: Table, scores: dict[str, Array], positive: str | None
) -> Iterator[tuple[Column, Array]]:
    """Yield the labels that a score file holds besides its key's, except for its decisions."""
    unassigned = [c for c in table.get_columns(None) if c.has_labels and not c.is_joined]
    for column in table.get_columns("label") or unassigned:
        is_shared = positive is not None and normalize_label(positive) in column.classes
        try:
            y_true = roles.decode_labels(table, column, positive if is_shared else None).y_true
        except ValueError:
            continue  # a placeholder, such as "target" on every line
        is_decision = any(roles.is_threshold_of(y_true, values) for values in scores.values())
        if column.role == "label" or not is_decision:
            yield column, y_true


def _check_same_labels(table: Table, mismatch_mask: Array, other: Table) -> None:
    if mismatch_mask.any():
        detail = f"with another label in {other.name}"
        raise table.make_row_error(np.flatnonzero(mismatch_mask), "trial", detail)


def _check_same_trials(
    table: Table, y_true: Array, first: Table, expected: Array, options: ReadOptions, by_id: bool
) -> None:
    if by_id and (rows := join_tables(table, first, options)[1]) is not None:
        _check_same_labels(first, y_true[rows] != expected, table)
    elif len(y_true) != len(expected) or y_true.sum() != expected.sum():
        raise table.make_error(
            f"{y_true.sum():,} positives in {len(y_true):,} trials, but {first.name} has "
            f"{expected.sum():,} in {len(expected):,}: systems must score the same trials"
        )


def read_class_files(positives: FilePath, negatives: FilePath, options: ReadOptions) -> ScoreFile:
    """Read one file for each class. The metadata are the other columns that both have."""
    if positives == negatives:
        raise ValueError(f"--positives and --negatives are both {positives}: give two files")
    with _annotate_memory_errors(positives, negatives):
        first, scores = _read_class_file(positives, options)
        second, negative_scores = _read_class_file(negatives, options)
        for name, values in zip(scores, negative_scores.values(), strict=True):
            scores[name] = np.concatenate([scores[name], values])
    metadata = [
        MetadataColumn(column, None, matches[0])
        for column in first.columns
        if column.role != "score" and (matches := find_columns(second.columns, column.name))
    ]
    classes = np.repeat(np.arange(2, dtype=np.uint8), [first.row_count, second.row_count])
    lines = [f"{describe_table(first)}, all positive", f"{describe_table(second)}, all negative"]
    file = ScoreFile(Labels(classes, ["positive", "negative"]), scores, metadata, lines)
    return file.select_trials(options.where)


def _read_class_file(path: FilePath, options: ReadOptions) -> tuple[Table, dict[str, Array]]:
    table = Table(path, options.encoding, has_labels=False)
    assign_roles(table, options)
    scores = _read_unkeyed_scores(table, options)
    # No key or label would reveal that a malformed first score was taken for a header.
    name = next(iter(scores))
    is_class_name = normalize_label(name).removesuffix("s") in vocabulary.LABELS
    is_score_name = get_header_role(name) or re.search(r"^\d+$|score|dist|cos|logit", name.lower())
    if not (options.scores or is_class_name or is_score_name):
        problem = f"{quote_text(name)} in line {table.dialect.first_line} is a non-numeric score"
        raise table.make_error(f"{problem}, unless it is a header: then name it with --score")
    return table, scores
