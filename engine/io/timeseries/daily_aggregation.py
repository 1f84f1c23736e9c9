"""Aggregates timestamped observations to one value per series and day.

The date of a timestamp is used as written, with one exception. Some programs save local midnight in UTC, which east
of Greenwich falls on the previous day: Monday in Tokyo becomes Sunday 15:00. Such dates are shifted forward one day.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...dataset import Diagnostic
from ..dates import compute_weekdays, infer_periods_per_year
from ..numbers import SENTINELS
from .series_plan import SeriesField, SeriesPlan
from .units import infer_unit, to_simple_returns

ONE_HOUR, ONE_DAY = np.timedelta64(1, "h"), np.timedelta64(1, "D")
FRIDAY, SUNDAY = 4, 6
# The UTC hours of midnight at exchanges east of Greenwich. 10 is Tokyo's midnight in New York time.
LOCAL_MIDNIGHT_HOURS = (10, 11, 12, 13, 14, 15, 16, 17, 18, 18.25, 18.5, 19, 20, 21, 22, 23)
AUCKLAND_WINTER_MIDNIGHT, TOKYO_MIDNIGHT, LONDON_SUMMER_MIDNIGHT = 12, 15, 23
MIN_TIMESTAMPS = 5  # needed to detect a calendar pattern
MIN_SUNDAY_FRACTION, MAX_FRIDAY_FRACTION = (
    0.1,
    0.02,
)  # each trading weekday normally has 0.2 of the timestamps


@dataclass(frozen=True, eq=False)
class Observations:
    """Values in long format. Observation i belongs to item `item_codes[i]`, at `timestamps[timestamp_indices[i]]`."""

    timestamps: np.ndarray
    timestamp_indices: np.ndarray
    item_codes: np.ndarray
    values: dict[SeriesField, np.ndarray]
    kind: str | None  # see `RawSeries.kind`


def needs_time_of_day(timestamps: np.ndarray) -> bool:
    """Return whether a day has several timestamps, or a timestamp may be the next day's local midnight in UTC."""
    days = timestamps.astype("datetime64[D]")
    hours = (timestamps - days) / ONE_HOUR
    if not hours.any():
        return False
    may_be_utc_shifted = (hours == LONDON_SUMMER_MIDNIGHT) | (
        np.isin(hours, LOCAL_MIDNIGHT_HOURS) & (compute_weekdays(days) == SUNDAY)
    )
    return bool(may_be_utc_shifted.any()) or len(np.unique(days)) < len(timestamps)


def aggregate_daily(
    plan: SeriesPlan, observations: Observations, diagnostics: list[Diagnostic]
) -> Observations:
    """Return one observation per item and day, and append any corrections to `diagnostics`.

    Intraday prices are reduced to their last value, returns are compounded, and volumes are summed.
    """
    if not needs_time_of_day(observations.timestamps) or not len(observations.item_codes):
        return observations
    times, kind = observations.timestamps[observations.timestamp_indices], observations.kind
    if (
        not plan.time_index.has_local_timezone
        and (is_shifted := _detect_utc_shifted_dates(observations)).any()
    ):
        times = np.where(is_shifted, times.astype("datetime64[D]") + ONE_DAY, times)
        message = (
            "Some dates look one day early, as local midnight saved in UTC is. "
            "Each was corrected to the next day."
        )
        diagnostics.append(Diagnostic("suspicious", message))
    frame = pd.DataFrame(observations.values)
    frame[SeriesField.VALUE] = frame[SeriesField.VALUE].mask(frame[SeriesField.VALUE].isin(SENTINELS))
    frame = frame.groupby([observations.item_codes, times]).last()
    item_codes = frame.index.get_level_values(0)
    days = frame.index.get_level_values(1).to_numpy("datetime64[D]")
    by_day, values = frame.groupby([item_codes, days]), frame[SeriesField.VALUE].to_numpy()
    if by_day[SeriesField.VALUE].count().max() <= 1:
        return Observations(
            *np.unique(times, return_inverse=True), observations.item_codes, observations.values, kind
        )

    daily = by_day.last()
    periods_per_year = infer_periods_per_year(np.unique(days)) * len(frame) / len(daily)
    unit = infer_unit(plan.layout.name, values[:, None], kind, plan.layout.options.kind, periods_per_year)
    if unit == "prices":
        daily = daily.drop(columns=[SeriesField.RETURN, SeriesField.TOTAL_RETURN], errors="ignore")
        description = "each series' last value of the day is used"
    else:
        gross_returns = (
            pd.Series(1 + to_simple_returns(values, unit)).groupby([item_codes, days]).prod(min_count=1)
        )
        daily[SeriesField.VALUE] = gross_returns - 1
        kind = "fractions"
        description = "each day's returns are compounded"
    diagnostics.append(Diagnostic("read", f"There are several times a day: {description}."))
    if SeriesField.VOLUME in daily:
        daily[SeriesField.VOLUME] = by_day[SeriesField.VOLUME].sum(min_count=1)
    item_codes, days = (daily.index.get_level_values(level).to_numpy() for level in (0, 1))
    field_values = {field: column.to_numpy() for field, column in daily.items()}
    return Observations(*np.unique(days, return_inverse=True), item_codes, field_values, kind)


