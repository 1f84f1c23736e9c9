"""The user's own orders, from --sell and --buy: their accounts, and the resulting trades."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..config import ConstraintOptions, PortfolioConfig
from ..dataset import Diagnostic
from ..diagnostics import build_list_diagnostics, format_truncated_list
from ..errors import TrendtuiError
from ..io import Holdings
from ..messages import Message
from .account import Account, round_down_to_lots
from .account_names import AccountScope, find_accounts
from .constraints import FEASIBILITY_TOLERANCE
from .orders import compute_buying_power
from .rebalance import Rebalance
from .universe import REASON_NOT_TRADABLE, Universe


@dataclass(frozen=True)
class ManualOrder:
    """One entry of --sell or --buy."""

    side: Literal["buy", "sell"]
    account: str | None  # None if the entry names none
    item: str
    size: float | None  # a fraction if at most 1, an amount if larger, or None if unspecified

    @property
    def flag(self) -> str:
        return "--" + self.side

    @property
    def is_amount(self) -> bool:
        return bool(self.size and self.size > 1)


def split_order_name(
    flag: str, name: str, scope: AccountScope, items: Collection[str]
) -> tuple[str | None, str]:
    """Split `name`, written as TICKER or ACCOUNT:TICKER, into the exact account or None, and the ticker.

    Both parts may contain a colon, as in NYSE:KO, so the longest prefix that matches an account is used.
    """
    if name in items:
        return None, name
    colon_indices = [index for index, character in enumerate(name) if character == ":"][::-1]
    account_indices = [index for index in colon_indices if find_accounts(name[:index], scope.names)]
    # If a misspelled account passed for an exchange, the order would apply to every account.
    if indices := account_indices or (colon_indices if len(scope.names) > 1 else []):
        return scope.match_selected(flag, name[: indices[0]].strip()), name[indices[0] + 1 :].strip()
    return None, name


def assign_amount_orders(
    orders: Sequence[ManualOrder], portfolios: Sequence[Holdings]
) -> tuple[ManualOrder, ...]:
    """Give an account to each order of an amount, so that --by-account does not repeat it in every account."""
    assigned_orders = []
    for order in orders:
        accounts = [
            name
            for holdings in portfolios
            for name in holdings.accounts
            if order.side == "buy" or holdings.select_account(name).weights.get(order.item, 0) > 0
        ]
        if order.is_amount and order.account is None and accounts:
            assigned_orders.append(replace(order, account=_require_one_account(order, accounts)))
        else:
            assigned_orders.append(order)
    return tuple(assigned_orders)


def apply_manual_orders(
    universe: Universe, config: PortfolioConfig, account: Account, orders: Sequence[ManualOrder]
) -> Rebalance:
    """Apply `orders` in whole lots. In each account, its sales and deposit fund its purchases, and then its cash."""
    if config.accounts.by_account:
        orders = _filter_orders_for_account(universe, account, orders)
    _validate_orders(universe, account, orders)
    positions, is_ordered = (
        account.position_weights.copy(),
        np.zeros(account.position_weights.shape, dtype=bool),
    )

    def record_order(account_index: int, order: ManualOrder) -> tuple[int, int]:
        position = account_index, universe.panel.items.index(order.item)
        if is_ordered[position]:
            raise TrendtuiError(Message("--sell and --buy name {item} more than once.", item=order.item))
        is_ordered[position] = True
        return position

    for order in (order for order in orders if order.side == "sell"):
        for account_index in _select_selling_accounts(universe, account, order):
            position = record_order(account_index, order)
            positions[position] = _compute_weight_after_sale(account, position, order)
    is_funded = is_ordered.any(axis=1) | (account.deposit_weights > 0)
    for order in (order for order in orders if order.side == "buy" and order.size):
        assert order.size
        position = record_order(_select_buying_account(account, order, is_funded), order)
        weight = order.size / (account.value or 1) if order.is_amount else order.size
        positions[position] += round_down_to_lots(weight, account.lot_weights[position[1]])

    # In each account, the purchases without a size share what is left.
    buying_powers = _compute_buying_powers(account, positions, config.cost_rate)
    unsized_positions = []
    for order in (order for order in orders if order.side == "buy" and not order.size):
        is_buyer = (buying_powers > FEASIBILITY_TOLERANCE) & [
            order.account in (None, name) for name in account.names
        ]
        if not is_buyer.any():
            raise TrendtuiError(
                Message(
                    "The sales leave nothing to buy {item} with{account}. Give --buy an amount, sell more, or add a "
                    "--deposit.",
                    item=order.item,
                    account=f" in {order.account}" if order.account else "",
                )
            )
        unsized_positions += [record_order(index, order) for index in np.flatnonzero(is_buyer).tolist()]
    for position in unsized_positions:
        purchase_count = sum(other[0] == position[0] for other in unsized_positions)
        positions[position] += round_down_to_lots(
            buying_powers[position[0]] / purchase_count, account.lot_weights[position[1]]
        )

    untraded_items = universe.select_items((is_ordered & (positions == account.position_weights)).any(axis=0))
    warnings = build_list_diagnostics(
        "skipped", "Not traded, since the amount is under one share", untraded_items
    )
    shortfalls = -_compute_buying_powers(account, positions, config.cost_rate) * (1 + config.cost_rate)
    shortfalls -= np.maximum(account.cash_weights, 0)
    shortfalls[shortfalls <= FEASIBILITY_TOLERANCE] = 0
    warnings += _generate_shortfall_warnings(account, shortfalls)
    account, factor = account.add_deposits(shortfalls, float(np.abs(positions).sum()))
    rebalance = Rebalance(universe, config, account, None, positions / factor)
    if violations := _list_violated_constraints(rebalance):
        message = "Your own trades break these limits: " + Message(", ").join(violations) + "."
        warnings.append(Diagnostic("suspicious", message))
    return replace(rebalance, warnings=tuple(warnings))


def _filter_orders_for_account(
    universe: Universe, account: Account, orders: Sequence[ManualOrder]
) -> list[ManualOrder]:
    """Drop the orders of other accounts, sales of items that `account` lacks, and purchases that those would fund."""
    long_items = set(universe.select_items(account.initial_weights > 0))
    account_orders = [
        order
        for order in orders
        if order.account in account.names
        or (order.account is None and (order.side == "buy" or order.item in long_items))
    ]
    has_funding = (
        any(order.side == "sell" for order in account_orders)
        or account.deposit_weight > 0
        or not any(order.side == "sell" for order in orders)
    )
    return [order for order in account_orders if order.size or order.account or has_funding]


def _validate_orders(universe: Universe, account: Account, orders: Sequence[ManualOrder]) -> None:
    for order in orders:
        if order.item not in universe.panel.items:
            raise TrendtuiError(
                Message(order.flag)
                + f" names {order.item}, which has too few recent prices to estimate its risk."
            )
        if order.is_amount and not account.value:
            raise TrendtuiError(
                Message(order.flag)
                + Message(" has an amount, and the portfolio's value is unknown. Give --capital.")
            )
    is_bought = universe.build_item_mask([order.item for order in orders if order.side == "buy"])
    if untradable_items := universe.select_items(is_bought & universe.exclusion_masks[REASON_NOT_TRADABLE]):
        raise TrendtuiError(f"Cannot buy {format_truncated_list(untradable_items)}: {REASON_NOT_TRADABLE}.")


def _select_selling_accounts(universe: Universe, account: Account, order: ManualOrder) -> list[int]:
    """Return the account that `order` names, or else every account that holds its item. An amount needs just one."""
    is_named = [order.account in (None, name) for name in account.names]
    weights = account.position_weights[:, universe.panel.items.index(order.item)] * is_named
    if not (account_indices := np.flatnonzero(weights > 0).tolist()):
        account_text = f" in {order.account}" if order.account else ""
        raise TrendtuiError(
            f"Cannot sell {order.item}, which is not held{account_text}{', but short' if weights.any() else ''}."
        )
    if order.is_amount:
        _require_one_account(order, [account.names[index] for index in account_indices])
    return account_indices


def _select_buying_account(account: Account, order: ManualOrder, is_funded: np.ndarray) -> int:
    """Return the account that `order` names, else the only one with sales or a deposit, else the only one with cash."""
    if order.account is not None:
        return account.names.index(order.account)
    is_candidate = next(mask for mask in (is_funded, account.cash_weights > 0, ~is_funded) if mask.any())
    names = [account.names[index] for index in np.flatnonzero(is_candidate)]
    return account.names.index(_require_one_account(order, names))


def _require_one_account(order: ManualOrder, accounts: Sequence[str]) -> str:
    if len(accounts) > 1:
        raise TrendtuiError(
            Message(
                "{option} needs an account for {item}, which could be {accounts}. Name it before the ticker, as in "
                "{example}.",
                option=Message(order.flag),
                item=order.item,
                accounts=format_truncated_list(list(accounts)),
                example=f'"{accounts[0]}:{order.item}={order.size:.12g}"',
            )
        )
    return accounts[0]


def _compute_weight_after_sale(account: Account, position: tuple[int, int], order: ManualOrder) -> float:
    weight, size = float(account.position_weights[position]), order.size or 1.0
    amount = size / (account.value or 1) if order.is_amount else weight * size
    if amount > weight * (1 + 1e-6):
        account_text = f" in {account.names[position[0]]}" if account.is_household else ""
        raise TrendtuiError(
            f"Cannot sell more of {order.item} than the {account.format_amount(weight)} that is held{account_text}."
        )
    if amount > weight * (1 - 1e-6):
        return 0.0
    return weight - float(round_down_to_lots(amount, account.lot_weights[position[1]]))


def _compute_buying_powers(account: Account, positions: np.ndarray, cost_rate: float) -> np.ndarray:
    return np.array(
        [compute_buying_power(account, index, weights, cost_rate) for index, weights in enumerate(positions)]
    )


def _generate_shortfall_warnings(account: Account, shortfalls: np.ndarray) -> Iterator[Diagnostic]:
    for index in np.flatnonzero(shortfalls).tolist():
        account_text = f" of {account.names[index]}" if account.is_household else ""
        message = (
            f"The sales and the cash{account_text} are {account.format_amount(shortfalls[index])} short. "
            "The figures count that as new money."
        )
        yield Diagnostic("suspicious", message, option="--deposit")


def _list_violated_constraints(rebalance: Rebalance) -> list[Message]:
    """Return a description of each explicit constraint that the manual orders violate."""
    universe, config = rebalance.universe, rebalance.config
    weights, initial_weights = rebalance.weights, rebalance.account.initial_weights
    stock_weights = np.where(universe.is_fund & (weights <= initial_weights), 0, np.maximum(weights, 0))
    cluster_weights = np.bincount(universe.labels + 1, stock_weights)[1:]
    explicit_turnover = (
        None if config.constraints.turnover == ConstraintOptions.turnover else config.constraints.turnover
    )
    numeric_limits = (
        ("--turnover", rebalance.required_turnover, explicit_turnover, ".1%"),
        ("--max-gains", rebalance.realized_gains or 0, config.orders.max_gains, ",.0f"),
        ("--max-weight", stock_weights.max(), config.constraints.max_weight, ".1%"),
        ("--max-group", cluster_weights.max(initial=0), config.constraints.max_group, ".1%"),
        ("--stocks", np.count_nonzero(weights), config.constraints.stocks, ""),
    )
    violations = [
        Message(flag) + f" ({value:{format_spec}} against {limit:{format_spec}})"
        for flag, value, limit, format_spec in numeric_limits
        if limit is not None and value > limit + FEASIBILITY_TOLERANCE
    ]
    is_sold = (rebalance.position_weights < rebalance.account.position_weights).any(axis=0)
    is_bought = (rebalance.position_weights > rebalance.account.position_weights).any(axis=0)
    violation_masks = {
        "--keep": universe.build_item_mask(config.constraints.keep) & is_sold,
        "--never": universe.build_item_mask(config.constraints.never) & is_bought,
        "--only": ~universe.build_item_mask(config.constraints.only or universe.panel.items) & is_bought,
    }
    return violations + [
        Message(flag) + f" ({format_truncated_list(universe.select_items(mask))})"
        for flag, mask in violation_masks.items()
        if mask.any()
    ]
