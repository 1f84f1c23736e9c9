"""Corrects returns for non-synchronous trading, as if all prices were observed at the same time.

Thinly traded stocks lag the market, as do funds that are priced a day late and markets that close hours before
others. Such series appear correlated with each other and uncorrelated with the rest, which creates spurious clusters,
outliers and diversifiers. Clustering, outlier detection and the risk model all use the corrected returns.
"""

from dataclasses import dataclass

import numpy as np

from ..progress import NULL_MONITOR, ProgressMonitor
from .panel import Panel
from .transforms import compute_inverse_volatility_weights, normalize_rows, standardize_returns

MIN_OPEN_MARKET_FRACTION = 0.15  # the market counts as open if at least this fraction of the prices change
MAX_ZERO_RETURN_FRACTION = 0.15  # a stock with zero returns on more of the open days lags significantly
MIN_RECENT_PERIODS = 24  # the minimum length of the recent half-year window, also tested for staleness
MIN_HALTED_PERIODS = 5  # trailing periods without a price change
MAX_EXCESS_AUTOCORRELATION = 0.25  # above the median stock's autocorrelation; appraised prices exceed it
MIN_LAG_Z_SCORE = 4  # high enough that none of thousands of stocks shows a lag by chance
# A smaller fraction of stale stocks is corrected, but cannot explain the clusters.
MIN_REPORTED_FRACTION = 0.03
MIN_LIQUID_STOCKS = 3  # daily traded stocks needed to estimate the timing of the common factors
MIN_TRADES_PER_FACTOR = 10  # limits the number of factors in the regression of a stale stock
MAX_FACTOR_STOCKS, MAX_FACTORS = 500, 30
NOISE_MARGIN = 1.15  # the multiple of the largest noise eigenvalue that a factor must exceed
MIN_REVERSAL_AUTOCORRELATION = 0.2  # a pure timing effect has an autocorrelation of −0.5; real trends near 0
MIN_LEAD_CORRELATION = 0.3  # closes eight hours apart give 0.45
REVERSAL_HORIZON_DAYS = 5  # timing effects cancel within this horizon
MIN_PERIOD_COUNT = 40  # shorter panels are not corrected


@dataclass(frozen=True)
class SynchronizationSummary:
    """The timing problems that affect enough series to influence the clusters."""

    stale_count: int = 0  # the number of stale stocks
    has_lagged_series: bool = False  # whether some stocks follow the common factors a day later than others
    is_corrected: bool = True  # False if too few stocks trade daily to correct the stale ones


@dataclass(frozen=True, eq=False)
class SynchronizedReturns:
    """The corrected returns and per-item masks, in the order of the panel's items."""

    scores: np.ndarray  # standardized returns, items × periods
    is_corrected: np.ndarray  # whether a row of `scores` was modified
    is_stale: np.ndarray  # whether a price is often unchanged, halted or smoothed
    is_lagged: np.ndarray  # whether a series follows the previous day's market, and was shifted back a day
    summary: SynchronizationSummary


