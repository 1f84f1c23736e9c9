"""Reads the direction of each row (long or short, buy or sell), and rejects transaction histories.

A file whose rows are buys and sells is a *trade list*, which is netted into positions.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import pandas as pd

from ...diagnostics import format_truncated_list
from ...errors import TrendtuiError
from .. import name_matching, vendors
from ..cross_section.records import Records

# "event" is a transaction other than a trade, such as a dividend. "order" is a trade whose side another column states.
# "hold" is an analyst's rating, "other" is unrecognized text, and "" is an empty cell.
RowAction: TypeAlias = Literal["long", "short", "buy", "sell", "event", "order", "hold", "other", ""]
ACTION_SIGNS = {"long": 1.0, "buy": 1.0, "short": -1.0, "sell": -1.0}
TRADE_ACTIONS = ("buy", "sell")
MAX_ACTION_WORDS = 3  # "Market buy" and "YOU BOUGHT"; later words are the company's name
MIN_ACTION_FRACTION = 0.6  # the fraction of cells that must be actions; no column of company names reaches it


class TransactionHistoryError(TrendtuiError):
    """The file lists transactions from which the current positions cannot be derived."""

    def __init__(self, source_name: str, reason: str) -> None:
        super().__init__(
            f"{source_name} is a history of transactions, not a list of positions: {reason}. Use your broker's export "
            "of current positions instead, which is usually called Positions, Holdings or Portfolio."
        )


@dataclass(frozen=True, eq=False)
class RowDirections:
    """The direction of each row. If `column` is None, the sizes are signed already."""

    column: str | None = None  # the text column that states the directions, such as Side or Action
    signs: pd.Series | None = None  # by line: 1 for long or buy, -1 for short or sell, NaN if unstated
    is_trade_list: bool = False


NO_DIRECTIONS = RowDirections()


def detect_directions(source_name: str, records: Records, key_column: str) -> RowDirections:
    """Return each row's direction. Raise `TransactionHistoryError` for dividends, deposits and similar events."""
    _reject_sales_and_payouts(source_name, records)
    columns = [
        name
        for name in records.text
        if name not in (key_column, *records.date_columns) and not vendors.NON_SIDE_PATTERN.search(name)
    ]
    actions_by_column = {column: _parse_action_column(records.text[column], column) for column in columns}
    actions_by_column = {
        column: actions
        for column, actions in actions_by_column.items()
        if _is_action_column(column, actions, records)
    }
    has_trades = any(actions.isin(TRADE_ACTIONS).any() for actions in actions_by_column.values())
    for column, actions in actions_by_column.items():
        events = records.text[column][actions == "event"]
        if len(events) and (has_trades or (records.date_columns and not (actions == "other").any())):
            raise TransactionHistoryError(
                source_name, f"{column} has {format_truncated_list(events.unique().tolist(), 3)}"
            )

    signs_by_column = {
        column: actions.map(ACTION_SIGNS).astype(float) for column, actions in actions_by_column.items()
    }
    column = max(signs_by_column, key=lambda name: signs_by_column[name].count(), default=None)
    if column is None or not signs_by_column[column].count():
        return RowDirections(is_trade_list=_are_signed_trades(source_name, records))
    are_trades = bool(actions_by_column[column].isin(TRADE_ACTIONS).any())
    unsigned_cells = records.text[column][
        signs_by_column[column].isna()
        & (records.text[key_column] != "")
        & records.numbers.notna().any(axis=1)
    ]
    if are_trades and len(unsigned_cells):
        action_names = [text or "nothing" for text in unsigned_cells.unique()]
        raise TransactionHistoryError(
            source_name, f"besides buys and sells, {column} has {format_truncated_list(action_names, 3)}"
        )
    return RowDirections(column, signs_by_column[column], are_trades)


