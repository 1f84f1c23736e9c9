"""Reads the currencies that a statement states, in its cells, its headers and its currency columns."""

import re

from .. import vendors
from ..cross_section.records import Records
from ..layout.table_structure import TableLayout
from ..name_matching import tokenize_name
from ..numbers import CURRENCY_CODES, CURRENCY_PATTERN, CURRENCY_SYMBOLS


def parse_header_currency(header: str) -> str:
    """Return the currency in `header` as written (USD for "Value (USD)", £ for "Cost (£)"), or "" if there is none."""
    match = re.search(
        rf"(?<![A-Za-z])((?i:{CURRENCY_CODES}|pence)|[A-Z]{{0,2}}[{CURRENCY_SYMBOLS}]|(?<=\()p(?=\)))(?![A-Za-z])",
        header,
    )
    return match[1] if match else ""


def parse_cell_currency(cell: str) -> str:
    """Return the currency in a numeric `cell` as written ($ for "$5", p for "120p"), or "" if there is none."""
    match = re.search(r"\d", cell) and re.search(rf"{CURRENCY_PATTERN}|(?<=\d)p$", cell)
    return match[0] if match else ""


def read_currency_labels(
    layouts: list[TableLayout], parts: list[Records], records: Records, key_column: str
) -> tuple[dict[str, dict[int, str]], str | None]:
    """Return the currency stated for each numeric cell, by column and line, and the column of the rows' currencies.

    A cell's own symbol precedes its header, and that precedes a column such as `Market Value Currency`.

    `parts` has the records of each of `layouts`, and `records` is their concatenation. `key_column` contains the
    tickers.
    """
    text, labels_by_column = records.text, {}
    code_columns = [
        column
        for column in text
        if column != key_column and any(cells := text[column].unique())
        if all(re.fullmatch(f"{CURRENCY_CODES}|-*", cell) for cell in cells)
    ]
    dedicated_columns = set()
    for column in records.numbers:
        symbols: list[str] = []
        for layout, part in zip(layouts, parts, strict=True):
            if column in part.numbers:
                index = layout.build_column_labels().index(column)
                symbols += list(
                    layout.grid.map_column(part.numbers.index.to_numpy() - 1, index, parse_cell_currency)
                )
            else:
                symbols += [""] * len(part.numbers)
        dedicated_column = next((name for name in code_columns if _is_currency_of(name, column)), None)
        dedicated_columns.add(dedicated_column)
        codes = text[dedicated_column].str.strip("-").tolist() if dedicated_column else [""] * len(text)
        header_label = parse_header_currency(column)
        labels_by_column[column] = {
            line: min(filter(None, cell_labels), key=vendors.CURRENCIES_BY_SHARED_SYMBOL.__contains__)
            for line, *cell_labels in zip(text.index, symbols, [header_label] * len(text), codes, strict=True)
            if any(cell_labels)
        }
    candidates = [*vendors.CURRENCY.find_matches(text), *code_columns]
    row_columns = [
        name
        for name in candidates
        if name not in dedicated_columns and not re.search("(?i)base|account", name)
    ]
    return labels_by_column, next(iter(row_columns), None)


def _is_currency_of(currency_column: str, column: str) -> bool:
    """Return whether `currency_column` is named after `column`, as `Currency (Total)` or `Book Value Currency`."""
    words, expected_words = (tokenize_name(re.sub(r"[()]", " ", name)) for name in (currency_column, column))
    return tuple(word for word in words if word not in vendors.CURRENCY) == expected_words != ()
