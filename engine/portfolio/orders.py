"""Orders with their accounts and tax lots, and the cash that they move in each account."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np

from ..config.portfolio_config import UserOrders
from .account import Account, round_down_to_lots
from .constraints import FEASIBILITY_TOLERANCE
from .universe import Universe


@dataclass(frozen=True)
class LotSale:
    """The part of a sale that one tax lot supplies."""

    acquired: date | None
    quantity: float | None  # None without a price
    realized_gain: float | None  # None without a cost


@dataclass(frozen=True)
class Trade:
    """One order in one account. Amounts are in the reporting currency, and are None if the value is unknown."""

    item: str
    side: Literal["buy", "sell"]
    weight: float  # fraction of the pre-trade value including any deposit; positive on either side
    quantity: float | None  # None without a value or a price
    value: float | None
    cost: float | None
    price: float | None
    label: int  # the item's cluster
    weight_after: float  # of the position in this account
    realized_gain: float | None = None  # only for a sale whose lots all have a cost
    account: str = ""
    # In the order sold. It is empty for a purchase, or if no lot has a date or a cost.
    lots: tuple[LotSale, ...] = ()
    is_fund: bool = False

    @property
    def order_name(self) -> str:
        """The name of this position in --sell and --buy."""
        return f"{self.account}:{self.item}" if self.account else self.item


@dataclass(frozen=True)
class AccountCashFlow:
    """The totals of one account's orders. Amounts are None if the value is unknown."""

    name: str
    is_tax_exempt: bool
    value: float | None  # before any deposit, including cash and uncovered holdings, and net of shorts
    cash: float | None  # before the trades
    deposit: float | None
    sales: float | None
    purchases: float | None
    cost: float | None
    remaining_cash: float | None  # from the deposit and the sales; negative if the orders draw on `cash`
    realized_gains: float | None  # net of losses; None if no lot sold has a cost


def build_trades(
    universe: Universe, account: Account, position_weights: np.ndarray, cost_rate: float
) -> tuple[Trade, ...]:
    """Return the trades that reach `position_weights`, which are already rounded to lots.

    They are ordered by account, with its sales first, and each side by descending size.
    """
    changes = position_weights - account.position_weights
    positions = [
        (row, column) for row, column in np.argwhere(np.abs(changes) > FEASIBILITY_TOLERANCE).tolist()
    ]
    positions.sort(key=lambda position: (position[0], changes[position] > 0, -abs(changes[position])))
    trades = []
    for position in positions:
        account_index, index = position
        trade_weight, price = float(abs(changes[position])), float(account.prices[index])
        value, quantity = account.value and trade_weight * account.value, None
        if value and price > 0:
            quantity = _round_quantity(_compute_quantity(account, position, trade_weight))
            value = quantity * price
        lots = _split_into_lots(account, position, value) if value and changes[position] < 0 else ()
        gains = [lot.realized_gain for lot in lots if lot.realized_gain is not None]
        trades.append(
            Trade(
                item=universe.panel.items[index],
                side="buy" if changes[position] > 0 else "sell",
                weight=trade_weight,
                quantity=quantity,
                value=_round_amount(value),
                cost=_round_amount(value and value * cost_rate),
                price=_round_amount(price) if price > 0 else None,
                label=int(universe.labels[index]),
                weight_after=float(position_weights[position]),
                realized_gain=_round_amount(sum(gains)) if gains and len(gains) == len(lots) else None,
                account=account.names[account_index],
                lots=lots,
                is_fund=bool(universe.is_fund[index]),
            )
        )
    return tuple(trades)


def _split_into_lots(account: Account, position: tuple[int, int], sale_value: float) -> tuple[LotSale, ...]:
    """Return the lots that a sale of `sale_value` takes from `position`."""
    assert account.value
    lots, price = account.lots, float(account.prices[position[1]])
    indices = lots.slices[position]
    if np.isnan(lots.gain_rates[indices]).all() and not any(lots.dates[indices]):
        return ()
    values = (sale_value - lots.preceding_weights[indices] * account.value).clip(
        0, lots.weights[indices] * account.value
    )
    return tuple(
        LotSale(
            acquired,
            _round_quantity(value / price) if price > 0 else None,
            None if np.isnan(gain_rate) else _round_amount(value * gain_rate),
        )
        for acquired, value, gain_rate in zip(
            lots.dates[indices], values.tolist(), lots.gain_rates[indices].tolist(), strict=True
        )
        if value > 1e-12 * account.value  # less is floating-point error
    )


