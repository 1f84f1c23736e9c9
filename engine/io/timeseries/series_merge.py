"""Joins series on their dates. Exact duplicates are dropped, and conflicting values raise an error."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...dataset import Diagnostic
from ...diagnostics import format_count
from ...errors import TrendtuiError
from ...messages import Message
from ...progress import ProgressMonitor
from ..formats.grid import CHUNK_CELLS, check_size
from .series_plan import SeriesField

RELATIVE_TOLERANCE = 1e-9  # values this close differ only in their formatting
SMALL_MATRIX_CELLS = 20_000_000  # 160 MB, which is acceptable at any sparsity
MAX_CELLS_PER_VALUE = 50  # a century of all listed stocks has about 8


class ConflictingValuesError(TrendtuiError):
    """One item has two different values on one date."""


@dataclass(frozen=True, eq=False)
class RawSeries:
    """One dates × items matrix per field. An item named "" is later named after its file or sheet.

    `kind` is the value type that the file declares, if any: prices, returns (of unknown unit), fractions, percent
    or log.
    """

    dates: np.ndarray
    items: list[str]
    values: dict[SeriesField, np.ndarray]
    kind: str | None
    is_adjusted: bool  # whether the fields account for splits
    diagnostics: Sequence[Diagnostic] = ()
    # Column → item → text, for columns such as the sector.
    item_metadata: dict[str, dict[str, str]] = field(default_factory=dict)

    def fill_missing_names(self, name: str) -> "RawSeries":
        return replace(self, items=[item or name for item in self.items])

    def slice_rows(self, rows: slice) -> "RawSeries":
        values = {field: matrix[rows] for field, matrix in self.values.items()}
        return replace(self, dates=self.dates[rows], values=values)


class FieldMatrices:
    """One dates × items matrix per field, filled incrementally with duplicate detection."""

    def __init__(self, source_name: str, dates: np.ndarray, items: list[str], value_count: int) -> None:
        cell_count = len(dates) * len(items)
        if cell_count > max(SMALL_MATRIX_CELLS, MAX_CELLS_PER_VALUE * value_count):
            raise TrendtuiError(
                Message(
                    "{name} is too sparse for a time series: {value_count:,} values for {item_count:,} series "
                    "on {date_count:,} dates. Export series that share their dates, or pass --kind features "
                    "if each row describes an item.",
                    name=source_name,
                    value_count=value_count,
                    item_count=len(items),
                    date_count=len(dates),
                )
            )
        check_size(source_name, cell_count=cell_count)
        self.source_name, self.dates, self.items = source_name, dates, items
        self.values: dict[SeriesField, np.ndarray] = {}
        self.duplicate_count = 0
        self.ensure_matrix(SeriesField.VALUE)

    def ensure_matrix(self, field: SeriesField) -> np.ndarray:
        if field not in self.values:
            self.values[field] = np.full((len(self.dates), len(self.items)), np.nan, order="F")
        return self.values[field]

    def write_values(
        self, field: SeriesField, row_indices: np.ndarray, column_indices: np.ndarray, values: np.ndarray
    ) -> None:
        """Write the non-missing `values` at `row_indices` and `column_indices`, which broadcast to their shape.

        Raise `ConflictingValuesError` if a cell of the VALUE field receives two different values.
        """
        is_observed, cells = ~np.isnan(values), self.ensure_matrix(field).reshape(-1, order="F")
        flat_indices = (column_indices.astype(np.int64) * len(self.dates) + row_indices)[is_observed]
        values = values[is_observed]
        previous_values = cells[flat_indices]
        # A cell that is written twice keeps only the later index, which detects duplicates without sorting.
        cells[flat_indices] = np.arange(len(flat_indices))
        is_duplicate = (cells[flat_indices] != np.arange(len(flat_indices))) | ~np.isnan(previous_values)
        cells[flat_indices] = values
        if field != SeriesField.VALUE or not is_duplicate.any():
            return
        self.duplicate_count += int(is_duplicate.sum())
        for other_values in (previous_values, cells[flat_indices]):
            for conflict_index in np.flatnonzero(
                np.abs(other_values - values) > RELATIVE_TOLERANCE * np.abs(values)
            )[:1]:
                column, row = divmod(flat_indices[conflict_index], len(self.dates))
                pair = sorted((other_values[conflict_index], values[conflict_index]))
                smaller, larger = (np.format_float_positional(value, min_digits=2) for value in pair)
                raise ConflictingValuesError(
                    Message(
                        "{name} has two values for {item} on {date}: {smaller} and {larger}. Values are never "
                        "averaged: exclude the incorrect row with --skip-lines.",
                        name=self.source_name,
                        item=self.items[column] or "its series",
                        date=self.dates[row],
                        smaller=smaller,
                        larger=larger,
                    )
                )

    def report_duplicates(self, duplicate_row_count: int = 0) -> list[Diagnostic]:
        formatted_count = format_count(
            duplicate_row_count or self.duplicate_count,
            "repeated row" if duplicate_row_count else "repeated value",
        )
        return (
            [Diagnostic("skipped", f"Dropped {formatted_count}, identical to earlier ones.")]
            if self.duplicate_count
            else []
        )


def merge_series(source_name: str, parts: Sequence[RawSeries], monitor: ProgressMonitor) -> RawSeries:
    """Merge `parts` into one `RawSeries` with unique items and unique, sorted dates."""
    kinds = {part.kind for part in parts if part.kind}
    if "prices" in kinds and len(kinds) > 1:
        raise TrendtuiError(f"{source_name} mixes prices and returns. Open the files of one kind.")
    items = list(dict.fromkeys(item for part in parts for item in part.items))
    if len(parts) == 1 and len(items) == len(parts[0].items) and _is_strictly_increasing(parts[0].dates):
        return parts[0]
    days = np.concatenate([part.dates for part in parts]).view(np.int64)
    first_day = days.min(initial=0)
    is_present = np.bincount(days - first_day) > 0
    dates = (first_day + np.flatnonzero(is_present)).view("datetime64[D]")
    row_by_day = np.cumsum(is_present) - 1
    matrices = FieldMatrices(
        source_name, dates, items, sum(part.values[SeriesField.VALUE].size for part in parts)
    )
    column_by_item, filled_columns = {item: index for index, item in enumerate(items)}, set[int]()
    item_metadata: dict[str, dict[str, str]] = {}
    duplicate_row_count = 0
    for part in parts:
        rows = row_by_day[part.dates.view(np.int64) - first_day]
        columns = np.array([column_by_item[item] for item in part.items], int)
        duplicate_count = (
            0
            if _is_strictly_increasing(rows) or _is_strictly_increasing(rows[::-1])
            else len(rows) - len(np.unique(rows))
        )
        is_disjoint = (
            not duplicate_count
            and len(set(part.items)) == len(columns)
            and filled_columns.isdisjoint(columns.tolist())
        )
        chunk_size = max(1, CHUNK_CELLS // max(len(rows), 1))
        for series_field, values in part.values.items():
            for start in range(0, len(columns), chunk_size):
                monitor.check_cancelled()
                chunk = slice(start, start + chunk_size)
                if is_disjoint:  # no conflict is possible, and skipping the check speeds up large directories
                    for column, column_values in zip(columns[chunk], values.T[chunk], strict=True):
                        matrices.ensure_matrix(series_field)[:, column][rows] = column_values
                else:
                    matrices.write_values(series_field, rows[:, None], columns[chunk], values[:, chunk])
        filled_columns.update(columns.tolist())
        duplicate_row_count += duplicate_count
        for column, texts in part.item_metadata.items():
            item_metadata.setdefault(column, {}).update({item: text for item, text in texts.items() if text})
    diagnostics = [
        *dict.fromkeys(diagnostic for part in parts for diagnostic in part.diagnostics),
        *matrices.report_duplicates(duplicate_row_count),
    ]
    is_adjusted = all(part.is_adjusted for part in parts)
    return RawSeries(
        dates, items, matrices.values, min(kinds, default=None), is_adjusted, diagnostics, item_metadata
    )


def _is_strictly_increasing(values: np.ndarray) -> bool:
    return bool((values[1:] > values[:-1]).all())
