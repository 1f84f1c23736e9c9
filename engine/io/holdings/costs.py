"""Determines the cost basis of each row, from a total cost, a cost per share, a gain or the price of a trade.

A cost is divided by the row's value in the cost's own currency. The ratio has no currency, so the cost is converted
exactly as the value is.

A *label* is a currency that the file states for a column or a cell, as in `Cost (USD)` or `$5`. A *local* value is in
the currency of the security's price.
"""

import re

import numpy as np
import pandas as pd

from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics, format_truncated_list
from ...errors import AmbiguousInputError, TrendtuiError
from ...messages import Message
from .. import vendors
from ..instruments import SUBUNIT_SIZES
from ..name_matching import find_name_index
from .currencies import PRICE_ROUNDING
from .numeric_columns import NumericColumns
from .position_rows import TOTAL_TOLERANCE
from .sizes import PositionSizes

MAX_GAIN_MULTIPLE = 20  # a value that is a larger multiple of a cost suggests another unit
MIN_SUBUNIT_COST_RATIO = 0.03  # a cost in pounds that is read as pence is about 0.01 of the value
MIN_AGREEING_ROWS = 3  # fewer total costs can be near the share prices by chance
GAIN_TOLERANCE = 0.1  # relative to the value or cost; allows for fees, wash sales and another day's prices
MAX_FEE_FRACTION = 0.05  # an amount paid that differs more from quantity × price is in another currency


def compute_cost_ratios(
    columns: NumericColumns, sizes: PositionSizes, cost_column: str | None, target_currency: str
) -> tuple[np.ndarray, list[Diagnostic]]:
    """Return each row's cost as a fraction of its value, or NaN, and diagnostics. `sizes` are not yet converted.

    A cost that is stated in `target_currency` is preferred, because it has the exchange rate of its own day.

    `cost_column` is the value of --cost-column, or None to detect the column.
    """
    if sizes.market_values is None:
        return np.full(len(columns.numbers), np.nan), []
    with np.errstate(divide="ignore", invalid="ignore"):
        reader = _CostReader(columns, sizes)
        ratios, derivation = (
            reader.read_option(cost_column) if cost_column else reader.read_detected_columns(target_currency)
        )
    diagnostics = build_list_diagnostics(
        "read", "The cost basis is taken to be", [derivation] if derivation else [], option="--cost-column"
    )
    heading = "The cost basis is unknown where the data has no exchange rate from"
    diagnostics += build_list_diagnostics("skipped", heading, sorted(reader.unconverted_currencies))
    return np.where(np.isfinite(ratios) & (ratios >= 0), ratios, np.nan), diagnostics


