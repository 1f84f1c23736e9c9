"""Conversion of options to constraints on the weights, with default caps that are relaxed until they are feasible."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..config import OBJECTIVES, SELECTION_RULES, WEIGHTINGS, PortfolioConfig
from ..config.portfolio_config import DEFAULT_MAX_CLUSTER_WEIGHT, DEFAULT_MAX_WEIGHT, format_percentage
from ..diagnostics import format_count
from ..errors import TrendtuiError
from ..messages import Message
from .account import Account, round_down_to_lots
from .constraints import FEASIBILITY_TOLERANCE, Constraints
from .gains_search import find_min_gains
from .infeasibility import explain_infeasibility
from .purchase_limit import DEFAULT_MAX_PURCHASE_FRACTION, PurchaseLimit
from .sale_limits import SaleLimits
from .universe import Universe

# Tracking needs a default stock count, because the unconstrained optimum holds every stock.
DEFAULT_TRACKING_STOCKS = 30  # for a new portfolio
DEFAULT_TRACKING_PURCHASES = 10  # in addition to existing holdings
# A relaxed cap is this multiple of the equal weight. At the equal weight itself, only one portfolio is feasible.
CAP_RELAXATION_FACTOR = 1.5
MIN_TRADE_WEIGHT = 0.005  # a smaller position or trade does not justify an order
# Under a cap on gains, only a position's tax lots with low gains may be sellable. So the minimum trade is lowered
# to the median tax lot, but not below this weight.
MIN_LOT_TRADE_WEIGHT = 0.001
MIN_TRADE_COUNT = 4  # the minimum trade is lowered until this many fit within the stock cap and the turnover


@dataclass(frozen=True, eq=False)
class ResolvedConstraints:
    """The constraints in effect, after defaults are applied. A cap of 1 is not binding."""

    constraints: Constraints
    sale_limits: SaleLimits  # these divide sales among the accounts, even if they limit nothing
    purchase_limit: PurchaseLimit | None
    max_weight: float  # the maximum weight of one stock
    max_group: float  # the maximum total weight of one cluster
    rule_description: str  # the objective and its constraints, as text for the user
    notes: tuple[str, ...]


def resolve_constraints(
    universe: Universe, config: PortfolioConfig, account: Account | None = None
) -> ResolvedConstraints:
    """Return the constraints on the trades of `account`, which defaults to a new portfolio of unknown value.

    An explicit cap must be satisfied after the trades. A default cap limits only purchases, and is relaxed until it
    is feasible. Raises `TrendtuiError`, naming the conflicting options, if the explicit constraints are infeasible.
    """
    account = account or Account.from_weights(np.zeros(len(universe.labels)))
    is_candidate = universe.is_buyable | (account.initial_weights > 0)
    if not universe.is_buyable.any() and account.deposit_weight > 0:
        raise TrendtuiError(
            Message(
                "There is nothing to buy: every series is the benchmark, has stale prices, is not investable, or is "
                "excluded by --never or --only."
            )
        )
    if config.objective.goal == "picks":
        config = config.replace_options(max_weight=1, max_group=1, stocks=None)
    if config.objective.goal == "track" and config.constraints.stocks is None:
        config = config.replace_options(stocks=_compute_tracking_stock_count(config, account.initial_weights))
    stock_count = max(1, min(int(is_candidate.sum()), config.constraints.stocks or len(is_candidate)))

    max_gains = np.inf if config.orders.max_gains is None else config.orders.max_gains / (account.value or 1)
    sale_limits = SaleLimits.from_account(account, max_gains, config.cost_rate)
    build_constraints = partial(_build_constraints, universe, config, account, sale_limits)
    loosest_constraints = build_constraints(
        config.constraints.max_weight or 1, config.constraints.max_group or 1
    )
    if not _has_solution(loosest_constraints):
        raise TrendtuiError(explain_infeasibility(universe, config, account, loosest_constraints))
    largest_cluster_fraction = np.bincount(universe.labels[is_candidate] + 1)[1:].max(initial=0) / max(
        is_candidate.sum(), 1
    )
    lot_weights = (
        account.lot_weights
        if account.is_new and not config.constraints.max_weight
        else 0 * account.initial_weights
    )
    for max_weight, max_group in _generate_candidate_caps(config, stock_count, largest_cluster_fraction):
        constraints = build_constraints(max_weight, max_group)
        if _has_capacity(
            constraints, is_candidate * round_down_to_lots(max_weight, lot_weights), max_group
        ) and _has_solution(constraints):
            break
    else:
        constraints = loosest_constraints
    notes = _generate_relaxation_notes(config, max_weight, max_group, stock_count)
    return ResolvedConstraints(
        constraints,
        sale_limits,
        _create_purchase_limit(universe, config, account),
        max_weight,
        max_group,
        _describe_rule(config, max_weight, max_group, bool((universe.is_buyable & universe.is_fund).any())),
        tuple(notes),
    )


def _create_purchase_limit(
    universe: Universe, config: PortfolioConfig, account: Account
) -> PurchaseLimit | None:
    """Return the limit on each cluster's fraction of the purchases, which an explicit --max-group can raise.

    Returns None for a new portfolio, whose cluster cap already limits its purchases, and for the goals that have
    target weights.
    """
    max_fraction = max(DEFAULT_MAX_PURCHASE_FRACTION, config.constraints.max_group or 0)
    if account.is_new or config.objective.goal in ("track", "picks") or max_fraction >= 1:
        return None
    return PurchaseLimit(max_fraction, universe.labels, account.lot_weights)


def _has_solution(constraints: Constraints) -> bool:
    """Return whether a search finds weights that satisfy all of `constraints`, with the exact gains."""
    restricted, sale_limits = constraints.restrict_to_max_stocks(), constraints.sale_limits
    if restricted is None or sale_limits is None or sale_limits.is_exact:
        return restricted is not None
    return (
        constraints.is_satisfied_by(constraints.initial_weights)
        or find_min_gains(restricted)[0] <= sale_limits.max_gains + FEASIBILITY_TOLERANCE
    )


def _compute_tracking_stock_count(config: PortfolioConfig, initial_weights: np.ndarray) -> int:
    """Return the default stock count for tracking, raised to fit the explicit caps and the existing positions."""
    min_stock_count = math.ceil(
        CAP_RELAXATION_FACTOR / min(config.constraints.max_weight or 1, config.constraints.max_group or 1)
    )
    if not initial_weights.any():
        return max(DEFAULT_TRACKING_STOCKS, min_stock_count)
    return int(np.count_nonzero(initial_weights)) + max(DEFAULT_TRACKING_PURCHASES, min_stock_count)


def _generate_candidate_caps(
    config: PortfolioConfig, stock_count: int, largest_cluster_fraction: float
) -> Iterator[tuple[float, float]]:
    """Yield pairs of a stock cap and a cluster cap, tightest first. The cluster cap is relaxed before the other.

    Default caps always admit equal weights, under which the largest cluster has `largest_cluster_fraction`. So
    the minimum-variance portfolio is never riskier than the equally weighted one.
    """
    initial_max_weight = (
        DEFAULT_MAX_WEIGHT if stock_count * DEFAULT_MAX_WEIGHT >= 1 else CAP_RELAXATION_FACTOR / stock_count
    )
    for max_weight in (
        [config.constraints.max_weight]
        if config.constraints.max_weight
        else _list_relaxed_caps(initial_max_weight)
    ):
        initial_max_group = max(
            DEFAULT_MAX_CLUSTER_WEIGHT,
            largest_cluster_fraction,
            0 if config.constraints.max_weight else max_weight,
        )
        for max_group in (
            [config.constraints.max_group]
            if config.constraints.max_group
            else _list_relaxed_caps(initial_max_group)
        ):
            yield max_weight, max_group


def _list_relaxed_caps(cap: float) -> list[float]:
    """Return `cap` rounded up to a whole percentage, followed by every higher multiple of 5% up to 100%."""
    first_percent = min(math.ceil(round(100 * cap, 6)), 100)
    return [percent / 100 for percent in (first_percent, *range(first_percent // 5 * 5 + 5, 101, 5))]


def _has_capacity(constraints: Constraints, max_weights: np.ndarray, max_group: float) -> bool:
    """Return whether the total weight fits within `max_weights` and `max_group`. If not, they block most trades."""
    unclustered_capacity, *cluster_capacities = constraints.sum_by_cluster(max_weights)
    return bool(
        unclustered_capacity + np.minimum(cluster_capacities, max_group).sum()
        >= constraints.total_weight - FEASIBILITY_TOLERANCE
    )


def _build_constraints(
    universe: Universe,
    config: PortfolioConfig,
    account: Account,
    sale_limits: SaleLimits,
    max_weight: float,
    max_group: float,
) -> Constraints:
    """Build the bounds on each stock and cluster under these caps, and the limits on turnover and gains."""
    initial_weights, withdrawal = account.initial_weights, max(-account.deposit_weight, 0)
    long_weights = np.maximum(initial_weights, 0)
    short_weights = np.minimum(initial_weights, 0)
    is_fund_position = universe.is_fund & (initial_weights > 0)
    is_affordable = (
        (account.lot_weights <= max_weight) | bool(config.constraints.max_weight) | (max_weight >= 1)
    )
    upper_bounds = np.maximum(long_weights, np.where(universe.is_buyable & is_affordable, max_weight, 0))
    if config.constraints.max_weight and max_weight < 1:
        upper_bounds = np.where(is_fund_position, upper_bounds, np.minimum(upper_bounds, max_weight))
    lower_bounds = np.where(universe.build_item_mask(config.constraints.keep), initial_weights, short_weights)
    required_sales = withdrawal / (1 - config.cost_rate)
    if should_keep_funds(universe, config):  # funds are sold only for their pro rata share of a withdrawal
        withdrawn_weights = np.maximum(account.position_weights[account.deposit_weights < 0], 0).sum(axis=0)
        withdrawal_fraction = min(required_sales / (withdrawn_weights.sum() or 1), 1)
        lower_bounds = np.where(
            is_fund_position,
            np.maximum(lower_bounds, initial_weights - withdrawal_fraction * withdrawn_weights),
            lower_bounds,
        )
    lots = sale_limits.lots
    # The solver would sell these and buy them back, to realize a loss or to move cash to the account with a withdrawal.
    is_round_trip = ((lots.gain_rates < 0) & sale_limits.is_capped) | (
        sale_limits.required_sales[lots.account_indices] > 0
    )
    round_trip_indices = lots.item_indices[is_round_trip]
    upper_bounds[round_trip_indices] = np.minimum(upper_bounds, initial_weights)[round_trip_indices]
    if sale_limits.is_capped:  # a sale without a cost basis could exceed the cap
        sellable_weights = sale_limits.sellable_weights.sum(axis=0)
        is_blocked = initial_weights - sellable_weights > FEASIBILITY_TOLERANCE
        lower_bounds = np.where(
            is_blocked, np.maximum(lower_bounds, initial_weights - sellable_weights), lower_bounds
        )
    # An item that is short in any account is not traded.
    is_short = (account.position_weights < 0).any(axis=0)

    # Cluster index 0 contains the unclustered stocks and the fund positions, and has no cap.
    cluster_indices = np.where(is_fund_position, 0, universe.labels + 1)
    cluster_caps = np.full(cluster_indices.max() + 1, float(max_group))
    if not config.constraints.max_group or max_group >= 1:
        cluster_caps = np.maximum(cluster_caps, np.bincount(cluster_indices, long_weights))
    cluster_caps[0] = long_weights.sum() + 1  # never binding
    max_turnover = 0.0 if account.is_new else _compute_max_sales(config, account) + required_sales
    tradable_weight = max_turnover + max(account.deposit_weight, 0) or 1
    min_trade_weight = min(MIN_TRADE_WEIGHT, min(max_weight, tradable_weight) / MIN_TRADE_COUNT)
    if sale_limits.is_capped and not lots.is_first.all():
        min_trade_weight = min(min_trade_weight, max(float(np.median(lots.weights)), MIN_LOT_TRADE_WEIGHT))
    return Constraints(
        initial_weights=initial_weights,
        lower_bounds=np.where(is_short, initial_weights, lower_bounds),
        upper_bounds=np.where(is_short, initial_weights, upper_bounds),
        cluster_indices=cluster_indices,
        # A short position does not offset the long positions under its cluster's cap.
        cluster_caps=cluster_caps + np.bincount(cluster_indices, short_weights),
        total_weight=float(initial_weights.sum() + max(account.deposit_weight, 0) - required_sales),
        max_turnover=max_turnover,
        max_stocks=config.constraints.stocks or len(initial_weights),
        min_trade_weight=min_trade_weight,
        sale_limits=sale_limits if sale_limits.is_active else None,
    )


def _compute_max_sales(config: PortfolioConfig, account: Account) -> float:
    """Return the weight that --turnover may sell. 100% admits every holding, even if borrowed cash paid for some."""
    max_sales = config.constraints.turnover * account.current_scale
    if config.constraints.turnover < 1:
        return max_sales
    return max(max_sales, float(np.maximum(account.initial_weights, 0).sum()))


def should_keep_funds(universe: Universe, config: PortfolioConfig) -> bool:
    """Return whether fund positions are protected from sale. They are not if only other funds can be bought."""
    return config.constraints.funds == "keep" and bool((universe.is_buyable & ~universe.is_fund).any())


def _describe_rule(config: PortfolioConfig, max_weight: float, max_group: float, can_buy_funds: bool) -> str:
    if config.objective.goal == "picks":
        selection_text = (
            f"{config.objective.per_group} from each group ({SELECTION_RULES[config.objective.pick]})"
        )
        return f"{selection_text}, with {WEIGHTINGS[config.objective.weighting]}."
    objective_text = OBJECTIVES[config.objective.goal]
    if config.constraints.target_risk:
        objective_text = f"aiming for a volatility of {format_percentage(config.constraints.target_risk)}"
    if config.constraints.stocks:
        objective_text += (
            f", in up to {format_count(config.constraints.stocks, 'holding' if can_buy_funds else 'stock')}"
        )
    if config.accounts.holdings and config.orders.max_gains is not None:
        objective_text += f", realising gains of at most {config.orders.max_gains:,.0f}"
    # A default cap does not force a sale, so it is described as a limit on purchases.
    stock_cap_text = f"{format_percentage(max_weight)} a {'holding' if can_buy_funds else 'stock'}"
    cluster_cap_text = f"{format_percentage(max_group)} a group"
    if not config.accounts.holdings or (config.constraints.max_weight and config.constraints.max_group):
        return f"{objective_text}, with caps of {stock_cap_text} and {cluster_cap_text}."
    if config.constraints.max_weight or config.constraints.max_group:
        explicit_cap_text, default_cap_text = (
            (stock_cap_text, cluster_cap_text)
            if config.constraints.max_weight
            else (cluster_cap_text, stock_cap_text)
        )
        return f"{objective_text}, with a cap of {explicit_cap_text}, buying up to {default_cap_text}."
    return f"{objective_text}, with purchases up to {stock_cap_text} and {cluster_cap_text}."


def _generate_relaxation_notes(
    config: PortfolioConfig, max_weight: float, max_group: float, stock_count: int
) -> Iterator[str]:
    if not config.constraints.max_weight and max_weight > DEFAULT_MAX_WEIGHT:
        stocks_text = format_count(stock_count, "holding")
        capital_text = "" if stock_count * DEFAULT_MAX_WEIGHT < 1 else " and the money"
        yield (
            f"The default cap on a holding is loosened from {DEFAULT_MAX_WEIGHT:.0%} to {max_weight:.0%}, "
            f"to fit {stocks_text}{capital_text}."
        )
    if not config.constraints.max_group and max_group > DEFAULT_MAX_CLUSTER_WEIGHT:
        yield (
            f"The default cap on a group is loosened from {DEFAULT_MAX_CLUSTER_WEIGHT:.0%} to {max_group:.0%}, "
            "to fit these groups."
        )
