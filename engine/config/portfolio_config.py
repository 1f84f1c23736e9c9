"""The options of portfolio construction, trading and backtests.

An option's `scope` determines when its value is reset. A client option is reset when the holdings file changes.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeAlias

from .data_input import DataInput
from .option_spec import ValidatedConfig, declare_option
from .option_types import (
    BOOLEAN_FLAG,
    FILE,
    FRACTION,
    NAME_LIST,
    TEXT,
    OptionType,
    make_choice_type,
    make_float_type,
    make_integer_type,
)
from .scopes import ACCOUNT_CHOICE_SCOPE, CLIENT_SCOPE, ORDER_SCOPE

OBJECTIVES = {
    "min-risk": "the lowest forecast risk",
    "diversified": "the most diversified",
    "track": "closest to the benchmark",
    "picks": "a few stocks from each group",
}
SELECTION_RULES = {
    "typical": "most typical",
    "low-vol": "lowest volatility",
    "sharpe": "best risk-adjusted return",
}
WEIGHTINGS = {"equal": "equal weights across groups", "equal-risk": "equal risk across groups"}
LOT_METHODS = {
    "fifo": "the oldest lots first",
    "highest-cost": "the lots of highest cost first",
    "average": "the oldest lots first, each at the average cost",
}
DEFAULT_MAX_WEIGHT, DEFAULT_MAX_CLUSTER_WEIGHT = 0.05, 0.35
BASIS_POINT = 1e-4

# Pairs of a ticker and a size: a fraction if at most 1, an amount if larger, or None if unspecified.
# A ticker may follow the name of its account and a colon.
UserOrders: TypeAlias = tuple[tuple[str, float | None], ...]

_declare_portfolio_option = partial(declare_option, section="Portfolio", required_data_kind="prices")
_declare_client_option = partial(_declare_portfolio_option, scope=CLIENT_SCOPE)
_declare_holdings_option = partial(_declare_client_option, required_option="holdings")
_declare_order_option = partial(_declare_holdings_option, scope=ORDER_SCOPE)
_declare_cap_option = partial(_declare_client_option, goals=("min-risk", "diversified", "track"))
_declare_pick_option = partial(_declare_portfolio_option, goals=("picks",))
_declare_backtest_option = partial(declare_option, section="Backtest", required_data_kind="prices")
_TURNOVER = make_float_type(
    lambda fraction: 0 <= fraction <= 1, "give a share, such as 0.2 or 20%", "SHARE", allow_percent=True
)
_COST = make_float_type(lambda points: 0 <= points <= 1000, "give basis points, from 0 to 1000", "BP")
_AMOUNT = make_float_type(lambda amount: 0 < amount < 1e15, "give an amount, such as 250000", "AMOUNT")
_GAINS = make_float_type(lambda amount: 0 <= amount < 1e15, "give an amount, such as 20000 or 0", "AMOUNT")
_DEPOSIT = make_float_type(
    lambda amount: abs(amount) < 1e15, "give an amount, such as 50000 or -20000", "AMOUNT"
)
_ORDERS_REMEDY = "give tickers, each bare or with an amount or a share, such as NVDA=50%,PEP=25000,AMD"
_ORDER_SIZE = make_float_type(lambda size: 0 < size < 1e15, _ORDERS_REMEDY, "", allow_percent=True)


def _parse_orders(value: Any) -> UserOrders:
    """Parse orders from text such as "NVDA=50%,AMD", a list of such texts, a mapping, or (ticker, size) pairs."""
    if isinstance(value, Mapping) or hasattr(value, "to_dict"):  # a pandas Series too
        value = tuple(value.items())
    if not (isinstance(value, tuple | list) and all(isinstance(order, tuple) for order in value)):
        matches = (
            re.fullmatch(r"(.+?)(?:\s*=\s*([^A-Za-z=][^=]*))?", text) for text in NAME_LIST.parse(value)
        )
        value = [(match[1], match[2]) for match in matches if match]  # the = of CL=F is part of its ticker
    orders = tuple((str(item), None if size is None else _ORDER_SIZE.parse(size)) for item, size in value)
    if any(
        str(raw_size).endswith("%") and (size or 0) > 1
        for (_, raw_size), (_, size) in zip(value, orders, strict=True)
    ):
        raise ValueError("a share cannot be over 100%")
    return orders


def _format_order(item: str, size: float | None) -> str:
    if size is None:
        return item
    return f"{item}={size:.12g}" if size > 1 else f"{item}={100 * size:.12g}%"


def _parse_currency(value: object) -> str:
    if not re.fullmatch("[A-Z]{3}", code := str(value).strip().upper()) or code == "GBX":
        raise ValueError("give a currency's code, such as USD or GBP")
    return code


_ORDERS = OptionType(
    _parse_orders, "A=SIZE,B", lambda orders: NAME_LIST.format(_format_order(*order) for order in orders)
)
_NAMES_OR_FILE = OptionType(
    lambda value: NAME_LIST.parse([os.fspath(value)] if isinstance(value, os.PathLike) else value),
    "A,B|FILE",
    NAME_LIST.format,
)


@dataclass(frozen=True)
class ObjectiveOptions(ValidatedConfig):
    """What the optimizer minimizes, or how `--goal picks` selects and weights its stocks.

    `goal` is a key of `OBJECTIVES`, `pick` of `SELECTION_RULES`, and `weighting` of `WEIGHTINGS`.
    """

    goal: str = _declare_portfolio_option(
        "min-risk", "--goal", "what the portfolio is for", make_choice_type(*OBJECTIVES)
    )
    benchmark: str | None = _declare_portfolio_option(
        None, "--benchmark", "a series; by default a broad index, if any", TEXT
    )
    pick: str = _declare_pick_option(
        "typical", "--pick", "which stocks stand for a group", make_choice_type(*SELECTION_RULES)
    )
    per_group: int = _declare_pick_option(
        2, "--per-group", "stocks to pick from each group", make_integer_type(1)
    )
    weighting: str = _declare_pick_option(
        "equal", "--weighting", "of the picks, across groups", make_choice_type(*WEIGHTINGS)
    )


@dataclass(frozen=True)
class AccountOptions(ValidatedConfig):
    """The holdings file, which of its accounts to analyse, how their gains are counted, and the currency."""

    holdings: DataInput | None = _declare_portfolio_option(
        None, "--holdings", "a file of tickers with weights or values", FILE
    )
    by_account: bool = _declare_holdings_option(
        False, "--by-account", "treat each account of the holdings alone", BOOLEAN_FLAG
    )
    account: str | None = _declare_holdings_option(
        None, "--account", "review this one account of the holdings", TEXT, scope=ACCOUNT_CHOICE_SCOPE
    )
    currency: str | None = _declare_client_option(
        None, "--currency", "of every figure and order", OptionType(_parse_currency, "CODE")
    )
    lot_method: str = _declare_holdings_option(
        "fifo", "--lot-method", "which lots a sale takes", make_choice_type(*LOT_METHODS)
    )
    tax_exempt: tuple[str, ...] = _declare_holdings_option(
        (), "--tax-exempt", "accounts whose gains do not count", NAME_LIST
    )

    @property
    def is_multi_account(self) -> bool:
        """Whether every account of the holdings is reviewed separately."""
        return bool(self.holdings and self.by_account and not self.account)


@dataclass(frozen=True)
class ConstraintOptions(ValidatedConfig):
    """Constraints that hold at every rebalance. A cap of None takes a default that adapts to the data.

    The fields have the names of their command-line options:

    - `stocks` is the cardinality limit: the maximum number of positions after the trades, including funds.
    - `keep` lists the tickers that must not be sold.
    - `never` is the denylist for purchases. Existing positions in it may remain.
    - `only` is the allowlist for purchases, as tickers or as the path of one file. If it is empty, all are allowed.
    - `funds` is "keep" if fund positions must not be sold to buy single stocks, and "sell" if they may be.
    - `max_group` caps the total weight of one cluster.
    """

    turnover: float = _declare_holdings_option(
        0.2, "--turnover", "the share of your holdings that may be sold", _TURNOVER
    )
    max_weight: float | None = _declare_cap_option(
        None, "--max-weight", "the cap on one stock; 5% by default", FRACTION
    )
    max_group: float | None = _declare_cap_option(
        None, "--max-group", "the cap on one group; 35% by default", FRACTION
    )
    stocks: int | None = _declare_cap_option(None, "--stocks", "hold at most so many", make_integer_type(1))
    keep: tuple[str, ...] = _declare_holdings_option((), "--keep", "holdings not to sell", NAME_LIST)
    never: tuple[str, ...] = _declare_client_option((), "--never", "stocks not to buy", NAME_LIST)
    only: tuple[str, ...] = _declare_client_option(
        (), "--only", "buy nothing else: names, or a file", _NAMES_OR_FILE
    )
    funds: str = _declare_holdings_option(
        "keep", "--funds", "whether funds may go to buy stocks", make_choice_type("keep", "sell")
    )
    target_risk: float | None = _declare_holdings_option(
        None, "--target-risk", "trade just enough for this volatility", FRACTION, goals=("min-risk",)
    )


@dataclass(frozen=True)
class OrderOptions(ValidatedConfig):
    """Amounts of money and manual orders for today's trades. A backtest cannot repeat them."""

    max_gains: float | None = _declare_holdings_option(
        None, "--max-gains", "a cap on the net gains that sales realise", _GAINS
    )
    deposit: float | None = _declare_order_option(
        None, "--deposit", "new money to invest; negative to withdraw", _DEPOSIT
    )
    deposit_account: str | None = _declare_order_option(
        None, "--deposit-account", "the account of the deposit, if there are several", TEXT
    )
    sell: UserOrders = _declare_order_option((), "--sell", "your own sales, as NVDA=50%,AMD", _ORDERS)
    buy: UserOrders = _declare_order_option((), "--buy", "your own purchases, as PEP=25000,KO", _ORDERS)
    capital: float | None = _declare_client_option(
        None, "--capital", "the portfolio's value, if no file gives it", _AMOUNT
    )


