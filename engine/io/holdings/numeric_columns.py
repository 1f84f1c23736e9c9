"""Classifies the numeric columns of a statement as weights, values, quantity, price and costs."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .. import vendors
from ..instruments import SUBUNIT_SIZES, parse_currency
from ..name_matching import tokenize_name
from .pricing_context import SUBUNIT_THRESHOLD, PricingContext
from .securities import Security
from .statements import Statement

LAST_PRICE = "the last price"  # a pseudo-column of the dataset's last prices, usable as a price column
PRODUCT_TOLERANCE = 0.01  # the relative rounding error allowed between a value and quantity × price
OPTION_MULTIPLIER = 100.0  # the shares in a standard contract, for a file that states no multiplier


class NumericColumns:
    """The `numbers` of a statement, and the column names for each role, best match first."""

    def __init__(self, statement: Statement, securities: Sequence[Security], pricing: PricingContext) -> None:
        self.statement, self.securities, self.pricing = statement, securities, pricing
        self.numbers, prices = _collect_numeric_columns(statement), pricing.prices
        self.items = pd.Series([security.item for security in securities], self.numbers.index, "str")
        self.is_cash = np.array([security.is_cash for security in securities], dtype=bool)
        self.quote_currencies = np.array(
            [security.file_instrument.currency for security in securities], dtype=object
        )
        # The dataset's last quote for each row, or NaN.
        self.last_quotes = pd.Series(
            [prices.get(security.item or "") for security in securities], self.numbers.index, float
        )
        # The same in major currency units, or None if the dataset has no prices.
        self.last_prices = (
            self.last_quotes * [security.dataset_instrument.price_multiplier for security in securities]
            if prices
            else None
        )

        self.cost_columns = [column for column in self.numbers if vendors.COST_PATTERN.search(column)]
        position_columns = [
            column
            for column in self.numbers
            if column not in self.cost_columns and not vendors.NON_POSITION_PATTERN.search(column)
        ]
        self.weight_columns = [
            column
            for column in vendors.WEIGHT.find_matches(position_columns)
            if tokenize_name(column) or "%" in column
        ]
        self.value_columns = vendors.MARKET_VALUE.find_matches(position_columns)
        self.quantity_column = vendors.QUANTITY.find_best_match(position_columns)
        self.price_column = vendors.QUOTE.find_best_match(position_columns)
        if (
            prices
            and self.price_column
            and tokenize_name(self.price_column) == ("price",)
            and self._is_purchase_list()
        ):
            # In a list of purchases, an unqualified Price is the purchase price.
            self.cost_columns, self.price_column = [self.price_column], None
        if self.value_columns and not self.quantity_column:
            self.quantity_column = next(
                filter(self._is_quantity, vendors.AMOUNT.find_matches(position_columns)), None
            )
        self.value_columns = self.value_columns or [
            column
            for column in vendors.AMOUNT.find_matches(position_columns)
            if not self._is_cost_amount(column)
        ]
        # Convert pence to pounds. A total without a stated currency is assumed to have the unit of the values.
        self.value_units = statement.get_currency_units(self.value_columns[0]) if self.value_columns else 1.0
        self.numbers = self.numbers.assign(
            **{
                column: self.numbers[column] * statement.get_currency_units(column)
                for column in self.value_columns
            }
        )
        self.quantities = (
            self.numbers[self.quantity_column].to_numpy()
            if self.quantity_column
            else np.full(len(securities), np.nan)
        )
        self.multipliers = np.array(
            [OPTION_MULTIPLIER if security.is_option else 1.0 for security in securities]
        )
        if multiplier_column := vendors.MULTIPLIER.find_best_match(self.numbers):
            stated = self.numbers[multiplier_column].to_numpy()
            is_bond = np.array(
                [security.file_instrument.kind == "bond" for security in securities], dtype=bool
            )
            self.multipliers = np.where((stated > 0) & ~is_bond, stated, self.multipliers)
        self.price_units = self._infer_price_units()
        # Quantity × the file's price for each row, in the currency of that price.
        self.implied_values = (
            self.compute_values(self.quantity_column, self.price_column)
            if self.quantity_column and self.price_column
            else None
        )

    def compute_values(self, quantity_column: str, price_column: str) -> pd.Series:
        """Return quantity × price × multiplier for each row. Cash without a price has a price of 1."""
        prices = (
            self.last_prices
            if price_column == LAST_PRICE
            else self.numbers[price_column] * self.get_price_units(price_column, self.price_units)
        )
        assert prices is not None
        return (
            self.numbers[quantity_column] * prices.mask(self.is_cash & prices.isna(), 1.0) * self.multipliers
        )

    def convert_to_major_units(self, column: str) -> np.ndarray:
        """Return `column`, which holds totals, in major currency units like the values."""
        units = (
            1.0
            if column in self.value_columns
            else self.statement.get_currency_units(column, self.value_units)
        )
        return self.numbers[column].to_numpy() * units

    def get_price_units(self, column: str, default: np.ndarray) -> np.ndarray:
        """Return the multiplier to major units that is stated for each price in `column`, or else `default`."""
        is_bond = [security.file_instrument.kind == "bond" for security in self.securities]
        return np.where(is_bond, default, self.statement.get_currency_units(column, default))

    def get_stated_currencies(self, column: str, expected_currencies: np.ndarray) -> np.ndarray:
        """Return the currency stated for each cell of `column`, or "". A $ may denote the row's expected currency."""
        labels = self.statement.get_currency_labels(column)
        currencies = [
            expected
            if expected in vendors.CURRENCIES_BY_SHARED_SYMBOL.get(label, ())
            else parse_currency(label)[0]
            for label, expected in zip(labels, expected_currencies.tolist(), strict=True)
        ]
        return np.array(currencies, dtype=object)

    def apply_signs(self, values: np.ndarray) -> np.ndarray:
        """Return `values` with sales and shorts negative. Some brokers report a short's value unsigned."""
        if (signs := self.statement.directions.signs) is not None:
            row_signs = signs.loc[self.numbers.index].to_numpy()
            return np.where(np.isnan(row_signs), values, np.abs(values) * row_signs)
        if (
            self.statement.directions.is_trade_list and self.quantity_column
        ):  # the amount paid has the opposite sign
            return np.abs(values) * np.sign(self.quantities)
        return np.where(self.quantities < 0, -np.abs(values), values)

    def _is_purchase_list(self) -> bool:
        """Return whether the rows have purchase dates, but neither values nor costs."""
        return not (self.value_columns or self.cost_columns) and any(
            map(vendors.LOT_DATE_PATTERN.search, self.statement.records.date_columns)
        )

    def _is_quantity(self, amount_column: str) -> bool:
        """Return whether `amount_column` × price is another column in most rows, so that it counts shares."""
        if self.price_column is None:
            return False
        products = self.numbers[amount_column] * self.numbers[self.price_column]
        other_columns = self.numbers.columns.drop([amount_column, self.price_column])
        return any(is_close_in_magnitude(products, self.numbers[name]).mean() > 0.5 for name in other_columns)

    def _is_cost_amount(self, amount_column: str) -> bool:
        """Return whether `amount_column` equals quantity × cost, and so is not the current market value."""
        numbers = self.numbers
        total_costs = (
            [numbers[self.quantity_column] * numbers[column] for column in self.cost_columns]
            if self.quantity_column
            else []
        )
        return any(is_close_in_magnitude(cost, numbers[amount_column]).all() for cost in total_costs)

    def _infer_price_units(self) -> np.ndarray:
        """Return each row's price multiplier: 0.01 for pence and for bonds quoted in percent, and otherwise 1.

        Brokers label pence as GBP, and may quote London tickers in pounds. The dataset's price resolves the unit, or
        else the row's value.
        """
        instruments = [security.file_instrument for security in self.securities]
        units = np.array([instrument.price_multiplier for instrument in instruments])
        if self.price_column is None:
            return units
        subunits = np.array(
            [
                instrument.price_multiplier
                if instrument.kind == "bond"
                else SUBUNIT_SIZES.get(instrument.currency, 1.0)
                for instrument in instruments
            ]
        )
        if (subunits < 1).any():
            major_prices = (
                pd.Series(np.nan, self.numbers.index) if self.last_prices is None else self.last_prices
            )
            if self.value_columns and self.quantity_column:
                currencies = self.get_stated_currencies(self.value_columns[0], self.quote_currencies)
                rates = [
                    1.0 if source in ("", target) else self.pricing.exchange_rate(source, target) or np.nan
                    for source, target in zip(currencies, self.quote_currencies, strict=True)
                ]
                major_prices = major_prices.fillna(
                    self.numbers[self.value_columns[0]] * rates / self.quantities
                )
            ratios = (self.numbers[self.price_column] / major_prices).abs().to_numpy()
            units = np.where(ratios > 0, np.where(ratios > SUBUNIT_THRESHOLD, subunits, 1.0), units)
        return self.get_price_units(self.price_column, units)


