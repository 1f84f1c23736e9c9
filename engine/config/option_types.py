"""The value types of options. Each parses both typed text and Python values."""

import csv
import io
import os
import re
from calendar import monthrange
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date, datetime
from numbers import Integral, Real
from typing import Any

from .constants import CONSENSUS_METHOD, MAX_K, METHOD_TITLES, USER_LABELS
from .data_input import DataInput, InMemoryInput
from .filter_syntax import Filter, FilterSyntaxError, parse_filter


@dataclass(frozen=True)
class OptionType:
    """Parses and formats an option's value.

    `parse` returns the value in canonical form, or raises a `ValueError` whose text says what to pass instead.
    """

    parse: Callable[[Any], Any]
    metavar: str = "NAME"  # the placeholder for the value in --help
    format: Callable[[Any], str] = str  # the inverse of `parse`
    choices: tuple[str, ...] = ()  # the valid values, if there is a fixed set


@dataclass(frozen=True)
class ClusteringKey:
    """Identifies one clustering of an analysis: a method name, `CONSENSUS_METHOD` or `USER_LABELS`, and its k."""

    method: str
    k: int


def make_choice_type(*choices: str) -> OptionType:
    def parse(value: object) -> str:
        if (text := str(value).strip().lower()) not in choices:
            raise ValueError(f"choose from {', '.join(choices)}")
        return text

    return OptionType(parse, choices=choices)


def make_integer_type(min_value: int, max_value: int = 10**9, metavar: str = "N") -> OptionType:
    def parse(value: Any) -> int:
        is_integer = value.strip().isdecimal() if isinstance(value, str) else isinstance(value, Integral)
        if isinstance(value, bool) or not is_integer or not min_value <= int(value) <= max_value:
            raise ValueError(f"give a whole number from {min_value} to {max_value:,}")
        return int(value)

    return OptionType(parse, metavar)


def make_float_type(
    is_valid: Callable[[float], bool], remedy: str, metavar: str, *, allow_percent: bool = False
) -> OptionType:
    """Return a type for numbers that satisfy `is_valid`.

    `remedy` is the error text for any other value. With `allow_percent`, "5%" parses as 0.05.
    """

    def parse(value: Any) -> float:
        if isinstance(value, str):
            match = re.fullmatch(r"(-?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(%?)", value.strip())
            if match and (allow_percent or not match[2]):
                value = round(float(match[1]) / 100, 15) if match[2] else float(match[1])
        if isinstance(value, bool) or not isinstance(value, Real) or not is_valid(float(value)):
            raise ValueError(remedy)
        return float(value)

    return OptionType(parse, metavar, "{:.15g}".format)


def _parse_text(value: object) -> str:
    if not isinstance(value, str | Integral):
        raise ValueError("give it as text")
    return str(value).strip()


def _parse_input(value: object) -> DataInput:
    if isinstance(value, InMemoryInput):
        return value
    if not isinstance(value, str | os.PathLike):
        raise ValueError("give a path or a DataFrame")
    return os.fspath(value).strip()


def _parse_list(value: Any) -> tuple[str, ...]:
    """Return the distinct names in an iterable, or in text that is split as one CSV row."""
    if isinstance(value, str):
        value = next(csv.reader([" ".join(value.splitlines())], skipinitialspace=True), [])
    if not isinstance(value, Iterable):
        raise ValueError("give a list of names")
    return tuple(dict.fromkeys(name for element in value if (name := str(element).strip())))


