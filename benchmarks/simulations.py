"""The coverage of confidence intervals, and the false-positive rate of `compare`.

Nothing here is timed. The designs are in tests/simulation_designs.py.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from simulation_designs import generate_experiments

RUN_COUNT = 1000
HEADER = "| experiment | rate | target |\n| --- | ---: | --- |"


class SimulationResult(NamedTuple):
    name: str
    rate: float
    target: tuple[float, float] | None

    def format_markdown(self) -> str:
        target = ""
        if self.target is not None:
            low, high = self.target
            target = f"{low:.1%} to {high:.1%}" + (
                "" if low <= self.rate <= high else " **missed**"
            )
        return f"| {self.name} | {self.rate:.1%} | {target} |"


def simulations() -> Iterator[SimulationResult]:
    for experiment in generate_experiments():
        rate = experiment.estimate_rate(RUN_COUNT, experiment.resamples)
        yield SimulationResult(experiment.name, rate, experiment.target)
