"""Fits the trend model, whose baskets are the Convex NMF trends that persist across resamples of the days.

Baskets contain only the estimation universe: the stocks, excluding the funds and bonds that would distort a trend.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..decomposition import build_basket_sketch, fit_convex_baskets, refit_convex_baskets, sample_row_indices
from ..io import get_instruments
from ..parallel import map_in_threads
from ..preprocessing import PreprocessedData, normalize_rows
from ..progress import ProgressMonitor
from .factor_loadings import EPSILON, regress_on_factors
from .trend_model import (
    MIN_FUND_R_SQUARED,
    StandardizedReturns,
    TrendModel,
    get_standardized_returns,
)

RESAMPLE_COUNT, RESAMPLE_FRACTION = 9, 2 / 3  # the number of resamples, and the fraction of days in each
DAYS_PER_WEEK = 5  # adjacent days are not independent, so they are resampled in blocks
MIN_WEEK_COUNT = 40  # a shorter history has too few blocks, and is resampled by day
# Baskets from two resamples are the same trend if their market-neutral returns have this correlation.
MIN_MATCH_CORRELATION = 0.6
MIN_CLUSTER_SIZE = 2  # a single stock is not a trend
MIN_STOCKS_PER_TREND = 3  # k is at most the stock count divided by this, so a trend can have several members
MIN_UNIVERSE_SIZE = 20  # funds are not excluded if fewer stocks would remain
MAX_UNIVERSE_SIZE = 2_500  # a larger universe is sampled, for speed
# The k of the preliminary fit that screens out funds and bonds, and the minimum fraction of series per trend in it.
SCREENING_K, MIN_SCREENING_FRACTION = 12, 0.01


def select_estimation_universe(preprocessed: PreprocessedData, monitor: ProgressMonitor) -> np.ndarray:
    """Return the row indices of the series eligible for baskets, sorted by name to be independent of file order.

    Exchange rates and indexes are excluded as `preprocessed.roles` says. If enough stocks remain, so are funds, as
    are series that a preliminary fit leaves unassigned. The result is cached on `preprocessed`.
    """
    return preprocessed.cache.get_or_compute(
        select_estimation_universe, lambda: _screen_series(preprocessed, monitor)
    )


def _screen_series(preprocessed: PreprocessedData, monitor: ProgressMonitor) -> np.ndarray:
    name_order = np.argsort(np.array(preprocessed.items), kind="stable")
    name_order = name_order[preprocessed.roles.is_basket_eligible[name_order]]
    instruments = get_instruments(preprocessed.dataset)
    is_stock = np.isin(
        [instruments[preprocessed.items[index]].kind for index in name_order], ("stock", "coin")
    )
    series_indices = _select_stocks_or_all_series(name_order[is_stock], name_order)
    series_indices = series_indices[
        sample_row_indices(len(series_indices), MAX_UNIVERSE_SIZE, np.random.default_rng(0))
    ]
    if len(series_indices) <= MIN_UNIVERSE_SIZE:
        return series_indices
    returns = get_standardized_returns(preprocessed, monitor)
    returns = replace(returns, rows=returns.rows[series_indices])
    k = min(SCREENING_K, len(series_indices) // MIN_STOCKS_PER_TREND)
    [[baskets]] = fit_convex_baskets(
        [build_basket_sketch(returns.rows, k, 0, monitor)], [k], monitor.create_silent_monitor()
    )
    min_cluster_size = max(MIN_CLUSTER_SIZE, MIN_SCREENING_FRACTION * len(series_indices))
    loadings = _drop_small_clusters(
        baskets, returns, np.arange(len(series_indices)), min_cluster_size
    ).member_loadings
    has_high_r_squared, shifted_labels = loadings.r_squared >= MIN_FUND_R_SQUARED, loadings.labels + 1
    # A series with a very high R² is a fund, unless most of its cluster also has one.
    is_fund = (
        has_high_r_squared
        & (np.bincount(shifted_labels, has_high_r_squared) < np.bincount(shifted_labels) / 2)[shifted_labels]
    )
    return _select_stocks_or_all_series(series_indices[loadings.is_assigned & ~is_fund], series_indices)


def _select_stocks_or_all_series(stock_indices: np.ndarray, series_indices: np.ndarray) -> np.ndarray:
    """Return `stock_indices`, or all `series_indices` if too few of those are stocks to fit trends on."""
    return (
        stock_indices
        if len(stock_indices) >= max(MIN_UNIVERSE_SIZE, len(series_indices) / 2)
        else series_indices
    )


def refit_trend_model(
    preprocessed: PreprocessedData, initial_baskets: np.ndarray, monitor: ProgressMonitor
) -> TrendModel:
    """Return the trend model to which one fit on all days converges from `initial_baskets` (k × series).

    No resamples are needed: their consensus serves to avoid a poor local minimum, which the initial baskets also do.
    """
    universe, k = select_estimation_universe(preprocessed, monitor), len(initial_baskets)
    rows = _select_fitted_rows(preprocessed, universe, monitor)
    sketch = build_basket_sketch(rows, k, preprocessed.settings.seed, monitor)
    baskets = np.zeros(initial_baskets.shape)
    baskets[:, universe] = refit_convex_baskets(sketch, initial_baskets[:, universe], monitor)
    returns = get_standardized_returns(preprocessed, monitor)
    return _drop_small_clusters(baskets, returns, universe, MIN_CLUSTER_SIZE)


def _select_fitted_rows(
    preprocessed: PreprocessedData, universe: np.ndarray, monitor: ProgressMonitor
) -> np.ndarray:
    """Return the returns (`universe` × days) that Convex NMF factorizes."""
    rows = get_standardized_returns(preprocessed, monitor).rows[universe]
    return remove_market_component(rows) if preprocessed.transform == "neutral" else rows


class ResampleEnsemble:
    """Random subsets of the trading days, and the Convex NMF baskets fitted to each subset at each of `ks`."""

    def __init__(
        self,
        preprocessed: PreprocessedData,
        universe: np.ndarray,
        ks: Sequence[int],
        monitor: ProgressMonitor,
    ) -> None:
        self._returns = get_standardized_returns(preprocessed, monitor)
        self._universe, self._monitor = universe, monitor
        day_count, seed = self._returns.rows.shape[1], preprocessed.settings.seed
        self._day_masks = [
            sample_day_mask(day_count, RESAMPLE_FRACTION, np.random.default_rng([seed, index]))
            for index in range(RESAMPLE_COUNT)
        ]
        # A refit as of another date calls `build_model` first and `compute_votes` later, so the fits are cached.
        self._baskets = preprocessed.cache.get_latest(
            ResampleEnsemble, (tuple(ks), universe.tobytes()), lambda: self._fit_baskets(preprocessed, ks)
        )

    def _fit_baskets(self, preprocessed: PreprocessedData, ks: Sequence[int]) -> dict[int, np.ndarray]:
        """Return the baskets (resamples × k × series) by k."""
        universe, monitor, seed = self._universe, self._monitor, preprocessed.settings.seed
        rows = _select_fitted_rows(preprocessed, universe, monitor)
        sketches = map_in_threads(
            lambda day_mask: build_basket_sketch(rows.compress(day_mask, axis=1), max(ks), seed, monitor),
            self._day_masks,
        )
        baskets_by_k = fit_convex_baskets(list(sketches), [min(k, len(universe)) for k in ks], monitor)
        padded_baskets = {k: np.zeros((RESAMPLE_COUNT, k, len(self._returns.rows)), np.float32) for k in ks}
        for k, baskets in zip(ks, baskets_by_k, strict=True):
            padded_baskets[k][:, : baskets.shape[1], universe] = baskets
        return padded_baskets

    def build_model(self, k: int) -> TrendModel:
        """Return the trend model whose baskets are the consensus of the resamples at `k`."""
        self._monitor.check_cancelled()
        baskets = _compute_consensus_baskets(self._baskets[k], self._returns.rows)
        return _drop_small_clusters(baskets, self._returns, self._universe, MIN_CLUSTER_SIZE)

    def compute_votes(self, k: int) -> np.ndarray:
        """Return the labels (series × resamples) that the baskets of each resample give on its days."""

        def predict_labels(index: int) -> np.ndarray:
            self._monitor.check_cancelled()
            rows = self._returns.rows.compress(self._day_masks[index], axis=1)
            baskets = self._baskets[k][index]
            return regress_on_factors(rows, baskets @ rows, baskets.T).labels

        return np.array(list(map_in_threads(predict_labels, range(RESAMPLE_COUNT))), np.int16).T


def _compute_consensus_baskets(resampled_baskets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the baskets of the medoid of `resampled_baskets` (resamples × k × series), averaged with their matches."""
    market, all_baskets = rows.mean(axis=0), resampled_baskets.reshape(-1, len(rows))
    residual_trends = remove_market_component(all_baskets @ rows, market)
    resample_count, k, _ = resampled_baskets.shape
    centrality = (
        (residual_trends @ residual_trends.T)
        .reshape(resample_count, k, resample_count, k)
        .max(axis=3)
        .sum(axis=(1, 2))
    )
    baskets = resampled_baskets[centrality.argmax()].astype(float)
    for _ in range(2):  # the second round matches against the mean, which is less noisy than a single fit
        correlations = remove_market_component(baskets.astype(np.float32) @ rows, market) @ residual_trends.T
        matches = (correlations == correlations.max(axis=0)) & (correlations > MIN_MATCH_CORRELATION)
        basket_sums = matches @ all_baskets + EPSILON * baskets
        baskets = basket_sums / np.maximum(basket_sums.sum(axis=1, keepdims=True), EPSILON**2)
    return baskets


