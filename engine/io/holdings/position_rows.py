"""Selects the rows of a statement that are current positions: no totals, headings or earlier snapshots."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from ...config import ReadOptions
from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics
from ...errors import AmbiguousInputError
from ...messages import Message
from .. import vendors
from ..cross_section.item_index import parse_date_column
from ..dates import NAT_TIMESTAMP, parse_timestamp_candidates
from .directions import detect_directions
from .statements import Statement

MIN_SNAPSHOT_OVERLAP = 0.5  # in snapshots, this fraction of the latest date's tickers also has earlier dates
TOTAL_TOLERANCE = 0.005  # the relative error allowed between a total and the sum of its rounded parts


def select_position_rows(statement: Statement, options: ReadOptions) -> Statement:
    """Return `statement` with its directions, and without totals, headings or earlier snapshots."""
    statement = _drop_heading_rows(_drop_total_rows(statement))
    statement = replace(
        statement, directions=detect_directions(statement.name, statement.records, statement.key_column)
    )
    return statement if statement.directions.is_trade_list else _select_latest_snapshot(statement, options)


def _drop_total_rows(statement: Statement) -> Statement:
    """Drop the total rows that resemble items because they have text, such as a currency, or follow lots."""
    numbers, text = statement.records.numbers, statement.records.text
    names = text[[column for column in text if column in vendors.ITEM_NAME]]
    is_total, section_start = np.zeros(len(text), dtype=bool), 0
    is_candidate = [
        not ticker or (ticker not in statement.item_by_ticker and ticker in vendors.TOTAL_ROW_LABEL)
        for ticker in statement.tickers.tolist()
    ]
    for index in np.flatnonzero(is_candidate).tolist():
        cells = [cell for cell in text.iloc[index].drop(statement.key_column) if cell]
        is_unnamed = not any(names.iloc[index]) and not any(cell in vendors.CASH for cell in cells)
        # A total sums either its section or all preceding rows.
        preceding_blocks = (numbers.iloc[section_start:index], numbers.iloc[:index][~is_total[:index]])
        is_sum = is_unnamed and any(
            len(rows) > 1 and _matches_total(rows, numbers.iloc[index]) for rows in preceding_blocks
        )
        # In the ticker column, the single word Total may be a company.
        ticker = statement.tickers.iloc[index]
        has_total_label = (
            (" " in ticker and vendors.is_summary_label(ticker))
            if ticker
            else any(cell in vendors.TOTAL_ROW_LABEL for cell in cells)
        )
        if is_sum or has_total_label:
            is_total[index], section_start = True, index + 1
    lines = [f"line {line}" for line in text.index[is_total]]
    return statement.filter_rows(
        ~is_total, *build_list_diagnostics("read", "Totals, which are no positions", lines)
    )


def _drop_heading_rows(statement: Statement) -> Statement:
    """Drop heading rows such as `Technology`, provided that each one is the sum of the tickers below it."""
    numbers, tickers = statement.records.numbers, statement.tickers
    is_cash = tickers.map(lambda ticker: ticker in vendors.CASH).to_numpy(dtype=bool)
    is_heading = (
        ~is_cash & ((tickers != tickers.str.upper()) & ~tickers.isin(statement.item_by_ticker)).to_numpy()
    )
    heading_indices = np.flatnonzero(is_heading).tolist()
    # A single candidate may be a fund that equals the rest by chance, unless it lacks a cell that all others have.
    has_missing_cells = (numbers[is_heading].isna().all() & numbers[~is_heading].notna().all()).any()
    if not heading_indices or (len(heading_indices) == 1 and not has_missing_cells):
        return statement
    for start, stop in pairwise([*heading_indices, len(tickers)]):
        if not _matches_total(
            numbers.iloc[start + 1 : stop][~is_cash[start + 1 : stop]], numbers.iloc[start]
        ):
            return statement
    diagnostics = build_list_diagnostics(
        "read", "Headings that total the rows under them", tickers[is_heading].tolist()
    )
    return statement.filter_rows(~is_heading, *diagnostics)


def _matches_total(parts: pd.DataFrame, total: pd.Series) -> bool:
    return bool((np.isclose(parts.sum(), total, rtol=TOTAL_TOLERANCE) & (total != 0)).any())


def _select_latest_snapshot(statement: Statement, options: ReadOptions) -> Statement:
    """Keep only the latest of several dated snapshots, and set `as_of`. Purchase and quote dates drop no rows."""
    name, records = statement.name, statement.records
    columns = [
        header
        for header in records.date_columns
        if header not in vendors.ACQUISITION_DATE and not vendors.LOT_DATE_PATTERN.search(header)
    ]
    for column in columns or (records.date_columns if options.dated_rows == "latest" else ()):
        date_texts = records.text[column].str.replace(r"[ T]\d\d?:\d\d.*", "", regex=True)  # strip the time
        is_dated = date_texts != ""
        if date_texts[is_dated].nunique() == 1:
            # The date is certain only if its day-first and month-first interpretations do not conflict.
            candidates = set(parse_timestamp_candidates(date_texts[is_dated].iloc[0])[:2]) - {NAT_TIMESTAMP}
            as_of = np.datetime64(candidates.pop(), "s").item().date() if len(candidates) == 1 else None
            return replace(statement, as_of=as_of)
        accounts = pd.Series(statement.accounts, date_texts.index)
        has_repeated_tickers = (
            date_texts[statement.tickers != ""].groupby([accounts, statement.tickers]).nunique().max() > 1
        )
        weight_sums = records.numbers[vendors.WEIGHT.find_matches(records.numbers)].groupby(date_texts).sum()
        are_snapshots = (
            is_full_allocation(weight_sums.to_numpy()).all(axis=0).any() or options.dated_rows == "latest"
        )
        if options.dated_rows == "add" or not (has_repeated_tickers or are_snapshots):
            continue
        dates = parse_date_column(name, date_texts, statement.date_order)
        is_earlier = dates < dates.groupby(accounts).transform("max")
        is_certain = are_snapshots or vendors.SNAPSHOT_DATE_PATTERN.search(column)
        overlap_fraction = statement.tickers[~is_earlier].isin(statement.tickers[is_earlier]).mean()
        if not is_certain and (overlap_fraction < MIN_SNAPSHOT_OVERLAP or dates.value_counts().min() == 1):
            question = f"{name} lists a ticker on several dates. Are they purchases or snapshots?"
            raise AmbiguousInputError(
                question, "dated_rows", [("latest", "use the last snapshot"), ("add", "add up the purchases")]
            )
        message = f"{name} has several dates: only the latest, {dates.max():%Y-%m-%d}, is used."
        warning = Diagnostic("skipped", message + Message(" If they are purchases, use --dated-rows add."))
        diagnostic = Diagnostic("read", message) if is_certain else warning
        return replace(statement.filter_rows(~is_earlier, diagnostic), as_of=dates.max().date())
    return statement


def is_full_allocation(weight_sums: np.ndarray) -> np.ndarray:
    """Return whether each sum is 1 or 100, within 2% for rounding and a small cash balance."""
    return np.isclose(weight_sums, 1, rtol=0.02) | np.isclose(weight_sums, 100, rtol=0.02)
