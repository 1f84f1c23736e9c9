"""Parses numbers with locale separators, currency symbols, units and missing-value markers."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import AmbiguousInputError
from ..parallel import map_in_threads
from .formats.grid import (
    CHUNK_CELLS,
    Grid,
    GridBlock,
    StringBlock,
    TypedBlock,
    check_size,
    get_byte_offsets,
    get_cell_bytes,
)

MISSING_VALUE_PATTERN = re.compile(
    r"[-–—−.?*_\s]*|n[./ ]?[admsc]\.?|[-+]?(nan|inf(inity)?|∞)|nat|null|none|nil|missing|<na>|\\n"
    r"|#(n/[ad].*|nv|#+|div/0!|[^\W\d]+[!?]|[¡¿].*)|nmf|k\.a\."
    r"|not (available|meaningful|applicable)|no data|\$\$er.*|@na|\(blank\)|[$€£]\s*-",
    re.IGNORECASE,
)
COMMON_MISSING_MARKERS = pa.array(["NA", "N/A", "#N/A", "#N/A N/A", "null", "NULL", ".", "-"])
SENTINELS = (-99.99, -999, -999.99, -9999, -99999)  # numbers that vendors write for a missing value
CURRENCY_SYMBOLS = "$€£¥₹₩₽₺₪฿¢"
CURRENCY_CODES = (
    "USD|EUR|GB[PpX]|JPY|CHF|CAD|AUD|NZD|CNY|RMB|HKD|SGD|INR|KRW|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|TRY|RUB"
    "|TWD|IDR|THB|MYR|PHP|VND|ILS|ILA|ZA[cC]|KW[DF]|AED|QAR|SAR|EGP|RON|ISK|ARS|CLP|COP|VES"
)
CURRENCY_PATTERN = rf"(?:(?:[A-Z]{{1,2}})?[{CURRENCY_SYMBOLS}]|{CURRENCY_CODES}|kr\.?|zł|Kč|Fr\.|Rs\.?|円|元)"
UNIT_EXPONENTS = {"%": -2, "bp": -4, "bps": -4, "x": 0, "×": 0, "p": 0}  # as powers of ten
UNIT_EXPONENTS |= {"k": 3, "m": 6, "mm": 6, "mn": 6, "b": 9, "bn": 9, "t": 12}
COMMON_UNITS = "%KMB"
EARLY_STOP_VOTE_COUNT = 50  # unanimous votes after which the decimal style is accepted
MAX_FINITE_VALUE = 1e38  # some programs write the largest float for infinity
NUMBER_PATTERN = re.compile(
    rf"(?P<before>[-+(\s]*(?:{CURRENCY_PATTERN}[-+(\s]*)?)(?P<digits>[.,]?\d(?:[\d.,]|['’\s](?=\d{{3}}))*)"
    rf"(?:[eE](?P<exponent>[-+]?\d{{1,3}}))?(?P<after>[)\s]*(?P<unit>%|×|(?i:bps?|[mb]n|mm|[xkmbt])|p)?"
    rf"[)\s]*{CURRENCY_PATTERN}?[)\s]*-?)",
    re.ASCII,
)
FULL_WIDTH_TO_ASCII = {0xFEE0 + code: code for code in range(33, 127)}
ASCII_TRANSLATION = str.maketrans("−–\u00a0\u202f\u2009", "--   ") | FULL_WIDTH_TO_ASCII
DIGIT_PATTERNS = {
    "point": r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?",
    "comma": r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?",
}
NUMBER_SEPARATORS = {"point": (".", ","), "comma": (",", ".")}  # (decimal, thousands) by style
_DIGIT_MATCHERS = {style: re.compile(pattern).fullmatch for style, pattern in DIGIT_PATTERNS.items()}


@lru_cache(maxsize=2**16)
def is_missing(text: str) -> bool:
    return MISSING_VALUE_PATTERN.fullmatch(text) is not None


def _match_number(text: str) -> tuple[re.Match[str], str] | None:
    """Return the `NUMBER_PATTERN` match of `text` and its digits without spaces or apostrophes, or None."""
    match = NUMBER_PATTERN.fullmatch(
        text.translate(ASCII_TRANSLATION).removeprefix("'").removeprefix("=").strip('"')
    )
    return match and (match, re.sub(r"['’\s]", "", match["digits"]))


def parse_number(text: str, decimal: str = "point") -> float | None:
    """Parse `text` as a number. Return NaN for a missing-value marker, and None for other non-numeric text.

    The style `decimal` ("point" or "comma") affects only ambiguous numbers such as 1,234.
    """
    number_match = _match_number(text)
    if number_match is None:
        return math.nan if is_missing(text) else None
    match, digits = number_match
    style = next(
        (candidate for candidate in (decimal, *DIGIT_PATTERNS) if _DIGIT_MATCHERS[candidate](digits)), None
    )
    if style is None or (match["unit"] and digits[-1] in ".,"):  # 7203.T is a ticker
        return None
    decimal_separator, thousands_separator = NUMBER_SEPARATORS[style]
    exponent = int(match["exponent"] or 0) + UNIT_EXPONENTS.get((match["unit"] or "").lower(), 0)
    value = float(f"{digits.replace(thousands_separator, '').replace(decimal_separator, '.')}e{exponent}")
    return -value if {"-", "("} & set(match["before"] + match["after"]) else value


def infer_decimal_style(cells: Iterable[str]) -> str | None:
    """Return the majority decimal style of the unambiguous `cells`, such as 1.5 or 1,5, or None if there are none."""
    votes: Counter[str] = Counter()
    for _, digits in filter(None, map(_match_number, cells)):
        if len(styles := _list_matching_styles(digits)) == 1:
            votes.update(styles)
            if votes.total() == votes[styles[0]] == EARLY_STOP_VOTE_COUNT:
                break
    return max(DIGIT_PATTERNS, key=votes.__getitem__) if votes else None


def resolve_decimal_style(
    source_name: str, cells: Sequence[str], delimiter: str, requested_style: str | None
) -> str:
    """Return the decimal style, from the unambiguous `cells`, else `requested_style`, else by convention.

    Raise `AmbiguousInputError` if none of these determines it.
    """
    if resolved_style := infer_decimal_style(cells) or requested_style:
        return resolved_style
    digit_strings = [digits for _, digits in filter(None, map(_match_number, cells))]
    ambiguous = next(
        (digits for digits in digit_strings if not digits.isdigit() and _list_matching_styles(digits)), None
    )
    if ambiguous is None or not delimiter or ("." in ambiguous and delimiter != ";"):
        return "point"
    # A value such as 950 suggests that 1,050 has a thousands separator.
    has_hundreds = any(len(digits) == 3 and digits.isdigit() for digits in digit_strings)
    if delimiter == "," and (has_hundreds or any(cell.startswith(("$", "£")) for cell in cells)):
        return "point"
    choices = [(style, f"{ambiguous} is {parse_number(ambiguous, style):g}") for style in DIGIT_PATTERNS]
    question = f"In {source_name}, is the mark in {ambiguous} a decimal or a thousands mark?"
    raise AmbiguousInputError(question, "decimal", choices)


def _list_matching_styles(digits: str) -> list[str]:
    return [style for style in DIGIT_PATTERNS if _DIGIT_MATCHERS[style](digits)]


def read_numbers(
    grid: Grid, rows: np.ndarray, columns: Sequence[int], decimal: str
) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of `rows` × `columns`, and a mask of the cells that contain non-numeric text."""
    shape = len(rows), len(columns)
    check_size(grid.name, cell_count=math.prod(shape))
    values, is_unparsed = np.empty(shape, order="F"), np.zeros(shape, dtype=bool, order="F")
    chunks, row_offset = [], 0  # a chunk is a block, its rows, and their slices in `values`
    for block, block_rows in grid.iter_blocks(rows):
        for column_indices in grid.iter_chunks(np.arange(len(columns)), len(block_rows)):
            chunks.append(
                (
                    block,
                    block_rows,
                    (
                        slice(row_offset, row_offset + len(block_rows)),
                        slice(column_indices[0], column_indices[-1] + 1),
                    ),
                )
            )
        row_offset += len(block_rows)

    def convert_chunk(chunk: tuple[GridBlock, np.ndarray, tuple[slice, slice]]) -> None:
        block, block_rows, output_slices = chunk
        grid.monitor.check_cancelled()
        chunk_columns = columns[output_slices[1]]
        if isinstance(block, TypedBlock) and block.are_columns_numeric(chunk_columns):
            arrays = [
                block.columns[column].to_numpy(zero_copy_only=False)[block_rows] for column in chunk_columns
            ]
            values[output_slices] = replace_infinite_with_nan(np.array(arrays, dtype=float)).T
        elif isinstance(block, StringBlock) and block.has_contiguous_rows(block_rows, max(chunk_columns) + 1):
            parsed = parse_numbers(block.get_text_by_row(block_rows, np.array(chunk_columns)), decimal)
            values[output_slices], is_unparsed[output_slices] = (
                array.reshape(len(block_rows), -1) for array in parsed
            )
        else:
            parsed = parse_numbers(block.get_text(block_rows, np.array(chunk_columns)), decimal)
            values[output_slices], is_unparsed[output_slices] = (
                array.reshape(len(chunk_columns), -1).T for array in parsed
            )

    is_large = values.size > CHUNK_CELLS
    for completed_count, _ in enumerate(
        map_in_threads(convert_chunk, chunks) if is_large else map(convert_chunk, chunks), 1
    ):
        grid.monitor.report_progress(f"Converting {grid.name}", completed_count, len(chunks))
    return values, is_unparsed


