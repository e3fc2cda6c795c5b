"""Timing, memory and reporting for the benchmarks."""

import ctypes
import gc
import re
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from peers import report_missing_peer

# Each function is repeated for this long. A much slower one runs once.
BUDGET_SECONDS = 1.0


class Timed(NamedTuple):
    """Returned by a function that measures its own time."""

    result: Any
    seconds: float


def measure(job: Callable[..., Any], inputs: Sequence[tuple[Any, ...]]) -> Timed:
    """The result for the first input, and the median time of calls that rotate through them all.

    The first call warms up and is not counted, unless it alone takes three times the budget.
    """
    time.sleep(0.15)  # lets the previous function's BLAS threads stop spinning

    def call(arguments: tuple[Any, ...]) -> Timed:
        start = time.perf_counter()
        result = job(*arguments)
        seconds = time.perf_counter() - start
        return result if isinstance(result, Timed) else Timed(result, seconds)

    first = call(inputs[0])
    if first.seconds > 3 * BUDGET_SECONDS:
        return first
    times: list[float] = []
    deadline = time.perf_counter() + BUDGET_SECONDS
    while len(times) < 3 or time.perf_counter() < deadline:
        times.append(call(inputs[(len(times) + 1) % len(inputs)]).seconds)
    return Timed(first.result, statistics.median(times))


def measure_seconds(job: Callable[..., Any], *arguments: Any) -> float:
    return measure(job, [arguments]).seconds


def measure_peak_memory(job: Callable[[], Any]) -> int:
    """The peak increase of resident memory during a call, in bytes. Linux only."""

    def read_status(key: str) -> int:
        return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # otherwise reused free memory would not be measured
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = read_status("VmRSS")
    job()
    return read_status("VmHWM") - before


@dataclass
class Row:
    """One job. `target` is the minimum speed-up over the fastest baseline."""

    job: str
    seconds: float
    baselines: dict[str, float]
    target: float | None = None
    lower_bound: float | None = None
    memory: int | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def ratio(self) -> float:
        return min(self.baselines.values()) / self.seconds

    def format_markdown(self) -> str:
        target = "" if self.target is None else f"{self.target:.3g}x"
        if self.target is not None and self.baselines and self.ratio < self.target:
            target += " **missed**"
        cells = [
            "; ".join([self.job, *self.notes]),
            format_milliseconds(self.seconds),
            ", ".join(
                f"{name} {format_milliseconds(seconds)}" for name, seconds in self.baselines.items()
            ),
            f"{format_number(self.ratio)}x" if self.baselines else "",
            target,
            "" if self.lower_bound is None else format_milliseconds(self.lower_bound),
            "" if self.memory is None else format_number(max(0, round(self.memory / 1e6, 1))),
        ]
        return f"| {' | '.join(cells)} |"


HEADER = (
    "| job | fisherkit, ms | compared with, ms | ratio | target | lower bound, ms | extra MB |\n"
    "| --- | ---: | --- | ---: | ---: | ---: | ---: |"
)


def format_number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"


def format_milliseconds(seconds: float) -> str:
    return format_number(1000 * seconds)


def compare_with_baselines(
    job: str,
    inputs: Sequence[tuple[Any, ...]],
    function: Callable[..., Any],
    baselines: dict[str, Callable[..., Any]],
    results_match: Callable[[Any, Any], Any],
    target: float | None = None,
    lower_bound: Callable[..., Any] | None = None,
) -> Row:
    """Time fisherkit and each baseline on the same inputs. Raises if their results differ."""
    result, seconds = measure(function, inputs)
    row = Row(job, seconds, {}, target, memory=measure_peak_memory(lambda: function(*inputs[0])))
    for name, baseline in baselines.items():
        try:
            expected, row.baselines[name] = measure(baseline, inputs)
        except ModuleNotFoundError as error:
            report_missing_peer(error.name)
            continue
        if not results_match(result, expected):
            raise AssertionError(f"{job}: {name} disagrees")
    if lower_bound is not None:
        row.lower_bound = measure(lower_bound, inputs).seconds
    return row


def draw_chart(rows: Sequence[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    rows = [row for row in rows if row.baselines]
    figure = Figure(figsize=(8, 1 + 0.3 * len(rows)), layout="constrained")
    ax = figure.subplots()
    bars = ax.barh([row.job for row in rows], [row.ratio for row in rows])
    ax.bar_label(bars, [f"{format_number(row.ratio)}x" for row in rows], padding=3)
    ax.set(xscale="log", xlim=(1, 2.5 * max(row.ratio for row in rows)))
    ax.set_xlabel("times as fast as the fastest of dlib, scikit-learn and Kaldi")
    ax.invert_yaxis()
    figure.savefig(path, dpi=110)
