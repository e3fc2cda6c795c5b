"""Parses and validates the command-line arguments."""

import argparse
import math
from collections.abc import Sequence
from typing import Any, NoReturn, get_args

from .._io.formats import FORMAT_NAMES
from .._metrics.formatting import REPORTED_FPRS
from .._metrics.operating_points import EerMethod

_EXAMPLES = """\
examples:
  fisherkit evaluate scores.txt --key trials.txt
  fisherkit evaluate old.tsv new.tsv --key key.tsv --by gender --plot det.png
  fisherkit evaluate --positives genuine.txt --negatives impostor.txt --json
  fisherkit score trials.txt --embeddings xvector.scp | fisherkit evaluate -

A file may be gzipped, and - is standard input. A COLUMN is a name from the
header or the format, or a number from 1. How the files were interpreted is
written to standard error.
"""


class _StoreOnce(argparse.Action):
    """Like the action "store", which would silently keep only the last of two values."""

    is_stored = False

    def __call__(
        self, parser: object, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        if self.is_stored and (previous := getattr(namespace, self.dest)) != value:
            raise argparse.ArgumentError(
                self, f"takes one value, but is given both {previous} and {value}"
            )
        self.is_stored = True
        setattr(namespace, self.dest, value)


class CommandParser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.register("action", None, _StoreOnce)  # the default action

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fisherkit: {message} (see {self.prog} --help)\n")


def parse_arguments(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = CommandParser(
        "fisherkit",
        description="Evaluate verification and detection scores.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "command",
        choices=["evaluate", "score"],
        help="evaluate prints EER, AUC and min DCF, with the options below. "
        "score computes scores from embeddings: see fisherkit score --help",
    )
    parser.add_argument(
        "paths", nargs="*", default=[], metavar="SCORES", help="a file for each system"
    )
    parser.add_argument("--key", help="the trials' labels, joined to the scores by ID")
    parser.add_argument(
        "--positives", metavar="FILE", help="scores of positives, instead of SCORES"
    )
    parser.add_argument("--negatives", metavar="FILE", help="scores of negatives, with --positives")
    _add_report_options(parser.add_argument_group("report options"))
    _add_read_options(parser.add_argument_group("input options"))

    arguments = parser.parse_intermixed_args(argv)
    if arguments.command == "score":  # `main` dispatches it if it is the first argument
        parser.error("score must come before its options")
    class_paths = [arguments.positives, arguments.negatives]
    if class_paths == [None, None]:
        if not arguments.paths:
            parser.error("give a file of scores, or --positives and --negatives")
    elif None in class_paths:
        parser.error("--positives and --negatives must be given together")
    elif arguments.paths or arguments.key or arguments.label or arguments.positive:
        parser.error("--positives and --negatives take no SCORES, --key, --label or --positive")
    arguments.p_target = arguments.p_target or [0.01]
    arguments.fpr = arguments.fpr or list(REPORTED_FPRS.values())
    _check_metric_options(parser, arguments)
    if len(arguments.group) > 2:
        parser.error(f"--group is given {len(arguments.group)} times, but at most 2 are allowed")
    if (arguments.group or arguments.independent) and not arguments.intervals:
        parser.error("--group and --independent require --intervals")
    if arguments.group and arguments.independent:
        parser.error("give either --group or --independent")
    return arguments


def _check_metric_options(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> None:
    for prior in arguments.p_target:
        if not 0 < prior < 1:
            parser.error(f"--p-target must lie strictly between 0 and 1, not {prior}")
    for fpr in arguments.fpr:
        if not 0 <= fpr <= 1:
            parser.error(f"--fpr must lie between 0 and 1, not {fpr}")
    for flag, cost in ("--c-miss", arguments.c_miss), ("--c-fa", arguments.c_fa):
        if not 0 < cost < math.inf:
            parser.error(f"{flag} must be positive and finite, not {cost}")


def _add_report_options(options: argparse._ArgumentGroup) -> None:
    add = options.add_argument
    add("--by", action="append", default=[], metavar="COLUMN", help="add a row for each value")
    add("--distances", action="store_true", help="lower scores mean positive")
    add(
        "--method",
        choices=get_args(EerMethod.__value__),
        default="threshold",
        metavar="M",
        help="the EER's convention: threshold (the default), interpolated (VoxCeleb), "
        "rocch (BOSARIS), midpoint (bob), kaldi (compute-eer) or asvspoof",
    )
    add(
        "--p-target",
        action="append",
        type=float,
        metavar="P",
        help="the DCF's prior of a positive (0.01); repeatable",
    )
    add("--c-miss", type=float, default=1.0, metavar="C", help="the DCF's cost of a miss (1)")
    add("--c-fa", type=float, default=1.0, metavar="C", help="the DCF's cost of a false alarm (1)")
    add(
        "--fpr",
        action="append",
        type=float,
        metavar="RATE",
        help="an FPR at which to give the TPR (0.01 and 0.001); repeatable",
    )
    add(
        "--llr",
        action="store_true",
        help="the scores are log-likelihood ratios: add actual DCF, Cllr and min Cllr",
    )
    add("--intervals", action="store_true", help="add 95%% confidence intervals")
    add(
        "--group",
        action="append",
        default=[],
        metavar="COLUMN",
        help="the speaker or subject that --intervals resamples; twice for both sides. "
        "By default, the enrollment and test IDs",
    )
    add("--independent", action="store_true", help="make --intervals resample single trials")
    add("--plot", metavar="FILE", help="draw the DET curves, as .png, .pdf or .svg")
    add("--json", action="store_true", help="print the rows as JSON")


def _add_read_options(options: argparse._ArgumentGroup) -> None:
    add = options.add_argument
    add(
        "--score",
        action="append",
        default=[],
        metavar="COLUMN",
        help="the scores' column; repeat it for several systems in one file",
    )
    add("--label", metavar="COLUMN", help="the labels' column")
    add("--positive", metavar="LABEL", help="the positive label; all others are negative")
    add("--repeats", action="store_true", help="keep trials that are listed more than once")
    add(
        "--format",
        choices=FORMAT_NAMES,
        metavar="NAME",
        help=f"{', '.join(FORMAT_NAMES)}. By default, the one that matches",
    )
    add(
        "--id",
        action="append",
        default=[],
        metavar="COLUMN",
        help="a column that identifies a trial, or SCORE_COLUMN=KEY_COLUMN; repeatable",
    )
    add(
        "--where",
        action="append",
        default=[],
        type=_parse_filter,
        metavar="COLUMN=VALUE",
        help="evaluate only these trials; repeat it for more columns or more values",
    )
    add("--encoding", metavar="NAME", help="the encoding of text that is not UTF-8 or UTF-16")


def _parse_filter(text: str) -> tuple[str, str]:
    column, equals_sign, value = text.partition("=")
    if not equals_sign:
        raise argparse.ArgumentTypeError(f"expected COLUMN=VALUE, not {text!r}")
    return column, value
