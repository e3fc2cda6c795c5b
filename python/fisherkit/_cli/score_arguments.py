"""Parses and validates the arguments of the ``score`` subcommand."""

import argparse
from collections.abc import Sequence

from .._io.formats import FORMAT_NAMES
from .arguments import CommandParser

_DEFAULT_TOP = 300
_EXAMPLES = """\
examples:
  fisherkit score trials --embeddings xvector.scp | fisherkit evaluate -
  fisherkit score trials --embeddings xvector.scp --mean train.scp --cohort cohort.ark
  fisherkit score trials --embeddings enroll.scp --embeddings test.scp \\
    --enroll-map spk2utt --mean mean.vec --transform transform.mat --plda plda

Each output line is 'enroll test score', and then 'target' or 'nontarget' if
the trials have labels. A COLUMN is a name from the header, or a number from 1.
"""


def parse_score_arguments(argv: Sequence[str]) -> argparse.Namespace:
    parser = CommandParser(
        "fisherkit score",
        description="Score a list of trials from their embeddings.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("trials", metavar="TRIALS", help="a key, or two IDs per line; - is standard input")
    add(
        "--embeddings",
        action="append",
        required=True,
        metavar="FILE",
        help="a Kaldi .ark or .scp, or an .npz with 'ids' and 'embeddings'; repeatable",
    )
    add("--output", type=_parse_path, metavar="FILE", help="by default, standard output")

    add = parser.add_argument_group("steps, in this order").add_argument
    for flag, description in {
        "--enroll-map": "average each model's embeddings, as listed in a spk2utt file",
        "--mean": "subtract a vector, or the mean of a file of embeddings",
        "--transform": "apply a Kaldi matrix, or an LdaTransform in an .npz",
        "--plda": "normalize lengths and score by this model (Kaldi's or .npz), not by cosine",
        "--cohort": "apply AS-norm against these embeddings",
    }.items():
        add(flag, type=_parse_path, metavar="FILE", help=description)
    add(
        "--top",
        type=int,
        metavar="N",
        help=f"the number of cohort scores that AS-norm uses ({_DEFAULT_TOP})",
    )

    add = parser.add_argument_group("input options").add_argument
    add(
        "--id",
        action="append",
        default=[],
        metavar="COLUMN",
        help="give it twice: the enrollment column of TRIALS, and then the test column",
    )
    add("--label", metavar="COLUMN", help="the labels' column")
    add("--positive", metavar="LABEL", help="the positive label; all others are negative")
    add("--format", choices=FORMAT_NAMES, metavar="NAME", help="the format of TRIALS")
    add("--encoding", metavar="NAME", help="the encoding of text that is not UTF-8 or UTF-16")

    arguments = parser.parse_args(argv)
    if arguments.top is None:
        arguments.top = _DEFAULT_TOP
    elif arguments.cohort is None:
        parser.error("--top requires --cohort")
    elif arguments.top < 2:
        parser.error(f"--top must be at least 2, not {arguments.top}")
    if arguments.id and (len(arguments.id) != 2 or arguments.id[0] == arguments.id[1]):
        parser.error("--id must be given twice: for the enrollment column, and for the test column")
    paths = [arguments.enroll_map, arguments.mean, arguments.cohort, *arguments.embeddings]
    if [arguments.trials, *paths].count("-") > 1:
        parser.error("'-' is given twice, but only one file can come from standard input")
    return arguments


def _parse_path(text: str) -> str:
    if not text:  # usually an unset shell variable, which must not skip a step
        raise argparse.ArgumentTypeError("the path is empty")
    return text