def synchronize_returns(
    panel: Panel, scores: np.ndarray | None = None, monitor: ProgressMonitor = NULL_MONITOR
) -> SynchronizedReturns:
    """Return the standardized returns of `panel`, corrected for stale and lagged prices.

    `scores` may hold precomputed standardized returns. It is never modified, and is reused if nothing is corrected.
    """
    if scores is None:
        scores = standardize_returns(panel.returns, monitor)
    is_stale = _detect_stale_series(panel, scores)
    is_lagged = np.zeros(len(scores), dtype=bool)
    if scores.shape[1] < MIN_PERIOD_COUNT:
        return SynchronizedReturns(scores, is_lagged, is_stale, is_lagged, SynchronizationSummary())

    # First, correct individual lagged or stale series, using the stocks that trade every day.
    is_corrected, can_correct = is_lagged, bool(np.sum(~is_stale) >= MIN_LIQUID_STOCKS)
    if can_correct:
        liquid_scores = _sample_rows(scores, ~is_stale)
        is_lagged = _detect_lagged_series(scores, liquid_scores.mean(axis=0)) & ~is_stale
        is_corrected = is_stale | is_lagged
    if is_corrected.any():
        factors, scores = _extract_principal_factors(normalize_rows(liquid_scores)), scores.copy()
        scores[is_lagged] = np.pad(scores[is_lagged, 1:], ((0, 0), (0, 1)))
        for item_index in np.flatnonzero(is_stale):
            monitor.check_cancelled()
            scores[item_index] = _impute_daily_returns(np.diff(panel.log_prices[item_index]), factors)

    # Then correct the offsets between markets that close at different times.
    monitor.check_cancelled()
    all_rows = np.ones(len(scores), dtype=bool)
    reverting_factors, persistent_fractions = _find_reverting_factors(
        _normalize_volatility(_sample_rows(scores, all_rows))
    )
    if len(reverting_factors):
        rows, is_corrected = _normalize_volatility(scores), all_rows
        scores = standardize_returns(
            rows - (rows @ reverting_factors.T * (1 - np.sqrt(persistent_fractions))) @ reverting_factors
        )

    min_reported_count = max(2, MIN_REPORTED_FRACTION * len(scores))
    has_lagged_series = bool(len(reverting_factors) or is_lagged.sum() >= min_reported_count)
    summary = (
        SynchronizationSummary(int(is_stale.sum()), has_lagged_series, can_correct)
        if is_stale.sum() >= min_reported_count
        else SynchronizationSummary(has_lagged_series=has_lagged_series)
    )
    return SynchronizedReturns(scores, is_corrected, is_stale, is_lagged, summary)


def _detect_stale_series(panel: Panel, scores: np.ndarray) -> np.ndarray:
    """Return `SynchronizedReturns.is_stale`. Days with a closed market are ignored, as holidays may repeat prices."""
    is_unchanged = panel.log_prices[:, 1:] == panel.log_prices[:, :-1]
    is_unchanged = is_unchanged[:, 1 - is_unchanged.mean(axis=0) >= MIN_OPEN_MARKET_FRACTION]
    if not is_unchanged.size:
        return np.zeros(len(scores), dtype=bool)
    is_recently_unchanged = is_unchanged[:, -max(round(panel.periods_per_year / 2), MIN_RECENT_PERIODS) :]
    is_often_unchanged = (
        np.maximum(is_unchanged.mean(axis=1), is_recently_unchanged.mean(axis=1)) > MAX_ZERO_RETURN_FRACTION
    )
    is_halted = is_unchanged[:, -MIN_HALTED_PERIODS:].all(axis=1)
    period_count = scores.shape[1]
    autocorrelation = np.vecdot(scores[:, 1:], scores[:, :-1]) / period_count
    excess_autocorrelation = autocorrelation - max(np.median(autocorrelation), 0)
    return (
        is_often_unchanged
        | is_halted
        | (excess_autocorrelation > max(MAX_EXCESS_AUTOCORRELATION, MIN_LAG_Z_SCORE / np.sqrt(period_count)))
    )


def _detect_lagged_series(scores: np.ndarray, market_returns: np.ndarray) -> np.ndarray:
    """Return a mask of the series that correlate more with the previous day's market than with the same day's."""
    market_returns, period_count = standardize_returns(market_returns[None])[0], len(market_returns)
    same_day_correlation = scores @ market_returns / period_count
    lagged_correlation = scores[:, 1:] @ market_returns[:-1] / period_count
    return lagged_correlation > np.maximum(
        np.abs(same_day_correlation), max(MIN_LEAD_CORRELATION, MIN_LAG_Z_SCORE / np.sqrt(period_count))
    )