class _CostReader:
    """Interprets the cost and gain columns of one statement. Its methods return costs as fractions of values."""

    def __init__(self, columns: NumericColumns, sizes: PositionSizes) -> None:
        assert sizes.market_values is not None and sizes.row_currencies is not None
        self.columns, self.numbers, self.source = columns, columns.numbers, sizes.source
        self.values, self.currencies = np.abs(sizes.market_values.to_numpy()), sizes.row_currencies
        self.quantities = np.abs(columns.quantities) * columns.multipliers
        self.unconverted_currencies: set[str] = set()
        # The other columns of current values. Those of a trade are the amount paid.
        self.value_columns = [
            column
            for column in columns.value_columns
            if column != sizes.source and not columns.statement.directions.is_trade_list
        ]
        self.is_value_labeled = bool(vendors.SINGLE_CURRENCY_PATTERN.search(sizes.source))
        self.local_values = self._compute_local_values()
        self.gain_columns = [
            column
            for column in vendors.UNREALISED_GAIN.find_matches(self.numbers)
            if not vendors.NON_GAIN_PATTERN.search(column)
        ]

    def read_option(self, cost_column: str) -> tuple[np.ndarray, str]:
        """Return the costs for `cost_column`: a column of costs or gains, or a product such as `Shares × Cost`."""
        names = list(self.numbers)
        is_product = find_name_index(cost_column, names) is None
        index = find_name_index(
            cost_column.replace("*", "×").split("×")[-1].strip() if is_product else cost_column, names
        )
        if index is None:
            raise TrendtuiError(
                Message(
                    "--cost-column cannot be {cost_column!r}: the numeric columns of {name} are {columns}.",
                    cost_column=cost_column,
                    name=self.columns.statement.name,
                    columns=format_truncated_list(names, 20) or "none",
                )
            )
        if (column := names[index]) in vendors.UNREALISED_GAIN:
            return self._read_gains(column), f"the value less {column}"
        return self._read_costs(column, is_product or self._is_per_share(column, is_user_selected=True))

    def read_detected_columns(self, target_currency: str) -> tuple[np.ndarray, str]:
        """Return the costs, and their derivation unless the column's name makes it evident."""
        if self.columns.statement.directions.is_trade_list:
            return self._read_trade_costs()
        candidates = [
            column
            for column in self.columns.cost_columns
            if not vendors.NON_COST_BASIS_PATTERN.search(column) and column != self.source
        ]
        candidates = [
            column for column in candidates if self.columns.quantity_column or not _has_per_share_name(column)
        ]
        targets = np.full(len(self.values), target_currency, dtype=object)
        candidates.sort(
            key=lambda column: (
                set(self.columns.get_stated_currencies(column, targets)) - {""} != {target_currency},
                _has_per_share_name(column),
                not self._is_in_value_currency(column),
                "adj" not in column.lower(),  # for wash sales and returns of capital
            )
        )
        gain_column = next(
            iter(sorted(self.gain_columns, key=self._is_in_value_currency, reverse=True)), None
        )
        if not candidates:
            if gain_column:
                return self._read_gains(gain_column), f"the value less {gain_column}"
            return np.full(len(self.values), np.nan), ""
        ratios, derivation = self._read_costs(candidates[0], self._is_per_share(candidates[0]))
        if gain_column:
            self._reconcile_gains(ratios, candidates[0], gain_column)
            ratios = np.where(np.isnan(ratios), self._read_gains(gain_column), ratios)
        return ratios, derivation

    def _read_costs(self, column: str, is_per_share: bool) -> tuple[np.ndarray, str]:
        """Return cost / value for each row, and its derivation, or "" if the name of `column` makes that evident."""
        is_evident = "cost" in column.lower() and is_per_share == _has_per_share_name(column)
        if is_per_share:
            derivation = f"{self.columns.quantity_column} × {column}, which is per share"
            return self._read_unit_costs(column), "" if is_evident else derivation
        return self._read_total_costs(column), "" if is_evident else column

    def _read_trade_costs(self) -> tuple[np.ndarray, str]:
        """Return the amounts paid, which include fees, or else quantity × price plus any fees."""
        columns = self.columns
        price_column = next(filter(_has_per_share_name, columns.cost_columns), columns.price_column)
        if price_column and re.search("(?i)current|last|market|clos", price_column):
            price_column = None
        paid_columns = [*vendors.NET_AMOUNT.find_matches(self.numbers), *columns.value_columns]
        if not columns.quantity_column or not (price_column or paid_columns):
            return np.full(len(self.values), np.nan), ""
        amounts = self._read_total_costs(paid_columns[0]) if paid_columns else np.nan * self.values
        if price_column is None:
            return amounts, paid_columns[0]
        ratios = self._read_unit_costs(price_column)
        fees = sum(
            np.nan_to_num(self._read_total_costs(column)) for column in vendors.FEE.find_matches(self.numbers)
        )
        includes_fees = (amounts > ratios * (1 + 1e-9)) & (amounts < ratios * (1 + MAX_FEE_FRACTION))
        derivation = f"{columns.quantity_column} × {price_column} of each buy, with any fees"
        return np.where(includes_fees, amounts, ratios + fees), derivation

    def _read_unit_costs(self, column: str) -> np.ndarray:
        """Return cost / value for each row, where `column` is a cost per share.

        Without a currency label, it has the currency and unit of the price, unless that is implausible.
        """
        costs = np.abs(self.numbers[column].to_numpy()) * self.quantities
        values = self._convert_values(column, self.local_values, self.columns.quote_currencies)
        units = self.columns.price_units
        subunits = np.array([SUBUNIT_SIZES.get(currency, 1.0) for currency in self.columns.quote_currencies])
        ratios = costs * units / values
        is_implausible = np.where(units < 1, ratios < MIN_SUBUNIT_COST_RATIO, ratios > MAX_GAIN_MULTIPLE)
        units = np.where(is_implausible & (subunits < 1), np.where(units < 1, 1.0, subunits), units)
        return costs * self.columns.get_price_units(column, units) / values

    def _read_total_costs(self, column: str) -> np.ndarray:
        """Return cost / value for each row, where `column` is a total cost.

        Without a currency label, it is in the currency in which cost + gain is the value.
        """
        costs = np.abs(self.columns.convert_to_major_units(column))
        values = self._get_unlabeled_values()
        for gain_column in self.gain_columns[::-1]:
            totals = costs + self.columns.convert_to_major_units(gain_column)
            for candidate in (self.local_values, self.values):
                values = np.where(np.isclose(totals, candidate, rtol=TOTAL_TOLERANCE), candidate, values)
        is_local = (values != self.values) | ("local" in column.lower())
        currencies = np.where(is_local, self.columns.quote_currencies, self.currencies)
        return costs / self._convert_values(column, np.where(is_local, self.local_values, values), currencies)

    def _read_gains(self, column: str) -> np.ndarray:
        """Return cost / value for each row, where `column` is the unrealized gain."""
        values = self._convert_values(column, self._get_unlabeled_values(), self.currencies)
        return 1 - self.columns.convert_to_major_units(column) / values

    def _get_unlabeled_values(self) -> np.ndarray:
        """Return the values in the currency of a total without a label, which is local beside `Value (USD)`."""
        has_local_totals = self.value_columns or any(self.columns.statement.row_currency_labels)
        return self.local_values if self.is_value_labeled and has_local_totals else self.values

    def _compute_local_values(self) -> np.ndarray:
        """Return each row's value in the currency of its price, by the file's own figures if it has them."""
        columns = self.columns
        local_columns = [
            name for name in self.value_columns if not vendors.SINGLE_CURRENCY_PATTERN.search(name)
        ]
        local_values = self._convert_at_dataset_rates(columns.quote_currencies)
        if columns.implied_values is not None and not columns.statement.directions.is_trade_list:
            local_values = (
                columns.implied_values.abs().fillna(pd.Series(local_values, self.numbers.index)).to_numpy()
            )
        elif local_columns and self.is_value_labeled:
            local_values = np.abs(self.numbers[local_columns[0]].to_numpy())
        is_unconverted = (columns.quote_currencies == self.currencies) & (self.currencies != "")
        return np.where(is_unconverted, self.values, local_values)

    def _convert_values(
        self, column: str, default_values: np.ndarray, default_currencies: np.ndarray
    ) -> np.ndarray:
        """Return each row's value in the currency that is stated for `column`, or else `default_values`."""
        currencies = self.columns.get_stated_currencies(column, default_currencies)
        values = self._convert_at_dataset_rates(currencies)
        for value_column in self.value_columns:
            is_same = self.columns.get_stated_currencies(value_column, currencies) == currencies
            values = np.where(is_same, np.abs(self.numbers[value_column].to_numpy()), values)
        values = np.where(currencies == self.currencies, self.values, values)
        is_local = (currencies == self.columns.quote_currencies) & np.isfinite(self.local_values)
        values = np.where(is_local, self.local_values, values)
        values = np.where(
            currencies == "", self.values if "base" in column.lower() else default_values, values
        )
        lacks_rate = np.isnan(values) & np.isfinite(self.values * self.numbers[column].to_numpy())
        self.unconverted_currencies |= set(
            np.where(currencies == "", default_currencies, currencies)[lacks_rate]
        )
        return values

    def _convert_at_dataset_rates(self, target_currencies: np.ndarray) -> np.ndarray:
        exchange_rate = self.columns.pricing.exchange_rate
        rates = [
            (exchange_rate(source, target) or np.nan) if source and target and source != target else 1.0
            for source, target in zip(self.currencies.tolist(), target_currencies.tolist(), strict=True)
        ]
        return self.values * rates

    def _is_in_value_currency(self, column: str) -> bool:
        return bool((self.columns.get_stated_currencies(column, self.currencies) == self.currencies).all())

    def _is_per_share(self, column: str, is_user_selected: bool = False) -> bool:
        """Return whether `column` is per share: by its name, else by a stated gain, else by its distance from prices.

        Raise `AmbiguousInputError` if a list without values fits prices, but has too few rows to be certain.
        """
        quantity_column = self.columns.quantity_column
        if not quantity_column or _has_per_share_name(column) or vendors.TOTAL_COST_PATTERN.search(column):
            return bool(quantity_column) and _has_per_share_name(column)
        expected = self._read_gains(self.gain_columns[0]) if self.gain_columns else 1.0
        errors = np.abs(
            np.log(np.array([self._read_total_costs(column), self._read_unit_costs(column)]) / expected)
        )
        errors = errors[:, np.isfinite(errors).all(axis=0) & ~self.columns.is_cash]
        if not errors.size:
            return False
        total_error, unit_error = errors.mean(axis=1)
        if self.gain_columns or total_error > np.log(MAX_GAIN_MULTIPLE):
            return bool(unit_error < total_error)
        if not 2 * unit_error < total_error or errors.shape[1] >= MIN_AGREEING_ROWS:
            return bool(2 * unit_error < total_error)
        if self.columns.value_columns or is_user_selected:
            return False
        question = f"Is {column} in {self.columns.statement.name} the total cost, or the cost per share?"
        raise AmbiguousInputError(
            question, "cost_column", [(column, "total"), (f"{quantity_column} × {column}", "per share")]
        )

    def _reconcile_gains(self, ratios: np.ndarray, cost_column: str, gain_column: str) -> None:
        """Raise `AmbiguousInputError` if cost + gain is not the value of a long position in the dataset."""
        columns, gains = self.columns, self.numbers[gain_column].to_numpy()
        excess = ratios - self._read_gains(gain_column)
        tolerance = GAIN_TOLERANCE * np.maximum(ratios, 1) + PRICE_ROUNDING * self.quantities / self.values
        is_contradicted = np.abs(excess) > np.fmax(tolerance, GAIN_TOLERANCE)
        is_contradicted &= columns.items.notna().to_numpy() & (columns.apply_signs(self.values) > 0)
        # The gain of a foreign position may include that of its currency, and a total gain may include income.
        is_contradicted &= np.isclose(self.local_values, self.values, rtol=TOTAL_TOLERANCE)
        is_contradicted &= self._is_in_value_currency(cost_column) & ~(
            (excess > 0) & ("total" in gain_column.lower())
        )
        for scale in (1, 100):  # the gain may be a percentage
            is_contradicted &= ~np.isclose(gains / scale, 1 / ratios - 1, rtol=GAIN_TOLERANCE)
        if is_contradicted.any():
            index = int(is_contradicted.argmax())
            value = self.values[index]
            raise AmbiguousInputError(
                f"In {columns.statement.name}, {columns.items.iloc[index]} is worth {value:,.2f} and {cost_column} "
                f"gives a cost of {ratios[index] * value:,.2f}, but {gain_column} is {gains[index]:,.2f}. "
                "Which column gives the cost basis?",
                "cost_column",
                [(cost_column, "the cost"), (gain_column, "the value less this gain")],
            )


def _has_per_share_name(column: str) -> bool:
    return bool(vendors.PER_SHARE_PATTERN.search(column)) and not vendors.TOTAL_COST_PATTERN.search(column)
