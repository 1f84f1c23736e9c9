"""Removes the price jumps that `jump_classification.py` finds to be data errors, and reports every jump.

A *doubtful* jump may be either a data error or a real move, and is kept. Such jumps include the weekly or monthly
returns that `split_probability.py` finds likely enough to contain a split.
"""

import datetime
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ..dataset import Dataset, Diagnostic
from ..diagnostics import Category, build_list_diagnostics
from ..io import FREQUENCIES, infer_periods_per_year
from ..messages import Message
from ..progress import ProgressMonitor
from .jump_classification import (
    JumpContext,
    JumpKind,
    classify_step,
    has_unadjusted_splits,
    has_volume_surge,
    is_near_round_ratio,
    is_spike,
)
from .price_steps import (
    ABRUPT_Z_SCORE,
    PriceStep,
    find_abrupt_steps,
    find_nearest_ratio,
)
from .split_probability import estimate_split_probabilities

REMOVED_KINDS = ("split", "units", "spike")
JUMP_HEADINGS: dict[JumpKind, tuple[Category, str]] = {
    "split": ("suspicious", Message("Unadjusted splits, taken out (--ticks keep leaves them in)")),
    "units": ("suspicious", "Changes of units, taken out"),
    "spike": ("suspicious", "Bad ticks that jump and come back, repaired"),
    "doubtful": (
        "suspicious",
        "Jumps that may be splits or faults, kept in past returns and limited in forecasts",
    ),
    "real": ("read", "Large moves that look real, kept"),
}

# A weekly or monthly return with this probability of a split is doubtful. It is low, because a needless warning costs
# less than a missed split.
MIN_SPLIT_PROBABILITY = 0.1
MAX_LOG_CHANGE = 200  # keeps the exponential of an extreme value finite


@dataclass(frozen=True)
class Jump:
    """An abrupt price change of one item, and its classification."""

    item: str
    date: datetime.date
    simple_return: float  # before any repair
    kind: JumpKind
    end_date: datetime.date | None = None  # the last date of a spike with an incorrect price

    @property
    def is_removed(self) -> bool:
        return self.kind in REMOVED_KINDS

    def describe(self) -> str:
        prefix = f"{self.item} {self.date}"
        if not self.is_removed:
            return f"{prefix} ({self.simple_return:+.0%})"
        factor = max(1 + self.simple_return, 1e-16)
        ratio = f"{float(f'{max(factor, 1 / factor):.2g}'):g}"  # two significant digits, without an exponent
        if self.kind == "spike":
            end_suffix = "" if self.end_date == self.date else f" to {self.end_date}"
            return (
                f"{prefix}{end_suffix} ({ratio} times too {'large' if self.simple_return > 0 else 'small'})"
            )
        return f"{prefix} (a ratio near {f'{ratio}:1' if self.simple_return < 0 else f'1:{ratio}'})"


def report_jumps(jumps: Sequence[Jump], items: Collection[str] | None = None) -> list[Diagnostic]:
    """Return one diagnostic per kind of jump. If `items` is passed, report only their doubtful and removed jumps."""
    if items is not None:
        requested_items = set(items)
        jumps = [jump for jump in jumps if jump.item in requested_items and jump.kind != "real"]
    return [
        diagnostic
        for kind, (category, heading) in JUMP_HEADINGS.items()
        for diagnostic in build_list_diagnostics(
            category, heading, [jump.describe() for jump in jumps if jump.kind == kind]
        )
    ]


