"""The equal error rate over all pairs, in one call."""

from numpy.typing import ArrayLike

from .._scoring.scorer import Scorer
from .pairs import Pairs
from .results import EqualErrorRate


def pairwise_equal_error_rate(
    embeddings: ArrayLike, labels: ArrayLike, *, scorer: Scorer = "cosine", progress: bool = False
) -> EqualErrorRate:
    """Find the exact equal error rate over all pairs of rows.

    Each unordered pair is one trial, and is positive if its rows have the same label. The scores
    are never stored, so the memory is linear in the number of rows. `Pairs` has the other metrics.

    Parameters
    ----------
    embeddings : array_like or dask array, of shape (rows, columns)
        The embeddings, one per row.
    labels : array_like of shape (rows,)
        The identity of each row.
    scorer : {"cosine", "euclidean"}, Plda or AsNorm, default "cosine"
        The scoring function.
    progress : bool, default False
        Whether to show a tqdm progress bar.

    Returns
    -------
    error, threshold : float
        They are defined as in `equal_error_rate`. With ``"euclidean"``, the threshold is a
        distance.

    Raises
    ------
    ValueError
        If a row cannot be scored, or there is no positive or no negative pair.

    Examples
    --------
    >>> embeddings = [(1, 0), (4, 3), (0, 1), (-3, 4)]
    >>> fk.pairwise_equal_error_rate(embeddings, ["a", "a", "b", "b"])
    EqualErrorRate(error=0.0, threshold=0.8)
    """
    return Pairs(embeddings, labels, scorer=scorer, progress=progress).equal_error_rate()
