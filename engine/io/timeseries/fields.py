"""Finds the fields of a time series (Close, Volume, Dividends) in its headers, and selects those to read."""

import re
from collections.abc import Sequence

import numpy as np

from ...dataset import Diagnostic
from ...diagnostics import format_truncated_list
from .. import vendors
from ..layout.grid_sample import CellType, parse_cell_values
from ..layout.table_structure import TableLayout, build_ambiguous_column_error, forward_fill_header
from ..name_matching import find_name_index, is_ticker_like
from .series_plan import FieldColumns, SeriesField, SeriesPlan, TimeIndex

AUXILIARY_FIELDS = {
    SeriesField.VOLUME: vendors.VOLUME,
    SeriesField.DELISTING_RETURN: vendors.DELISTING_RETURN,
}
ADJUSTMENT_FIELDS = {
    SeriesField.RETURN: vendors.SIMPLE_RETURN,
    SeriesField.SPLIT_DIVISOR: vendors.SPLIT_DIVISOR,
    SeriesField.SPLIT: vendors.SPLIT,
    SeriesField.DIVIDEND_FACTOR: vendors.DIVIDEND_FACTOR,
    SeriesField.DIVIDEND: vendors.DIVIDEND,
}
DIVIDEND_FIELDS = {
    SeriesField.TOTAL_RETURN,
    SeriesField.DIVIDEND,
    SeriesField.DIVIDEND_IN_PRICE,
    SeriesField.DIVIDEND_FACTOR,
}

MAX_FIELDS_PER_SERIES = 30  # a single header row with more columns holds tickers
HEADER_SAMPLE_SIZE = 200
MIN_MATCH_FRACTION = 0.8  # of the headers or sampled rows that must fit a pattern; the rest may be exceptions
MAX_HIGH_LOW_RATIO = 1.25  # a daily or monthly high seldom exceeds its low by more
OTHER_UNIT_PATTERN = re.compile(r"(?i)%|cents?\b|pence")
_SEPARATOR_PATTERN = re.compile(r"[\s._:|/-]+")
_TUPLE_PATTERN = re.compile(r"\('(.*)', '(.*)'\)")


def select_fields(
    layout: TableLayout, numeric_fields: Sequence[str], available_fields: Sequence[str]
) -> dict[SeriesField, str]:
    """Return the header name of each field to read.

    `numeric_fields` and `available_fields` are header names. The columns of `numeric_fields` contain numbers, and the
    rest of `available_fields` may be sparse, as dividends are.
    """
    value_name = _select_value_field(layout, list(dict.fromkeys(numeric_fields)))
    is_raw_price = value_name not in vendors.ADJUSTED and value_name not in vendors.RETURN
    other_names = [name for name in dict.fromkeys(available_fields) if name != value_name]
    if not OTHER_UNIT_PATTERN.search(value_name):  # a dividend in cents cannot be added to a price in dollars
        other_names = [
            name
            for name in other_names
            if name not in vendors.DIVIDEND or not OTHER_UNIT_PATTERN.search(name)
        ]
    field_names = {SeriesField.VALUE: value_name}
    for field, vocabulary in (
        AUXILIARY_FIELDS | ADJUSTMENT_FIELDS if is_raw_price else AUXILIARY_FIELDS
    ).items():
        if match := vocabulary.find_best_match(other_names):
            field_names[field] = match
    if any(name in vendors.RETURN_WITH_DELISTING for name in field_names.values()):
        field_names.pop(SeriesField.DELISTING_RETURN, None)
    if field_names.get(SeriesField.RETURN, "") in vendors.TOTAL_RETURN:
        field_names[SeriesField.TOTAL_RETURN] = field_names.pop(SeriesField.RETURN)
    if SeriesField.SPLIT_DIVISOR in field_names:  # a cumulative factor and its events are redundant
        field_names.pop(SeriesField.SPLIT, None)
    if SeriesField.DIVIDEND_FACTOR in field_names:
        field_names.pop(SeriesField.DIVIDEND, None)
    is_yfinance = set(other_names) >= vendors.YFINANCE_EVENTS and not vendors.ADJUSTED.find_matches(
        numeric_fields
    )
    if SeriesField.DIVIDEND in field_names and is_yfinance:
        field_names[SeriesField.DIVIDEND_IN_PRICE] = field_names.pop(SeriesField.DIVIDEND)
    return field_names


def _select_value_field(layout: TableLayout, names: list[str]) -> str:
    """Return the name of the price or return field, or raise `AmbiguousInputError` if it cannot be inferred."""
    requested = layout.options.price_column
    if requested and (index := find_name_index(requested, names)) is not None:
        return names[index]
    matches = vendors.RETURN.find_matches(names) if layout.options.kind in ("returns", "percent") else []
    matches += vendors.VALUE_FIELD.find_matches(names)
    if set(names) >= set(vendors.OHLC_LETTERS):
        matches.append(vendors.OHLC_LETTERS[-1])
    if requested or (not matches and len(names) > 1):
        problem = f"{layout.name} has no column {requested}. " if requested else ""
        raise build_ambiguous_column_error(
            f"{problem}Which column of {layout.name} holds the prices?", "price_column", names
        )
    return (matches or names)[0]


