"""Determines the size of each position: a weight, a value, or quantity × price."""

from copy import copy
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from ...dataset import Diagnostic
from ...diagnostics import format_truncated_list
from ...errors import AmbiguousInputError, TrendtuiError
from ...messages import Message
from .. import vendors
from ..name_matching import PhraseVocabulary, find_name_index
from .numeric_columns import LAST_PRICE, NumericColumns, is_close_in_magnitude
from .position_rows import is_full_allocation

EQUAL_WEIGHTS = "equal"  # a value of --size-column
WEIGHT_TOLERANCE = 0.01  # the L1 distance within which the weights from two columns agree
# These headers may denote either a value or a quantity.
AMBIGUOUS_SIZE_HEADERS = PhraseVocabulary("(position )?size|stake|invested|worth|lots")
MAX_PRODUCT_COLUMNS = 15  # the number of columns searched for the factors of a product


@dataclass(frozen=True, eq=False)
class PositionSizes:
    """The size of each row of a statement, or NaN if it is unknown."""

    amounts: pd.Series
    source_columns: tuple[str, ...]  # the column of `amounts`, or the columns whose product they are
    market_values: pd.Series | None = None  # `amounts` itself, unless those are weights; None if unknown
    currency: str = ""  # of `market_values` after conversion, if the file or the dataset determines it
    diagnostics: tuple[Diagnostic, ...] = ()
    row_currencies: np.ndarray | None = None  # of `market_values` before conversion; "" where unknown
    is_currency_certain: bool = True

    @property
    def source(self) -> str:
        return " × ".join(self.source_columns)


def determine_sizes(columns: NumericColumns, size_column: str | None) -> PositionSizes:
    """Return the sizes from the first available of: `size_column`, weights, values, quantities, any other column."""
    if size_column:
        return _resolve_size_option(columns, size_column)
    # In a trade list, the quantities of a closed position net to zero, but the amounts paid do not.
    if columns.quantity_column and columns.statement.directions.is_trade_list:
        return _compute_sizes_by_quantity(columns, columns.quantity_column)
    if candidates := _find_usable_weight_columns(columns) or _find_usable_value_columns(columns):
        return _compute_sizes_by_column(columns, _select_portfolio_column(columns, candidates))
    if columns.quantity_column:
        return _compute_sizes_by_quantity(columns, columns.quantity_column)
    return _infer_unlabeled_sizes(columns)


def _find_usable_weight_columns(columns: NumericColumns) -> list[str]:
    """Return the weight columns that can determine the sizes.

    If values are available too, the weights must cover every row and sum to a full allocation. Other weights are
    per account, or exclude cash.
    """
    numbers = columns.numbers
    if not columns.value_columns and not (columns.quantity_column and columns.price_column):
        return columns.weight_columns
    if _has_convertible_local_values(columns):
        return []
    value_count = max((numbers[column].count() for column in columns.value_columns), default=0)
    return [
        column
        for column in columns.weight_columns
        if is_full_allocation(numbers[column].sum()) and numbers[column].count() >= value_count
    ]


def _has_convertible_local_values(columns: NumericColumns) -> bool:
    """Return whether the only values are quantity × price in several currencies, whose rates the dataset has."""
    currencies = sorted(set(columns.quote_currencies) - {""})
    if len(currencies) < 2 or len(columns.value_columns) != 1 or columns.implied_values is None:
        return False
    is_local = is_close_in_magnitude(columns.implied_values, columns.numbers[columns.value_columns[0]])
    return bool(is_local[columns.implied_values.notna()].all()) and all(
        columns.pricing.exchange_rate(currency, currencies[0]) for currency in currencies[1:]
    )


def _find_usable_value_columns(columns: NumericColumns) -> list[str]:
    """Return the value columns that can determine the sizes.

    An Amount column with a price but no quantity column may be a quantity, so it raises `AmbiguousInputError` unless
    it is the product of two columns.
    """
    value_columns = columns.value_columns
    if not (
        value_columns
        and value_columns[0] in vendors.AMOUNT
        and columns.price_column
        and not columns.quantity_column
    ):
        return value_columns
    if product_columns := [column for column in value_columns if _is_product_column(columns.numbers, column)]:
        return product_columns
    raise _build_value_or_quantity_error(columns, value_columns[0], columns.price_column)


