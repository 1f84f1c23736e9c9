"""Review of the user's holdings: risk breakdown, stress scenarios and the effect of the proposed trades.

A *trend* is the common return series of one cluster. A holding is *matched*, or *covered*, if the universe has its
prices, and `coverage` is the fraction of the portfolio that is matched or in cash.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..config import PortfolioConfig
from ..config.portfolio_config import LOT_METHODS, format_percentage
from ..dataset import Diagnostic
from ..diagnostics import build_list_diagnostics, format_count, format_truncated_list
from ..errors import TrendtuiError
from ..io import Holdings
from ..messages import Message
from ..progress import ProgressMonitor
from .account_builder import MIN_COVERAGE, compute_coverage
from .constraint_resolution import MIN_TRADE_WEIGHT, should_keep_funds
from .constraints import FEASIBILITY_TOLERANCE
from .exposure import (
    compute_asset_allocation,
    compute_risk_breakdown,
    compute_sector_exposures,
    find_correlated_holdings,
)
from .orders import compute_buying_power
from .portfolio_analysis import (
    PortfolioAnalysis,
    RiskProfile,
    generate_risk_warnings,
    list_unconverted_currencies,
)
from .purchase_limit import DEFAULT_MAX_PURCHASE_FRACTION
from .rebalance import Rebalance, explain_missed_target, optimize_rebalance
from .scenarios import compute_historical_scenarios, compute_shock_scenarios
from .universe import REASON_EXCLUDED, Universe

TURNOVER_GRID = (0.05, 0.1, 0.2, 0.5)  # turnover limits that are evaluated in addition to --turnover
# A trend is reported as absent if the portfolio has none of its members and less than this exposure to it.
MIN_TREND_EXPOSURE = 0.01
REASON_NOT_ANALYZED = "left out of the analysis"


@dataclass(frozen=True)
class UnmatchedHolding:
    """A holding that is excluded from all metrics."""

    ticker: str
    weight: float  # fraction of the full portfolio; NaN where unknown
    reason: str


@dataclass(frozen=True)
class TurnoverStep:
    """The result of one turnover limit. The metrics are None if that limit is infeasible."""

    max_turnover: float
    turnover: float | None = None
    trade_count: int | None = None
    forecast_volatility: float | None = None
    tracking_error: float | None = None
    annual_return: float | None = None  # historical
    cost: float | None = None  # as a fraction of the portfolio's value
    realized_gains: float | None = None  # in the account's currency


class HoldingsReview(PortfolioAnalysis):
    """The analysis of the portfolio after the trades, extended with the holdings before them.

    It is the result of `portfolio --holdings`, and is unrelated to the `review` command's compliance queue.

    Values include everything, and the cash has its true weight. The matched holdings are scaled up to the rest, so
    they are a proxy for `unmatched_holdings`.
    """

    def __init__(self, rebalance: Rebalance, holdings: Holdings, monitor: ProgressMonitor) -> None:
        super().__init__(rebalance)
        universe = rebalance.universe
        account = rebalance.account
        current_weights = rebalance.account.current_weights

        # The current holdings. `value` includes any deposit, and `value_before` does not. Both are net of short
        # positions. Weights and returns are fractions of the gross values.
        self.value_before, self.gross_value_before = account.current_value, account.current_gross_value
        self.gross_value = account.total_gross_value
        self.has_short_positions = any(position.value < 0 for position in holdings.positions)
        self.cash_weight = holdings.cash
        self.true_weights = holdings.weights  # by item; not scaled up for the unmatched holdings
        self.coverage = compute_coverage(holdings, universe.panel.items)
        self.is_covered = self.coverage >= MIN_COVERAGE
        self.unmatched_holdings = _find_unmatched_holdings(universe, holdings)
        self.allocation = compute_asset_allocation(universe, holdings)
        self.unmatched_weight = float(np.nansum([abs(holding.weight) for holding in self.unmatched_holdings]))
        self.profile_before = RiskProfile(universe, current_weights)
        self.breakdown_before = compute_risk_breakdown(universe, current_weights)
        self.forecast_volatility_before = self.profile_before.forecast_volatility
        self.holdings = self.breakdown_before.holdings
        self.trend_exposures = self.breakdown_before.trend_exposures
        self.sector_exposures, self.effective_sector_count = compute_sector_exposures(
            universe, current_weights
        )
        present_labels = [
            exposure.label
            for exposure in self.trend_exposures
            if exposure.holding_count or abs(exposure.weight) >= MIN_TREND_EXPOSURE
        ]
        self.absent_trend_labels = tuple(np.setdiff1d(universe.labels, [-1, *present_labels]).tolist())
        self.correlated_holdings = find_correlated_holdings(universe, current_weights)

        # Comparisons of the portfolio before and after the trades.
        self.profiles = {"held": self.profile_before, "traded": self.profile, **self.profiles}
        self.historical_scenarios = compute_historical_scenarios(universe, current_weights, rebalance.weights)
        self.shock_scenarios = compute_shock_scenarios(
            universe, self.breakdown_before, current_weights, rebalance.weights
        )

        # The trades. Manual trades, from --sell and --buy, have no turnover sweep.
        self.turnover, self.realized_gains = rebalance.turnover, rebalance.realized_gains
        self.has_manual_trades = rebalance.resolved_constraints is None
        self.cash_flows, self.is_household = rebalance.cash_flows, account.is_household
        self.has_unspent_cash = any(  # enough for one more purchase
            compute_buying_power(account, index, weights, rebalance.config.cost_rate) >= MIN_TRADE_WEIGHT
            for index, weights in enumerate(rebalance.position_weights)
        )
        self.turnover_steps = (
            tuple(_sweep_turnover(rebalance, monitor)) if rebalance.resolved_constraints else ()
        )
        # None without a target, or if the coverage is too low to judge it.
        self.is_target_met = (
            rebalance.is_target_met if self.config.constraints.target_risk and self.is_covered else None
        )
        is_target_missed = self.is_target_met is False and not self.has_manual_trades
        self.missed_target_message = explain_missed_target(rebalance, monitor) if is_target_missed else None
        self.no_trades_reason = None if rebalance.trades else _explain_no_trades(rebalance, self.is_covered)
        self.trade_notes = tuple(_generate_trade_notes(rebalance)) if rebalance.trades else ()

        read_notes = (diagnostic.message for diagnostic in holdings.diagnostics if not diagnostic.is_warning)
        self.notes = (*self.trade_notes, *read_notes, *_generate_review_notes(rebalance, self), *self.notes)
        self.risk_warnings = self.warnings  # these name only securities of this portfolio, and no file
        self.warnings = (*collect_holdings_warnings(universe, holdings), *self.risk_warnings)


class AccountSummary:
    """The subset of a holdings review that `MultiAccountReview` reports for each account."""

    def __init__(self, name: str, rebalance: Rebalance, holdings: Holdings) -> None:
        universe, current_weights = rebalance.universe, rebalance.account.current_weights
        self.name = name
        self.value, self.currency = rebalance.account.current_value, rebalance.account.currency
        self.coverage = compute_coverage(holdings, universe.panel.items)
        self.is_covered = self.coverage >= MIN_COVERAGE
        self.unconverted_currencies = list_unconverted_currencies(rebalance)
        self.breakdown = compute_risk_breakdown(universe, current_weights)
        self.forecast_volatility_before = self.breakdown.volatility
        self.forecast_volatility = rebalance.forecast_volatility
        trend_exposures = self.breakdown.trend_exposures  # empty if no holding follows a trend
        self.largest_trend_label = trend_exposures[0].label if trend_exposures else -1
        self.largest_trend_risk_share = trend_exposures[0].risk_share if trend_exposures else None
        self.worst_scenario_return = min(
            (
                scenario.return_before
                for scenario in compute_historical_scenarios(universe, current_weights, rebalance.weights)
            ),
            default=None,
        )
        self.trades, self.realized_gains = rebalance.trades, rebalance.realized_gains
        self.warnings = (*collect_holdings_warnings(universe, holdings), *generate_risk_warnings(rebalance))


@dataclass(frozen=True)
class MultiAccountReview:
    """The accounts of --by-account, each reviewed independently."""

    accounts: tuple[AccountSummary, ...]  # `ranked_accounts`, followed by those with insufficient coverage
    failures: dict[str, str]  # error messages by account name
    config: PortfolioConfig

    @property
    def ranked_accounts(self) -> tuple[AccountSummary, ...]:
        """The accounts with sufficient coverage, in descending order of current forecast volatility."""
        return tuple(account for account in self.accounts if account.is_covered)


def collect_holdings_warnings(universe: Universe, holdings: Holdings) -> list[Diagnostic]:
    """Return the warnings from reading `holdings`, and one for those in the dataset that `universe` lacks."""
    entries = [
        f"{holding.ticker} ({holding.weight:.1%})"
        for holding in _sort_by_absolute_weight(_find_unanalyzed_holdings(universe, holdings))
    ]
    heading = "Held, but with too few recent prices, and so in no figure here"
    read_warnings = [diagnostic for diagnostic in holdings.diagnostics if diagnostic.is_warning]
    return read_warnings + build_list_diagnostics("unmatched", heading, entries)


def _sweep_turnover(base_rebalance: Rebalance, monitor: ProgressMonitor) -> Iterator[TurnoverStep]:
    """Yield the result of rebalancing under --turnover and under each limit in `TURNOVER_GRID`."""
    universe, config = base_rebalance.universe, base_rebalance.config
    for max_turnover in sorted({*TURNOVER_GRID, config.constraints.turnover}):
        rebalance = base_rebalance
        if max_turnover != config.constraints.turnover or config.constraints.target_risk:
            try:
                rebalance = optimize_rebalance(
                    universe, config.replace_options(turnover=max_turnover), base_rebalance.account, monitor
                )
            except TrendtuiError:
                yield TurnoverStep(max_turnover)
                continue
        profile = RiskProfile(universe, rebalance.weights)
        yield TurnoverStep(
            max_turnover=max_turnover,
            turnover=rebalance.turnover,
            trade_count=len(rebalance.trades),
            forecast_volatility=profile.forecast_volatility,
            tracking_error=profile.tracking_error,
            annual_return=profile.performance.annual_return,
            cost=config.cost_rate * sum(trade.weight for trade in rebalance.trades),
            realized_gains=rebalance.realized_gains,
        )


def _find_unmatched_holdings(universe: Universe, holdings: Holdings) -> tuple[UnmatchedHolding, ...]:
    """Return the holdings that no metric covers, by descending absolute weight, with unknown weights last."""
    absent = [
        UnmatchedHolding(ticker, weight, "not in the data") for ticker, weight in holdings.unmatched.items()
    ]
    unsized = [UnmatchedHolding(ticker, np.nan, reason) for ticker, reason in holdings.unsized.items()]
    return (*_sort_by_absolute_weight(absent + _find_unanalyzed_holdings(universe, holdings)), *unsized)


def _find_unanalyzed_holdings(universe: Universe, holdings: Holdings) -> list[UnmatchedHolding]:
    """Return the holdings that are in the dataset but not in `universe`."""
    analyzed_items = set(universe.panel.items)
    return [
        UnmatchedHolding(item, weight, REASON_NOT_ANALYZED)
        for item, weight in holdings.weights.items()
        if item not in analyzed_items
    ]


def _sort_by_absolute_weight(holdings: list[UnmatchedHolding]) -> list[UnmatchedHolding]:
    return sorted(holdings, key=lambda holding: -abs(holding.weight))


def _can_buy_new_stocks(rebalance: Rebalance) -> bool:
    return bool((rebalance.universe.is_buyable & (rebalance.account.initial_weights == 0)).any())


def _explain_no_trades(rebalance: Rebalance, is_covered: bool) -> str:
    if rebalance.resolved_constraints is None:
        if rebalance.warnings:
            return "There are no trades, since every amount is under one share."
        return Message("There are no trades, since it holds nothing that --sell names.")
    constraints, deposit_weight = rebalance.resolved_constraints.constraints, rebalance.account.deposit_weight
    if rebalance.is_target_met:
        return (
            "No trade is needed." if is_covered else "There are no trades, since the target cannot be judged."
        )
    if not constraints.max_turnover and not deposit_weight:
        return Message("There are no trades, since --turnover is 0.")
    if not (constraints.lower_bounds < constraints.initial_weights).any() and not deposit_weight:
        has_funds = (rebalance.universe.is_fund & (constraints.initial_weights > 0)).any()
        return Message(
            "There is nothing to sell: every holding is kept or short{funds_clause}.",
            funds_clause=Message(", or is a fund (--funds sell)") if has_funds else "",
        )
    if not _can_buy_new_stocks(rebalance):
        return "There is nothing to buy in the data beyond what you hold. Add the prices of other stocks."
    lots_clause = ", in whole shares," if rebalance.account.lot_weights.any() else ""
    return f"No trade within these limits{lots_clause} helps enough to be worth making."


def _generate_review_notes(rebalance: Rebalance, review: HoldingsReview) -> Iterator[str]:
    universe, config, account = rebalance.universe, rebalance.config, rebalance.account
    cash_weight = review.cash_weight
    unchanged_clause = ", and the trades leave it as it is" if rebalance.resolved_constraints else ""
    if review.unmatched_holdings:
        yield (
            "The value includes every holding of known size. The other figures take the holdings that are not matched "
            "to behave like the matched ones, whose weights are scaled up accordingly."
        )
    if account.is_household:
        yield Message(
            "The {count:,} accounts are one portfolio for risk. Each pays for its own purchases, and a loss in one "
            "does not offset a gain in another. --by-account treats each alone.",
            count=len(account.names),
        )
    if cash_weight < 0:
        yield f"Borrowed cash is {-cash_weight:.1%} of the portfolio{unchanged_clause}."
    elif cash_weight:
        yield f"Cash is {cash_weight:.1%} of the portfolio. It carries no risk{unchanged_clause}."
    if excluded_items := universe.select_items(
        universe.exclusion_masks[REASON_EXCLUDED] & (account.initial_weights != 0)
    ):
        yield Message(
            "Left out of the groups by --exclude, but held, and so counted in the risk by their blends: {items}.",
            items=format_truncated_list(excluded_items),
        )
    if not universe.has_market_benchmark:
        yield Message(
            "The data is mostly your own holdings, so nothing here is compared with the market. Add the prices of "
            "an index fund such as SPY, or name a series with --benchmark."
        )
    if review.has_short_positions:
        yield (
            "Weights and risk are shares of the gross value: longs, cash, and shorts counted as positive. "
            "The advice never trades a short."
        )
    if rebalance.resolved_constraints is None:
        return
    if fund_items := universe.select_items(universe.is_fund & (account.initial_weights > 0)):
        keep_clause = Message(", and not sold to buy single stocks (--funds sell)")
        yield Message(
            "Taken for funds, so under no cap{keep_clause}: {items}.",
            keep_clause=keep_clause if should_keep_funds(universe, config) else "",
            items=format_truncated_list(fund_items),
        )
    max_weight = rebalance.resolved_constraints.max_weight
    if over_cap_count := int(np.sum((rebalance.weights > max_weight + 1e-6) & ~universe.is_fund)):
        yield Message(
            "The default caps limit only purchases, so {holdings} may stay above {max_weight:.0%}. "
            "Give --max-weight or --max-group to enforce a cap.",
            holdings=format_count(over_cap_count, "holding"),
            max_weight=max_weight,
        )


def _generate_purchase_limit_notes(rebalance: Rebalance) -> Iterator[str]:
    purchase_limit = rebalance.resolved_constraints and rebalance.resolved_constraints.purchase_limit
    if not (purchase_limit and any(trade.side == "buy" for trade in rebalance.trades)):
        return
    fraction = purchase_limit.max_fraction
    limit_text = "a third" if fraction == DEFAULT_MAX_PURCHASE_FRACTION else format_percentage(fraction)
    if rebalance.exceeds_purchase_limit:
        yield (
            f"One trend gets more than {limit_text} of the purchases, since they are too small to divide or too few "
            "trends can be bought."
        )
    else:
        yield Message(
            "No trend gets more than {limit} of the purchases{rounding}. A higher --max-group allows more.",
            rounding=", before rounding to whole shares" if rebalance.account.lot_weights.any() else "",
            limit=limit_text,
        )


def _generate_trade_notes(rebalance: Rebalance) -> Iterator[str]:
    universe, config, account = rebalance.universe, rebalance.config, rebalance.account
    if rebalance.resolved_constraints and not config.constraints.only and not _can_buy_new_stocks(rebalance):
        yield (
            "There is nothing to buy in the data beyond what you hold, so the trades only shift weight among "
            "your holdings. Add the prices of other stocks to get more from them."
        )
    yield from _generate_purchase_limit_notes(rebalance)
    lots = account.lots
    is_sold = lots.split_sales(account.position_weights - rebalance.position_weights) > FEASIBILITY_TOLERANCE
    lacks_cost = np.isnan(lots.gain_rates) & account.is_taxable[lots.account_indices]

    def list_items(is_selected: np.ndarray) -> str:
        return format_truncated_list(
            [universe.panel.items[index] for index in np.unique(lots.item_indices[is_selected])]
        )

    if config.orders.max_gains is not None and rebalance.resolved_constraints and lacks_cost.any():
        yield Message(
            "Not sold under --max-gains, for lack of a cost basis: {lots}{items}.",
            lots="" if len(lots.slices) == len(lots.weights) else "lots of ",
            items=list_items(lacks_cost),
        )
    elif account.has_cost_basis and (lacks_cost & is_sold).any():
        yield f"The gains leave out sales with no cost basis: {list_items(lacks_cost & is_sold)}."
    if any(lot.acquired or len(trade.lots) > 1 for trade in rebalance.trades for lot in trade.lots):
        yield Message(
            "Sales take {order} (--lot-method). Your broker must sell the same lots for the gains to hold.",
            order=LOT_METHODS[config.accounts.lot_method],
        )
    if account.is_household and account.has_cost_basis and account.is_taxable.all():
        yield Message("The gains of every account count. --tax-exempt names accounts whose gains do not.")
    yield from account.pricing_notes
