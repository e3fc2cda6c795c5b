"""`read_scores` and its result type."""

import os
from collections import UserDict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._pickling import FORMAT, check_format
from .._validation.arrays import Array
lazy from .formats import ReadOptions
lazy from .reader import MetadataColumn, read_files


class ScoredTrials:
    """The result of `read_scores`: one entry per trial, in the key's order if there is a key.

    Attributes
    ----------
    y_true : array of bool
    y_score : array of float64
    columns : mapping from names to arrays
        The files' other columns, the key's first; ``trials[name]`` is short for
        ``trials.columns[name]``. A column with no header is named by its number, from ``"1"``.
        A duplicate name gets a trailing underscore. Columns with fractions are
        float64, and all others text.
    interpretation : str
        What was read: the formats, the score and label columns, the positive label, the join
        columns and the excluded trials. It is empty in pickles from fisherkit 0.2.0.
    """

    def __init__(
        self, y_true: Array, y_score: Array, columns: Mapping[str, Array], interpretation: str = ""
    ) -> None:
        self.y_true, self.y_score, self.columns = y_true, y_score, columns
        self.interpretation = interpretation

    def __len__(self) -> int:
        return len(self.y_true)

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    def __repr__(self) -> str:
        positive_count = np.count_nonzero(self.y_true)
        return f"<{len(self):,} trials, {positive_count:,} positive, columns {list(self.columns)}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"format": FORMAT, "attributes": {**vars(self), "columns": dict(self.columns)}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format(state)
        vars(self).update({"interpretation": ""} | state["attributes"])


class _LazyColumns(UserDict[str, Any]):
    """Decodes each column on first access."""

    def __getitem__(self, name: str) -> Array:
        if isinstance(self.data[name], MetadataColumn):
            self.data[name] = self.data[name].read_values()
        return np.asarray(self.data[name])

    def __repr__(self) -> str:
        return f"<columns {list(self)}>"


def read_scores(
    path: str | os.PathLike[str],
    key: str | os.PathLike[str] | None = None,
    *,
    score: str | int | None = None,
    label: str | int | None = None,
    positive: str | int | None = None,
    repeats: bool = False,
    format: str | None = None,
    id_columns: str | int | Sequence[str | int] = (),
    where: Mapping[Any, object] | None = None,
    encoding: str | None = None,
) -> ScoredTrials:
    """Read a file of scores, and join it to its key by the trials' IDs.

    A column's role comes from a keyword, else from its exact header name, else from the matching
    format, else from being the only candidate. Files without IDs are joined by line.

    Parameters
    ----------
    path : path
        The score file. It may be compressed, and ``"-"`` is standard input.
    key : path, optional
        The file of the trials' labels, if the score file has none.
    score, label : str or int, optional
        The name of the column, or its number from 1.
    positive : str or int, optional
        The positive label, if it is not a recognized one. All others are negative.
    repeats : bool, default False
        Keep trials that are listed more than once, equally often in both files.
    format : str, optional
        "kaldi", "wespeaker", "voxceleb", "nist", "asvspoof", "sasv", "bob" or "table". By default,
        the one that matches.
    id_columns : str, int or a sequence of them, optional
        The columns that identify a trial, as ``"SCORE_COLUMN=KEY_COLUMN"`` where the files differ.
    where : mapping, optional
        Keep only the trials that have this value, or one of this list of values, in each of these
        columns. Values are compared as text, after the join is validated.
    encoding : str, optional
        The encoding of text that is not UTF-8 and has no byte-order mark.

    Returns
    -------
    ScoredTrials

    Raises
    ------
    ValueError
        If a trial, score, label or line is invalid, or a column's role or the join is ambiguous.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("key").write_text("ann 007 target\\nann 042 nontarget\\n")
    >>> _ = Path("scores").write_text("ann 042 -1.5\\nann 007 2.5\\n")
    >>> trials = fk.read_scores("scores", "key")
    >>> trials.y_true, trials.y_score, trials["2"]
    (array([ True, False]), array([ 2.5, -1.5]), array(['007', '042'], dtype=object))
    """
    options = ReadOptions(
        scores=[] if score is None else [score],
        label=label,
        positive=None if positive is None else str(positive),
        repeats=repeats,
        format=format,
        id_columns=_convert_to_strings(id_columns),
        where={str(name): _convert_to_strings(values) for name, values in (where or {}).items()},
        encoding=encoding,
    )
    try:
        (file,) = read_files([path], key, options)
    except ValueError as error:
        if " --" in str(error):
            error.add_note("Each flag is a keyword: --score is score=, and --id is id_columns=.")
        raise
    (y_score,) = file.scores.values()
    columns = _LazyColumns()
    for item in file.metadata:
        name = item.column.name
        while name in columns:
            name += "_"
        columns[name] = item
    return ScoredTrials(file.labels.y_true, y_score, columns, "\n".join(file.interpretation))


def _convert_to_strings(values: object) -> list[str]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return list(map(str, values))
    return [str(values)]
