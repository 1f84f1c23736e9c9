"""Finds emerging trends: sets of stocks whose residuals from the trend model have lately become correlated.

The test statistic is the largest median increase in pairwise correlation that a greedy search finds among sets of one
size. Its null distribution comes from the same search after a random permutation of the weeks, so the p-value allows
for the selection. A significant set is then dated, and its members are selected again on the days since that date.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from statistics import NormalDist

import numpy as np
import scipy

from ..clustering import TrendModel
from ..monitoring import compute_residuals
from ..parallel import map_in_threads
from ..preprocessing import PreprocessedData, normalize_rows
from ..progress import NULL_MONITOR, ProgressMonitor

SIGNIFICANCE_LEVEL = 0.05  # of any finding, under the null hypothesis that the weeks are exchangeable
PERMUTATION_COUNT = 99  # so the smallest p-value is 0.01
MAX_TREND_COUNT = 5
# The recent window is one year, or this many returns of weekly or monthly data.
MIN_YEAR_LENGTH = 48
LOOKBACK_WINDOW_COUNT = 4  # the returns that define the usual correlations, as a multiple of that length
WEEKS_PER_YEAR = 50
MIN_LOOKBACK_LENGTH = 80  # returns; with fewer, there is no test
SEARCH_SET_SIZE = 7  # large enough to average out chance correlations, and small enough to be one theme
MIN_SET_SIZE = 4  # a smaller set is more often a merger or a company's share classes
MIN_STOCKS_PER_MEMBER = 3  # in a small panel, the searched set is at most a third of the stocks
# The search starts from the best `SEED_COUNT` of at most `MAX_SEED_CANDIDATES` stocks, so its cost is linear in a large
# panel. Among 2,500 stocks, the candidates include a member of 93% of all sets of seven.
MAX_SEED_CANDIDATES, SEED_COUNT, SEARCH_ROUND_COUNT = 800, 30, 3
RESIDUAL_CLIP_SIGMAS = 3.0  # so that one day, such as a shared earnings date, cannot make a trend
# A member's increase in correlation with the set, as a fraction of that of the `MIN_SET_SIZE` strongest members.
MIN_MEMBER_STRENGTH = 0.6
MIN_LOCAL_VARIANCE = 0.01  # relative to the stock's own, so that a quarter of stale prices is not scaled up
MIN_TREND_LENGTH = 20  # returns; a shorter trend cannot be dated


@dataclass(frozen=True)
class EmergingTrend:
    """A set of stocks that have moved together since `start_date`, beyond what the trend model explains."""

    items: tuple[str, ...]  # by descending correlation with the others
    start_date: date
    correlation_before: float  # the mean pairwise correlation of the residuals, up to `start_date`
    correlation_now: float  # the same since then; the selection biases it upwards
    p_value: float


def find_emerging_trends(
    preprocessed: PreprocessedData, model: TrendModel, monitor: ProgressMonitor = NULL_MONITOR
) -> list[EmergingTrend] | None:
    """Return the significant sets, the strongest first, or None if there are too few stocks or returns to test."""
    panel = preprocessed.panel
    assert panel
    year_length = max(round(panel.periods_per_year), MIN_YEAR_LENGTH)
    lookback_length = min(LOOKBACK_WINDOW_COUNT * year_length, len(panel.dates) - 1)
    name_order = np.argsort(np.array(panel.items), kind="stable")  # so that the file's order has no effect
    stock_indices = name_order[preprocessed.roles.is_basket_eligible[name_order]]
    set_size = min(SEARCH_SET_SIZE, len(stock_indices) // MIN_STOCKS_PER_MEMBER)
    if lookback_length < MIN_LOOKBACK_LENGTH or set_size < MIN_SET_SIZE:
        return None
    window = slice(-lookback_length, None)
    residuals = _standardize_residuals(
        compute_residuals(model, model.member_loadings.weights, window)[stock_indices],
        model.returns.rows[stock_indices, window],
        year_length,
    )
    seed, recent_length = preprocessed.settings.seed, min(year_length, lookback_length // 2)
    search = _SetSearch(residuals, set_size, recent_length, seed)
    observed_days = np.arange(lookback_length)
    statistic, members = search.find_best_set(observed_days)
    block_length = max(1, round(panel.periods_per_year / WEEKS_PER_YEAR))
    null_statistics: list[float] = []

    def compute_p_value(statistic: float) -> float:
        return (1 + sum(null >= statistic for null in null_statistics)) / (1 + PERMUTATION_COUNT)

    for null_statistic in _iter_null_statistics(search, block_length, seed, monitor):
        null_statistics.append(null_statistic)
        if compute_p_value(statistic) > SIGNIFICANCE_LEVEL:  # more permutations could only raise it
            return []

    trends: list[EmergingTrend] = []
    for _ in range(MAX_TREND_COUNT):
        if (p_value := compute_p_value(statistic)) > SIGNIFICANCE_LEVEL:
            break
        members, start = _refine_set(residuals, members)
        if len(members) >= MIN_SET_SIZE:
            trends.append(
                EmergingTrend(
                    tuple(panel.items[index] for index in stock_indices[members]),
                    panel.dates[start - lookback_length - 1].item(),
                    _compute_mean_correlation(residuals[members, :start]),
                    _compute_mean_correlation(residuals[members, start:]),
                    p_value,
                )
            )
        monitor.check_cancelled()
        residuals = _remove_set(residuals, members, start)
        statistic, members = _SetSearch(residuals, set_size, recent_length, seed).find_best_set(observed_days)
    return trends


def _standardize_residuals(residuals: np.ndarray, returns: np.ndarray, year_length: int) -> np.ndarray:
    """Return the `residuals` of `returns` (both stocks × days), clipped, at equal variance in every stock and period.

    Each stock's beta to its fitted returns is estimated again over a rolling half year. Otherwise stocks that stopped
    moving, such as takeover targets, would all have the negative of the market as their residual.
    """

    def compute_moving_average(values: np.ndarray, length: int) -> np.ndarray:
        return scipy.ndimage.uniform_filter1d(values, length, axis=1)

    def divide_by_root(values: np.ndarray, mean_squares: np.ndarray) -> np.ndarray:
        return values / np.sqrt(mean_squares.clip(min=0) + np.float32(1e-12))

    fitted = returns - residuals
    covariances, variances = (
        compute_moving_average(values * fitted, year_length // 2) for values in (residuals, fitted)
    )
    residuals = residuals - fitted * covariances / (variances.clip(min=0) + np.float32(1e-12))
    residuals = divide_by_root(residuals, np.mean(residuals**2, axis=1, keepdims=True))
    residuals = divide_by_root(residuals, np.mean(residuals**2, axis=0))
    residuals = residuals.clip(-RESIDUAL_CLIP_SIGMAS, RESIDUAL_CLIP_SIGMAS)
    residuals = divide_by_root(
        residuals, compute_moving_average(residuals**2, year_length // 4) + MIN_LOCAL_VARIANCE
    )
    return residuals.clip(-RESIDUAL_CLIP_SIGMAS, RESIDUAL_CLIP_SIGMAS)


class _SetSearch:
    """A greedy search for the stocks whose recent correlations most exceed those over all days of `residuals`.

    The weight of a recent day rises linearly to the last, which averages the evidence over all possible start dates.
    """

    def __init__(self, residuals: np.ndarray, set_size: int, recent_length: int, seed: int) -> None:
        self.day_count, self._set_size = residuals.shape[1], set_size
        self._rows = normalize_rows(residuals)
        self._day_scales = np.sqrt(np.linspace(0, 1, recent_length + 1, dtype=np.float32)[1:])
        self._candidates = np.random.default_rng(seed).permutation(len(residuals))[:MAX_SEED_CANDIDATES]
        self._candidate_correlations = self._rows[self._candidates] @ self._rows.T

    def find_best_set(self, day_order: np.ndarray) -> tuple[float, np.ndarray]:
        """Return the best median increase in correlation, and its set's row indices, with the days in `day_order`.

        Unlike the mean, the median is unaffected by one pair, such as the two sides of a merger.
        """
        size, rows = self._set_size, self._rows
        recent_rows = normalize_rows(
            rows.take(day_order[-len(self._day_scales) :], axis=1) * self._day_scales
        )
        increases = recent_rows[self._candidates] @ recent_rows.T
        increases -= self._candidate_correlations
        # The eighth power is a fast stand-in for the sum of a row's few largest increases.
        powers = np.maximum(increases, 0)
        powers *= powers
        powers *= powers
        seed_indices = np.argsort(-np.einsum("ij,ij->i", powers, powers), kind="stable")[:SEED_COUNT]
        gains = increases[seed_indices]  # seeds × stocks: each stock's increase with the seed's set
        gains[np.arange(len(gains)), self._candidates[seed_indices]] = np.inf
        sets = [np.argpartition(-gains, size - 1, axis=1)[:, :size]]
        for _ in range(SEARCH_ROUND_COUNT):
            members = sets[-1]
            gains = recent_rows[members].sum(axis=1) @ recent_rows.T - rows[members].sum(axis=1) @ rows.T
            # A stock's increase with itself is 0, so a member's sum has one term fewer.
            gains[np.arange(len(gains))[:, None], members] *= size / (size - 1)
            sets.append(np.argpartition(-gains, size - 1, axis=1)[:, :size])
        all_sets = np.vstack(sets)
        recent_correlations, correlations = (
            series[all_sets] @ series[all_sets].transpose(0, 2, 1) for series in (recent_rows, rows)
        )
        first_indices, second_indices = np.triu_indices(size, 1)
        statistics = np.median((recent_correlations - correlations)[:, first_indices, second_indices], axis=1)
        return float(statistics.max()), all_sets[statistics.argmax()]


def _iter_null_statistics(
    search: _SetSearch, block_length: int, seed: int, monitor: ProgressMonitor
) -> Iterator[float]:
    """Yield the statistic for each permutation of blocks of `block_length` days, which retains serial dependence."""
    block_indices = np.arange(search.day_count) // block_length

    def compute_null_statistic(index: int) -> float:
        monitor.check_cancelled()
        block_ranks = np.random.default_rng([seed, index]).permutation(block_indices[-1] + 1)
        return search.find_best_set(np.argsort(block_ranks[block_indices], kind="stable"))[0]

    for index, statistic in enumerate(map_in_threads(compute_null_statistic, range(PERMUTATION_COUNT))):
        monitor.report_progress("Testing for emerging trends", index, PERMUTATION_COUNT)
        yield statistic


def _refine_set(residuals: np.ndarray, members: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the row indices of the members, the most central first, and the index of the trend's first return.

    A stock is added only if its increase would be expected by chance in less than one stock of the panel.
    """
    start = _estimate_start_index(residuals[members])
    before, after = normalize_rows(residuals[:, :start]), normalize_rows(residuals[:, start:])
    after_sum, is_member = after[members].sum(axis=0), np.isin(np.arange(len(residuals)), members)
    increases = (after @ after_sum - before @ before[members].sum(axis=0)) / (len(members) - is_member)
    standard_error = np.linalg.norm(after_sum) / len(members) / np.sqrt(after.shape[1])
    is_significant = increases > -NormalDist().inv_cdf(0.5 / len(residuals)) * standard_error
    is_selected = (increases >= MIN_MEMBER_STRENGTH * np.sort(increases[members])[-MIN_SET_SIZE:].mean()) & (
        is_member | is_significant
    )
    if is_selected.sum() > 1:
        members = np.flatnonzero(is_selected)
    members = members[np.argsort(-after[members] @ after[members].sum(axis=0), kind="stable")]
    return members, _estimate_start_index(residuals[members])


