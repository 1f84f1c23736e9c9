"""Builds a feature `Dataset`, checks that it is not holdings or a time series, and joins auxiliary tables."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pandas as pd

from ...dataset import Dataset, DatedTable, Diagnostic
from ...diagnostics import build_list_diagnostics, format_count, format_truncated_list
from ...errors import AmbiguousInputError, HoldingsWithoutPricesError, TrendtuiError
from ...messages import Message
from .. import vendors
from ..formats.grid import Grid
from ..layout.table_structure import TableLayout
from ..name_matching import fold_text, is_ticker_like, match_names, tokenize_name
from ..timeseries.units import KIND_DESCRIPTIONS, MIN_ROWS_FOR_UNIT_DETECTION, are_random_walks
from .item_index import (
    MIN_TIME_SERIES_DATES,
    drop_discontinued_items,
    filter_as_of,
    find_categorical_columns,
    find_matching_column,
    find_name_column,
    index_by_item,
    list_period_dates,
    merge_id_variants,
    rank_id_columns,
    select_id_column,
)
from .leakage import find_label_encodings
from .periods import combine_period_columns
from .records import Records, read_records

MAX_SCANNED_ROWS = 2000
TICKER_PATTERN = re.compile(r"\^?[A-Z0-9][A-Z0-9&=.-]{0,11}|[a-z]{1,5}")
MAX_MEDIAN_ABS_RETURN = 0.1  # returns are usually smaller
MIN_SIGN_FRACTION = 0.35  # at least this fraction of returns has each sign


class NoNumericColumnsError(TrendtuiError):
    """A table has only text columns."""


@dataclass(frozen=True, eq=False)
class JoinedTable:
    """A parsed table whose columns are added to a dataset by item, such as the `--info` file."""

    name: str
    records: Records
    has_header: bool
    date_order: str | None


def read_joined_table(layout: TableLayout) -> JoinedTable:
    """Parse `layout`, ignoring the options that name columns of the main table."""
    layout = replace(layout, options=replace(layout.options, id_column=None, as_features=()))
    records = combine_period_columns(read_records(layout))
    return JoinedTable(layout.name, records, bool(layout.headers), layout.options.date_order)


def is_ticker_list(grid: Grid) -> bool:
    """Return whether a `grid` without numbers has a ticker column, or contains only tickers."""
    text = grid.get_text(
        grid.non_empty_rows[:MAX_SCANNED_ROWS], np.arange(min(grid.row_lengths.max(), MAX_SCANNED_ROWS))
    )
    if len(text) > 1 and vendors.TICKER.find_matches(text[:3].ravel().tolist()):
        return True
    words = " ".join(text.flat).split()
    return all(TICKER_PATTERN.fullmatch(word) for word in words) and not vendors.DATE.find_matches(words[:1])


def read_feature_table(
    source_name: str, layouts: Sequence[TableLayout], diagnostics: list[Diagnostic]
) -> DatedTable:
    """Read the table whose items come from the first of `layouts`, joining the columns of the others.

    The result has no `dates` unless items have rows on several. Raise `NoNumericColumnsError` if the first table has
    no numeric column, and `HoldingsWithoutPricesError` if it looks like holdings and no kind is set.
    """
    first_layout, options = layouts[0], layouts[0].options
    records = combine_period_columns(read_records(first_layout), options.as_features)
    if records.numbers.empty:
        template = (
            "{name} has no column of numbers to cluster. Its columns are: {columns}. "
            "Pass a file of names and sectors with --info."
        )
        column_list = format_truncated_list(list(records.text), 12)
        raise NoNumericColumnsError(Message(template, name=source_name, columns=column_list))
    id_column = (
        first_layout.build_column_labels()[first_layout.resolve_column(options.id_column, "id_column")]
        if options.id_column
        else select_id_column(records)
    )
    if options.kind is None:
        if vendors.is_position_header(list(records.text), list(records.numbers)):
            raise build_holdings_error(source_name)
        diagnostics = diagnostics + _check_for_time_series(source_name, records, id_column)
    records = merge_id_variants(records, id_column)
    dates = list_period_dates(source_name, records, id_column, options.date_order)
    auxiliary_tables = [*map(read_joined_table, layouts[1:])]

    def build_dataset(as_of: date | None) -> Dataset:
        rows = filter_as_of(source_name, records, id_column, options.date_order, as_of) if as_of else records
        rows = drop_discontinued_items(source_name, rows, id_column, options.date_order)
        item_records = index_by_item(source_name, rows, id_column, options.date_order)
        summary = f"Read {len(item_records.text):,} items as a table of features."
        dataset = build_item_dataset(source_name, item_records, summary, diagnostics, auxiliary_tables)
        latest_date = max((day for day in dates if day <= (as_of or date.max)), default=None)
        return replace(dataset, id_column=id_column, latest_date=latest_date)

    return DatedTable(dates, build_dataset)


def build_item_dataset(
    source_name: str,
    item_records: Records,
    summary: str,
    diagnostics: Sequence[Diagnostic],
    auxiliary_tables: Sequence[JoinedTable],
) -> Dataset:
    """Return the dataset of `item_records`, which are indexed by item, joined with `auxiliary_tables`.

    `summary` says what was read, and becomes the first diagnostic.
    """
    empty_frame = pd.DataFrame(index=item_records.numbers.index)
    diagnostics = (Diagnostic("read", summary, option="--kind"), *diagnostics)
    dataset = add_record_columns(
        Dataset(source_name, "features", None, empty_frame, empty_frame, diagnostics=diagnostics),
        item_records,
    )
    for table in auxiliary_tables:
        dataset = join_auxiliary_table(dataset, table)
    category_encodings = [
        f"{encoding_column} (of {category_column})"
        for category_column in dataset.categorical_columns
        for encoding_column in find_label_encodings(dataset.numeric_data, dataset.text_data[category_column])
    ]
    heading = Message("Features that are only codes for a category, and that --exclude leaves out")
    return replace(
        dataset,
        diagnostics=(
            *dataset.diagnostics,
            *build_list_diagnostics("suspicious", heading, category_encodings),
        ),
    )


def build_holdings_error(source_name: str) -> HoldingsWithoutPricesError:
    """Build the error for a holdings file that was opened as the data."""
    # The flags in this shell command are not option references: they have no Python keywords.
    command = f"trendtui download {shlex.quote(source_name)} --universe us --out prices.csv"
    template = (
        "{name} lists holdings. Pass it with --holdings, together with their prices from "
        "`{command}`. To cluster its columns instead, pass --kind features."
    )
    return HoldingsWithoutPricesError(Message(template, name=source_name, command=command))


def _check_for_time_series(source_name: str, records: Records, id_column: str | None) -> list[Diagnostic]:
    """Return a warning if `records` resemble a time series, because clustering its dates is never intended.

    Raise `AmbiguousInputError` if the evidence is strong.
    """
    values = records.numbers.to_numpy()[:MAX_SCANNED_ROWS]
    rows_per_item = len(records.text) / records.text[id_column].nunique() if id_column else 1
    has_undated_repeats = (
        rows_per_item >= MIN_TIME_SERIES_DATES
        and not records.date_columns
        and not vendors.VARIABLE_NAME.find_matches(records.text)
    )
    if has_undated_repeats or (rows_per_item == 1 and are_random_walks(values)):
        question = Message(
            "{name} looks like a history, but no dates were found in it. If it is one, name its "
            "--date-column, or export it with dates such as 2024-01-31. Is it a table of features?",
            name=source_name,
        )
        raise AmbiguousInputError(question, "kind", [("features", KIND_DESCRIPTIONS["features"])])
    if are_random_walks(values.T):
        text = f"The rows of {source_name} move as a history does, but its header has no dates"
        return [Diagnostic("suspicious", f"{text}, so they are features.")]
    nonzero_values = values[np.isfinite(values) & (values != 0)]
    resembles_returns = (
        len(values) >= MIN_ROWS_FOR_UNIT_DETECTION
        and np.mean([is_ticker_like(column) and column.isupper() for column in records.numbers]) > 0.5
        and len(nonzero_values) > 0
        and np.median(np.abs(nonzero_values)) < MAX_MEDIAN_ABS_RETURN
        and MIN_SIGN_FRACTION < np.mean(nonzero_values < 0) < 1 - MIN_SIGN_FRACTION
    )
    if resembles_returns or (
        id_column is None and records.date_columns and records.text[records.date_columns[0]].is_unique
    ):
        text = f"Each row of {source_name} is read as an item, though it may be a date of a history."
        remedy = Message(" If so, name its --date-column; if not, give --kind features.")
        return [Diagnostic("suspicious", text + remedy)]
    return []


def add_record_columns(dataset: Dataset, records: Records) -> Dataset:
    """Return `dataset` with the columns of `records` added, and their name, sector and category roles assigned.

    `records` must be indexed by the items of `dataset`.
    """
    columns = list(records.text.columns)
    sector_columns = vendors.SECTOR.find_matches(columns)
    sector_columns += [
        column
        for column in columns
        if "sector" in tokenize_name(column) and column not in records.code_columns
    ]
    sector_column = dataset.sector_column or next(iter(sector_columns), None)
    name_column = dataset.name_column or find_name_column(
        records.text, (*sector_columns, *records.date_columns, *records.code_columns)
    )
    categorical_columns = find_categorical_columns(records)
    unused_columns = [
        column for column in columns if column not in (name_column, sector_column, *categorical_columns)
    ]
    missing_counts = records.numbers.isna().sum()
    missing_descriptions = [
        f"{column} ({count:,})" for column, count in missing_counts[missing_counts > 0].items()
    ]
    diagnostics = [
        *build_list_diagnostics(
            "read", format_count(len(missing_counts), "numeric column"), list(records.numbers), 12
        ),
        *build_list_diagnostics(
            "read", "Names come from", [column for column in columns if column == name_column]
        ),
        *build_list_diagnostics(
            "read", "Sectors come from", [column for column in columns if column == sector_column]
        ),
        *build_list_diagnostics("read", "Categories", categorical_columns, 12),
        *build_list_diagnostics(
            "read", "Set aside as ids, codes, dates or free text", unused_columns, 30, "--as-features"
        ),
        *build_list_diagnostics(
            "gap", format_count(missing_counts.sum(), "missing value"), missing_descriptions
        ),
    ]
    return replace(
        dataset,
        numeric_data=pd.concat([dataset.numeric_data, records.numbers], axis=1),
        text_data=pd.concat([dataset.text_data, records.text], axis=1),
        name_column=name_column,
        sector_column=sector_column,
        categorical_columns=dataset.categorical_columns + categorical_columns,
        diagnostics=(*dataset.diagnostics, *records.diagnostics, *diagnostics),
    )


def join_info_table(dataset: Dataset, table: JoinedTable) -> Dataset:
    """Return `dataset` joined with its `--info` table, with a diagnostic whose `details` are the added columns."""
    joined = join_auxiliary_table(dataset, table)
    existing_columns = {*dataset.numeric_data, *dataset.text_data}
    columns = tuple(
        name for name in (*joined.text_data, *joined.numeric_data) if name not in existing_columns
    )
    message = f"The data has {format_count(len(columns), 'column')} from {table.name}."
    return replace(joined, diagnostics=(*joined.diagnostics, Diagnostic("read", message, columns, "--info")))


def join_auxiliary_table(dataset: Dataset, table: JoinedTable) -> Dataset:
    """Return `dataset` with the columns of `table` left-joined by item."""
    records, items = table.records, list(dataset.items)
    key_column, _ = find_matching_column(records, items)
    dataset_keys = items
    if key_column is None:  # the files may share another ID, such as an ISIN
        shared_id_columns = [
            (dataset_column, auxiliary_column)
            for dataset_column in dataset.text_data
            for auxiliary_column in records.text
            if tokenize_name(dataset_column) == tokenize_name(auxiliary_column)
            and dataset_column in vendors.ID
        ]
        key_column, dataset_keys = (
            (shared_id_columns[0][1], dataset.text_data[shared_id_columns[0][0]].tolist())
            if shared_id_columns
            else (None, items)
        )
    key_column = key_column or next(iter(rank_id_columns(records)), None)
    item_records = index_by_item(table.name, records, key_column, table.date_order)
    distinct_counts = item_records.text.nunique()
    category_counts = distinct_counts[(distinct_counts > 1) & (distinct_counts < len(item_records.text))]
    # In a file without a header, the column with the fewest distinct values is assumed to be the sector.
    if not table.has_header and len(category_counts):
        item_records = replace(
            item_records, text=item_records.text.rename(columns={category_counts.idxmin(): "sector"})
        )
    matches = match_names(dataset_keys, item_records.text.index)
    auxiliary_keys = [matches.get(key) for key in dataset_keys]
    unmatched_items = [item for item, match in zip(items, auxiliary_keys, strict=True) if match is None]
    unmatched_keys = item_records.text.index.difference(list(matches.values()), sort=False).tolist()
    matched_count = len(items) - len(unmatched_items)
    summary = f"{table.name} describes {matched_count:,} of {format_count(len(items), 'item')}."
    diagnostics = [*item_records.diagnostics, Diagnostic("read", summary)]
    diagnostics += build_list_diagnostics(
        "unmatched",
        f"{format_count(len(unmatched_items), 'item')} not found in {table.name}",
        unmatched_items,
    )
    diagnostics += build_list_diagnostics("unmatched", f"In {table.name} but not in the data", unmatched_keys)
    existing_columns = {fold_text(column) for column in (*dataset.numeric_data, *dataset.text_data)}
    duplicate_columns = [
        column
        for column in (*item_records.numbers, *item_records.text)
        if fold_text(column) in existing_columns
    ]
    diagnostics += build_list_diagnostics(
        "skipped", f"Columns of {table.name} that the data has already", duplicate_columns
    )

    def align_to_dataset(frame: pd.DataFrame) -> pd.DataFrame:
        return (
            frame.drop(columns=duplicate_columns, errors="ignore")
            .reindex(auxiliary_keys)
            .set_axis(dataset.numeric_data.index)
        )

    numbers, text = align_to_dataset(item_records.numbers), align_to_dataset(item_records.text).fillna("")
    joined = add_record_columns(
        replace(dataset, diagnostics=()),
        replace(item_records, numbers=numbers, text=text, diagnostics=(*diagnostics,)),
    )
    # These diagnostics suggest no option, because the read options apply to the main data.
    auxiliary_diagnostics = (replace(diagnostic, option="") for diagnostic in joined.diagnostics)
    return replace(joined, diagnostics=(*dataset.diagnostics, *auxiliary_diagnostics))
