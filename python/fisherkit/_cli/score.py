"""The ``score`` subcommand: from embeddings to trial scores, as in Kaldi's SRE16 recipe."""

import sys
from argparse import Namespace
from typing import Any, NamedTuple

import numpy as np

from .. import AsNorm, LdaTransform, Plda, class_means, cosine_scores, normalize_length
from .._io.embeddings import EmbeddingTable, read_embedding_table
from .._io.formats import ReadOptions
from .._io.models import read_plda, read_transform
from .._io.trial_list import IdIndex, TrialList, read_enrollment_map, read_trial_list
from .._io.vocabulary import format_count, format_list, quote_text
from .._metrics.formatting import escape_control_characters
from .._validation.arrays import Array, is_float32
from .output import check_output_path, open_output, show_progress


class _Backend(NamedTuple):
    """The models that the flags name. Each is None if its step is skipped."""

    mean: Array | None
    transform: LdaTransform | None
    plda: Plda | None


class _Operand:
    """Embeddings that are replaced step by step, so that each step's input is freed."""

    def __init__(self, name: str, table: EmbeddingTable, trial_rows: Array | None = None) -> None:
        """Keep the rows that the trials use, or all rows. `table.rows` may be overwritten."""
        self.name, self.rows = name, table.rows
        self.ids = np.array(table.ids, np.dtypes.StringDType())
        self.index: Array = np.empty(0, np.intp) if trial_rows is None else trial_rows
        is_used = np.full(len(self.rows), trial_rows is None)
        is_used[self.index] = True
        if not is_used.all():
            self.ids, self.rows = self.ids[is_used], self.rows[is_used]
            self.index = (is_used.cumsum() - 1)[self.index]

    def preprocess(self, backend: _Backend) -> None:
        if backend.mean is not None:
            dtype = np.float32 if is_float32(self.rows) else np.float64
            self.rows = self.rows.astype(dtype, copy=False)
            self.rows -= backend.mean.astype(dtype)
        if backend.transform is not None:
            self.rows = backend.transform.apply(self.rows)
        # The scorers would report a row index, which means nothing to the command's user.
        suspects = np.flatnonzero(self.rows[:, 0] == 0)
        if len(zero_rows := suspects[~self.rows[suspects].any(axis=1)]):
            is_raw = backend.mean is None and backend.transform is None
            raise ValueError(
                f"{self.name}: {format_count(len(zero_rows), 'embedding')} of length zero"
                f"{'' if is_raw else ' after --mean and --transform'}, which cannot be scored; "
                f"the first is {quote_text(self.ids[zero_rows[0]])}"
            )
        del self.ids  # the memory peak comes next
        if backend.plda is not None:
            self.rows = normalize_length(self.rows)


class _Operands(NamedTuple):
    enroll: _Operand
    test: _Operand  # the same object as `enroll`, unless there is an enrollment map
    enroll_index: Array
    test_index: Array
    enroll_counts: Array | None


def run_score(arguments: Namespace) -> None:
    output_path = arguments.output or "-"
    model_paths = [arguments.mean, arguments.transform, arguments.plda, arguments.cohort]
    check_output_path(
        output_path, [arguments.trials, arguments.enroll_map, *arguments.embeddings, *model_paths]
    )
    try:
        show_progress(f"[1/5] reading {arguments.trials}")
        options = ReadOptions(
            label=arguments.label,
            positive=arguments.positive,
            format=arguments.format,
            id_columns=arguments.id,
            encoding=arguments.encoding,
        )
        trials = read_trial_list(arguments.trials, options)
        scores, description = _score_trials(trials, arguments)
        is_terminal = output_path == "-" and sys.stdout.isatty()
        show_progress("")
        print(escape_control_characters(trials.interpretation), file=sys.stderr)
        print(f"Scored {description}", file=sys.stderr)
        if not is_terminal:
            show_progress(f"[5/5] writing {format_count(len(scores), 'score')}")
        with open_output(output_path) as stream:
            stream.writelines(trials.format_scores(scores))
            show_progress("")  # before the end of a pipe makes its reader print
    except BaseException:
        show_progress("")
        raise


