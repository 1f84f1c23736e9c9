"""Evaluates a parsed filter on columns of numbers, text and dates."""

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..config import Comparison, Filter, Operator, quote_column, quote_value
from ..diagnostics import format_truncated_list
from ..errors import AmbiguousInputError, TrendtuiError
from ..io.dates import is_date, parse_dates
from ..io.numbers import parse_number

ColumnValues: TypeAlias = np.ndarray | pd.Series | pd.Index

_NEGATED_OPERATORS = (Operator.NOT_EQUAL, Operator.NOT_IN, Operator.NOT_CONTAINS)
_ORDER_FUNCTIONS: dict[Operator, Callable[[Any, Any], np.ndarray]] = {
    Operator.LESS: np.less,
    Operator.LESS_EQUAL: np.less_equal,
    Operator.GREATER: np.greater,
    Operator.GREATER_EQUAL: np.greater_equal,
}
_FLAG_VALUES = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_RATE_PATTERN = re.compile(r"(?i)(%|bps?)$")
_PERCENT_NAME_PATTERN = re.compile(r"(?i:%|percent|(?<![a-z])pct|pct(?![a-z]))|Pct")
_BASIS_POINT_NAME_PATTERN = re.compile(r"(?i:(?<![a-z])bps?(?![a-z])|basis.?points)|Bps")
_DATE_PATTERN = re.compile(r"(\d{4})(?:[-/](\d\d?)(?:[-/](\d\d?))?)?")
_SAMPLE_SIZE = 1000  # values that are inspected to infer a unit or to suggest a spelling


class UnknownColumnError(TrendtuiError):
    """A filter names a column that the data does not have."""

    def __init__(self, column: str, names: list[str]) -> None:
        if nearest_names := _find_nearest_names(column, names):
            remedy = f"Did you mean {' or '.join(map(quote_column, nearest_names))}?"
        else:
            remedy = f"The columns are {format_truncated_list([quote_column(name) for name in names], 20)}."
        super().__init__(f"There is no column {quote_column(column)} to filter by. {remedy}")
        self.column = column


def match_items(
    item_filter: Filter,
    columns: Mapping[str, ColumnValues],
    aliases: Mapping[str, str] | None = None,
    *,
    allow_absent_values: bool = False,
) -> np.ndarray:
    """Return the mask of the items that satisfy every condition. A missing value satisfies only `is missing`.

    Only the columns that `item_filter` names are read. `aliases` maps other names, such as a glossary's, to keys of
    `columns`. A text value that no item has raises `TrendtuiError`, unless `allow_absent_values` is set.
    """
    masks = []
    for condition in item_filter.conditions:
        name = resolve_column(condition.column, columns, aliases)
        values = columns[name]
        if values.dtype.kind in "biuf":
            masks.append(_match_numbers(condition, name, np.asarray(values, dtype=float)))
        else:
            masks.append(_match_text(condition, _convert_to_text(values), allow_absent_values))
    mask = masks[0]
    for other_mask in masks[1:]:
        mask = mask & other_mask
    return mask


def resolve_column(name: str, columns: Iterable[str], aliases: Mapping[str, str] | None = None) -> str:
    """Return the element of `columns` that `name` denotes, ignoring case and treating underscores as spaces."""
    column_by_name = {column: column for column in columns}
    if name in column_by_name:
        return name
    column_by_alias = {alias: column for alias, column in (aliases or {}).items() if column in column_by_name}
    key = _normalize_name(name)
    for candidates in (column_by_name, column_by_alias):
        matches = sorted({column for other, column in candidates.items() if _normalize_name(other) == key})
        if len(matches) > 1:
            raise TrendtuiError(
                f"The filter's column {quote_column(name)} is ambiguous. "
                f"Write {' or '.join(map(quote_column, matches))}."
            )
        if matches:
            return matches[0]
    if nearest_aliases := _find_nearest_names(name, column_by_alias):
        raise UnknownColumnError(name, list(dict.fromkeys((*column_by_name, *nearest_aliases))))
    raise UnknownColumnError(name, list(column_by_name))


