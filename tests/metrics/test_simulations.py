"""Short runs of the simulations. The margins are about two standard errors."""

import pytest
from threadpoolctl import threadpool_limits

from simulation_designs import generate_experiments

EXPERIMENTS = {experiment.name: experiment for experiment in generate_experiments()}


@pytest.mark.parametrize(
    ("name", "min_rate", "max_rate"),
    [
        ("coverage: AUC of 0.98, 10 + 10 scores", 0.93, 1),
        ("coverage: FPR of 2.1%, 100 negatives", 0.93, 1),
        ("coverage: EER of 15%, 2,000 + 2,000 scores", 0.91, 0.985),
        ("coverage: EER of 15%, 5 speakers", 0.93, 1),
        ("coverage: EER of 15%, 60 speakers", 0.9, 0.99),
        ("coverage: EER of 15%, 60 speakers, without groups", 0, 0.75),
        ("coverage: EER of 15%, all pairs of 30 identities", 0.91, 1),
        ("coverage: AUC of 0.9, positives from 5 of 60 speakers", 0.93, 1),
        ("coverage: EER of 15%, 5 enrolled speakers", 0.93, 1),
        ("coverage: TPR of 90%, 6 positive groups, correlation 0.7", 0.93, 1),
        ("coverage: TPR of 90%, 15 positive groups, correlation 0.9", 0.93, 1),
        ("coverage: FPR of 10%, 6 negative groups, correlation 0.9", 0.93, 1),
        ("coverage: Pairs, TPR at FPR 0.01, 40 unequal identities", 0.91, 1),
        ("false positives: TPR of 90%, 10 positive groups, correlation 0.7", 0, 0.07),
        ("false positives: AUC, 8 positives in 300 trials", 0, 0.07),
        ("false positives: AUC, 8 heavy positives in 100", 0, 0.07),
        ("false positives: AUC, positives from 8 of 60 speakers", 0, 0.07),
        ("false positives: EER, 1,000 + 1,000 scores", 0.01, 0.09),
        ("false positives: EER, 60 speakers", 0.01, 0.09),
    ],
)
def test_simulated_rate(name, min_rate, max_rate):
    with threadpool_limits(1):  # on a busy machine, threads would mostly wait for each other
        assert min_rate <= EXPERIMENTS[name].estimate_rate(run_count=200, resamples=119) <= max_rate