def build_series_plan(
    layout: TableLayout,
    time_index: TimeIndex,
    field_names: dict[SeriesField, str],
    columns: FieldColumns,
    available_fields: Sequence[str],
) -> SeriesPlan:
    """Return a plan with the parts common to all table shapes: the fields, and what their names imply."""
    value_columns = [column for column in columns[SeriesField.VALUE] if column is not None]
    kind = _detect_declared_kind(layout, field_names[SeriesField.VALUE], value_columns)
    diagnostics = _report_selected_fields(field_names, available_fields)
    return SeriesPlan(
        layout, time_index, field_names, columns, kind, _has_split_information(field_names), diagnostics
    )


def _has_split_information(field_names: dict[SeriesField, str]) -> bool:
    """Return whether the fields account for splits, so that any remaining jump is a real price move."""
    return (
        field_names[SeriesField.VALUE] in vendors.ADJUSTED
        or bool({SeriesField.SPLIT, SeriesField.SPLIT_DIVISOR} & set(field_names))
        or any(name in vendors.TOTAL_RETURN or name in vendors.PRICE_RETURN for name in field_names.values())
    )


def _report_selected_fields(
    field_names: dict[SeriesField, str], available_fields: Sequence[str]
) -> list[Diagnostic]:
    if not (value_name := field_names[SeriesField.VALUE]):
        return []
    adjustment_clause = (
        ", which is adjusted for splits and dividends" if value_name in vendors.ADJUSTED else ""
    )
    auxiliary_names = [name for name in field_names.values() if name != value_name]
    unused_names = [
        name for name in dict.fromkeys(available_fields) if name and name not in field_names.values()
    ]
    message = f"Values come from {value_name}{adjustment_clause}."
    message += f" Read beside it: {format_truncated_list(auxiliary_names)}." if auxiliary_names else ""
    message += f" Not used: {format_truncated_list(unused_names, 20)}." if unused_names else ""
    diagnostics = [Diagnostic("read", message, option="--price-column")]
    has_dividends = not DIVIDEND_FIELDS.isdisjoint(field_names)
    if not has_dividends and (value_name in vendors.CLOSE or value_name in vendors.PRICE_RETURN):
        warning = (
            f"Nothing says that {value_name} includes dividends. Without them, returns are too low by the "
        )
        warning += "yield. An adjusted close, a total return or a column of dividends would tell."
        diagnostics.append(Diagnostic("gap", warning))
    return diagnostics


def _detect_declared_kind(layout: TableLayout, field_name: str, columns: Sequence[int]) -> str | None:
    """Return the `RawSeries.kind` implied by `field_name`, percent signs in the cells, or the table's titles."""
    if field_name in vendors.PRICE:
        return "prices"
    cells = layout.sample_cells(columns[:20])
    if sum("%" in text for text in cells.flat) > sum(map(bool, cells.flat)) / 2:
        return "fractions"
    header_text = " ".join([*layout.preamble_lines, field_name]).lower()
    if re.search(r"log.?ret", header_text):
        return "log"
    if (field_name in vendors.RETURN or "return" in header_text) and re.search("%|percent", header_text):
        return "percent"
    return "returns" if field_name in vendors.RETURN else None


def drop_counter_columns(layout: TableLayout, columns: Sequence[int]) -> list[int]:
    """Return `columns` without row numbers and calendar parts. A column DAY with decimals is a ticker, and stays."""

    def detect_integer_cells(column: int) -> list[bool]:
        cells = layout.sample_cells([column]).flat
        return [text.isdecimal() for text in cells if text not in ("", layout.column_names[column])]

    calendar_columns = layout.find_columns_by_name(
        vendors.CALENDAR, layout.find_columns_by_type(CellType.NUMBER)
    )
    leading_columns = [
        column
        for column, name in enumerate(layout.column_names[:2])
        if not name or name in vendors.ROW_NUMBER
    ]
    counters = {column for column in calendar_columns if set(detect_integer_cells(column)) == {True}}
    counters |= {column for column in leading_columns if all(detect_integer_cells(column))}
    return [column for column in columns if column not in counters]


