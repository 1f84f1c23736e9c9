"""Selects the date window and fills gaps, for series that start, end and pause on different dates.

Matrices are items × dates, with NaN for a missing price.
"""

import numpy as np

from ..dataset import Diagnostic
from ..diagnostics import build_list_diagnostics, format_count, format_truncated_list
from ..io import get_frequency_name, infer_periods_per_year
from ..messages import Message
from ..progress import ProgressMonitor
from .row_blocks import iter_row_blocks

MIN_DATE_COUNT = 3  # two returns
MIN_TRADING_FRACTION = 0.4  # of the listed series; below 0.5, so that one of two markets may have a holiday
MIN_RETAINED_PRICE_FRACTION = 0.9  # after period alignment; thinly traded daily series would lose far more

MAX_BOUNDARY_CANDIDATES = 400  # the maximum number of start dates, and of end dates, to evaluate
SATURATION_YEARS = 3  # longer history has diminishing value
MIN_WINDOW_YEARS, MIN_WINDOW_PERIODS = 0.5, 24  # in shorter windows, correlations are mostly noise
MIN_SERIES_COUNT = 4  # two clusters of two
RECENCY_BONUS = 1.05  # a window that includes the last date wins a near tie
# If this many series end on one date, they come from an older file rather than from simultaneous delistings.
MIN_OLDER_FILE_FRACTION, MIN_OLDER_FILE_SERIES = 0.25, 3
MAX_OLDER_FILE_LAG_DAYS = 92  # the longest range dropped to keep such series, unless they are the majority


