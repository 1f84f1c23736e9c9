"""Groups dates into calendar months, quarters or years."""

from datetime import date

import numpy as np

MONTHS_PER_PERIOD = {"month": 1, "quarter": 3, "year": 12}
_MONTH_NAMES = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def find_period_end_indices(dates: np.ndarray, period: str) -> np.ndarray:
    """Return the index of the last of the sorted `dates` in each calendar `period` that has any."""
    period_numbers = dates.astype("datetime64[M]").astype(int) // MONTHS_PER_PERIOD[period]
    return np.append(np.flatnonzero(np.diff(period_numbers)), len(dates) - 1)


def format_period(day: date, period: str) -> str:
    """Return the name of the `period` that contains `day`: "2016-03", "2016 Q1" or "2016"."""
    if period == "month":
        return f"{day:%Y-%m}"
    return f"{day.year} Q{(day.month + 2) // 3}" if period == "quarter" else str(day.year)


def format_period_header(day: date, period: str) -> str:
    """Return the short name of the `period` that contains `day`: "Mar16", "16Q1" or "2016"."""
    if period == "month":
        return f"{_MONTH_NAMES[day.month - 1]}{day:%y}"
    return f"{day:%y}Q{(day.month + 2) // 3}" if period == "quarter" else str(day.year)
