"""Builds the tasks that compute a command's result for a page."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from ...engine.commands import COMMANDS, Command
from ...engine.config import ORDER_OPTIONS, get_option_names, reset_options
from ...engine.errors import TrendtuiError
from ...engine.progress import ProgressMonitor
from .result_cache import PageTask
from .user_state import compute_fingerprint

if TYPE_CHECKING:
    from ...engine.analysis import Analysis
    from ...engine.commands.result import CommandResult
    from ...engine.decomposition import Decomposition


def create_command_task(
    command: Command,
    compute: Callable[["Analysis", ProgressMonitor], "CommandResult[Any]"],
    analysis: "Analysis",
    fit: "Decomposition | None",
) -> PageTask | None:
    """Return a task that calls `compute` for `fit`, or None if `command` needs clusters and `fit` is None.

    If the command accepts holdings, the task's identity includes the holdings file and the portfolio config.
    """
    if command.needs_clusters and fit is None:
        return None
    # A backtest cannot replay manual orders, but it needs them in order to warn about that.
    relevant_options = command.options.union(ORDER_OPTIONS if "holdings" in command.options else ())
    config = reset_options(analysis.config, get_option_names("Portfolio") - relevant_options)
    analysis = replace(analysis, config=config)
    compute_result = partial(
        compute, analysis.select_fit(fit) if command.needs_clusters and fit else analysis
    )
    cache_key = compute, fit if command.needs_clusters else config.use
    if "holdings" not in command.options:
        return PageTask(cache_key, compute_result)
    holdings = config.portfolio.accounts.holdings
    holdings_key = (
        holdings,
        compute_fingerprint([holdings]),
        config.source.read_options,
        config.portfolio.accounts.account,
    )
    return PageTask((cache_key, holdings_key), compute_result, config.portfolio)


def create_holdings_task(analysis: "Analysis", fit: "Decomposition | None") -> PageTask | None:
    """Return the task that reviews the holdings. The session also runs it for the summary bar."""
    from ...engine.commands.portfolio import compute_holdings_result, compute_multi_account_result

    portfolio_config = analysis.config.portfolio
    if not portfolio_config.accounts.holdings:
        return PageTask(_raise_missing_holdings, _raise_missing_holdings)
    compute = (
        compute_multi_account_result
        if portfolio_config.accounts.is_multi_account
        else compute_holdings_result
    )
    return create_command_task(COMMANDS["portfolio"], compute, analysis, fit)


def _raise_missing_holdings(monitor: ProgressMonitor) -> NoReturn:
    raise TrendtuiError("No holdings file is chosen. Name one in the settings.")
