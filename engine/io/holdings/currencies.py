"""Infers the currency of each row, and converts to one currency. Mixed currencies are summed only on request."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics, format_truncated_list
from ...errors import AmbiguousInputError, TrendtuiError
from ...messages import Message
from .. import vendors
from ..instruments import find_dominant_currency, parse_currency
from .currency_labels import parse_header_currency
from .numeric_columns import LAST_PRICE, NumericColumns, is_close_in_magnitude
from .pricing_context import UNIT_FACTORS
from .sizes import PositionSizes

# Accrued interest, or a price of another day, can make a value differ this much from quantity × price.
MAX_VALUE_DEVIATION = 0.2
# The log deviation of a converted value from its exchange rate, as a fraction of the rate's logarithm.
MAX_RATE_ERROR = 0.15
MAX_PRICE_FACTOR = 3  # a price rarely changes by this factor between a statement and the dataset's last date
PRICE_ROUNDING = 0.005  # the error of a price that is rounded to cents
# Rows whose values are this close to the same multiple of quantity × price have the same exchange rate.
RATE_TOLERANCE = 0.02


def assign_row_currencies(columns: NumericColumns, sizes: PositionSizes) -> PositionSizes:
    """Return `sizes` with the currency of each row's value."""
    if sizes.market_values is None:
        return sizes
    source_columns = sizes.source_columns
    if sizes.amounts is not sizes.market_values:  # the values accompany weights
        source_columns = next(
            ((name,) for name in columns.value_columns if columns.numbers[name].equals(sizes.market_values)),
            (columns.quantity_column or "", columns.price_column or ""),
        )
    currencies, is_certain = _infer_row_currencies(columns, sizes.market_values, source_columns)
    return replace(sizes, row_currencies=currencies, is_currency_certain=is_certain)


def reconcile_values(columns: NumericColumns, sizes: PositionSizes) -> None:
    """Raise `AmbiguousInputError` if the value of an item is not quantity × price × multiplier × exchange rate."""
    if (
        columns.implied_values is None
        or sizes.source not in columns.value_columns
        or sizes.row_currencies is None
    ):
        return
    values, products = np.abs(sizes.amounts.to_numpy()), np.abs(columns.implied_values.to_numpy())
    is_comparable = (values > 0) & (products > 0) & columns.items.notna().to_numpy()
    ratios = np.divide(values, products, out=np.full(len(values), np.nan), where=is_comparable)
    rounding_errors = PRICE_ROUNDING * (1 + np.abs(columns.quantities))
    is_deviant = (np.abs(ratios - 1) > MAX_VALUE_DEVIATION) & (np.abs(values - products) > rounding_errors)
    for index in np.flatnonzero(is_deviant).tolist():
        source, target = columns.quote_currencies[index], sizes.row_currencies[index]
        rate: float | None = 1.0
        if source and target and source != target:
            rate = columns.pricing.exchange_rate(source, target)
        elif not (source and target):  # any rate is possible, unless the other rows of this currency lack it
            other_ratios = np.delete(ratios, index)[np.delete(columns.quote_currencies == source, index)]
            is_shared = (np.abs(other_ratios / ratios[index] - 1) < RATE_TOLERANCE).any()
            rate = None if is_shared or not (np.abs(other_ratios - 1) < RATE_TOLERANCE).any() else 1.0
        # A price in pence or in percent differs by an exact factor.
        if rate is None or any(
            abs(ratios[index] / rate / unit - 1) < RATE_TOLERANCE for unit in UNIT_FACTORS
        ):
            continue
        if abs(ratios[index] / rate - 1) > MAX_VALUE_DEVIATION * (1 if rate == 1 else 2):
            product = f"{columns.quantity_column} × {columns.price_column}"
            raise AmbiguousInputError(
                f"In {columns.statement.name}, {sizes.source} of {columns.items.iloc[index]} is {values[index]:,.2f}, "
                f"but {product} gives {products[index] * rate:,.2f}. Which is the size of a position?",
                "size_column",
                [(sizes.source, ""), (product, "")],
            )


