"""Selects the table of a file that contains the data, the holdings, the `--info` columns or the labels.

An *auxiliary* table is any input other than the data to cluster. `items` are the IDs of the dataset's tickers or rows,
which such a table is expected to list.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..config import DataInput, ReadOptions
from ..dataset import Diagnostic
from ..diagnostics import build_list_diagnostics, format_truncated_list
from ..errors import TrendtuiError
from ..messages import Message
from ..progress import ProgressMonitor
from . import vendors
from .formats.files import open_files, read_grids
from .formats.grid import Grid
from .layout.grid_sample import CellType, classify_cell
from .layout.sections import (
    build_ambiguous_table_error,
    find_tables,
    find_tables_by_name,
    merge_same_header_tables,
)
from .layout.table_structure import TableLayout
from .performance.column_names import offer_performance_kind
from .timeseries.extraction import extract_series
from .timeseries.series_merge import RawSeries, merge_series
from .timeseries.series_plan import SeriesPlan
from .timeseries.shape_detection import plan_time_series

MIN_NUMERIC_CELLS = 10  # cover sheets and lists of settings have almost none
# Relative to the longest table on a sheet. It excludes a few rows of statistics above the data.
MIN_TABLE_ROW_FRACTION = 0.25
MIN_TABLE_ROWS = 10


@dataclass(frozen=True, eq=False)
class FileContents:
    """The parsed contents of a file: a time series with its plans, or else a table with one row per item."""

    layout: TableLayout
    diagnostics: list[Diagnostic]
    time_series: RawSeries | None = None
    plans: Sequence[SeriesPlan] = ()
    is_sheet_selected: bool = False  # whether `ReadOptions.sheet` matched a table
    has_other_position_table: bool = False  # whether another table lists holdings, as in a broker's statement


def read_tables(grids: Sequence[Grid], options: ReadOptions, is_single_series: bool = False) -> FileContents:
    """Select the data table among the `grids` of one file, and extract its time series if it has any.

    Raise `AmbiguousInputError` if `options.sheet` matches none of several tables, or if several sheets contain data.

    If `is_single_series` is true, the columns are read as the fields of one item, such as Open and Close.
    """
    name, all_layouts = grids[0].name, find_tables(grids, options)
    layouts = find_tables_by_name(all_layouts, options.sheet) if options.sheet else []
    is_sheet_selected = bool(layouts)
    if options.sheet and not is_sheet_selected and (len(all_layouts) > 1 or grids[0].sheet):
        raise build_ambiguous_table_error(
            f"{name} has no sheet or table {options.sheet}. Which one is meant?", all_layouts
        )
    layouts = layouts or all_layouts
    dated_layouts = [layout for layout in layouts if _has_dated_values(layout)]
    if len(dated_layouts) > 1 and (merged := _merge_time_series_tables(dated_layouts, is_single_series)):
        undated_titles = [layout.title for layout in layouts if layout not in dated_layouts]
        diagnostics = merged.diagnostics + build_list_diagnostics(
            "skipped", "Tables without dates", undated_titles
        )
        return replace(merged, diagnostics=diagnostics, is_sheet_selected=is_sheet_selected)

    layouts = merge_same_header_tables(layouts)
    data_layouts = _filter_data_tables(layouts)
    if any(layout.grid.sheet != data_layouts[0].grid.sheet for layout in data_layouts):
        raise build_ambiguous_table_error(f"Which sheet of {name} holds the data?", data_layouts)
    diagnostics = []
    if len(data_layouts) > 1:
        skipped_titles = format_truncated_list([layout.title for layout in data_layouts[1:]])
        text = (
            f"{name} holds {len(data_layouts)} tables. Read: {data_layouts[0].title}. "
            f"Skipped: {skipped_titles}."
        )
        diagnostics.append(Diagnostic("skipped", text + Message(" Choose another with --sheet.")))
    elif len(all_layouts) > 1 or grids[0].sheet:
        diagnostics.append(
            Diagnostic("read", f"The table that is read: {data_layouts[0].title}.", option="--sheet")
        )
    small_titles = [layout.title for layout in layouts if layout not in data_layouts]
    heading = "Passed over, as too small to be the data"
    diagnostics += build_list_diagnostics("skipped" if len(grids) > 1 else "read", heading, small_titles)
    diagnostics += offer_performance_kind(data_layouts[0])
    plans = plan_time_series(data_layouts[0], is_single_series)
    series = merge_series(name, [*map(extract_series, plans)], grids[0].monitor) if plans else None
    return FileContents(
        data_layouts[0],
        diagnostics + data_layouts[0].build_diagnostics(),
        series,
        plans,
        is_sheet_selected,
        len(grids) == 1
        and any(_is_position_table(layout) for layout in layouts if layout is not data_layouts[0]),
    )


def _is_position_table(layout: TableLayout) -> bool:
    text_names, numeric_names = (
        [layout.column_names[column] for column in layout.find_columns_by_type(cell_type)]
        for cell_type in (CellType.TEXT, CellType.NUMBER)
    )
    return vendors.is_position_header(text_names, numeric_names)


def _has_dated_values(layout: TableLayout) -> bool:
    column_types = layout.column_types[layout.column_types != CellType.EMPTY]
    return CellType.DATE in column_types[:2] and CellType.NUMBER in column_types


def _filter_data_tables(layouts: list[TableLayout]) -> list[TableLayout]:
    """Return the `layouts` that have enough numeric cells and rows to be the data."""
    layouts = [layout for layout in layouts if len(layout.sampled_numbers) >= MIN_NUMERIC_CELLS] or layouts
    max_rows_by_sheet = {
        layout.grid.sheet: len(layout.body_rows)
        for layout in sorted(layouts, key=lambda layout: len(layout.body_rows))
    }
    return [
        layout
        for layout in layouts
        if len(layout.body_rows)
        >= min(MIN_TABLE_ROWS, MIN_TABLE_ROW_FRACTION * max_rows_by_sheet[layout.grid.sheet])
    ]


def _merge_time_series_tables(layouts: list[TableLayout], is_single_series: bool) -> FileContents | None:
    """Merge tables that each contain one series, or that follow each other without titles, into one time series.

    Return None if `layouts` do not meet those conditions.
    """
    is_untitled = all(
        layout.grid.sheet == layouts[0].grid.sheet and not layout.preamble_lines for layout in layouts[1:]
    )
    all_plans = []
    for layout in layouts:
        try:
            plans = plan_time_series(layout, is_single_series)
        except TrendtuiError:  # it is raised again if this table is selected
            return None
        if len(plans) != 1 or not (is_untitled or (plans[0].key_column is None and len(plans[0].items) == 1)):
            return None
        all_plans += plans
    table_series = [
        extract_series(plan).fill_missing_names("" if is_untitled else plan.layout.title)
        for plan in all_plans
    ]
    names = [series.items[0] for series in table_series]
    if not is_untitled and len(set(names)) < len(names):  # several fields of the same series
        return None
    first_layout = layouts[0]
    text = f"Joined {len(table_series):,} tables on their dates."
    merge_diagnostic = Diagnostic("read", text, option="--sheet")
    return FileContents(
        first_layout,
        [merge_diagnostic, *first_layout.build_diagnostics()],
        merge_series(first_layout.name, table_series, first_layout.grid.monitor),
        all_plans,
    )


def read_all_tables(
    source: DataInput, items: Sequence[str], options: ReadOptions, monitor: ProgressMonitor
) -> list[TableLayout]:
    """Return every table of the single file `source`, ignoring the options that select the data's columns or lines."""
    with open_files([source]) as files:
        if len(files) > 1:
            raise TrendtuiError(
                f"{source} contains {len(files):,} files. Pass the one that has a row per item."
            )
        grids = read_grids(files[0], options.encoding, monitor)
    shared_options = ReadOptions(
        date_order=options.date_order, decimal=options.decimal, encoding=options.encoding
    )
    return find_tables(grids, shared_options, items)


