"""The package's entry points: portfolio construction, the review of one or many accounts, and the backtest.

Each takes an `Analysis`, reads the holdings that its config names, and validates the options against them.
"""

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..analysis import Analysis, require_panel
from ..config import NON_BACKTEST_OPTIONS, OPTIONS, reset_options
from ..dataset import Diagnostic
from ..decomposition import Decomposition
from ..errors import TrendtuiError
from ..io import Holdings, list_source_paths, read_accounts, read_holdings
from ..messages import Message
from ..progress import NULL_MONITOR, ProgressMonitor
from .account_builder import align_holdings_weights, build_account, compute_coverage
from .account_names import AccountScope, match_account, resolve_account_options
from .exposure import compute_risk_breakdown
from .holdings_review import AccountSummary, HoldingsReview, MultiAccountReview, collect_holdings_warnings
from .manual_orders import ManualOrder, apply_manual_orders, assign_amount_orders
from .option_resolution import resolve_manual_orders, resolve_portfolio_config
from .portfolio_analysis import NewPortfolioAnalysis, PortfolioAnalysis
from .pricing import get_pricing, resolve_order_prices, resolve_reporting_currency
from .rebalance import Rebalance, plan_rebalance
from .scenarios import RiskComparison, compute_return_attribution
from .universe import REASON_INCOMPLETE_HISTORY, Universe
from .universe_builder import get_universe
from .walk_forward import (
    UNTESTED_CLUSTERING_WARNING,
    UNTESTED_TRADES_WARNING,
    WalkForwardResult,
    run_walk_forward,
)


def construct_portfolio(
    analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR
) -> PortfolioAnalysis:
    """Construct a new portfolio from cash, ignoring any holdings."""
    config = analysis.config
    if config.portfolio.accounts.holdings:
        # Options that apply to the review of the holdings are not an error here.
        config = reset_options(config, ["holdings"])
        # --never may name a holding that is not in the dataset.
        holdings_options = {name for name, option in OPTIONS.items() if option.required_option == "holdings"}
        config = replace(config, explicit_options=config.explicit_options - {*holdings_options, "never"})
    return NewPortfolioAnalysis(
        _prepare_rebalance(replace(analysis, config=config), fit, None, (), monitor), monitor
    )


def review_holdings(
    analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR
) -> HoldingsReview:
    """Review the holdings and propose trades. With --sell or --buy, apply those orders without optimizing."""
    holdings = _load_holdings(analysis, monitor)
    analysis, orders = _resolve_accounts(analysis, monitor)
    return HoldingsReview(_prepare_rebalance(analysis, fit, holdings, orders, monitor), holdings, monitor)


def review_accounts(
    analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR
) -> MultiAccountReview:
    """Summarize each account, and raise `TrendtuiError` only if all fail.

    `review_holdings` returns the full review of the account that --account names.
    """
    accounts, summaries, failures = _load_accounts(analysis, monitor), [], {}
    analysis, orders = _resolve_accounts(analysis, monitor)
    for index, (name, holdings) in enumerate(accounts.items()):
        monitor.report_progress("Reviewing the accounts", index, len(accounts))
        if isinstance(holdings, TrendtuiError):
            failures[name] = holdings.message
            continue
        try:
            summaries.append(
                AccountSummary(
                    name,
                    _prepare_rebalance(analysis, fit, holdings, orders, monitor.create_silent_monitor()),
                    holdings,
                )
            )
        except TrendtuiError as error:
            failures[name] = error.message
    if not summaries:
        name, reason = next(iter(failures.items()))
        raise TrendtuiError(
            Message("No account could be reviewed. In {name}: {reason}", name=name, reason=reason)
        )
    # An account with insufficient coverage has no rank, so it follows the others, in the order of the file.
    summaries.sort(key=lambda summary: -summary.forecast_volatility_before if summary.is_covered else np.inf)
    return MultiAccountReview(tuple(summaries), failures, analysis.config.portfolio)


def _resolve_accounts(
    analysis: Analysis, monitor: ProgressMonitor
) -> tuple[Analysis, tuple[ManualOrder, ...]]:
    """Return `analysis` with the exact account names in its options, and the orders of --sell and --buy."""
    config, options = analysis.config, analysis.config.portfolio.accounts
    accounts = _load_accounts(analysis, monitor) if options.by_account or options.account else {}
    names = tuple(
        name
        for key, holdings in accounts.items()
        for name in (holdings.accounts if isinstance(holdings, Holdings) else [key])
    )
    selected_names = names if options.is_multi_account else _load_holdings(analysis, monitor).accounts
    scope = AccountScope(names or selected_names, selected_names, can_skip=options.by_account)
    config = replace(config, portfolio=resolve_account_options(config.portfolio, scope))
    orders = resolve_manual_orders(config, analysis.dataset, scope)
    if options.is_multi_account:
        orders = assign_amount_orders(
            orders, [holdings for holdings in accounts.values() if isinstance(holdings, Holdings)]
        )
    return replace(analysis, config=config), orders


