"""Decides whether an abrupt price step is a data error or a real move.

A crash can match a split ratio and be followed by normal volatility, so the price pattern alone seldom justifies
removing a fall. That also requires evidence from the volume, or from other splits in the same file. A step that has
the pattern but no such evidence is classified as doubtful.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ..dataset import Dataset
from .price_steps import (
    ABRUPT_Z_SCORE,
    FRACTIONAL_RATIOS,
    INTEGER_RATIOS,
    UNIT_RATIOS,
    PriceStep,
    find_nearest_ratio,
)

# "units" is a change of unit, as from pence to pounds, and "spike" is a wrong price that later reverts.
# "real" and "doubtful" jumps remain in the returns; the other kinds are removed.
JumpKind: TypeAlias = Literal["real", "doubtful", "split", "units", "spike"]

# Bounds on `PriceStep.post_volatility_ratio`. A data error does not affect the market, so volatility stays normal.
MAX_CALM_VOLATILITY_RATIO, MAX_STABLE_VOLATILITY_RATIO, MIN_ACTIVE_VOLATILITY_RATIO = 2, 3, 0.1
# Thresholds on `PriceStep.z_score`.
STRONG_Z_SCORE = 16  # weaker steps are common in volatile stocks, and many of them are near some ratio
EXTREME_Z_SCORE = 50
MIN_EXTREME_SPLIT_RATIO = 3  # even low-volatility stocks can halve on one news event
# The log distance allowed from a round ratio, for the day's real return: (volatility multiple, minimum, maximum).
LOOSE_RATIO_TOLERANCE = (4, 0.05, 0.1)  # covers nearly any daily return
TIGHT_RATIO_TOLERANCE = (2, 0.025, 0.04)  # covers a typical daily return of a low-volatility stock
# File-level evidence of unadjusted splits.
MIN_SPLIT_COUNT = 2  # one may be a coincidence
MAX_STOCK_YEARS_PER_SPLIT = 400  # even in markets where splits are rare, they are more frequent than this
MIN_SPLIT_FRACTION_OF_HALVINGS = 0.25  # far fewer real halvings and doublings look like clean splits
HALVING_LOG_CHANGE = np.log(1.8)
# Rises too large to be a real one-period return.
IMPLAUSIBLE_LOG_CHANGE, IMPOSSIBLE_LOG_CHANGE = np.log(9), np.log(50)
# A normal day seldom has this multiple of the expected volume; a crash has far more.
MIN_VOLUME_SURGE_RATIO = 2.5
# The residual allowed after a spike reverses, for rounding and for the real returns during the spike.
REVERSAL_RELATIVE_TOLERANCE, REVERSAL_SIGMA_TOLERANCE = 0.04, 3
MIN_LONG_SPIKE_LOG_CHANGE = np.log(2.2)  # smaller real falls often recover within months


@dataclass(frozen=True)
class JumpContext:
    """The file-level evidence for classifying a step."""

    dataset: Dataset
    periods_per_year: float
    stock_years: float  # the total length of all series, in years
    has_splits: bool  # see `has_unadjusted_splits`


def classify_step(step: PriceStep, context: JumpContext) -> JumpKind:
    """Return the kind of a `step` that is not part of a spike."""
    if (
        context.dataset.kind == "returns"
        or has_volume_surge(step)
        or (step.raw_change < 0 and step.is_last_observation)
    ):
        return "real"  # returns have no units or splits, and a final fall may be a bankruptcy
    if is_unit_change(step):
        return "units"
    if is_reverse_split(step):
        return "split"
    if not context.dataset.is_adjusted and is_split_candidate(step):
        is_confirmed = is_volume_consistent_with_split(step) or (
            context.has_splits and is_probable_split(step)
        )
        if is_confirmed or (context.stock_years < MAX_STOCK_YEARS_PER_SPLIT and is_extreme_split(step)):
            return "split"
        if context.has_splits or needs_split_warning(step):
            return "doubtful"
    return (
        "doubtful"
        if step.specific_change > IMPLAUSIBLE_LOG_CHANGE or step.magnitude > IMPOSSIBLE_LOG_CHANGE
        else "real"
    )


def is_near_round_ratio(
    step: PriceStep,
    tolerance: tuple[float, float, float] = LOOSE_RATIO_TOLERANCE,
    log_change: float | None = None,
) -> bool:
    """Return whether `log_change` (by default `step.specific_change`) is within `tolerance` of a round ratio."""
    log_change = step.specific_change if log_change is None else log_change
    volatility_multiple, min_tolerance, max_tolerance = tolerance
    return bool(
        abs(abs(log_change) - np.log(find_nearest_ratio(log_change)))
        < np.clip(volatility_multiple * step.baseline_volatility, min_tolerance, max_tolerance)
    )


def _is_trading_normally_after(step: PriceStep, max_volatility_ratio: float) -> bool:
    """Return whether prices follow `step` with normal volatility. A takeover bid or a suspension freezes them."""
    return (
        step.post_volatility_ratio is not None
        and MIN_ACTIVE_VOLATILITY_RATIO < step.post_volatility_ratio < max_volatility_ratio
    )


def is_split_candidate(step: PriceStep) -> bool:
    """Return whether `step` is near a round ratio, and is not followed by abnormal volatility."""
    is_stable = step.post_volatility_ratio is None or _is_trading_normally_after(
        step, MAX_STABLE_VOLATILITY_RATIO
    )
    if step.nearest_ratio in FRACTIONAL_RATIOS:  # reverse splits do not use fractional ratios
        return (
            is_stable
            and step.specific_change < 0
            and step.z_score > STRONG_Z_SCORE
            and is_near_round_ratio(step, TIGHT_RATIO_TOLERANCE)
        )
    return is_stable and step.z_score > ABRUPT_Z_SCORE and is_near_round_ratio(step)


def needs_split_warning(step: PriceStep) -> bool:
    """Return whether a split candidate warrants a warning. Many extreme returns are near some ratio by chance."""
    return step.is_isolated and (
        step.z_score > STRONG_Z_SCORE or is_near_round_ratio(step, TIGHT_RATIO_TOLERANCE)
    )


def is_clean_split(step: PriceStep) -> bool:
    """Return whether `step` closely matches an integer ratio, with normal volatility before and after it."""
    is_integer_ratio = step.nearest_ratio in INTEGER_RATIOS
    is_calm = step.is_isolated and _is_trading_normally_after(step, MAX_CALM_VOLATILITY_RATIO)
    return (
        is_integer_ratio
        and is_calm
        and step.z_score > STRONG_Z_SCORE
        and is_near_round_ratio(step, TIGHT_RATIO_TOLERANCE)
    )


def is_extreme_split(step: PriceStep) -> bool:
    """Return whether `step` is a clean split so extreme that a small file needs no second split to confirm it."""
    is_extreme = step.z_score > EXTREME_Z_SCORE and step.nearest_ratio >= MIN_EXTREME_SPLIT_RATIO
    return is_extreme and step.large_step_count == 1 and is_clean_split(step)


def has_unadjusted_splits(steps: list[PriceStep], stock_years: float) -> bool:
    """Return whether clean splits are as frequent as in a real market, and too frequent to be crashes.

    A stock with other large steps is prone to crashes, so its splits are not counted.
    """
    clean_splits = [step for step in steps if is_clean_split(step) and not has_volume_surge(step)]
    split_counts = Counter(step.item_index for step in clean_splits)
    split_count = sum(split_counts[step.item_index] == step.large_step_count for step in clean_splits)
    halving_count = sum(step.magnitude > HALVING_LOG_CHANGE for step in steps)
    return split_count >= max(
        MIN_SPLIT_COUNT,
        stock_years / MAX_STOCK_YEARS_PER_SPLIT,
        MIN_SPLIT_FRACTION_OF_HALVINGS * halving_count,
    )


def is_probable_split(step: PriceStep) -> bool:
    """Return whether a split candidate is probably a split, given that the file has unadjusted splits.

    Real falls by a third or by three fifths are common, so those ratios also require normal volatility.
    """
    if step.nearest_ratio in FRACTIONAL_RATIOS:
        return step.is_isolated and _is_trading_normally_after(step, MAX_CALM_VOLATILITY_RATIO)
    return step.is_isolated or step.z_score > STRONG_Z_SCORE


def has_volume_surge(step: PriceStep) -> bool:
    """Return whether the day's volume is far higher than a split would explain, which indicates real news."""
    # A split multiplies the volume by its ratio, permanently.
    expected_ratio = max(np.exp(min(-step.specific_change, IMPOSSIBLE_LOG_CHANGE)), 1)
    if np.isfinite(step.post_volume_ratio):
        expected_ratio = min(expected_ratio, max(step.post_volume_ratio, 1))
    return bool(step.same_day_volume_ratio > MIN_VOLUME_SURGE_RATIO * expected_ratio)


