"""The tax lots of the long positions, in the order in which sales take them, and the gains that sales realize."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from ..cache import cached_property
from ..io import Lot


@dataclass(frozen=True, eq=False)
class TaxLots:
    """Arrays with one entry per lot. The lots of one position are adjacent, in the order in which they are sold.

    A position is one item in one account. `position_sales` is always an array of weights, as accounts × items.
    """

    account_indices: np.ndarray
    item_indices: np.ndarray
    weights: np.ndarray
    gain_rates: np.ndarray  # unrealized gain as a fraction of the lot's value; NaN without a cost
    dates: np.ndarray  # of acquisition, as objects; None where unknown

    @classmethod
    def from_positions(
        cls, position_weights: np.ndarray, gain_rates: np.ndarray | float = np.nan
    ) -> "TaxLots":
        """Return one undated lot for each long position. `gain_rates` is broadcast to accounts × items."""
        indices = np.nonzero(position_weights > 0)
        return cls(
            indices[0],
            indices[1],
            position_weights[indices],
            np.broadcast_to(gain_rates, position_weights.shape)[indices],
            np.full(len(indices[0]), None),
        )

    @cached_property
    def is_first(self) -> np.ndarray:
        """Whether each lot is the first of its position."""
        return (np.diff(self.account_indices, prepend=-1) != 0) | (
            np.diff(self.item_indices, prepend=-1) != 0
        )

    @cached_property
    def slices(self) -> dict[tuple[int, int], slice]:
        """The lots of each position, by account index and item index."""
        starts = np.flatnonzero(self.is_first).tolist()
        positions = zip(
            self.account_indices[starts].tolist(), self.item_indices[starts].tolist(), strict=True
        )
        return dict(zip(positions, map(slice, starts, [*starts[1:], len(self.weights)]), strict=False))

    @cached_property
    def preceding_weights(self) -> np.ndarray:
        """The weight that a position sells before it reaches each lot."""
        return sum_preceding(self.weights, self.is_first)

    def select(self, indices: np.ndarray) -> "TaxLots":
        return TaxLots(
            self.account_indices[indices],
            self.item_indices[indices],
            self.weights[indices],
            self.gain_rates[indices],
            self.dates[indices],
        )

    def merge_equal_rates(self) -> "TaxLots":
        """Return a copy in which adjacent lots of one position with the same gain rate are one lot."""
        starts = np.flatnonzero(self.is_first | (np.diff(self.gain_rates, prepend=np.nan) != 0))
        return replace(self.select(starts), weights=np.add.reduceat(self.weights, starts))

    def split_sales(self, position_sales: np.ndarray) -> np.ndarray:
        """Return the weight that `position_sales` takes from each lot."""
        sales = position_sales[self.account_indices, self.item_indices]
        return (sales - self.preceding_weights).clip(0, self.weights)

    def compute_account_gains(self, position_sales: np.ndarray) -> np.ndarray:
        """Return each account's gains net of its losses, as a weight. A lot without a cost adds nothing."""
        gains = np.nan_to_num(self.gain_rates) * self.split_sales(position_sales)
        return np.bincount(self.account_indices, gains, len(position_sales)).astype(float)


def sum_preceding(values: np.ndarray, is_first: np.ndarray) -> np.ndarray:
    """Return the sum of the earlier `values` in each run of entries. `is_first` marks the start of each run."""
    sums = values.cumsum() - values
    return sums - sums[is_first][is_first.cumsum() - 1]


def sum_taxable_gains(account_gains: Sequence[float]) -> float:
    """Return the sum of the accounts' positive net gains or, if none is positive, of their net losses."""
    return sum(gain for gain in account_gains if gain > 0) or sum(account_gains, 0.0)


def order_lots(lots: Sequence[Lot], lot_method: str) -> list[Lot]:
    """Return the lots of one position in the order in which `lot_method` sells them, with the costs that it uses.

    Without dates their age is unknown, so "fifo" sells undated lots after the dated ones, at their average cost.
    "highest-cost" sells lots without a cost last. "average" needs the cost of every lot.
    """
    dated_lots = sorted((lot for lot in lots if lot.acquired), key=lambda lot: lot.acquired or date.max)
    undated_lots = [lot for lot in lots if not lot.acquired]
    if lot_method == "highest-cost":
        return sorted(
            [*dated_lots, *undated_lots],
            key=lambda lot: math.inf if lot.cost is None else -lot.cost / lot.value,
        )
    if lot_method == "average":
        ordered_lots = [*dated_lots, *_pool_lots(undated_lots)]
        (total,) = _pool_lots(lots)
        return [
            replace(lot, cost=None if total.cost is None else total.cost * (lot.value / total.value))
            for lot in ordered_lots
        ]
    return [
        *dated_lots,
        *_pool_lots([lot for lot in undated_lots if lot.cost is not None]),
        *_pool_lots([lot for lot in undated_lots if lot.cost is None]),
    ]


def _pool_lots(lots: Sequence[Lot]) -> list[Lot]:
    """Return one undated lot with the total value and cost of `lots`, or no lot if there are none."""
    costs = [lot.cost for lot in lots if lot.cost is not None]
    total_cost = sum(costs) if len(costs) == len(lots) else None
    return [Lot(None, None, sum(lot.value for lot in lots), total_cost)] if lots else []