def _prepare_rebalance(
    analysis: Analysis,
    fit: Decomposition,
    holdings: Holdings | None,
    orders: Sequence[ManualOrder],
    monitor: ProgressMonitor,
) -> Rebalance:
    """Apply any manual `orders`, and otherwise optimize."""
    require_panel(analysis)
    portfolio_config = resolve_portfolio_config(analysis.config, analysis.dataset, holdings)
    currency = resolve_reporting_currency(analysis.dataset, portfolio_config, holdings)
    universe = get_universe(analysis, fit, currency, holdings, monitor).apply_config(
        portfolio_config, holdings
    )
    pricing = get_pricing(analysis.preprocessed, analysis.dataset, monitor)
    account = build_account(universe.panel, pricing, portfolio_config, currency, holdings)
    if orders:
        return apply_manual_orders(universe, portfolio_config, account, orders)
    return plan_rebalance(universe, portfolio_config, account, monitor)


def run_backtest(analysis: Analysis, monitor: ProgressMonitor = NULL_MONITOR) -> WalkForwardResult:
    """Backtest the portfolio out of sample, with a warning for each option that the backtest cannot reproduce."""
    config, dataset = analysis.config, analysis.preprocessed.dataset  # --exclude is already applied to it
    require_panel(analysis)
    holdings = _load_holdings(analysis, monitor) if config.portfolio.accounts.holdings else None
    backtest_config = reset_options(config, NON_BACKTEST_OPTIONS)
    portfolio_config = resolve_portfolio_config(backtest_config, analysis.dataset, holdings)
    portfolio_config = portfolio_config.replace_options(
        currency=resolve_reporting_currency(dataset, portfolio_config, holdings) or None
    )
    result = run_walk_forward(
        dataset, replace(config.settings, exclude=()), portfolio_config, monitor, holdings
    )
    scope_warnings, requested = [], config.portfolio.orders
    if config.settings.labels or config.use not in (None, analysis.suggested_key):
        scope_warnings.append(UNTESTED_CLUSTERING_WARNING)
    if requested.sell or requested.buy or requested.deposit or requested.max_gains is not None:
        scope_warnings.append(UNTESTED_TRADES_WARNING)
    return replace(result, warnings=(*scope_warnings, *result.warnings))


def forecast_covariance(analysis: Analysis, fit: Decomposition) -> pd.DataFrame:
    """Return the risk model's annualized covariance matrix of simple returns, for the stocks that still trade.

    It includes the configured holdings, however short their history. No other function forms an items × items matrix.
    """
    require_panel(analysis)
    portfolio_config = analysis.config.portfolio
    holdings = _load_optional_holdings(analysis)
    universe = get_universe(
        analysis, fit, resolve_reporting_currency(analysis.dataset, portfolio_config, holdings), holdings
    )
    is_included = ~universe.exclusion_masks[REASON_INCOMPLETE_HISTORY] | universe.build_item_mask(
        holdings.weights if holdings else ()
    )
    items = universe.select_items(is_included)
    return pd.DataFrame(
        universe.risk_model.compute_covariance(np.flatnonzero(is_included)), items, items, copy=False
    )


class CurrentHoldings(NamedTuple):
    """The user's holdings, aligned with the universe of an analysis."""

    universe: Universe
    # In the order of `universe.panel.items`, scaled up as a proxy for the holdings that the universe lacks.
    weights: np.ndarray
    coverage: float  # the fraction of the portfolio that is in the universe or in cash
    warnings: list[Diagnostic]
    true_weights: dict[str, float]  # each matched holding's fraction of the whole portfolio, unscaled


def load_current_holdings(
    analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR
) -> CurrentHoldings | None:
    """Return the configured holdings, or None if there are none or --by-account selects several accounts."""
    if (holdings := _load_optional_holdings(analysis, monitor)) is None:
        return None
    currency = resolve_reporting_currency(analysis.dataset, analysis.config.portfolio, holdings)
    universe = get_universe(analysis, fit, currency, holdings, monitor)
    return CurrentHoldings(
        universe,
        align_holdings_weights(universe.panel, holdings),
        compute_coverage(holdings, universe.panel.items),
        collect_holdings_warnings(universe, holdings),
        dict(holdings.weights),
    )


