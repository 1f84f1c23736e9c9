"""Error messages that name the options that make the constraints infeasible."""

from dataclasses import replace

import numpy as np

from ..config import PortfolioConfig
from ..config.portfolio_config import format_percentage
from ..diagnostics import format_count, format_truncated_list
from ..messages import Message
from .account import Account
from .constraints import FEASIBILITY_TOLERANCE, Constraints
from .gains_search import find_min_gains
from .universe import Universe


def compute_turnover_option(config: PortfolioConfig, account: Account, sold_weight: float) -> float:
    """Return the lowest --turnover that allows sales of `sold_weight`. Sales that fund a withdrawal do not count."""
    required_sales = max(-account.deposit_weight, 0) / (1 - config.cost_rate)
    return float(np.clip((sold_weight - required_sales) / account.current_scale, 0, 1))


def explain_infeasibility(
    universe: Universe, config: PortfolioConfig, account: Account, constraints: Constraints
) -> Message:
    """Return an error message that names the options that make `constraints` infeasible, and a remedy."""
    cap_options = [
        Message(flag) + f" {format_percentage(cap)}"
        for flag, cap in (
            ("--max-weight", config.constraints.max_weight),
            ("--max-group", config.constraints.max_group),
        )
        if cap
    ]
    keep_option = Message(
        "--keep" if config.constraints.keep else "--max-gains, which keeps holdings without a cost basis,"
    )
    conjunction = Message(" and ")
    sale_limits, shortfall = (
        constraints.sale_limits,
        constraints.lower_bounds.sum() - constraints.total_weight,
    )
    if sale_limits:
        max_sales = np.minimum(
            sale_limits.sellable_weights, constraints.compute_sales(constraints.lower_bounds)
        )
        shortfall = max(shortfall, (sale_limits.required_sales - max_sales.sum(axis=1)).max())
    if shortfall > FEASIBILITY_TOLERANCE:
        return Message(
            "--deposit withdraws {amount} more than may be sold. These are not sold: short positions, holdings under "
            "--keep, funds beyond their pro rata share (--funds sell), and under --max-gains holdings without a "
            "cost basis.",
            amount=account.format_amount(shortfall),
        )
    if (is_over_cap := constraints.lower_bounds > constraints.upper_bounds + FEASIBILITY_TOLERANCE).any():
        positions = [
            f"{universe.panel.items[index]} ({constraints.initial_weights[index]:.1%})"
            for index in np.flatnonzero(is_over_cap)
        ]
        return Message(
            "{keep_option} conflicts with {cap_option}: the cap is exceeded by {positions}. "
            "Raise the cap, or keep fewer holdings.",
            keep_option=keep_option,
            cap_option=cap_options[0],
            positions=format_truncated_list(positions),
        )
    min_cluster_weights = constraints.sum_by_cluster(constraints.lower_bounds)
    if (min_cluster_weights > constraints.cluster_caps + FEASIBILITY_TOLERANCE).any():
        return Message(
            "{keep_option} conflicts with {cap_option}: the kept holdings of one group exceed the cap. "
            "Raise the cap, or keep fewer holdings.",
            keep_option=keep_option,
            cap_option=cap_options[-1],
        )
    if (capacity := constraints.compute_capacity()) < constraints.total_weight - FEASIBILITY_TOLERANCE:
        is_allowed = constraints.upper_bounds > 0
        cluster_count = len(np.unique(universe.labels[is_allowed & (universe.labels >= 0)]))
        restrictions = {
            "--never": config.constraints.never,
            "--only": config.constraints.only,
            "--max-gains": config.orders.max_gains is not None,
            "--deposit": account.is_household and account.deposit_weight < 0,
        }
        restriction_options = [Message(flag) for flag, is_set in restrictions.items() if is_set]
        return Message(
            "With {options}, only {capacity:.1%} of the portfolio can be allocated, to {stocks} in {clusters}. "
            "Relax one constraint.",
            options=conjunction.join([*cap_options, *restriction_options]),
            capacity=capacity / max(constraints.total_weight, 1),
            stocks=format_count(int(is_allowed.sum()), "stock"),
            clusters=format_count(cluster_count, "group"),
        )
    if (
        min_turnover := constraints.compute_min_turnover()
    ) > constraints.max_turnover + FEASIBILITY_TOLERANCE:
        return Message(
            "Satisfying {options} requires selling {min_turnover:.1%} of your holdings{withdrawal}, but --turnover is "
            "{turnover}. Raise the turnover or the cap, or leave the cap at its default, which limits only purchases.",
            options=conjunction.join(cap_options),
            min_turnover=compute_turnover_option(config, account, min_turnover),
            withdrawal=" beyond the withdrawal" if account.deposit_weight < 0 else "",
            turnover=format_percentage(config.constraints.turnover),
        )
    if sale_limits and (message := _explain_sale_limits(account, constraints, cap_options)):
        return message
    if (required_count := np.count_nonzero(constraints.lower_bounds)) > constraints.max_stocks:
        return Message(
            "--stocks {max_stocks} conflicts with --keep: {required_count} positions are kept, funds or short, and "
            "cannot be sold. Raise --stocks.",
            max_stocks=constraints.max_stocks,
            required_count=required_count,
        )
    gains_message = Message(
        "No selection of --stocks {max_stocks} was found whose gains --max-gains allows. Raise one of them.",
        max_stocks=constraints.max_stocks,
    )
    if constraints.restrict_to_max_stocks():  # the convex hull admits a selection, but the exact gains do not
        return gains_message
    if replace(constraints, max_turnover=np.inf).restrict_to_max_stocks():
        return Message(
            "Reducing from {holding_count} holdings to --stocks {max_stocks} requires selling more than "
            "--turnover {turnover} allows. Raise one of them.",
            holding_count=np.count_nonzero(constraints.initial_weights),
            max_stocks=constraints.max_stocks,
            turnover=format_percentage(config.constraints.turnover),
        )
    if (
        sale_limits
        and sale_limits.is_capped
        and replace(constraints, sale_limits=None).restrict_to_max_stocks()
    ):
        return gains_message
    conflicting_options = conjunction.join(
        [*cap_options, Message("--keep")] if config.constraints.keep else cap_options
    )
    return Message(
        "--stocks {max_stocks} conflicts with {options}: that many stocks cannot hold the total weight. "
        "Raise one of them.",
        max_stocks=constraints.max_stocks,
        options=conflicting_options or "the stocks that may be bought",
    )