def _reject_sales_and_payouts(source_name: str, records: Records) -> None:
    """Raise `TransactionHistoryError` for a list of only sales or only dividends, which has no action column."""
    if sale_date_column := vendors.SALE_DATE.find_best_match(records.date_columns):
        raise TransactionHistoryError(source_name, f"{sale_date_column} contains sale dates")
    if (
        not records.date_columns
        or vendors.MARKET_VALUE.find_matches(records.numbers)
        or vendors.WEIGHT.find_matches(records.numbers)
    ):
        return
    for column, cells in records.text.items():
        if str(column) in vendors.PAYMENT_DATE or cells.str.contains(vendors.DIVIDEND_PAYMENT_PATTERN).any():
            raise TransactionHistoryError(source_name, f"{column} describes dividend payments")


def _parse_action_column(cells: pd.Series, column: str) -> pd.Series:
    """Return the `RowAction` of each cell. A side column may use the letters L and S, or B and S."""
    # In a Type column, S may mean stock.
    has_letters = column in vendors.SIDE and "type" not in name_matching.tokenize_name(column)
    action_by_letter: dict[str, RowAction] = {"l": "long", "s": "short", "b": "buy"} if has_letters else {}
    if "b" in set(cells.str.lower()) and action_by_letter:
        action_by_letter["s"] = "sell"
    return cells.map(
        {text: action_by_letter.get(text.lower()) or _parse_action(text) for text in cells.unique()}
    )


def _parse_action(text: str) -> RowAction:
    leading_words = name_matching.tokenize_name(text)[:MAX_ACTION_WORDS]
    if not leading_words:
        return ""
    if " ".join(leading_words) in vendors.SHORT:
        return "short"
    if " ".join(leading_words) in vendors.LONG:
        return "long"
    for word in leading_words:
        if word in vendors.BUY_ACTIONS:
            return "buy"
        if word in vendors.SELL_ACTIONS:
            return "sell"
        if word in vendors.NON_TRADE_ACTIONS:
            return "event"
    if leading_words[0] in vendors.ORDER_ACTIONS:
        return "order"
    return "hold" if leading_words[0] in vendors.HOLD_RATINGS else "other"


def _is_action_column(column: str, actions: pd.Series, records: Records) -> bool:
    """Return whether `column` holds the action of each row, based on its name and its parsed `actions`."""
    nonempty_actions = actions[actions != ""]
    if nonempty_actions.empty or (nonempty_actions == "hold").any():  # Buy, Hold and Sell are analyst ratings
        return False
    is_mostly_actions = (nonempty_actions != "other").mean() >= MIN_ACTION_FRACTION
    if column in vendors.SIDE:
        return is_mostly_actions or nonempty_actions.isin(["short", *TRADE_ACTIONS]).any()
    if nonempty_actions.isin(["long", "short"]).all():
        return True
    return is_mostly_actions and nonempty_actions.isin(TRADE_ACTIONS).any() and bool(records.date_columns)


def _are_signed_trades(source_name: str, records: Records) -> bool:
    """Return whether dated rows without an action column are trades: every amount opposes its quantity in sign.

    Raise `TransactionHistoryError` if only most rows do, because the others are dividends or similar events.
    """
    numbers = records.numbers
    if not any(records.text[column].nunique() > 1 for column in records.date_columns):
        return False
    quantity_column = vendors.QUANTITY.find_best_match(numbers)
    amount_columns = [*vendors.AMOUNT.find_matches(numbers), *vendors.PROCEEDS.find_matches(numbers)]
    for column in (
        [*vendors.MARKET_VALUE.find_matches(numbers), *amount_columns] if quantity_column else amount_columns
    ):
        is_payment = (numbers[column] * (numbers[quantity_column] if quantity_column else 1)).dropna() < 0
        if quantity_column and 0 < is_payment.sum() == numbers[column].count():
            return True
        if is_payment.mean() > 0.5:
            raise TransactionHistoryError(source_name, f"{column} holds payments on several dates")
    return False
