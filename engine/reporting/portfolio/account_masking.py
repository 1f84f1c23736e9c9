"""Masks the account numbers in account names, for pages that are sent to a client."""

import re
from collections import Counter
from collections.abc import Sequence

# Digits with an optional prefix of letters, in groups that may be separated, as in Z12-345678 or an IBAN.
_ACCOUNT_NUMBER_PATTERN = re.compile(r"[A-Z]{0,4}\d+(?:[ .\-/]?[A-Z]{0,4}\d+)*")
MIN_ACCOUNT_NUMBER_DIGITS = 5  # a shorter number is a year, or a kind of account such as 401k
MAX_VISIBLE_DIGITS, MIN_HIDDEN_DIGITS = 4, 2


def mask_account_names(names: Sequence[str]) -> dict[str, str]:
    """Map each name to one that shows only the last digits of its number, as in "Roth IRA …5678".

    Names that become equal are numbered, so that every order still identifies one account.
    """
    masked_names = [_ACCOUNT_NUMBER_PATTERN.sub(_mask_number, name) for name in names]
    counts = Counter(masked_names)
    return {
        name: f"{masked_name} ({masked_names[: index + 1].count(masked_name)})"
        if counts[masked_name] > 1
        else masked_name
        for index, (name, masked_name) in enumerate(zip(names, masked_names, strict=True))
    }


def _mask_number(match: re.Match[str]) -> str:
    digits = re.sub(r"\D", "", match[0])
    if len(digits) < MIN_ACCOUNT_NUMBER_DIGITS:
        return match[0]
    return "…" + digits[-min(MAX_VISIBLE_DIGITS, len(digits) - MIN_HIDDEN_DIGITS) :]
