"""The declared formats, and the assignment of roles to a table's columns."""

import re
from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import NamedTuple

import numpy as np

from .table import Column, ColumnName, Table
from .vocabulary import (
    LABELS,
    format_list,
    get_header_role,
    normalize_label,
    normalize_name,
)

type Assignment = dict[Column, str]

ID_ROLES = ("enroll", "test", "id", "claimed", "real")
_ROLES = (*ID_ROLES, "score", "label", "attack_type", "decision")
_VERIFICATION_LABELS = LABELS - {"bonafide", "spoof"}
_COUNTERMEASURE_LABELS = {"bonafide", "spoof"}
_SASV_LABELS = {"target", "nontarget", "spoof"}


class ReadOptions(NamedTuple):
    """The command's flags and the keywords of `read_scores`."""

    scores: Sequence[ColumnName] = ()
    label: ColumnName | None = None
    positive: str | None = None
    repeats: bool = False
    format: str | None = None
    id_columns: Sequence[ColumnName] = ()
    where: Mapping[str, Sequence[str]] = {}
    encoding: str | None = None


class Layout(NamedTuple):
    """Without a header, `columns` lists roles in order, and any other word names a condition.
    With a header, it lists `name:role` pairs in any order."""

    format_name: str
    columns: str
    labels: AbstractSet[str] = _VERIFICATION_LABELS
    allows_other_columns: bool = False


_LA_2021 = "test codec transmission attack label trim subset"
_PA_2021 = "test room microphone distance attack_room attack_microphone device attack_distance"
_DF_2021 = "test codec source attack label trim subset vocoder task team gender_pair language"
_BOB_SUBJECTS = "bio_ref_subject_id:claimed probe_subject_id:real"
_BOB_REFERENCES = "bio_ref_reference_id:claimed probe_reference_id:real"
LAYOUTS = (
    Layout("kaldi", "enroll test score"),
    Layout("kaldi", "enroll test label"),
    Layout("kaldi", "score label"),  # the input of compute-eer
    Layout("wespeaker", "enroll test score label"),
    Layout("wespeaker", "enroll test score label enroll_norm test_norm enroll_mean test_mean"),
    Layout("voxceleb", "score enroll test"),
    Layout("voxceleb", "label enroll test"),
    Layout("nist", "modelid:enroll segmentid:test llr:score", allows_other_columns=True),
    Layout("nist", "modelid:enroll segmentid:test targettype:label", allows_other_columns=True),
    Layout("asvspoof", "test score"),
    Layout("asvspoof", "test label", _COUNTERMEASURE_LABELS),
    Layout("asvspoof", "test attack label score", _COUNTERMEASURE_LABELS),  # 2019
    Layout("asvspoof", "source label score", _SASV_LABELS),
    Layout("asvspoof", "speaker test environment attack label", _COUNTERMEASURE_LABELS),
    Layout("asvspoof", f"speaker {_LA_2021}", _COUNTERMEASURE_LABELS),
    Layout("asvspoof", f"enroll {_LA_2021}", _SASV_LABELS),
    Layout("asvspoof", f"speaker {_PA_2021} label trim subset", _COUNTERMEASURE_LABELS),
    Layout("asvspoof", f"speaker {_DF_2021}", _COUNTERMEASURE_LABELS),
    Layout("asvspoof", "filename:test cm_score:score"),  # ASVspoof 5, track 1
    Layout("asvspoof", "filename:test cm_label:label"),
    Layout("asvspoof", "spk:enroll filename:test cm_score: asv_score: sasv_score:score"),  # track 2
    Layout("asvspoof", "spk:enroll filename:test cm_label: asv_label:label"),
    Layout("asvspoof", "filename:test cm_score: asv_score: sasv_score:score"),
    Layout("asvspoof", "filename:test cm_label: asv_label:label"),
    Layout("sasv", "enroll test score"),
    Layout("sasv", "enroll test source label", _SASV_LABELS),
    Layout("sasv", "enroll test source label score", _SASV_LABELS),
    Layout("bob", "claimed real id score"),
    Layout("bob", "claimed model real id score"),
    *(
        Layout("bob", f"{identities}{attack}", allows_other_columns=True)
        for identities in (_BOB_SUBJECTS, _BOB_REFERENCES, "claimed_id:claimed real_id:real")
        for attack in (" probe_attack_type:attack_type", "")
    ),
)
FORMAT_NAMES = (*dict.fromkeys(layout.format_name for layout in LAYOUTS), "table")


