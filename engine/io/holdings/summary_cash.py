"""Adds the cash that a statement lists in a summary, and not among its positions.

A summary often repeats the balance, and lists related figures beside it. The balance is counted once if those figures
agree, or if a stated total confirms one of them. Otherwise the user chooses with `--summary-cash`.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...dataset import Diagnostic
from ...diagnostics import build_list_diagnostics
from ...errors import AmbiguousInputError
from .. import vendors
from ..instruments import parse_currency
from .pricing_context import PricingContext
from .records import Holdings
from .statements import Statement
from .summary_entries import SummaryEntry

NO_CASH, ALL_ENTRIES = "none", "all"  # values of --summary-cash
# Relative to the account's value. A total may include accrued interest and dividends, and other exchange rates.
TOTAL_TOLERANCE = 0.005
ROUNDING_TOLERANCE = 1.0  # a summary may omit the cents


class _Balance(NamedTuple):
    """The sum of the entries with one name, in the holdings' currency."""

    entries: list[SummaryEntry]
    amount: float  # NaN if the dataset lacks an exchange rate

    def format_amounts(self) -> str:
        return " + ".join(f"{entry.amount:,.2f} {entry.currency_label}".strip() for entry in self.entries)


@dataclass(frozen=True)
class SummaryCashReader:
    """Resolves the summary entries of `statement`. Its methods raise `AmbiguousInputError` for ambiguous cash."""

    statement: Statement
    holdings: Holdings  # the positions of the statement, or of one of its accounts
    file_currency: str  # the currency of an entry that states none
    pricing: PricingContext
    choice: str  # the value of --summary-cash, or ""

    def add_cash(self) -> tuple[Holdings, list[Diagnostic]]:
        """Return `holdings` with the summary's cash, and diagnostics."""
        holdings = self.holdings
        entries = [entry for entry in self.statement.summary_entries if entry.is_cash and entry.amount]
        if not entries or self.choice.casefold() == NO_CASH:
            return holdings, []
        if not holdings.has_values or all(entry.is_percentage for entry in entries):
            heading = (
                "Cash is not counted, since the summary and the positions do not both give monetary values"
            )
            names = [] if holdings.cash else list(dict.fromkeys(entry.name for entry in entries))
            return holdings, build_list_diagnostics("skipped", heading, names)
        if len(self.statement.file_accounts) < 2:
            additions = self._select_balances(holdings.accounts[0], self._list_entries(None))
        elif any(entry.account and not entry.is_percentage for entry in entries):
            additions = [
                addition
                for account in holdings.accounts
                for addition in self._select_balances(account, self._list_entries(account))
            ]
        else:
            additions = self._assign_household_balance()
        cash_by_account = dict(holdings.cash_by_account)
        for account, balance in additions:
            cash_by_account[account] += balance.amount
        descriptions = [f"{balance.entries[0].name} ({balance.format_amounts()})" for _, balance in additions]
        diagnostics = build_list_diagnostics(
            "read", "Cash from a summary", descriptions, option="--summary-cash"
        )
        return replace(holdings, cash_by_account=cash_by_account), diagnostics

    def _list_entries(self, account: str | None) -> list[SummaryEntry]:
        """Return the monetary entries of `account`, or for None those of the file as a whole."""
        entries = self.statement.summary_entries
        return [entry for entry in entries if entry.account == account and not entry.is_percentage]

    def _convert_entries(self, entries: list[SummaryEntry]) -> tuple[dict[str, _Balance], list[float]]:
        """Return the cash balances by name, and the other amounts, in the currency of the holdings."""
        balances = {
            name: _Balance(group, sum(map(self._convert_amount, group)))
            for name, group in _group_cash(entries).items()
        }
        return balances, [self._convert_amount(entry) for entry in entries if not entry.is_cash]

    def _convert_amount(self, entry: SummaryEntry) -> float:
        is_shared_symbol = self.file_currency in vendors.CURRENCIES_BY_SHARED_SYMBOL.get(
            entry.currency_label, ()
        )
        source, unit = parse_currency("" if is_shared_symbol else entry.currency_label)
        source, target = source or self.file_currency, self.holdings.currency
        rate = self.pricing.exchange_rate(source, target) if source and target and source != target else 1.0
        return entry.amount * unit * (rate or math.nan)

    def _select_balances(self, account: str, entries: list[SummaryEntry]) -> list[tuple[str, _Balance]]:
        """Return (`account`, balance) for each balance in `entries` that adds to that account's positions."""
        balances, totals = self._convert_entries(entries)
        names = _infer_cash_names(self.holdings.select_account(account), balances, totals)
        if names is None or _list_chosen_names(self.choice, balances):
            suffix = f" to {account}" if len(self.statement.file_accounts) > 1 else ""
            question = (
                f"{self.statement.name} lists cash outside its positions. Which amount is added{suffix}?"
            )
            names = _resolve_choice(self.choice, balances, question, can_sum=len(balances) > 1)
        return [(account, balances[name]) for name in names]

    def _assign_household_balance(self) -> list[tuple[str, _Balance]]:
        """Return the (account, balance) that the user chose for cash that a file of several accounts lists once."""
        balances, totals = self._convert_entries(self._list_entries(None))
        is_one_account = len(self.holdings.accounts) == 1  # its value cannot be compared with the totals
        if (is_one_account and self.holdings.cash) or _infer_cash_names(
            self.holdings, balances, totals
        ) == []:
            return []
        additions = {
            f"{name} in {account}": (account, balance)
            for name, balance in balances.items()
            for account in self.statement.file_accounts
        }
        question = (
            f"{self.statement.name} lists cash in a summary, but not its account. Which account holds it?"
        )
        choices = {name: balance for name, (_, balance) in additions.items()}
        names = _resolve_choice(self.choice, choices, question, can_sum=False)
        return [additions[name] for name in names if additions[name][0] in self.holdings.accounts]