def _sample_rows(scores: np.ndarray, is_eligible: np.ndarray) -> np.ndarray:
    """Return at most `MAX_FACTOR_STOCKS` of the `is_eligible` rows, selected independently of the item order."""
    rows = np.flatnonzero(is_eligible)
    rows = rows[np.lexsort(scores[rows, :: max(scores.shape[1] // 4, 1)].T)]
    return scores[rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_FACTOR_STOCKS), dtype=int)]]


def _normalize_volatility(scores: np.ndarray) -> np.ndarray:
    return normalize_rows(np.multiply(scores, compute_inverse_volatility_weights(scores), dtype=np.float32))


def _extract_principal_factors(rows: np.ndarray) -> np.ndarray:
    """Return the principal components (factors × periods) of unit-norm `rows` that exceed noise, or else the first."""
    item_count, period_count = rows.shape
    if not rows.any():
        return np.zeros((1, period_count))
    factor_count, gram = min(MAX_FACTORS, max(item_count // 2, 1)), rows @ rows.T
    eigenvalues, eigenvectors = np.linalg.eigh(gram)
    eigenvalues, eigenvectors = eigenvalues[::-1][:factor_count], eigenvectors[:, ::-1]
    noise_variance = (gram.trace() - np.cumsum(eigenvalues)) / np.maximum(
        item_count - 1 - np.arange(factor_count), 1
    )
    # The edge of the Marchenko-Pastur law.
    is_significant = (
        eigenvalues > NOISE_MARGIN * noise_variance * (1 + np.sqrt(item_count / period_count)) ** 2
    )
    return normalize_rows(eigenvectors[:, : max(1, int(np.cumprod(is_significant).sum()))].T @ rows).astype(
        float
    )


def _impute_daily_returns(returns: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Estimate the standardized returns that a stale stock would have had if it had traded daily.

    Each nonzero return is regressed on the factor returns since the previous trade. The systematic part is assigned
    to the days on which it occurred, and the residual is spread over all days between the two trades.
    """
    trade_indices = np.flatnonzero(returns)
    if len(trade_indices) < MIN_TRADES_PER_FACTOR:
        return standardize_returns(returns[None])[0]
    spans = np.diff(trade_indices, prepend=-1)
    factors = factors[: len(trade_indices) // MIN_TRADES_PER_FACTOR]
    span_factor_returns = (
        np.diff(np.cumsum(factors, axis=1)[:, trade_indices], prepend=0).T / np.sqrt(spans)[:, None]
    )
    span_returns = standardize_returns((returns[trade_indices] / np.sqrt(spans))[None])[0]
    loadings = np.linalg.lstsq(span_factor_returns, span_returns)[0]
    daily_returns = loadings @ factors
    daily_returns[: trade_indices[-1] + 1] += np.repeat(span_returns - span_factor_returns @ loadings, spans)
    return standardize_returns(daily_returns[None])[0]


def _find_reverting_factors(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the factor combinations that reverse on the next day, and the persistent fraction of each one's variance.

    Such a combination is the spread between an early and a late market, which closes when the early market reopens.
    """
    factors, market = _extract_principal_factors(rows), normalize_rows(rows.mean(axis=0, keepdims=True))[0]
    factor_count, period_count = factors.shape
    lagged_correlations = factors[:, 1:] @ factors[:, :-1].T
    autocorrelations, eigenvectors = np.linalg.eigh((lagged_correlations + lagged_correlations.T) / 2)
    noise_threshold = np.sqrt(2 * factor_count / period_count) + 1 / np.sqrt(period_count)
    is_reverting = autocorrelations < -max(MIN_REVERSAL_AUTOCORRELATION, noise_threshold)
    reverting_factors = eigenvectors[:, is_reverting].T @ factors
    if not any(_has_lead_lag_asymmetry(factor, market) for factor in reverting_factors):
        reverting_factors = reverting_factors[:0]
    cumulative_returns = np.cumsum(reverting_factors, axis=1)
    short_variance, long_variance = (
        np.mean((cumulative_returns[:, horizon:] - cumulative_returns[:, :-horizon]) ** 2, axis=1)
        for horizon in (REVERSAL_HORIZON_DAYS, 2 * REVERSAL_HORIZON_DAYS)
    )
    # Timing adds the same variance at every horizon, so the increase between horizons is the persistent variance.
    return reverting_factors, np.clip(
        (long_variance - short_variance) / REVERSAL_HORIZON_DAYS * period_count, 0, 1
    )


def _has_lead_lag_asymmetry(factor_returns: np.ndarray, market_returns: np.ndarray) -> bool:
    """Return whether a factor correlates differently with the market's previous and next day, as timing effects do.

    Prices that overshoot and revert, as bank stocks did in 2008, correlate equally with both days.
    """
    lag_correlation = factor_returns[1:] @ market_returns[:-1]
    lead_correlation = factor_returns[:-1] @ market_returns[1:]
    noise_threshold = 2.5 * np.sqrt(2 / len(factor_returns))
    return bool(
        abs(lag_correlation - lead_correlation)
        > max(noise_threshold, min(abs(lag_correlation + lead_correlation), MIN_LEAD_CORRELATION))
    )
