"""Converts a `RawSeries` into a `Dataset` of prices or simple returns."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...dataset import Dataset, Diagnostic
from ...diagnostics import build_list_diagnostics, format_count
from ...errors import TrendtuiError
from ...progress import ProgressMonitor
from ..dates import get_frequency_name, infer_periods_per_year
from ..numbers import SENTINELS
from .daily_aggregation import has_trailing_live_quote
from .series_merge import RawSeries
from .series_plan import SeriesField
from .total_returns import adjust_to_total_return, apply_delisting_returns
from .units import UNIT_DESCRIPTIONS, infer_unit, to_simple_returns

MAX_CITED_VALUES = 10_000
UNKNOWN_DIVIDENDS_MESSAGE = (
    "The file does not say whether its prices include dividends. Without them, returns are too low."
)


def build_series_dataset(
    name: str, raw_series: RawSeries, requested_kind: str | None, monitor: ProgressMonitor
) -> Dataset:
    """Return the dataset for `raw_series`, whose `values` are modified in place."""
    fields, dates, items = dict(raw_series.values), raw_series.dates, np.array(raw_series.items, dtype=object)
    diagnostics = [*raw_series.diagnostics, *_mask_sentinels(fields[SeriesField.VALUE])]
    is_adjusted = raw_series.is_adjusted
    periods_per_year = infer_periods_per_year(dates)
    unit = infer_unit(name, fields[SeriesField.VALUE], raw_series.kind, requested_kind, periods_per_year)
    values = fields[SeriesField.VALUE] = to_simple_returns(fields[SeriesField.VALUE], unit)
    diagnostics += _mask_invalid_values(values, unit, items, dates)
    if unit == "prices":
        adjustment_diagnostics, has_split_in_returns = adjust_to_total_return(
            fields, raw_series.items, periods_per_year, monitor
        )
        diagnostics, is_adjusted = diagnostics + adjustment_diagnostics, is_adjusted or has_split_in_returns
        if raw_series.kind != "prices" and len(fields) == 1:
            diagnostics.append(Diagnostic("read", UNKNOWN_DIVIDENDS_MESSAGE))
    else:
        diagnostics, is_adjusted = diagnostics + apply_delisting_returns(fields, unit), True
    if has_trailing_live_quote(dates):
        message = f"The last row, {dates[-1]}, is a second one in its period. It is merged into {dates[-2]}."
        diagnostics.append(Diagnostic("skipped", message))
        merged = values[-1] if unit == "prices" else (1 + np.nan_to_num(values[-2])) * (1 + values[-1]) - 1
        values[-2], dates = np.where(np.isnan(merged), values[-2], merged), dates[:-1]

    has_values = ~np.isnan(values).all(axis=0)
    diagnostics += build_list_diagnostics(
        "skipped", "Dropped for having no values", items[~has_values].tolist()
    )
    if not has_values.any():
        raise TrendtuiError(
            f"No series in {name} has a valid value. Check that it contains prices or returns."
        )
    index, columns = pd.DatetimeIndex(dates, name="date"), pd.Index(items[has_values], dtype=str)

    def build_frame(matrix: np.ndarray) -> pd.DataFrame:
        retained = matrix[: len(dates)] if has_values.all() else matrix[: len(dates), has_values]
        return pd.DataFrame(retained, index, columns, copy=False)

    volume = fields.get(SeriesField.VOLUME)
    if volume is not None:
        volume[volume < 0] = np.nan  # negative volumes are missing-value codes
    date_count = format_count(len(dates), f"{get_frequency_name(periods_per_year)} date")
    date_range = f"{date_count} from {dates[0]} to {dates[-1]}"
    summary = Diagnostic(
        "read",
        f"Read {len(columns):,} series as {UNIT_DESCRIPTIONS[unit]}, on {date_range}.",
        option="--kind",
    )
    empty_frame = pd.DataFrame(index=columns)
    dataset = Dataset(
        name, "prices" if unit == "prices" else "returns", build_frame(values), empty_frame, empty_frame
    )
    volume_frame = build_frame(volume) if volume is not None and (volume > 0).any() else None
    return replace(dataset, diagnostics=(summary, *diagnostics), is_adjusted=is_adjusted, volume=volume_frame)


def _mask_invalid_values(
    values: np.ndarray, unit: str, items: np.ndarray, dates: np.ndarray
) -> list[Diagnostic]:
    """Set non-positive prices, or returns below -1, to NaN in place, and report them."""
    is_invalid = values <= 0 if unit == "prices" else values < -1
    if not is_invalid.any():
        return []
    cell_references = [
        f"{items[j]} {dates[i]} ({values[i, j]:g})" for i, j in np.argwhere(is_invalid)[:MAX_CITED_VALUES]
    ]
    values[is_invalid] = np.nan
    description = "Zero or negative prices" if unit == "prices" else "Returns below −100%"
    return build_list_diagnostics("suspicious", f"{description}, treated as missing", cell_references)


def _mask_sentinels(values: np.ndarray) -> list[Diagnostic]:
    """Set the missing-value codes in `SENTINELS` to NaN in place, and report them."""
    may_have_sentinels = np.fmin.reduce(values, axis=None, initial=0) <= max(SENTINELS)  # faster than isin
    if not may_have_sentinels or not (is_sentinel := np.isin(values, SENTINELS)).any():
        return []
    formatted_sentinels = " and ".join(f"{sentinel:g}" for sentinel in np.unique(values[is_sentinel]))
    values[is_sentinel] = np.nan
    return [
        Diagnostic(
            "read", f"Read {formatted_sentinels} as missing, in {format_count(is_sentinel.sum(), 'cell')}."
        )
    ]
