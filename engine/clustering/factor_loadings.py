"""Regresses each series on the trends by non-negative least squares, which gives its factor loadings.

A trend is a factor: the returns of a long-only basket of the series. A series is always removed from the baskets that
it is regressed on, because it would otherwise partly explain itself. Each series therefore has a separate k × k system,
and these are solved in batches.
"""

from dataclasses import dataclass

import numpy as np

from ..decomposition import run_hals

SERIES_BATCH_SIZE = 2_000  # bounds the memory of the k × k matrices
RIDGE_PENALTY = 1e-6  # keeps the system non-singular if trends are duplicated or empty
# After this many rounds, trends can only leave the set of free variables, which guarantees termination.
MAX_PIVOT_ROUNDS = 12
# Passes of coordinate descent, which cost less than the pivoting rounds that they save.
SUPPORT_SWEEP_COUNT = 8
EPSILON = 1e-12


@dataclass(frozen=True, eq=False)
class RegressionMoments:
    """The inner products needed to regress each series on the trends."""

    trend_gram: np.ndarray  # series × k × k
    cross_products: np.ndarray  # series × k
    squared_norms: np.ndarray  # series

    @classmethod
    def from_returns(
        cls, rows: np.ndarray, trends: np.ndarray, basket_weights: np.ndarray
    ) -> "RegressionMoments":
        """Compute the moments, removing each row from the trends by its `basket_weights` (series × k)."""
        squared_norms = np.einsum("ij,ij->i", rows, rows).astype(float)
        full_products = (rows @ trends.T).astype(float)
        cross_products = full_products - basket_weights * squared_norms[:, None]
        # Removing a row changes the Gram matrix by two outer products.
        left = np.stack([basket_weights, full_products], axis=2)
        trend_gram = left @ np.stack([-cross_products, -basket_weights], axis=1)
        trend_gram += (trends @ trends.T).astype(float)
        return cls(trend_gram, cross_products, squared_norms)

    def compute_r_squared(self, weights: np.ndarray) -> np.ndarray:
        """Return the R² of each series: its squared correlation with `weights @ trends`."""
        covariance = np.einsum("ik,ik->i", weights, self.cross_products)
        variance = np.einsum("ik,ik->i", weights, (self.trend_gram @ weights[:, :, None])[:, :, 0])
        return covariance**2 / np.maximum(variance * self.squared_norms, EPSILON)

    def solve_nnls(self) -> np.ndarray:
        """Return the non-negative least-squares weights (series × k), by block pivoting (Kim and Park, 2011).

        SciPy's `nnls` solves one series per call, which would slow the `cluster` command by a third.
        """
        is_free = self._estimate_support()
        weights = np.zeros(is_free.shape)
        pending = np.arange(len(is_free))
        for pivot_round in range(MAX_PIVOT_ROUNDS + is_free.shape[1] + 1):
            gram, targets = self.trend_gram[pending], self.cross_products[pending]
            was_free = is_free[pending]
            system = gram * (was_free[:, :, None] & was_free[:, None, :])
            np.einsum("ikk->ik", system)[...] += RIDGE_PENALTY
            solution = np.linalg.solve(system, (targets * was_free)[:, :, None])
            can_enter = (targets - (gram @ solution)[:, :, 0] > EPSILON) & (pivot_round < MAX_PIVOT_ROUNDS)
            weights[pending] = solution[:, :, 0]
            is_free[pending] = np.where(was_free, weights[pending] > 0, can_enter)
            pending = pending[(is_free[pending] != was_free).any(axis=1)]
            if not len(pending):
                break
        return weights

    def _estimate_support(self) -> np.ndarray:
        """Return the mask (series × k) of the positive weights after coordinate descent on the mean Gram matrix."""
        targets, gram = self.cross_products.T[None].copy(), self.trend_gram.mean(axis=0, keepdims=True)
        return run_hals(np.zeros(targets.shape), gram, targets, SUPPORT_SWEEP_COUNT)[0].T > 0


