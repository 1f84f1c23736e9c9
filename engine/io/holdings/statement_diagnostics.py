"""Reports how a statement was read: its size columns, inexact ticker matches, and stale dates or prices."""

from collections.abc import Iterator

import numpy as np

from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics, format_count, format_truncated_list
from .. import vendors
from .numeric_columns import NumericColumns
from .pricing_context import MAX_PRICE_DEVIATION, UNIT_FACTORS, PricingContext
from .records import Holdings
from .securities import Security
from .sizes import EQUAL_WEIGHTS, PositionSizes
from .statements import Statement

MAX_STATEMENT_AGE_DAYS = 31  # a monthly statement is at most this old


def summarize_statement(statement: Statement, sizes: PositionSizes, holdings: Holdings) -> Diagnostic:
    """Return the counts of holdings and accounts, and the columns that gave their sizes and signs."""
    holding_count = len({position.item or position.ticker for position in holdings.positions})
    parts = [f"Read {format_count(holding_count, 'holding')} from {statement.name}"]
    if len(holdings.accounts) > 1:
        parts.append(
            f"in {len(holdings.accounts):,} accounts ({format_truncated_list(holdings.accounts, 4)})"
        )
    parts.append("equally weighted" if sizes.source == EQUAL_WEIGHTS else f"sized by {sizes.source}")
    if statement.directions.column:
        parts.append(f"signed by {statement.directions.column}")
    message = ", ".join(parts) + "."
    if statement.directions.is_trade_list and statement.records.date_columns:
        return Diagnostic(
            "suspicious", f"{message} Its trades are netted, which misses any transfer, and may miss a split."
        )
    return Diagnostic("read", message)


def report_matches(securities: list[Security]) -> Iterator[Diagnostic]:
    """Yield the matches under another spelling or company name, and the symbols that were refused a match."""
    item_by_name = {security.name: security.item for security in securities if security.item}
    aliases = [f"{name} as {item}" for name, item in item_by_name.items() if name.upper() != item.upper()]
    yield from build_list_diagnostics("read", "Matched under another spelling", aliases)
    conflicts = list(dict.fromkeys(security.conflict for security in securities if security.conflict))
    yield from build_list_diagnostics("unmatched", "Not matched, although the data has the symbol", conflicts)
    name_mismatches = list(
        dict.fromkeys(security.name_mismatch for security in securities if security.name_mismatch)
    )
    yield from build_list_diagnostics(
        "suspicious", "Matched by ticker, although the names differ", name_mismatches
    )
    for name in item_by_name:
        if name == "CASH" or vendors.CASH_SYMBOL_PATTERN.fullmatch(name):
            yield Diagnostic(
                "suspicious", f"{name} is read as the stock of that name. Money is spelled Cash."
            )


def report_stale_statement(
    columns: NumericColumns, local_sizes: PositionSizes, pricing: PricingContext
) -> Iterator[Diagnostic]:
    """Yield warnings if the statement's date or prices are far from the last ones in the dataset.

    `local_sizes` are the sizes before currency conversion.
    """
    statement, price_date = columns.statement, pricing.price_date
    if statement.as_of and price_date and (price_date - statement.as_of).days > MAX_STATEMENT_AGE_DAYS:
        message = f"{statement.name} is of {statement.as_of} and the prices run to {price_date}, so it may be stale."
        yield Diagnostic("suspicious", message)
    if columns.price_column and not statement.directions.is_trade_list:
        quotes = columns.numbers[columns.price_column]
    elif columns.quantity_column and local_sizes.market_values is not None:
        quotes = local_sizes.market_values / columns.numbers[columns.quantity_column]
    else:
        return
    row_items, last_prices = columns.items, columns.last_quotes
    ratios = (quotes / last_prices).to_numpy()
    is_deviant = np.isfinite(ratios) & (ratios > 0)
    for unit in UNIT_FACTORS:  # a difference between pence and pounds is not staleness
        is_deviant &= np.abs(ratios / unit - 1) > MAX_PRICE_DEVIATION
    if (
        is_deviant.any()
        and columns.last_prices is not None
        and local_sizes.market_values is not None
        and local_sizes.row_currencies is not None
    ):
        # Nor is a price in another currency stale, if the value agrees with the dataset after conversion.
        rates = [
            (
                currency != (target := security.dataset_instrument.currency)
                and pricing.exchange_rate(currency, target)
            )
            or np.nan
            for currency, security in zip(local_sizes.row_currencies, columns.securities, strict=True)
        ]
        value_ratios = local_sizes.market_values * rates / columns.quantities / columns.last_prices
        is_deviant &= ~(np.abs(value_ratios.to_numpy() - 1) <= MAX_PRICE_DEVIATION)
    comparison_by_item = {
        row_items[line]: f"{quotes[line]:,.2f} against {last_prices[line]:,.2f}"
        for line in row_items.index[is_deviant]
    }
    heading = (
        f"Prices in {statement.name} are far from the data's last, so its values or the data may be stale, "
        "or in another currency"
    )
    yield from build_list_diagnostics(
        "suspicious",
        heading,
        [f"{item} ({comparison})" for item, comparison in comparison_by_item.items()],
        4,
    )
