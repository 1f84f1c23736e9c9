"""Extracts the values of a time series table according to its `SeriesPlan`."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics
from .. import vendors
from ..formats.grid import CHUNK_CELLS
from ..name_matching import merge_name_variants, normalize_id
from ..numbers import read_numbers
from .daily_aggregation import Observations, aggregate_daily, needs_time_of_day
from .series_merge import FieldMatrices, RawSeries
from .series_plan import SeriesField, SeriesPlan

MAX_CITED_CELLS = 50
SPLIT_RATIO_PATTERN = re.compile(r"(\d+\.?\d*)[ -]*(?::|/|for)[ -]*([1-9]\d*\.?\d*)")  # new shares for old


def extract_series(plan: SeriesPlan) -> RawSeries:
    """Return the series that `plan` describes. The dates of a wide table may still be duplicated or unsorted."""
    time_index, diagnostics = plan.time_index, [*plan.diagnostics, *plan.time_index.diagnostics]
    values = {field: _read_field(plan, field, diagnostics) for field in plan.field_names}
    if plan.key_column is not None:
        return _read_long_format(plan, plan.key_column, values, diagnostics)
    if not needs_time_of_day(time_index.timestamps):
        days = time_index.timestamps.astype("datetime64[D]")[time_index.timestamp_indices]
        return RawSeries(days, plan.items, values, plan.kind, plan.is_adjusted, diagnostics)
    # Each series may have different times of day, so convert the non-missing values to long format first.
    rows, columns = np.nonzero(~np.isnan(values[SeriesField.VALUE]))
    item_codes, items = pd.Index(plan.items).factorize()
    observed_values = {field: matrix[rows, columns] for field, matrix in values.items()}
    observations = Observations(
        time_index.timestamps,
        time_index.timestamp_indices[rows],
        item_codes[columns],
        observed_values,
        plan.kind,
    )
    return _pivot_observations(plan, observations, items.tolist(), diagnostics)


def _read_long_format(
    plan: SeriesPlan, key_column: int, values: dict[SeriesField, np.ndarray], diagnostics: list[Diagnostic]
) -> RawSeries:
    item_codes, items = _encode_items(plan, key_column, diagnostics)
    if plan.ticker_column is not None:
        items = _build_display_names(items, _find_latest_text(plan, plan.ticker_column, item_codes))
    item_metadata = {
        plan.layout.column_names[column]: dict(
            zip(items, _find_latest_text(plan, column, item_codes), strict=True)
        )
        for column in plan.metadata_columns
    }
    rows: np.ndarray | slice = slice(None)
    if "" in items and len(items) > 1:
        unnamed_code = items.index("")
        unnamed_count = np.sum(item_codes == unnamed_code)
        message = f"Rows skipped for having no {plan.layout.get_column_label(key_column)}: {unnamed_count:,}."
        diagnostics.append(Diagnostic("skipped", message))
        rows = item_codes != unnamed_code
        item_codes = item_codes - (item_codes > unnamed_code)
        items = [*filter(None, items)]
    time_index, row_values = plan.time_index, {field: matrix[rows, 0] for field, matrix in values.items()}
    observations = Observations(
        time_index.timestamps, time_index.timestamp_indices[rows], item_codes[rows], row_values, plan.kind
    )
    return replace(_pivot_observations(plan, observations, items, diagnostics), item_metadata=item_metadata)


def _pivot_observations(
    plan: SeriesPlan, observations: Observations, items: list[str], diagnostics: list[Diagnostic]
) -> RawSeries:
    """Aggregate `observations` by day, and pivot them to one dates × items matrix per field."""
    observations = aggregate_daily(plan, observations, diagnostics)
    dates, date_indices = np.unique(observations.timestamps.astype("datetime64[D]"), return_inverse=True)
    matrices = FieldMatrices(plan.layout.name, dates, items, len(observations.item_codes))
    for start in range(0, len(observations.item_codes), CHUNK_CELLS):
        plan.layout.grid.monitor.check_cancelled()
        chunk = slice(start, start + CHUNK_CELLS)
        for field, values in observations.values.items():
            matrices.write_values(
                field,
                date_indices[observations.timestamp_indices[chunk]],
                observations.item_codes[chunk],
                values[chunk],
            )
    return RawSeries(
        dates,
        items,
        matrices.values,
        observations.kind,
        plan.is_adjusted,
        diagnostics + matrices.report_duplicates(),
    )


def _read_field(plan: SeriesPlan, field: SeriesField, diagnostics: list[Diagnostic]) -> np.ndarray:
    """Return the values of `field` as dated rows × `plan.columns[field]`, with NaN where a column is None."""
    layout, rows, field_name = plan.layout, plan.time_index.rows, plan.field_names[field]
    columns = [column for column in plan.columns[field] if column is not None]
    values, is_unparsed = read_numbers(layout.grid, rows, columns, layout.decimal)
    if plan.field_column is not None:
        is_other_field = layout.grid.map_column(rows, plan.field_column, lambda text: text != field_name)
        values[is_other_field], is_unparsed[is_other_field] = np.nan, False
    if field == SeriesField.SPLIT:
        for index in np.flatnonzero(is_unparsed.any(axis=0)):
            values[is_unparsed[:, index], index] = layout.grid.map_column(
                rows[is_unparsed[:, index]], columns[index], _parse_split_ratio
            )
    if field == SeriesField.VALUE and is_unparsed.any():
        cell_references = [
            layout.format_cell_reference(rows[i], columns[j])
            for i, j in np.argwhere(is_unparsed)[:MAX_CITED_CELLS]
        ]
        heading = f"{is_unparsed.sum():,} cells of {layout.name} are not numbers, and count as missing"
        diagnostics += build_list_diagnostics("suspicious", heading, cell_references, 4)
    if field_name in vendors.SPLIT_RATIO_MINUS_ONE:
        values += 1
    if field_name in vendors.SIGNED_CLOSE and (values < 0).any():
        values = np.abs(values)
        diagnostics.append(
            Diagnostic("read", f"A negative {field_name} marks a bid/ask midpoint: its size is the price.")
        )
    if len(columns) == len(plan.columns[field]):
        return values
    padded = np.full((len(rows), len(plan.columns[field])), np.nan)
    padded[:, [column is not None for column in plan.columns[field]]] = values
    return padded


def _parse_split_ratio(text: str) -> float:
    match = SPLIT_RATIO_PATTERN.fullmatch(text)
    return float(match[1]) / float(match[2]) if match else np.nan


def _encode_items(
    plan: SeriesPlan, key_column: int, diagnostics: list[Diagnostic]
) -> tuple[np.ndarray, list[str]]:
    """Return the item code of each dated row, and the item names that the codes index."""
    item_codes, items = plan.layout.grid.factorize_column(plan.time_index.rows, key_column)
    items = [*map(normalize_id, items)]
    if "" in items[1:] and np.count_nonzero(is_named := item_codes != items.index("")) == len(items) - 1 > 1:
        # Each item is named once, as in a pivot table, so the name also applies to the rows below it.
        item_codes, items = np.cumsum(is_named) - 1, [*filter(None, items)]
    return merge_name_variants(item_codes, items, plan.time_index.timestamp_indices, diagnostics)


def _find_latest_text(plan: SeriesPlan, column: int, item_codes: np.ndarray) -> list[str]:
    """Return, for each item, its most recent non-empty text in `column`."""
    text_codes, texts = plan.layout.grid.factorize_column(plan.time_index.rows, column)
    ranks = np.argsort(np.argsort(plan.time_index.timestamps)) + 1
    recency = np.where(np.array([*map(bool, texts)])[text_codes], ranks[plan.time_index.timestamp_indices], 0)
    max_keys = np.zeros(item_codes.max() + 1, dtype=np.int64)
    np.maximum.at(max_keys, item_codes, recency * len(texts) + text_codes)  # packs both into one sort key
    return [texts[code] for code in max_keys % len(texts)]


def _build_display_names(keys: list[str], tickers: list[str]) -> list[str]:
    """Return each item's ticker, followed by its key if several items share that ticker."""
    ticker_counts = Counter(tickers)
    return [
        key if not (key and ticker) else f"{ticker} ({key})" if ticker_counts[ticker] > 1 else ticker
        for key, ticker in zip(keys, tickers, strict=True)
    ]
