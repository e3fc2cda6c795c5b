"""Plots of verification and identification results. Pass the same ``ax`` to compare systems."""

from .._extras import require_extra

with require_extra("plot"):
    from ._curves import cmc, precision_recall, roc
    from ._det import det
    from ._histogram import histogram

__all__ = ["cmc", "det", "histogram", "precision_recall", "roc"]
