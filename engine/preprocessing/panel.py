"""Converts a dataset of prices or returns into a complete matrix of log prices."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd

from ..dataset import Dataset, Diagnostic
from ..diagnostics import build_list_diagnostics, format_count, format_truncated_list
from ..errors import TrendtuiError
from ..io import get_instruments, infer_periods_per_year
from ..messages import Message
from ..progress import NULL_MONITOR, ProgressMonitor
from .jumps import Jump, repair_jumps, report_jumps
from .price_steps import CONTEXT_ROWS
from .row_blocks import map_row_blocks
from .window import (
    MIN_DATE_COUNT,
    align_periods,
    detect_trading_days,
    fill_gaps,
    find_common_end_index,
    mask_stale_prices,
    report_window,
    select_uniform_frequency,
    select_window,
)

MIN_SIMPLE_RETURN = -0.9999  # a return of −100% has no logarithm
MAX_FILLED_FRACTION = 1 / 3  # per series; with more, the imputed prices would distort it
SPLIT_LOOKBACK_YEARS = 3  # the history before a period that is searched for evidence of splits


@dataclass(frozen=True, eq=False)
class Panel:
    """Series over a common date window.

    `log_prices` is items × dates, gap-filled and repaired. It is finite, except from `build_unbalanced_panel`.
    A *doubtful* jump is a large price change that may be either a data error or a real move.
    """

    items: tuple[str, ...]
    dates: np.ndarray
    log_prices: np.ndarray
    periods_per_year: float
    diagnostics: tuple[Diagnostic, ...] = ()
    jumps: tuple[Jump, ...] = ()  # real and doubtful jumps remain in `log_prices`

    @property
    def returns(self) -> np.ndarray:
        """The log returns, as items × (dates - 1). Each access computes a new array."""
        return np.diff(self.log_prices, axis=1)

    def locate_doubtful_jumps(self) -> list[tuple[int, int]]:
        """Return the (row, column) in `returns` of each doubtful jump that is within `items` and `dates`."""
        row_by_item = {item: row for row, item in enumerate(self.items)}
        return [
            (row_by_item[jump.item], int(self.dates.searchsorted(np.datetime64(jump.date))) - 1)
            for jump in self.jumps
            if jump.kind == "doubtful"
            and jump.item in row_by_item
            and self.dates[0] < np.datetime64(jump.date) <= self.dates[-1]
        ]


def build_panel(
    dataset: Dataset,
    start: date | None = None,
    end: date | None = None,
    *,
    repair: bool = True,
    monitor: ProgressMonitor = NULL_MONITOR,
) -> Panel:
    """Return a balanced panel from the prices in [start, end]. A bound of None is chosen to retain the most data.

    `repair` removes unadjusted splits, unit changes and bad ticks.
    Raise `TrendtuiError` if fewer than 2 series or `MIN_DATE_COUNT` dates are usable.
    """
    log_prices, dates, diagnostics = _build_aligned_log_prices(dataset, start, end, monitor)
    names, is_observed = np.array(dataset.items, dtype=object), np.isfinite(log_prices)
    periods_per_year = infer_periods_per_year(dates)
    max_gap = _compute_max_gap(periods_per_year)
    fill_gaps(log_prices, max_gap, monitor)
    stale_ranges = [
        f"{names[item_index]} ({dates[first]} to {dates[last]})"
        for item_index, first, last in mask_stale_prices(log_prices, periods_per_year, monitor)
    ]
    diagnostics += build_list_diagnostics(
        "suspicious", "Prices that stand still for long, treated as missing", stale_ranges
    )

    # An explicit bound may still move inward by a few rows, to skip a date on which an exchange was closed.
    boundary_tolerance = min(max_gap, len(dates) // 10)
    has_price = np.isfinite(log_prices)
    is_observed &= has_price
    window = select_window(
        has_price,
        periods_per_year,
        latest_start=boundary_tolerance if start else len(dates),
        earliest_end=len(dates) - 1 - boundary_tolerance if end else 0,
    )
    window_length = window.stop - window.start
    filled_counts = window_length - np.count_nonzero(is_observed[:, window], axis=1)
    is_complete = has_price[:, window].all(axis=1) & (filled_counts <= MAX_FILLED_FRACTION * window_length)
    is_constant = is_complete & (np.ptp(log_prices[:, window], axis=1) < 1e-12)
    is_usable = is_complete & ~is_constant
    if is_usable.sum() < 2 or window_length < MIN_DATE_COUNT:
        raise TrendtuiError(
            Message(
                "{name} has {usable_count} usable series from {start} to {end}; clustering needs more. "
                "Unusable for gaps or a constant price: {unusable}. Choose other dates with --from and --to.",
                name=dataset.name,
                usable_count=is_usable.sum(),
                start=dates[window.start],
                end=dates[window.stop - 1],
                unusable=format_truncated_list(names[~is_usable].tolist()) or "none",
            )
        )
    diagnostics += report_window(names, dates, is_observed, window, is_complete, boundary_tolerance)
    diagnostics += build_list_diagnostics(
        "excluded", "Left out because the price never moves", names[is_constant].tolist()
    )
    gap_details = [
        f"{names[item_index]} ({filled_counts[item_index]})"
        for item_index in np.flatnonzero(is_usable & (filled_counts > 0))
    ]
    formatted_count = format_count(filled_counts[is_usable].sum(), "missing price")
    diagnostics += build_list_diagnostics("gap", f"{formatted_count} filled with the one before", gap_details)

    jumps = repair_jumps(log_prices, dataset, dataset.items, dates, monitor) if repair else []
    if not is_usable.all() or window_length < len(dates):
        log_prices = log_prices[is_usable, window]
    items, dates = names[is_usable].tolist(), dates[window]
    jumps = _filter_jumps(jumps, set(items), dates)
    diagnostics += report_jumps(jumps)
    duplicates = _find_duplicate_series(log_prices, items)
    diagnostics += build_list_diagnostics(
        "suspicious", "Identical series, kept, which can pass for a trend", duplicates
    )
    return Panel(tuple(items), dates, log_prices, periods_per_year, tuple(diagnostics), tuple(jumps))


def build_unbalanced_panel(
    dataset: Dataset,
    start: date | None,
    end: date | None,
    *,
    repair: bool = True,
    monitor: ProgressMonitor = NULL_MONITOR,
) -> Panel:
    """Return a panel of all series in [start, end], cleaned as in `build_panel`, with NaN for unfilled gaps."""
    log_prices, dates, _ = _build_aligned_log_prices(dataset, start, end, monitor)
    periods_per_year = infer_periods_per_year(dates)
    fill_gaps(log_prices, _compute_max_gap(periods_per_year), monitor)
    mask_stale_prices(log_prices, periods_per_year, monitor)
    jumps = repair_jumps(log_prices, dataset, dataset.items, dates, monitor) if repair else []
    return Panel(dataset.items, dates, log_prices, periods_per_year, jumps=tuple(jumps))


def _compute_max_gap(periods_per_year: float) -> int:
    """Return the length, in rows, of the longest gap to forward-fill. A daily market can close for over a week."""
    return max(2, min(10, round(periods_per_year / 25)))


def compute_returns_and_jumps(
    dataset: Dataset, items: Sequence[str], start: date, end: date, *, repair: bool = True
) -> tuple[np.ndarray, list[Jump]]:
    """Return the log returns (items × periods) between consecutive dates in [start, end], and jumps.

    The price change over a trading halt is assigned to the date on which trading resumes. Returns after the last
    price of a series are NaN. The jumps are the doubtful and the removed ones in the range.
    """
    values, dates = _extract_values_and_dates(dataset)
    rows, periods_per_year = _find_date_slice(dates, start, end), infer_periods_per_year(dates)
    # Rows after `end` only distinguish a halt from a delisting. They are not used to classify jumps.
    context_rows = slice(
        max(rows.start - round(SPLIT_LOOKBACK_YEARS * periods_per_year), 0), rows.stop + CONTEXT_ROWS
    )
    log_prices = _compute_log_prices(
        values[pd.Index(dataset.items).get_indexer(items), context_rows], dataset.kind, NULL_MONITOR
    )
    fill_gaps(log_prices, None, NULL_MONITOR)
    if mask_stale_prices(log_prices, periods_per_year, NULL_MONITOR):
        fill_gaps(log_prices, None, NULL_MONITOR)
    log_prices = log_prices[:, : rows.stop - context_rows.start]
    jumps = (
        repair_jumps(log_prices, dataset, items, dates[context_rows.start : rows.stop], NULL_MONITOR)
        if repair
        else []
    )
    returns = np.diff(log_prices[:, rows.start - context_rows.start :], axis=1)
    return returns, [jump for jump in _filter_jumps(jumps, set(items), dates[rows]) if jump.kind != "real"]


def _extract_values_and_dates(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the values (items × dates) and the dates of `dataset`. Raise `TrendtuiError` for a table of features."""
    if dataset.series is None:
        raise TrendtuiError(f"{dataset.name} is a table of features. This needs prices or returns over time.")
    return dataset.series.to_numpy(dtype=float).T, dataset.series.index.to_numpy().astype("datetime64[D]")


