"""Conversion of target weights to positions that each account can reach in whole lots, with its own cash."""

from typing import TypeAlias

import numpy as np

from ..errors import TrendtuiError
from ..messages import Message
from .account import Account, round_down_to_lots
from .constraints import FEASIBILITY_TOLERANCE, Constraints
from .orders import compute_buying_power, compute_sale_proceeds
from .purchase_limit import PurchaseLimit
from .sale_limits import SaleLimits

PositionIndex: TypeAlias = tuple[int, int]  # an account's index and an item's index


def round_to_positions(
    account: Account,
    constraints: Constraints,
    sale_limits: SaleLimits,
    purchase_limit: PurchaseLimit | None,
    target_weights: np.ndarray,
    cost_rate: float,
) -> np.ndarray:
    """Return weights, as accounts × items, whose sum is near `target_weights` and that whole lots can reach.

    Each account's sales and deposit fund its purchases and costs. `sale_limits` must have the convex approximation
    of the realized gains that `target_weights` satisfy. `cost_rate` is the cost as a fraction of each amount traded.
    Raises `TrendtuiError` if rounding violates a constraint.
    """
    if not (account.value or account.is_household):
        return target_weights[None]
    return _LotRounder(
        account, constraints, sale_limits, purchase_limit, target_weights, cost_rate
    ).round_positions()


def _allocate_sales(account: Account, sale_limits: SaleLimits, target_weights: np.ndarray) -> np.ndarray:
    """Return the positions, as accounts × items, after the sales of `target_weights` and before any purchase."""
    if not account.is_household:
        return np.minimum(account.position_weights, target_weights)
    sales = sale_limits.allocate_sales(np.maximum(account.initial_weights - target_weights, 0))
    remaining_weights = account.position_weights - sales
    is_closed = (remaining_weights <= FEASIBILITY_TOLERANCE) | (target_weights == 0)
    return np.where(
        sales > FEASIBILITY_TOLERANCE, np.where(is_closed, 0, remaining_weights), account.position_weights
    )


def _allocate_purchases(purchases: np.ndarray, budgets: np.ndarray, is_held: np.ndarray) -> np.ndarray:
    """Divide each item's `purchases` among accounts with these `budgets`, in few orders. Return accounts × items.

    The largest purchase is assigned first: to an account that holds the item and can pay for it, or else to the
    accounts with the largest remaining budgets.
    """
    if len(budgets) == 1:
        return purchases[None]
    allocations, budgets = np.zeros(is_held.shape), budgets.copy()
    for index in np.argsort(-purchases, kind="stable")[: np.count_nonzero(purchases)].tolist():
        amount = purchases[index]
        while amount > FEASIBILITY_TOLERANCE and budgets.max() > FEASIBILITY_TOLERANCE:
            is_preferred = is_held[:, index] & (budgets >= amount)
            account_index = (budgets * is_preferred if is_preferred.any() else budgets).argmax()
            allocations[account_index, index] = min(amount, budgets[account_index])
            amount -= allocations[account_index, index]
            budgets[account_index] -= allocations[account_index, index]
    return allocations


