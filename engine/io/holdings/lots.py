"""Builds lots: replaces a position's row by the lot rows below it, undoes splits, and matches sales to buys."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from ...dataset import Diagnostic
from .. import vendors
from ..cross_section.records import Records
from ..dates import is_date
from .records import Lot

ACQUIRED_COLUMN = "Date acquired"  # added for the dates that lot rows have in the ticker column
SUM_TOLERANCE = 1e-3  # the relative rounding error allowed between a position and the sum of its lots
NETTING_TOLERANCE = 1e-9  # relative to the largest lot: the rounding residue of a closed position
SPLIT_RATIOS = (2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 16, 20, 24, 25, 28, 30, 40, 50)
DAILY_PRICE_RANGE = 0.06  # the log distance allowed between a trade's price and that day's close
# Adjustment for dividends lowers past prices by the yield of each year since.
TYPICAL_DIVIDEND_YIELD, MAX_DIVIDEND_YIELD = 0.02, 0.07
MIN_SPLIT_RATIO = 1.4  # a smaller deviation is no evidence of a split


def expand_lot_rows(records: Records, key_column: str, account_column: str | None) -> Records:
    """Replace each position that is followed by its own lots with those lots, which inherit its other cells.

    A row is marked as a lot by a date in place of its ticker, or by a cell "Lot". Rows without a ticker are lots if
    they sum to the position. Rows that repeat the ticker also need the file to date only lots, and all of them, and
    need more evidence than one equal quantity.
    """
    text, numbers = records.text, records.numbers
    tickers = text[key_column].to_numpy(dtype=object)
    has_date_ticker = (
        text[key_column].map({ticker: is_date(ticker) for ticker in set(tickers)}).to_numpy(bool)
    )
    is_marked = has_date_ticker.copy()
    for column in text:
        levels = text[column].str.lower()
        if {"summary", "lot"} <= set(levels.unique()):
            is_marked |= (levels == "lot").to_numpy()
    date_column = vendors.ACQUISITION_DATE.find_best_match(name for name in text if name != key_column)
    dates = np.where(
        has_date_ticker, tickers, text[date_column].to_numpy(dtype=object) if date_column else ""
    )
    is_dated = pd.Series(dates).isin(list(filter(is_date, set(dates)))).to_numpy()
    size_column = vendors.QUANTITY.find_best_match(numbers) or vendors.MARKET_VALUE.find_best_match(numbers)
    if not size_column or is_marked.all() or not (is_marked.any() or is_dated.any()):
        return records

    sizes, values = numbers[size_column].to_numpy(), numbers.to_numpy(copy=True)
    is_per_unit = np.array([bool(vendors.PER_UNIT_PATTERN.search(column)) for column in numbers])
    accounts = text[account_column].to_numpy(dtype=object) if account_column else np.zeros(len(text))
    is_unnamed = np.array([bool(vendors.UNDATED_LOT_PATTERN.fullmatch(ticker)) for ticker in tickers])
    is_repeated = tickers == np.roll(tickers, 1)
    for may_be_lot in (is_unnamed | is_repeated, is_unnamed):
        parents = _find_parent_rows(
            sizes, is_marked, may_be_lot & (accounts == np.roll(accounts, 1)), is_dated, has_date_ticker.any()
        )
        is_lot = parents != np.arange(len(text))
        if is_lot[is_dated].all() and _are_summary_rows(numbers, sizes, parents):
            break
    if not is_lot.any():
        return records
    is_retained = np.ones(len(text), dtype=bool)
    for start in np.unique(parents[is_lot]):
        rows = slice(start, parents.searchsorted(start, side="right"))
        _distribute_position(values[rows], sizes[rows], is_per_unit, is_retained[rows])

    cells = text.to_numpy(dtype=object)
    text = pd.DataFrame(np.where(cells == "", cells[parents], cells), text.index, text.columns, dtype="str")
    date_column = date_column or ACQUIRED_COLUMN
    text = text.assign(**{key_column: tickers[parents], date_column: np.where(is_dated, dates, "")})
    date_columns = tuple({*records.date_columns, date_column} - {key_column})
    expanded = replace(
        records,
        text=text,
        numbers=pd.DataFrame(values, numbers.index, numbers.columns),
        date_columns=tuple(column for column in text if column in date_columns),
    )
    diagnostic = Diagnostic("read", f"{is_lot.sum():,} rows are lots of a position that is listed too.")
    return expanded.filter_rows(is_retained, diagnostic)


def _find_parent_rows(
    sizes: np.ndarray,
    is_marked: np.ndarray,
    may_be_lot: np.ndarray,
    is_dated: np.ndarray,
    allows_undated: bool,
) -> np.ndarray:
    """Return the index of the position that each row is a lot of, or else the row's own index.

    The arrays have one entry per row. `is_marked` masks the rows that the file declares as lots, and `may_be_lot`
    those that are lots only if their `sizes` sum to that of the row above them.
    Unless `allows_undated`, one of a position's unmarked lots must have a date.
    """
    parents, start = np.arange(len(sizes)), 0
    while start < len(sizes):
        end, remainder, has_evidence = start + 1, abs(sizes[start]), allows_undated
        tolerance = SUM_TOLERANCE * remainder
        for index in range(start + 1, len(sizes)):
            if not (
                is_marked[index] or (may_be_lot[index] and not is_dated[start] and remainder > tolerance)
            ):
                break
            remainder, has_evidence = remainder - abs(sizes[index]), has_evidence or is_dated[index]
            if is_marked[index] or (has_evidence and abs(remainder) <= tolerance):
                end = index + 1
        parents[start:end], start = start, end
    return parents


def _are_summary_rows(numbers: pd.DataFrame, sizes: np.ndarray, parents: np.ndarray) -> bool:
    """Return whether the rows in `parents` summarize the rows below them, and are not undated lots of the same size.

    A row's cost is evidence either way. Without costs, a single equal pair of sizes is a coincidence.
    """
    cost_columns = [
        column
        for column in numbers
        if vendors.COST_PATTERN.search(column) and not vendors.NON_COST_BASIS_PATTERN.search(column)
    ]
    costs = numbers[cost_columns[0]].to_numpy() if cost_columns else np.full(len(sizes), np.nan)
    score = 0.0
    for start in np.unique(parents[parents != np.arange(len(parents))]):
        lots = slice(start + 1, parents.searchsorted(start, side="right"))
        if np.isnan(costs[start] + costs[lots].sum()):
            score += 1 if len(sizes[lots]) > 1 else 0.5
        else:  # the column may hold totals or costs per share
            expected_costs = np.array([costs[lots].sum() * sizes[start], costs[lots] @ sizes[lots]])
            is_equal = np.isclose(expected_costs, costs[start] * sizes[start], rtol=SUM_TOLERANCE).any()
            score += 1 if is_equal else -1
    return score >= 1


def _distribute_position(
    values: np.ndarray, sizes: np.ndarray, is_per_unit: np.ndarray, is_retained: np.ndarray
) -> None:
    """Complete the lots `values[1:]` from their position `values[0]`, and update `is_retained`, both in place.

    The position's row remains only for the part that its lots do not cover. Lots that exceed it are discarded.
    """
    fractions = sizes[1:] / sizes[0] if sizes[0] else np.full(len(sizes) - 1, np.nan)
    if not fractions.sum() <= 1 + SUM_TOLERANCE:
        is_retained[1:] = False
        return
    is_absent = np.isnan(values[1:]).all(axis=0)
    values[1:, is_absent] = (values[0] * np.where(is_per_unit, 1, fractions[:, None]))[:, is_absent]
    is_retained[0] = (remainder := 1 - fractions.sum()) > SUM_TOLERANCE
    if is_retained[0]:  # a figure per unit, such as an average cost, is weighted by the sizes
        unit_values = (values[0] - fractions @ values[1:]) / remainder
        values[0] = np.where(is_per_unit, unit_values, values[0] - values[1:].sum(axis=0))


def infer_split_ratio(price_ratio: float, age_years: float) -> float | None:
    """Return the number of today's shares per share of a lot, or None if `price_ratio` has no certain explanation.

    `price_ratio` is the price paid over the adjusted price of that day. A low one may be a gift or an exercised
    option as well as a reverse split.
    """
    if 1 / MIN_SPLIT_RATIO < price_ratio < MIN_SPLIT_RATIO * np.exp(MAX_DIVIDEND_YIELD * age_years):
        is_recent_split = abs(np.log(price_ratio / 2)) < DAILY_PRICE_RANGE / 2
        return None if is_recent_split else 1.0
    max_excess = DAILY_PRICE_RANGE + TYPICAL_DIVIDEND_YIELD * age_years
    ratios = [
        ratio for ratio in SPLIT_RATIOS if -DAILY_PRICE_RANGE < np.log(price_ratio / ratio) < max_excess
    ]
    return min(ratios, key=lambda ratio: abs(np.log(price_ratio / ratio)), default=None)


def match_sales(trades: Sequence[Lot], lot_method: str) -> list[Lot]:
    """Return the lots that remain open after `trades`, in which a sale has a negative quantity and value.

    `lot_method` is "fifo", "highest-cost" or "average". The last takes the oldest shares at the average cost.
    """
    dates = [trade.acquired for trade in trades if trade.acquired]
    if len(dates) == len(trades):  # in a file that starts with the newest day, each day is reversed too
        ordered = trades[::-1] if dates[0] > dates[-1] else trades
        trades = sorted(ordered, key=lambda trade: trade.acquired or date.min)
    tolerance = NETTING_TOLERANCE * max(abs(trade.value) for trade in trades)
    lots: deque[Lot] = deque()
    unfilled = 0.0  # the value of the shares that were sold and are not yet taken from a lot
    for trade in trades:
        if trade.value > 0:
            lots.append(trade)
        else:
            unfilled -= trade.value
        if unfilled > tolerance and lot_method == "highest-cost":
            lots = deque(sorted(lots, key=lambda lot: -(lot.cost or 0) / lot.value))
        elif unfilled > tolerance and lot_method == "average" and lots:
            costs = [lot.cost for lot in lots if lot.cost is not None]
            ratio = sum(costs) / sum(lot.value for lot in lots)
            lots = deque(
                replace(lot, cost=ratio * lot.value if len(costs) == len(lots) else None) for lot in lots
            )
        while lots and unfilled > tolerance:
            lot = lots.popleft()
            if lot.value - unfilled > tolerance:
                lots.appendleft(scale_lot(lot, 1 - unfilled / lot.value))
            unfilled = max(unfilled - lot.value, 0.0)
    return sorted(lots, key=lambda lot: lot.acquired or date.min)


def scale_lot(lot: Lot, fraction: float) -> Lot:
    quantity = lot.quantity and round(lot.quantity * fraction, 10)
    return Lot(lot.acquired, quantity, lot.value * fraction, lot.cost and lot.cost * fraction)