def _group_cash(entries: Sequence[SummaryEntry]) -> dict[str, list[SummaryEntry]]:
    """Return the cash entries by a unique name. Entries of one name in different currencies are one balance."""
    groups: dict[str, list[SummaryEntry]] = defaultdict(list)
    for entry in entries:
        if entry.is_cash:
            groups[entry.name].append(entry)
    balances = {}
    for name, group in groups.items():
        if len({entry.currency_label for entry in group}) == len(group):
            balances[name] = group
        else:
            balances |= {f"{name} ({number})": [entry] for number, entry in enumerate(group, 1)}
    return balances


def _infer_cash_names(
    account: Holdings, balances: dict[str, _Balance], totals: list[float]
) -> list[str] | None:
    """Return the names of the `balances` that add to the positions of `account`, or None if that is ambiguous.

    `totals` are the summary's other amounts: the value of the securities, and of the whole account.
    """
    listed_cash = sum(account.cash_by_account.values())
    listed_value = listed_cash + sum(position.value for position in account.positions if position.is_sized)

    def is_stated(value: float, tolerance: float = TOTAL_TOLERANCE * abs(listed_value)) -> bool:
        return any(abs(total - value) <= tolerance for total in totals)

    # The cash that is settled or available to trade is a part of the balance, so it is only a fallback.
    full_balances = {
        name: balance
        for name, balance in balances.items()
        if not vendors.PARTIAL_CASH_PATTERN.search(balance.entries[0].label)
    }
    candidates = full_balances or ({} if listed_cash else balances)
    if not any(balance.amount for balance in candidates.values()):
        return []
    # A balance in the base currency has the broker's exchange rates, so it precedes a sum of currencies.
    names = sorted(candidates, key=lambda name: len(candidates[name].entries))
    names = [name for name in names if len(candidates[name].entries) == len(candidates[names[0]].entries)]
    amounts = [candidates[name].amount for name in names]
    if any(map(math.isnan, amounts)):
        return None
    if listed_cash and any(
        abs(cash - listed_cash) <= ROUNDING_TOLERANCE for cash in (*amounts, sum(amounts))
    ):
        return []
    for selection in (*([name] for name in names), names):
        cash = sum(candidates[name].amount for name in selection)
        if cash and is_stated(listed_value + cash, ROUNDING_TOLERANCE):
            return selection
    if listed_cash:
        return [] if is_stated(listed_value) else None
    is_unique = max(amounts) - min(amounts) <= ROUNDING_TOLERANCE
    is_repeated_row = len({candidates[name].entries[0].name for name in names}) < len(names)
    is_dated = any(entry.is_dated for entry in candidates[names[0]].entries)
    # A summary whose totals fit neither with nor without the cash describes other positions.
    is_consistent = not totals or is_stated(listed_value) or is_stated(listed_value + amounts[0])
    return names[:1] if is_unique and is_consistent and not (is_repeated_row or is_dated) else None


def _list_chosen_names(choice: str, balances: dict[str, _Balance]) -> list[str]:
    return [name for name in balances if choice.casefold() in (name.casefold(), ALL_ENTRIES)]


def _resolve_choice(choice: str, balances: dict[str, _Balance], question: str, *, can_sum: bool) -> list[str]:
    """Return the names of the `balances` that `choice` selects. Raise `AmbiguousInputError` if it selects none."""
    convertible = {name: balance for name, balance in balances.items() if not math.isnan(balance.amount)}
    can_sum &= len(convertible) == len(balances)
    names = _list_chosen_names(choice, balances)
    if set(names) <= set(convertible) and (len(names) == 1 or (names and can_sum)):
        return names
    if missing := [balance.format_amounts() for name, balance in balances.items() if name not in convertible]:
        question += f" To count {missing[0]}, add its exchange rate to the data."
    choices = [(name, balance.format_amounts()) for name, balance in convertible.items()]
    if can_sum:
        choices.append((ALL_ENTRIES, "their sum"))
    raise AmbiguousInputError(question, "summary_cash", [*choices, (NO_CASH, "add no cash")])
