"""Estimates, for each stock, the date on which its loadings changed most, and the loadings before and after it.

Every stock gets a change point, even if it never changed. The callers test whether the change is significant.
"""

from dataclasses import dataclass

import numpy as np

from ..analysis import Analysis, require_panel
from ..clustering import MIN_RETURN_COUNT, FactorLoadings, TrendModel, get_trend_model
from ..decomposition import Decomposition
from ..progress import ProgressMonitor
from .rolling_blends import compute_residuals, estimate_window_loadings

# A change of loading is significant at this many standard errors. It is higher than for a given date, because every
# date of every stock is a candidate.
MIN_CHANGE_POINT_Z = 4.5
MIN_SEGMENT_YEARS = 0.25  # on each side of a change point, unless the date range is short
MAX_CANDIDATE_COUNT = 120  # evenly spaced dates at which loadings are estimated: one a month over ten years


@dataclass(frozen=True, eq=False)
class ChangePoints:
    """The change point of each member of `model`."""

    model: TrendModel
    date_indices: np.ndarray  # into `Panel.dates`: the last date before the change
    before: FactorLoadings
    after: FactorLoadings


def get_change_points(analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor) -> ChangePoints:
    """Return the cached change points under `fit`. The panel needs more than 2 × `MIN_RETURN_COUNT` dates."""
    return analysis.preprocessed.cache.get_latest(
        ChangePoints,
        fit,
        lambda: _estimate_change_points(
            get_trend_model(analysis.preprocessed, fit, monitor),
            require_panel(analysis).periods_per_year,
            monitor,
        ),
    )


def _estimate_change_points(
    model: TrendModel, periods_per_year: float, monitor: ProgressMonitor
) -> ChangePoints:
    """Scan the candidate dates by least squares, and then refine each date with the non-negative loadings."""
    return_count = model.trends.shape[1]
    margin = max(MIN_RETURN_COUNT, round(MIN_SEGMENT_YEARS * min(periods_per_year, return_count / 2)))
    candidates = np.unique(
        np.linspace(margin, return_count - margin, MAX_CANDIDATE_COUNT).round().astype(int)
    )
    before, after = _estimate_segment_loadings(model, _scan_candidates(model, candidates, monitor), monitor)
    # Given both loadings, the best date minimizes the total squared residual.
    loss_differences = (
        compute_residuals(model, before.weights) ** 2 - compute_residuals(model, after.weights) ** 2
    )
    date_indices = margin + loss_differences.cumsum(axis=1)[:, margin - 1 : -margin].argmin(axis=1)
    nearest_candidates = candidates[np.abs(date_indices[:, None] - candidates).argmin(axis=1)]
    return ChangePoints(model, date_indices, *_estimate_segment_loadings(model, nearest_candidates, monitor))


def _scan_candidates(model: TrendModel, candidates: np.ndarray, monitor: ProgressMonitor) -> np.ndarray:
    """Return, for each stock, the candidate at which one coefficient falls and another rises most significantly.

    Unconstrained regressions of the full-sample residuals stand in for the loadings, because all stocks then share one
    matrix inverse for each candidate.
    """
    residuals, trends = compute_residuals(model, model.member_loadings.weights), model.trends
    # Sums over the segments between candidates, accumulated so that the last entry covers all returns.
    segments = list(map(slice, [0, *candidates], [*candidates, None]))
    grams = np.cumsum(
        [trends[:, segment] @ trends[:, segment].T for segment in segments], axis=0, dtype=float
    )
    squared_norms = np.add.reduceat(residuals**2, [0, *candidates], axis=1).cumsum(axis=1, dtype=float)

    def compute_cross_products(segment: slice) -> np.ndarray:
        """Return the products (stocks × k) of the residuals with the trends, each without the stock itself."""
        self_products = np.einsum("ij,ij->i", residuals[:, segment], model.returns.rows[:, segment])
        return residuals[:, segment] @ trends[:, segment].T - model.baskets.T * self_products[:, None]

    def regress_residuals(gram: np.ndarray, products: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """Return the coefficients and their variances, as 2 × stocks × k."""
        precision = np.linalg.pinv(gram, 1e-6, hermitian=True)
        return np.array([products @ precision, np.outer(variances, precision.diagonal())])

    total_products, products = compute_cross_products(slice(None)), np.zeros(model.baskets.T.shape)
    scores = np.empty((len(candidates), len(residuals)))
    for index, candidate in enumerate(candidates):
        monitor.report_progress("Dating the changes", index, len(candidates))
        products += compute_cross_products(segments[index])
        before = regress_residuals(grams[index], products, squared_norms[:, index] / candidate)
        after = regress_residuals(
            grams[-1] - grams[index],
            total_products - products,
            (squared_norms[:, -1] - squared_norms[:, index]) / (trends.shape[1] - candidate),
        )
        z_scores = (after[0] - before[0]) / np.sqrt(np.maximum(before[1] + after[1], 1e-18))
        scores[index] = z_scores.max(axis=1).clip(min=0) ** 2 + z_scores.min(axis=1).clip(max=0) ** 2
    return candidates[scores.argmax(axis=0)]


def _estimate_segment_loadings(
    model: TrendModel, split_indices: np.ndarray, monitor: ProgressMonitor
) -> tuple[FactorLoadings, FactorLoadings]:
    """Return each stock's loadings on the returns before its entry in `split_indices`, and on the others."""
    before, after = list[FactorLoadings](), list[FactorLoadings]()
    for split_index in np.unique(split_indices).tolist():
        monitor.check_cancelled()
        stock_indices = np.flatnonzero(split_indices == split_index)
        before.append(estimate_window_loadings(model, stock_indices, slice(split_index)))
        after.append(estimate_window_loadings(model, stock_indices, slice(split_index, None)))
    row_order = np.argsort(np.argsort(split_indices, kind="stable"))
    return _concatenate_loadings(before)[row_order], _concatenate_loadings(after)[row_order]


def _concatenate_loadings(batches: list[FactorLoadings]) -> FactorLoadings:
    return FactorLoadings(
        np.concatenate([batch.weights for batch in batches]),
        np.concatenate([batch.loadings for batch in batches]),
        np.concatenate([batch.r_squared for batch in batches]),
        np.concatenate([batch.market_r_squared for batch in batches]),
        np.concatenate([batch.observation_counts for batch in batches]),
        batches[0].min_r_squared,
    )