def assign_roles(table: Table, options: ReadOptions, *, is_key: bool = False) -> None:
    """Set the columns' roles: by a flag, else by an exact header name, else by the format."""
    if options.format not in (None, *FORMAT_NAMES):
        raise ValueError(f"format must be one of {format_list(FORMAT_NAMES)}: {options.format!r}")
    flagged = {table.get_column(name): "score" for name in options.scores}
    if options.label is not None:
        if (column := table.get_column(options.label)) in flagged:
            raise table.make_error(f"column {column} cannot be both scores and labels")
        flagged[column] = "label"
    table.format_name, declared = _match_format(table, options, flagged, is_key)
    by_header = {column: get_header_role(column.header) for column in table.columns}
    named = {c: role for c, role in by_header.items() if role in (*_ROLES, "condition")}
    named = {c: role for c, role in named.items() if role != "decision" or c.has_labels}
    if "label" not in named.values():
        named |= {c: "label" for c, r in by_header.items() if r == "label_alias" and c.has_labels}
    for assignment in (declared, {c: r for c, r in named.items() if c not in declared}, flagged):
        for column in table.get_columns(*{"score", "label"}.intersection(assignment.values())):
            column.role = "condition"  # a source of higher precedence assigns this role
        for column, role in assignment.items():
            column.role = role if role in _ROLES else "condition"
            column.alias = declared.get(column, column.name)


def _match_format(
    table: Table, options: ReadOptions, flagged: Assignment, is_key: bool
) -> tuple[str, Assignment]:
    matches = []
    for layout in LAYOUTS if options.format != "table" else ():
        assignment = _match_layout(table, layout, options, flagged)
        # In a key, the first column of "12 target" is an ID and not a score.
        if assignment and (not is_key or set(ID_ROLES).intersection(assignment.values())):
            matches.append((layout.format_name, assignment))
    # A key may have another format than its scores, as VoxCeleb's lists do in Kaldi's recipes.
    requested = [match for match in matches if match[0] == options.format]
    if options.format not in (None, "table") and not requested and not is_key:
        layouts = [x.columns for x in LAYOUTS if x.format_name == options.format]
        expected = " or ".join(repr(re.sub(r":\w*", "", columns)) for columns in layouts)
        raise table.make_error(f"--format {options.format} expects the columns {expected}")
    matches = requested or matches
    choices = {tuple(x for x in a.items() if x[1] in ("score", "label")) for _, a in matches}
    return matches[0] if len(choices) == 1 else ("table", {})


def _match_layout(
    table: Table, layout: Layout, options: ReadOptions, flagged: Assignment
) -> Assignment:
    """Return the columns' roles, or nothing if the table does not match."""
    fields, is_requested = layout.columns.split(), layout.format_name == options.format
    if ":" in layout.columns:
        roles = dict(field.split(":") for field in fields)
        columns = {normalize_name(c.header): c for c in table.columns if c.header}
        names = columns.keys() & roles.keys() if layout.allows_other_columns else columns.keys()
        return {columns[n]: role for n, role in roles.items()} if names == roles.keys() else {}
    if table.dialect.header or len(fields) != len(table.columns):
        return {}
    is_bob = layout.format_name == "bob"

    def can_have_role(column: Column, role: str) -> bool:
        if column in flagged or role in flagged.values():
            return flagged.get(column) == role
        if role == "label" and options.positive is not None:
            return not column.has_fractions and normalize_label(options.positive) in column.classes
        if role == "label":
            return column.has_labels and LABELS.intersection(column.classes) <= layout.labels
        if role == "score":
            return column.can_be_scores and (is_requested or is_bob or not column.has_labels)
        if is_requested or role.endswith(("_norm", "_mean")):
            return True
        is_label = role in ("enroll", "test", "id") and column.has_labels
        return not (is_label or column.has_fractions or min(column.numbers, default=0) < 0)

    if not all(map(can_have_role, table.columns, fields, strict=True)):
        return {}
    if is_bob and not is_requested and not _is_bob_file(table.columns[0], *table.columns[-3:-1]):
        return {}
    return dict(zip(table.columns, fields, strict=True))


def _is_bob_file(claimed: Column, real: Column, probe: Column) -> bool:
    """Rule out an all-against-all list, in which equal IDs are self-comparisons.

    Such a list compares each ID with itself once, or once for each value of a condition. In bob's
    files some identity has several genuine trials, and each probe has one real identity.
    """
    if claimed.has_labels and not real.has_labels:
        return False  # a 0/1 label before integer IDs
    real_codes, probe_codes = real.encoded.codes, probe.encoded.codes
    genuine_count = int(np.bincount(real_codes[real.compare_cells(claimed)]).max(initial=0))
    probe_identities = np.empty(len(probe.encoded.values), real_codes.dtype)
    probe_identities[probe_codes] = real_codes
    return genuine_count > 1 and np.array_equal(probe_identities[probe_codes], real_codes)