def _find_date_slice(dates: np.ndarray, start: date | None, end: date | None) -> slice:
    start_index = 0 if start is None else int(dates.searchsorted(np.datetime64(start, "D")))
    stop_index = len(dates) if end is None else int(dates.searchsorted(np.datetime64(end, "D"), side="right"))
    return slice(start_index, stop_index)


def _extrapolate_previous_date(dates: np.ndarray) -> np.datetime64:
    """Return the date one period before `dates[0]`."""
    periods_per_year = infer_periods_per_year(dates)
    if periods_per_year == 252:
        return np.busday_offset(dates[0], -1, roll="forward")
    if periods_per_year in (12, 4, 1):
        return np.datetime64(pd.Timestamp(dates[0]) - pd.DateOffset(months=round(12 / periods_per_year)), "D")
    return dates[0] - np.timedelta64(max(1, round(365 / periods_per_year)), "D")


def _compute_log_prices(values: np.ndarray, kind: str, monitor: ProgressMonitor) -> np.ndarray:
    """Return log prices (items × dates) from prices or simple returns, with NaN for missing or invalid values."""
    log_prices = np.empty(values.shape)

    def convert_block(rows: slice) -> None:
        block = values[rows]
        if kind == "prices":
            with np.errstate(divide="ignore", invalid="ignore"):
                np.log(block, out=log_prices[rows])
            is_observed = np.isfinite(log_prices[rows])
        else:
            is_observed = np.isfinite(block)
            log_prices[rows] = np.log1p(np.where(is_observed, block, 0).clip(min=MIN_SIMPLE_RETURN)).cumsum(
                axis=1
            )
            has_started = np.logical_or.accumulate(is_observed, axis=1)
            # The date before the first return holds the base price.
            is_observed[:, :-1] |= is_observed[:, 1:] & ~has_started[:, :-1]
        log_prices[rows][~is_observed] = np.nan

    map_row_blocks(convert_block, values, monitor)
    return log_prices


