"""The trend model: a factor model of returns in which each factor, or trend, is a long-only basket of stocks.

A series belongs to the cluster of the trend with its largest loading. `trend_estimation.py` fits the baskets. They are
then fixed, and apply equally to the fitted stocks, new stocks, funds and later periods.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..decomposition import Decomposition, compute_reconstruction_error, encode_one_hot
from ..preprocessing import (
    PreprocessedData,
    SynchronizationSummary,
    compute_inverse_volatility_weights,
    normalize_rows,
    standardize_returns,
    synchronize_returns,
)
from ..progress import NULL_MONITOR, ProgressMonitor
from .factor_loadings import EPSILON, FactorLoadings, compute_gain_over_market, regress_on_factors

RETURN_TRANSFORMS = ("returns", "neutral")  # the transforms that the model is fitted on

# A series is unassigned if its R² on the trends is below both this value and this fraction of the median R².
MIN_R_SQUARED, MIN_RELATIVE_R_SQUARED = 0.15, 0.35
MIN_FUND_R_SQUARED = 0.88  # only funds reach this R²: the highest among the S&P 500's stocks is 0.86
MIN_DUPLICATE_CORRELATION = 0.995  # a series with this correlation to a member is treated as that member
MIN_RETURN_COUNT = 20  # with fewer, a regression on the trends is dominated by noise


@dataclass(frozen=True, eq=False)
class StandardizedReturns:
    """Standardized returns, corrected for stale and non-synchronous prices, with volatile days downweighted."""

    rows: np.ndarray  # series × days, each row with unit norm
    day_weights: np.ndarray  # the multiplier of each day, which is lower on volatile days
    timing: SynchronizationSummary = SynchronizationSummary()

    @classmethod
    def from_scores(
        cls, scores: np.ndarray, timing: SynchronizationSummary | None = None
    ) -> "StandardizedReturns":
        """Build the returns from `scores` (series × days), which are z-scores of log returns."""
        weights = compute_inverse_volatility_weights(scores)
        return cls(
            normalize_rows(np.multiply(scores, weights, dtype=np.float32)),
            weights,
            timing or SynchronizationSummary(),
        )


def get_standardized_returns(
    preprocessed: PreprocessedData, monitor: ProgressMonitor = NULL_MONITOR
) -> StandardizedReturns:
    """Return the returns that the trend model is fitted on, cached on `preprocessed`."""
    return preprocessed.cache.get_or_compute(
        StandardizedReturns, lambda: _compute_standardized_returns(preprocessed, monitor)
    )


def _compute_standardized_returns(
    preprocessed: PreprocessedData, monitor: ProgressMonitor
) -> StandardizedReturns:
    assert preprocessed.panel
    scores = preprocessed.matrix if preprocessed.transform == "returns" else None
    synchronized = synchronize_returns(preprocessed.panel, scores, monitor)
    returns = StandardizedReturns.from_scores(synchronized.scores, synchronized.summary)
    returns.rows[preprocessed.roles.is_conversion_rate] = 0  # so that no trend explains them
    return returns


@dataclass(frozen=True, eq=False)
class TrendModel:
    """The baskets, the returns of their trends, and the loadings of every analyzed series (the members)."""

    baskets: np.ndarray  # k × members; each row sums to 1, or to 0 for an empty cluster
    returns: StandardizedReturns  # of the members
    trends: np.ndarray  # k × days
    member_loadings: FactorLoadings

    @classmethod
    def from_baskets(cls, baskets: np.ndarray, returns: StandardizedReturns) -> "TrendModel":
        """Build the model by regressing every series of `returns` on the trends of `baskets` (k × series)."""
        trends = baskets.astype(np.float32) @ returns.rows
        loadings = regress_on_factors(returns.rows, trends, baskets.T)
        min_r_squared = min(MIN_R_SQUARED, MIN_RELATIVE_R_SQUARED * float(np.median(loadings.r_squared)))
        return cls(baskets, returns, trends, replace(loadings, min_r_squared=min_r_squared))

    def to_decomposition(self, matrix: np.ndarray, method: str, labels: np.ndarray) -> Decomposition:
        """Return the baskets and loadings as a `Decomposition`, with trends in the units of `matrix`."""
        loadings, trends = self.member_loadings, self.baskets @ matrix
        error = compute_reconstruction_error(matrix, loadings.weights, trends)
        history = np.array([error])
        fit = Decomposition(
            method, len(trends), loadings.weights, trends, labels, error, history, converged=True
        )
        return replace(
            fit,
            baskets=self.baskets,
            model_memberships=loadings.membership_weights,
            r_squared=loadings.r_squared,
        )

    def select_days(self, days: slice | np.ndarray) -> "TrendModel":
        """Return the model with the same baskets, re-estimated on the selected `days`."""
        rows, weights = self.returns.rows[:, days], self.returns.day_weights[days]
        return TrendModel.from_baskets(
            self.baskets, replace(self.returns, rows=normalize_rows(rows), day_weights=weights)
        )

    def estimate_loadings(self, returns: np.ndarray) -> FactorLoadings:
        """Estimate loadings from log `returns` on the model's days (series × days, NaN where missing).

        Each series is regressed on its observed days. With fewer than `MIN_RETURN_COUNT`, it is unassigned.
        """
        weights, loadings = np.zeros((2, len(returns), len(self.baskets)))
        r_squared, market_r_squared = np.zeros((2, len(returns)))
        constituents = np.flatnonzero(self.baskets.any(axis=0))
        constituent_rows = self.returns.rows[constituents]
        for series_indices, day_mask in group_by_observed_days(returns):
            rows = normalize_rows(
                standardize_returns(returns[np.ix_(series_indices, day_mask)])
                * self.returns.day_weights[day_mask]
            )
            rows = rows.astype(np.float32)
            basket_weights = _match_basket_weights(
                rows, normalize_rows(constituent_rows[:, day_mask]), self.baskets.T[constituents]
            )
            # Basket weights assume unit norm over all days, so a row with fewer days is scaled down to match.
            rows *= np.float32(np.sqrt(np.mean(day_mask)))
            trends = self.trends[:, day_mask]
            batch = regress_on_factors(rows, trends - trends.mean(axis=1, keepdims=True), basket_weights)
            weights[series_indices], loadings[series_indices] = batch.weights, batch.loadings
            r_squared[series_indices], market_r_squared[series_indices] = (
                batch.r_squared,
                batch.market_r_squared,
            )
        observation_counts = np.isfinite(returns).sum(axis=1)
        return FactorLoadings(
            weights,
            loadings,
            r_squared,
            market_r_squared,
            observation_counts,
            self.member_loadings.min_r_squared,
        )

    def compute_loading_difference(
        self, factor_loadings: FactorLoadings, first_labels: np.ndarray, second_labels: np.ndarray | int = -1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each series' loading on `first_labels` minus that on `second_labels`, and its standard error.

        The loading on label -1 is 0.
        """
        directions, series_indices = normalize_rows(self.trends.astype(float)), np.arange(len(first_labels))
        precision = np.pad(np.linalg.pinv(directions @ directions.T, 1e-6, hermitian=True), (0, 1))
        loadings = np.pad(factor_loadings.loadings, ((0, 0), (0, 1)))
        contrast_variance = (
            precision[first_labels, first_labels]
            + precision[second_labels, second_labels]
            - 2 * precision[first_labels, second_labels]
        )
        variance = (
            contrast_variance
            * (1 - factor_loadings.r_squared)
            / np.maximum(factor_loadings.observation_counts, 1)
        )
        difference = loadings[series_indices, first_labels] - loadings[series_indices, second_labels]
        return difference, np.sqrt(np.maximum(variance, EPSILON))

    def compute_out_of_sample_gain(self, returns: np.ndarray) -> float:
        """Return the members' mean R² on log `returns` of other days, with fixed weights, minus the market's R²."""
        rows = normalize_rows(standardize_returns(np.nan_to_num(returns)).astype(np.float32))
        trends = self.baskets.astype(np.float32) @ rows
        return float(
            compute_gain_over_market(rows, trends, self.baskets.T, self.member_loadings.weights).mean()
        )


