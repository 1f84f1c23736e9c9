"""Reads the acquisition date of each lot, and detects the stock splits since that date."""

from datetime import date

import numpy as np

from ...config import ReadOptions
from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics
from ...errors import AmbiguousInputError
from ...messages import Message
from .. import vendors
from ..dates import parse_dates
from .lots import infer_split_ratio
from .numeric_columns import NumericColumns
from .sizes import PositionSizes
from .statements import Statement

MAX_QUOTE_AGE = np.timedelta64(7, "D")  # an older quote does not show the price on a lot's date


def read_acquisition_dates(
    statement: Statement, options: ReadOptions
) -> tuple[list[date | None], list[Diagnostic]]:
    """Return the date of each row's purchase or trade, or None, and diagnostics.

    Raise `AmbiguousInputError` if the order of day and month is unknown and a security has several rows.
    """
    records, missing_dates = statement.records, list[date | None]([None] * len(statement.lines))
    column = vendors.ACQUISITION_DATE.find_best_match(records.date_columns)
    if column is None and (statement.directions.is_trade_list or options.dated_rows == "add"):
        column = next(iter(sorted(records.date_columns, key=lambda name: "settle" in name.lower())), None)
    cells = records.text[column].tolist() if column else []
    if not (texts := list(filter(None, dict.fromkeys(cells)))):
        return missing_dates, []
    try:
        timestamps = parse_dates(statement.name, texts, statement.date_order)[0]
    except AmbiguousInputError:
        if len(set(zip(statement.accounts, statement.tickers, strict=True))) < len(cells):
            raise
        message = Message(
            "The dates in {column} may be day or month first. Pass --date-order to use them.", column=column
        )
        return missing_dates, [Diagnostic("skipped", message)]
    date_by_text = dict(zip(texts, timestamps.astype("datetime64[D]").tolist(), strict=True))
    return [date_by_text.get(cell) for cell in cells], []


def infer_split_ratios(
    columns: NumericColumns, local_sizes: PositionSizes, cost_ratios: np.ndarray, dates: list[date | None]
) -> tuple[np.ndarray, list[Diagnostic]]:
    """Return the number of today's shares per share of each row, and warnings.

    A broker that states values has adjusted the quantities already, and an average cost is not of one day.

    `local_sizes` are the sizes before currency conversion. `cost_ratios` has each row's cost as a fraction of its
    value, and `dates` has its acquisition date.
    """
    ratios, history = np.ones(len(dates)), columns.pricing.price_history
    has_average_cost = any("av" in column.lower() for column in columns.cost_columns)
    if history is None or len(local_sizes.source_columns) < 2 or has_average_cost or not any(dates):
        return ratios, []
    history_dates = history.index.to_numpy().astype("datetime64[D]")
    quotes_by_item = {
        item: history[item].to_numpy() for item in columns.items.dropna().unique() if item in history
    }
    last_quotes, adjusted, unexplained = columns.last_quotes.tolist(), [], []
    for index, (security, acquired) in enumerate(zip(columns.securities, dates, strict=True)):
        if acquired is None or security.item not in quotes_by_item or not cost_ratios[index] > 0:
            continue
        day = np.datetime64(acquired)
        row = history_dates.searchsorted(day, side="right") - 1
        quote = quotes_by_item[security.item][row]
        if row < 0 or day - history_dates[row] > MAX_QUOTE_AGE or not quote > 0:
            continue
        price_ratio = cost_ratios[index] * last_quotes[index] / quote
        ratio = infer_split_ratio(price_ratio, (history_dates[-1] - day) / np.timedelta64(365, "D"))
        if ratio is None:
            unexplained.append(f"{security.item} of {acquired} ({price_ratio:.2g} times)")
        elif ratio != 1:
            ratios[index] = ratio
            adjusted.append(f"{security.item} of {acquired} ({ratio:g} for 1)")
    adjusted_heading = "The prices paid show that these lots predate a split, so their shares are multiplied"
    unexplained_heading = (
        "These prices paid are far from the data's of that day, so check the shares for a split"
    )
    return ratios, [
        *build_list_diagnostics("suspicious", adjusted_heading, adjusted),
        *build_list_diagnostics("suspicious", unexplained_heading, unexplained),
    ]
