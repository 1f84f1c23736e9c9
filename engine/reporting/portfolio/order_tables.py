"""Builds the tables of orders, of the tax lots that they sell, and of each account's totals.

A household is several accounts that are reviewed as one portfolio.
"""

from collections.abc import Sequence
from dataclasses import replace

from ...analysis import Analysis
from ...decomposition import Decomposition
from ...portfolio import AccountCashFlow, HoldingRisk, LotSale, Trade
from ..blocks import Column, Span, TableBlock
from ..cluster_tables import build_cluster_column
from ..formatters import (
    MISSING_TEXT,
    build_item_columns,
    build_numeric_column,
    build_text_column,
    format_percent,
    format_two_decimals,
)
from .summary_text import format_money

UNDATED_TEXT = "undated"
MIN_ACCOUNT_WIDTH = 22  # names often differ only in their last digits, so other columns are dropped first


def build_orders_table(analysis: Analysis, fit: Decomposition, trades: Sequence[Trade]) -> TableBlock:
    """Return the orders as a page shows them, with the account first if the file names any."""
    has_accounts = any(trade.account for trade in trades)
    account_columns = [build_account_column(trades)] if has_accounts else []
    return TableBlock("trades", [*account_columns, *build_order_columns(analysis, fit, trades)])


def build_orders_export(analysis: Analysis, fit: Decomposition, trades: Sequence[Trade]) -> TableBlock:
    """Return the orders as they are exported. Programs read the columns by position, so optional ones are last."""
    account_columns = [build_account_column(trades)] if any(trade.account for trade in trades) else []
    return TableBlock(
        "trades", [*build_order_columns(analysis, fit, trades), *account_columns, *build_lots_columns(trades)]
    )


def build_account_column(trades: Sequence[Trade]) -> Column:
    return build_text_column("account", [trade.account for trade in trades], min_width=MIN_ACCOUNT_WIDTH)


def build_security_columns(analysis: Analysis, records: Sequence[Trade | HoldingRisk]) -> list[Column]:
    """Return the columns of tickers and names. "(fund)" is displayed after a fund's ticker, but is not exported."""
    item_column, *name_columns = build_item_columns(
        analysis.dataset, [record.item for record in records], drop_priority=4
    )
    if fund_items := {record.item for record in records if record.is_fund}:
        item_column = replace(
            item_column,
            formatter=lambda item: f"{item} (fund)" if item in fund_items else item,
            min_width=None,
        )
    return [item_column, *name_columns]


def build_order_columns(analysis: Analysis, fit: Decomposition, trades: Sequence[Trade]) -> list[Column]:
    gains = [trade.realized_gain for trade in trades]
    return [
        Column(
            "side",
            [trade.side for trade in trades],
            lambda side: Span(side, "good" if side == "buy" else "bad"),
        ),
        *build_security_columns(analysis, trades),
        build_cluster_column(analysis, fit, [trade.label for trade in trades], drop_priority=1),
        build_numeric_column("weight", [trade.weight for trade in trades], format_percent),
        build_numeric_column("shares", [trade.quantity for trade in trades], _format_share_count),
        build_numeric_column("price", [trade.price for trade in trades], format_two_decimals, 3),
        build_numeric_column("value", [trade.value for trade in trades], format_two_decimals),
        build_numeric_column("cost", [trade.cost for trade in trades], format_two_decimals, 2),
        *(
            [build_numeric_column("gain", gains, format_two_decimals)]
            if any(gain is not None for gain in gains)
            else []
        ),
    ]


def has_distinct_lots(trades: Sequence[Trade]) -> bool:
    """Return whether the lots add anything to the orders: a date, or a division of a sale."""
    return any(lot.acquired or len(trade.lots) > 1 for trade in trades for lot in trade.lots)


def build_lots_columns(trades: Sequence[Trade]) -> list[Column]:
    """Return a column that lists each sale's lots, such as "100 of 2015-03-16; 20 undated", or no column."""
    if not has_distinct_lots(trades):
        return []
    return [build_text_column("lots", ["; ".join(map(_describe_lot, trade.lots)) for trade in trades])]


