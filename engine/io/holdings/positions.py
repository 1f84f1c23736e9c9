"""Groups the rows of a statement into positions, for one household or for each of its accounts."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from ...config import DataInput, ReadOptions, expand_path
from ...diagnostics import build_list_diagnostics, format_truncated_list
from ...errors import TrendtuiError
from ...progress import NULL_MONITOR, ProgressMonitor
from ..formats.files import EXTENSION_PATTERN, list_source_paths
from ..instruments import find_dominant_currency
from .costs import compute_cost_ratios
from .currencies import assign_row_currencies, convert_to_common_currency, reconcile_values
from .directions import TransactionHistoryError
from .lot_dates import infer_split_ratios, read_acquisition_dates
from .lots import NETTING_TOLERANCE, match_sales
from .numeric_columns import NumericColumns
from .position_rows import select_position_rows
from .pricing_context import PricingContext
from .records import Holdings, Lot, Position
from .securities import Security, identify_securities
from .sizes import determine_sizes
from .statement_diagnostics import report_matches, report_stale_statement, summarize_statement
from .statements import Statement, build_no_match_error, read_statement
from .summary_cash import SummaryCashReader

DEFAULT_READ_OPTIONS, EMPTY_PRICING = ReadOptions(), PricingContext()


def read_holdings(
    source: DataInput,
    items: Sequence[str],
    pricing: PricingContext = EMPTY_PRICING,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    monitor: ProgressMonitor = NULL_MONITOR,
    lot_method: str = "fifo",
) -> Holdings:
    """Read weights, values or quantities. If the file has no prices, `pricing` values the quantities.

    In a list of trades, `lot_method` ("fifo", "highest-cost" or "average") selects the lots that past sales took.
    """
    statement = read_statement(source, items, options, monitor)
    return _build_holdings(statement, _identify_rows(statement, items, pricing), pricing, options, lot_method)


def read_accounts(
    source: DataInput,
    items: Sequence[str],
    pricing: PricingContext = EMPTY_PRICING,
    options: ReadOptions = DEFAULT_READ_OPTIONS,
    monitor: ProgressMonitor = NULL_MONITOR,
    lot_method: str = "fifo",
) -> dict[str, Holdings | TrendtuiError]:
    """Return the holdings, or the read error, of each account.

    `source` is a directory with one file per account, or a file with a column, section or sheet for accounts.
    """
    if isinstance(source, str) and expand_path(source).is_dir():
        source_by_account: Mapping[str, str | Statement] = _list_account_files(source)
    else:
        statement = read_statement(source, items, options, monitor, by_account=True)
        source_by_account, securities = (
            _split_by_account(statement),
            _identify_rows(statement, items, pricing),
        )
    accounts: dict[str, Holdings | TrendtuiError] = {}
    for index, (account, account_source) in enumerate(source_by_account.items()):
        monitor.report_progress("Reading the accounts", index, len(source_by_account))
        try:
            if isinstance(account_source, str):
                account_source = read_statement(
                    account_source, items, options, monitor.create_silent_monitor()
                )
                securities = _identify_rows(account_source, items, pricing)
            accounts[account] = _build_holdings(
                account_source, securities, pricing, options, lot_method, account
            )
        except TrendtuiError as error:
            accounts[account] = copy(error)  # without the traceback, which would keep the data in memory
    return accounts


def _list_account_files(directory: str) -> dict[str, str]:
    """Return the file path by account name, which omits the extension unless two files differ only in that."""
    paths = [path.relative_to(expand_path(directory)).as_posix() for path in list_source_paths(directory)]
    if not paths:
        raise TrendtuiError(
            f"The directory {directory} contains no holdings files. Add one file per account."
        )
    stems = [EXTENSION_PATTERN.sub("", path) for path in paths]
    names = [stem if stems.count(stem) == 1 else path for path, stem in zip(paths, stems, strict=True)]
    return {name: str(PurePath(directory, path)) for name, path in zip(names, paths, strict=True)}


def _split_by_account(statement: Statement) -> dict[str, Statement]:
    if statement.account_column is None:
        column_names = [*statement.records.text, *statement.records.numbers]
        raise TrendtuiError(
            f"{statement.name} has no column of accounts, only {format_truncated_list(column_names)}. "
            "Add a column called Account, or pass a directory with one file per account."
        )
    accounts = np.array(statement.accounts)
    return {
        name: statement.filter_rows(accounts == name)
        for name in dict.fromkeys(accounts[statement.tickers != ""].tolist())
    }


def _identify_rows(
    statement: Statement, items: Sequence[str], pricing: PricingContext
) -> dict[int, Security]:
    """Return the security on each line. Raise `TrendtuiError` if no row has the symbol of an item."""
    securities = identify_securities(statement, items, pricing)
    if not statement.item_by_ticker and not any(row.item or row.conflict for row in securities.values()):
        raise build_no_match_error(statement.name, statement.tickers.tolist(), items)
    return securities


def _build_holdings(
    statement: Statement,
    security_by_line: Mapping[int, Security],
    pricing: PricingContext,
    options: ReadOptions,
    lot_method: str,
    default_account: str = "",
) -> Holdings:
    """Run the stages listed in the package docstring. `default_account` is used if the statement names none."""
    statement = select_position_rows(statement, options)
    securities = [security_by_line[line] for line in statement.lines]
    if not any(security.item for security in securities):
        names = format_truncated_list([security.conflict or security.name for security in securities], 4)
        raise TrendtuiError(f"None of its holdings is in the data: {names}.")
    columns = NumericColumns(statement, securities, pricing)
    local_sizes = assign_row_currencies(columns, determine_sizes(columns, options.size_column))
    if not options.size_column:
        reconcile_values(columns, local_sizes)
    sizes = convert_to_common_currency(columns, local_sizes, is_user_selected=bool(options.size_column))
    cost_ratios, cost_diagnostics = compute_cost_ratios(
        columns, local_sizes, options.cost_column, sizes.currency
    )
    dates, date_diagnostics = read_acquisition_dates(statement, options)
    split_ratios, split_diagnostics = infer_split_ratios(columns, local_sizes, cost_ratios, dates)

    values = columns.apply_signs(
        (sizes.amounts if sizes.market_values is None else sizes.market_values).to_numpy()
    )
    costs = np.abs(values) * cost_ratios if sizes.market_values is not None else values * np.nan
    quantities = columns.apply_signs(columns.quantities) * split_ratios
    lots = [
        Lot(acquired, None if math.isnan(quantity) else quantity, value, None if math.isnan(cost) else cost)
        for acquired, quantity, value, cost in zip(
            dates, quantities.tolist(), (values * split_ratios).tolist(), costs.tolist(), strict=True
        )
    ]
    positions, cash_by_account = _group_rows(statement, securities, lots, lot_method, default_account)
    holdings = Holdings(positions, cash_by_account, sizes.currency, sizes.market_values is not None)
    _reject_oversold_items(
        statement, [position.item or position.ticker for position in positions if position.value < 0]
    )
    if not 0 < holdings.gross_amount < np.inf or not holdings.weights:
        raise TrendtuiError(
            f"The holdings in {statement.name} that are in the data have no positive, finite total. "
            "Provide weights or values."
        )
    row_currencies = [] if local_sizes.row_currencies is None else local_sizes.row_currencies.tolist()
    holdings, cash_diagnostics = SummaryCashReader(
        statement, holdings, find_dominant_currency(row_currencies), pricing, options.summary_cash or ""
    ).add_cash()
    is_product = len(local_sizes.source_columns) > 1
    bond_names = [
        security.name for security in securities if is_product and security.file_instrument.kind == "bond"
    ]
    diagnostics = (
        *build_list_diagnostics(
            "unmatched",
            f"{sum(map(abs, holdings.unmatched.values())):.1%} of the portfolio is not in the data",
            [f"{name} ({weight:.1%})" for name, weight in holdings.unmatched.items()],
        ),
        summarize_statement(statement, sizes, holdings),
        *report_matches(securities),
        *build_list_diagnostics(
            "skipped", "Holdings of unknown size, which the weights leave out", list(holdings.unsized)
        ),
        *sizes.diagnostics,
        *cash_diagnostics,
        *cost_diagnostics,
        *date_diagnostics,
        *split_diagnostics,
        *build_list_diagnostics("read", "Bonds, priced in percent of their nominal value", bond_names),
        *report_stale_statement(columns, local_sizes, pricing),
        *statement.records.diagnostics,
    )
    return replace(holdings, diagnostics=diagnostics)


def _group_rows(
    statement: Statement, securities: list[Security], lots: list[Lot], lot_method: str, default_account: str
) -> tuple[tuple[Position, ...], dict[str, float]]:
    """Return the open positions, and the cash of each account. `securities` and `lots` have an entry per row."""
    cash_by_account: dict[str, float] = {}
    indices_by_key: dict[tuple[str, str], list[int]] = defaultdict(list)
    has_numbers = np.isfinite(statement.records.numbers.to_numpy()).any(axis=1)
    for index, (account, security, lot) in enumerate(zip(statement.accounts, securities, lots, strict=True)):
        account, is_sized = account or default_account, not math.isnan(lot.value)
        if not (is_sized or security.item or has_numbers[index]):  # a remark
            continue
        if security.item and not is_sized and statement.directions.is_trade_list:
            raise TrendtuiError(
                f"The trade of {security.item} on line {statement.lines[index]} of {statement.name} has no size, "
                "so the position is unknown. Use an export of current positions instead."
            )
        cash_by_account.setdefault(account, 0.0)
        if not security.is_cash:
            indices_by_key[account, security.item or security.name].append(index)
        elif is_sized:
            cash_by_account[account] += lot.value
    positions = [
        position
        for (account, _), indices in indices_by_key.items()
        for position in _build_positions(
            account, securities[indices[0]], [lots[index] for index in indices], lot_method
        )
    ]
    return tuple(positions), cash_by_account


def _build_positions(
    account: str, security: Security, lots: list[Lot], lot_method: str
) -> Iterator[Position]:
    """Yield the position that the sized `lots` leave open, if any, and one of unknown size for the other lots."""

    def build_position(rows: list[Lot], open_lots: Sequence[Lot]) -> Position:
        quantities = [row.quantity for row in rows if row.quantity is not None]
        quantity = round(sum(quantities), 10) if len(quantities) == len(rows) else None
        value = sum(row.value for row in rows)
        instrument = security.dataset_instrument
        return Position(account, security.name, security.item, instrument, quantity, value, tuple(open_lots))

    sized_lots = [lot for lot in lots if lot.value and not math.isnan(lot.value)]
    values = [lot.value for lot in sized_lots]
    if abs(sum(values)) > NETTING_TOLERANCE * max(map(abs, values), default=0):
        yield build_position(
            sized_lots, sized_lots if min(values) > 0 else match_sales(sized_lots, lot_method)
        )
    if unsized_lots := [lot for lot in lots if math.isnan(lot.value)]:
        position = build_position(unsized_lots, ())
        if position.quantity != 0:
            yield position


def _reject_oversold_items(statement: Statement, oversold_items: list[str]) -> None:
    """Raise `TransactionHistoryError` if dated trades sell more than they buy, which implies omitted earlier trades."""
    directions = statement.directions
    has_explicit_shorts = (
        directions.column and statement.records.text[directions.column].str.contains("(?i)short").any()
    )
    if (
        oversold_items
        and directions.is_trade_list
        and statement.records.date_columns
        and not has_explicit_shorts
    ):
        raise TransactionHistoryError(
            statement.name, f"it sells more of {format_truncated_list(oversold_items, 4)} than it buys"
        )