def is_close_in_magnitude(products: pd.Series, values: pd.Series) -> pd.Series:
    """Return, per row, whether the absolute values agree within `PRODUCT_TOLERANCE`."""
    return (products.abs() - values.abs()).abs() <= PRODUCT_TOLERANCE * values.abs()


def _collect_numeric_columns(statement: Statement) -> pd.DataFrame:
    """Return the non-empty numeric columns, including sizes such as 1, 2, 3 that were classified as row numbers.

    Real row numbers precede the ticker column.
    """
    numbers, text = statement.records.numbers, statement.records.text

    def is_size_column(column: str) -> bool:
        is_sequential = text[column].tolist() == [str(number + 1) for number in range(len(text))]
        is_only_candidate = numbers.columns.empty and column == text.columns[-1]
        is_named_counter = re.search(r"(?i)\b(no|nr|id|rank|row|index)\b", column)
        return column in vendors.SIZE or (is_sequential and is_only_candidate and not is_named_counter)

    size_columns = [
        column
        for column in statement.records.code_columns
        if column != statement.key_column and is_size_column(column)
    ]
    sizes = {column: pd.to_numeric(text[column], errors="coerce").astype(float) for column in size_columns}
    numbers = numbers.assign(**sizes) if sizes else numbers
    # In a multi-account statement, a column may be empty for this account only.
    return numbers.loc[:, np.isfinite(numbers.to_numpy()).any(axis=0) & (numbers.columns != "#")]
