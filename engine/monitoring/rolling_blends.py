"""Estimates the loadings of stocks on fixed trends within a window of days.

This is the one estimate of change over time: the timeline, a stock's page, `movers` and `misfits` all use it.

A stock's *blend* is its loadings normalized to sum to 1: `FactorLoadings.membership_weights`.
"""

from dataclasses import replace

import numpy as np

from ..clustering import MIN_RETURN_COUNT, FactorLoadings, TrendModel, regress_on_factors
from ..preprocessing import Panel
from ..progress import NULL_MONITOR, ProgressMonitor

# A rolling window is one year, or this many returns of weekly or monthly data: a shorter one gives noisy loadings.
MIN_WINDOW_LENGTH = 60
# A window is shortened until this many fit in the date range, or it could show no change.
MIN_WINDOW_COUNT = 3


def get_rolling_window_length(panel: Panel) -> int:
    """Return the number of returns in a rolling window of `panel`."""
    preferred_length = max(round(panel.periods_per_year), MIN_WINDOW_LENGTH)
    return max(MIN_RETURN_COUNT, min(preferred_length, (len(panel.dates) - 1) // MIN_WINDOW_COUNT))


def estimate_window_loadings(model: TrendModel, stock_indices: np.ndarray, window: slice) -> FactorLoadings:
    """Return the loadings of the members `stock_indices`, from the returns whose indices are in `window`."""
    loadings = regress_on_factors(
        model.returns.rows[stock_indices, window], model.trends[:, window], model.baskets.T[stock_indices]
    )
    return replace(loadings, min_r_squared=model.member_loadings.min_r_squared)


def estimate_rolling_loadings(
    model: TrendModel,
    stock_indices: np.ndarray,
    end_indices: np.ndarray,
    window_length: int,
    monitor: ProgressMonitor = NULL_MONITOR,
) -> list[FactorLoadings | None]:
    """Return the loadings over the `window_length` returns up to each date whose index is in `end_indices`.

    The first windows are shorter, and give None if they have fewer than `MIN_RETURN_COUNT` returns.
    """
    rolling_loadings: list[FactorLoadings | None] = []
    for end_index in end_indices.tolist():
        monitor.check_cancelled()
        window = slice(max(0, end_index - window_length), end_index)
        rolling_loadings.append(
            estimate_window_loadings(model, stock_indices, window) if end_index >= MIN_RETURN_COUNT else None
        )
    return rolling_loadings


def compute_residuals(model: TrendModel, weights: np.ndarray, window: slice = slice(None)) -> np.ndarray:
    """Return the members' standardized returns in `window`, less their fit by `weights` (members × k).

    As in the regression, each stock is removed from the baskets that explain it.
    """
    self_weights = np.einsum("ik,ki->i", weights, model.baskets).astype(np.float32)
    fitted_returns = weights.astype(np.float32) @ model.trends[:, window]
    return model.returns.rows[:, window] * (1 + self_weights[:, None]) - fitted_returns