@dataclass(frozen=True)
class BacktestOptions(ValidatedConfig):
    """The lengths of each backtest window, in rows of the dataset."""

    train: int | None = _declare_backtest_option(
        None, "--train", "rows to fit on; three years by default", make_integer_type(1, metavar="DAYS")
    )
    test: int | None = _declare_backtest_option(
        None, "--test", "rows to score on; one year by default", make_integer_type(1, metavar="DAYS")
    )


@dataclass(frozen=True)
class PortfolioConfig(ValidatedConfig):
    """All options of the `portfolio` and `backtest` commands."""

    objective: ObjectiveOptions = field(default_factory=ObjectiveOptions)
    accounts: AccountOptions = field(default_factory=AccountOptions)
    constraints: ConstraintOptions = field(default_factory=ConstraintOptions)
    orders: OrderOptions = field(default_factory=OrderOptions)
    backtest: BacktestOptions = field(default_factory=BacktestOptions)
    cost: float = _declare_portfolio_option(10.0, "--cost", "basis points of each amount traded", _COST)

    @property
    def cost_rate(self) -> float:
        """The transaction cost as a fraction of the amount traded."""
        return self.cost * BASIS_POINT

    def replace_options(self, **values: Any) -> Self:
        """Return a copy with these options changed, by field name, in whichever section declares each."""
        sections: dict[str, Any] = {}
        for name, section in vars(self).items():
            if isinstance(section, ValidatedConfig):
                changes = {key: values.pop(key) for key in vars(section) if key in values}
                sections[name] = replace(section, **changes) if changes else section
        return replace(self, **sections, **values)


def format_percentage(fraction: float) -> str:
    """Return `fraction` as a percentage in the form that an option accepts."""
    return f"{100 * fraction:.4g}%"