def read_auxiliary_tables(
    source: DataInput, items: Sequence[str], options: ReadOptions, monitor: ProgressMonitor
) -> list[TableLayout]:
    """Return the tables of `source`, or only those that `options.sheet` names if they list any of `items`."""
    layouts = read_all_tables(source, items, options, monitor)
    named_layouts = find_tables_by_name(layouts, options.sheet) if options.sheet else []
    # The same workbook may also contain the prices, in which case `options.sheet` names the price table.
    return [
        layout for layout in named_layouts if layout.matched_items and not _is_price_table(layout)
    ] or layouts


def read_auxiliary_table(
    source: DataInput, items: Sequence[str], options: ReadOptions, monitor: ProgressMonitor
) -> TableLayout:
    """Return the table of `source` that lists the most `items`.

    Raise `AmbiguousInputError` on a tie, unless `options.sheet` is set.
    """
    layouts = merge_same_header_tables(read_auxiliary_tables(source, items, options, monitor))
    if len(layouts) == 1:
        return layouts[0]
    scores = [(len(layout.matched_items), not _is_price_table(layout)) for layout in layouts]
    best_layouts = [layout for layout, score in zip(layouts, scores, strict=True) if score == max(scores)]
    if len(best_layouts) > 1 and max(scores)[0] and not options.sheet:
        raise build_ambiguous_table_error(f"Which table of {layouts[0].name} is meant?", best_layouts)
    return best_layouts[0]


def _is_price_table(layout: TableLayout) -> bool:
    """Return whether `layout` is a price table, which was transposed because its header lists the items."""
    return (
        layout.is_transposed
        and sum(classify_cell(name) == CellType.DATE for name in layout.column_names[:20]) > 2
    )
