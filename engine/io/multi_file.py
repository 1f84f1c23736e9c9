"""Merges multiple files: one per ticker, one per date, or partitions of a feature table.

A file's *plan* is its `SeriesPlan`: the columns that contain the dates and each field. The *template* is a file that
has been read, whose layout and plan are reused for later files with the same header.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, takewhile
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ..config import ReadOptions
from ..dataset import Diagnostic
from ..diagnostics import build_list_diagnostics, format_count, format_truncated_list
from ..errors import AmbiguousInputError, TrendtuiError
from ..progress import ProgressMonitor
from . import vendors
from .dates import is_date
from .formats.delimited import BLOCK_BYTES
from .formats.files import READ_ERRORS, SourceFile, concatenate_files, read_grids
from .formats.grid import Grid, SizeLimitError, StringBlock, TypedBlock
from .layout.grid_sample import CellType
from .layout.table_structure import TableLayout
from .name_matching import find_name_index
from .numbers import infer_decimal_style
from .performance import column_names as performance_names
from .table_selection import FileContents, read_tables
from .timeseries.daily_aggregation import needs_time_of_day
from .timeseries.extraction import extract_series
from .timeseries.fields import MAX_FIELDS_PER_SERIES
from .timeseries.series_merge import ConflictingValuesError, merge_series
from .timeseries.series_plan import SeriesField, build_time_index

FILENAME_DATE_PATTERN = re.compile(
    r"(?<!\d)(\d{4}[-_.]?\d\d[-_.]?\d\d|\d\d[-.]\d\d[-.]\d{4}|\d{4}-\d\d)(?!\d)"
)
MAX_BATCH_FILES = 100  # if one file in a batch does not match the template, all are reread individually


def read_files(
    source_name: str, files: Sequence[SourceFile], options: ReadOptions, monitor: ProgressMonitor
) -> list[FileContents]:
    """Return one time series merged from `files` or, if they contain none, one table per distinct set of columns."""
    if len(files) == 1:
        return [read_tables(read_grids(files[0], options.encoding, monitor), options)]
    contents_by_file, skipped_files = _read_file_contents(source_name, files, options, monitor)
    if not any(contents.time_series for contents in contents_by_file.values()):
        return _group_tables_by_columns(source_name, contents_by_file, skipped_files)
    if _are_single_series_files([contents for contents in contents_by_file.values() if contents.time_series]):
        contents_by_file, skipped_files = _read_file_contents(
            source_name, files, options, monitor, is_single_series=True
        )
    series_by_file = {
        file: contents.time_series for file, contents in contents_by_file.items() if contents.time_series
    }
    skipped_files += [
        f"{file.name} (no dated prices)" for file in contents_by_file if file not in series_by_file
    ]
    item_names = _derive_item_names(list(series_by_file))
    named_series = [
        series.fill_missing_names(item)
        for series, item in zip(series_by_file.values(), item_names, strict=True)
    ]
    diagnostics = [Diagnostic("read", f"Joined {format_count(len(named_series), 'file')} on their dates.")]
    if any("" in series.items for series in series_by_file.values()):
        diagnostics.append(Diagnostic("read", "Series are named after their files."))
    diagnostics += dict.fromkeys(
        diagnostic for file in series_by_file for diagnostic in contents_by_file[file].diagnostics
    )
    diagnostics += build_list_diagnostics("skipped", "Files skipped", skipped_files)
    is_sheet_selected = any(contents.is_sheet_selected for contents in contents_by_file.values())
    layout = contents_by_file[next(iter(series_by_file))].layout
    return [
        FileContents(
            layout,
            diagnostics,
            merge_series(source_name, named_series, monitor),
            is_sheet_selected=is_sheet_selected,
        )
    ]


def _read_file_contents(
    source_name: str,
    files: Sequence[SourceFile],
    options: ReadOptions,
    monitor: ProgressMonitor,
    is_single_series: bool = False,
) -> tuple[dict[SourceFile, FileContents], list[str]]:
    """Return the contents of each readable file, and a "name (reason)" entry for each skipped file.

    If `is_single_series` is true, the columns of each file are read as the fields of one item.
    """
    contents_by_file: dict[SourceFile, FileContents] = {}
    skipped_files, date_order_errors, silent_monitor = [], {}, monitor.create_silent_monitor()
    date_orders: set[str | None] = set()  # of the time series read so far
    template: FileContents | None = None  # a file whose plan is tried first on subsequent files

    def read_single_file(file: SourceFile) -> FileContents:
        nonlocal template
        if template and (template_contents := _read_with_template(template, [file], silent_monitor)):
            return template_contents[0]
        contents = read_tables(read_grids(file, options.encoding, silent_monitor), options, is_single_series)
        # Once a time series has been read, a file with too few rows to be one must not become the template.
        if _is_plan_reusable(contents) and (contents.time_series or not date_orders):
            template = contents
        return contents

    for batch in _iter_batches(files):
        monitor.report_progress(f"Reading {source_name}", len(contents_by_file), len(files))
        batch_contents = (
            _read_with_template(template, batch, silent_monitor) if template and len(batch) > 1 else []
        )
        for index, file in enumerate(batch):
            try:
                contents = batch_contents[index] if batch_contents else read_single_file(file)
            except AmbiguousInputError as ambiguity:
                if ambiguity.option != "date_order":
                    raise
                date_order_errors[file] = ambiguity.with_traceback(None)
            except (SizeLimitError, ConflictingValuesError):
                raise
            except TrendtuiError as error:
                reason = str(error).removeprefix(file.name).split(". ")[0].strip(" .")
                skipped_files.append(f"{file.name} ({reason})")
            else:
                date_orders |= {plan.time_index.date_order for plan in contents.plans}
                if template and contents.time_series:  # only the series are needed, so release the grid
                    contents = replace(contents, layout=template.layout, plans=())
                contents_by_file[file] = contents
    # A short file may have an ambiguous date order that the other files resolve.
    if date_order_errors and len(date_orders - {None}) != 1:
        raise next(iter(date_order_errors.values()))
    for file in date_order_errors:
        resolved_options = replace(options, date_order=next(filter(None, date_orders)))
        contents_by_file[file] = read_tables(
            read_grids(file, options.encoding, silent_monitor), resolved_options, is_single_series
        )
    return {file: contents_by_file[file] for file in files if file in contents_by_file}, skipped_files


def _group_tables_by_columns(
    source_name: str, contents_by_file: dict[SourceFile, FileContents], skipped_files: list[str]
) -> list[FileContents]:
    """Concatenate the files that have the same columns. If a result is a time series, return only that one."""
    files_by_columns: dict[frozenset[str], dict[SourceFile, FileContents]] = {}
    for file, contents in contents_by_file.items():
        if CellType.NUMBER in contents.layout.column_types:
            files_by_columns.setdefault(frozenset(contents.layout.column_names), {})[file] = contents
        else:
            skipped_files.append(f"{file.name} (no numbers)")
    if not files_by_columns:
        raise TrendtuiError(
            f"{source_name} contains no readable table: {format_truncated_list(skipped_files, 4)}."
        )
    tables = [_concatenate_contents(source_name, file_group) for file_group in files_by_columns.values()]
    if series_table := next((contents for contents in tables if contents.time_series), None):
        other_groups = [
            file_group
            for file_group, contents in zip(files_by_columns.values(), tables, strict=True)
            if contents is not series_table
        ]
        tables, skipped_files = (
            [series_table],
            skipped_files + [file.name for file_group in other_groups for file in file_group],
        )
    tables[0].diagnostics.extend(build_list_diagnostics("skipped", "Files skipped", skipped_files))
    return tables


def _concatenate_contents(source_name: str, contents_by_file: dict[SourceFile, FileContents]) -> FileContents:
    first_contents, *other_contents = contents_by_file.values()
    if not other_contents:
        return first_contents
    stacked_options = replace(
        first_contents.layout.options, sheet=None, header_row=None, skip_lines=(), orientation="upright"
    )
    return replace(
        read_tables([_stack_grids(source_name, contents_by_file)], stacked_options),
        is_sheet_selected=first_contents.is_sheet_selected,
    )


def _stack_grids(source_name: str, contents_by_file: dict[SourceFile, FileContents]) -> Grid:
    """Concatenate the tables vertically, adding a column for each partition key in their paths, such as the date."""
    first_layout = next(iter(contents_by_file.values())).layout
    labels, has_dates = first_layout.build_column_labels(), CellType.DATE in first_layout.column_types
    partitions = [_parse_partition_values(file, has_dates=has_dates) for file in contents_by_file]
    if has_dates and _are_single_account_files(first_layout):
        accounts = _derive_item_names(list(contents_by_file))
        partitions = [{"account": account} for account in accounts]
    common_keys = [key for key in partitions[0] if all(key in partition for partition in partitions)]
    added_keys = [key for key in common_keys if find_name_index(key, labels) is None]
    blocks = []
    for partition, contents in zip(partitions, contents_by_file.values(), strict=True):
        file_labels = contents.layout.build_column_labels()
        columns = [*map(file_labels.index, labels)] if set(file_labels) == set(labels) else range(len(labels))
        for block, rows in contents.layout.grid.iter_blocks(contents.layout.body_rows):
            partition_columns = [pa.repeat(partition[key], len(rows)) for key in added_keys]
            blocks.append(
                TypedBlock(partition_columns + [block.get_column(rows, column) for column in columns])
            )
    header = added_keys + [
        label if name else "" for label, name in zip(labels, first_layout.column_names, strict=True)
    ]
    grid = replace(first_layout.grid, name=source_name, sheet=None, header_row_count=1, index_column_count=0)
    return replace(grid, blocks=[StringBlock.from_rows([header]), *blocks])


def _are_single_account_files(first_layout: TableLayout) -> bool:
    """Return whether files of account values have a value column but no account column, so that each is one account."""
    names, options = first_layout.column_names, first_layout.options
    has_value_column = options.value_column or performance_names.VALUE.find_matches(names)
    has_account_column = (
        options.id_column or performance_names.ACCOUNT.find_matches(names) or vendors.ID.find_matches(names)
    )
    return options.kind == "performance" and bool(has_value_column) and not has_account_column


def _parse_partition_values(file: SourceFile, has_dates: bool = True) -> dict[str, str]:
    """Return the key-value pairs of parent directories such as `date=2024-01-02`.

    If `has_dates` is false and no key is a date, a date found in the path is added under "date".
    """
    pairs = (directory.split("=", 1) for directory in file.parent_directories if "=" in directory)
    partition = {key: unquote(value) for key, value in pairs}
    if not has_dates and not vendors.DATE.find_matches(partition):
        dates = FILENAME_DATE_PATTERN.findall("-".join([*file.parent_directories, file.stem]))
        if date_text := next(filter(is_date, reversed(dates)), None):
            partition["date"] = date_text
    return partition


def _are_single_series_files(file_contents: list[FileContents]) -> bool:
    """Return whether each file is one series whose unrecognised field names were mistaken for tickers.

    This is the case if the first and last files have the same columns, but different values on shared dates.
    """
    first, last = file_contents[0].time_series, file_contents[-1].time_series
    assert first and last
    if first is last or first.items != last.items or len(first.items) > MAX_FIELDS_PER_SERIES:
        return False
    _, first_indices, last_indices = np.intersect1d(first.dates, last.dates, return_indices=True)
    differences = np.abs(
        first.values[SeriesField.VALUE][first_indices] - last.values[SeriesField.VALUE][last_indices]
    )
    return (
        "" not in first.items
        and first.kind is None
        and len(first_indices) > 0
        and np.mean(differences > 0) > 0.5
    )


def _count_common_prefix(token_lists: list[list[str]]) -> int:
    return len([*takewhile(lambda tokens: len(set(tokens)) == 1, zip(*token_lists, strict=False))])


def _derive_item_names(files: Sequence[SourceFile]) -> list[str]:
    """Return an item name per file: its ID partition value, or else its stem without the tokens common to all stems.

    For example, `AAPL Stock Price History.csv` gives `AAPL`.
    """
    partitions = [_parse_partition_values(file) for file in files]
    if (key := vendors.ID.find_best_match(partitions[0])) and all(
        key in partition for partition in partitions
    ):
        return [partition[key] for partition in partitions]
    stems = [re.sub(r" \(\d+\)$", "", file.stem) for file in files]
    if len({file.name for file in files}) < len({file.path.parent for file in files}):
        stems = [file.path.parent.name.rpartition("=")[2] for file in files]  # one directory per ticker
    if len(set(stems)) < 2:
        return stems
    token_lists = [re.split(r"(?<=[ _])|(?=[ _])", stem) for stem in stems]
    prefix_length = _count_common_prefix(token_lists)
    suffix_length = _count_common_prefix([tokens[prefix_length:][::-1] for tokens in token_lists])
    return [
        "".join(tokens[prefix_length : len(tokens) - suffix_length]) or stem
        for tokens, stem in zip(token_lists, stems, strict=True)
    ]


# The files of a large directory mostly share a header. Parsing a batch as one text with one plan is over 4x faster.


def _iter_batches(files: Sequence[SourceFile]) -> Iterator[list[SourceFile]]:
    """Yield the first file alone, then batches of up to `BLOCK_BYTES` bytes and `MAX_BATCH_FILES` files."""
    batch, byte_count = [files[0]], BLOCK_BYTES
    for file in files[1:]:
        if byte_count + file.size >= BLOCK_BYTES or len(batch) == MAX_BATCH_FILES:
            yield batch
            batch, byte_count = [], 0
        batch.append(file)
        byte_count += file.size
    yield batch


def _is_plan_reusable(contents: FileContents) -> bool:
    """Return whether the plan of `contents` depends only on its header, and so applies to any file with that header."""
    layout = contents.layout
    has_empty_value_column = bool(
        layout.find_columns_by_name(vendors.VALUE_FIELD, layout.find_columns_by_type(CellType.EMPTY))
    )
    is_simple_table = (
        len(contents.plans) <= 1 and bool(layout.headers) and not (layout.grid.sheet or layout.is_transposed)
    )
    reaches_last_row = (
        layout.body_rows[-1] == layout.grid.non_empty_rows[-1] and not layout.options.skip_lines
    )
    return (
        is_simple_table
        and reaches_last_row
        and not has_empty_value_column
        and infer_decimal_style(layout.sampled_numbers) is not None
    )


def _read_with_template(
    template: FileContents, files: Sequence[SourceFile], monitor: ProgressMonitor
) -> list[FileContents]:
    """Read `files` with the layout and plan of `template`. Return [] if any file does not match them."""
    template_layout, plan, is_batch = template.layout, next(iter(template.plans), None), len(files) > 1
    if is_batch and not (plan and plan.key_column is None and template_layout.grid.delimiter):
        return []
    with suppress(TrendtuiError, *READ_ERRORS):
        file, start_rows = concatenate_files(files) if is_batch else (files[0], np.zeros(1, int))
        grid, *other_grids = read_grids(
            file, template_layout.options.encoding, monitor, template_layout.grid.delimiter
        )
        if other_grids or not (layout := template_layout.apply_to_grid(grid, start_rows)):
            return []
        if not plan:
            return [replace(template, layout=layout)]
        time_index = build_time_index(layout, plan.time_index.columns)
        if len(time_index.rows) < len(layout.body_rows) or (
            is_batch and needs_time_of_day(time_index.timestamps)
        ):
            return []
        plan = replace(plan, layout=layout, time_index=time_index)
        batch_series = extract_series(plan)
        # The diagnostics of a batch would cite the wrong file and line.
        if is_batch and batch_series.diagnostics != plan.diagnostics:
            return []
        file_series = [
            batch_series.slice_rows(slice(*bounds))
            for bounds in pairwise([*layout.body_rows.searchsorted(start_rows), None])
        ]
        if not any(np.isnan(series.values[SeriesField.VALUE]).all() for series in file_series):
            return [
                FileContents(layout, template.diagnostics, series, [plan], template.is_sheet_selected)
                for series in file_series
            ]
    return []