def _explain_sale_limits(
    account: Account, constraints: Constraints, cap_options: list[Message]
) -> Message | None:
    """Return a message if no sales are found that satisfy the cap on gains and fund a household's withdrawal."""
    sale_limits = constraints.sale_limits
    assert sale_limits
    options = Message(" and ").join(
        [*cap_options, *([Message("--deposit")] if account.deposit_weight < 0 else [])]
    )
    if (min_gains := find_min_gains(constraints)[0]) == np.inf:
        return Message(
            "Satisfying {options} requires selling more than --turnover allows, since a withdrawal is paid only from "
            "its own account, whose holdings are then not bought. Relax one constraint.",
            options=options,
        )
    if min_gains <= sale_limits.max_gains + FEASIBILITY_TOLERANCE:
        return None
    # Where the gains are not convex, the search may miss their minimum.
    template = (
        "Satisfying {options} realises gains of at least {min_gains}, but --max-gains is {max_gains}. "
        "Raise one of them."
        if sale_limits.is_exact
        else "The lowest gains found that satisfy {options} are {min_gains}, but --max-gains is {max_gains}. "
        "Raise one of them."
    )
    value = account.value or 1
    return Message(
        template,
        options=options,
        min_gains=account.format_amount(np.ceil(round(min_gains * value, 6)) / value),
        max_gains=account.format_amount(sale_limits.max_gains),
    )
