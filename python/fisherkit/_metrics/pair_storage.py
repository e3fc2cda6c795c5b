"""The base class of `Pairs`, which stores the pairs and runs the core's algorithms on them."""

from collections.abc import Callable
from copy import replace
from typing import Any

from .. import _core
from .._scoring.scorer import track_scoring
from .pair_set import PairSource


class PairStorage:
    __slots__ = ("_progress", "_source")

    _progress: bool
    _source: PairSource

    @property
    def counts(self) -> tuple[int, int]:
        """The number of positive pairs and the number of negative pairs."""
        count_pairs = self._source.passes.count_pairs
        return count_pairs(is_positive=True), count_pairs(is_positive=False)

    @property
    def distances(self) -> bool:
        """Whether the scores are distances, for which a lower value indicates a positive."""
        return self._source.distances

    def __repr__(self) -> str:
        positive_count, negative_count = self.counts
        return f"<Pairs: {positive_count:,} positive and {negative_count:,} negative>"

    def __getstate__(self) -> None:
        raise TypeError("Pairs cannot be pickled. Save the embeddings or the results instead")

    def _require_positives(self, metric: str) -> None:
        if not self._source.passes.count_pairs(True):
            has_test = self._source.test_labels is not None
            rows = "labels and test_labels share no label" if has_test else "no label repeats"
            raise ValueError(
                f"{metric} is undefined, because no pair is positive: {rows}, except within one "
                "source ID. Check the labels, or use at_threshold, at_fpr or find_false_matches"
            )

    def _run_passes[Result](self, algorithm: Callable[..., Result], *arguments: Any) -> Result:
        with track_scoring("embeddings", "pairs" if self._progress else None) as report_progress:
            passes: Any = self._source.passes
            if report_progress and not isinstance(passes, _core.PairSet):  # Dask's passes
                passes = replace(passes, report_progress=report_progress)
            return algorithm(passes, *arguments, report_progress)
