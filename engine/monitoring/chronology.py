"""Checks that the later side of a comparison is not older than the earlier side."""

from datetime import date

import numpy as np
import pandas as pd

from ..analysis import Analysis
from ..errors import TrendtuiError
from ..io import is_date, is_period_name, parse_date_column
from .item_alignment import ItemAlignment

MAX_SAMPLED_CELLS = 20  # per text column, to decide whether it holds dates


def check_chronological_order(earlier: Analysis, later: Analysis, alignment: ItemAlignment) -> None:
    """Raise `TrendtuiError` if the data of `later` is older than that of `earlier`."""
    if earlier.as_of and later.as_of:
        dates = (earlier.as_of, later.as_of) if later.as_of < earlier.as_of else None
    else:
        dates = _find_reversed_dates(earlier, later, alignment)
    if dates:
        raise TrendtuiError(
            f"The later data, {later.dataset.name} as of {dates[1]}, is older than the earlier analysis, "
            f"which is as of {dates[0]}. Give newer data, or save the older period and compare from that."
        )


def _find_reversed_dates(
    earlier: Analysis, later: Analysis, alignment: ItemAlignment
) -> tuple[date, date] | None:
    """Return the newest date of each table if a date column goes backwards and none goes forwards; otherwise None.

    A column's direction is that of the items in both tables, because an attribute such as an opening date also loses
    its newest value when an item leaves. Without such items, only a column named as a period counts.
    """
    reversed_dates = None
    for column in earlier.dataset.text_data.columns.intersection(later.dataset.text_data.columns):
        earlier_dates, later_dates = _parse_dates(earlier, column), _parse_dates(later, column)
        if earlier_dates is None or later_dates is None:
            continue
        newest_dates = earlier_dates.max().date(), later_dates.max().date()
        if len(alignment.later_indices):
            before = earlier_dates.to_numpy()[alignment.earlier_indices]
            after = later_dates.to_numpy()[alignment.later_indices]
            net_forward_count = np.sum(after > before) - np.sum(after < before)
        elif is_period_name(column):
            net_forward_count = (newest_dates[1] - newest_dates[0]).days
        else:
            continue
        if net_forward_count > 0:
            return None
        if net_forward_count < 0 and newest_dates[1] < newest_dates[0]:
            reversed_dates = reversed_dates or newest_dates
    return reversed_dates


def _parse_dates(analysis: Analysis, column: str) -> pd.Series | None:
    """Return the date of each analyzed item in the text column `column`, or None if it does not hold dates."""
    cells = analysis.dataset.text_data[column].reindex(analysis.preprocessed.items)
    samples = cells[cells != ""][:MAX_SAMPLED_CELLS]
    # Numeric codes can be parsed as serial days, so a number is a date only under a period's name.
    if not (is_period_name(column) or any(map(is_date, samples))):
        return None
    try:
        dates = parse_date_column(
            analysis.dataset.name, cells, analysis.config.source.read_options.date_order
        )
    except TrendtuiError:  # a saved analysis does not store --date-order, so these dates are ambiguous
        return None
    return dates if dates.notna().any() else None