def find_observed_bounds(is_observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the first and the last observed date index of each item."""
    return is_observed.argmax(axis=1), is_observed.shape[1] - 1 - is_observed[:, ::-1].argmax(axis=1)


def align_periods(log_prices: np.ndarray, dates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge the dates of each week or month, if weekly or monthly series use different days within the period."""
    is_observed = np.isfinite(log_prices)
    counts, (first, last) = np.count_nonzero(is_observed, axis=1), find_observed_bounds(is_observed)
    spacings = (dates[last] - dates[first]).astype(int)[counts > 1] / (counts[counts > 1] - 1)
    median_spacing = np.median(spacings) if len(spacings) else 0
    if 0.8 < median_spacing / 7 < 1.25:
        periods = (dates.astype(int) + 3) // 7  # weeks from Monday; day 0 was a Thursday
    elif 0.8 < median_spacing / (365.25 / 12) < 1.25:
        periods = dates.astype("datetime64[M]").astype(int)
    else:
        return log_prices, dates
    _, period_starts, period_indices = np.unique(periods, return_index=True, return_inverse=True)
    if not MIN_DATE_COUNT <= len(period_starts) < len(dates):
        return log_prices, dates
    aligned = np.full((len(log_prices), len(period_starts)), np.nan)
    for column, period_index in zip(log_prices.T, period_indices, strict=True):
        np.copyto(aligned[:, period_index], column, where=np.isfinite(column))
    retained_fractions = np.isfinite(aligned).sum(axis=1) / np.maximum(counts, 1)
    if np.median(retained_fractions) < MIN_RETAINED_PRICE_FRACTION:
        return log_prices, dates
    return aligned, np.maximum.reduceat(dates, period_starts)


def detect_trading_days(is_observed: np.ndarray) -> np.ndarray:
    """Return a mask that is False on dates where few listed series have a price, such as holidays and weekends."""
    date_count, priced_counts = is_observed.shape[1], np.count_nonzero(is_observed, axis=0)
    first, last = (bounds[is_observed.any(axis=1)] for bounds in find_observed_bounds(is_observed))
    listed_counts = np.cumsum(
        np.bincount(first, minlength=date_count)
        - np.bincount(last + 1, minlength=date_count + 1)[:date_count]
    )
    is_trading_day = (priced_counts > 0) & (priced_counts >= MIN_TRADING_FRACTION * listed_counts)
    return is_trading_day if is_trading_day.sum() >= MIN_DATE_COUNT else np.ones(date_count, dtype=bool)


def find_true_runs(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the row, start column and exclusive stop column of each run of True values in the rows of `mask`."""
    padded = np.zeros((len(mask), mask.shape[1] + 2), dtype=bool)
    padded[:, 1:-1] = mask
    items, edges = np.divmod(np.flatnonzero(padded[:, 1:] != padded[:, :-1]), mask.shape[1] + 1)
    return items[::2], edges[::2], edges[1::2]


def fill_gaps(log_prices: np.ndarray, max_gap: int | None, monitor: ProgressMonitor) -> None:
    """Forward-fill interior gaps of at most `max_gap` dates, in place. None fills interior gaps of any length."""
    date_count = log_prices.shape[1]
    for rows in iter_row_blocks(log_prices, monitor):
        block = log_prices[rows]
        item_indices, starts, stops = find_true_runs(np.isnan(block))
        is_fillable = (starts > 0) & (stops < date_count) & (stops - starts <= (max_gap or date_count))
        lengths = (stops - starts)[is_fillable]
        item_indices = np.repeat(item_indices[is_fillable], lengths)
        starts = np.repeat(starts[is_fillable], lengths)
        offsets = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        block[item_indices, starts + offsets] = block[item_indices, starts - 1]


def mask_stale_prices(
    log_prices: np.ndarray, periods_per_year: float, monitor: ProgressMonitor
) -> list[tuple[int, int, int]]:
    """Set long runs of a repeated price to NaN in place, and return them as (item, first date, last date) indices.

    Exports pad the dates before a listing and after a delisting in this way. A run is stale if it exceeds a month at
    either end of a series, or four months in its interior. An entirely constant series is left unchanged.
    """
    max_edge_run, max_interior_run = max(6, periods_per_year / 12), max(12, periods_per_year / 3)
    stale_ranges = []
    for block in iter_row_blocks(log_prices, monitor):
        item_indices, run_starts, run_ends = find_true_runs(log_prices[block, 1:] == log_prices[block, :-1])
        runs = np.column_stack([block.start + item_indices, run_starts, run_ends])
        for item_index, first, last in runs[run_ends - run_starts > max_edge_run].tolist():
            is_leading = np.isnan(log_prices[item_index, :first]).all()
            is_trailing = np.isnan(log_prices[item_index, last + 1 :]).all()
            if is_leading and not is_trailing:
                stale_ranges.append((item_index, first, last - 1))
            elif not is_leading and (is_trailing or last - first > max_interior_run):
                stale_ranges.append((item_index, first + 1, last))
    for item_index, first, last in stale_ranges:
        log_prices[item_index, first : last + 1] = np.nan
    return stale_ranges


def select_uniform_frequency(dates: np.ndarray) -> tuple[slice, list[Diagnostic]]:
    """Return the longest slice of `dates` at the median frequency, and a diagnostic if the frequency changes."""
    spacings = np.diff(dates).astype(int)
    if len(spacings) < 12:
        return slice(None), []
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(spacings, 3, mode="reflect"), 7)
    local_spacing, median_spacing = np.median(windows, axis=1), np.quantile(spacings, 0.5, method="lower")
    # Frequencies differ by a factor of at least 3, and a long weekend is not a change of frequency.
    is_same_frequency = np.maximum(local_spacing, median_spacing) < np.maximum(
        2.5 * np.minimum(local_spacing, median_spacing), 5
    )
    _, starts, stops = find_true_runs(is_same_frequency[None])
    first, last = max(zip(starts, stops, strict=True), key=lambda run: run[1] - run[0], default=(0, 0))
    if not len(spacings) / 3 <= last - first < len(spacings):  # irregular throughout, or regular throughout
        return slice(None), []
    rows = slice(first, last + 1)
    message = Message(
        "The frequency changes, so only the {frequency} dates from {start} to {end} are used. "
        "That leaves out {dropped}, which --from and --to can choose instead.",
        frequency=get_frequency_name(infer_periods_per_year(dates[rows])),
        start=dates[first],
        end=dates[last],
        dropped=format_count(len(spacings) - last + first, "date"),
    )
    return rows, [Diagnostic("excluded", message)]


def find_common_end_index(is_observed: np.ndarray, dates: np.ndarray) -> int:
    """Return the last date index, or an earlier one at which many series end because they come from an older file."""
    last_indices = find_observed_bounds(is_observed)[1][is_observed.any(axis=1)]
    end_indices, counts = np.unique(last_indices, return_counts=True)
    is_common = counts >= max(MIN_OLDER_FILE_SERIES, MIN_OLDER_FILE_FRACTION * len(last_indices))
    is_recent = (dates[-1] - dates[end_indices]).astype(int) <= MAX_OLDER_FILE_LAG_DAYS
    candidates = end_indices[
        is_common & (is_recent | (counts > len(last_indices) / 2)) & (end_indices >= MIN_DATE_COUNT)
    ]
    return int(candidates.min(initial=len(dates) - 1))


def select_window(
    has_price: np.ndarray, periods_per_year: float, latest_start: int, earliest_end: int
) -> slice:
    """Return the date slice with the highest score, given the items × dates mask `has_price`.

    The slice starts at or before index `latest_start`, and ends at or after index `earliest_end`. Its score is
    (number of series that cover it)² × length, where the length grows logarithmically after `SATURATION_YEARS`.
    Counting cells instead would let one stock listed in 1962 outweigh ten listed in 2020.
    """
    date_count = has_price.shape[1]
    _, run_starts, run_stops = find_true_runs(has_price)
    run_ends = run_stops - 1
    starts = _sample_boundary_candidates(np.append(run_starts[run_starts <= latest_start], 0))
    ends = _sample_boundary_candidates(np.append(run_ends[run_ends >= earliest_end], date_count - 1))[::-1]
    # Count the runs of prices that cover each window (starts × ends).
    counts = np.zeros((len(starts) + 1, len(ends) + 1))
    np.add.at(counts, (np.searchsorted(starts, run_starts), np.searchsorted(-ends, -run_ends)), 1)
    counts = counts.cumsum(0).cumsum(1)[:-1, :-1]
    period_counts = np.maximum(ends - starts[:, None], 0)
    relative_lengths = period_counts / (SATURATION_YEARS * periods_per_year)
    scores = counts**2 * np.where(
        relative_lengths < 1, relative_lengths, 1 + np.log(np.maximum(relative_lengths, 1))
    )
    scores[:, 0] *= RECENCY_BONUS
    is_long_enough = period_counts >= min(
        max(MIN_WINDOW_YEARS * periods_per_year, MIN_WINDOW_PERIODS), date_count // 2
    )
    is_allowed = counts >= min(MIN_SERIES_COUNT, counts[is_long_enough].max(initial=0))
    start, end = np.unravel_index(np.argmax(np.where(is_allowed, scores, 0)), scores.shape)
    return slice(int(starts[start]), int(ends[end]) + 1)


def _sample_boundary_candidates(row_indices: np.ndarray) -> np.ndarray:
    """Return at most `MAX_BOUNDARY_CANDIDATES` of `row_indices`: the most frequent, and evenly spaced others."""
    unique_indices = np.unique(row_indices)
    if len(unique_indices) <= MAX_BOUNDARY_CANDIDATES:
        return unique_indices
    quantile_levels = np.linspace(0, 1, MAX_BOUNDARY_CANDIDATES // 2)
    return np.union1d(
        *(
            np.quantile(indices, quantile_levels, method="nearest")
            for indices in (row_indices, unique_indices)
        )
    )


def report_window(
    names: np.ndarray,
    dates: np.ndarray,
    is_observed: np.ndarray,
    window: slice,
    is_complete: np.ndarray,
    boundary_tolerance: int,
) -> list[Diagnostic]:
    """Report the series that `window` excludes, and the dates that it drops to retain other series.

    `is_observed` is `names` × `dates`, and `is_complete` masks the series that cover `window`. Dropping more than
    `boundary_tolerance` dates is a warning.
    """
    first, last = find_observed_bounds(is_observed)
    start_index, end_index, last_index = window.start, window.stop - 1, len(dates) - 1

    def describe_coverage(item_index: int) -> str:
        if not is_observed[item_index].any():
            return f"{names[item_index]} (no prices)"
        if not is_complete[item_index] and first[item_index] <= start_index and last[item_index] >= end_index:
            return f"{names[item_index]} (long gaps)"
        start_text = f"from {dates[first[item_index]]} " if first[item_index] > 0 else ""
        end_text = f"to {dates[last[item_index]]}" if last[item_index] < last_index else ""
        return f"{names[item_index]} ({(start_text + end_text).strip()})"

    date_range = f"{dates[start_index]} to {dates[end_index]}"
    excluded = [describe_coverage(item_index) for item_index in np.flatnonzero(~is_complete).tolist()]
    diagnostics = build_list_diagnostics(
        "excluded", f"{len(excluded):,} series left out for not covering {date_range}", excluded
    )
    if dropped_count := start_index + last_index - end_index:
        limits_start = (first == start_index) & (start_index > 0)
        limits_end = (last == end_index) & (end_index < last_index)
        limiting_series = [
            describe_coverage(item_index)
            for item_index in np.flatnonzero(is_complete & (limits_start | limits_end)).tolist()
        ]
        message = Message(
            "The window is {date_range}, of {first_date} to {last_date}: it gives up {dropped} "
            "to keep {series}. Change it with --from and --to.",
            date_range=date_range,
            first_date=dates[0],
            last_date=dates[last_index],
            dropped=format_count(dropped_count, "date"),
            series=format_truncated_list(limiting_series, 4) or "more series",
        )
        diagnostics.insert(0, Diagnostic("gap" if dropped_count > boundary_tolerance else "read", message))
    return diagnostics