def parse_numbers(cells: pa.StringArray, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of `cells`, with NaN for non-numbers, and a mask of the cells with non-numeric text.

    Missing-value markers are NaN, but are not in the mask.
    """
    if not np.diff(get_byte_offsets(cells)).all():
        cells = pc.if_else(pc.equal(cells, ""), None, cells)
    is_unparsed = np.zeros(len(cells), dtype=bool)
    values = _try_cast_to_float(cells) if decimal == "point" else None
    if values is None:
        cells = pc.if_else(pc.is_in(cells, COMMON_MISSING_MARKERS), None, cells)
        content = bytes(get_cell_bytes(cells))
        if decimal == "point":
            values = _try_cast_to_float(cells)
        elif b"." not in content:
            values = _try_cast_to_float(pc.replace_substring(cells, ",", "."))
    if values is None:
        # Arrow converts the common formats. The remaining cells are parsed once per distinct text.
        decimal_separator, thousands_separator = NUMBER_SEPARATORS[decimal]
        stripped = pc.utf8_trim(cells, f"{CURRENCY_SYMBOLS} \u00a0")
        pattern = rf"^-?({DIGIT_PATTERNS[decimal]}|\d+([{decimal_separator}]\d+)?[{COMMON_UNITS}])$"
        is_common_format = pc.and_(
            pc.match_substring_regex(stripped, pattern), pc.match_substring_regex(stripped, r"\d")
        )
        normalized = pc.if_else(is_common_format, stripped, None)
        exponents = {unit: f"e{UNIT_EXPONENTS[unit.lower()]}" for unit in COMMON_UNITS}
        for symbol, replacement in ({thousands_separator: "", decimal_separator: "."} | exponents).items():
            if symbol != replacement and symbol.encode() in content:
                normalized = pc.replace_substring(normalized, symbol, replacement)
        values = normalized.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        remaining_indices = np.flatnonzero(pc.invert(is_common_format).fill_null(False))
        encoded = cells.take(remaining_indices).dictionary_encode()
        parsed = [parse_number(text, decimal) for text in encoded.dictionary.to_pylist()]
        values[remaining_indices] = np.array(parsed, dtype=float)[encoded.indices]
        is_unparsed[remaining_indices] = np.array([value is None for value in parsed], dtype=bool)[
            encoded.indices
        ]
    return replace_infinite_with_nan(values), is_unparsed


def replace_infinite_with_nan(values: np.ndarray) -> np.ndarray:
    """Replace values whose magnitude exceeds `MAX_FINITE_VALUE` with NaN, in place, and return `values`."""
    values[(values > MAX_FINITE_VALUE) | (values < -MAX_FINITE_VALUE)] = np.nan
    return values


def _try_cast_to_float(cells: pa.StringArray) -> np.ndarray | None:
    try:
        cells[:50].cast(pa.float64())  # a failing cast is slow, so try a short prefix first
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    except pa.ArrowInvalid:
        return None
