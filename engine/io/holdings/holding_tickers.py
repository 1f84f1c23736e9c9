"""Lists the tickers of a statement before there is a dataset to match them to, so that their prices can be fetched."""

import re

from ...config import ReadOptions
from ...progress import ProgressMonitor
from .. import vendors
from ..exchanges import EXCHANGE_BY_SUFFIX, US_EXCHANGE, split_ticker
from ..instruments import USD, parse_currency
from ..layout.table_structure import TableLayout
from ..table_selection import read_all_tables
from .position_rows import select_position_rows
from .position_tables import ALL_TABLES
from .row_descriptions import RowDescription, describe_rows
from .statements import read_statement

# The numbers and dates are not used, so fixed formats avoid an `AmbiguousInputError`. Every account is read.
_READ_OPTIONS = ReadOptions(decimal="point", date_order="dmy", dated_rows="add", holdings_sheet=ALL_TABLES)


def read_holding_tickers(source: str, monitor: ProgressMonitor) -> list[str]:
    """Return the securities of the statement `source` in Yahoo Finance notation, without cash, options or totals.

    Return an empty list if no table of `source` has both tickers and position sizes.
    """
    cells = [
        cell
        for layout in read_all_tables(source, (), _READ_OPTIONS, monitor)
        for cell in _list_ticker_cells(layout)
    ]
    if not cells:
        return []
    statement = select_position_rows(read_statement(source, cells, _READ_OPTIONS, monitor), _READ_OPTIONS)
    has_numbers = statement.records.numbers.notna().any(axis=1)
    rows = (
        row
        for row, is_sized in zip(describe_rows(statement), has_numbers, strict=True)
        if is_sized or row.ticker.isupper()
    )
    return list(dict.fromkeys(_format_yahoo_ticker(row) for row in rows if _is_quoted_security(row)))


def _list_ticker_cells(layout: TableLayout) -> list[str]:
    """Return the distinct tickers of `layout` if it has a column of position sizes, and else an empty list."""
    columns = range(len(layout.column_names))
    ticker_columns = layout.find_columns_by_name(vendors.HOLDING_TICKER, columns)
    if not ticker_columns or not any(name in vendors.SIZE for name in layout.column_names if name):
        return []
    cells = layout.grid.factorize_column(layout.body_rows, ticker_columns[0])[1]
    return [cell for cell in cells if cell and not (" " in cell and cell in vendors.TOTAL_ROW_LABEL)]


def _is_quoted_security(row: RowDescription) -> bool:
    if not row.ticker or row.derivative_type or vendors.OPTION_SYMBOL_PATTERN.fullmatch(row.ticker):
        return False
    if row.instrument.kind == "bond" or vendors.CASH_SYMBOL_PATTERN.fullmatch(row.ticker):
        return False
    if row.ticker in vendors.CASH:  # CASH is also a ticker, if the row names a company
        return row.ticker == "CASH" and bool(row.instrument.name) and not row.has_cash_type
    return row.ticker.isupper() or row.ticker not in vendors.TOTAL_ROW_LABEL


def _format_yahoo_ticker(row: RowDescription) -> str:
    """Return the symbol of `row` with its exchange's suffix, or for a coin with its quote currency."""
    symbol, exchange = split_ticker(row.ticker.rstrip("*"))[0], row.instrument.exchange
    if row.instrument.kind == "coin":
        return symbol if "-" in symbol else f"{symbol}-{USD}"
    if exchange is None and parse_currency(row.currency_label) == parse_currency("GBX"):
        exchange = EXCHANGE_BY_SUFFIX["L"]  # no other market quotes in pence
    if exchange is None or exchange == US_EXCHANGE:
        return symbol
    return f"{re.sub(r'[./ ]', '-', symbol.rstrip('.'))}.{exchange.suffix}"