def _estimate_start_index(residuals: np.ndarray) -> int:
    """Return the maximum-likelihood index at which the common pairwise correlation of the rows rose.

    The rows are modelled as equicorrelated normal variables, with one correlation before that index and one from it.
    """
    size, day_count = residuals.shape
    squares = np.square(residuals, dtype=float).sum(axis=0).cumsum()
    products = (np.square(residuals.sum(axis=0), dtype=float).cumsum() - squares) / (size - 1)
    starts = np.arange(day_count // 2, day_count - MIN_TREND_LENGTH + 1)
    before = products[starts - 1] / (squares[starts - 1] + 1e-9)
    after = (products[-1] - products[starts - 1]) / (squares[-1] - squares[starts - 1] + 1e-9)

    def compute_log_determinant(correlation: np.ndarray) -> np.ndarray:
        return np.log((1 + (size - 1) * correlation).clip(1e-9)) + (size - 1) * np.log(
            (1 - correlation).clip(1e-9)
        )

    deviances = starts * compute_log_determinant(before) + (day_count - starts) * compute_log_determinant(
        after
    )
    return int(starts[np.where(after > before, deviances, np.inf).argmin()])


def _remove_set(residuals: np.ndarray, members: np.ndarray, start: int) -> np.ndarray:
    """Return `residuals` without `members` and their common factor since `start`, so that the next set differs."""
    factor = normalize_rows(residuals[members, start:].sum(axis=0, keepdims=True))
    residuals = residuals.copy()
    residuals[:, start:] -= residuals[:, start:] @ factor.T * factor
    residuals[members] = 0
    return residuals


def _compute_mean_correlation(series: np.ndarray) -> float:
    return float(np.corrcoef(series)[np.triu_indices(len(series), 1)].mean())
