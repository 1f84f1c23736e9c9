"""Finds the tables of a file, across its sheets and stacked vertically within each sheet."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...config import ReadOptions
from ...errors import AmbiguousInputError
from .. import vendors
from ..formats.grid import Grid
from ..name_matching import deduplicate_names, find_name_index, fold_text, is_ticker_like
from .grid_sample import CellType, GridSample, classify_cell, classify_cells
from .table_structure import NoDataRowsError, TableLayout, detect_layout

MAX_FULL_SCAN_ROWS = 300  # in a longer grid, only candidate rows are tested as headers
MAX_CANDIDATE_ROWS = 20_000
MAX_SCANNED_COLUMNS = 30
MIN_TEXT_TABLE_ROWS = 3  # fewer rows without numbers are titles, not a table
HEADER_WINDOW_ROWS = 6  # the maximum distance from a header to its first numbers, or back to its title


def find_tables(grids: Sequence[Grid], options: ReadOptions, items: Sequence[str] = ()) -> list[TableLayout]:
    """Return all tables of `grids` in order, each with a unique title. Raise `NoDataRowsError` if there are none."""
    layouts, titles = [], []
    for grid in grids:
        grid_layouts = _find_grid_tables(grid, options, items)
        for number, layout in enumerate(grid_layouts, 1):
            section = (
                (_get_section_heading(layout) or f"table {number}")
                if len(grid_layouts) > 1 or not grid.sheet
                else ""
            )
            titles.append(": ".join(filter(None, (grid.sheet, section))))
        layouts += grid_layouts
    if not layouts:
        raise NoDataRowsError(grids[0].name)
    return [
        replace(layout, title=title) for layout, title in zip(layouts, deduplicate_names(titles), strict=True)
    ]


def find_tables_by_name(layouts: Sequence[TableLayout], requested_name: str) -> list[TableLayout]:
    """Return the tables that match `requested_name`: by title, else by sheet, else by a unique phrase in the titles."""
    if (index := find_name_index(requested_name, [layout.title for layout in layouts])) is not None:
        return [layouts[index]]
    if (
        index := find_name_index(requested_name, [layout.grid.sheet or "" for layout in layouts])
    ) is not None:
        return [layout for layout in layouts if layout.grid is layouts[index].grid]
    phrase = re.compile(rf"(?<!\w){re.escape(fold_text(requested_name))}(?!\w)")
    matches = [
        layout
        for layout in layouts
        if phrase.search(fold_text("\n".join([layout.title, *layout.preamble_lines])))
    ]
    return matches if len(matches) == 1 else []


def merge_same_header_tables(layouts: Sequence[TableLayout]) -> list[TableLayout]:
    """Merge consecutive tables that have the same header but different items, such as one per sector or account."""
    merged = list(layouts[:1])
    for layout in layouts[1:]:
        previous, text_columns = merged[-1], merged[-1].find_columns_by_type(CellType.TEXT)
        if text_columns and _have_same_header(previous, layout):
            key_column = [*previous.find_columns_by_name(vendors.TICKER, text_columns), *text_columns][0]
            previous_keys, keys = (
                set(table.grid.factorize_column(table.body_rows, key_column)[1])
                for table in (previous, layout)
            )
            if len(keys & previous_keys) < len(keys) / 2:
                merged[-1] = _append_body_rows(previous, layout)
                continue
        merged.append(layout)
    return merged


def _have_same_header(layout: TableLayout, other: TableLayout) -> bool:
    return layout.grid is other.grid and layout.headers == other.headers


def _append_body_rows(layout: TableLayout, continuation: TableLayout) -> TableLayout:
    return replace(layout, body_rows=np.concatenate([layout.body_rows, continuation.body_rows]))


def _get_section_heading(layout: TableLayout) -> str:
    has_section_marker = layout.column_names[1:2] == [vendors.SECTION_MARKER]
    return layout.column_names[0] if has_section_marker else "".join(layout.preamble_lines[-1:])


def _find_grid_tables(grid: Grid, options: ReadOptions, items: Sequence[str]) -> list[TableLayout]:
    """Return the tables of `grid`. A section that repeats the previous header without a new title continues it."""
    rows = grid.non_empty_rows
    if options.skip_lines or options.header_row:
        rows = rows[~np.isin(rows + 1, options.skip_lines) & (rows + 1 >= (options.header_row or 0))]
    if not len(rows):
        return []
    sample, layouts = GridSample.from_grid(grid, rows, options.date_column), list[TableLayout]()
    for section_rows in np.split(rows, _find_section_starts(grid, rows, sample)):
        section_sample = (
            sample
            if len(section_rows) == len(rows)
            else GridSample.from_grid(grid, section_rows, options.date_column)
        )
        with suppress(NoDataRowsError):
            layout = detect_layout(grid, section_rows, section_sample, options, items)
            options = replace(options, header_row=None)  # it applies only to the first table
            if (
                layouts
                and _have_same_header(layouts[-1], layout)
                and set(layout.preamble_lines) <= set(layouts[-1].preamble_lines)
            ):
                layout = _append_body_rows(layouts.pop(), layout)
            layouts.append(layout)
    return layouts


def _find_section_starts(grid: Grid, rows: np.ndarray, sample: GridSample) -> list[int]:
    """Return the indices into `rows` at which each table after the first starts, including its titles."""
    if grid.header_row_count or len(rows) < 3:
        return []
    steps = np.diff(rows, prepend=rows[0])
    is_after_gap = steps > steps[1:].min()  # some files leave every other line empty
    columns = np.arange(min(MAX_SCANNED_COLUMNS, len(sample.columns)))
    starts, last_header = [0], -HEADER_WINDOW_ROWS
    for index in _find_header_candidates(grid, rows, sample, is_after_gap):
        if index == 0 or not _is_header_candidate(grid.get_row(rows[index], len(columns))):
            continue
        window_start = max(index - HEADER_WINDOW_ROWS, starts[-1])
        text = grid.get_text(rows[window_start : index + HEADER_WINDOW_ROWS], columns)
        cell_types, header_offset = classify_cells(text), index - window_start
        if text[header_offset, 1] == vendors.SECTION_MARKER:
            starts.append(index)
            continue
        title_offset = header_offset  # a title row has a single cell, which is not a date
        while (
            title_offset
            and np.count_nonzero(cell_types[title_offset - 1]) == 1
            and cell_types[title_offset - 1].max() != CellType.DATE
        ):
            title_offset -= 1
        is_separated = title_offset < header_offset or is_after_gap[index]
        # Another table must precede the header: one with values, or else a few rows of text.
        follows_text = is_separated and min(title_offset, index - last_header - 1) >= MIN_TEXT_TABLE_ROWS
        preceding_row_count = (
            title_offset
            if follows_text
            else int(_is_number_or_date(cell_types[:title_offset]).any(axis=1).sum())
        )
        if preceding_row_count and _is_section_header(
            text[header_offset],
            cell_types[header_offset:],
            cell_types[title_offset - 1],
            is_separated,
            preceding_row_count,
        ):
            starts.append(window_start + title_offset)
            last_header = index
    return starts[1:]


def _find_header_candidates(
    grid: Grid, rows: np.ndarray, sample: GridSample, is_after_gap: np.ndarray
) -> np.ndarray:
    """Return the indices into `rows` of possible headers.

    In a long grid, these are the rows after a gap, and those without a digit in the column that has the most dates
    and numbers.
    """
    if len(rows) <= MAX_FULL_SCAN_ROWS:
        return np.arange(len(rows))
    column_scores = 2 * (sample.cell_types == CellType.DATE).sum(axis=0) + (
        sample.cell_types == CellType.NUMBER
    ).sum(axis=0)
    column, is_candidate = sample.columns[column_scores.argmax()], is_after_gap.copy()
    is_candidate[1:] |= is_after_gap[:-1]  # the row after a title
    if column_scores.any() and not grid.is_typed:
        cells = pa.chunked_array(
            block.get_column(block_rows, column) for block, block_rows in grid.iter_blocks(rows)
        )
        non_digit_indices = np.flatnonzero(pc.or_(pc.less(cells, "0"), pc.greater_equal(cells, ":")))
        codes, texts = grid.encode_column(rows[non_digit_indices], column)
        is_word = pc.invert(pc.match_substring_regex(texts, r"\d")).to_numpy(zero_copy_only=False)
        # Above a date column the header cell may be empty; above any other it must be text.
        if sample.infer_column_types(slice(None))[column_scores.argmax()] != CellType.DATE:
            is_word[is_word] = [
                classify_cell(text) == CellType.TEXT for text in texts.filter(is_word).to_pylist()
            ]
        is_candidate[non_digit_indices] |= is_word[codes]
    return np.flatnonzero(is_candidate)[:MAX_CANDIDATE_ROWS]


def _is_number_or_date(cell_types: np.ndarray) -> np.ndarray:
    return (cell_types == CellType.NUMBER) | (cell_types == CellType.DATE)


def _is_key_header(name: str) -> bool:
    """Return whether `name` is the header of a date or ID column. COIN and FUND are not, as they may be tickers."""
    is_id = name in vendors.ID and not is_ticker_like(name)
    return is_id or name in vendors.DATE or name in vendors.TICKER


def _is_header_candidate(row: list[str]) -> bool:
    cell_types = [classify_cell(text) for text in row if text]
    return len(cell_types) >= 2 and (CellType.NUMBER not in cell_types or _is_key_header(row[0]))


def _is_section_header(
    text: np.ndarray,
    cell_types: np.ndarray,
    preceding_types: np.ndarray,
    is_separated: bool,
    preceding_row_count: int,
) -> bool:
    """Return whether the row `text` is the header of another table.

    `cell_types` covers that row and the next few, and `preceding_types` covers the last row before its titles.
    `is_separated` is true if a blank line or a title precedes the row.
    """
    header_types, names = cell_types[0], text[cell_types[0] != CellType.EMPTY]
    has_unique_names = len(set(names)) == len(names)
    is_distinct_section = is_separated and has_unique_names
    if (
        is_distinct_section
        and len(cell_types) > 1
        and (_is_key_header(text[0]) or (header_types == CellType.DATE).sum() > 2)
    ):
        return True
    value_mask = next(
        (_is_number_or_date(row) for row in cell_types[1:] if _is_number_or_date(row).any()), None
    )
    if (
        value_mask is None
        or _is_number_or_date(header_types).any()
        or (header_types[value_mask] == CellType.TEXT).mean() <= 0.5
    ):
        return False
    if is_distinct_section:
        return True
    # Without a blank line or title before it, the row could be an item with remarks instead of numbers.
    interrupts_dates = has_unique_names and preceding_types[0] == CellType.DATE and value_mask.sum() > 2
    return preceding_row_count > 1 and (interrupts_dates or any(map(_is_key_header, names)))


def build_ambiguous_table_error(
    question: str, layouts: Sequence[TableLayout], option: str = "sheet"
) -> AmbiguousInputError:
    """Build an error that lists `layouts`, with their sizes, as the choices for `option`."""
    sizes = [
        f"{len(layout.body_rows):,} rows × {np.count_nonzero(layout.column_types):,} columns"
        for layout in layouts
    ]
    return AmbiguousInputError(
        question, option, [(layout.title, size) for layout, size in zip(layouts, sizes, strict=True)]
    )