def get_trend_model(
    preprocessed: PreprocessedData, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR
) -> TrendModel:
    """Return the trend model of `fit`, cached on `preprocessed`."""
    return preprocessed.cache.get_or_compute(
        (TrendModel, fit), lambda: build_trend_model(preprocessed, fit, monitor)
    )


def build_trend_model(
    preprocessed: PreprocessedData, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR
) -> TrendModel:
    """Build the trend model of any clustering of prices. If `fit` has no baskets, clusters are equal-weighted."""
    has_baskets = fit.baskets is not None and preprocessed.transform in RETURN_TRANSFORMS
    if has_baskets:
        baskets = np.asarray(fit.baskets)
    else:
        is_eligible = preprocessed.roles.is_basket_eligible
        # A user's cluster of only ineligible series keeps them, or it would have no trend.
        is_constituent = is_eligible | ~np.isin(fit.labels, fit.labels[is_eligible])
        baskets = build_equal_weight_baskets(np.where(is_constituent, fit.labels, -1), len(fit.trends))
    has_members = np.isin(np.arange(len(baskets)), fit.labels)
    return TrendModel.from_baskets(
        baskets * has_members[:, None], get_standardized_returns(preprocessed, monitor)
    )


def build_equal_weight_baskets(labels: np.ndarray, k: int) -> np.ndarray:
    """Return baskets (k × series) that weight the members of each cluster equally."""
    memberships = encode_one_hot(labels, k).astype(float)
    return memberships / np.maximum(memberships.sum(axis=1, keepdims=True), 1)


def group_by_observed_days(returns: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return `(series indices, day mask)` for each set of series observed on the same days.

    Series with fewer than `MIN_RETURN_COUNT` returns are omitted.
    """
    is_observed, indices_by_mask = np.isfinite(returns), dict[bytes, list[int]]()
    for index in np.flatnonzero(is_observed.sum(axis=1) >= MIN_RETURN_COUNT).tolist():
        indices_by_mask.setdefault(is_observed[index].tobytes(), []).append(index)
    return [(np.array(indices), is_observed[indices[0]]) for indices in indices_by_mask.values()]


def _match_basket_weights(
    rows: np.ndarray, member_rows: np.ndarray, basket_weights: np.ndarray
) -> np.ndarray:
    """Return the basket weights (rows × k) of the member that each row duplicates, or 0 if there is none."""
    correlations = rows @ member_rows.T
    return (
        basket_weights[correlations.argmax(axis=1)]
        * (correlations.max(axis=1) >= MIN_DUPLICATE_CORRELATION)[:, None]
    )
