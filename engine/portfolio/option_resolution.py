"""Validation of the portfolio options against the dataset and the holdings, and matching of the tickers in them."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

from ..config import OPTIONS, AnalysisConfig, PortfolioConfig, expand_path, find_unused_options, reset_options
from ..dataset import Dataset
from ..diagnostics import format_truncated_list
from ..errors import TrendtuiError
from ..io import (
    Holdings,
    find_matching_column,
    get_instruments,
    match_listings,
    read_auxiliary_table,
    read_records,
)
from ..messages import Message
from ..progress import NULL_MONITOR
from .account_names import AccountScope
from .manual_orders import ManualOrder, split_order_name


def resolve_portfolio_config(
    config: AnalysisConfig, dataset: Dataset, holdings: Holdings | None
) -> PortfolioConfig:
    """Return the portfolio options with its tickers matched to `dataset`, and with inapplicable options reset.

    An unusable option raises `TrendtuiError` if the user passed it, as `config.explicit_options` records. One that
    was restored from an earlier session or a saved analysis is dropped.
    """
    portfolio_config = config.portfolio
    unused_reasons: dict[str, str] = {**find_unused_options(config)}
    if holdings and holdings.value:
        unused_reasons["capital"] = (
            f"is for holdings given as weights, and {portfolio_config.accounts.holdings} gives their value"
        )
    elif holdings and not portfolio_config.orders.capital:
        unused_reasons["deposit"] = unused_reasons["max-gains"] = Message(
            "needs the portfolio's value: give --capital"
        )
    if holdings and _lacks_cost_basis(holdings, portfolio_config):
        unused_reasons["max-gains"] = f"needs a cost basis, and {portfolio_config.accounts.holdings} has none"
    for name, reason in unused_reasons.items():
        value = OPTIONS[name].get_value(config)
        if name in config.explicit_options and value is not False and value not in (None, ()):
            raise TrendtuiError(Message("{option} {reason}.", option=Message("--" + name), reason=reason))
    portfolio_config = reset_options(config, unused_reasons).portfolio

    deposit_account = portfolio_config.orders.deposit_account
    if holdings and deposit_account and deposit_account not in holdings.accounts:  # under --by-account
        portfolio_config = portfolio_config.replace_options(deposit=None, deposit_account=None)
    match_tickers = partial(_match_tickers, config, dataset, holdings, source_name=dataset.name)
    holding_tickers = [*holdings.weights, *holdings.unmatched, *holdings.unsized] if holdings else []
    all_tickers = [*dataset.items, *holding_tickers]
    if portfolio_config.accounts.by_account or portfolio_config.accounts.account:
        # --keep may name a holding of another account.
        keep = match_tickers("keep", portfolio_config.constraints.keep, all_tickers)
    else:
        keep = match_tickers(
            "keep",
            portfolio_config.constraints.keep,
            holding_tickers,
            source_name=str(portfolio_config.accounts.holdings),
        )
    only = _read_allowlist_file(config, dataset) or match_tickers(
        "only", portfolio_config.constraints.only, dataset.items
    )
    if portfolio_config.constraints.only and not only:  # dropping the option would allow every stock
        raise TrendtuiError(
            Message(
                "--only names no file, and no series of {name}: {tickers}.",
                name=dataset.name,
                tickers=format_truncated_list(portfolio_config.constraints.only),
            )
        )
    benchmark = match_tickers(
        "benchmark",
        [portfolio_config.objective.benchmark] if portfolio_config.objective.benchmark else [],
        dataset.items,
    )
    never = match_tickers("never", portfolio_config.constraints.never, all_tickers)
    return portfolio_config.replace_options(
        keep=tuple(keep.values()),
        # A holding of unknown size is never bought, because it may already exceed its cap.
        never=(*never.values(), *(holdings.unsized if holdings else ())),
        only=tuple(only.values()),
        benchmark=next(iter(benchmark.values()), None),
    )


def resolve_manual_orders(
    config: AnalysisConfig, dataset: Dataset, scope: AccountScope
) -> tuple[ManualOrder, ...]:
    """Return the entries of --sell and --buy, matched to the accounts of `scope` and to the items of `dataset`."""
    items, orders = set(dataset.items), []
    sides: tuple[Literal["sell", "buy"], ...] = ("sell", "buy")
    for side in sides:
        for name, size in getattr(config.portfolio.orders, side):
            account, ticker = split_order_name("--" + side, name, scope, items)
            if matches := _match_tickers(
                config, dataset, None, side, [ticker], dataset.items, source_name=dataset.name
            ):
                orders.append(ManualOrder(side, account, matches[ticker], size))
    return tuple(orders)


def _lacks_cost_basis(holdings: Holdings, config: PortfolioConfig) -> bool:
    """Return whether there are no gains to cap, because no account is tax-exempt and no lot has a cost."""
    return not set(holdings.accounts) & set(config.accounts.tax_exempt) and not any(
        lot.cost is not None for position in holdings.positions if position.item for lot in position.lots
    )


def _match_tickers(
    config: AnalysisConfig,
    dataset: Dataset,
    holdings: Holdings | None,
    option_name: str,
    tickers: Sequence[str],
    candidates: Sequence[str],
    *,
    source_name: str,
) -> dict[str, str]:
    """Map `tickers` to `candidates`. An unmatched one raises `TrendtuiError` if the option is explicit."""
    instruments = get_instruments(dataset) | (holdings.instruments if holdings else {})
    matches = match_listings(tickers, candidates, instruments)
    unmatched = [ticker for ticker in tickers if ticker not in matches]
    if unmatched and option_name in config.explicit_options:
        raise TrendtuiError(
            Message(
                "{option} names {unmatched}, not found in {source_name}, which has {candidates}.",
                option=Message("--" + option_name),
                unmatched=format_truncated_list(unmatched),
                source_name=source_name,
                candidates=format_truncated_list(candidates, 6),
            )
        )
    return matches


def _read_allowlist_file(config: AnalysisConfig, dataset: Dataset) -> dict[str, str]:
    """Map the tickers in the file that --only names to items of `dataset`. Return {} if it names no file.

    Unmatched tickers are ignored, because they cannot be bought.
    """
    only = config.portfolio.constraints.only
    if len(only) != 1 or only[0] in dataset.items or not expand_path(only[0]).is_file():
        return {}
    records = read_records(
        read_auxiliary_table(only[0], dataset.items, config.source.read_options, NULL_MONITOR)
    )
    tickers = find_matching_column(records, dataset.items)[1]
    if not (matches := match_listings(tickers, dataset.items, get_instruments(dataset))):
        raise TrendtuiError(
            Message("--only {path} lists none of the series of {name}.", path=only[0], name=dataset.name)
        )
    return matches