def convert_to_common_currency(
    columns: NumericColumns, sizes: PositionSizes, is_user_selected: bool
) -> PositionSizes:
    """Return `sizes` in one currency, using the file's exchange rates or else the dataset's.

    If mixed currencies cannot be converted, raise `AmbiguousInputError`, or only warn if `is_user_selected` says that
    the user chose the size column. Raise `TrendtuiError` if a single currency has no rate to the requested one.
    """
    if sizes.market_values is None or sizes.row_currencies is None:
        return sizes
    market_values, source_columns, pricing = sizes.market_values, sizes.source_columns, columns.pricing
    are_weights = sizes.amounts is not sizes.market_values
    currencies, is_certain = sizes.row_currencies, sizes.is_currency_certain
    if len(_list_unique_currencies(currencies)) > 1 and (
        rate_column := vendors.RATE_TO_BASE.find_best_match(columns.numbers)
    ):
        market_values = market_values * columns.numbers[rate_column]
        source_columns = (*source_columns, rate_column)
        base_currency = min(
            _list_unique_currencies(currencies[columns.numbers[rate_column] == 1]), default=""
        )
        currencies, is_certain = np.full(len(market_values), base_currency), True

    unique_currencies = _list_unique_currencies(currencies)
    file_currency = find_dominant_currency(currencies.tolist())
    target_currency = pricing.currency or file_currency
    rates = {
        currency: pricing.exchange_rate(currency, target_currency)
        for currency in unique_currencies
        if currency != target_currency
    }
    if is_certain and None not in rates.values():
        # Cash is in the currency of the file's amounts only if the file has amounts, all in one currency.
        has_file_currency = len(unique_currencies) == 1 and LAST_PRICE not in source_columns
        cash_currency = file_currency if has_file_currency else target_currency
        assumed_currencies = np.where(columns.is_cash, cash_currency, file_currency)
        market_values = market_values * [
            rates.get(currency, 1.0)
            for currency in np.where(currencies == "", assumed_currencies, currencies)
        ]
        heading = Message(
            "Converted to {currency} (--currency) at the data's last rates", currency=target_currency
        )
        diagnostics = build_list_diagnostics("read", heading, list(rates))
        if rates:
            is_unknown = (currencies == "") & (np.nan_to_num(market_values) != 0)
            assumptions = [
                f"{columns.securities[index].name} in {assumed_currencies[index]}"
                for index in np.flatnonzero(is_unknown).tolist()
            ]
            diagnostics += build_list_diagnostics(
                "suspicious",
                "These rows state no currency, and are read as",
                list(dict.fromkeys(assumptions)),
            )
        converted = sizes if are_weights else PositionSizes(market_values, source_columns)
        return replace(
            converted, market_values=market_values, currency=target_currency, diagnostics=tuple(diagnostics)
        )
    if is_certain and len(unique_currencies) == 1:
        raise TrendtuiError(
            Message(
                "{name} is in {source}, and the data has no exchange rate to --currency {target}. "
                "Add one, such as {source}{target}=X, or omit the option.",
                name=columns.statement.name,
                source=unique_currencies[0],
                target=target_currency,
            )
        )
    if len(unique_currencies) < 2:
        return sizes
    if are_weights:  # weights are independent of the currency
        return replace(sizes, market_values=None) if is_certain else sizes
    problem = (
        f"{sizes.source} in {columns.statement.name} may mix {format_truncated_list(unique_currencies, 4)}"
    )
    if not is_user_selected:
        raise _build_currency_error(columns, sizes, problem, is_certain)
    return replace(
        sizes, diagnostics=(Diagnostic("suspicious", f"{problem}. It is added up as if in one currency."),)
    )


def _infer_row_currencies(
    columns: NumericColumns, market_values: pd.Series, source_columns: tuple[str, ...]
) -> tuple[np.ndarray, bool]:
    """Return the currency of each row's value ("" if unknown), and whether the inference is certain.

    The sources of evidence are tried in order, and the first conclusive one is used.
    """
    statement, column, has_value = columns.statement, source_columns[-1], np.nan_to_num(market_values) != 0
    quote_currencies = columns.quote_currencies
    if column == LAST_PRICE:
        quote_currencies = np.array(
            [security.dataset_instrument.currency for security in columns.securities], dtype=object
        )
    listing_currencies = np.where(has_value, quote_currencies, "")

    # Stated evidence. Beside listings in USD and CAD, a $ does not show whether the values are converted.
    stated_currencies = columns.get_stated_currencies(column, listing_currencies)
    labels = set(statement.get_currency_labels(column)) - {""}
    unique_currencies = _list_unique_currencies(stated_currencies[has_value])
    if len(labels) > 1 and len(unique_currencies) > 1:
        currencies = np.where(stated_currencies == "", listing_currencies, stated_currencies)
        return currencies, all(currencies[has_value])
    if len(unique_currencies) == 1:
        currency = _resolve_shared_symbol(columns, market_values, labels, unique_currencies[0])
        return np.full(len(market_values), currency, dtype=object), True
    if "base" in column.lower():
        return np.full(len(market_values), ""), True

    # Arithmetic evidence: quantity × price is in local currency, so a value that differs has been converted.
    if len(source_columns) > 1:
        return listing_currencies, True
    if (implied_values := columns.implied_values) is not None:
        unconverted_currencies = _list_unique_currencies(
            listing_currencies[is_close_in_magnitude(implied_values, market_values)]
        )
        priced_currencies = _list_unique_currencies(listing_currencies[implied_values.notna()])
        if len(unconverted_currencies) > 1:
            return listing_currencies, True
        # The values share one currency, unless the foreign rows have no price to compare with.
        if unconverted_currencies != priced_currencies or priced_currencies == _list_unique_currencies(
            listing_currencies
        ):
            return np.full(len(market_values), "".join(unconverted_currencies)), True
    elif columns.quantity_column and columns.last_prices is not None:
        # The dataset's prices may be from another date, so a mismatch does not imply a conversion.
        unconverted_currencies = _list_unique_currencies(
            listing_currencies[
                is_close_in_magnitude(
                    columns.compute_values(columns.quantity_column, LAST_PRICE), market_values
                )
            ]
        )
        if len(unconverted_currencies) > 1:
            return listing_currencies, True
        if currency := _infer_account_currency(columns, market_values):
            return np.full(len(market_values), currency, dtype=object), True
    is_named_local = "local" in column.lower() and len(_list_unique_currencies(listing_currencies)) > 1
    return listing_currencies, is_named_local or statement.currency_column is not None


