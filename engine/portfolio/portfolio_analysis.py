"""Analysis of a proposed portfolio: its positions, and its risk compared with baseline portfolios."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..dataset import Diagnostic
from ..diagnostics import build_list_diagnostics, format_count, format_truncated_list
from ..errors import TrendtuiError
from ..messages import Message
from ..preprocessing import report_jumps
from ..progress import ProgressMonitor
from .exposure import HoldingRisk, compute_risk_breakdown
from .optimizer import optimize_initial_weights
from .performance import (
    compute_equity_curve,
    compute_performance,
    compute_sharpe_ratio,
    compute_volatility,
    find_worst_periods,
)
from .rebalance import Rebalance
from .universe import REASON_BILL_FUND, REASON_STALE_PRICES, Universe, encode_sectors

MIN_RELIABLE_RETURNS = 60  # with fewer, the lowest estimated risks are largely sampling error
MISSING_RATES_NOTE = "`trendtui download` fetches the exchange rates that the data lacks."
IN_SAMPLE_NOTE = (
    "The past figures are in-sample: the holdings were chosen on the same days that score them, which flatters "
    "them. The backtest scores the same rule on days that it has not seen."
)


@dataclass(frozen=True)
class TargetPosition(HoldingRisk):
    """A holding after the trades, with the stock's historical metrics."""

    cluster_correlation: float  # with the mean of its cluster; NaN for an unclustered stock
    volatility: float
    sharpe_ratio: float


class RiskProfile:
    """The forecast risk of a portfolio, and its historical performance if rebalanced every period."""

    def __init__(self, universe: Universe, weights: np.ndarray) -> None:
        benchmark_weights = universe.benchmark_weights
        volatility, benchmark_volatility, tracking_error = map(
            universe.risk_model.predict_volatility, (weights, benchmark_weights, weights - benchmark_weights)
        )
        self.stock_count, self.forecast_volatility = int(np.count_nonzero(weights)), volatility
        self.fund_count = int(np.count_nonzero(weights[universe.is_fund]))  # `stock_count` includes these
        self.tracking_error = tracking_error
        benchmark_covariance = (volatility**2 + benchmark_volatility**2 - tracking_error**2) / 2
        self.beta = benchmark_covariance / benchmark_volatility**2 if benchmark_volatility else np.nan

        returns = universe.compute_portfolio_returns(weights)
        periods_per_year = universe.panel.periods_per_year
        self.performance = compute_performance(returns, periods_per_year)
        self.equity_curve = compute_equity_curve(returns)
        self.worst_periods = find_worst_periods(
            returns, universe.benchmark_returns, universe.panel.dates, periods_per_year
        )


class PortfolioAnalysis:
    """The portfolio after a rebalance. If the account's value is known, metrics reflect orders in whole lots."""

    def __init__(self, rebalance: Rebalance) -> None:
        universe, account, resolved = rebalance.universe, rebalance.account, rebalance.resolved_constraints
        self.config = rebalance.config
        self.benchmark_name, self.dates = universe.benchmark_name, universe.panel.dates
        self.benchmark_item, self.has_market_benchmark = (
            universe.benchmark_item,
            universe.has_market_benchmark,
        )
        self.rule_description = resolved.rule_description if resolved else "your own, as given."
        self.max_weight = resolved.max_weight if resolved else 1  # a cap of 1 is not binding
        self.max_group = resolved.max_group if resolved else 1
        self.trades, self.remaining_cash = rebalance.trades, rebalance.remaining_cash
        self.value, self.currency = account.total_value, account.currency
        self.unconverted_currencies = list_unconverted_currencies(rebalance)

        self.breakdown_after = compute_risk_breakdown(universe, rebalance.weights)
        self.positions = _build_positions(universe, self.breakdown_after.holdings)
        self.profile = RiskProfile(universe, rebalance.weights)
        self.forecast_volatility = self.profile.forecast_volatility
        # The portfolios to compare, by key of `backtest_scores.PORTFOLIO_DISPLAY_NAMES`. Subclasses prepend theirs.
        self.profiles = {"equal": RiskProfile(universe, universe.equal_weights)}
        if universe.benchmark_item:
            self.profiles["benchmark"] = RiskProfile(universe, universe.benchmark_weights)

        self.notes = (
            (*universe.notes, *resolved.notes, *_generate_exclusion_notes(rebalance))
            if resolved
            else universe.notes
        )
        if self.unconverted_currencies:
            self.notes += (MISSING_RATES_NOTE,)
        self.warnings = tuple(generate_risk_warnings(rebalance))

    @property
    def weights(self) -> pd.Series:
        weights = {position.item: position.weight for position in self.positions}
        return pd.Series(weights, name="weight").rename_axis("item")