def summarize_cash_flows(account: Account, trades: Sequence[Trade]) -> tuple[AccountCashFlow, ...]:
    """Return the totals of `trades` for each account, including those without a trade."""
    trades_by_account: dict[str, list[Trade]] = {name: [] for name in account.names}
    for trade in trades:
        trades_by_account[trade.account].append(trade)
    gross_weights = (
        np.abs(account.position_weights).sum(axis=1) + account.uncovered_weights + account.cash_weights
    )
    cash_flows = []
    for index, (name, account_trades) in enumerate(trades_by_account.items()):
        weights = (gross_weights[index], account.cash_weights[index], account.deposit_weights[index])
        value, cash, deposit = (float(weight) * (account.value or 0) for weight in weights)
        sales, purchases = (
            sum(trade.value or 0.0 for trade in account_trades if trade.side == side)
            for side in ("sell", "buy")
        )
        cost = sum(trade.cost or 0.0 for trade in account_trades)
        amounts = {
            "value": value - 2 * float(account.short_amounts[index]),
            "cash": cash,
            "deposit": deposit,
            "sales": sales,
            "purchases": purchases,
            "cost": cost,
            "remaining_cash": deposit + sales - purchases - cost,
        }
        gains = [
            lot.realized_gain
            for trade in account_trades
            for lot in trade.lots
            if lot.realized_gain is not None
        ]
        are_gains_known = gains or (account.has_cost_basis and not sales)
        cash_flows.append(
            AccountCashFlow(
                name=name,
                is_tax_exempt=not account.is_taxable[index],
                realized_gains=sum(gains, 0.0) if are_gains_known else None,
                # Floating-point error may leave a sum just below 0.
                **{key: round(amount, 6) + 0.0 if account.value else None for key, amount in amounts.items()},
            )
        )
    return tuple(cash_flows)


def to_order_options(trades: Sequence[Trade]) -> dict[str, UserOrders]:
    """Return the values of --sell and --buy that reproduce `trades`, so that the user can edit them."""
    orders: dict[str, UserOrders] = {"sell": (), "buy": ()}
    for trade in trades:
        # A size up to 1 is a fraction: of the position for a sale, or of the portfolio for a purchase.
        # The sale of an entire position has no size.
        fraction = (
            trade.weight / (trade.weight + trade.weight_after) if trade.side == "sell" else trade.weight
        )
        size = trade.value if trade.value and trade.value > 1 else fraction
        orders[trade.side] += ((trade.order_name, size if trade.weight_after else None),)
    return orders


def _round_amount(amount: float | None) -> float | None:
    """Round `amount` to 13 significant digits, so that exported orders show no floating-point error."""
    return None if amount is None else float(f"{amount:.13g}")


def _round_quantity(quantity: float) -> float:
    """Round `quantity` to the smallest lot size, and return a whole number as an integer."""
    rounded_quantity = float(f"{round(quantity, 8):.12g}")
    return int(rounded_quantity) if rounded_quantity.is_integer() else rounded_quantity


def _compute_quantity(account: Account, position: tuple[int, int], weight: float) -> float:
    """Return the share count for `weight` in whole lots. An entire position, or less than one lot, is not rounded."""
    assert account.value
    exact_quantity = weight * account.value / account.prices[position[1]]
    if abs(exact_quantity - account.quantities[position]) < 1e-9 * exact_quantity:
        return float(account.quantities[position])
    return float(round_down_to_lots(exact_quantity, account.lot_sizes[position[1]])) or float(exact_quantity)


def compute_sale_proceeds(account: Account, position: tuple[int, int], weight_after: float) -> float:
    """Return the proceeds, as a weight and before costs, of the order that reduces `position` to `weight_after`."""
    proceeds, price = (
        max(float(account.position_weights[position]) - weight_after, 0),
        account.prices[position[1]],
    )
    if proceeds and weight_after == 0 and price > 0:
        return float(_compute_quantity(account, position, proceeds) * price / account.value)
    return proceeds


def compute_buying_power(
    account: Account, account_index: int, weights: np.ndarray, cost_rate: float
) -> float:
    """Return the additional weight that one account's deposit and sale proceeds can buy, net of all costs.

    `weights` are that account's positions after trading. `cost_rate` is a fraction of each amount traded.
    """
    cost_rate = cost_rate if account.value else 0  # without a value, weights are reported before costs
    changes = weights - account.position_weights[account_index]
    proceeds = np.maximum(-changes, 0)
    for index in np.flatnonzero((changes < 0) & (weights == 0)).tolist():
        proceeds[index] = compute_sale_proceeds(account, (account_index, index), 0)
    available_cash = account.deposit_weights[account_index] + proceeds.sum() * (1 - cost_rate)
    return float(available_cash / (1 + cost_rate) - np.maximum(changes, 0).sum())
