"""Pairs the ID columns of two files, and matches their rows one to one by a hash join."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse

import numpy as np

from .._validation.arrays import Array
from .formats import ID_ROLES, ReadOptions
from .table import Column, Table
from .vocabulary import SIDES, format_count, format_list, normalize_name

type ColumnPair = tuple[Column, Column]  # a column of the score file, and one of the key

# Common columns are added to the ID in this order, until it identifies the key's trials.
_KNOWN_ID, _OTHER, _CONDITION, _FRACTIONAL, _COUNTER = range(5)
# Without a key, columns count as IDs if at most these fractions of the trials repeat with another
# score. Speakers are distinct only among the negatives, and conditions in neither class.
_MAX_REPEATED_OVERALL, _MAX_REPEATED_IN_CLASS = 0.1, 0.25
_REPEATS_ADVICE = ". To keep repeated trials, use --repeats"


def format_pairs(pairs: list[ColumnPair]) -> str:
    return f"column {format_list(f'{column} = {key_column}' for column, key_column in pairs)}"


def join_tables(
    table: Table, key: Table, options: ReadOptions
) -> tuple[list[ColumnPair], Array | None]:
    """Return the join columns, and the table's row for each row of the key, or None if by line."""
    if options.id_columns:
        names = [str(option).partition("=") for option in options.id_columns]
        pairs = [(table.get_column(a), key.get_column(b or a)) for a, _, b in names]
        rows = _match_unique_rows(table, key, pairs)
        return pairs, _match_rows(table, key, pairs, options.repeats) if rows is None else rows
    # Where both files declare the same IDs, no values need to be compared to pair the columns.
    sides, key_sides = ({c.role: c for c in file.get_columns(*SIDES)} for file in (table, key))
    if sides and sides.keys() == key_sides.keys() and not table.dialect.header:
        pairs = [(sides[role], key_column) for role, key_column in key_sides.items()]
        if (rows := _match_unique_rows(table, key, pairs)) is not None:
            return pairs, rows
    if not (pairings := _find_pairings(table, key)):
        _check_join_by_line(table, key)
        return [], None
    joins: list[tuple[list[ColumnPair], Array]] = []
    for pairs in pairings:
        if joins and _is_ordered_by_side(joins[0][0], pairs):
            continue
        if (rows := _match_unique_rows(table, key, pairs)) is None and options.repeats:
            with suppress(ValueError):
                rows = _match_rows(table, key, pairs, allow_repeats=True)
        if rows is not None:
            joins.append((pairs, rows))
    if not joins:
        _match_rows(table, key, pairings[0], options.repeats)  # raises the error
    pairs, rows = joins[0]
    for other_pairs, other_rows in joins[1:]:
        if not np.array_equal(rows, other_rows):
            choices = f"on {format_pairs(pairs)}, but also on {format_pairs(other_pairs)}"
            raise table.make_error(f"matches {key.name} {choices}: choose with --id")
    for column, other in pairs:
        if column.is_frame_index and column.is_counter and not other.is_counter:
            advice = f"use --id {shlex.quote(f'{column.name}={other.name}')} to join on it"
            advice += ", or remove it"
            raise table.make_error(f"column {column} may be IDs or row numbers: {advice}")
    return pairs, rows


def _is_ordered_by_side(pairs: list[ColumnPair], swapped: list[ColumnPair]) -> bool:
    """Return whether `swapped` only exchanges sides that both files fix by name or position."""
    files = zip(*pairs[:2], strict=True)
    has_same_columns = {c for pair in pairs for c in pair} == {c for pair in swapped for c in pair}
    return has_same_columns and all(any(c.side or not c.header for c in x) for x in files)


def _find_pairings(table: Table, key: Table) -> list[list[ColumnPair]]:
    """Return the join columns and each alternative that the values allow, or nothing if by line."""
    columns = [file.get_columns(None, "condition", *ID_ROLES) for file in (table, key)]
    for uses_index in (False, True):  # a data frame's index is an ID only if a file has no other
        candidates = ([c for c in x if uses_index or not c.is_frame_index] for x in columns)
        pairs, matches = _pair_columns(table, key, *candidates)
        has_ids = any(_classify_pair(pair) != _CONDITION for pair in pairs)
        if has_ids or all(map(_find_id_columns, columns)):
            break
    paired = {column for pair in pairs for column in pair}
    unpaired = [_find_id_columns([c for c in x if c not in paired]) for x in columns]
    if not has_ids:
        _check_unpaired_ids(table, key, *unpaired)
        return []
    pairs = _select_id_pairs(key, pairs)
    if _COUNTER in map(_classify_pair, pairs) and all(map(_has_distinct_sample, unpaired)):
        _check_unpaired_ids(table, key, *unpaired)  # two counters would join by line
    pairings, used = [pairs], {column for pair in pairs for column in pair}
    for pair in filterfalse(_is_paired_by_name, pairs):
        substitutes = [x for x in matches if used.intersection(x) in ({pair[0]}, {pair[1]})]
        pairings += [[x if other is pair else other for other in pairs] for x in substitutes]
    if len(pairs) > 1 and not any(map(_is_paired_by_name, pairs[:2])):
        swapped = [(pairs[1][0], pairs[0][1]), (pairs[0][0], pairs[1][1])]
        if all(pair in matches for pair in swapped):
            pairings.append(swapped + pairs[2:])
    return pairings