def _detect_utc_shifted_dates(observations: Observations) -> np.ndarray:
    """Return a mask of the observations whose timestamp is a local midnight expressed in UTC.

    A late hour may also be a real closing time, so each series must match one of three shift patterns.
    """
    days = observations.timestamps.astype("datetime64[D]")
    hours, weekdays = (observations.timestamps - days) / ONE_HOUR, compute_weekdays(days)
    is_midnight = np.isin(hours, LOCAL_MIDNIGHT_HOURS) & ~_detect_riyadh_closes(days, hours)
    is_observed = ~np.isnan(observations.values[SeriesField.VALUE])

    def count_observations(timestamp_mask: np.ndarray) -> np.ndarray:
        """Return, per item, the number of non-missing values whose timestamp is in `timestamp_mask`."""
        return np.bincount(
            observations.item_codes, timestamp_mask[observations.timestamp_indices] & is_observed
        )

    midnight_counts = count_observations(is_midnight)
    sunday_counts = count_observations(is_midnight & (weekdays == SUNDAY))
    friday_counts = count_observations(is_midnight & (weekdays == FRIDAY))
    month_end_counts = count_observations(is_midnight & ((days + ONE_DAY).astype("datetime64[M]") > days))
    # Daily data: the weeks run from Sunday to Thursday.
    has_shifted_weeks = (sunday_counts > MIN_SUNDAY_FRACTION * midnight_counts) & (
        friday_counts < MAX_FRIDAY_FRACTION * midnight_counts
    )
    # Monthly data: every date is a month end, even on a Sunday, when no market has a close.
    has_shifted_months = (sunday_counts > 0) & (month_end_counts == midnight_counts)
    # London: 00:00 in winter, 23:00 in summer, and no other time.
    is_london = (count_observations(hours == 0) > 0) & (
        count_observations((hours != 0) & (hours != LONDON_SUMMER_MIDNIGHT)) == 0
    )
    is_shifted = ((midnight_counts >= MIN_TIMESTAMPS) & (has_shifted_weeks | has_shifted_months)) | is_london
    return is_midnight[observations.timestamp_indices] & is_shifted[observations.item_codes]


def _detect_riyadh_closes(days: np.ndarray, hours: np.ndarray) -> np.ndarray:
    """Return a mask of Riyadh's closes, which resemble shifted midnights because it trades Sunday to Thursday."""
    # 12:00 UTC is midnight in Auckland too, but not from November to February, which is summer there.
    is_utc_close = hours == AUCKLAND_WINTER_MIDNIGHT
    is_utc_close &= pd.DatetimeIndex(days[is_utc_close]).month.isin([11, 12, 1, 2]).any()
    # 15:00 Riyadh time equals midnight in Tokyo and Seoul in UTC, but those markets never trade on 1 January.
    is_local_close = hours == TOKYO_MIDNIGHT
    is_local_close &= _has_new_year_trading_day(days[is_local_close] + ONE_DAY)
    return is_utc_close | is_local_close


def _has_new_year_trading_day(days: np.ndarray) -> bool:
    """Return whether `days` is a daily calendar that omits some holidays but includes 1 January."""
    if not (days.astype("datetime64[Y]") == days).any():
        return False
    business_day_count = np.busday_count(days.min(), days.max() + ONE_DAY)
    return business_day_count / 2 < len(np.unique(days)) < business_day_count


def has_trailing_live_quote(dates: np.ndarray) -> bool:
    """Return whether `dates` are monthly or weekly, except for a second date in the last period."""
    for periods in (dates.astype("datetime64[M]"), dates - compute_weekdays(dates) * ONE_DAY):
        steps = np.diff(periods).astype(int)
        if len(steps) > MIN_TIMESTAMPS and steps[-1] == 0 and steps[:-1].all():
            return True
    return False
