"""The risk model: a forecast of each stock's volatility, and of the correlations between them.

    correlations = (1 − s) (L L' + diag(specific)) + s Z Z'

This shrinks the sample correlations towards a factor model. `Z` holds the returns, each scaled by its running
volatility. `L` holds the loadings on the cluster means of `Z`, and `s` is `SAMPLE_CORRELATION_WEIGHT`. Both terms have
low rank, so the model multiplies by the covariance matrix without forming it.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..preprocessing import Panel, synchronize_returns
from ..progress import NULL_MONITOR, ProgressMonitor
from .performance import divide_or_zero


class HalfLife(NamedTuple):
    """The half-life of exponentially decaying weights."""

    years: float
    min_periods: int  # without this floor, weekly and monthly data would have too few observations

    def to_periods(self, periods_per_year: float) -> float:
        return max(self.years * periods_per_year, self.min_periods)

    def compute_decay_weights(self, period_count: int, periods_per_year: float) -> np.ndarray:
        """Return a weight for each period, oldest first. The weights sum to 1."""
        weights = 0.5 ** (np.arange(period_count)[::-1] / self.to_periods(periods_per_year))
        return weights / weights.sum()


# Returns are divided by this volatility, so that one crisis does not dominate the correlations.
RUNNING_VOLATILITY_HALF_LIFE = HalfLife(1 / 6, 12)
# The forecast averages three variances, because a volatility shock decays quickly at first and slowly later.
SHORT_VARIANCE_HALF_LIFE = HalfLife(0.04, 8)
MEDIUM_VARIANCE_HALF_LIFE = HalfLife(0.25, 12)
LONG_VARIANCE_HALF_LIFE = HalfLife(1.5, 36)
# Correlations use the average of two sets of decay weights.
SHORT_CORRELATION_HALF_LIFE = HalfLife(0.5, 24)
LONG_CORRELATION_HALF_LIFE = HalfLife(2, 60)
# In units of the long correlation half-life. Older returns would have a sixteenth of the total weight.
LOOKBACK_HALF_LIVES = 3
# The weight of the full-sample variance in the running variance. It bounds scaled returns after low volatility.
LONG_RUN_VARIANCE_WEIGHT = 0.2
# Returns are winsorized at this many running volatilities, because one jump says little about correlations or
# short-term volatility. The medium and long variances use the full returns, except for doubtful jumps.
WINSORIZATION_LIMIT = 4
MIN_VARIANCE_SAMPLE_SIZE = 5  # returns on one side of a doubtful jump
# This fraction of the previous scaled return is added to each one, to capture stocks that react one period late.
LAG_WEIGHT = 0.3
SAMPLE_CORRELATION_WEIGHT = 0.4  # retains correlations that the clusters miss, such as within an industry
MIN_SPECIFIC_VARIANCE_RATIO = 0.005  # this floor prevents any portfolio from appearing risk-free
# A combination of clusters is dropped as a factor if less than this fraction of its variance is common risk.
MIN_COMMON_VARIANCE_RATIO = 0.2
STOCKS_PER_BLOCK = 1_000  # bounds the size of temporary arrays and the latency of cancellation


@dataclass(frozen=True, eq=False)
class SampleRisk:
    """The volatilities and sample correlations: the part of the risk model that is independent of the clusters."""

    # Stocks × periods. Rows have unit norm, so dot products are sample correlations.
    scaled_returns: np.ndarray
    volatility: np.ndarray  # forecast, annualized
    is_stale: np.ndarray  # whether a stock's prices are too stale for a reliable risk estimate
    is_lagged: np.ndarray  # whether its prices lag by one day, which has been corrected
    effective_sample_size: float  # of the weighted periods


def estimate_sample_risk(
    panel: Panel, log_rates: np.ndarray | None = None, monitor: ProgressMonitor = NULL_MONITOR
) -> SampleRisk:
    """Estimate volatilities from the raw returns, and correlations from returns corrected for stale or lagged prices.

    Doubtful jumps are winsorized for both.
    `log_rates` are log exchange rates with the shape of `panel.log_prices`. They are added after the correction,
    because they would otherwise mask stale prices.
    """
    periods_per_year, stock_count = panel.periods_per_year, len(panel.items)
    lookback = slice(
        -round(LOOKBACK_HALF_LIVES * LONG_CORRELATION_HALF_LIFE.to_periods(periods_per_year)) - 1, None
    )
    panel = winsorize_doubtful_jumps(
        replace(panel, dates=panel.dates[lookback], log_prices=panel.log_prices[:, lookback])
    )
    period_count, synchronized = len(panel.dates) - 1, synchronize_returns(panel, monitor=monitor)
    correlation_weights = (
        SHORT_CORRELATION_HALF_LIFE.compute_decay_weights(period_count, periods_per_year)
        + LONG_CORRELATION_HALF_LIFE.compute_decay_weights(period_count, periods_per_year)
    ) / 2
    short_weights = SHORT_VARIANCE_HALF_LIFE.compute_decay_weights(period_count, periods_per_year)
    medium_plus_long_weights = MEDIUM_VARIANCE_HALF_LIFE.compute_decay_weights(
        period_count, periods_per_year
    ) + LONG_VARIANCE_HALF_LIFE.compute_decay_weights(period_count, periods_per_year)

    scaled_returns, variance = np.empty((stock_count, period_count)), np.empty(stock_count)
    for block_start in range(0, stock_count, STOCKS_PER_BLOCK):
        monitor.report_progress("Measuring risk", block_start, stock_count)
        block = slice(block_start, block_start + STOCKS_PER_BLOCK)
        local_returns = np.diff(panel.log_prices[block])
        currency_returns = 0 if log_rates is None else np.diff(log_rates[block, lookback])
        returns, running_volatility, standardized = _standardize_returns(
            local_returns + currency_returns, periods_per_year
        )
        variance[block] = (
            (standardized * running_volatility) ** 2 @ short_weights + returns**2 @ medium_plus_long_weights
        ) / 3
        if (is_corrected := synchronized.is_corrected[block]).any():
            local_returns[is_corrected] = synchronized.scores[block][is_corrected] * local_returns[
                is_corrected
            ].std(axis=1, keepdims=True)
            standardized[is_corrected] = _standardize_returns(
                (local_returns + currency_returns)[is_corrected], periods_per_year
            )[2]
        standardized[:, 1:] += LAG_WEIGHT * standardized[:, :-1]
        standardized *= np.sqrt(correlation_weights)
        scaled_returns[block] = divide_or_zero(
            standardized, np.linalg.norm(standardized, axis=1, keepdims=True)
        )
    effective_sample_size = float(1 / (correlation_weights @ correlation_weights))
    return SampleRisk(
        scaled_returns,
        np.sqrt(variance * periods_per_year),
        synchronized.is_stale,
        synchronized.is_lagged,
        effective_sample_size,
    )


def winsorize_doubtful_jumps(panel: Panel) -> Panel:
    """Return `panel` with each doubtful jump clipped and no longer listed, or `panel` itself if it has none.

    A doubtful jump may be a split, which is no evidence of risk, or a crash, which is. So its influence is bounded: its
    square is at most the sum of the stock's squared returns over a typical `MEDIUM_VARIANCE_HALF_LIFE`. That is about
    8 standard deviations in daily data, and 3.5 in weekly or monthly data. The variance is that of the half-life
    before the jump or after it, whichever is higher, because a real crash raises it. `panel.log_prices` may have NaN.
    """
    if not (cells := panel.locate_doubtful_jumps()):
        return panel
    half_life = round(MEDIUM_VARIANCE_HALF_LIFE.to_periods(panel.periods_per_year))
    log_prices = panel.log_prices.copy()
    columns_by_row = defaultdict(list)
    for row, column in cells:
        columns_by_row[row].append(column)
    for row, columns in columns_by_row.items():
        returns = np.diff(log_prices[row])
        is_reliable = np.isfinite(returns)
        is_reliable[columns] = False
        for column in columns:
            sides = slice(max(column - half_life, 0), column), slice(column, column + half_life + 1)
            # A side with few returns is too noisy, so the whole series is used instead.
            samples = (
                returns[side][is_reliable[side]]
                if is_reliable[side].sum() >= MIN_VARIANCE_SAMPLE_SIZE
                else returns[is_reliable]
                for side in sides
            )
            variance = max((np.mean(sample**2) for sample in samples if len(sample)), default=np.inf)
            limit = np.sqrt(half_life * variance)
            log_prices[row, : column + 1] += returns[column] - np.clip(returns[column], -limit, limit)
    return replace(
        panel, log_prices=log_prices, jumps=tuple(jump for jump in panel.jumps if jump.kind != "doubtful")
    )


def _standardize_returns(
    log_returns: np.ndarray, periods_per_year: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the centered simple returns, their running volatility, and the winsorized ratio of the two."""
    returns = np.expm1(log_returns)
    returns -= returns.mean(axis=1, keepdims=True)
    running_volatility = _compute_running_volatility(returns, periods_per_year)
    return (
        returns,
        running_volatility,
        divide_or_zero(returns, running_volatility).clip(-WINSORIZATION_LIMIT, WINSORIZATION_LIMIT),
    )


