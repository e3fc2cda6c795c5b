"""Reads the trials to score, and the map from enrollment models to their utterances."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .. import _core
from .._validation.arrays import Array
from . import roles
from .dialect import WHITESPACE
from .embeddings import find_duplicates
from .files import FilePath, decode_text, format_path, load_bytes
from .formats import ID_ROLES, ReadOptions, assign_roles
from .reader import describe_table
from .table import Column, Table
from .vocabulary import SIDES, format_count, format_list, get_header_role, quote_text

_LINES_PER_BLOCK = 1 << 14


class IdIndex:
    """The hash index of distinct IDs, as a table of one quoted column that trials can join."""

    def __init__(self, name: str, ids: list[str]) -> None:
        self.ids = ids
        lines = "\n".join(ids).replace('"', '""').replace("\n", '"\n"')
        text = np.frombuffer(bytearray(f'"{lines}"', "utf-8"), "u1")
        cells = _core.TextTable(text, WHITESPACE, 1)
        self.row_index = _core.RowIndex(cells, [0])
        is_aligned = cells.row_count == len(ids) and not cells.skipped_lines.malformed_count
        if not is_aligned or self.row_index.has_duplicates:  # the table trims its cells
            key = next((x for x in ids if x != x.strip() or {*x} & {*"\r\n"}), max(ids, key=len))
            raise ValueError(
                f"{name}: no trial can name the ID {quote_text(key)}. Remove line breaks and "
                "surrounding spaces from the IDs, and keep them under 64 KiB"
            )


class TrialList(NamedTuple):
    table: Table
    enroll: Column
    test: Column
    is_target: Array | None
    interpretation: str

    def find_rows(self, columns: list[Column], index: IdIndex, problem: str) -> Array:
        """Return the row of each ID, by column and trial. `problem` describes an unknown ID."""
        for column in columns:
            if column.header and column.header in index.ids:
                raise self.table.make_error(
                    f"line {self.table.dialect.first_line} may be a header or a trial, because "
                    f"{quote_text(column.header)} is an ID: start with a header such as "
                    "'enroll test'"
                )
        rows = np.stack(
            [self.table.find_rows(index.row_index, [column]) for column in columns], dtype=np.intp
        )
        if len(unknown := np.flatnonzero(rows.min(axis=0) < 0)):
            first_column = columns[rows[:, unknown[0]].argmin()]
            raise self.table.make_row_error(unknown, "trial", problem, [first_column])
        return rows

    def format_scores(self, scores: Array) -> Iterator[bytes]:
        """Yield blocks of the lines ``enroll test score``, with the label if there is one."""
        for first_row in range(0, self.table.row_count, _LINES_PER_BLOCK):
            yield self.table.cells.format_score_lines(
                self.enroll.index,
                self.test.index,
                scores,
                self.is_target,
                first_row,
                _LINES_PER_BLOCK,
            )


def read_trial_list(path: FilePath, options: ReadOptions) -> TrialList:
    header_names = frozenset(name for name in map(str, options.id_columns) if not name.isdecimal())
    table = Table(
        path,
        options.encoding,
        has_labels=True,
        is_header=_is_trial_header,
        header_names=header_names,
    )
    id_columns = [table.get_column(name) for name in options.id_columns]
    has_label_flag = options.label is not None or options.positive is not None
    labels = None
    if len(table.columns) > 2 or has_label_flag:
        assign_roles(table, options, is_key=True)
        if has_label_flag or _expects_labels(table, id_columns):
            labels = _read_labels(table, options)
    enroll, test = id_columns or _find_id_columns(table)
    _check_one_channel_per_id(table, test)
    interpretation = f"{describe_table(table, labels, is_key=True)}, "
    interpretation += "" if labels else "no labels, "
    interpretation += f"enrollment column {enroll}, test column {test}"
    return TrialList(table, enroll, test, labels.y_true if labels else None, interpretation)


def _is_trial_header(names: list[str]) -> bool:
    """In a list of two IDs, no column of numbers or labels tells a header from a trial."""
    return len(names) != 2 or all(get_header_role(name) in ID_ROLES for name in names)


def _read_labels(table: Table, options: ReadOptions) -> roles.Labels:
    try:
        return roles.read_labels(table, options.positive, is_key=True, allows_one_class=True)
    except ValueError as error:
        if options.id_columns:
            raise
        advice = "If the trials have no labels, give --id ENROLL_COLUMN --id TEST_COLUMN"
        raise ValueError(f"{error}. {advice}") from None


def _check_one_channel_per_id(table: Table, test: Column) -> None:
    """In NIST's lists, the two sides of a call share a segment ID but are different speakers."""
    for column in table.columns:
        if column.header.lower() in ("side", "channel") and len(column.encoded.values) > 1:
            id_codes, channel_codes = test.encoded.codes, column.encoded.codes
            first_rows = np.unique(id_codes, return_index=True)[1]
            if len(rows := np.flatnonzero(channel_codes != channel_codes[first_rows[id_codes]])):
                problem = (
                    f"whose test ID also occurs with another {column}, although an ID has one "
                    "embedding (append the channel to the IDs)"
                )
                raise table.make_row_error(rows, "trial", problem, [test, column])