def _select_portfolio_column(columns: NumericColumns, candidates: list[str]) -> str:
    """Return the candidate that describes the portfolio. If the names are inconclusive, the weights must agree."""
    for pattern in vendors.PREFERRED_SIZE_PATTERNS:
        candidates = [column for column in candidates if pattern.search(column)] or candidates
    if not _have_consistent_weights(columns, candidates):
        question = (
            f"Which column of {columns.statement.name} is the size of a position: "
            f"{format_truncated_list(candidates)}?"
        )
        raise _build_size_column_error(question, columns, candidates)
    return candidates[0]


def _build_equal_sizes(columns: NumericColumns) -> PositionSizes:
    return PositionSizes(pd.Series(1.0, columns.numbers.index), (EQUAL_WEIGHTS,))


def _compute_sizes_by_column(columns: NumericColumns, column: str) -> PositionSizes:
    """Return sizes from a value or weight `column`. Values that agree with the weights become `market_values`."""
    amounts, implied_values = columns.numbers[column], columns.implied_values
    if (
        column in columns.value_columns
        or vendors.COST_PATTERN.search(column)
        or _can_mix_currencies(columns, column)
    ):
        amounts = amounts if implied_values is None else amounts.fillna(implied_values)
        return PositionSizes(amounts, (column,), amounts)
    value_candidates = [columns.numbers[name] for name in columns.value_columns] + (
        [] if implied_values is None else [implied_values]
    )
    return PositionSizes(
        amounts,
        (column,),
        next((values for values in value_candidates if _have_same_weights(values, amounts)), None),
    )


def _can_mix_currencies(columns: NumericColumns, column: str) -> bool:
    """Return whether `column` may hold values in several currencies, and so cannot be used as weights."""
    cell_currencies = set(columns.get_stated_currencies(column, columns.quote_currencies)) - {""}
    listing_currencies = set(columns.quote_currencies) - {""}
    total = columns.numbers[column].abs().sum()
    is_monetary = column not in vendors.WEIGHT and total > 100 and not is_full_allocation(total)
    return len(cell_currencies) > 1 or (is_monetary and len(listing_currencies) > 1)


def _compute_sizes_by_product(
    columns: NumericColumns, quantity_column: str, price_column: str
) -> PositionSizes:
    amounts = columns.compute_values(quantity_column, price_column)
    for value_column in columns.value_columns:  # cash has a value and no shares
        amounts = amounts.fillna(columns.numbers[value_column].where(columns.is_cash))
    return PositionSizes(amounts, (quantity_column, price_column), amounts)


def _compute_sizes_by_quantity(columns: NumericColumns, quantity_column: str) -> PositionSizes:
    """Return quantity × price, using the file's prices, else the dataset's, else the outdated prices of trades."""
    statement = columns.statement
    if columns.price_column and not statement.directions.is_trade_list:
        return _compute_sizes_by_product(columns, quantity_column, columns.price_column)
    if columns.last_prices is not None:
        return _compute_sizes_by_product(columns, quantity_column, LAST_PRICE)
    if columns.price_column:
        trade_prices = (columns.numbers[columns.price_column] * columns.price_units).groupby(
            statement.tickers
        )
        repriced_columns = copy(columns)
        repriced_columns.last_prices = trade_prices.transform("last")
        return _compute_sizes_by_product(repriced_columns, quantity_column, LAST_PRICE)
    candidates = [column for column in columns.numbers if column != quantity_column]
    problem = f"{statement.name} has {quantity_column} but no prices, and the data has none either."
    raise _build_size_column_error(f"{problem} Which column gives the position sizes?", columns, candidates)


def _infer_unlabeled_sizes(columns: NumericColumns) -> PositionSizes:
    """Return sizes from the only product column, or else the only candidate. Without numbers, use equal weights."""
    name, numbers = columns.statement.name, columns.numbers
    candidates = [
        column
        for column in numbers
        if not (vendors.PRICE_OR_METRIC_PATTERN.search(column) or vendors.NON_POSITION_PATTERN.search(column))
    ]
    product_columns = [column for column in candidates if _is_product_column(numbers, column)]
    if len(product_columns) == 1:
        amounts = numbers[product_columns[0]]
        return PositionSizes(amounts, (product_columns[0],), amounts)
    if empty_columns := [
        column for column in columns.statement.headers if _is_empty_size_column(columns, column)
    ]:
        question = (
            f"{name} has no numbers under {format_truncated_list(empty_columns)}, so the sizes of its positions "
            "are unknown. Fill them in, or choose another source for the sizes."
        )
        raise _build_size_column_error(question, columns, list(numbers))
    if numbers.columns.empty:
        return _build_equal_sizes(columns)
    if not candidates or not _have_consistent_weights(columns, candidates):
        raise _build_size_column_error(
            f"Which column of {name} is the size of a position?", columns, list(numbers)
        )
    amounts = numbers[candidates[0]].dropna()
    can_be_quantities = (
        len(amounts) > 1 and (amounts % 1 == 0).all() and not is_full_allocation(amounts.sum())
    )
    if can_be_quantities and columns.last_prices is not None:
        raise _build_value_or_quantity_error(columns, candidates[0], LAST_PRICE)
    return _compute_sizes_by_column(columns, candidates[0])