def find_missing_values(values: ColumnValues) -> np.ndarray:
    """Return the mask of the values that are NaN, None or empty text."""
    if values.dtype.kind in "biuf":
        return np.isnan(np.asarray(values, dtype=float))
    return ~_find_present(_convert_to_text(values))


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def _find_nearest_names(name: str, candidates: Iterable[str]) -> list[str]:
    """Return up to three `candidates` that contain `name` or are spelled like it."""
    key, candidate_by_key = _normalize_name(name), {_normalize_name(other): other for other in candidates}
    containing_keys = sorted((other for other in candidate_by_key if len(key) > 2 and key in other), key=len)
    nearest_keys = dict.fromkeys((*containing_keys, *get_close_matches(key, candidate_by_key, cutoff=0.7)))
    return [candidate_by_key[other] for other in nearest_keys][:3]


def _match_numbers(condition: Comparison, name: str, numbers: np.ndarray) -> np.ndarray:
    operator = condition.operator
    if operator in (Operator.MISSING, Operator.NOT_MISSING):
        return np.isnan(numbers) if operator == Operator.MISSING else ~np.isnan(numbers)
    if operator in (Operator.CONTAINS, Operator.NOT_CONTAINS):
        raise _build_error(condition, "the column holds numbers, and `contains` is for text. Use =, < or >")
    operands = [_parse_operand(condition, value, name, numbers) for value in condition.values]
    if operator in _ORDER_FUNCTIONS:
        return _ORDER_FUNCTIONS[operator](numbers, operands[0])
    is_equal = np.isin(numbers, operands)
    return ~(is_equal | np.isnan(numbers)) if operator in _NEGATED_OPERATORS else is_equal


