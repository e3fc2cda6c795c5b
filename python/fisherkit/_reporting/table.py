"""The `Report` class, and its text and HTML formats."""

from collections.abc import Iterator
from typing import Any
lazy from html import escape

from .._metrics.bootstrap import compute_min_unit_count
from .._metrics.formatting import (
    REPORTED_FPRS,
    escape_control_characters,
    format_chance_note,
    format_heading,
    format_method_note,
    format_metric,
    format_table,
)
from .._metrics.scores import Scores
from .._pickling import FORMAT, check_format

type Row = dict[str, Any]

_MAX_NAMES_PER_NOTE = 5
# Without these CSS classes, notebooks typeset "$...$" as mathematics.
_NO_MATH_CLASSES = "tex2jax_ignore mathjax_ignore"


class Report:
    """The result of `report`. It prints as a text table, and displays as HTML in notebooks.

    Attributes
    ----------
    rows : list of dict
        There is one row per system and condition, with each system's pooled row first. The values
        are Python numbers, strings or None, and lists of such dicts under ``"costs"`` and
        ``"tprs"``.
    scores : dict
        Each system's pooled `Scores`, for plots and other metrics. An unnamed system's key is None.
    method, p_target, level, c_miss, c_fa
        The arguments that were passed to `report`. A sequence of priors becomes a tuple.
    """

    def __init__(
        self,
        rows: list[Row],
        scores: dict[Any, Scores],
        method: str,
        p_target: float | tuple[float, ...],
        level: float,
        c_miss: float = 1.0,
        c_fa: float = 1.0,
    ) -> None:
        self.rows, self.scores = rows, scores
        self.method, self.p_target, self.level = method, p_target, level
        self.c_miss, self.c_fa = c_miss, c_fa

    def __repr__(self) -> str:
        headings, lines, name_count = self._format_cells()
        heading_lines = [["", *text.split("\n")][-2:] for text in headings]
        return format_table(
            [*zip(*heading_lines, strict=True), *lines], name_count, self._format_notes()
        )

    def _repr_html_(self) -> str:
        headings, lines, name_count = self._format_cells()

        def format_html_row(cells: list[str], tag: str) -> str:
            alignments = ["left"] * name_count + ["right"] * (len(cells) - name_count)
            elements = (
                f'<{tag} style="text-align: {alignment}">{escape(cell)}</{tag}>'
                for alignment, cell in zip(alignments, cells, strict=True)
            )
            return f"<tr>{''.join(elements)}</tr>"

        head = format_html_row([text.replace("\n", " ") for text in headings], "th")
        body = "\n".join(format_html_row(line, "td") for line in lines)
        notes = "<br>".join(map(escape, self._format_notes()))
        return (
            f'<div class="{_NO_MATH_CLASSES}"><table>\n<thead>{head}</thead>\n'
            f"<tbody>\n{body}\n</tbody>\n</table><p>{notes}</p></div>"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT, "attributes": vars(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        vars(self).update(state["attributes"])
        if state["format"] < 3:  # one prior, unit costs and fixed FPRs
            self.c_miss = self.c_fa = 1.0
            for row in self.rows:
                cost = {key: value for key, value in row.items() if key.startswith("min_dcf")}
                row["costs"] = [{"p_target": self.p_target, **cost}]
                row["tprs"] = [{"fpr": fpr, "tpr": row[key]} for key, fpr in REPORTED_FPRS.items()]

    def _is_same_as_pooled(self, row: Row) -> bool:
        counts = row["positives"], row["negatives"]
        return row["condition"] is not None and counts == self.scores[row["system"]].counts

    def _get_visible_rows(self) -> list[Row]:
        return [row for row in self.rows if not self._is_same_as_pooled(row)]

    def _format_cells(self) -> tuple[list[str], list[list[str]], int]:
        """Return the headings, the cells of each row, and the number of name columns."""
        rows = self._get_visible_rows()
        columns = []
        for name, placeholder in (("system", "-"), ("by", "-"), ("condition", "(pooled)")):
            if any(row.get(name) is not None for row in rows):
                cells = (
                    placeholder if row[name] is None else escape_control_characters(row[name])
                    for row in rows
                )
                columns.append([name, *cells])
        name_count = len(columns)
        for heading, metric, records in _list_metric_columns(rows):
            if any(record.get(metric) is not None for record in records):
                columns.append([heading, *(format_metric(metric, r.get(metric)) for r in records)])
            if f"{metric}_low" in records[0]:
                cells = (_format_interval(record, metric) for record in records)
                columns.append([f"{100 * self.level:g}% interval", *cells])
        headings, *lines = map(list, zip(*columns, strict=True))
        return headings, lines, name_count

    def _format_notes(self) -> list[str]:
        rows = self._get_visible_rows()
        notes = [format_method_note(self.method)]
        if (self.c_miss, self.c_fa) != (1, 1):
            notes.append(f"DCF with c_miss={self.c_miss:g} and c_fa={self.c_fa:g}.")
        if any("fpr" in row for row in rows):
            notes.append("At pooled: the condition's rates at the system's pooled EER threshold.")
        if hidden_conditions := [
            _format_condition(row) for row in self.rows if self._is_same_as_pooled(row)
        ]:
            notes.append(
                f"Same trials as pooled, so not listed: {_format_names(hidden_conditions)}."
            )
        if any(point["tpr"] is None for row in rows for point in row["tprs"]):
            notes.append("No TPR is shown at an FPR that too few negatives cannot resolve.")
        if any(row.get("eer_low", 0) is None for row in rows):
            required = compute_min_unit_count(self.level)
            notes.append(
                f"No interval is shown where a class has fewer than {required} trials or groups."
            )
        return notes + self._format_chance_notes([row for row in rows if row["auc"] < 0.5])

    def _format_chance_notes(self, rows: list[Row]) -> list[str]:
        notes = []
        for system, scores in self.scores.items():
            subject = (
                "The scores"
                if system is None
                else f"The scores of {escape_control_characters(system)}"
            )
            conditions = [_format_condition(row) for row in rows if row["system"] == system]
            if None in conditions:
                notes.append(format_chance_note(subject, scores.distances))
            elif conditions:  # the pooled AUC is at least 0.5, so the scores are not inverted
                notes.append(f"{subject} are worse than chance on {_format_names(conditions)}.")
        return notes


def _list_metric_columns(rows: list[Row]) -> Iterator[tuple[str, str, list[Row]]]:
    """Yield each column's heading, its key, and the dict of each row that may have that key."""
    for metric in ("positives", "negatives", "eer", "eer_threshold", "auc"):
        yield format_heading(metric), metric, rows
    for costs in zip(*(row["costs"] for row in rows), strict=True):
        for metric in ("min_dcf", "act_dcf"):
            yield format_heading(metric, p_target=costs[0]["p_target"]), metric, list(costs)
    for points in zip(*(row["tprs"] for row in rows), strict=True):
        yield format_heading("tpr", fpr=points[0]["fpr"]), "tpr", list(points)
    for metric in ("cllr", "min_cllr", "fpr", "fnr"):
        yield format_heading(metric), metric, rows


def _format_condition(row: Row) -> Any:
    """The row's condition, prefixed with its column's name if it has one."""
    return row["condition"] if row.get("by") is None else f"{row['by']}={row['condition']}"


def _format_interval(row: Row, metric: str) -> str:
    low, high = row[f"{metric}_low"], row[f"{metric}_high"]
    return "-" if low is None else f"{format_metric(metric, low)} to {format_metric(metric, high)}"


def _format_names(names: list[Any]) -> str:
    distinct = list(dict.fromkeys(names))
    omitted_count = len(distinct) - _MAX_NAMES_PER_NOTE
    shown = ", ".join(map(escape_control_characters, distinct[:_MAX_NAMES_PER_NOTE]))
    return f"{shown} and {omitted_count:,} more" if omitted_count > 0 else shown
