"""Detects abrupt price steps and measures their context, which `jump_classification.py` uses to classify them.

Changes are differences of log prices, so a 2:1 split is a step of −0.69.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..progress import ProgressMonitor
from .row_blocks import iter_row_blocks

LARGE_LOG_CHANGE = np.log(1.4)  # just below 3:2, the smallest split that is distinguishable from a real fall
ABRUPT_Z_SCORE = 8  # a step with a lower z-score is normal for its stock, regardless of its size
CONTEXT_ROWS = 40  # the window for the baseline volatility and the baseline volume
MIN_CONTEXT_ROWS = 10  # with fewer prior rows, the rows after a step also inform the baseline volatility
POST_STEP_ROWS = 4  # the window for the volatility after a step: the rest of a week
MIN_BASELINE_VOLATILITY = 0.002  # keeps the z-score of a step in a pegged price finite
MIN_MARKET_LOG_CHANGE = 0.02  # a smaller median step is mostly noise, and is not subtracted
MIN_MARKET_SERIES = 3  # the median of two series is dominated by the step itself
MEAN_TO_SIGMA = np.sqrt(np.pi / 2)  # a Gaussian's standard deviation over its mean absolute value

INTEGER_RATIOS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 200)
FRACTIONAL_RATIOS = (1.5, 2.5)  # 3:2 and 5:2, which also match many real falls
UNIT_RATIOS = (100, 1000)  # pence to pounds, and units to thousands
ROUND_RATIOS = np.array([*INTEGER_RATIOS, *FRACTIONAL_RATIOS, *UNIT_RATIOS])


@dataclass(frozen=True, eq=False)
class PriceStep:
    """An abrupt change in the log price of one item, from `date_index - 1` to `date_index`."""

    item_index: int
    date_index: int
    raw_change: float
    specific_change: float  # `raw_change` minus the market's change
    baseline_volatility: float  # per period, before the step, excluding large steps
    post_volatility_ratio: float | None  # volatility of the next rows over the baseline; None without prices
    is_isolated: bool  # no other large step of the item lies within a few rows
    large_step_count: int  # the item's total number of large steps, abrupt or not
    is_last_observation: bool  # this series ends here, while the others continue
    # The day's volume and the later median volume, each divided by the prior median volume. NaN if unknown.
    same_day_volume_ratio: float
    post_volume_ratio: float

    @property
    def magnitude(self) -> float:
        return abs(self.specific_change)

    @property
    def z_score(self) -> float:
        """The magnitude in units of `baseline_volatility`."""
        return self.magnitude / self.baseline_volatility

    @property
    def nearest_ratio(self) -> float:
        return find_nearest_ratio(self.specific_change)


def find_nearest_ratio(log_change: float) -> float:
    """Return the element of `ROUND_RATIOS` whose logarithm is nearest to `abs(log_change)`."""
    return float(ROUND_RATIOS[np.abs(abs(log_change) - np.log(ROUND_RATIOS)).argmin()])


def find_abrupt_steps(
    log_prices: np.ndarray, get_volume: Callable[[int], np.ndarray], monitor: ProgressMonitor
) -> list[PriceStep]:
    """Return the abrupt steps in `log_prices` (items × dates), sorted by item and then by date.

    `get_volume` maps an item index to its volume on each date, or to an empty array.
    """
    steps: list[PriceStep] = []
    market_changes: dict[int, float] = {}
    for block in iter_row_blocks(log_prices, monitor):
        log_changes = np.diff(log_prices[block], axis=1)
        item_indices, column_indices = np.nonzero(np.abs(log_changes) > LARGE_LOG_CHANGE)
        if not len(item_indices):
            continue
        raw_changes = log_changes[item_indices, column_indices]
        log_changes[item_indices, column_indices] = np.nan
        baseline_volatility, post_volatility = _estimate_local_volatility(
            log_changes, item_indices, column_indices
        )
        step_distances = np.where(np.diff(item_indices) == 0, np.diff(column_indices), np.inf)
        nearest_distances = np.minimum(np.append(step_distances, np.inf), np.append(np.inf, step_distances))
        large_step_counts = np.bincount(item_indices)
        for index in np.flatnonzero(np.abs(raw_changes) > ABRUPT_Z_SCORE * baseline_volatility).tolist():
            item_index, date_index = block.start + int(item_indices[index]), int(column_indices[index]) + 1
            if date_index not in market_changes:
                market_changes[date_index] = _compute_market_change(log_prices, date_index)
            later_prices = log_prices[item_index, date_index + 1 :]
            same_day_volume_ratio, post_volume_ratio = _compute_volume_ratios(
                get_volume(item_index), date_index
            )
            step = PriceStep(
                item_index=item_index,
                date_index=date_index,
                raw_change=float(raw_changes[index]),
                specific_change=float(raw_changes[index]) - market_changes[date_index],
                baseline_volatility=float(baseline_volatility[index]),
                post_volatility_ratio=None
                if np.isnan(post_volatility[index])
                else float(post_volatility[index] / baseline_volatility[index]),
                is_isolated=bool(nearest_distances[index] > POST_STEP_ROWS + 1),
                large_step_count=int(large_step_counts[item_indices[index]]),
                is_last_observation=len(later_prices) > 0 and bool(np.isnan(later_prices).all()),
                same_day_volume_ratio=same_day_volume_ratio,
                post_volume_ratio=post_volume_ratio,
            )
            steps.append(step)
    return steps


def _estimate_local_volatility(
    log_changes: np.ndarray, item_indices: np.ndarray, column_indices: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the volatility before and immediately after each indexed cell. The latter is NaN if no price follows."""

    def estimate_volatility(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        window_indices = column_indices[:, None] + offsets
        magnitudes = np.abs(
            log_changes[item_indices[:, None], window_indices.clip(0, log_changes.shape[1] - 1)]
        )
        is_observed = (
            np.isfinite(magnitudes) & (window_indices >= 0) & (window_indices < log_changes.shape[1])
        )
        counts = is_observed.sum(axis=1)
        return MEAN_TO_SIGMA * magnitudes.sum(axis=1, where=is_observed) / np.maximum(counts, 1), counts

    prior_volatility, prior_counts = estimate_volatility(np.arange(-CONTEXT_ROWS, 0))
    later_volatility, _ = estimate_volatility(np.arange(1, CONTEXT_ROWS))
    baseline_volatility = np.where(
        prior_counts >= MIN_CONTEXT_ROWS, prior_volatility, np.maximum(prior_volatility, later_volatility)
    )
    # The next period is the most informative, so it has double weight.
    post_volatility, post_counts = estimate_volatility(np.array([1, *range(1, POST_STEP_ROWS + 1)]))
    return np.maximum(baseline_volatility, MIN_BASELINE_VOLATILITY), np.where(
        post_counts > 0, post_volatility, np.nan
    )


def _compute_market_change(log_prices: np.ndarray, date_index: int) -> float:
    """Return the median log change of all series at `date_index`, or 0 if it is small.

    A fall that most series share is not a data error.
    """
    log_changes = log_prices[:, date_index] - log_prices[:, date_index - 1]
    log_changes = np.sort(log_changes[np.isfinite(log_changes)])
    median = float(log_changes[len(log_changes) // 2])
    return median if len(log_changes) >= MIN_MARKET_SERIES and abs(median) > MIN_MARKET_LOG_CHANGE else 0.0


def _compute_volume_ratios(volume: np.ndarray, date_index: int) -> tuple[float, float]:
    """Return the `same_day_volume_ratio` and `post_volume_ratio` of a `PriceStep` at `date_index`."""
    before = volume[max(date_index - CONTEXT_ROWS, 0) : date_index]
    after = volume[date_index + 1 : date_index + 1 + CONTEXT_ROWS]
    before, after = before[before > 0], after[after > 0]
    if len(before) < MIN_CONTEXT_ROWS or not volume[date_index] > 0:
        return np.nan, np.nan
    baseline_volume = np.median(before)
    post_volume = np.median(after) if len(after) >= MIN_CONTEXT_ROWS else np.nan
    return volume[date_index] / baseline_volume, post_volume / baseline_volume
