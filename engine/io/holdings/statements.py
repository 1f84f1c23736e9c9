"""Reads the position tables of a file into one statement, with the account and stated currencies of each row."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import chain

import numpy as np
import pandas as pd

from ...cache import cached_property
from ...config import DataInput, ReadOptions
from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics, format_truncated_list
from ...errors import TrendtuiError
from ...messages import Message
from ...progress import ProgressMonitor
from .. import vendors
from ..cross_section.item_index import find_matching_column, rank_id_columns
from ..cross_section.records import Records, read_records
from ..dates import parse_dates
from ..formats.files import list_source_paths
from ..instruments import parse_currency
from ..name_matching import match_names
from ..table_selection import read_all_tables
from .accounts import NO_ACCOUNT, list_section_accounts, resolve_account_column
from .currency_labels import read_currency_labels
from .directions import NO_DIRECTIONS, RowDirections
from .lots import expand_lot_rows
from .position_tables import ALL_TABLES, select_position_tables
from .summary_entries import SummaryEntry, find_summary_entries

SECTION_COLUMN = "Account name"  # added for the accounts that titles name


@dataclass(frozen=True, eq=False)
class Statement:
    """A table of positions or trades. `key_column` is the ticker column of `records.text`."""

    name: str
    records: Records
    key_column: str
    item_by_ticker: dict[str, str]  # only the tickers that match an item of the dataset
    account_column: str | None  # a column of `records.text`
    headers: list[str]  # includes the empty columns that `records` omits
    currency_labels: dict[str, dict[int, str]]  # column → line → the currency stated for that cell: $ for $5
    currency_column: str | None  # a column of `records.text` with the currency of each row as a whole
    date_order: str | None  # as requested, or as the dates of the entire file show
    summary_entries: list[SummaryEntry]  # the balances and totals outside the position tables
    file_accounts: list[str]  # every account of the file, whichever rows are selected
    directions: RowDirections = NO_DIRECTIONS
    as_of: date | None = None  # the date of the positions, if a column states it

    @property
    def tickers(self) -> pd.Series:
        return self.records.text[self.key_column]

    @cached_property
    def lines(self) -> list[int]:
        """The 1-based line number of each row, which is the index of `records`."""
        return self.records.text.index.tolist()

    @cached_property
    def accounts(self) -> list[str]:
        """The account of each row, or "" if the file names none."""
        return (
            self.records.text[self.account_column].tolist() if self.account_column else [""] * len(self.lines)
        )

    @cached_property
    def row_currency_labels(self) -> list[str]:
        return (
            self.records.text[self.currency_column].tolist()
            if self.currency_column
            else [""] * len(self.lines)
        )

    def get_currency_labels(self, column: str) -> list[str]:
        """Return the currency that is stated for each cell of `column`, as written, or "" if there is none."""
        labels = self.currency_labels.get(column, {})
        return [labels.get(line, "") for line in self.lines]

    def get_currency_units(self, column: str, default: float | np.ndarray = 1.0) -> np.ndarray:
        """Return each cell's multiplier to major units (0.01 for pence), or `default` if it has no stated currency."""
        labels = self.get_currency_labels(column)
        return np.where(
            [bool(label) for label in labels], [parse_currency(label)[1] for label in labels], default
        )

    def filter_rows(self, mask: pd.Series | np.ndarray, *diagnostics: Diagnostic) -> "Statement":
        return replace(self, records=self.records.filter_rows(mask, *diagnostics))