class _LotRounder:
    """The state of rounding target weights to whole lots: first the sales, then the purchases."""

    def __init__(
        self,
        account: Account,
        constraints: Constraints,
        sale_limits: SaleLimits,
        purchase_limit: PurchaseLimit | None,
        target_weights: np.ndarray,
        cost_rate: float,
    ) -> None:
        self.account, self.constraints, self.sale_limits = account, constraints, sale_limits
        self.target_weights, self.cost_rate, self.lot_weights = target_weights, cost_rate, account.lot_weights
        self.target_purchases = np.maximum(target_weights - account.initial_weights, 0)
        # The target weights exceed the limit if too few clusters can be bought.
        is_limited = purchase_limit and purchase_limit.is_satisfied_by(self.target_purchases)
        self.purchase_limit = purchase_limit if is_limited else None
        self.target_positions = _allocate_sales(account, sale_limits, target_weights)
        # `_set_position` keeps these three consistent.
        self.positions, self.weights = account.position_weights.copy(), account.initial_weights.copy()
        self.proceeds = np.zeros(self.positions.shape)
        self.sales: list[PositionIndex] = [
            (row, column) for row, column in np.argwhere(self.target_positions < self.positions).tolist()
        ]

    def round_positions(self) -> np.ndarray:
        self._round_sales()
        for account_index in np.flatnonzero(self.account.deposit_weights < 0).tolist():
            self._fund_withdrawal(account_index)
        self._enforce_max_gains()
        self._round_purchases()
        self._reduce_unspent_sales()
        return self.positions

    def _round_sales(self) -> None:
        """Round each sale down, or up where a cap requires it, and reduce other sales to stay within the turnover."""
        constraints, positions, targets = self.constraints, self.positions, self.target_positions
        for position in self.sales:
            sale = round_down_to_lots(positions[position] - targets[position], self.lot_weights[position[1]])
            self._set_position(position, float(positions[position] - sale) if targets[position] else 0)
        for position in sorted(self.sales, key=lambda position: self.lot_weights[position[1]]):
            if (
                self._compute_slack(position[1]) < -FEASIBILITY_TOLERANCE
                and positions[position] > targets[position]
            ):
                self._sell_more(position, self.lot_weights[position[1]])
        # An account with a withdrawal would have to sell again what it does not sell here.
        for position in sorted(
            self._list_reducible_sales(), key=lambda position: self.account.deposit_weights[position[0]] < 0
        ):
            if (
                excess := constraints.compute_sales(self.weights).sum() - constraints.max_turnover
            ) <= FEASIBILITY_TOLERANCE:
                return
            self._reduce_sale(position, excess + self.lot_weights[position[1]])
        if constraints.compute_sales(self.weights).sum() > constraints.max_turnover + FEASIBILITY_TOLERANCE:
            raise _build_rounding_error("--turnover")

    def _fund_withdrawal(self, account_index: int) -> None:
        """Sell more if rounding leaves the account's withdrawal unfunded.

        Positions without a gain are sold first, then those already being sold, then those with the lowest gain rate.
        """
        is_sellable = (self.constraints.lower_bounds < self.weights) & (self.positions[account_index] > 0)
        is_sellable &= self.sale_limits.sellable_weights[account_index] > 0
        gain_rates = {
            (account_index, index): self._get_gain_rate((account_index, index), FEASIBILITY_TOLERANCE)
            for index in np.flatnonzero(is_sellable).tolist()
        }
        for position in sorted(
            gain_rates,
            key=lambda position: (gain_rates[position] > 0, position not in self.sales, gain_rates[position]),
        ):
            if (shortfall := -self._compute_buying_power(account_index)) <= FEASIBILITY_TOLERANCE:
                return
            shortfall *= (1 + self.cost_rate) / (1 - self.cost_rate)
            # Rounding the negated shortfall down rounds the sale up.
            self._sell_more(position, float(-round_down_to_lots(-shortfall, self.lot_weights[position[1]])))
            self.sales += [] if position in self.sales else [position]
        if self._compute_buying_power(account_index) < -FEASIBILITY_TOLERANCE:
            raise _build_rounding_error("--keep")

    def _enforce_max_gains(self) -> None:
        """Reduce sales if rounding has raised the exact gains above the cap.

        Sales that end in a lot at a gain are reduced first, because the others must first give up a loss.
        """
        if not self.sale_limits.is_capped:
            return
        sales = self._list_reducible_sales()
        for position in [*(sale for sale in sales if self._get_gain_rate(sale) > 0), *sales]:
            account_gains = self.sale_limits.lots.compute_account_gains(self.proceeds).clip(0)
            if (excess := account_gains.sum() - self.sale_limits.max_gains) <= 0:
                return
            if reduction := self._find_gain_reduction(position, min(excess, account_gains[position[0]])):
                self._reduce_sale_within_gains(
                    position,
                    min(reduction + self.lot_weights[position[1]], self._compute_buying_power(position[0])),
                )
        if self.sale_limits.compute_gains(self.proceeds) > self.sale_limits.max_gains + FEASIBILITY_TOLERANCE:
            raise _build_rounding_error("--max-gains")

    def _find_gain_reduction(self, position: PositionIndex, excess: float) -> float:
        """Return the smallest reduction of a sale that lowers its gain by `excess`, or else that lowers it most."""
        lots = self.sale_limits.lots
        indices = lots.slices[position]
        sold_weights = (self.proceeds[position] - lots.preceding_weights[indices]).clip(
            0, lots.weights[indices]
        )[::-1]
        gain_rates = lots.gain_rates[indices][::-1]
        reductions, savings = sold_weights.cumsum(), (sold_weights * gain_rates).cumsum()
        if excess <= 0 or savings.max() <= 0:
            return 0.0
        if savings.max() < excess:
            return float(reductions[savings.argmax()])
        index = int(np.argmax(savings >= excess))
        return float(reductions[index] - (savings[index] - excess) / gain_rates[index])

    def _round_purchases(self) -> None:
        """Scale the purchases to the buying power, assign them to accounts, and round them to whole lots."""
        purchases = self.target_purchases
        budgets = np.maximum([self._compute_buying_power(index) for index in range(len(self.positions))], 0)
        scale = min(1.0, budgets.sum() / (purchases.sum() or 1))
        allocations = _allocate_purchases(scale * purchases, budgets, self.positions > 0)
        for account_index, index in np.argwhere(allocations).tolist():
            self._buy_lots((account_index, index), allocations[account_index, index])
        # Spend each account's remainder on one more lot of each of its stocks in turn, by descending shortfall.
        for account_index, account_allocations in enumerate(allocations):
            indices = np.flatnonzero(account_allocations)
            buying_power, previous_buying_power = self._compute_buying_power(account_index), np.inf
            while previous_buying_power - buying_power > self.constraints.min_trade_weight:
                previous_buying_power = buying_power
                shortfalls = (self.target_weights - self.weights)[indices]
                for index in indices[np.argsort(-shortfalls, kind="stable")].tolist():
                    purchase_slack = self._compute_purchase_limit_slack(index, budgets.sum())
                    buying_power -= self._buy_lots(
                        (account_index, index), min(self.lot_weights[index], buying_power, purchase_slack)
                    )

    def _compute_purchase_limit_slack(self, index: int, total_budget: float) -> float:
        """Return the additional weight that `purchase_limit` allows in the cluster of the item at `index`.

        `total_budget` is the buying power of all accounts, as a weight.
        """
        if (limit := self.purchase_limit) is None or limit.labels[index] < 0:
            return np.inf
        purchases = np.maximum(self.weights - self.account.initial_weights, 0)
        return float(limit.max_fraction * total_budget - purchases[limit.labels == limit.labels[index]].sum())

    def _reduce_unspent_sales(self) -> None:
        """Sell less in each account in which whole lots leave cash unspent, or that has no use for its proceeds."""
        is_purchase = self.positions > self.account.position_weights
        has_surplus = [
            self._compute_buying_power(index) > self.constraints.min_trade_weight
            or (self.account.is_household and not is_purchase[index].any())
            for index in range(len(self.positions))
        ]
        for position in self._list_reducible_sales():
            # A realized loss may be needed to satisfy the cap on gains.
            if has_surplus[position[0]] and self._get_gain_rate(position) >= 0:
                self._reduce_sale_within_gains(position, self._compute_buying_power(position[0]))

    def _get_gain_rate(self, position: PositionIndex, offset: float = -FEASIBILITY_TOLERANCE) -> float:
        """Return the capped gain rate at `offset` from the end of the sale: by default, that of the last lot sold."""
        if not self.sale_limits.is_capped:
            return 0.0
        lots = self.sale_limits.lots
        indices = lots.slices[position]
        lot_count = np.sum(lots.preceding_weights[indices] < self.proceeds[position] + offset)
        return float(lots.gain_rates[indices][max(lot_count - 1, 0)])

    def _list_reducible_sales(self) -> list[PositionIndex]:
        """Return the reducible sales, partial sales first. Under --stocks, only those of items still held qualify."""
        partial_sales = [position for position in self.sales if self.positions[position] > 0]
        can_add_stocks = self.constraints.max_stocks >= len(self.weights)
        return partial_sales + [
            position
            for position in self.sales
            if self.positions[position] == 0 and (can_add_stocks or self.weights[position[1]])
        ]

    def _sell_more(self, position: PositionIndex, amount: float) -> None:
        """Sell `amount` more, or else the rest of the position, or the whole lots before a tax lot without a cost."""
        initial_weight, max_sale = (
            self.account.position_weights[position],
            self.sale_limits.sellable_weights[position],
        )
        min_weight = 0.0
        if max_sale < initial_weight - FEASIBILITY_TOLERANCE:
            min_weight = initial_weight - round_down_to_lots(max_sale, self.lot_weights[position[1]])
        weight = max(self.positions[position] - amount, min_weight)
        self._set_position(position, weight if weight > FEASIBILITY_TOLERANCE else 0)

    def _reduce_sale(self, position: PositionIndex, max_reduction: float) -> None:
        """Reduce the sale to a whole number of lots, by at most `max_reduction` and within the caps."""
        initial_weight = self.account.position_weights[position]
        current_sale = initial_weight - self.positions[position]
        min_sale = max(current_sale - min(max_reduction, self._compute_slack(position[1])), 0)
        reduced_sale = -round_down_to_lots(-min_sale, self.lot_weights[position[1]])  # rounded up
        if reduced_sale < current_sale - FEASIBILITY_TOLERANCE:
            self._set_position(position, initial_weight - reduced_sale)

    def _reduce_sale_within_gains(self, position: PositionIndex, max_reduction: float) -> None:
        """Reduce the sale, unless that overdraws its account, or raises the gains to above the cap."""
        sale_limits, previous_weight = self.sale_limits, self.positions[position]
        max_gains = max(sale_limits.compute_gains(self.proceeds), sale_limits.max_gains)
        self._reduce_sale(position, max_reduction)
        if self.positions[position] != previous_weight and (
            sale_limits.compute_gains(self.proceeds) > max_gains
            or self._compute_buying_power(position[0]) < -FEASIBILITY_TOLERANCE
        ):
            self._set_position(position, previous_weight)

    def _buy_lots(self, position: PositionIndex, max_purchase: float) -> float:
        """Buy as many lots as `max_purchase` and the caps allow, and return their total weight."""
        index = position[1]
        purchase = float(
            round_down_to_lots(max(min(max_purchase, self._compute_slack(index)), 0), self.lot_weights[index])
        )
        self._set_position(position, self.positions[position] + purchase)
        return purchase

    def _set_position(self, position: PositionIndex, weight: float) -> None:
        self.positions[position] = weight
        self.weights[position[1]] = self.positions[:, position[1]].sum()
        self.proceeds[position] = compute_sale_proceeds(self.account, position, weight)

    def _compute_slack(self, index: int) -> float:
        """Return how much the weight of the item at `index` can increase within its upper bound and cluster cap."""
        constraints, cluster_index = self.constraints, self.constraints.cluster_indices[index]
        cluster_weight = constraints.sum_by_cluster(self.weights)[cluster_index]
        return float(
            min(
                constraints.upper_bounds[index] - self.weights[index],
                constraints.cluster_caps[cluster_index] - cluster_weight,
            )
        )

    def _compute_buying_power(self, account_index: int) -> float:
        return compute_buying_power(
            self.account, account_index, self.positions[account_index], self.cost_rate
        )


def _build_rounding_error(flag: str) -> TrendtuiError:
    return TrendtuiError(
        Message(
            "In whole shares, satisfying the other constraints requires selling more than {option} allows. "
            "Relax that constraint.",
            option=Message(flag),
        )
    )
