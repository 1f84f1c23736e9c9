"""The user's account, or the accounts of one household, aligned with the universe and in one currency."""

from dataclasses import dataclass, replace

import numpy as np

from ..cache import cached_property
from ..messages import Message
from .pricing import OrderPrices
from .tax_lots import TaxLots

NO_VALUE_NOTE = Message(
    "Shares and values are blank, since the portfolio's value is unknown. Give --capital."
)


@dataclass(frozen=True, eq=False)
class Account:
    """The positions, prices and cash of one account, or of several that are one portfolio for risk.

    Items are in the order of the universe, with NaN for unknown values. A weight of 1 is an amount of `value`. If the
    universe covers every holding, that is the gross value of the long and short positions, plus the cash and any
    deposit. Otherwise it is smaller, so that the covered positions are a proxy for the uncovered ones.
    """

    position_weights: np.ndarray  # accounts × items, before trading
    quantities: np.ndarray  # accounts × items: the number of shares or units before trading
    lots: TaxLots
    prices: np.ndarray  # per share or unit
    # Trading lots, unlike the tax lots of `lots`: order quantities are multiples of these.
    lot_sizes: np.ndarray
    names: tuple[str, ...]  # of the accounts; ("",) if the file names none
    is_taxable: np.ndarray  # by account, like the next four fields
    cash_weights: np.ndarray
    deposit_weights: np.ndarray  # cash to invest, negative for a withdrawal; 1 for a new portfolio
    uncovered_weights: np.ndarray  # the gross weight of the holdings that the universe lacks
    # The absolute value of the short positions, covered or not. It is an amount, and 0 if the file has only weights.
    short_amounts: np.ndarray
    total_weight: float = 1.0  # of everything, including the uncovered holdings and any deposit
    current_scale: float = 1.0  # `value` before any deposit, as a fraction of `value`
    value: float | None = None
    currency: str = ""
    order_prices: OrderPrices | None = None  # the origin of `prices`; None in a backtest

    @classmethod
    def from_weights(cls, weights: np.ndarray) -> "Account":
        """Return taxable accounts of unknown value, from the weights of one account or of accounts × items."""
        position_weights = np.atleast_2d(weights)
        account_count, item_count = position_weights.shape
        return cls(
            position_weights=position_weights,
            quantities=np.full(position_weights.shape, np.nan),
            lots=TaxLots.from_positions(position_weights),
            prices=np.full(item_count, np.nan),
            lot_sizes=np.ones(item_count),
            names=("",) * account_count,
            is_taxable=np.ones(account_count, dtype=bool),
            cash_weights=np.zeros(account_count),
            deposit_weights=np.full(account_count, 0.0 if weights.any() else 1.0),
            uncovered_weights=np.zeros(account_count),
            short_amounts=np.zeros(account_count),
        )

    @cached_property
    def initial_weights(self) -> np.ndarray:
        """Each item's weight before trading, summed over the accounts."""
        return self.position_weights.sum(axis=0)

    @property
    def deposit_weight(self) -> float:
        return float(self.deposit_weights.sum())

    @property
    def is_new(self) -> bool:
        return not self.initial_weights.any()

    @property
    def is_household(self) -> bool:
        return len(self.names) > 1

    @property
    def has_cost_basis(self) -> bool:
        return bool(np.isfinite(self.lots.gain_rates).any())

    @property
    def current_weights(self) -> np.ndarray:
        """The weights before any deposit."""
        return self.initial_weights / self.current_scale

    @property
    def total_gross_value(self) -> float | None:
        """The value of everything, including the uncovered holdings and any deposit, with shorts as positive."""
        return self.value and self.value * self.total_weight

    @property
    def current_gross_value(self) -> float | None:
        """`total_gross_value` before any deposit."""
        return self.value and self.value * (self.total_weight - self.deposit_weight)

    @property
    def total_value(self) -> float | None:
        """`total_gross_value` with shorts as negative, which is the value that a broker reports."""
        return self.total_gross_value and self.total_gross_value - 2 * float(self.short_amounts.sum())

    @property
    def current_value(self) -> float | None:
        """`total_value` before any deposit."""
        return self.current_gross_value and self.current_gross_value - 2 * float(self.short_amounts.sum())

    @cached_property
    def lot_weights(self) -> np.ndarray:
        """The weight of one trading lot of each stock; 0 for a stock without a price, which is traded by value."""
        return np.nan_to_num(self.prices * self.lot_sizes / (self.value or np.nan))

    @property
    def pricing_notes(self) -> tuple[str, ...]:
        return self.order_prices.notes if self.order_prices and self.value else (NO_VALUE_NOTE,)

    def add_deposits(
        self, deposit_weights: np.ndarray, gross_weight: float | None = None
    ) -> tuple["Account", float]:
        """Return the accounts after these further deposits, and the factor by which every weight was divided.

        `gross_weight` is that of the covered positions after trading. By default the deposits are fully invested.
        """
        total_weight = self.total_weight + float(deposit_weights.sum())
        if gross_weight is None:
            gross_weight = float(
                np.abs(self.position_weights).sum() + self.deposit_weight + deposit_weights.sum()
            )
        factor = total_weight
        if self.uncovered_weights.any():
            factor = total_weight * gross_weight / (gross_weight + float(self.uncovered_weights.sum())) or 1.0
        account = replace(
            self,
            position_weights=self.position_weights / factor,
            lots=replace(self.lots, weights=self.lots.weights / factor),
            cash_weights=self.cash_weights / factor,
            deposit_weights=(self.deposit_weights + deposit_weights) / factor,
            uncovered_weights=self.uncovered_weights / factor,
            total_weight=total_weight / factor,
            current_scale=self.current_scale / factor,
            value=self.value and self.value * factor,
        )
        return account, factor

    def format_amount(self, weight: float) -> str:
        """Format `weight` as an amount of money, or as a percentage if the account's value is unknown."""
        if not self.value:
            return f"{weight:.1%} of the portfolio"
        return f"{weight * self.value:z,.0f} {self.currency}".strip()


def round_down_to_lots(weights: np.ndarray | float, lot_weights: np.ndarray | float) -> np.ndarray:
    """Round `weights` down to whole lots, with a tolerance for floating-point error. A lot of 0 does not round.

    `lot_weights` is the size of one trading lot, in the unit of `weights`.
    """
    has_lots = np.asarray(lot_weights) > 0
    lot_counts = np.floor(weights / np.where(has_lots, lot_weights, 1) + 1e-6)
    return np.where(has_lots, lot_counts * lot_weights, weights)