def repair_jumps(
    log_prices: np.ndarray,
    dataset: Dataset,
    items: Sequence[str],
    dates: np.ndarray,
    monitor: ProgressMonitor,
) -> list[Jump]:
    """Remove the data errors from `log_prices` (`items` × `dates`) in place, and return every jump.

    Splits and unit changes adjust the earlier prices, so the latest prices are unchanged.
    """

    @lru_cache(maxsize=1)  # steps are grouped by item
    def get_volume(item_index: int) -> np.ndarray:
        return (
            np.zeros(0)
            if dataset.volume is None
            else dataset.volume[items[item_index]].reindex(dates).to_numpy()
        )

    steps = find_abrupt_steps(log_prices, get_volume, monitor)
    periods_per_year = infer_periods_per_year(dates)
    spikes = _find_spikes(steps, periods_per_year)
    reversals = set(spikes.values())
    non_spike_steps = [step for step in steps if step not in spikes and step not in reversals]
    stock_years = np.count_nonzero(np.isfinite(log_prices)) / periods_per_year
    context = JumpContext(
        dataset, periods_per_year, stock_years, has_unadjusted_splits(non_spike_steps, stock_years)
    )
    jumps: dict[tuple[int, int], Jump] = {}  # by item index and date index
    for step in (candidate for candidate in steps if candidate not in reversals):
        kind: JumpKind = "spike" if step in spikes else classify_step(step, context)
        end_date = None
        if kind == "spike":
            log_prices[step.item_index, step.date_index : spikes[step].date_index] -= _estimate_log_error(
                step.specific_change, step
            )
            end_date = dates[spikes[step].date_index - 1].item()
        elif kind in REMOVED_KINDS:
            log_prices[step.item_index, : step.date_index] += _estimate_log_error(
                step.raw_change if kind == "units" else step.specific_change, step
            )
        if kind != "real" or step.z_score > ABRUPT_Z_SCORE:  # otherwise the step was market-wide
            simple_return = _to_simple_return(step.raw_change)
            jumps[step.item_index, step.date_index] = Jump(
                items[step.item_index], dates[step.date_index].item(), simple_return, kind, end_date
            )
    if dataset.kind == "prices" and not dataset.is_adjusted and periods_per_year < FREQUENCIES["daily"] / 2:
        explained_cells = {cell for cell, jump in jumps.items() if jump.kind != "real"} | {
            (step.item_index, step.date_index)
            for step in steps
            if step in reversals or has_volume_surge(step)
        }
        for item_index, date_index in _find_possible_splits(log_prices, periods_per_year) - explained_cells:
            log_change = log_prices[item_index, date_index] - log_prices[item_index, date_index - 1]
            jumps[item_index, date_index] = Jump(
                items[item_index], dates[date_index].item(), _to_simple_return(log_change), "doubtful"
            )
    return [jumps[cell] for cell in sorted(jumps)]


def _to_simple_return(log_change: float) -> float:
    return float(np.expm1(min(log_change, MAX_LOG_CHANGE)))


def _find_possible_splits(log_prices: np.ndarray, periods_per_year: float) -> set[tuple[int, int]]:
    """Return the (item index, date index) of each weekly or monthly price that may be the first after a split.

    The last price of a series that ends early is omitted, because a final fall may be a bankruptcy.
    """
    if log_prices.shape[1] < 2:
        return set()
    probabilities = estimate_split_probabilities(log_prices, periods_per_year)
    return {
        (item_index, period_index + 1)
        for item_index, period_index in np.argwhere(probabilities > MIN_SPLIT_PROBABILITY).tolist()
        if period_index == probabilities.shape[1] - 1
        or np.isfinite(log_prices[item_index, period_index + 2 :]).any()
    }


def _find_spikes(steps: list[PriceStep], periods_per_year: float) -> dict[PriceStep, PriceStep]:
    """Return a mapping from the onset step of each spike to its reversal step."""
    spikes: dict[PriceStep, PriceStep] = {}
    last_reversal = None
    for onset, reversal in pairwise(steps):
        if onset is not last_reversal and is_spike(onset, reversal, periods_per_year):
            spikes[onset] = last_reversal = reversal
    return spikes


def _estimate_log_error(log_change: float, step: PriceStep) -> float:
    """Return the error in `log_change`: a nearby round ratio, which preserves the real return, or else all of it."""
    return (
        float(np.copysign(np.log(find_nearest_ratio(log_change)), log_change))
        if is_near_round_ratio(step, log_change=log_change)
        else log_change
    )