def is_volume_consistent_with_split(step: PriceStep) -> bool:
    """Return whether the volume changes by the inverse price ratio, immediately and permanently, as in a split."""
    same_day_residual, post_residual = (
        np.log([step.same_day_volume_ratio, step.post_volume_ratio]) + step.specific_change
    )
    return bool(
        abs(post_residual) < step.magnitude / 2 and abs(same_day_residual) < np.log(MIN_VOLUME_SURGE_RATIO)
    )


def is_unit_change(step: PriceStep) -> bool:
    """Return whether `step` is an impossible rise, or a change by a factor of 100 or 1,000 followed by normal trading.

    This tests `step.raw_change`, because every series in a file may change its unit on the same date.
    """
    is_unit_ratio = find_nearest_ratio(step.raw_change) in UNIT_RATIOS and is_near_round_ratio(
        step, log_change=step.raw_change
    )
    return step.raw_change > IMPOSSIBLE_LOG_CHANGE or (
        is_unit_ratio and _is_trading_normally_after(step, MAX_STABLE_VOLATILITY_RATIO)
    )


def is_reverse_split(step: PriceStep) -> bool:
    """Return whether `step` is a rise by a round ratio of 10 or more.

    Even adjusted prices omit some reverse splits, and removing one cannot hide a loss.
    """
    return step.specific_change > IMPLAUSIBLE_LOG_CHANGE and is_split_candidate(step)