def read_statement(
    source: DataInput,
    items: Sequence[str],
    options: ReadOptions,
    monitor: ProgressMonitor,
    by_account: bool = False,
) -> Statement:
    """Read the positions of `source`, whose tickers resemble `items`, with a row for each lot.

    If `by_account` is true and no column names accounts, each table of positions is one.
    """
    if isinstance(source, str) and len(list_source_paths(source)) > 1:
        raise TrendtuiError(
            Message(
                "{source} is a directory. Name one file, or pass --by-account to read each file as an account.",
                source=source,
            )
        )
    layouts = read_all_tables(source, items, options, monitor)
    column_names = {
        name for layout in layouts if layout.matched_items for name in layout.column_names if name
    }
    has_account_column = any(
        name in vendors.ACCOUNT or name in vendors.ACCOUNT_SYNONYM for name in column_names
    )
    if by_account and not (options.holdings_sheet or has_account_column):
        options = replace(options, holdings_sheet=ALL_TABLES)
    selected_layouts = select_position_tables(layouts, options)
    name = selected_layouts[0].name
    parts = [read_records(layout) for layout in selected_layouts]
    records = _concatenate_records(parts)
    key_column, item_by_ticker = find_matching_column(records, items)
    if key_column is None:  # the row's exchange or type may still identify an item
        key_column = vendors.TICKER.find_best_match(records.text)
    if key_column is None:
        columns = [*rank_id_columns(records), *records.text]
        tickers = records.text[columns[0]].tolist() if columns else []
        raise build_no_match_error(name, tickers, items)
    if len(layouts) > 1:
        titles = [layout.title for layout in selected_layouts]
        heading = Message(
            "Of the {table_count} tables in {name} (--holdings-sheet), the positions come from",
            table_count=len(layouts),
            name=name,
        )
        diagnostics = build_list_diagnostics("read", heading, titles)
        records = replace(records, diagnostics=(*diagnostics, *records.diagnostics))
    records = replace(
        records, text=records.text.assign(**{key_column: _clean_tickers(records.text[key_column])})
    )
    if not records.text[key_column].isin(item_by_ticker).all():
        item_by_ticker = match_names(records.text[key_column], items)
    headers = selected_layouts[0].build_column_labels()
    currency_labels, currency_column = read_currency_labels(selected_layouts, parts, records, key_column)
    records, account_column = resolve_account_column(records, key_column)
    if account_column is None:
        # Sections that each have their own cash are accounts, whatever their titles.
        cash_section_count = sum(
            any(cell in vendors.CASH for cell in part.text.get(key_column, ())) for part in parts
        )
        titles = list_section_accounts(
            selected_layouts, parts, options.holdings_sheet == ALL_TABLES or cash_section_count > 1
        )
        if len(set(titles)) > 1:
            account_column = SECTION_COLUMN
            records = replace(records, text=records.text.assign(**{SECTION_COLUMN: titles}))
            records = records.filter_rows(records.text[key_column] != records.text[SECTION_COLUMN])
    if account_column:  # some exports name an account only in its first row
        cells = records.text[account_column]
        accounts = cells.mask(cells == "").ffill().fillna(NO_ACCOUNT)
        records = replace(records, text=records.text.assign(**{account_column: accounts}))
    records = expand_lot_rows(records, key_column, account_column)
    date_order = options.date_order or _infer_date_order(name, records)
    file_accounts = (
        records.text[account_column][records.text[key_column] != ""].unique().tolist()
        if account_column
        else []
    )
    return Statement(
        name,
        records,
        key_column,
        item_by_ticker,
        account_column,
        headers,
        currency_labels,
        currency_column,
        date_order,
        find_summary_entries(layouts, selected_layouts, file_accounts),
        file_accounts,
    )


def build_no_match_error(name: str, tickers: Sequence[str], items: Sequence[str]) -> TrendtuiError:
    return TrendtuiError(
        f"No holding in {name} is in the data. It lists {format_truncated_list(tickers, 4) or 'no tickers'}; "
        f"the data has {format_truncated_list(list(items), 4)}. Use the same tickers in both."
    )


def _clean_tickers(tickers: pd.Series) -> pd.Series:
    """Blank the dashes that stand for a missing ticker, and strip periods that are only punctuation.

    London pads only symbols of two letters with a period, so one after a longer symbol shows that the file punctuates.
    """
    tickers = tickers.mask(tickers.str.fullmatch(r"[-–—]+"), "")
    if not tickers.str.fullmatch(r"[A-Z]{3,5}\.").any():
        return tickers
    return tickers.str.replace(r"^([A-Z]{2})\.$", r"\1", regex=True)


def _infer_date_order(name: str, records: Records) -> str | None:
    for column in records.date_columns:
        with suppress(TrendtuiError):  # it is raised again if the column is needed
            if order := parse_dates(name, [cell for cell in records.text[column].unique() if cell], None)[1]:
                return order
    return None


def _concatenate_records(parts: list[Records]) -> Records:
    if len(parts) == 1:
        return parts[0]
    numbers = pd.concat([part.numbers for part in parts], ignore_index=True)
    text = pd.concat([part.text for part in parts], ignore_index=True).fillna("")
    text = text.drop(columns=numbers.columns, errors="ignore")
    if (lines := pd.Index(chain(*(part.text.index for part in parts)))).is_unique:
        numbers.index = text.index = lines
    date_columns = tuple(column for column in text if any(column in part.date_columns for part in parts))
    return replace(
        parts[0],
        numbers=numbers,
        text=text,
        date_columns=date_columns,
        diagnostics=sum((part.diagnostics for part in parts), ()),
    )
