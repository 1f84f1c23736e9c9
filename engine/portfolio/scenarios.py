"""Stress tests (historical drawdowns and shocks to one trend), and return attribution by trend.

A *trend* is the common return series of one cluster, and its *basket* is the weighted set of stocks that produces it.
`label` is that cluster's label.
"""

from dataclasses import dataclass
from datetime import date

import numpy as np

from .exposure import RiskBreakdown
from .universe import Universe
from .universe_builder import compute_trend_betas, compute_trend_returns

SHOCK_RETURN = -0.2  # the return applied to one trend's basket
# The riskiest trend is always shocked. Others need this share of the risk, up to this many scenarios in total.
MIN_SHOCK_RISK_SHARE, MAX_SHOCKS = 0.1, 4


@dataclass(frozen=True)
class HistoricalScenario:
    """Buy-and-hold returns over one market drawdown."""

    start: date
    end: date
    benchmark_return: float
    return_before: float  # of the current holdings
    return_after: float  # of the holdings after the trades
    # The holdings, or the benchmark, whose missing returns were imputed from the trends.
    imputed_items: tuple[str, ...]


@dataclass(frozen=True)
class ShockScenario:
    """The expected returns before and after the trades, conditional on one trend returning `SHOCK_RETURN`."""

    label: int
    return_before: float
    return_after: float


@dataclass(frozen=True)
class ReturnAttribution:
    """The return of the current positions since an earlier date, split into parts that sum to `total_return`."""

    start: date
    end: date
    total_return: float
    by_trend: dict[int, float]  # in descending order of magnitude
    specific_return: float  # explained by no trend


@dataclass(frozen=True)
class RiskComparison:
    """The risk of the current holdings under an earlier and a later analysis."""

    before: RiskBreakdown
    after: RiskBreakdown
    excluded_items: tuple[str, ...]  # holdings that are missing from either period
    attribution: ReturnAttribution | None  # since the last date of the earlier analysis
    coverage: float  # the fraction of the portfolio that is in both periods, or in cash
    unconverted_currencies: tuple[str, ...]  # those of holdings whose exchange rates the data lacks

    @property
    def risk_shares(self) -> dict[int, tuple[float, float]]:
        """Each trend's risk share before and after, in descending order of absolute change."""
        before, after = self.before.risk_by_trend, self.after.risk_by_trend
        shares = {label: (before.get(label, 0.0), after.get(label, 0.0)) for label in before | after}
        return dict(sorted(shares.items(), key=lambda entry: -abs(entry[1][1] - entry[1][0])))


def compute_historical_scenarios(
    universe: Universe, weights_before: np.ndarray, weights_after: np.ndarray
) -> tuple[HistoricalScenario, ...]:
    """Return the returns of both portfolios over each market drawdown, deepest drawdown first."""
    is_reported = (
        (weights_before != 0)
        | (weights_after != 0)
        | universe.build_item_mask([universe.benchmark_item or ""])
    )
    return tuple(
        HistoricalScenario(
            start=drawdown.start,
            end=drawdown.end,
            benchmark_return=float(universe.benchmark_weights @ drawdown.returns),
            return_before=float(weights_before @ drawdown.returns),
            return_after=float(weights_after @ drawdown.returns),
            imputed_items=tuple(universe.select_items(drawdown.is_imputed & is_reported)),
        )
        for drawdown in universe.drawdowns
    )


def compute_shock_scenarios(
    universe: Universe, breakdown: RiskBreakdown, weights_before: np.ndarray, weights_after: np.ndarray
) -> tuple[ShockScenario, ...]:
    """Return a scenario for each of the riskiest trends: `SHOCK_RETURN` times the forecast beta to its basket."""
    assert universe.baskets is not None
    scenarios = []
    for rank, exposure in enumerate(breakdown.trend_exposures[:MAX_SHOCKS]):
        basket = universe.baskets[exposure.label]
        if basket.any() and (rank == 0 or exposure.risk_share >= MIN_SHOCK_RISK_SHARE):
            covariances = universe.risk_model.multiply_covariance(basket)
            shocked_returns = SHOCK_RETURN * covariances / (basket @ covariances)
            scenarios.append(
                ShockScenario(
                    exposure.label,
                    float(weights_before @ shocked_returns),
                    float(weights_after @ shocked_returns),
                )
            )
    return tuple(scenarios)


def compute_return_attribution(
    universe: Universe, weights: np.ndarray, since: date
) -> ReturnAttribution | None:
    """Attribute the return of the current positions and cash to the trends. Return None if no price follows `since`."""
    assert universe.baskets is not None and universe.factor_loadings
    dates, position_indices = universe.panel.dates, np.flatnonzero(weights)
    start_index = max(int(dates.searchsorted(np.datetime64(since), side="right")) - 1, 0)
    if start_index >= len(dates) - 1:
        return None
    returns = universe.panel.returns
    growth = np.exp(returns[:, start_index:].sum(axis=1))
    # The gains are fractions of the current value.
    gains = weights[position_indices] * (1 - 1 / growth[position_indices])
    initial_value = 1 - gains.sum()
    betas = compute_trend_betas(
        returns[position_indices],
        universe.factor_loadings.membership_weights[position_indices],
        compute_trend_returns(universe.baskets, returns),
    )
    contributions = (
        (weights[position_indices] / growth[position_indices] / initial_value)
        @ betas
        * (universe.baskets @ (growth - 1))
    )
    total_return = float(gains.sum() / initial_value)
    by_trend = {
        label: float(contributions[label])
        for label in np.argsort(-np.abs(contributions)).tolist()
        if contributions[label]
    }
    return ReturnAttribution(
        dates[start_index].item(),
        dates[-1].item(),
        total_return,
        by_trend,
        total_return - float(contributions.sum()),
    )