def is_spike(onset: PriceStep, reversal: PriceStep, periods_per_year: float) -> bool:
    """Return whether `reversal` cancels `onset`, with normal volatility after both.

    The reversal must follow within a week or, for a round ratio, within half a year.
    """
    is_reversed = (
        abs(onset.specific_change + reversal.specific_change)
        < REVERSAL_RELATIVE_TOLERANCE * reversal.magnitude
        + REVERSAL_SIGMA_TOLERANCE * reversal.baseline_volatility
    )
    if (
        onset.item_index != reversal.item_index
        or not is_reversed
        or min(onset.z_score, reversal.z_score) < ABRUPT_Z_SCORE
    ):
        return False
    if has_volume_surge(onset) or has_volume_surge(reversal):
        return False
    if onset.z_score < STRONG_Z_SCORE and onset.magnitude < IMPLAUSIBLE_LOG_CHANGE:
        return False  # in a market panic, real falls recover within days
    is_stable = all(
        (step.post_volatility_ratio or 0) < MAX_STABLE_VOLATILITY_RATIO for step in (onset, reversal)
    )
    duration = reversal.date_index - onset.date_index
    if duration <= max(1, round(periods_per_year / 52)):
        return is_stable or (onset.magnitude > IMPLAUSIBLE_LOG_CHANGE and is_near_round_ratio(onset))
    is_round_ratio = onset.magnitude > MIN_LONG_SPIKE_LOG_CHANGE and (
        is_near_round_ratio(onset) or is_near_round_ratio(reversal)
    )
    return is_stable and is_round_ratio and duration <= periods_per_year / 2