def parse_series_headers(layout: TableLayout, columns: Sequence[int]) -> tuple[list[str], list[str]]:
    """Return the field name and the item name of each column. Either is "" if the header omits it."""
    blank, rows = [""] * len(columns), [[header[column] for column in columns] for header in layout.headers]
    fields = max(
        rows, key=lambda row: (_compute_field_fraction(row), not all(map(is_ticker_like, row))), default=blank
    )
    if _is_field_header(fields) and (len(rows) > 1 or _can_be_single_series(layout, columns)):
        # One header row names the fields, and any other rows name the items.
        pairs = zip(layout.headers, rows, strict=True)
        item_headers = [header for header, row in pairs if row is not fields and any(header[1:])]
        if item_headers or len(set(fields) - {""}) < len(fields) / 2:
            fields = forward_fill_header(fields)
        return fields, _select_item_names(
            [*map(forward_fill_header, item_headers)], columns, fields
        ) if item_headers else blank
    # The headers are item names, unless nearly all also contain a field, as AAPL.Close does.
    headers = [header for header in layout.headers if any(header[1:])]
    names = (
        _select_item_names(headers, columns, blank)
        if len(headers) > 1
        else [layout.column_names[column] for column in columns]
    )
    if (
        np.mean([bool(_split_field_and_item(name)[0]) for name in names[:HEADER_SAMPLE_SIZE]])
        <= MIN_MATCH_FRACTION
    ):
        return blank, names
    parsed_names = [_split_field_and_item(name) for name in names]
    return [field for field, _ in parsed_names], [item for _, item in parsed_names]


def _compute_field_fraction(row: Sequence[str]) -> float:
    names = [text for text in row[:HEADER_SAMPLE_SIZE] if text]
    return sum(text in vendors.FIELD for text in names) / max(len(names), 1)


def _is_field_header(row: Sequence[str]) -> bool:
    """Return whether `row` names fields. PX and LOW may be tickers, so they need more other fields than Close does."""
    unambiguous_fields = {
        name for name in row[: 5 * HEADER_SAMPLE_SIZE] if name in vendors.FIELD and not is_ticker_like(name)
    }
    if any(name in vendors.VALUE_FIELD for name in unambiguous_fields):
        return _compute_field_fraction(row) >= 0.5 or len(unambiguous_fields) >= 3
    return _compute_field_fraction(row) >= MIN_MATCH_FRACTION or (
        len(unambiguous_fields) >= 2 and _compute_field_fraction(row) >= 0.5
    )


def _can_be_single_series(layout: TableLayout, columns: Sequence[int]) -> bool:
    """Return whether `columns` can be the fields of one item.

    If every name could also be a ticker, the open and the close must lie between the low and the high.
    """
    if len(columns) > MAX_FIELDS_PER_SERIES:
        return False
    if not all(is_ticker_like(layout.column_names[column]) for column in columns):
        return True
    low, close, high = (
        layout.find_columns_by_name(vocabulary, columns)
        for vocabulary in (vendors.LOW, vendors.CLOSE, vendors.HIGH)
    )
    ohlc_columns = [*low, *close, *layout.find_columns_by_name(vendors.OPEN, columns), *high]
    prices = parse_cell_values(layout.sample_cells(ohlc_columns), layout.decimal)
    first, last = prices[:, :1], prices[:, -1:]
    is_out_of_range = (prices > MAX_HIGH_LOW_RATIO * first) | (
        prices < (first if low else first / MAX_HIGH_LOW_RATIO)
    )
    if high:
        is_out_of_range |= prices > last
    return bool(np.mean(~is_out_of_range.any(axis=1)) >= MIN_MATCH_FRACTION)


def _select_item_names(header_rows: list[list[str]], columns: Sequence[int], fields: list[str]) -> list[str]:
    """Return the item names from the header row that best distinguishes `columns`. Ticker-like names break ties."""

    def score_header(header: list[str]) -> tuple[int, bool, float]:
        names = [header[column] for column in columns]
        distinct_count = len({pair for pair in zip(fields, names, strict=True) if pair[1]})
        has_ids = header[0] in vendors.ID and header[0] not in vendors.ITEM_NAME
        return distinct_count, has_ids, sum(map(str.isupper, names))

    best_header = max(header_rows, key=score_header)
    return [best_header[column] for column in columns]


def _split_field_and_item(column_name: str) -> tuple[str, str]:
    """Parse `AAPL.Adjusted`, `Close_AAPL`, `AAPL(RI)` or `('Close', 'AAPL')` into (field, item)."""
    item, _, code = column_name.removesuffix(")").rpartition("(")
    if item and code in vendors.DATASTREAM_FIELDS:
        return vendors.DATASTREAM_FIELDS[code], item.strip()
    tuple_match = _TUPLE_PATTERN.fullmatch(column_name)
    splits = [
        (column_name[: separator.start()], column_name[separator.end() :])
        for separator in _SEPARATOR_PATTERN.finditer(column_name)
    ]
    pairs = [(tuple_match[1], tuple_match[2])] if tuple_match else splits
    candidates = [
        (field, item) for left, right in pairs for field, item in ((right, left), (left, right)) if item
    ]
    candidates = [candidate for candidate in candidates if candidate[0] in vendors.FIELD]
    # LOW is a ticker and Low a field; Adj Close is one field.
    return max(
        candidates,
        key=lambda candidate: (not candidate[0].isupper(), len(candidate[0])),
        default=("", column_name),
    )