def fit_orders_to_print(orders_table: TableBlock, trades: Sequence[Trade]) -> TableBlock:
    """Return `orders_table` with each sale's lots, so that an order fits on one printed line.

    A cell has room for one lot. The lot columns replace columns that are not needed to place an order.
    """
    columns = [
        replace(column, formatter=_abbreviate_account) if column.name == "account" else column
        for column in orders_table.drop_columns("lots").columns
    ]
    dropped_names: list[str] = []
    if has_distinct_lots(trades):
        cells = [_summarize_lots(trade) for trade in trades]
        columns.append(build_text_column("lot", [first for first, _ in cells]))
        dropped_names += ["group", "cost", "price"]
        if any(second for _, second in cells):
            columns.append(build_text_column("second lot", [second for _, second in cells]))
            dropped_names += ["name", "weight"]
    return replace(orders_table, columns=columns).drop_columns(*dropped_names)


def _abbreviate_account(name: str) -> str:
    """Truncate `name` in the middle, because it often ends with the account number."""
    half_width = MIN_ACCOUNT_WIDTH // 2
    return name if len(name) <= MIN_ACCOUNT_WIDTH else f"{name[: half_width - 1]}…{name[-half_width:]}"


def _summarize_lots(trade: Trade) -> tuple[str, str]:
    """Return the cells of the first and second lots of `trade`, or the lot count if it has more."""
    if len(trade.lots) > 2:
        return f"{len(trade.lots):,} lots: see full report", ""
    first, second, *_ = *map(_describe_lot, trade.lots), "", ""
    return first, second


def build_lots_table(trades: Sequence[Trade]) -> TableBlock:
    """Return one row for each lot that `trades` sell."""
    lot_trades = [trade for trade in trades for _ in trade.lots]
    lots = [lot for trade in trades for lot in trade.lots]
    columns = [
        *([build_account_column(lot_trades)] if any(trade.account for trade in trades) else []),
        build_text_column("item", [trade.item for trade in lot_trades]),
        Column(
            "acquired",
            [lot.acquired for lot in lots],
            lambda acquired: str(acquired or UNDATED_TEXT),
            exporter=lambda acquired: acquired and str(acquired),
        ),
        build_numeric_column("shares", [lot.quantity for lot in lots], _format_share_count),
        build_numeric_column("gain", [lot.realized_gain for lot in lots], format_two_decimals),
    ]
    return TableBlock("lots", columns)


def build_household_table(cash_flows: Sequence[AccountCashFlow]) -> TableBlock:
    """Return each account's totals, which show that it pays for its own purchases."""
    amount_columns = (
        ("value", [flow.value for flow in cash_flows], 3),
        ("cash", [flow.cash for flow in cash_flows], 4),
        ("deposit", [flow.deposit for flow in cash_flows], 1),
        ("sold", [flow.sales for flow in cash_flows], 0),
        ("bought", [flow.purchases for flow in cash_flows], 0),
        ("cost", [flow.cost for flow in cash_flows], 2),
        ("left over", [flow.remaining_cash for flow in cash_flows], 0),
        ("gains", [flow.realized_gains for flow in cash_flows], 0),
    )
    columns = [
        build_text_column("account", [flow.name for flow in cash_flows], min_width=MIN_ACCOUNT_WIDTH),
        build_text_column("tax", ["exempt" if flow.is_tax_exempt else "taxable" for flow in cash_flows]),
        *(
            build_numeric_column(name, amounts, format_money, priority)
            for name, amounts, priority in amount_columns
        ),
    ]
    return TableBlock("household", columns)


def _describe_lot(lot: LotSale) -> str:
    quantity_text = "a lot" if lot.quantity is None else f"{lot.quantity:.12g}"
    return f"{quantity_text} of {lot.acquired}" if lot.acquired else f"{quantity_text} {UNDATED_TEXT}"


def _format_share_count(shares: float | None) -> str:
    return MISSING_TEXT if shares is None else f"{shares:,.10g}"
