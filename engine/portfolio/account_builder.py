"""Construction of an `Account` from the user's holdings, and the fraction of them that the universe covers."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..config import PortfolioConfig
from ..diagnostics import format_truncated_list
from ..errors import TrendtuiError
from ..io import Holdings, Lot, Position, PricingContext
from ..messages import Message
from ..preprocessing import Panel
from .account import Account
from .pricing import resolve_order_prices
from .tax_lots import TaxLots, order_lots

# The figures assume that uncovered holdings behave like the covered ones. If a fifth of the portfolio is one stock with
# three times their volatility, that understates the risk by a tenth to a third: too much to judge a target or to rank.
MIN_COVERAGE = 0.8
# A fractional position is traded in fractional lots if one share exceeds this fraction of the account's value.
FRACTIONAL_SHARE_THRESHOLD = 0.005
FRACTIONAL_LOT_SIZE = 1e-4


def compute_coverage(holdings: Holdings, items: Collection[str]) -> float:
    """Return the fraction of `holdings` that is in `items` or in cash. Holdings of unknown size are not counted."""
    item_set = set(items)
    uncovered_amount = sum(
        abs(position.value)
        for position in holdings.positions
        if position.is_sized and position.item not in item_set
    )
    return max(round(1 - uncovered_amount / holdings.gross_amount, 12), 0.0)


def format_coverage(coverage: float) -> str:
    """Format `coverage` as a whole percentage, rounded down so that it never appears to reach `MIN_COVERAGE`."""
    return f"{int(100 * coverage + 1e-9)}%" if coverage >= 0.01 else f"{coverage:.1%}"


def align_holdings_weights(
    panel: Panel, holdings: Holdings, items: Collection[str] | None = None
) -> np.ndarray:
    """Return a weight for each item of `panel`, using only the holdings in `items`, by default all of `panel`.

    The cash keeps its weight, and the covered holdings are scaled up to the rest. Raises `TrendtuiError` if no holding
    is covered.
    """
    item_set = set(panel.items if items is None else items)
    weights = np.array([holdings.weights.get(item, 0.0) if item in item_set else 0.0 for item in panel.items])
    if not weights.any():
        raise TrendtuiError(
            Message(
                "None of the holdings ({tickers}) is among the stocks analysed, such as {example}. "
                "Open prices that cover them, or choose other dates with --from and --to.",
                tickers=format_truncated_list(list(holdings.weights), 5),
                example=panel.items[0],
            )
        )
    return weights * _compute_scale_factor(holdings, item_set)


def _compute_scale_factor(holdings: Holdings, items: set[str]) -> float:
    """Return the gross amount of all positions divided by that of the positions in `items`."""
    amounts = [
        (abs(position.value), position.item in items) for position in holdings.positions if position.is_sized
    ]
    return sum(amount for amount, _ in amounts) / sum(amount for amount, is_covered in amounts if is_covered)


def build_account(
    panel: Panel,
    pricing: PricingContext,
    config: PortfolioConfig,
    currency: str,
    holdings: Holdings | None = None,
) -> Account:
    """Build the account of `holdings` or, without holdings, of a new portfolio.

    The names of accounts in `config` must be exact.

    `currency` is the reporting currency, to which prices are converted.
    """
    order_prices = resolve_order_prices(panel, pricing, config, currency, holdings or Holdings())
    if holdings:
        account = _align_positions(panel, config, holdings, order_prices.prices)
    else:
        account = replace(Account.from_weights(np.zeros(len(panel.items))), value=config.orders.capital)
    account = replace(account, currency=currency, order_prices=order_prices)
    if not account.value:
        return account
    prices, lot_sizes = order_prices.prices, order_prices.lot_sizes
    is_fractional = (
        (lot_sizes == 1)
        & (account.quantities % 1 > 0).any(axis=0)
        & (prices > FRACTIONAL_SHARE_THRESHOLD * account.value)
    )
    account = replace(
        account, prices=prices, lot_sizes=np.where(is_fractional, FRACTIONAL_LOT_SIZE, lot_sizes)
    )
    return _add_deposit(account, config) if config.orders.deposit else account


def _align_positions(
    panel: Panel, config: PortfolioConfig, holdings: Holdings, prices: np.ndarray
) -> Account:
    """Return the positions, lots and cash of `holdings` as weights. An item has one price in all accounts."""
    align_holdings_weights(panel, holdings)  # raises if no holding is covered
    scale_factor = _compute_scale_factor(holdings, set(panel.items))
    unit_amount = holdings.gross_amount / scale_factor  # the amount that has a weight of 1
    item_indices = {item: index for index, item in enumerate(panel.items)}
    account_indices = {name: index for index, name in enumerate(holdings.accounts)}
    amounts, quantities = np.zeros((2, len(account_indices), len(item_indices)))
    uncovered_amounts, short_amounts = np.zeros((2, len(account_indices)))
    lots_by_position: dict[tuple[int, int], list[Lot]] = {}
    for position in holdings.positions:
        if position.value < 0 and holdings.has_values:
            short_amounts[account_indices[position.account]] -= position.value
        if position.is_sized and position.item in item_indices:
            index = account_indices[position.account], item_indices[position.item]
            has_price = position.quantity and holdings.has_values and prices[index[1]] > 0
            amount = float(position.quantity * prices[index[1]]) if has_price else position.value
            amounts[index] += amount
            quantities[index] += position.quantity or np.nan
            lots_by_position.setdefault(index, []).extend(_revalue_lots(position, amount))
        elif position.is_sized:
            uncovered_amounts[account_indices[position.account]] += abs(position.value)

    lot_rows = []
    for index, position_lots in lots_by_position.items():
        if amounts[index] > 0 and position_lots:
            weight_per_amount = amounts[index] / sum(lot.value for lot in position_lots) / unit_amount
            lot_rows += [
                (
                    *index,
                    lot.value * weight_per_amount,
                    np.nan if lot.cost is None else 1 - lot.cost / lot.value,
                    lot.acquired,
                )
                for lot in order_lots(position_lots, config.accounts.lot_method)
            ]
    lot_columns = np.array(lot_rows, dtype=object).reshape(-1, 5).T
    value = holdings.value or config.orders.capital
    return replace(
        Account.from_weights(amounts / unit_amount),
        quantities=np.where(quantities == 0, np.nan, quantities),
        lots=TaxLots(*lot_columns[:2].astype(int), *lot_columns[2:4].astype(float), lot_columns[4]),  # type: ignore[call-arg]
        names=holdings.accounts,
        is_taxable=np.array([name not in config.accounts.tax_exempt for name in holdings.accounts]),
        cash_weights=np.array(list(holdings.cash_by_account.values())) / unit_amount,
        uncovered_weights=uncovered_amounts / unit_amount,
        short_amounts=short_amounts,
        total_weight=scale_factor,
        value=value and value / scale_factor,
    )


def _revalue_lots(position: Position, amount: float) -> list[Lot]:
    """Return the long lots of `position`, with values that sum to `amount`, in proportion to any quantities."""
    if amount <= 0:
        return []
    lots = [lot for lot in position.lots if lot.value > 0] or [Lot(None, None, amount, None)]
    sizes = [lot.quantity or 0.0 for lot in lots]
    if min(sizes) <= 0:
        sizes = [lot.value for lot in lots]
    amount_per_size = amount / sum(sizes)
    return [
        Lot(lot.acquired, lot.quantity, size * amount_per_size, lot.cost)
        for lot, size in zip(lots, sizes, strict=True)
    ]


def _add_deposit(account: Account, config: PortfolioConfig) -> Account:
    assert account.value and config.orders.deposit
    account_index = account.names.index(config.orders.deposit_account or account.names[0])
    deposit_weights = np.zeros(len(account.names))
    deposit_weights[account_index] = config.orders.deposit / account.value
    long_weight = np.maximum(account.position_weights[account_index], 0).sum()
    if config.orders.deposit <= -account.value * long_weight:
        raise TrendtuiError(
            Message(
                "--deposit withdraws all that the {covered}holdings{account} are worth, or more: {amount}.",
                covered="covered " if account.uncovered_weights[account_index] else "",
                account=f" of {account.names[account_index]}" if account.is_household else "",
                amount=account.format_amount(long_weight),
            )
        )
    return account.add_deposits(deposit_weights)[0]