def _infer_account_currency(columns: NumericColumns, market_values: pd.Series) -> str:
    """Return the currency whose exchange rates turn quantity × the last price into `market_values`, or "".

    The candidates are the requested currency and those that the file mentions. The prices may be of another day, so
    the larger a rate is, the more a value may deviate from it.
    """
    assert columns.quantity_column
    ratios = (market_values / columns.compute_values(columns.quantity_column, LAST_PRICE)).to_numpy()
    sources = np.array(
        [security.dataset_instrument.currency for security in columns.securities], dtype=object
    )
    is_comparable = (ratios > 0) & np.isfinite(ratios) & (sources != "") & ~columns.is_cash
    header_currencies = {parse_currency(parse_header_currency(column))[0] for column in columns.numbers}
    errors = {}
    for currency in sorted({columns.pricing.currency, *columns.quote_currencies, *header_currencies} - {""}):
        is_foreign = is_comparable & (sources != currency)
        log_rates = np.log(
            [columns.pricing.exchange_rate(source, currency) or np.nan for source in sources[is_foreign]]
        )
        if len(log_rates) > 1 and np.isnan(log_rates).all() and currency in header_currencies:
            # Without a rate, a large factor that all rows share is taken to be one.
            log_factor = np.median(np.log(ratios[is_foreign]))
            log_rates[:] = log_factor if abs(log_factor) > np.log(MAX_PRICE_FACTOR) else np.nan
        deviations = np.abs(np.log(ratios[is_foreign]) - log_rates)
        # The change of a single price since the statement can equal a rate that is near 1.
        is_conclusive = len(log_rates) > 1 or (np.abs(log_rates) > np.log(MAX_PRICE_FACTOR)).any()
        if is_conclusive and (deviations < MAX_RATE_ERROR * np.abs(log_rates)).all():
            errors[currency] = np.median(deviations)
    return min(errors, key=errors.__getitem__, default="")


def _resolve_shared_symbol(
    columns: NumericColumns, market_values: pd.Series, labels: set[str], currency: str
) -> str:
    """Return `currency`, or another one with its symbol whose exchange rate turns quantity × price into the values."""
    alternatives = vendors.CURRENCIES_BY_SHARED_SYMBOL.get("".join(labels), ())
    if columns.implied_values is None or not alternatives or currency not in columns.quote_currencies:
        return currency
    ratios = (
        (market_values / columns.implied_values)
        .abs()
        .to_numpy()[(columns.quote_currencies == currency) & ~columns.is_cash]
    )
    if not len(ratios := ratios[np.isfinite(ratios)]):
        return currency
    rates = {currency: 1.0} | {
        code: rate for code in alternatives if (rate := columns.pricing.exchange_rate(currency, code))
    }
    return min(rates, key=lambda code: abs(np.median(ratios) - rates[code]))


def _build_currency_error(
    columns: NumericColumns, sizes: PositionSizes, message: str, is_certain: bool
) -> AmbiguousInputError:
    if is_certain:
        question = (
            f"{message}, and these currencies cannot be added up. Add exchange rates to the data (`download` "
            "fetches them), or export the values in your base currency. Or is one of these columns in a single "
            "currency?"
        )
    else:
        question = (
            f"{message}: the holdings trade in these currencies, and the file does not state the currency of its "
            f"amounts. If they share one currency, name it in the header, as in {sizes.source} (USD). If each is in "
            "its local currency, add a column called Currency. Or which column gives the position sizes?"
        )
    alternatives = [
        column for column in [*columns.value_columns, *columns.weight_columns] if column != sizes.source
    ]
    if not is_certain and columns.quantity_column and columns.last_prices is not None:
        alternatives.append(f"{columns.quantity_column} × {LAST_PRICE}")
    choices = [(sizes.source, "add them up as they are"), *((column, "") for column in alternatives)]
    return AmbiguousInputError(question, "size_column", choices)


def _list_unique_currencies(currencies: np.ndarray) -> list[str]:
    return sorted(set(currencies.tolist()) - {""})