def compare_holdings_risk(
    earlier: Analysis, later: Analysis, monitor: ProgressMonitor = NULL_MONITOR
) -> RiskComparison:
    """Compare the risk of the holdings of `later` under two analyses, whose cluster labels must be aligned."""
    holdings = _load_holdings(later, monitor)
    currency = resolve_reporting_currency(later.dataset, later.config.portfolio, holdings)
    earlier_universe, later_universe = (
        get_universe(analysis, analysis.selected_fit, currency, holdings, monitor)
        for analysis in (earlier, later)
    )
    common_items = {*earlier_universe.panel.items} & {*later_universe.panel.items}
    earlier_weights, later_weights = (
        align_holdings_weights(universe.panel, holdings, common_items)
        for universe in (earlier_universe, later_universe)
    )
    pricing = get_pricing(later.preprocessed, later.dataset, monitor)
    order_prices = resolve_order_prices(
        later_universe.panel, pricing, later.config.portfolio, currency, holdings
    )
    return RiskComparison(
        before=compute_risk_breakdown(earlier_universe, earlier_weights),
        after=compute_risk_breakdown(later_universe, later_weights),
        excluded_items=tuple(item for item in holdings.weights if item not in common_items),
        coverage=compute_coverage(holdings, common_items),
        unconverted_currencies=order_prices.list_unconverted_currencies(later_weights),
        attribution=compute_return_attribution(
            later_universe,
            align_holdings_weights(later_universe.panel, holdings),
            earlier_universe.panel.dates[-1].item(),
        ),
    )


def validate_portfolio_config(analysis: Analysis, monitor: ProgressMonitor = NULL_MONITOR) -> None:
    """Raise `TrendtuiError` for invalid holdings or portfolio options. It can run before clustering."""
    require_panel(analysis)
    if analysis.config.portfolio.accounts.holdings:
        analysis = _resolve_accounts(analysis, monitor)[0]
    resolve_portfolio_config(analysis.config, analysis.dataset, _load_optional_holdings(analysis, monitor))


def _load_optional_holdings(analysis: Analysis, monitor: ProgressMonitor = NULL_MONITOR) -> Holdings | None:
    """Return the configured holdings, or None if there are none or --by-account selects several accounts."""
    portfolio_config = analysis.config.portfolio
    return (
        _load_holdings(analysis, monitor)
        if portfolio_config.accounts.holdings and not portfolio_config.accounts.is_multi_account
        else None
    )


def _load_holdings(analysis: Analysis, monitor: ProgressMonitor = NULL_MONITOR) -> Holdings:
    """Return all of --holdings, or only the account that --account names."""
    if analysis.config.portfolio.accounts.is_multi_account:
        raise TrendtuiError(
            Message(
                "This needs a single portfolio, but --by-account gives several. Choose one with --account."
            )
        )
    if not (name := analysis.config.portfolio.accounts.account):
        return _read_with_cache(analysis, read_holdings, monitor)
    accounts = _load_accounts(analysis, monitor)
    if isinstance(holdings := accounts[match_account("--account", name, list(accounts))], TrendtuiError):
        raise copy(holdings)  # raising the cached error itself would attach a traceback to it
    return holdings


def _load_accounts(
    analysis: Analysis, monitor: ProgressMonitor = NULL_MONITOR
) -> dict[str, Holdings | TrendtuiError]:
    return _read_with_cache(analysis, _read_named_accounts, monitor)


def _read_named_accounts(*arguments: Any) -> dict[str, Holdings | TrendtuiError]:
    """Call `read_accounts`, and name each position's account after its entry, which may be a file of a directory.

    If such a file has several accounts, they are one household, and are named FILE/ACCOUNT.
    """
    accounts = read_accounts(*arguments)
    for key, holdings in accounts.items():
        if isinstance(holdings, Holdings):
            names = {
                name: f"{key}/{name}" if len(holdings.accounts) > 1 else key for name in holdings.accounts
            }
            accounts[key] = replace(
                holdings,
                positions=tuple(
                    replace(position, account=names[position.account]) for position in holdings.positions
                ),
                cash_by_account={names[name]: cash for name, cash in holdings.cash_by_account.items()},
            )
    return accounts


def _read_with_cache(analysis: Analysis, reader: Any, monitor: ProgressMonitor) -> Any:
    """Read the holdings with `reader`. Parsing is slower than optimizing, so it is cached until the files change."""
    require_panel(analysis)
    config, dataset, source = analysis.config, analysis.dataset, analysis.config.portfolio.accounts.holdings
    if not source:
        raise TrendtuiError(Message("No holdings are chosen. Give them with --holdings."))
    pricing = replace(
        get_pricing(analysis.preprocessed, dataset, monitor),
        currency=config.portfolio.accounts.currency or "",
    )
    contents = None
    if isinstance(source, str):
        with suppress(OSError):  # `reader` reports the error
            contents = [(path, path.read_bytes()) for path in list_source_paths(source)]
    read_options, lot_method = config.source.read_options, config.portfolio.accounts.lot_method
    version = source, read_options, lot_method, pricing.currency, pricing.repaired_items, contents
    return dataset.cache.get_latest(
        reader, version, lambda: reader(source, dataset.items, pricing, read_options, monitor, lot_method)
    )