def _is_paired_by_name(pair: ColumnPair) -> bool:
    names = [column.side or normalize_name(column.header) for column in pair]
    return all(column.header for column in pair) and names[0] == names[1]


def _classify_pair(pair: ColumnPair) -> int:
    column, key_column = pair
    if column.is_counter and key_column.is_counter:
        return _COUNTER
    if (key_column.role or column.role) in ID_ROLES:
        return _KNOWN_ID
    if key_column.role == "condition" or column.has_labels:
        return _CONDITION
    return _FRACTIONAL if column.has_fractions else _OTHER


def _find_id_columns(columns: Sequence[Column]) -> list[Column]:
    varying = [c for c in columns if len(set(c.sample)) > 1 and not c.is_frame_index]
    return [c for c in varying if c.role in ID_ROLES or not (c.role or c.has_labels)]


def _has_distinct_sample(columns: Sequence[Column]) -> bool:
    rows = list(zip(*(column.sample for column in columns), strict=True))
    return len(set(rows)) == len(rows) > 0


def _check_unpaired_ids(
    table: Table, key: Table, columns: list[Column], key_columns: list[Column]
) -> None:
    if {c.has_fractions for c in columns} & {c.has_fractions for c in key_columns}:
        firsts = f"{table.quote_row(0, columns)} and {key.quote_row(0, key_columns)}"
        problem = f"shares no column of IDs with {key.name}, not counting row numbers"
        problem += f"; they start with {firsts}"
        raise table.make_error(f"{problem}. Use one ID format, or name the ID columns with --id")


def _select_id_pairs(key: Table, pairs: list[ColumnPair]) -> list[ColumnPair]:
    """Return the pairs that form the ID. The other common columns are not compared."""
    # Columns that identify the trials by themselves are never conditions: they must match too.
    others = [pair[1] for pair in pairs if _classify_pair(pair) == _OTHER]
    min_level = _OTHER if _has_distinct_sample(others) else _KNOWN_ID
    for level in sorted({max(min_level, _classify_pair(pair)) for pair in pairs})[:-1]:
        selected = [pair for pair in pairs if _classify_pair(pair) <= level]
        columns = [key_column for _, key_column in selected]
        if _has_distinct_sample(columns) and not key.build_index(columns).has_duplicates:
            return selected
    return pairs


def _pair_columns(
    table: Table, key: Table, columns: list[Column], key_columns: list[Column]
) -> tuple[list[ColumnPair], list[ColumnPair]]:
    """Pair columns by name, and then by the fraction of sampled values that the key contains.

    Also return all the pairs, selected or not, in which that fraction is 1.
    """
    named = {normalize_name(c.header): c for c in key_columns if c.header}
    pairs = {b: a for a in columns if (b := named.get(normalize_name(a.header)))}
    overlaps: dict[ColumnPair, float] = {}
    for other in (c for c in key_columns if c not in pairs):
        queries = [c for c in columns if c not in pairs.values()]
        if queries := [c for c in queries if c.role or other.has_labels or not c.has_labels]:
            index = key.build_index([other])
        for column in queries:
            rows = list(dict(zip(column.sample, column.sample_rows, strict=True)).values())
            overlaps[column, other] = float(np.mean(table.find_rows(index, [column])[rows] >= 0))
    # Both sides may draw on one set of IDs, so equal sides are paired first, then compatible ones.
    order = [(a, b) for a, b in overlaps if a.side and a.side == b.side]
    for a, b in [*order, *((a, b) for a, b in overlaps if a.side and not b.side), *overlaps]:
        if overlaps[a, b] >= 0.5 and b not in pairs and a not in pairs.values():
            pairs[b] = a
    # If one side of the trials matches, a differently spelled other side must fail the join.
    unpaired = [c for c in _find_id_columns(columns) if c not in pairs.values()]
    unpaired = [c for c in unpaired if c.role in SIDES or not (c.header or c.numbers)]
    unpaired_in_key = [c for c in _find_id_columns(key_columns) if c not in pairs]
    if sum(not c.has_labels for c in pairs.values()) == 1 and unpaired and unpaired_in_key:
        pairs[unpaired_in_key[0]] = unpaired[0]
    matches = [pair for pair, overlap in overlaps.items() if overlap == 1]
    return [(pairs[column], column) for column in key_columns if column in pairs], matches