@dataclass(frozen=True, eq=False)
class FactorLoadings:
    """The regression of several series on the trends. Both are standardized returns, so volatility has no effect."""

    weights: np.ndarray  # series × k: `weights @ trends` approximates the series
    loadings: np.ndarray  # series × k: each weight, times the ratio of trend volatility to series volatility
    r_squared: np.ndarray  # the fraction of each series' variance that the trends explain
    market_r_squared: np.ndarray  # the R² of the market alone, defined as the mean of the trends
    observation_counts: np.ndarray  # the number of returns of each series
    min_r_squared: float = 0.0  # a series whose R² does not exceed this is unassigned

    def __getitem__(self, series_indices: np.ndarray) -> "FactorLoadings":
        arrays = (self.weights, self.loadings, self.r_squared, self.market_r_squared, self.observation_counts)
        weights, loadings, r_squared, market_r_squared, observation_counts = (
            array[series_indices] for array in arrays
        )
        return FactorLoadings(
            weights, loadings, r_squared, market_r_squared, observation_counts, self.min_r_squared
        )

    @property
    def partial_r_squared(self) -> np.ndarray:
        """The fraction of the variance left unexplained by the market that the trends explain."""
        return (self.r_squared - self.market_r_squared) / np.maximum(1 - self.market_r_squared, EPSILON)

    @property
    def is_assigned(self) -> np.ndarray:
        return self.r_squared > self.min_r_squared

    @property
    def membership_weights(self) -> np.ndarray:
        """The loadings normalized to sum to 1, or all 0 for an unassigned series."""
        totals = np.maximum(self.loadings.sum(axis=1), EPSILON)
        return self.loadings * (self.is_assigned / totals)[:, None]

    @property
    def labels(self) -> np.ndarray:
        """The cluster of each series: the trend with its largest loading, or -1 if it is unassigned."""
        return np.where(self.is_assigned, self.loadings.argmax(axis=1), -1)


def regress_on_factors(rows: np.ndarray, trends: np.ndarray, basket_weights: np.ndarray) -> FactorLoadings:
    """Regress `rows` (series × days) on `trends` (k × days).

    `basket_weights` (series × k) is the weight of each series in the basket of each trend.
    """
    batch_results = []
    for batch in _make_batch_slices(len(rows)):
        moments = RegressionMoments.from_returns(rows[batch], trends, basket_weights[batch])
        weights = moments.solve_nnls()
        variance_ratios = np.einsum("ikk->ik", moments.trend_gram).clip(0) / (
            moments.squared_norms[:, None] + EPSILON
        )
        r_squared, market_r_squared = map(moments.compute_r_squared, (weights, np.ones(weights.shape)))
        batch_results.append((weights, weights * np.sqrt(variance_ratios), r_squared, market_r_squared))
    weights, loadings, r_squared, market_r_squared = map(np.concatenate, zip(*batch_results, strict=True))
    return FactorLoadings(weights, loadings, r_squared, market_r_squared, np.full(len(rows), rows.shape[1]))


def compute_gain_over_market(
    rows: np.ndarray, trends: np.ndarray, basket_weights: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return each row's R² on `weights @ trends`, minus its R² on the market, which is the mean of the other rows.

    `weights` is not refitted, so on new days this is an out-of-sample score.
    """
    market, market_weights = rows.mean(axis=0, keepdims=True), np.full((len(rows), 1), 1 / len(rows))
    model_r_squared = [
        RegressionMoments.from_returns(rows[batch], trends, basket_weights[batch]).compute_r_squared(
            weights[batch]
        )
        for batch in _make_batch_slices(len(rows))
    ]
    market_r_squared = RegressionMoments.from_returns(rows, market, market_weights).compute_r_squared(
        np.ones((len(rows), 1))
    )
    return np.concatenate(model_r_squared) - market_r_squared


def _make_batch_slices(series_count: int) -> list[slice]:
    return [
        slice(start, start + SERIES_BATCH_SIZE) for start in range(0, max(series_count, 1), SERIES_BATCH_SIZE)
    ]
