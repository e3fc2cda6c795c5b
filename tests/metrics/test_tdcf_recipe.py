"""The t-DCF recipe in docs/metrics.md, against the cost of the cascade at every CM threshold."""

import re
from pathlib import Path

import numpy as np
import pytest

import fisherkit as fk

PAGE = Path(__file__).parents[2] / "docs/metrics.md"


def compute_expected_tdcf(target, nontarget, spoof, cm_bona_fide, cm_spoof):
    def compute_rate_gap(highest_rejected):
        return abs(np.mean(target <= highest_rejected) - np.mean(nontarget > highest_rejected))

    asv_threshold = min(np.sort(np.append(target, nontarget)), key=compute_rate_gap)

    def compute_cost(cm_threshold):
        """A trial is accepted if both systems accept it, and their errors are independent."""
        tpr, nontarget_fpr, spoof_fpr = (
            np.mean(asv >= asv_threshold) * np.mean(cm >= cm_threshold)
            for asv, cm in [(target, cm_bona_fide), (nontarget, cm_bona_fide), (spoof, cm_spoof)]
        )
        return 0.9405 * (1 - tpr) + 0.0095 * 10 * nontarget_fpr + 0.05 * 10 * spoof_fpr

    default_cost = min(compute_cost(-np.inf), compute_cost(np.inf))
    return min(map(compute_cost, [*cm_bona_fide, *cm_spoof, np.inf])) / default_cost


@pytest.mark.skipif(not PAGE.exists(), reason="requires the docs")
@pytest.mark.parametrize(("asv_separation", "cm_separation"), [(4, 3), (2, 1), (0, 2), (3, -2)])
def test_recipe_matches_definition(rng, asv_separation, cm_separation):
    names = {"fk": fk, "np": np}
    exec(re.search(r"def compute_min_tdcf.*?\n\n\n", PAGE.read_text("utf-8"), re.DOTALL)[0], names)
    scores = (
        rng.normal(asv_separation, 1, 101),
        rng.normal(0, 1, 173),
        rng.normal(2, 1, 90),
        rng.normal(cm_separation, 1, 120).round(1),
        rng.normal(0, 1, 90).round(1),
    )
    assert names["compute_min_tdcf"](*scores) == pytest.approx(compute_expected_tdcf(*scores))
