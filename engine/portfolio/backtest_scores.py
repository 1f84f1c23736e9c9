"""The scores of each clustering and each portfolio over all the windows of a backtest."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from ..clustering import compute_adjusted_rand_index, compute_largest_cluster_fraction
from .backtest_windows import (
    BacktestWindow,
)
from .performance import compute_equity_curve, compute_performance, compute_volatility

# The keys are JSON keys. "held" is the user's holdings untraded, and "equal" is the equally weighted universe.
# "trends" is trendtui's own clustering, and the next four are the baseline clusterings.
PORTFOLIO_DISPLAY_NAMES = {
    "held": "your holdings",
    "traded": "after the trades",
    "trends": "trends",
    "sectors": "sectors",
    "ward": "Ward on correlations",
    "kmeans": "k-means",
    "random": "random groups",
    "equal": "every stock equally",
    "benchmark": "the benchmark",
}


class OutOfSampleScore:
    """A clustering's scores over all windows. `separation` and `stability` are None if they cannot be measured.

    `name` is a key of `PORTFOLIO_DISPLAY_NAMES`. `separation` is the mean correlation of returns within clusters minus
    that between clusters. `stability` is the mean adjusted Rand index of consecutive windows.
    """

    def __init__(self, windows: Sequence[BacktestWindow], name: str) -> None:
        labels = [pd.Series(window.labels[name], window.items) for window in windows]
        aligned_pairs = (before.align(after, join="inner") for before, after in pairwise(labels))
        # The stocks' mean out-of-sample R² on the clusters' return series, minus that on the market.
        self.explained_variance_gain = float(
            np.mean([window.explained_variance_gain[name] for window in windows])
        )
        self.separation = _compute_mean_ignoring_none(window.separation[name] for window in windows)
        self.stability = _compute_mean_ignoring_none(
            compute_adjusted_rand_index(before.to_numpy(), after.to_numpy())
            for before, after in aligned_pairs
        )
        self.largest_cluster_share = max(
            compute_largest_cluster_fraction(window.labels[name]) for window in windows
        )


class TrackRecord:
    """A portfolio's performance after costs, bought at the start of each test window and held to its end.

    `name` is a key of `PORTFOLIO_DISPLAY_NAMES`, and `cost_rate` is the cost as a fraction of each amount traded.
    """

    def __init__(
        self, windows: Sequence[BacktestWindow], name: str, cost_rate: float, periods_per_year: float
    ) -> None:
        traded_weights = _compute_traded_weights(windows, name)
        returns_by_window = [window.returns[name].copy() for window in windows]
        for period_returns, traded_weight in zip(returns_by_window, traded_weights, strict=True):
            period_returns[0] = (1 + period_returns[0]) * (1 - cost_rate * traded_weight) - 1
        returns = np.concatenate(returns_by_window)
        self.performance = compute_performance(returns, periods_per_year)
        self.equity_curve = compute_equity_curve(returns)
        self.window_volatilities = [
            float(compute_volatility(period_returns, periods_per_year))
            for period_returns in returns_by_window
        ]
        # These are cumulative, not annualized.
        self.window_returns = [
            float(compute_equity_curve(period_returns)[-1] - 1) for period_returns in returns_by_window
        ]

        variances = [window.forecast_volatilities[name] ** 2 for window in windows]
        self.forecast_volatility = float(
            np.sqrt(np.average(variances, weights=list(map(len, returns_by_window))))
        )
        benchmark_key = "benchmark" if all("benchmark" in window.returns for window in windows) else "equal"
        benchmark_returns = np.concatenate([window.returns[benchmark_key] for window in windows])
        self.tracking_error = float(compute_volatility(returns - benchmark_returns, periods_per_year))
        # The mean fraction sold at the start of a window. The initial purchase of a new portfolio is not counted.
        self.turnover = _compute_mean_ignoring_none(
            traded_weight / 2
            for traded_weight in (traded_weights if name in ("held", "traded") else traded_weights[1:])
        )


def _compute_traded_weights(windows: Sequence[BacktestWindow], name: str) -> list[float]:
    """Return the purchases plus sales at the start of each window, as fractions of the portfolio."""
    if name in ("held", "traded"):  # each window restarts from the current holdings
        return [float(np.abs(window.weights[name] - window.weights["held"]).sum()) for window in windows]
    traded_weights = [1.0]
    for before, after in pairwise(windows):
        drifted_weights = pd.Series(before.drifted_weights[name], before.items)
        target_weights = pd.Series(after.weights[name], after.items)
        traded_weights.append(float(target_weights.sub(drifted_weights, fill_value=0).abs().sum()))
    return traded_weights


def _compute_mean_ignoring_none(values: Iterable[float | None]) -> float | None:
    observed_values = [value for value in values if value is not None]
    return float(np.mean(observed_values)) if observed_values else None
