"""Computes the accounts' metrics over one date window, and warns about those that are missing or unreliable."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...dataset import Category, Diagnostic
from ...diagnostics import build_list_diagnostics, format_count
from ...messages import Message
from .metrics import compute_metrics, compute_period_returns

# A diversified account hardly ever departs this far from its benchmark in one period, but an unrecorded flow does.
MAX_PLAUSIBLE_EXCESS_RETURN = 0.3
# Across a gap, a move of this many median moves (4 standard deviations) is more likely a flow in the absent row.
MAX_GAP_MOVE_RATIO = 6
MAX_LISTED_ACCOUNTS = 4


@dataclass(frozen=True, eq=False)
class AccountWindow:
    """The accounts that have a value at the end of a window. Matrices are accounts × `dates`, NaN where unobserved."""

    accounts: pd.Index
    dates: np.ndarray
    log_index: np.ndarray  # cumulative log returns, net of flows
    log_benchmark: np.ndarray | None
    has_undefined_return: np.ndarray  # per account
    periods_per_year: float
    max_regular_interval: int  # in periods; a longer interval between two values is a gap


def measure_window(window: AccountWindow) -> tuple[pd.DataFrame, list[Diagnostic]]:
    """Return accounts × metrics, with NaN for an account that cannot be measured, and the warnings."""
    dates, log_benchmark, is_observed = window.dates, window.log_benchmark, ~np.isnan(window.log_index)
    has_short_history = ~is_observed[:, 0]
    has_invalid_return = ~has_short_history & window.has_undefined_return
    log_index = np.where((has_short_history | has_invalid_return)[:, None], np.nan, window.log_index)
    returns, lengths = compute_period_returns(log_index)
    is_gap = ~np.isnan(returns) & (lengths > window.max_regular_interval)
    if log_benchmark is not None:
        returns, lengths = compute_period_returns(log_index - log_benchmark)
    is_hidden_flow = _detect_hidden_flows(np.abs(returns) / np.sqrt(lengths), is_gap)
    log_index[is_hidden_flow.any(axis=1)] = np.nan
    is_measured = ~np.isnan(log_index[:, 0])
    metrics = compute_metrics(log_index, log_benchmark, window.periods_per_year)
    is_jump = (np.abs(returns) > MAX_PLAUSIBLE_EXCESS_RETURN) & is_measured[:, None]
    warnings: list[Diagnostic] = []

    def warn(category: Category, template: str, mask: np.ndarray, preposition: str = "") -> None:
        """Name the accounts in `mask`. If it has a column per date or period, add the first date that is set."""
        indices = np.flatnonzero(mask if mask.ndim == 1 else mask.any(axis=1))
        names = window.accounts[indices].tolist()
        if mask.ndim == 2:
            first_dates = dates[-mask.shape[1] :][mask[indices].argmax(axis=1)]
            names = [f"{name} ({preposition} {day})" for name, day in zip(names, first_dates, strict=True)]
        heading = Message(
            template,
            accounts=format_count(len(names), "account"),
            start=dates[0],
            limit=MAX_PLAUSIBLE_EXCESS_RETURN,
        )
        warnings.extend(build_list_diagnostics(category, heading, names, MAX_LISTED_ACCOUNTS))

    warn(
        "gap",
        "No metrics for {accounts} whose history is too short for --months, with no value on {start}",
        is_observed & has_short_history[:, None],
        "from",
    )
    warn(
        "gap",
        "No metrics for {accounts} whose value, before or after a flow, was not positive",
        has_invalid_return,
    )
    warn(
        "gap",
        "No metrics for {accounts} whose value jumps across missing rows, which may have held a flow",
        is_hidden_flow,
        "before",
    )
    warn(
        "gap",
        "Values are missing or zero for {accounts}, whose returns span the gap",
        is_gap & is_measured[:, None],
        "before",
    )
    if log_benchmark is not None:
        lacks_benchmark = is_measured & metrics["excess_return"].isna().to_numpy()
        warn("gap", "No relative metrics for {accounts} whose benchmark has missing values", lacks_benchmark)
    warn(
        "suspicious",
        "A flow may be unrecorded, or a value wrong, in {accounts} with a move of over {limit:.0%} in one period",
        is_jump,
        "on",
    )
    return metrics, warnings


def _detect_hidden_flows(moves: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
    """Return the mask of the gaps whose move is far larger than the account's other moves, and than all accounts'.

    `moves` are absolute returns per square root of a period, as accounts × periods with NaN where there is none.
    """
    if not is_gap.any():
        return is_gap
    account_medians = pd.DataFrame(np.where(is_gap, np.nan, moves)).median(axis=1)
    typical_moves = np.fmax(account_medians.to_numpy(), account_medians.median())
    return is_gap & (moves > MAX_GAP_MOVE_RATIO * typical_moves[:, None] + 1e-6)  # allows for rounded values
