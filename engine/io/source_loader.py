"""Loads a `Dataset` from files, directories, a data frame or a sample, and joins the `--info` table to it."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from datetime import date
from functools import partial
from os.path import normpath
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ...samples import account_values
from ...samples.catalog import ACCOUNT_VALUES_NAME, REAL_SAMPLES, SAMPLE_DESCRIPTIONS
from ...samples.simulation import Simulation
from ..config import DataInput, DataSource, InMemoryInput, ReadOptions, expand_path
from ..dataset import Dataset, DatedTable, Diagnostic
from ..diagnostics import format_truncated_list
from ..errors import AmbiguousInputError, TickerListError, TrendtuiError
from ..messages import Message
from ..progress import NULL_MONITOR, ProgressMonitor
from .cross_section.feature_dataset import (
    NoNumericColumnsError,
    add_record_columns,
    build_holdings_error,
    is_ticker_list,
    join_info_table,
    read_feature_table,
    read_joined_table,
)
from .cross_section.item_index import build_undated_table_error
from .cross_section.records import Records
from .formats.files import STANDARD_INPUT, SourceFile, is_existing_source, open_files, read_grids
from .layout.sections import find_tables_by_name
from .layout.table_structure import NoDataRowsError
from .multi_file import read_files
from .performance.performance_table import PERFORMANCE_OPTIONS, read_performance_table
from .table_selection import read_all_tables, read_auxiliary_table
from .timeseries.series_dataset import build_series_dataset

# The fields of `ReadOptions`, grouped by the input that they apply to.
COLUMN_OPTIONS = ("price_column", "id_column", "date_column", "as_features")
DATA_FILE_OPTIONS = ("kind", *COLUMN_OPTIONS, *PERFORMANCE_OPTIONS, "header_row", "skip_lines", "orientation")
SHARED_FILE_OPTIONS = ("date_order", "decimal", "encoding")


def read_dataset(
    source: DataSource,
    monitor: ProgressMonitor = NULL_MONITOR,
    auxiliary_files: Sequence[DataInput | None] = (),
    *,
    for_prediction: bool = False,
    as_of: date | None = None,
) -> Dataset:
    """Read `source` into a `Dataset`. Raise `AmbiguousInputError` if an option is needed to interpret it.

    `auxiliary_files` are the holdings, labels and glossary, to which some read options may apply. Data that is read
    `for_prediction` may have a single item, and keeps its empty columns. `as_of` drops the later rows of a dated
    feature table; it does not affect a time series.
    """
    existing_auxiliary_files = [
        file for file in (source.info, *auxiliary_files) if file and is_existing_source(file)
    ]
    missing_paths = [str(name) for name in source.data if not is_existing_source(name)]
    if len(source.data) == 1 and missing_paths and missing_paths[0] in SAMPLE_DESCRIPTIONS:
        dataset = _read_sample(
            missing_paths[0], source.read_options, existing_auxiliary_files, monitor, as_of
        )
    elif missing_paths or not source.data:
        raise TrendtuiError(
            f"No such file or directory: {format_truncated_list(missing_paths) or '(no path given)'}. "
            f"Check the path, or name one sample: {', '.join(SAMPLE_DESCRIPTIONS)}."
        )
    else:
        try:
            dataset = _read_source(source, existing_auxiliary_files, monitor, for_prediction, as_of)
        except (NoDataRowsError, NoNumericColumnsError):
            _reject_ticker_list(source, monitor)
            raise
    if len(dataset.items) < 2 and not for_prediction:
        noun, remedy = "series", "If each ticker has its own file, open their folder, or name several files."
        if dataset.series is None:
            noun, remedy = "item", "Open a table with a row per item."
        raise TrendtuiError(f"Found 1 {noun} in {dataset.name}; clustering needs more. {remedy}")
    if source.info:
        layout = read_auxiliary_table(source.info, dataset.items, source.read_options, monitor)
        dataset = _transform_on_all_dates(dataset, partial(join_info_table, table=read_joined_table(layout)))
    pa.default_memory_pool().release_unused()
    return dataset


def _select_date(table: DatedTable, as_of: date | None) -> Dataset:
    """Return the dataset of `table` as of `as_of`. If there are other dates, its `dated_table` gives them."""
    dataset = table.build_dataset(as_of)
    if not table.dates:
        return dataset
    return replace(dataset, dated_table=DatedTable(table.dates, partial(_select_date, table)))


def _transform_on_all_dates(dataset: Dataset, transform: Callable[[Dataset], Dataset]) -> Dataset:
    """Return `transform(dataset)`, with a `dated_table` that applies `transform` on the other dates too."""
    if not (table := dataset.dated_table):
        return transform(dataset)
    transformed_table = DatedTable(
        table.dates, lambda as_of: _transform_on_all_dates(table.build_dataset(as_of), transform)
    )
    return replace(transform(dataset), dated_table=transformed_table)


def _read_sample(
    name: str,
    options: ReadOptions,
    auxiliary_files: list[DataInput],
    monitor: ProgressMonitor,
    as_of: date | None,
) -> Dataset:
    """Load the sample `name`, after rejecting the `options` that apply neither to it nor to `auxiliary_files`."""
    unused_options = [*DATA_FILE_OPTIONS, *(() if auxiliary_files else SHARED_FILE_OPTIONS)]
    if not _is_auxiliary_sheet(auxiliary_files, options, monitor):
        unused_options.append("sheet")
    if name == ACCOUNT_VALUES_NAME:
        used_options = {
            *PERFORMANCE_OPTIONS,
            "as_features",
            *(["kind"] if options.kind == "performance" else []),
        }
        _reject_options(options, [*set(unused_options) - used_options], f"{name} is a sample")
        return _load_account_values(
            ReadOptions(**{option: getattr(options, option) for option in used_options}), as_of
        )
    _reject_options(options, unused_options, f"{name} is a sample")
    dataset = load_sample_dataset(name)
    if as_of and dataset.series is None:
        raise build_undated_table_error(dataset.name)
    return dataset


def _load_account_values(options: ReadOptions, as_of: date | None) -> Dataset:
    name = f"{ACCOUNT_VALUES_NAME} (simulated)"
    values = InMemoryInput(name, account_values.simulate_account_values())
    with open_files([values]) as files:
        (contents,) = read_files(name, files, replace(options, kind="performance"), NULL_MONITOR)
    diagnostics = [Diagnostic("read", account_values.DESCRIPTION)]
    return _select_date(read_performance_table(name, [contents.layout], diagnostics), as_of)


def load_sample_dataset(name: str) -> Dataset:
    """Load the bundled sample `name`, which must be a key of `SAMPLE_DESCRIPTIONS`."""
    if name not in SAMPLE_DESCRIPTIONS:
        raise TrendtuiError(f"Unknown sample {name!r}. Expected one of: {', '.join(SAMPLE_DESCRIPTIONS)}.")
    if name == ACCOUNT_VALUES_NAME:
        return _load_account_values(ReadOptions(), None)
    if name not in REAL_SAMPLES:
        from ...samples.generators import GENERATORS  # imports SciPy, which files do not need

        return build_simulated_dataset(GENERATORS[name]())
    prices, info, sectors = REAL_SAMPLES[name]
    return replace(read_dataset(DataSource((str(prices),), str(info))), name=name, sector_column=sectors)


def build_simulated_dataset(simulation: Simulation) -> Dataset:
    return Dataset(
        name=simulation.name,
        kind="features" if simulation.prices is None else "prices",
        series=simulation.prices,
        numeric_data=simulation.numeric_columns,
        text_data=simulation.text_columns,
        name_column="name" if "name" in simulation.text_columns else None,
        sector_column="sector" if "sector" in simulation.text_columns else None,
        categorical_columns=simulation.categorical_column_names,
        diagnostics=(Diagnostic("read", Message(simulation.description)),),
    )


def _read_source(
    source: DataSource,
    auxiliary_files: list[DataInput],
    monitor: ProgressMonitor,
    keep_empty_columns: bool,
    as_of: date | None,
) -> Dataset:
    options = _infer_performance_kind(source.read_options)
    with open_files(source.data) as files:
        name = _format_source_name(source, files)
        files = _exclude_auxiliary_files(files, auxiliary_files) or files
        try:
            file_contents = read_files(name, files, options, monitor)
        except AmbiguousInputError as error:
            if error.option != "sheet" or not _is_auxiliary_sheet(auxiliary_files, options, monitor):
                raise
            file_contents = read_files(name, files, replace(options, sheet=None), monitor)
    if not file_contents[0].is_sheet_selected and not _is_auxiliary_sheet(auxiliary_files, options, monitor):
        _reject_options(options, ["sheet"], f"{name} has no sheet or table of that name")
    if not auxiliary_files and len(files) == 1 and not file_contents[0].layout.grid.encoding:
        _reject_options(options, ["encoding"], f"{name} is not a text file")
    diagnostics = list(
        dict.fromkeys(diagnostic for contents in file_contents for diagnostic in contents.diagnostics)
    )
    layouts = [contents.layout for contents in file_contents]
    if series := file_contents[0].time_series:
        _reject_options(options, ["as_features"], f"{name} is a history")
        dataset = build_series_dataset(
            name, replace(series, diagnostics=[*diagnostics, *series.diagnostics]), options.kind, monitor
        )
        if not series.item_metadata:
            return dataset
        metadata = pd.DataFrame(series.item_metadata, dtype=str).reindex(dataset.items).fillna("")
        return add_record_columns(dataset, Records(dataset.numeric_data, metadata))
    if options.kind == "performance":
        _reject_options(options, ["price_column"], f"{name} is read as account values")
        return _select_date(read_performance_table(name, layouts, diagnostics), as_of)
    if options.kind not in (None, "features"):
        template = "{name} has no date column next to its numbers, which --kind {kind} requires."
        raise TrendtuiError(Message(template, name=name, kind=options.kind))
    if options.kind is None and len(files) == 1 and file_contents[0].has_other_position_table:
        raise build_holdings_error(name)
    _reject_options(options, ["price_column", "date_column"], f"{name} is read as a table of features")
    dataset = _select_date(read_feature_table(name, layouts, diagnostics), as_of)
    if not keep_empty_columns:
        return dataset
    dropped_columns = pd.Index(file_contents[0].layout.build_column_labels()).difference(
        [*dataset.numeric_data, *dataset.text_data], sort=False
    )
    return replace(
        dataset,
        text_data=dataset.text_data.assign(**dict.fromkeys(dropped_columns, "")),
    )


def _infer_performance_kind(options: ReadOptions) -> ReadOptions:
    """Return `options` with the kind "performance" if one of `PERFORMANCE_OPTIONS` is set. Reject another kind."""
    if options.kind not in (None, "performance"):
        _reject_options(
            options, PERFORMANCE_OPTIONS, f"the data is read as {options.kind}, not as performance"
        )
    is_implied = any(getattr(options, name) != getattr(ReadOptions, name) for name in PERFORMANCE_OPTIONS)
    return replace(options, kind="performance") if is_implied else options


def _format_source_name(source: DataSource, files: Sequence[SourceFile]) -> str:
    """Return a display name based on the first file or directory of `source`, resolving `.` and `..`."""
    first_name = (
        Path(normpath(expand_path(str(source.data[0])).absolute())).name.encode(errors="replace").decode()
    )
    name = files[0].name if first_name == STANDARD_INPUT else first_name
    return f"{name} and {len(source.data) - 1:,} more" if len(source.data) > 1 else name


def _reject_ticker_list(source: DataSource, monitor: ProgressMonitor) -> None:
    """Raise `TickerListError` if the first file of `source` is only a list of tickers."""
    with open_files(source.data) as files:
        grid = read_grids(files[0], source.read_options.encoding, monitor)[0]
    if is_ticker_list(grid):
        # The flag in this shell command is not an option reference: it has no Python keyword.
        command = f"trendtui download {shlex.quote(str(source.data[0]))} --out prices.csv"
        template = (
            "{name} lists tickers, but has no column of numbers to cluster. Get their prices with "
            "`{command}`. Pass a file of names and sectors with --info."
        )
        raise TickerListError(Message(template, name=grid.name, command=command))


def _exclude_auxiliary_files(
    files: Sequence[SourceFile], auxiliary_files: Sequence[DataInput]
) -> list[SourceFile]:
    """Return `files` without `auxiliary_files`, which may be in the same directory as the prices."""
    paths = {expand_path(file).resolve() for file in auxiliary_files if isinstance(file, str)}
    names = {path.name for path in paths}
    return [file for file in files if file.name not in names or Path(file.path).resolve() not in paths]


def _reject_options(options: ReadOptions, option_names: Sequence[str], reason: str) -> None:
    """Raise `TrendtuiError` with `reason` if any of `option_names` has a non-default value in `options`."""
    for field in fields(options):
        if field.name in option_names and getattr(options, field.name) != field.default:
            flag = Message(field.metadata["option"].flag)
            raise TrendtuiError(flag + f" does not apply: {reason}. Remove the option.")


def _is_auxiliary_sheet(
    auxiliary_files: Sequence[DataInput], options: ReadOptions, monitor: ProgressMonitor
) -> bool:
    """Return whether `options.sheet` names a table in one of `auxiliary_files`."""
    layouts_by_file = (read_all_tables(file, (), options, monitor) for file in auxiliary_files)
    return (
        any(find_tables_by_name(layouts, options.sheet) for layouts in layouts_by_file)
        if options.sheet
        else False
    )
