"""The holdings that the reader returns: the positions and cash of each account, and the lots of each position.

Every amount is in major units of `Holdings.currency`, or is a weight if `Holdings.has_values` is false.
"""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import date

from ...cache import cached_property
from ...dataset import Diagnostic
from ..instruments import Instrument


@dataclass(frozen=True)
class Lot:
    """The part of a position that was acquired together. A field is None if the file does not determine it."""

    acquired: date | None
    quantity: float | None
    value: float  # the current market value; the lots of a position sum to its value
    cost: float | None  # the total cost basis


@dataclass(frozen=True)
class Position:
    """One security in one account. `quantity` and `value` are negative if it is short."""

    account: str  # "" if the file names no accounts
    ticker: str  # as the file writes it, followed by the type or exchange if that prevented a match
    item: str | None  # the dataset's series, or None if there is none
    instrument: Instrument  # its currency and unit are those of the dataset's quotes, if `item` is set
    quantity: float | None
    value: float  # NaN if the size is unknown
    lots: tuple[Lot, ...] = ()  # in file order; at least one for a long position of known size

    @property
    def is_sized(self) -> bool:
        return not math.isnan(self.value)


@dataclass(frozen=True)
class Holdings:
    """The accounts of one household.

    The properties are summed over the accounts. `weights`, `unmatched` and `cash` are fractions of the gross amount.
    """

    positions: tuple[Position, ...] = ()
    # Negative if borrowed. Every account has an entry, in file order.
    cash_by_account: dict[str, float] = field(default_factory=dict)
    currency: str = ""  # "" if neither the file nor the dataset determines it
    has_values: bool = False
    diagnostics: tuple[Diagnostic, ...] = ()

    @property
    def accounts(self) -> tuple[str, ...]:
        return tuple(self.cash_by_account)

    @cached_property
    def gross_amount(self) -> float:
        """Longs + |shorts| + cash, including the unmatched positions."""
        position_total = sum(abs(position.value) for position in self.positions if position.is_sized)
        return position_total + sum(self.cash_by_account.values())

    @property
    def value(self) -> float | None:
        return self.gross_amount if self.has_values else None

    @property
    def cash(self) -> float:
        return sum(self.cash_by_account.values()) / self.gross_amount if self.gross_amount else 0.0

    @cached_property
    def weights(self) -> dict[str, float]:
        """The weight of each item of the dataset."""
        values = _sum_by_key((item, position.value) for item, position in self._matched_positions)
        return {item: value / self.gross_amount for item, value in values.items()}

    @cached_property
    def unmatched(self) -> dict[str, float]:
        """The weight of each ticker that the dataset lacks, largest first."""
        values = _sum_by_key(
            (position.ticker, position.value)
            for position in self.positions
            if position.item is None and position.is_sized
        )
        tickers = sorted(values, key=lambda ticker: -abs(values[ticker]))
        return {ticker: values[ticker] / self.gross_amount for ticker in tickers}

    @cached_property
    def unsized(self) -> dict[str, str]:
        """The reason why the size of each such holding is unknown."""
        return {
            position.item or position.ticker: "no amount given" if position.item else "not in the data"
            for position in self.positions
            if not position.is_sized
        }

    @cached_property
    def shares(self) -> dict[str, float]:
        """The quantity of each item for which the file has one."""
        return _sum_by_key(
            (item, position.quantity) for item, position in self._matched_positions if position.quantity
        )

    @cached_property
    def prices(self) -> dict[str, float]:
        """The value of one share of each item in `shares`."""
        values = _sum_by_key(
            (item, position.value) for item, position in self._matched_positions if position.quantity
        )
        prices = {item: values.get(item, 0.0) / quantity for item, quantity in self.shares.items()}
        return {item: price for item, price in prices.items() if price > 0 and self.has_values}

    @cached_property
    def instruments(self) -> dict[str, Instrument]:
        return {item: position.instrument for item, position in self._matched_positions}

    @cached_property
    def _matched_positions(self) -> list[tuple[str, Position]]:
        return [
            (position.item, position) for position in self.positions if position.item and position.is_sized
        ]

    def select_account(self, account: str) -> "Holdings":
        """Return the positions and cash of `account`, which must be in `accounts`."""
        return replace(
            self,
            positions=tuple(position for position in self.positions if position.account == account),
            cash_by_account={account: self.cash_by_account[account]},
        )


def _sum_by_key(pairs: Iterable[tuple[str, float]]) -> dict[str, float]:
    """Sum the amounts of the (key, amount) `pairs` by key, omitting sums of zero."""
    sums: dict[str, float] = defaultdict(float)
    for key, amount in pairs:
        sums[key] += amount
    return {key: amount for key, amount in sums.items() if amount}
