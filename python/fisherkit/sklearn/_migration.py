"""Migrates the attributes of an estimator pickled in an earlier format."""

from typing import Any

import numpy as np


def migrate_from_format_1(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return an equivalent model. In format 1, "auto" meant "oas" and every solver was "svd"."""
    attributes = _replace_auto_with_oas(attributes)
    if (pending := attributes.get("_pending")) is not None:
        if pending["solver"] != "svd":
            pending = pending | {"solver": "svd", "tol": 0.0, "store_covariance": True}
        attributes["_pending"] = _replace_auto_with_oas(pending)
    if (projection := attributes.pop("_projection", None)) is not None:
        # In format 1, `transform` used only this, and ignored edits to the public attributes.
        Z, M = projection
        scalings = np.array(attributes.get("scalings_", Z.T))
        if scalings[:, : len(Z)].shape != Z.T.shape:
            scalings = Z.T.copy()
        scalings[:, : len(Z)] = Z.T
        attributes |= {"scalings_": scalings, "_max_components": len(Z)}
        if "xbar_" not in attributes:
            attributes["xbar_"] = np.linalg.lstsq(Z, M)[0]
    return attributes


def _replace_auto_with_oas(parameters: dict[str, Any]) -> dict[str, Any]:
    return parameters | ({"shrinkage": "oas"} if parameters["shrinkage"] == "auto" else {})
