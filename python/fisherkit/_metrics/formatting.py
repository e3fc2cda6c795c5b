"""Text formatting of metrics, for summaries, reports and plots."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, NamedTuple

# The FPRs at which a TPR is reported, by the name of that metric.
REPORTED_FPRS = {"tpr_at_fpr_1e_2": 1e-2, "tpr_at_fpr_1e_3": 1e-3}

_EER_DEFINITIONS = {
    "threshold": "the larger of FPR and FNR where they are closest",
    "midpoint": "the mean of FPR and FNR where they are closest",
    "interpolated": "where the straight-line ROC curve has FPR = FNR",
    "rocch": "where the ROC curve's convex hull has FPR = FNR",
    "kaldi": "the FNR at which Kaldi's compute-eer stops",
    "asvspoof": "the mean of FPR and FNR where they are closest, splitting tied scores",
}
# str.isprintable rejects the zero-width joiners, but Persian, Indic scripts and emoji need them.
_JOINERS = "\u200c\u200d"


class MetricFormat(NamedTuple):
    heading: str  # a newline marks where a column heading may wrap
    format_spec: str


class SummaryMetrics(NamedTuple):
    """The name, type and format of each summary metric. A report has a subset of them."""

    positives: Annotated[int, MetricFormat("positives", ",")]
    negatives: Annotated[int, MetricFormat("negatives", ",")]
    eer: Annotated[float, MetricFormat("EER", ".3%")]
    eer_threshold: Annotated[float, MetricFormat("EER\nthreshold", ".6g")]
    auc: Annotated[float, MetricFormat("AUC", ".6f")]
    average_precision: Annotated[float, MetricFormat("average\nprecision", ".6f")]
    tpr_at_fpr_1e_2: Annotated[float, MetricFormat("TPR at\nFPR 1%", ".3%")]
    tpr_at_fpr_1e_3: Annotated[float, MetricFormat("TPR at\nFPR 0.1%", ".3%")]
    min_dcf: Annotated[float, MetricFormat("min DCF\n(p={p_target:g})", ".4f")]
    cllr: Annotated[float, MetricFormat("Cllr", ".4g")]
    min_cllr: Annotated[float, MetricFormat("min Cllr", ".4g")]


METRIC_FORMATS: dict[str, MetricFormat] = {
    **{name: hint.__metadata__[0] for name, hint in SummaryMetrics.__annotations__.items()},
    "act_dcf": MetricFormat("act DCF\n(p={p_target:g})", ".4f"),
    "tpr": MetricFormat("TPR at\nFPR {fpr_percent:g}%", ".3%"),
    # A condition's rates at the pooled EER threshold.
    "fpr": MetricFormat("FPR at\npooled", ".3%"),
    "fnr": MetricFormat("FNR at\npooled", ".3%"),
}


def format_heading(metric: str, p_target: float = 0, fpr: float = 0) -> str:
    return METRIC_FORMATS[metric].heading.format(p_target=p_target, fpr_percent=100 * fpr)


def format_metric(metric: str, value: float | None) -> str:
    return "-" if value is None else format(value, METRIC_FORMATS[metric].format_spec)


def can_resolve_fpr(negative_count: int, fpr: float) -> bool:
    """Return whether ``fpr`` allows at least one false accept, or asks for none."""
    return 1 / negative_count <= fpr or fpr == 0


def format_method_note(method: str) -> str:
    return f'EER method "{method}": {_EER_DEFINITIONS[method]}.'


def format_resolution_note(negative_count: int) -> str:
    return f"No TPR is shown at an FPR below 1/{negative_count:,}: there are too few negatives."


def format_chance_note(subject: str, distances: bool) -> str:
    advice = (
        "If higher means positive, they are not distances"
        if distances
        else "If lower means positive, mark them as distances"
    )
    return f"{subject} are worse than chance. {advice}."


def format_summary(
    metrics: Mapping[str, Any], method: str, p_target: float, distances: bool
) -> str:
    """Format the metrics of one set of scores, one per line."""
    negative_count = metrics["negatives"]
    lines = [
        [format_heading(name, p_target).replace("\n", " "), format_metric(name, value)]
        for name, value in metrics.items()
        if can_resolve_fpr(negative_count, REPORTED_FPRS.get(name, 1))
    ]
    notes = [format_method_note(method)]
    if len(lines) < len(metrics):
        notes.append(format_resolution_note(negative_count))
    if metrics["auc"] < 0.5:
        notes.append(format_chance_note("The scores", distances))
    return format_table(lines, 1, notes)


def format_table(
    rows: Sequence[Sequence[str]], left_aligned_count: int, notes: Sequence[str]
) -> str:
    """Align the cells in columns, left for the first ``left_aligned_count``, and append notes."""
    widths = [max(map(_compute_display_width, column)) for column in zip(*rows, strict=True)]

    def pad_cell(index: int, cell: str) -> str:
        padding = " " * (widths[index] - _compute_display_width(cell))
        return cell + padding if index < left_aligned_count else padding + cell

    lines = ["  ".join(pad_cell(*cell) for cell in enumerate(row)).rstrip() for row in rows]
    return "\n".join([*lines, *notes])


def escape_control_characters(name: object) -> str:
    """Convert ``name`` to text, escaping terminal controls and bidirectional overrides."""
    text = str(name)
    if text.isprintable():
        return text
    return "".join(
        character
        if character in _JOINERS or unicodedata.category(character) == "Zs"
        else _escape_character(character)
        for character in text
    )


def _escape_character(character: str) -> str:
    return (
        character if character.isprintable() else character.encode("unicode_escape").decode("ascii")
    )


def _compute_display_width(text: str) -> int:
    """Return the number of terminal columns that ``text`` occupies."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(character) in "WF" else 1
        for character in text
        if unicodedata.category(character) not in ("Mn", "Me", "Cf")
    )