def _match_unique_rows(table: Table, key: Table, pairs: list[ColumnPair]) -> Array | None:
    """Return the table's row for each row of the key, or None unless that is a bijection."""
    columns, key_columns = zip(*pairs, strict=True)
    if table.row_count != key.row_count:
        return None
    key_rows = table.find_rows(key.build_index(key_columns), columns)
    if key_rows.min() < 0:
        return None
    rows = np.full(key.row_count, -1, np.int32)
    rows[key_rows] = np.arange(table.row_count, dtype=np.int32)
    return rows if rows.min() >= 0 else None


def _match_rows(table: Table, key: Table, pairs: list[ColumnPair], allow_repeats: bool) -> Array:
    """Match repeated trials in file order, and raise an error for each unmatched trial."""
    columns, key_columns = zip(*pairs, strict=True)
    index = key.build_index(key_columns)
    # A trial is represented by its first row in the key, or by -1 if the key lacks it.
    trials, key_trials = table.find_rows(index, columns), key.find_rows(index, key_columns)
    if len(duplicates := np.flatnonzero(key_trials != np.arange(key.row_count))):
        all_columns = [*key_columns, *key.get_columns("label", *ID_ROLES)]
        first_rows = key.find_rows(key.build_index(all_columns), all_columns)
        is_same_trial = np.array_equal(first_rows, key_trials)
        if not (allow_repeats and is_same_trial):
            advice = f". They differ in a label or ID: {table.name} needs another ID column (--id)"
            advice = _REPEATS_ADVICE if is_same_trial else advice
            detail = f"by column {format_list(key_columns)}"
            raise key.make_row_error(duplicates, "duplicated trial", detail, key_columns, advice)
    order, key_order = np.argsort(trials, stable=True), np.argsort(key_trials, stable=True)
    surplus = order[_find_unmatched(trials[order], key_trials[key_order])]
    missing = key_order[_find_unmatched(key_trials[key_order], trials[order])]
    checks = [
        (table, surplus[trials[surplus] >= 0], "duplicated trial", f"of {key.name}", columns),
        (table, surplus[trials[surplus] < 0], "trial", f"unknown to {key.name}", columns),
        (key, missing, "trial", f"missing from {table.name}", key_columns),
    ]
    if errors := [str(Table.make_row_error(*check)) for check in checks if len(check[1])]:
        if trials.min() < 0:
            errors.append(f"The join is on {format_pairs(pairs)}; --id selects other columns")
        raise ValueError(". ".join(errors))
    rows = np.empty(key.row_count, np.int32)
    rows[key_order] = order
    return rows


def _find_unmatched(trials: Array, others: Array) -> Array:
    """Return the mask of the multiset difference of two sorted arrays."""
    available = others.searchsorted(trials, "right") - others.searchsorted(trials)
    return np.asarray(np.arange(len(trials)) - trials.searchsorted(trials) >= available)


def _check_join_by_line(table: Table, key: Table) -> None:
    if table.row_count != key.row_count:
        counts = f"{format_count(table.row_count, 'score')} for {key.row_count:,} in {key.name}"
        raise table.make_error(f"{counts}; without IDs the files are joined by line")
    samples = {c.header: c.sample for c in key.get_columns(None, "condition") if c.header}
    for column in table.columns:
        if column.role != "score" and column.sample != samples.get(column.header, column.sample):
            problem = f"column {column} differs from that of {key.name} line by line"
            raise table.make_error(f"{problem}: add the trials' IDs, or name them with --id")
        if column.is_frame_index and not np.all(np.diff(column.parse_numbers()[0]) >= 0):
            problem = f"the row numbers in column {column} are out of order"
            raise table.make_error(f"{problem}: sort by them, or add the trials' IDs")


def check_duplicates(table: Table, options: ReadOptions, scores: Array, y_true: Array) -> bool:
    """Reject repeated trials in a file without a key. Return whether it has unique IDs."""
    others = table.get_columns(None, "condition", *ID_ROLES)
    others = [column for column in others if not (column.has_fractions or column.is_frame_index)]
    columns = [table.get_column(name) for name in options.id_columns] or others
    if not columns or options.repeats:
        return False
    if not (index := table.build_index(columns)).has_duplicates:
        return True
    first_rows = table.find_rows(index, columns)
    repeats = np.flatnonzero(first_rows != np.arange(table.row_count))
    rescored = repeats[scores[repeats] != scores[first_rows[repeats]]]
    are_ids = len(rescored) <= _MAX_REPEATED_OVERALL * table.row_count and all(
        mask[rescored].sum() <= _MAX_REPEATED_IN_CLASS * mask.sum() for mask in (y_true, ~y_true)
    )
    if options.id_columns or (are_ids and 2 * len(repeats) <= table.row_count):
        detail = f"by column {format_list(columns)}"
        raise table.make_row_error(repeats, "duplicated trial", detail, columns, _REPEATS_ADVICE)
    return False
