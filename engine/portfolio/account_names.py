"""Matching of the account names in options to the accounts of the holdings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..config import PortfolioConfig
from ..diagnostics import format_truncated_list
from ..errors import TrendtuiError
from ..messages import Message


def find_accounts(name: str, accounts: Sequence[str]) -> list[str]:
    """Return the `accounts` that best match `name`, ignoring case and punctuation.

    An equal name is preferred to one that has `name` as whole words, and that to one that merely contains it.
    """
    if name in accounts:
        return [name]
    if not (key := _join_words(name)):
        return []
    keys = {account: _join_words(account) for account in accounts}
    compact_key = key.replace(" ", "")
    return (
        [account for account in accounts if keys[account].replace(" ", "") == compact_key]
        or [account for account in accounts if f" {key} " in f" {keys[account]} "]
        or [account for account in accounts if compact_key in keys[account].replace(" ", "")]
    )


def match_account(flag: str, name: str, accounts: Sequence[str]) -> str:
    """Return the one of `accounts` that `name`, a value of the option `flag`, refers to, or raise `TrendtuiError`."""
    matches = find_accounts(name, accounts)
    if len(matches) == 1:
        return matches[0]
    if matches:
        reason = f"it matches {format_truncated_list(matches)}"
    elif any(accounts):
        reason = f"the accounts are {format_truncated_list(list(accounts))}"
    else:
        reason = "the holdings name no accounts"
    raise TrendtuiError(
        Message("{option} cannot be {name!r}: {reason}.", option=Message(flag), name=name, reason=reason)
    )


@dataclass(frozen=True)
class AccountScope:
    """The accounts that options may name."""

    names: tuple[str, ...]  # all those of --holdings
    selected_names: tuple[str, ...]  # those that --account selects, or all without it
    # Under --by-account, an order for an account that is not selected is skipped, and is otherwise an error.
    can_skip: bool = False

    def match_selected(self, flag: str, name: str) -> str:
        """Return the account that `name`, in the option `flag`, gives an order or a deposit to."""
        account = match_account(flag, name, self.names)
        if account not in self.selected_names and not self.can_skip:
            raise TrendtuiError(
                Message(
                    "{option} names {account}, but --account is {selected}.",
                    option=Message(flag),
                    account=account,
                    selected=format_truncated_list(list(self.selected_names)),
                )
            )
        return account


def resolve_account_options(config: PortfolioConfig, scope: AccountScope) -> PortfolioConfig:
    """Return `config` with exact account names. Raises `TrendtuiError` if a deposit's account is ambiguous."""
    deposit_account = None
    if config.orders.deposit_account:
        if config.orders.deposit is None:
            raise TrendtuiError(
                Message("--deposit-account names the account of a deposit: give it with --deposit.")
            )
        deposit_account = scope.match_selected("--deposit-account", config.orders.deposit_account)
    elif config.orders.deposit and len(scope.selected_names) > 1:
        raise TrendtuiError(
            Message(
                "--deposit needs an account, since cash does not move between them. Give --deposit-account with one "
                "of {accounts}.",
                accounts=format_truncated_list(list(scope.selected_names)),
            )
        )
    return config.replace_options(
        deposit_account=deposit_account,
        tax_exempt=tuple(
            match_account("--tax-exempt", name, scope.names) for name in config.accounts.tax_exempt
        ),
    )


def _join_words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))
