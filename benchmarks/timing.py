"""Provides the benchmark result type and an in-process timer."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class BenchmarkResult:
    """One row of a results table: the time of trendtui for `workload`, and that of `peer`, the alternative.

    `target_speedup` is the minimum acceptable `peer_seconds / seconds`.
    """

    workload: str
    seconds: float
    peer: str
    peer_seconds: float
    target_speedup: float | None = None
    note: str = ""

    @property
    def speedup(self) -> float:
        return self.peer_seconds / self.seconds


def measure_call(
    function: Callable[[], T], budget_seconds: float = 3.0, max_repeats: int = 5
) -> tuple[float, T]:
    """Return the median seconds of up to `max_repeats` calls started within `budget_seconds`, and the last result."""
    durations: list[float] = []
    while len(durations) < max_repeats and sum(durations) < budget_seconds:
        start = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start)
    return sorted(durations)[(len(durations) - 1) // 2], result
