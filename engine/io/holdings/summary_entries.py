"""Finds the amounts that a statement lists outside its positions: the cash balances and totals of its summaries."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from .. import vendors
from ..dates import is_date
from ..formats.grid import Grid
from ..layout.table_structure import TableLayout
from ..numbers import CURRENCY_CODES, infer_decimal_style, parse_number
from .currency_labels import parse_cell_currency, parse_header_currency

MAX_SUMMARY_ROWS = 5000  # allows for a row per account; a longer table lists transactions or prices
MAX_SUMMARY_COLUMNS = 30


@dataclass(frozen=True)
class SummaryEntry:
    """One cash balance, total or subtotal in a summary of a statement."""

    label: str  # the row label or column header that identifies it, such as "Total cash"
    name: str  # `label` with its table and column, which is the same in the next export of this layout
    amount: float  # in the unit of `currency_label`; a fraction if `is_percentage`
    currency_label: str  # as written, or "" if the file states none
    is_cash: bool
    is_percentage: bool
    is_dated: bool  # its row has a date, so it may be a transaction
    account: str | None  # named by its row, titles or sheet; None if it is of the file as a whole


def find_summary_entries(
    layouts: Sequence[TableLayout], position_layouts: Sequence[TableLayout], accounts: Sequence[str]
) -> list[SummaryEntry]:
    """Return the entries above any table's header, and in the tables without positions or transactions."""
    summary_rows: list[tuple[TableLayout, int, list[str]]] = []
    previous_end: dict[Grid, int] = {}
    for layout in layouts:
        grid = layout.grid
        rows = grid.non_empty_rows
        rows = rows[(rows >= previous_end.get(grid, 0)) & (rows < layout.body_rows[0])]
        previous_end[grid] = int(layout.body_rows[-1]) + 1
        if _is_summary_table(layout, position_layouts):
            rows = np.concatenate([rows, layout.body_rows])
        if len(rows):
            columns = np.arange(min(grid.row_lengths[rows].max(), MAX_SUMMARY_COLUMNS))
            summary_rows.extend(
                (layout, row, cells)
                for row, cells in zip(rows.tolist(), grid.get_text(rows, columns).tolist(), strict=True)
            )
    all_cells = [cell for *_, cells in summary_rows for cell in cells]
    decimal = infer_decimal_style(all_cells) or position_layouts[0].decimal
    base_currency = _find_base_currency(all_cells)
    account_names, entries = set(accounts) if len(accounts) > 1 else set(), []
    for layout, row, cells in summary_rows:
        texts = (*cells, *layout.preamble_lines, layout.grid.sheet)
        account = next((text for text in texts if text in account_names), None)
        row_entries = _read_row_entries(layout, cells, row >= layout.body_rows[0], decimal, base_currency)
        entries += [replace(entry, account=account) for entry in row_entries]
    return entries


def _is_summary_table(layout: TableLayout, position_layouts: Sequence[TableLayout]) -> bool:
    return not (
        layout in position_layouts
        or not all(map(_is_summary_word, layout.matched_items))
        or len(layout.body_rows) > MAX_SUMMARY_ROWS
        or vendors.NON_SUMMARY_TITLE_PATTERN.search(layout.title)
    )


def _is_summary_word(ticker: str) -> bool:
    """Return whether `ticker`, such as CASH or USD, is also a usual cell of a summary."""
    return _is_balance_label(ticker) or re.fullmatch(CURRENCY_CODES, ticker) is not None


def _find_base_currency(cells: list[str]) -> str:
    """Return the currency code that follows a cell such as "Base Currency", or "" if there is none."""
    return next(
        (
            code
            for label, code in pairwise(cells)
            if re.fullmatch(CURRENCY_CODES, code) and label in vendors.BASE_CURRENCY_LABEL
        ),
        "",
    )


def _read_row_entries(
    layout: TableLayout, cells: list[str], is_body_row: bool, decimal: str, base_currency: str
) -> Iterator[SummaryEntry]:
    """Yield the entries of one row, which are labeled by a cell to their left or else by their column headers."""
    headers = (layout.column_names if is_body_row else []) + [""] * len(cells)
    amounts = {
        column: amount
        for column, cell in enumerate(cells)
        if (amount := parse_number(cell, decimal)) is not None and not math.isnan(amount)
        if not (is_date(cell) or headers[column] in vendors.ACCOUNT)
        if not vendors.NON_BALANCE_PATTERN.search(headers[column])
    }
    if not amounts:
        return
    # Interactive Brokers starts each row with the name of its section, and a marker.
    first_column = 2 if headers[1] == vendors.SECTION_MARKER else 0
    texts = [cell for cell in cells[first_column : max(amounts)] if parse_number(cell) is None]
    row_label = next(filter(_is_balance_label, texts), "")
    label_by_column = {column: headers[column] for column in amounts if _is_balance_label(headers[column])}
    has_cash_column = any(label in vendors.SUMMARY_CASH for label in label_by_column.values())
    if row_label and (row_label in vendors.SUMMARY_CASH or not has_cash_column):
        label_by_column = dict.fromkeys(_select_amount_columns(list(amounts), cells, headers), row_label)
    elif not has_cash_column:
        return
    row_currency = next((cell for cell in cells if re.fullmatch(CURRENCY_CODES, cell)), "")
    for column, label in label_by_column.items():
        name_parts = [layout.title if is_body_row and layout.headers else "", label.rstrip(":")]
        if label != headers[column] and len(label_by_column) > 1:
            name_parts.append(headers[column] or f"column {column + 1}")
        name_parts += [cell for cell in texts if cell in vendors.BASE_CURRENCY_LABEL]
        currency_labels = (parse_cell_currency(cells[column]), parse_header_currency(headers[column]))
        yield SummaryEntry(
            label,
            " / ".join(filter(None, name_parts)),
            amounts[column],
            next(filter(None, (*currency_labels, row_currency, parse_header_currency(label))), base_currency),
            is_cash=label in vendors.SUMMARY_CASH,
            is_percentage=_is_percentage(cells[column], headers[column]),
            is_dated=any(map(is_date, cells)),
            account=None,
        )


def _is_balance_label(text: str) -> bool:
    return text in vendors.SUMMARY_CASH or text in vendors.SUMMARY_TOTAL


def _is_percentage(cell: str, header: str) -> bool:
    return "%" in cell or (bool(header) and header in vendors.WEIGHT)


def _select_amount_columns(columns: list[int], cells: list[str], headers: list[str]) -> list[int]:
    """Return those `columns` that may hold a row's whole balance: amounts before percentages, totals before parts."""
    columns = [column for column in columns if not _is_percentage(cells[column], headers[column])] or columns
    return [column for column in columns if headers[column] in vendors.BALANCE] or columns
