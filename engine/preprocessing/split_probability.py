"""Estimates the probability that a weekly or monthly return contains an unadjusted split.

Over such a period, the real return obscures the ratio of a split, and a split is too few standard deviations to count
as an abrupt step. So Bayes' rule compares two explanations of a specific log return `x` with scale `s`:

    odds = rate × Σ_ratio P(ratio) × t((x + log ratio) / s) / t(x / s)

`t` is the density of Student's t distribution, and `rate` is the prior probability of a split in one period.
"""

import numpy as np

from .price_steps import MIN_BASELINE_VOLATILITY, MIN_MARKET_SERIES

ANNUAL_SPLIT_RATE = 0.03  # per stock
# The prior probability of each ratio of new to old shares. A ratio below 1 is a reverse split.
PROBABILITY_BY_SPLIT_RATIO = {
    3 / 2: 0.2, 2: 0.5, 3: 0.08, 4: 0.04, 5: 0.02, 10: 0.02, 20: 0.01,
    1 / 2: 0.02, 1 / 3: 0.02, 1 / 4: 0.02, 1 / 5: 0.02, 1 / 10: 0.04, 1 / 20: 0.01,
}  # fmt: skip
DEGREES_OF_FREEDOM = 4  # the tails of stock returns; thinner tails would take most crashes for splits
MIN_SPLIT_LOG_CHANGE = np.log(1.25)  # a smaller change is nearer to no split than to 3:2
SCALE_WINDOW_RADIUS = 12  # the periods on each side of a return that determine its scale
MAX_MEDIAN_MULTIPLE = 5  # magnitudes are clipped here, so that one split does not hide another
DISPERSION_PRIOR_SERIES = 10  # the dispersion of this many series is shrunk halfway towards its usual value


def estimate_split_probabilities(log_prices: np.ndarray, periods_per_year: float) -> np.ndarray:
    """Return the probability of a split in each return of `log_prices` (items × dates), or 0 where it is NaN."""
    returns = np.diff(log_prices, axis=1)
    series_counts = np.isfinite(returns).sum(axis=0)
    returns -= np.where(series_counts >= MIN_MARKET_SERIES, _compute_medians(returns, axis=0), 0)
    is_candidate = np.abs(returns) > MIN_SPLIT_LOG_CHANGE
    changes, scales = returns[is_candidate], _estimate_scales(np.abs(returns), series_counts)[is_candidate]
    split_density = sum(
        probability * _compute_t_density((changes + np.log(ratio)) / scales)
        for ratio, probability in PROBABILITY_BY_SPLIT_RATIO.items()
    )
    odds = ANNUAL_SPLIT_RATE / periods_per_year * split_density / _compute_t_density(changes / scales)
    probabilities = np.zeros(returns.shape)
    probabilities[is_candidate] = odds / (1 + odds)
    return probabilities


def _estimate_scales(magnitudes: np.ndarray, series_counts: np.ndarray) -> np.ndarray:
    """Return the expected magnitude of each return: the mean of its neighbors, times its period's dispersion.

    The dispersion across series rises in a crisis, when real halvings are common.
    """
    typical_magnitudes = np.fmax(_compute_medians(magnitudes, axis=1), MIN_BASELINE_VOLATILITY)
    dispersion = np.fmax(_compute_medians(magnitudes / typical_magnitudes, axis=0), 1) ** (
        series_counts / (series_counts + DISPERSION_PRIOR_SERIES)
    )
    magnitudes = np.minimum(magnitudes / dispersion, MAX_MEDIAN_MULTIPLE * typical_magnitudes)
    neighbor_counts = np.maximum(_sum_neighbors(np.isfinite(magnitudes)), 1)
    scales = _sum_neighbors(np.nan_to_num(magnitudes)) / neighbor_counts
    return np.maximum(scales, MIN_BASELINE_VOLATILITY) * dispersion


def _sum_neighbors(values: np.ndarray) -> np.ndarray:
    """Return the sum over the `SCALE_WINDOW_RADIUS` columns on each side of each cell, without the cell itself."""
    radius = SCALE_WINDOW_RADIUS
    totals = np.pad(values, ((0, 0), (radius + 1, radius))).cumsum(axis=1)
    return totals[:, 2 * radius + 1 :] - totals[:, : -2 * radius - 1] - values


def _compute_medians(values: np.ndarray, axis: int) -> np.ndarray:
    """Return the medians along `axis`, ignoring NaN. Unlike `np.nanmedian`, this accepts a slice of only NaN."""
    ordered, counts = np.sort(values, axis=axis), np.isfinite(values).sum(axis=axis, keepdims=True)
    lower, upper = (np.take_along_axis(ordered, index, axis) for index in ((counts - 1) // 2, counts // 2))
    return (lower + upper) / 2


def _compute_t_density(z_scores: np.ndarray) -> np.ndarray:
    """Return the density of Student's t distribution, up to a constant factor."""
    return (1 + z_scores**2 / DEGREES_OF_FREEDOM) ** (-(DEGREES_OF_FREEDOM + 1) / 2)