def _build_aligned_log_prices(
    dataset: Dataset, start: date | None, end: date | None, monitor: ProgressMonitor
) -> tuple[np.ndarray, np.ndarray, list[Diagnostic]]:
    """Return the log prices, dates and diagnostics for the trading days in [start, end], at one frequency.

    If `end` is None, the dates stop at `find_common_end_index`.
    """
    values, all_dates = _extract_values_and_dates(dataset)
    rows = _find_date_slice(all_dates, start, end)
    values, dates = values[:, rows], all_dates[rows]
    if len(dates) < MIN_DATE_COUNT:
        remedy_start = (
            f"Its dates run from {all_dates[0]} to {all_dates[-1]}: widen" if len(all_dates) else "Widen"
        )
        raise TrendtuiError(
            Message(
                "{name} has {date_count} from {start} to {end}; trends need at least {min_count}. "
                "{remedy_start} --from and --to, or open a longer history.",
                name=dataset.name,
                date_count=format_count(len(dates), "date"),
                start=start or "its start",
                end=end or "its end",
                min_count=MIN_DATE_COUNT,
                remedy_start=remedy_start,
            )
        )
    if dataset.kind == "returns" and rows.start == 0 and np.isfinite(values[:, 0]).any():
        # Insert a base date for the first return in the file.
        values = np.insert(values, 0, np.nan, axis=1)
        dates = np.insert(dates, 0, _extrapolate_previous_date(dates))
    log_prices, dates = align_periods(_compute_log_prices(values, dataset.kind, monitor), dates)

    is_observed = np.isfinite(log_prices)
    has_weekend_trading = np.array(
        [instrument.has_weekend_trading for instrument in get_instruments(dataset).values()]
    )
    if has_weekend_trading.any() and not has_weekend_trading.all():
        # The weekend returns of cryptocurrencies are included in Monday's return.
        is_open = np.is_busday(dates)
        is_trading_day = detect_trading_days(is_observed[~has_weekend_trading]) & is_open
    else:
        is_open, is_trading_day = np.ones(len(dates), dtype=bool), detect_trading_days(is_observed)
    skipped_dates = dates[is_open & ~is_trading_day].astype(str).tolist()
    if not is_trading_day.all():
        log_prices, dates = log_prices.compress(is_trading_day, axis=1), dates[is_trading_day]
    uniform_rows, diagnostics = select_uniform_frequency(dates)
    log_prices, dates = log_prices[:, uniform_rows], dates[uniform_rows]
    diagnostics = (
        build_list_diagnostics("gap", "Dates skipped because most series have no price", skipped_dates, 3)
        + diagnostics
    )
    if end is None and (end_index := find_common_end_index(np.isfinite(log_prices), dates)) < len(dates) - 1:
        message = f"Many series end on {dates[end_index]}, as an older file's do. "
        message += f"Later prices, to {dates[-1]}, are not used."
        return (
            log_prices[:, : end_index + 1],
            dates[: end_index + 1],
            [*diagnostics, Diagnostic("gap", message, option="--to")],
        )
    return log_prices, dates, diagnostics


def _filter_jumps(jumps: list[Jump], items: set[str], dates: np.ndarray) -> list[Jump]:
    """Return the jumps of `items` that affect a return within `dates`."""
    if not len(dates):
        return []
    first, last = dates[0].item(), dates[-1].item()
    return [
        jump
        for jump in jumps
        if jump.item in items
        and (first < jump.date <= last or jump.date <= first <= (jump.end_date or date.min))
    ]


def _find_duplicate_series(log_prices: np.ndarray, items: Sequence[str]) -> list[str]:
    """Return a string such as "A = B" for each set of series with identical returns, compared by random projection."""
    weights = np.random.default_rng(0).normal(size=(log_prices.shape[1], 3))
    # Centering the weights cancels the price level.
    fingerprints = (log_prices @ (weights - weights.mean(axis=0))).round(8)
    items_by_fingerprint = defaultdict(list)
    for item, fingerprint in zip(items, fingerprints.tolist(), strict=True):
        items_by_fingerprint[tuple(fingerprint)].append(item)
    return [" = ".join(names) for names in items_by_fingerprint.values() if len(names) > 1]
