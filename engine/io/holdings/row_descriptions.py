"""Collects what each row of a statement states about its security, without reference to the dataset."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from .. import vendors
from ..exchanges import find_exchange
from ..instruments import Instrument, infer_instrument, parse_currency
from .statements import Statement


@dataclass(frozen=True)
class RowDescription:
    """What one row states about its security."""

    ticker: str
    label: str  # the ticker, or else other text of the row
    instrument: Instrument
    currency_label: str  # of its price, as written
    derivative_type: str  # as written, such as Call or Futures; "" if the row is not a derivative
    has_cash_type: bool  # its asset class or description is cash
    has_cash_subtype: bool  # its Type is Cash, which some brokers use for the opposite of Margin


def describe_rows(statement: Statement) -> Iterator[RowDescription]:
    """Yield one description per row of `statement`, in order."""
    records = statement.records
    # An account name, such as "College Fund", does not describe the instrument.
    text = records.text[
        [
            column
            for column in records.text
            if column not in (statement.key_column, *records.date_columns)
            and column not in vendors.ACCOUNT
            and column not in vendors.ACCOUNT_SYNONYM
        ]
    ]
    description_columns = [*vendors.ITEM_NAME.find_matches(text), *vendors.DESCRIPTION.find_matches(text)]
    label_columns = [*description_columns, *(column for column in text if column not in records.code_columns)]
    class_columns, type_columns = (
        vendors.ASSET_CLASS.find_matches(text),
        vendors.INSTRUMENT_TYPE.find_matches(text),
    )
    derivative_columns = class_columns + vendors.CONTRACT_TYPE.find_matches(text)
    exchange_columns = vendors.EXCHANGE.find_matches(text)
    price_column = vendors.QUOTE.find_best_match(records.numbers)
    labels = statement.get_currency_labels(price_column) if price_column else [""] * len(text)
    row_labels = statement.row_currency_labels
    columns = list(text)

    @cache
    def describe_row(ticker: str, cells: tuple[str, ...], price_label: str, row_label: str) -> RowDescription:
        row = dict(zip(columns, cells, strict=True))
        currency = row_label if price_label in ("", *vendors.CURRENCIES_BY_SHARED_SYMBOL) else price_label
        exchanges = (find_exchange(row[column], currency) for column in exchange_columns)
        instrument = infer_instrument(
            ticker,
            "\n".join(row[column] for column in type_columns),
            currency,
            row[description_columns[0]] if description_columns else "",
            next(filter(None, exchanges), None),
        )
        return RowDescription(
            ticker,
            next(filter(None, [ticker.rstrip(":"), *map(row.get, label_columns)]), ""),
            instrument,
            currency or price_label,
            next((row[column] for column in derivative_columns if row[column] in vendors.DERIVATIVE), ""),
            any(row[column] in vendors.CASH for column in description_columns + class_columns),
            any(row[column] in vendors.CASH or row[column] in vendors.CURRENCY for column in type_columns),
        )

    rows = zip(statement.tickers.tolist(), map(tuple, text.to_numpy()), labels, row_labels, strict=True)
    for line, arguments in zip(text.index, rows, strict=True):
        description = describe_row(*arguments)
        yield description if description.label else replace(description, label=f"line {line}")


def compute_reference_prices(statement: Statement) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return each row's price as written, its value per share in major units, and the stated currency of that value.

    An unknown price is NaN, and an unknown currency is "".
    """
    numbers = statement.records.numbers
    columns = [
        column
        for column in numbers
        if not (vendors.COST_PATTERN.search(column) or vendors.NON_POSITION_PATTERN.search(column))
    ]
    price_column, quantity_column, value_column = (
        vocabulary.find_best_match(columns)
        for vocabulary in (vendors.QUOTE, vendors.QUANTITY, vendors.MARKET_VALUE)
    )
    quotes = major_prices = np.full(len(numbers), np.nan)
    if price_column:
        quotes = numbers[price_column].to_numpy()
    if quantity_column and value_column:
        values = numbers[value_column] * statement.get_currency_units(value_column)
        major_prices = (values / numbers[quantity_column]).abs().to_numpy()
    labels = statement.get_currency_labels(value_column or "")
    return quotes, major_prices, [parse_currency(label)[0] for label in labels]