class NewPortfolioAnalysis(PortfolioAnalysis):
    """A portfolio bought from cash, also compared with the same strategy applied to sectors instead of clusters."""

    def __init__(self, rebalance: Rebalance, monitor: ProgressMonitor) -> None:
        if not rebalance.trades:
            raise TrendtuiError(
                Message(
                    "--capital {capital} does not buy one share within the caps. Raise the capital or the caps.",
                    capital=rebalance.account.format_amount(1),
                )
            )
        super().__init__(rebalance)
        universe, profiles = rebalance.universe, {"trends": self.profile}
        if (sector_labels := encode_sectors(universe.sectors)) is not None:
            with suppress(TrendtuiError):  # the user's caps may be infeasible for the sectors
                sector_weights = optimize_initial_weights(
                    universe.replace_labels(sector_labels), rebalance.config, monitor
                )
                profiles["sectors"] = RiskProfile(universe, sector_weights)
        self.profiles = profiles | self.profiles
        if self.value:
            self.notes = (*rebalance.account.pricing_notes, *self.notes)
        else:
            self.trades = ()


def list_unconverted_currencies(rebalance: Rebalance) -> tuple[str, ...]:
    """Return the currencies, held before or after the trades, whose exchange rates the risk figures lack."""
    account = rebalance.account
    assert account.order_prices
    return account.order_prices.list_unconverted_currencies(account.initial_weights, rebalance.weights)


def _build_positions(universe: Universe, holdings: Sequence[HoldingRisk]) -> tuple[TargetPosition, ...]:
    """Return `holdings` with each stock's historical metrics, in descending order of weight."""
    holdings = sorted(holdings, key=lambda holding: -round(holding.weight, 8))
    indices = pd.Index(universe.panel.items).get_indexer([holding.item for holding in holdings])
    returns, periods_per_year = universe.compute_returns(indices), universe.panel.periods_per_year
    metrics = [
        universe.cluster_correlation[indices],
        compute_volatility(returns, periods_per_year),
        compute_sharpe_ratio(returns, periods_per_year),
    ]
    metrics_by_holding = zip(holdings, np.transpose(metrics).tolist(), strict=True)
    return tuple(
        TargetPosition(*vars(holding).values(), *holding_metrics)
        for holding, holding_metrics in metrics_by_holding
    )


def _generate_exclusion_notes(rebalance: Rebalance) -> Iterator[str]:
    """Yield notes on the excluded series that are not in the portfolio, each under its first exclusion reason."""
    universe, config = rebalance.universe, rebalance.config
    is_unreported = universe.build_item_mask(config.constraints.only or universe.panel.items)
    is_unreported &= ~universe.build_item_mask([config.objective.benchmark or ""])
    is_unreported &= (rebalance.weights == 0) & (rebalance.account.initial_weights == 0)
    for reason, is_excluded in universe.exclusion_masks.items():
        if items := universe.select_items(is_unreported & is_excluded):
            yield f"Never bought, since {reason}: {format_truncated_list(items)}."
        is_unreported &= ~is_excluded


def generate_risk_warnings(rebalance: Rebalance) -> Iterator[Diagnostic]:
    """Yield the warnings of `rebalance`, and data quality warnings for the stocks held before or after the trades."""
    universe, account = rebalance.universe, rebalance.account
    is_in_portfolio = (rebalance.weights != 0) | (account.initial_weights != 0)
    items = universe.select_items(is_in_portfolio)

    def build_warnings(heading: str, mask: np.ndarray) -> list[Diagnostic]:
        return build_list_diagnostics("suspicious", heading, universe.select_items(is_in_portfolio & mask))

    yield from rebalance.warnings
    order_prices = account.order_prices
    assert order_prices
    if order_prices.is_currency_unknown and any(trade.price is None for trade in rebalance.trades):
        yield Diagnostic(
            "suspicious",
            Message(
                "Some shares are blank: the holdings are in {currency}, and nothing shows that the data's prices are. "
                "If they are, give --currency {currency}. If not, trade by value, and note that the risk leaves out "
                "the exchange rate's.",
                currency=account.currency,
            ),
            option="--currency",
        )
    if order_prices.is_currency_assumed:
        message = (
            "Nothing is converted: the data names no currency, "
            f"so its prices are taken to be in {account.currency}."
        )
        yield Diagnostic("suspicious", message, option="--currency")
    yield from build_warnings(
        f"In another currency than {account.currency}, with no exchange rate in the data. "
        "So their risk leaves out the currency's, and they have no shares unless your file prices them",
        order_prices.unconverted_currencies != "",
    )
    yield from build_warnings(
        "The last price looks wrong, so values and orders use the one before", order_prices.is_repaired
    )
    yield from report_jumps(universe.panel.jumps, items=items)
    is_stale = universe.exclusion_masks[REASON_STALE_PRICES] & ~universe.exclusion_masks[REASON_BILL_FUND]
    is_lagged = universe.risk_model.sample_risk.is_lagged
    yield from build_warnings(
        "Held, but with stale or smoothed prices, so riskier than they look here", is_stale
    )
    yield from build_warnings(
        "Priced a day after the market, and brought into step for the forecasts", is_lagged
    )
    imputed_entries = [
        f"{item} ({universe.imputed_periods[item]})" for item in items if item in universe.imputed_periods
    ]
    heading = "Estimated from their blends of the trends where they have no prices"
    yield from build_list_diagnostics("gap", heading, imputed_entries)
    if (period_count := len(universe.panel.dates) - 1) < MIN_RELIABLE_RETURNS:
        yield Diagnostic(
            "gap",
            f"The forecasts rest on only {format_count(period_count, 'return')}, and may be far too low.",
        )
