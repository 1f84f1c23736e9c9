"""Splits the realized variance of today's holdings by trend, over rolling windows.

A holding's *blend* is its loadings on the trends (the factors of the `TrendModel`), normalized to sum to 1.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..clustering import TrendModel
from ..dataset import Diagnostic
from ..monitoring import estimate_rolling_loadings, get_rolling_window_length
from ..portfolio import CurrentHoldings
from ..preprocessing import Panel
from ..progress import ProgressMonitor


@dataclass(frozen=True, eq=False)
class PortfolioRisk:
    """The risk that today's weights would have had in the window up to each period's end; NaN if that is too short."""

    volatility: np.ndarray  # periods; annualized
    trend_risk_fractions: np.ndarray  # periods × k, as fractions of the variance
    # For the holdings that the data covers: the fraction of the whole portfolio, including the uncovered holdings.
    weights_by_item: dict[str, float]
    coverage: float  # the fraction of the portfolio that is in the data or in cash
    diagnostics: tuple[Diagnostic, ...]

    @property
    def specific_risk_fractions(self) -> np.ndarray:
        """The fraction of the variance that no trend explains, for each period."""
        return 1 - self.trend_risk_fractions.sum(axis=1)

    def sum_weights(self, items: Iterable[str]) -> float:
        """Return the net fraction of the portfolio in `items`."""
        return sum(self.weights_by_item.get(item, 0.0) for item in items)


def compute_portfolio_risk(
    model: TrendModel,
    panel: Panel,
    holdings: CurrentHoldings,
    end_indices: np.ndarray,
    monitor: ProgressMonitor,
) -> PortfolioRisk:
    """Allocate each holding's contribution to the variance by its rolling blend, as the holdings review does.

    `end_indices` are into `panel.dates`. A holding that is not a member of `model`, such as a recent listing, has the
    universe's imputed returns and one blend for all periods.
    """
    universe, position_indices = holdings.universe, np.flatnonzero(holdings.weights)
    assert universe.factor_loadings
    items, weights = (
        [universe.panel.items[index] for index in position_indices],
        holdings.weights[position_indices],
    )
    contributions = weights[:, None] * np.expm1(np.diff(universe.panel.log_prices[position_indices]))
    member_indices = pd.Index(panel.items).get_indexer(pd.Index(items))
    is_member, window_length = member_indices >= 0, get_rolling_window_length(panel)
    rolling_loadings = estimate_rolling_loadings(
        model, member_indices.clip(min=0), end_indices, window_length, monitor
    )
    blends = universe.factor_loadings.membership_weights[position_indices]
    r_squared = universe.factor_loadings.r_squared[position_indices]
    variances = np.full(len(end_indices), np.nan)
    trend_variances = np.full((len(end_indices), len(model.baskets)), np.nan)
    for period_index, (end_index, loadings) in enumerate(zip(end_indices, rolling_loadings, strict=True)):
        if loadings is None:
            continue
        blends[is_member] = loadings.membership_weights[is_member]
        r_squared[is_member] = loadings.r_squared[is_member]
        start, stop = universe.panel.dates.searchsorted(
            panel.dates[[max(0, end_index - window_length), end_index]]
        )
        deviations = contributions[:, start:stop] - contributions[:, start:stop].mean(axis=1, keepdims=True)
        covariances = deviations @ deviations.sum(axis=0) / (stop - start - 1)
        specific_variances = deviations.var(axis=1, ddof=1) * (1 - r_squared)
        variances[period_index] = covariances.sum()
        trend_variances[period_index] = (covariances - specific_variances) @ blends
    return PortfolioRisk(
        np.sqrt(variances.clip(min=0) * panel.periods_per_year),
        trend_variances / np.where(variances > 0, variances, np.nan)[:, None],
        {item: holdings.true_weights[item] for item in items},
        holdings.coverage,
        tuple(holdings.warnings),
    )
