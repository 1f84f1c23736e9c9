"""Assigns dated account rows to a common calendar of daily, weekly, monthly or longer periods."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..cross_section.periods import MIN_RETENTION
from ..dates import infer_periods_per_year

# The longest median interval between rows, in days, at each frequency: about 1.5 periods, or a long weekend.
MAX_DAILY_INTERVAL, MAX_WEEKLY_INTERVAL = 4, 10
MAX_INTERVAL_BY_MONTHS = {1: 45, 3: 135, 6: 270, 12: np.inf}
# Weekends and holidays move a valuation by up to this many days.
MAX_DAYS_MOVED = 4
MIN_MONTH_END_DAY = 25
# A fraction of the highest account count of any period. Final periods with fewer accounts have mistyped or early rows.
MIN_ACCOUNT_FRACTION = 0.1
MIN_LAST_PERIOD_FRACTION = 0.75  # a shorter last period is a month-to-date row, or the like


@dataclass(frozen=True, eq=False)
class ValuationCalendar:
    """Consecutive periods, and the row that values each account at the end of each."""

    dates: np.ndarray  # per period, as datetime64[D]; NaT if no account has a row in it
    row_indices: np.ndarray  # accounts × periods; -1 if the account has no row in the period
    periods_per_year: float
    months_per_period: int  # 0 for daily and weekly periods
    # The date of the first period that was dropped from the end, as too short or too sparse.
    incomplete_date: np.datetime64 | None

    @property
    def is_daily(self) -> bool:
        return self.periods_per_year > 100

    def find_window_starts(self, months: int) -> np.ndarray:
        """Return, for each period, the index of the period that ends `months` earlier, or -1 if there is none."""
        is_dated = ~np.isnat(self.dates)
        if self.months_per_period:
            starts = np.arange(len(self.dates)) - months // self.months_per_period
        elif not self.is_daily:
            starts = np.arange(len(self.dates)) - round(months * self.periods_per_year / 12)
        else:
            ends = pd.DatetimeIndex(self.dates)
            targets = ends - pd.DateOffset(months=months)
            is_month_end = (ends + pd.offsets.BDay()).month != ends.month
            if self.periods_per_year > 300:  # weekends have rows too
                is_month_end = ends.is_month_end
            days = targets.where(~is_month_end, targets + pd.offsets.MonthEnd(0)).to_numpy("datetime64[D]")
            starts = self.dates.searchsorted(days, side="right") - 1
            # A file of one year starts on its first business day.
            starts[(starts < 0) & (days + MAX_DAYS_MOVED >= self.dates[0])] = 0
        is_valid = (starts >= 0) & (starts < np.arange(len(starts))) & is_dated & is_dated[starts.clip(0)]
        return np.where(is_valid, starts, -1)

    def select_window_rows(self, start: int, end: int) -> np.ndarray:
        """Return `row_indices` from period `start` to period `end`, inclusive.

        In daily data, an account's previous row stands in at either end, because holidays differ by market.
        """
        rows = self.row_indices[:, start : end + 1].copy()
        if self.is_daily:
            for column, period in ((0, start), (-1, end)):
                rows[:, column] = self.row_indices[:, max(period - MAX_DAYS_MOVED, 0) : period + 1].max(
                    axis=1
                )
        return rows


def build_calendar(
    account_codes: np.ndarray, days: np.ndarray, is_valued: np.ndarray
) -> ValuationCalendar | None:
    """Return the calendar of the rows where `is_valued`, or None if no account has two such rows.

    The rows are sorted by account and day. The frequency is that of the median account. A period's date is the last
    one that is common in it, and each account is represented by its row nearest to that date.
    """
    rows, account_count = np.flatnonzero(is_valued), account_codes[-1] + 1
    account_codes, day_numbers = account_codes[rows], days[rows].astype(np.int64)
    is_same_account = np.diff(account_codes) == 0
    if not is_same_account.any():
        return None
    intervals = pd.Series(np.diff(day_numbers)[is_same_account])
    median_interval = intervals.groupby(account_codes[1:][is_same_account]).median().median()
    distinct_days, day_indices, day_counts = np.unique(day_numbers, return_inverse=True, return_counts=True)
    day_periods, periods_per_year, months_per_period = _assign_periods(
        distinct_days, day_counts, median_interval
    )
    day_periods -= day_periods[0]
    period_count = day_periods[-1] + 1
    is_common = 2 * day_counts >= pd.Series(day_counts).groupby(day_periods).transform("max").to_numpy()
    dates = np.full(period_count, np.datetime64("NaT", "D"))
    last_common_days = pd.Series(distinct_days[is_common]).groupby(day_periods[is_common]).max()
    dates[last_common_days.index] = last_common_days.to_numpy().astype("datetime64[D]")

    periods = day_periods[day_indices]
    distances = np.abs(day_numbers - dates[periods].astype(np.int64))
    cells = account_codes.astype(np.int64) * period_count + periods
    order = np.lexsort((distances, cells))
    nearest = order[np.diff(cells[order], prepend=-1) > 0]
    row_indices = np.full((account_count, period_count), -1, np.int32)
    row_indices[account_codes[nearest], periods[nearest]] = rows[nearest]

    stop = _count_complete_periods(dates, (row_indices >= 0).sum(axis=0), periods_per_year)
    incomplete_dates = dates[stop:][~np.isnat(dates[stop:])]
    return ValuationCalendar(
        dates[:stop],
        row_indices[:, :stop],
        periods_per_year,
        months_per_period,
        next(iter(incomplete_dates), None),
    )


def _assign_periods(
    days: np.ndarray, day_counts: np.ndarray, median_interval: float
) -> tuple[np.ndarray, float, int]:
    """Return the period number of each of the sorted `days`, the periods per year and the months per period.

    `days` count from 1970, and `day_counts` are their numbers of rows.
    """

    def find_mode(values: np.ndarray) -> int:
        return int(np.bincount(values, day_counts).argmax())

    if median_interval <= MAX_DAILY_INTERVAL:
        # A day with few rows, such as a weekend or a holiday, belongs to the previous business day.
        nearby_counts = (
            pd.Series(day_counts).rolling(2 * MAX_DAYS_MOVED + 1, center=True, min_periods=1).median()
        )
        is_business_day = 2 * day_counts >= nearby_counts.to_numpy()
        periods_per_year = infer_periods_per_year(days[is_business_day].astype("datetime64[D]"))
        return np.cumsum(is_business_day), periods_per_year, 0
    if median_interval <= MAX_WEEKLY_INTERVAL:
        return (days - find_mode(days % 7) + 3) // 7, 52.0, 0
    months_per_period = next(
        months for months, limit in MAX_INTERVAL_BY_MONTHS.items() if median_interval <= limit
    )
    dates = days.astype("datetime64[D]")
    if find_mode(pd.DatetimeIndex(dates).day.to_numpy()) >= MIN_MONTH_END_DAY:
        dates = dates - MAX_DAYS_MOVED  # a month-end valuation may be dated on the next business day
    months = dates.astype("datetime64[M]").astype(np.int64)
    periods = -((find_mode(months % months_per_period) - months) // months_per_period)
    return periods, 12 / months_per_period, months_per_period


def _count_complete_periods(dates: np.ndarray, account_counts: np.ndarray, periods_per_year: float) -> int:
    """Return the number of periods without the last ones that are too short, or that value too few accounts."""
    last = int(np.flatnonzero(account_counts > MIN_ACCOUNT_FRACTION * account_counts.max())[-1])
    if last < 2 or np.isnat(dates[last - 1]):
        return last + 1
    day_count = (dates[last] - dates[last - 1]).astype(int)
    is_short = periods_per_year <= 12 and day_count < MIN_LAST_PERIOD_FRACTION * 365 / periods_per_year
    return last if is_short or account_counts[last] < MIN_RETENTION * account_counts[last - 1] else last + 1