def _drop_small_clusters(
    baskets: np.ndarray, returns: StandardizedReturns, universe: np.ndarray, min_cluster_size: float
) -> TrendModel:
    """Return a model without the baskets whose clusters have fewer than `min_cluster_size` members in `universe`.

    If every cluster is too small, all are retained.
    """
    model = TrendModel.from_baskets(baskets, returns)
    is_large_enough = (
        np.bincount(model.member_loadings.labels[universe] + 1, minlength=len(baskets) + 1)[1:]
        >= min_cluster_size
    )
    if is_large_enough.all() or not is_large_enough.any():
        return model
    return TrendModel.from_baskets(baskets * is_large_enough[:, None], returns)


def sample_day_mask(day_count: int, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """Return a mask of a random `fraction` of the days, sampled in blocks of one week unless the history is short."""
    week_indices = np.arange(day_count) // (
        DAYS_PER_WEEK if day_count >= MIN_WEEK_COUNT * DAYS_PER_WEEK else 1
    )
    return (rng.permutation(week_indices[-1] + 1) < fraction * (week_indices[-1] + 1))[week_indices]


def remove_market_component(rows: np.ndarray, market: np.ndarray | None = None) -> np.ndarray:
    """Return the residuals of `rows` after regression on `market` (by default their mean), scaled to unit norm."""
    direction = normalize_rows(np.atleast_2d(rows.mean(axis=0) if market is None else market))
    return normalize_rows(rows - rows @ direction.T * direction)