def _is_empty_size_column(columns: NumericColumns, header: str) -> bool:
    """Return whether `header` denotes a size, but its column has no numbers."""
    if header in columns.numbers or vendors.NON_POSITION_PATTERN.search(header):
        return False
    # Position, Portfolio and Share may also be the headers of directions, accounts and share classes.
    may_be_text = header in vendors.SIDE or header in vendors.ACCOUNT_SYNONYM or header.lower() == "share"
    is_size = header in vendors.SIZE or header in vendors.AMOUNT or header in AMBIGUOUS_SIZE_HEADERS
    return is_size and not (may_be_text and header in columns.statement.records.text)


def _resolve_size_option(columns: NumericColumns, size_column: str) -> PositionSizes:
    """Return the sizes for `size_column`: a column, `equal`, or a product such as `Lots × the last price`."""
    names = list(columns.numbers)
    if (index := find_name_index(size_column, names)) is not None:
        compute_sizes = (
            _compute_sizes_by_quantity if names[index] in vendors.QUANTITY else _compute_sizes_by_column
        )
        return compute_sizes(columns, names[index])
    if size_column.lower() == EQUAL_WEIGHTS:
        return _build_equal_sizes(columns)
    price_names = names if columns.last_prices is None else [*names, LAST_PRICE]
    quantity_name, _, price_name = (part.strip() for part in size_column.replace("*", "×").partition("×"))
    quantity_index = find_name_index(quantity_name, names)
    price_index = find_name_index(price_name, price_names)
    if not price_name or quantity_index is None or price_index is None:
        raise TrendtuiError(
            Message(
                "--size-column cannot be {size_column!r}: the numeric columns of {name} are {columns}.",
                size_column=size_column,
                name=columns.statement.name,
                columns=format_truncated_list(names, 20) or "none",
            )
        )
    return _compute_sizes_by_product(columns, names[quantity_index], price_names[price_index])


def _is_product_column(numbers: pd.DataFrame, column: str) -> bool:
    """Return whether `column` is the product of two other columns in most rows."""
    factor_columns = [
        name
        for name in numbers.columns[:MAX_PRODUCT_COLUMNS]
        if name != column and numbers[name].nunique() > 1
    ]
    products = (numbers[first] * numbers[second] for first, second in combinations(factor_columns, 2))
    return any(is_close_in_magnitude(product, numbers[column]).mean() > 0.5 for product in products)


def _have_same_weights(first: pd.Series, second: pd.Series) -> bool:
    """Return whether two columns agree within `WEIGHT_TOLERANCE` after normalization to weights."""
    first_weights, second_weights = ((amounts / amounts.abs().sum()).fillna(0) for amounts in (first, second))
    return bool((first_weights - second_weights).abs().sum() <= WEIGHT_TOLERANCE)


def _have_consistent_weights(columns: NumericColumns, column_names: list[str]) -> bool:
    return all(
        _have_same_weights(columns.numbers[name], columns.numbers[column_names[0]])
        for name in column_names[1:]
    )


def _build_value_or_quantity_error(
    columns: NumericColumns, column: str, price_column: str
) -> AmbiguousInputError:
    question = f"Is {column} in {columns.statement.name} money, or a number of shares?"
    return AmbiguousInputError(
        question, "size_column", [(column, "money"), (f"{column} × {price_column}", "shares")]
    )


def _build_size_column_error(
    question: str, columns: NumericColumns, candidates: list[str]
) -> AmbiguousInputError:
    choices = [
        (column, ", ".join(map("{:,.10g}".format, columns.numbers[column].dropna()[:3])))
        for column in candidates
    ]
    return AmbiguousInputError(
        question, "size_column", [*choices, (EQUAL_WEIGHTS, "every row weighs the same")]
    )