def _expects_labels(table: Table, id_columns: list[Column]) -> bool:
    """Return whether some column may hold labels. `read_labels` then finds it, or raises."""
    if table.get_columns("label", "claimed"):
        return True
    others = [c for c in table.get_columns(None) if c not in id_columns and not c.is_frame_index]
    if any(column.has_labels for column in others):
        return True
    if id_columns or table.get_columns(*ID_ROLES):
        return any((get_header_role(c.header) or "").startswith("label") for c in others)
    return len(others) > 2


def _find_id_columns(table: Table) -> list[Column]:
    columns = table.get_columns(None, *ID_ROLES)
    columns = [column for column in columns if not column.is_frame_index]
    by_side = [[column for column in columns if column.side == side] for side in SIDES]
    if all(len(matches) == 1 for matches in by_side):
        return [matches[0] for matches in by_side]
    if len(columns) < 2:
        problem = "a trial requires an enrollment ID and a test ID"
        raise table.make_error(f"{problem}, but the first is {table.quote_row(0)}")
    if len(columns) > 2 or columns[0].side == columns[1].side is not None:
        problem = f"the IDs may be in any of the columns {format_list(columns)}"
        raise table.make_error(f"{problem}: give --id ENROLL_COLUMN --id TEST_COLUMN")
    is_swapped = columns[0].side == "test" or columns[1].side == "enroll"
    return columns[::-1] if is_swapped else columns


class EnrollmentMap(NamedTuple):
    models: list[str]
    model_indices: Array  # for each listed utterance
    embedding_rows: Array


def read_enrollment_map(
    path: FilePath, embedding_ids: list[str], encoding: str | None
) -> EnrollmentMap:
    """Read Kaldi's spk2utt: on each line, a model and then its utterances."""
    name = format_path(path)
    lines = decode_text(load_bytes(path), name, encoding).splitlines()
    entries = [(number, ids) for number, line in enumerate(lines, 1) if (ids := line.split())]
    if not entries:
        raise ValueError(f"{name} has no models")

    def raise_if_any(cases: list[tuple[int, str]], noun: str, problem: str) -> None:
        if cases:
            number, key = cases[0]
            raise ValueError(
                f"{name}: {format_count(len(cases), noun)} {problem}; the first is line {number}: "
                f"{quote_text(key)}. Each line must be 'model utterance utterance ...'"
            )

    models = [ids[0] for _, ids in entries]
    duplicates = [(entries[index][0], models[index]) for index in find_duplicates(models)]
    raise_if_any(duplicates, "model", "with a duplicated ID")
    raise_if_any([(n, ids[0]) for n, ids in entries if len(ids) < 2], "model", "without utterances")
    repeats = [(n, ids[1 + index]) for n, ids in entries for index in find_duplicates(ids[1:])]
    raise_if_any(repeats, "utterance", "repeated within a model")
    rows_by_id = {key: row for row, key in enumerate(embedding_ids)}
    unknown = [(n, key) for n, ids in entries for key in ids[1:] if key not in rows_by_id]
    raise_if_any(unknown, "utterance", "without an embedding")
    return EnrollmentMap(
        models,
        np.arange(len(models)).repeat([len(ids) - 1 for _, ids in entries]),
        np.array([rows_by_id[key] for _, ids in entries for key in ids[1:]]),
    )