def _format_list(names: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(names)
    return line.getvalue()


def _parse_method(name: str, extra_methods: tuple[str, ...] = ()) -> str:
    """Return the canonical spelling of the method `name`, such as "cnmf" for "C-NMF"."""
    key, valid_methods = name.strip().lower().replace("-", ""), (*METHOD_TITLES, *extra_methods)
    if key not in valid_methods:
        raise ValueError(f"the methods are {', '.join(valid_methods)}")
    return key


def _parse_k_values(value: Any) -> tuple[int, ...]:
    """Return the sorted numbers of clusters in an integer, an iterable, or text such as "3-5,8"."""
    parts = [str(value)] if isinstance(value, Real) else _parse_list(value)
    ks: set[int] = set()
    for part in parts or [""]:
        if not (match := re.fullmatch(r"(\d+)(?:\s*(?:-|–|\.\.|to)\s*(\d+))?", part)):
            raise ValueError("give a number of clusters, such as 4, or a range, such as 3-8")
        low, high = int(match[1]), int(match[2] or match[1])
        if not 1 <= low <= high <= MAX_K:
            raise ValueError(f"k must lie between 1 and {MAX_K}, and a range must be ascending")
        ks.update(range(low, high + 1))
    return tuple(sorted(ks))


def _format_k_values(ks: tuple[int, ...]) -> str:
    is_range = 1 < len(ks) == ks[-1] - ks[0] + 1
    return f"{ks[0]}-{ks[-1]}" if is_range else ",".join(map(str, ks))


def _parse_date(value: object, *, is_period_end: bool) -> date:
    """Parse a year-first date. A year or month alone means its last day if `is_period_end`, else its first."""
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    if not (match := re.fullmatch(r"(\d{4})(?:[-/.]?(\d\d?)(?:[-/.]?(\d\d?))?)?", str(value).strip())):
        raise ValueError("write the year first, as 2015-01-31, 2015-01 or 2015")
    year, month = int(match[1]), int(match[2] or (12 if is_period_end else 1))
    return date(year, month, int(match[3] or (monthrange(year, month)[1] if is_period_end else 1)))


def _parse_clustering_key(value: Any) -> ClusteringKey:
    if isinstance(value, ClusteringKey):
        return value
    method, _, k = (":".join(map(str, value)) if isinstance(value, tuple) else str(value)).partition(":")
    if not k.strip().isdecimal():
        raise ValueError("give a method and a k, such as cnmf:5")
    return ClusteringKey(_parse_method(method, (CONSENSUS_METHOD, USER_LABELS)), int(k))


def _parse_cluster_names(value: Any) -> tuple[tuple[str, str], ...]:
    """Return (cluster id, name) pairs from a mapping, from pairs, or from text such as "A=Chips,B=Banks"."""
    if isinstance(value, str):
        value = [assignment.split("=", 1) for assignment in _parse_list(value)]
    try:
        items = value.items() if isinstance(value, Mapping) else value
        pairs = tuple((str(key).strip(), str(name).strip()) for key, name in items)
    except (TypeError, ValueError):
        pairs = ()
    if not pairs or not all(key for key, _ in pairs):
        raise ValueError("give each group with its name, such as A=Chips,B=Banks")
    return pairs


def _parse_filter(value: object) -> Filter:
    if isinstance(value, Filter):
        return value
    if not isinstance(value, str):
        raise ValueError('give it as text, such as "fee > 1% and region = West"')
    try:
        return parse_filter(value)
    except FilterSyntaxError as error:
        raise ValueError(error.remedy) from None


def _parse_boolean(value: object) -> bool:
    return value if isinstance(value, bool) else make_choice_type("yes", "no").parse(value) == "yes"


TEXT = OptionType(_parse_text)
# On the command line, a flag without a value.
BOOLEAN_FLAG = OptionType(
    _parse_boolean, format=lambda is_on: "yes" if is_on else "no", choices=("yes", "no")
)
FILE = OptionType(_parse_input, "FILE")
COLUMN_OR_FILE = OptionType(_parse_input, "COLUMN|FILE")
FILTER = OptionType(_parse_filter, "FILTER")
NAME_LIST = OptionType(_parse_list, "A,B", _format_list)
METHOD_LIST = OptionType(
    lambda value: tuple(dict.fromkeys(map(_parse_method, _parse_list(value)))), "A,B", ",".join
)
K_VALUES = OptionType(_parse_k_values, "K", _format_k_values)
START_DATE = OptionType(lambda value: _parse_date(value, is_period_end=False), "DATE")
END_DATE = OptionType(lambda value: _parse_date(value, is_period_end=True), "DATE")
CLUSTERING_KEY = OptionType(_parse_clustering_key, "METHOD:K", lambda key: f"{key.method}:{key.k}")
CLUSTER_NAMES = OptionType(
    _parse_cluster_names, "A=NAME,B=NAME", lambda pairs: _format_list(map("=".join, pairs))
)
FRACTION = make_float_type(
    lambda fraction: 0 < fraction <= 1,
    "give a share up to 1, such as 0.05 or 5%",
    "SHARE",
    allow_percent=True,
)