def _score_trials(trials: TrialList, arguments: Namespace) -> tuple[Array, str]:
    """Return the scores, and a description of how they were computed."""
    enroll, test, enroll_index, test_index, counts = _read_operands(trials, arguments)
    feature_count = test.rows.shape[1]
    backend = _read_backend(arguments, feature_count)
    show_progress(f"[3/5] preprocessing {format_count(len(test.rows), 'embedding')}")
    for operand in dict.fromkeys([enroll, test]):
        operand.preprocess(backend)
    compute_scores: Any = cosine_scores if backend.plda is None else backend.plda.scores
    description = f"by cosine in {test.rows.shape[1]} dimensions"
    if backend.plda is not None:
        description = (
            f"by PLDA in {test.rows.shape[1]} dimensions "
            f"(normalize_length={backend.plda.normalize_length}, utterances per model: "
            f"{'1' if counts is None else 'from --enroll-map'})"
        )
    if arguments.cohort:
        cohort = _read_cohort(arguments, feature_count)
        cohort.preprocess(backend)
        norm = AsNorm(cohort.rows, arguments.top, scorer=backend.plda or "cosine")
        compute_scores = norm.scores
        description += f" with AS-norm on a cohort of {len(cohort.rows):,}"
    show_progress(f"[4/5] scoring {format_count(len(test_index), 'trial')} {description}")
    options = {} if backend.plda is None else {"enroll_counts": counts}
    scores = compute_scores(enroll.rows, test.rows, enroll_index, test_index, **options)
    return scores, description


def _read_operands(trials: TrialList, arguments: Namespace) -> _Operands:
    table = _read_embedding_files(arguments)
    name = format_list(arguments.embeddings)
    index = IdIndex(name, table.ids)
    if not arguments.enroll_map:
        problem = f"without an embedding in {name} (models require --enroll-map)"
        operand = _Operand(
            name, table, trials.find_rows([trials.enroll, trials.test], index, problem)
        )
        return _Operands(operand, operand, operand.index[0], operand.index[1], None)
    (test_rows,) = trials.find_rows([trials.test], index, f"without a test embedding in {name}")
    models, model_indices, rows = read_enrollment_map(
        arguments.enroll_map, table.ids, arguments.encoding
    )
    (model_rows,) = trials.find_rows(
        [trials.enroll],
        IdIndex(arguments.enroll_map, models),
        f"without a model in {arguments.enroll_map}",
    )
    means, _, counts = class_means(table.rows[rows], model_indices)
    enroll = _Operand(arguments.enroll_map, EmbeddingTable(models, means), model_rows)
    test = _Operand(name, table, test_rows)
    return _Operands(enroll, test, enroll.index, test.index, counts[np.unique(model_rows)])


def _read_table(path: str, arguments: Namespace, *, requires_ids: bool = True) -> EmbeddingTable:
    table = read_embedding_table(path, arguments.encoding, requires_ids=requires_ids)
    check_output_path(arguments.output or "-", table.archive_paths)
    return table


def _read_embedding_files(arguments: Namespace) -> EmbeddingTable:
    paths, tables = arguments.embeddings, []
    for path in paths:
        show_progress(f"[2/5] reading {path}")
        tables.append(_read_table(path, arguments))
    if len(tables) == 1:
        return tables[0]
    earlier_ids: set[str] = set()
    for path, (ids, rows, _) in zip(paths, tables, strict=True):
        _check_dimension(path, rows.shape[1], paths[0], tables[0].rows.shape[1])
        if duplicates := [key for key in ids if key in earlier_ids]:
            raise ValueError(
                f"{path}: {format_count(len(duplicates), 'embedding')} with an ID that an "
                f"earlier --embeddings file has too; the first is {quote_text(duplicates[0])}"
            )
        earlier_ids.update(ids)
    all_ids = [key for table in tables for key in table.ids]
    return EmbeddingTable(all_ids, np.concatenate([table.rows for table in tables]))


def _read_backend(arguments: Namespace, feature_count: int) -> _Backend:
    source = arguments.embeddings[0]
    mean = transform = plda = None
    if arguments.mean:
        rows = _read_table(arguments.mean, arguments, requires_ids=False).rows
        mean = rows.mean(axis=0, dtype=np.float64)
        _check_dimension(arguments.mean, len(mean), source, feature_count)
    if arguments.transform:
        transform = read_transform(arguments.transform, feature_count)
        if len(transform.Z) == 1:
            raise ValueError(
                f"--transform {arguments.transform} has one row, so after length normalization "
                "every embedding would be 1 or -1. If it is a mean vector, give it as --mean"
            )
        source, feature_count = f"the output of {arguments.transform}", len(transform.Z)
    if arguments.plda:
        plda = read_plda(arguments.plda)
        _check_dimension(arguments.plda, len(plda.mean), source, feature_count)
    return _Backend(mean, transform, plda)


def _read_cohort(arguments: Namespace, feature_count: int) -> _Operand:
    table = _read_table(arguments.cohort, arguments)
    _check_dimension(arguments.cohort, table.rows.shape[1], arguments.embeddings[0], feature_count)
    return _Operand(arguments.cohort, table)


def _check_dimension(name: str, dimension: int, source: str, expected_dimension: int) -> None:
    if dimension != expected_dimension:
        raise ValueError(
            f"{name} has dimension {dimension}, but {source} has dimension {expected_dimension}"
        )
