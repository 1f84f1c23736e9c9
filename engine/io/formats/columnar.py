"""Converts Parquet files and data frames to grids, preserving their numeric types."""

import re
from contextlib import suppress
from typing import IO

import pandas as pd
import pyarrow as pa

from ...errors import TrendtuiError
from ...progress import ProgressMonitor
from .grid import CHUNK_CELLS, Grid, GridBlock, StringBlock, TypedBlock, check_size, is_numeric

UNNAMED_COLUMN_PATTERN = re.compile(r"__index_level_\d+__|Unnamed: \d+(_level_\d+)?")  # pandas' placeholders


def read_parquet(source_name: str, stream: IO[bytes], monitor: ProgressMonitor) -> Grid:
    import pyarrow.parquet as pq

    parquet = pq.ParquetFile(stream, pre_buffer=False)
    schema, row_count = parquet.schema_arrow, parquet.metadata.num_rows
    check_size(source_name, cell_count=row_count * len(schema))
    pandas_metadata = schema.pandas_metadata or {}
    names = dict.fromkeys(field.name for field in schema if not pa.types.is_nested(field.type))
    index_names = [
        name for name in pandas_metadata.get("index_columns", []) if isinstance(name, str) and name in names
    ]
    dtypes = {
        column_metadata.get("field_name"): str(column_metadata.get("numpy_type"))
        for column_metadata in pandas_metadata.get("columns", [])
    }
    # pandas stores the index columns last.
    ordered_names = [*index_names, *(name for name in names if name not in index_names)]
    header, columns, columns_per_chunk = [], [], max(1, 5 * CHUNK_CELLS // max(row_count, 1))
    for start in range(0, len(ordered_names), columns_per_chunk):
        monitor.report_progress(f"Reading {source_name}", start, len(ordered_names))
        chunk = parquet.read(ordered_names[start : start + columns_per_chunk], use_threads=False)
        chunk.validate(full=True)
        for label, column in zip(chunk.column_names, chunk.columns, strict=True):
            if dtypes.get(label, "").startswith("period["):
                header.append(_format_column_label(label) or "date")
                columns.append(_to_arrow_array(_decode_periods(column, dtypes[label])))
            else:
                header.append(_format_column_label(label))
                columns.append(_normalize_array(column))
    return _build_grid(source_name, [header], columns, monitor, len(index_names))


def read_frame(source_name: str, frame: pd.DataFrame | pd.Series, monitor: ProgressMonitor) -> Grid:
    """Return the grid that `frame` would have as a file, omitting a default `RangeIndex`."""
    frame = frame.to_frame() if isinstance(frame, pd.Series) else frame
    check_size(source_name, cell_count=frame.size)
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    if frame.index.names == [None] and frame.index.equals(pd.RangeIndex(len(frame))):
        levels = []
    index_names = [
        _format_column_label(level.name) or ("date" if isinstance(level, pd.PeriodIndex) else "")
        for level in levels
    ]
    label_rows = [
        [*map(_format_column_label, frame.columns.get_level_values(level))]
        for level in range(frame.columns.nlevels)
    ]
    # With several header rows, the index names go in the last one.
    headers = [[""] * len(index_names) + row for row in label_rows[:-1]] + [index_names + label_rows[-1]]
    columns = [_to_arrow_array(level) for level in levels]
    for completed_count, (_, column) in enumerate(frame.items()):
        monitor.report_progress(f"Reading {source_name}", completed_count, frame.shape[1])
        columns.append(_to_arrow_array(column))
    if not columns or not len(frame):
        raise TrendtuiError(
            f"{source_name} is empty: it has {len(frame):,} rows and {frame.shape[1]:,} columns."
        )
    return _build_grid(source_name, headers, columns, monitor, len(levels))


def _build_grid(
    source_name: str,
    headers: list[list[str]],
    columns: list[pa.Array],
    monitor: ProgressMonitor,
    index_column_count: int,
) -> Grid:
    blocks: list[GridBlock] = [StringBlock.from_rows(headers), TypedBlock(columns)] if columns else []
    # If all columns are text, the real header may be a later row, as in a frame whose title was read as its header.
    has_numbers = any(is_numeric(column) and column.null_count < len(column) for column in columns)
    return Grid(
        source_name,
        blocks,
        monitor,
        header_row_count=len(headers) if has_numbers else 0,
        index_column_count=index_column_count,
    )


def _format_column_label(label: object) -> str:
    text = "" if label is None or label != label else str(label)
    return "" if UNNAMED_COLUMN_PATTERN.fullmatch(text) else text


def _decode_periods(column: pa.ChunkedArray, dtype: str) -> pd.Series:
    """Decode a pandas period column, which is stored as ordinals since 1970."""
    ordinals = column.cast(pa.int64()).fill_null(pd.NaT.value).to_numpy()
    return pd.Series(pd.PeriodIndex.from_ordinals(ordinals, freq=dtype.removeprefix("period[")[:-1]))


def _to_arrow_array(values: pd.Series | pd.Index) -> pa.Array:
    """Convert `values` to Arrow, as text if Arrow has no native type for them, as for periods and mixed objects."""
    with suppress(pa.ArrowException, TypeError, OverflowError):
        column = pa.array(values, from_pandas=True)
        value_type = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
        if not isinstance(value_type, pa.BaseExtensionType) and not pa.types.is_duration(value_type):
            return _normalize_array(column)
    return pa.array(values.astype(str), from_pandas=True)


def _normalize_array(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return `column` as one contiguous array that can be cast to text."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float64())
    elif pa.types.is_timestamp(column.type):
        # Raise for an unknown time zone now, while the caller still handles read errors.
        column.slice(0, 1).cast(pa.string())
    elif not pa.types.is_primitive(column.type) or pa.types.is_null(column.type):
        column = column.cast(pa.large_string())
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column
