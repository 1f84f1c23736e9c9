"""Detects the layout of one table in a grid: its titles, header rows, body rows and column types."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from ...cache import cached_property
from ...config import ReadOptions
from ...dataset import Diagnostic
from ...errors import AmbiguousInputError, TrendtuiError
from ...messages import Message
from ..formats.grid import Grid
from ..name_matching import Vocabulary, deduplicate_names, find_name_index, match_names
from ..numbers import resolve_decimal_style
from .grid_sample import CellType, GridSample, classify_cell, sample_head_and_spaced
from .headers import (
    MAX_PREAMBLE_ROWS,
    count_recognized_names,
    find_header_rows,
    find_transposed_start_row,
    is_index_header_missing,
)

DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
MAX_CHOICES = 60  # columns that an `AmbiguousInputError` lists
MAX_SCANNED_ROWS = 5000
MAX_KEY_COLUMNS = 12  # a ticker column is never further right


class NoDataRowsError(TrendtuiError):
    """A table has a header but no data rows."""

    def __init__(self, source_name: str) -> None:
        super().__init__(
            f"{source_name} has no rows of data under its header. Export it again with the data."
        )


@dataclass(frozen=True, eq=False)
class TableLayout:
    """The structure of one table. Each of `headers` spans all columns, and `body_rows` may include footers."""

    grid: Grid
    preamble_lines: list[str]  # the lines of text above the header
    header_rows: np.ndarray
    headers: list[list[str]]
    body_rows: np.ndarray
    column_types: np.ndarray  # a `CellType` per column; unsampled columns are assumed to be numeric
    sample: GridSample
    options: ReadOptions
    items: Sequence[str] = ()  # the dataset's item IDs, for a table of holdings, labels or `--info` columns
    is_transposed: bool = False
    # The sheet and section name, unique in its file, by which `ReadOptions.sheet` selects the table.
    title: str = ""

    @property
    def name(self) -> str:
        return self.grid.name

    @cached_property
    def column_names(self) -> list[str]:
        """The name of each column, or "", preferring the header row with the most distinct names."""
        if not self.headers:
            return [""] * len(self.column_types)
        best_header = max(self.headers, key=lambda row: (len(set(row) - {""}), count_recognized_names(row)))
        return [next(filter(None, names), "") for names in zip(best_header, *self.headers[::-1], strict=True)]

    @cached_property
    def sampled_numbers(self) -> list[str]:
        in_body = self.sample.rows >= self.body_rows[0]
        return self.sample.text[in_body[:, None] & (self.sample.cell_types == CellType.NUMBER)].tolist()

    @cached_property
    def decimal(self) -> str:
        return resolve_decimal_style(
            self.name, self.sampled_numbers, self.grid.delimiter, self.options.decimal
        )

    def get_column_label(self, column: int) -> str:
        return self.column_names[column] or f"column {column + 1}"

    def build_column_labels(self) -> list[str]:
        """Return a unique label per column. Duplicate names are qualified by their headings, as in `FY23 margin`."""
        name_counts = Counter(self.column_names)
        headings = [forward_fill_header(header) for header in self.headers if any(header[1:])]

        def build_label(column: int, name: str) -> str:
            qualified_name = " ".join(filter(None, (row[column] for row in headings)))
            return (
                qualified_name
                if name and name_counts[name] > 1 and qualified_name
                else self.get_column_label(column)
            )

        return deduplicate_names([build_label(column, name) for column, name in enumerate(self.column_names)])

    def format_cell_reference(self, row: int, column: int) -> str:
        return f"line {row + 1}, {self.get_column_label(column)}: {self.grid.get_row(row, column + 1)[-1]}"

    def find_columns_by_type(self, *cell_types: CellType) -> list[int]:
        return np.flatnonzero(np.isin(self.column_types, cell_types)).tolist()

    def find_columns_by_name(self, vocabulary: Vocabulary, columns: Sequence[int]) -> list[int]:
        """Return the `columns` whose names are in `vocabulary`, in order of priority."""
        matching_columns = [column for column in columns if self.column_names[column] in vocabulary]
        return sorted(matching_columns, key=lambda column: vocabulary.rank_name(self.column_names[column]))

    def sample_cells(self, columns: Sequence[int]) -> np.ndarray:
        return self.grid.get_text(
            sample_head_and_spaced(self.body_rows, 20, 20), np.array(columns, dtype=int)
        )

    @cached_property
    def matched_items(self) -> set[str]:
        """The `items` that are listed in the best-matching one of the first columns."""
        rows, columns = self.body_rows[:MAX_SCANNED_ROWS], range(min(len(self.column_types), MAX_KEY_COLUMNS))
        column_matches = (
            match_names(self.grid.factorize_column(rows, column)[1], self.items) for column in columns
        )
        return set(max(column_matches, key=len, default={}).values())

    def resolve_column(self, requested_name: str, option: str) -> int:
        """Return the index of the column `requested_name`, which is the value of the `ReadOptions` field `option`.

        Raise `AmbiguousInputError` if there is no such column.
        """
        column = find_name_index(requested_name, self.build_column_labels())
        if column is None:
            question = f"{self.name} has no column {requested_name}. Which one is meant?"
            raise build_ambiguous_column_error(question, option, self.build_column_labels())
        return column

    def check_row_widths(self, rows: np.ndarray) -> None:
        """Raise `TrendtuiError` if an unquoted delimiter, as in 1,480.00, makes a row longer than the header."""
        row_lengths = self.grid.row_lengths
        if (
            not self.headers
            or not self.grid.delimiter
            or row_lengths.max() == row_lengths[self.header_rows].max()
        ):
            return
        column_count = max((column + 1 for column, name in enumerate(self.column_names) if name), default=0)
        long_rows = rows[row_lengths[rows] > max(row_lengths[self.header_rows].max(), column_count)][:1000]
        for row, (extra_cell,) in zip(
            long_rows, self.grid.get_text(long_rows, np.array([column_count])), strict=True
        ):
            if extra_cell and classify_cell(extra_cell) == self.column_types[column_count - 1]:
                template = (
                    "Line {line} of {name} has more cells than its header: a value may contain "
                    "'{delimiter}'. Export it with quotation marks, or skip the line with --skip-lines."
                )
                raise TrendtuiError(
                    Message(template, line=row + 1, name=self.name, delimiter=self.grid.delimiter)
                )

    def build_diagnostics(self) -> list[Diagnostic]:
        """Return diagnostics that report the detected orientation, header, encoding and decimal style."""
        diagnostics = list(self.grid.diagnostics)
        if self.is_transposed:
            text = "The table lies on its side, so its rows are read as columns."
            diagnostics.append(Diagnostic("read", text, option="--orientation"))
        else:
            lines = ", ".join(str(row + 1) for row in self.header_rows)
            text = f"The columns are named on line {lines}." if lines else "No line names the columns."
            diagnostics.append(Diagnostic("read", text, option="--header-row"))
        if self.grid.delimiter and self.grid.encoding:
            text = f"The text is {self.grid.encoding}, separated by {DELIMITER_NAMES[self.grid.delimiter]}."
            diagnostics.append(Diagnostic("read", text.replace("_", "-"), option="--encoding"))
        if self.decimal == "comma":
            diagnostics.append(Diagnostic("read", "Numbers have a decimal comma.", option="--decimal"))
        return diagnostics

    def apply_to_grid(self, grid: Grid, start_rows: np.ndarray) -> "TableLayout | None":
        """Return this layout for the concatenated files that begin at `start_rows` of `grid`.

        Return None unless every file has the same header as this table.
        """
        header_rows, non_empty_rows = (start_rows[:, None] + self.header_rows).ravel(), grid.non_empty_rows
        if non_empty_rows[-1] <= header_rows[-1] or (np.diff(header_rows) <= 0).any():
            return None
        if grid.get_text(header_rows, np.arange(grid.row_lengths.max())).tolist() != self.headers * len(
            start_rows
        ):
            return None
        is_body = np.ones(len(grid.row_lengths), dtype=bool)
        is_body[start_rows[:, None] + np.arange(self.header_rows[-1] + 1)] = False
        return replace(self, grid=grid, body_rows=non_empty_rows[is_body[non_empty_rows]])


def detect_layout(
    grid: Grid, rows: np.ndarray, sample: GridSample, options: ReadOptions, items: Sequence[str]
) -> TableLayout:
    """Return the layout of the table in `rows` of `grid`, transposing the grid first if necessary.

    `items` are the dataset's item IDs if the table accompanies a dataset, as holdings or labels do, and are otherwise
    empty.
    """
    transposed_start = None if options.orientation else find_transposed_start_row(sample, items)
    is_transposed = options.orientation == "sideways" or transposed_start is not None
    if is_transposed:
        grid = grid.transpose_rows(rows[rows >= (transposed_start or 0)])
        rows = grid.non_empty_rows
        sample = GridSample.from_grid(grid, rows, options.date_column)
    if options.header_row is not None and not is_transposed:
        first, stop = 0, min(options.header_row, 1)
    elif grid.header_row_count and rows[0] < grid.header_row_count:
        first, stop = 0, int(rows.searchsorted(grid.header_row_count))
    else:
        first, stop = find_header_rows(sample, items)
    if stop >= len(sample.rows):
        raise NoDataRowsError(grid.name)
    column_count, header_rows = int(grid.row_lengths[rows].max()), sample.rows[first:stop]
    headers = grid.get_text(header_rows, np.arange(column_count)).tolist()
    body_rows = rows[rows.searchsorted(sample.rows[stop - 1], side="right") :] if stop else rows
    if len(headers) == 1 and is_index_header_missing(grid, sample, stop, column_count):
        headers = [["", *headers[0][:-1]]]
    column_types = np.full(column_count, CellType.NUMBER)
    column_types[sample.columns] = sample.infer_column_types(slice(stop, None))
    is_filled = sample.cell_types != CellType.EMPTY
    if headers and len(body_rows) > MAX_PREAMBLE_ROWS:  # ignore an unnamed column with a single cell
        column_types[sample.columns[(is_filled.sum(axis=0) == 1) & ~is_filled[:stop].any(axis=0)]] = (
            CellType.EMPTY
        )
    preamble_lines = [" ".join(filter(None, row)) for row in sample.text[:first]]
    return TableLayout(
        grid,
        preamble_lines,
        header_rows,
        headers,
        body_rows,
        column_types,
        sample,
        options,
        items,
        is_transposed,
    )


def build_ambiguous_column_error(
    question: str, option: str, column_names: Sequence[str]
) -> AmbiguousInputError:
    return AmbiguousInputError(question, option, [(name, "") for name in column_names[:MAX_CHOICES]])


def forward_fill_header(row: Sequence[str]) -> list[str]:
    """Fill the empty cells of a header `row` from the left, because a merged cell has text only in its first column."""
    return [row[index] for index in accumulate((index if text else 0 for index, text in enumerate(row)), max)]