def _parse_operand(condition: Comparison, value: str, name: str, numbers: np.ndarray) -> float:
    """Return `value` as a number. A percentage is a fraction, and is refused if the column may have another unit."""
    number = _FLAG_VALUES.get(value.lower(), parse_number(value))
    if number is None or not np.isfinite(number):
        raise _build_error(
            condition,
            f"the column holds numbers, and {quote_value(value)} is not one. "
            "Write a number such as 0.5, 2%, 1e6 or 250,000, or test with `is missing`",
        )
    if not number or not _RATE_PATTERN.search(value):
        return number
    sample = numbers[:: len(numbers) // _SAMPLE_SIZE + 1]
    magnitudes = np.abs(sample[np.isfinite(sample) & (sample != 0)])
    if _BASIS_POINT_NAME_PATTERN.search(name):
        evidence, unit, factor = "its name says basis points", "basis points", 10_000
    elif _PERCENT_NAME_PATTERN.search(name):
        evidence, unit, factor = "its name says percent", "percent", 100
    elif 2 * np.count_nonzero(magnitudes > 1) > len(magnitudes):
        evidence, unit, factor = "most of its values exceed 1", "percent", 100
    else:
        return number
    raise _build_error(
        condition,
        f"{value} means {number:.12g}, but the column may not hold fractions: {evidence}{format_range(numbers)}. "
        f"Write {number * factor:.12g} if it is in {unit}, or {number:.12g} if it holds fractions",
    )


def format_range(numbers: np.ndarray) -> str:
    """Return " (values from MIN to MAX)" for the finite `numbers`, or "" if there are none."""
    finite_numbers = numbers[np.isfinite(numbers)]
    return (
        f" (values from {finite_numbers.min():,.4g} to {finite_numbers.max():,.4g})"
        if finite_numbers.size
        else ""
    )


def _convert_to_text(values: ColumnValues) -> pa.Array:
    """Return `values` as Arrow strings, with "" for a missing value. A pandas string column is not copied."""
    text = pa.array(values, from_pandas=True)
    if not pa.types.is_large_string(text.type):
        text = text.cast(pa.string())
    return text.fill_null("") if text.null_count else text


def _match_text(condition: Comparison, text: pa.Array, allow_absent_values: bool) -> np.ndarray:
    operator = condition.operator
    if operator in (Operator.MISSING, Operator.NOT_MISSING):
        return ~_find_present(text) if operator == Operator.MISSING else _find_present(text)
    if operator in _ORDER_FUNCTIONS:
        return _match_ordered_text(condition, text)
    convert_to_lower = pc.ascii_lower if all(map(str.isascii, condition.values)) else pc.utf8_lower
    lower_text, operands = convert_to_lower(text), convert_to_lower(pa.array(condition.values, text.type))
    if operator in (Operator.CONTAINS, Operator.NOT_CONTAINS):
        mask, absent_values = np.asarray(pc.match_substring(lower_text, operands[0].as_py())), []
    elif len(operands) == 1:
        mask = np.asarray(pc.equal(lower_text, operands[0]))
        absent_values = [] if mask.any() else list(condition.values)
    else:
        indices = pc.index_in(lower_text, operands)
        mask = np.asarray(indices.is_valid())
        is_matched = np.asarray(pc.is_in(operands, operands.take(pc.unique(indices).drop_null())))
        absent_values = [condition.values[index] for index in np.flatnonzero(~is_matched)]
    for value in absent_values:
        if (period := _parse_period(value)) and (dates := _parse_dates(condition, text)) is not None:
            mask = mask | ((dates >= period[0]) & (dates <= period[1]))
        elif not allow_absent_values:
            raise _build_error(condition, _describe_absent_value(value, text))
    return ~mask & _find_present(text) if operator in _NEGATED_OPERATORS else mask


def _find_present(text: pa.Array) -> np.ndarray:
    return np.asarray(pc.binary_length(text)) > 0


def _describe_absent_value(value: str, text: pa.Array) -> str:
    levels = [level for level in pc.unique(text)[: 10 * _SAMPLE_SIZE].to_pylist() if level]
    if nearest_levels := _find_nearest_names(value, levels):
        remedy = f"The nearest {'is' if len(nearest_levels) == 1 else 'are'} "
        remedy += ", ".join(map(quote_value, nearest_levels))
    elif levels:
        remedy = (
            f"The values are {format_truncated_list([quote_value(level) for level in sorted(levels)], 12)}"
        )
    else:
        remedy = "The column is empty"
    return f"no item has the value {quote_value(value)}. {remedy}"


def _match_ordered_text(condition: Comparison, text: pa.Array) -> np.ndarray:
    """Apply <, <=, > or >= to a text column, which must hold dates."""
    if (dates := _parse_dates(condition, text)) is None:
        raise _build_error(
            condition,
            f"the column holds text, and {condition.operator} is for numbers and dates. Use =, in or contains",
        )
    if (period := _parse_period(condition.values[0])) is None:
        raise _build_error(
            condition, "the column holds dates. Write a valid date year first, as 2015-01-31, 2015-01 or 2015"
        )
    uses_last_day = condition.operator in (Operator.LESS_EQUAL, Operator.GREATER)
    return _ORDER_FUNCTIONS[condition.operator](dates, period[1] if uses_last_day else period[0])


def _parse_period(value: str) -> tuple[np.datetime64, np.datetime64] | None:
    """Return the first and last day of the year, month or day that `value` spells, or None."""
    if not (match := _DATE_PATTERN.fullmatch(value)):
        return None
    try:
        period = np.datetime64("-".join(part.zfill(2) for part in match.groups() if part))
    except ValueError:
        return None
    return period.astype("datetime64[D]"), (period + 1).astype("datetime64[D]") - 1


def _parse_dates(condition: Comparison, text: pa.Array) -> np.ndarray | None:
    """Return `text` as days, with NaT for a missing value, or None if it does not hold dates."""
    encoded_text = pc.dictionary_encode(text)
    if isinstance(encoded_text, pa.ChunkedArray):
        encoded_text = encoded_text.combine_chunks()
    levels = encoded_text.dictionary
    is_present = _find_present(levels)
    dates = np.full(len(levels), np.datetime64("NaT", "D"))
    present_levels = levels.filter(is_present).cast(pa.string())
    if not all(map(is_date, present_levels[:_SAMPLE_SIZE].to_pylist())):
        return None
    try:
        if len(present_levels):
            dates[is_present] = parse_dates(condition.column, present_levels, None)[0]
    except AmbiguousInputError:
        raise _build_error(
            condition,
            "the column's dates may put either the day or the month first. Export them as YYYY-MM-DD",
        ) from None
    return dates[np.asarray(encoded_text.indices)]


def _build_error(condition: Comparison, problem: str) -> TrendtuiError:
    return TrendtuiError(f"Cannot filter by {condition}: {problem}.")