def _compute_running_volatility(returns: np.ndarray, periods_per_year: float) -> np.ndarray:
    """Return each stock's exponentially weighted volatility before each period, shrunk towards its long-run value."""
    half_life, squared_returns = RUNNING_VOLATILITY_HALF_LIFE.to_periods(periods_per_year), returns**2
    decay = 0.5 ** (1 / half_life)
    # After division by these powers, the moving average v ← decay v + (1 − decay) r² is a cumulative sum.
    powers = decay ** np.arange(returns.shape[1])
    running_variance = np.empty_like(squared_returns)
    running_variance[:, 0] = squared_returns[:, : round(half_life)].mean(axis=1)
    running_variance[:, 1:] = squared_returns[:, :-1] * ((1 - decay) / powers[1:])
    running_variance = running_variance.cumsum(axis=1) * powers
    return np.sqrt(
        (1 - LONG_RUN_VARIANCE_WEIGHT) * running_variance
        + LONG_RUN_VARIANCE_WEIGHT * squared_returns.mean(axis=1, keepdims=True)
    )


@dataclass(frozen=True, eq=False)
class RiskModel:
    """A forecast of the annualized covariance of the stocks. Methods take `weights` with one entry per stock."""

    sample_risk: SampleRisk
    loadings: np.ndarray  # stocks × uncorrelated factors of variance 1
    specific_variance_ratio: np.ndarray  # the fraction of each stock's variance that no factor explains

    def compute_covariance(self, indices: np.ndarray) -> np.ndarray:
        """Return the covariance matrix of the stocks at `indices`."""
        loadings, returns = self.loadings[indices], self.sample_risk.scaled_returns[indices]
        matrix = SAMPLE_CORRELATION_WEIGHT * (returns @ returns.T)
        matrix += (1 - SAMPLE_CORRELATION_WEIGHT) * (loadings @ loadings.T)
        np.fill_diagonal(matrix, 1)
        matrix *= np.outer(self.sample_risk.volatility[indices], self.sample_risk.volatility[indices])
        return matrix

    def compute_correlations(self, indices: np.ndarray) -> np.ndarray:
        volatility = self.sample_risk.volatility[indices]
        return divide_or_zero(self.compute_covariance(indices), np.outer(volatility, volatility))

    def multiply_covariance(self, weights: np.ndarray) -> np.ndarray:
        """Return Σw, which is each stock's covariance with the portfolio `weights`."""
        scaled_weights, factor_exposures, period_exposures = self._compute_exposures(weights)
        factor_term = self.loadings @ factor_exposures + self.specific_variance_ratio * scaled_weights
        sample_term = self.sample_risk.scaled_returns @ period_exposures
        return self.sample_risk.volatility * (
            (1 - SAMPLE_CORRELATION_WEIGHT) * factor_term + SAMPLE_CORRELATION_WEIGHT * sample_term
        )

    def predict_volatility(self, weights: np.ndarray) -> float:
        scaled_weights, factor_exposures, period_exposures = self._compute_exposures(weights)
        factor_term = factor_exposures @ factor_exposures + self.specific_variance_ratio @ scaled_weights**2
        return float(
            np.sqrt(
                (1 - SAMPLE_CORRELATION_WEIGHT) * factor_term
                + SAMPLE_CORRELATION_WEIGHT * period_exposures @ period_exposures
            )
        )

    def compute_risk_shares(self, weights: np.ndarray) -> np.ndarray:
        """Return each holding's share of the variance, w_i (Σw)_i / w'Σw. A hedge has a negative share."""
        contributions = weights * self.multiply_covariance(weights)
        return divide_or_zero(contributions, contributions.sum())

    def _compute_exposures(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return `weights` times the volatilities, and that vector's products with the loadings and scaled returns."""
        scaled_weights, position_indices = weights * self.sample_risk.volatility, np.flatnonzero(weights)
        # Indexing copies the rows, so it is faster only for a sparse portfolio.
        rows = position_indices if len(position_indices) < len(weights) / 4 else slice(None)
        return (
            scaled_weights,
            scaled_weights[rows] @ self.loadings[rows],
            scaled_weights[rows] @ self.sample_risk.scaled_returns[rows],
        )


def fit_risk_model(sample_risk: SampleRisk, labels: np.ndarray) -> RiskModel:
    """Regress every stock on the clusters' mean scaled returns. Unclustered stocks form one additional factor."""
    is_member = labels == np.unique(labels)[:, None]
    baskets = is_member / is_member.sum(axis=1, keepdims=True)
    cluster_means = baskets @ sample_risk.scaled_returns
    whitening = _compute_whitening_matrix(cluster_means @ cluster_means.T, 1e-9)
    baskets, loadings = whitening.T @ baskets, sample_risk.scaled_returns @ (cluster_means.T @ whitening)

    # A cluster's mean includes its members' specific returns, which would inflate the correlations. Subtract them.
    specific_ratio = _estimate_specific_variance_ratio(loadings, sample_risk.effective_sample_size)
    specific_covariance = baskets * specific_ratio
    common_covariance = np.eye(len(baskets)) - specific_covariance @ baskets.T
    loadings = (loadings - specific_covariance.T) @ _compute_whitening_matrix(
        common_covariance, MIN_COMMON_VARIANCE_RATIO
    )

    specific_ratio = _estimate_specific_variance_ratio(loadings, sample_risk.effective_sample_size)
    loading_norms = np.linalg.norm(loadings, axis=1)
    return RiskModel(
        sample_risk,
        loadings * divide_or_zero(np.sqrt(1 - specific_ratio), loading_norms)[:, None],
        specific_ratio,
    )


def _compute_whitening_matrix(covariance: np.ndarray, min_variance: float) -> np.ndarray:
    """Return the matrix that whitens series with `covariance`, dropping components of `min_variance` or less."""
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    is_retained = eigenvalues > min_variance
    return eigenvectors[:, is_retained] / np.sqrt(eigenvalues[is_retained])


def _estimate_specific_variance_ratio(loadings: np.ndarray, effective_sample_size: float) -> np.ndarray:
    """Return 1 − R² for each stock, adjusted for the number of factors."""
    null_r_squared = min(loadings.shape[1] / effective_sample_size, 0.5)
    return ((1 - np.vecdot(loadings, loadings)) / (1 - null_r_squared)).clip(MIN_SPECIFIC_VARIANCE_RATIO, 1)
