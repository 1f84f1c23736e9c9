"""Optimization of portfolio weights, including the constraints that are not convex.

`qp_solver` solves the quadratic program. This module adds what that cannot express: a joint cap on a company's share
classes, a cardinality limit, a minimum trade size, the `purchase_limit` and, through `gains_search`, a cap on gains
that are not convex. It also implements `--goal picks`, a selection from each cluster.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..config import PortfolioConfig
from ..errors import TrendtuiError
from ..messages import Message
from ..progress import NULL_MONITOR, ProgressMonitor
from .constraint_resolution import ResolvedConstraints, resolve_constraints
from .constraints import Constraints
from .gains_search import optimize_under_gains_cap
from .performance import compute_sharpe_ratio, compute_volatility, divide_or_zero
from .qp_solver import WEIGHT_TOLERANCE, Objective
from .sale_limits import SaleLimits
from .universe import SHARE_CLASS_CORRELATION, Universe

MIN_REBALANCE_IMPROVEMENT = 0.005  # trades must reduce the loss by this fraction to justify their cost
# Under --stocks, a local search swaps selected stocks for unselected ones.
CANDIDATES_PER_SWAP = 6  # the number of unselected stocks that one swap considers
MAX_INITIAL_SWAPS = 12  # for a new portfolio
MAX_REBALANCE_SWAPS = 1  # existing holdings gain less from swaps, and each turnover limit repeats the search
MAX_FAILED_SWAPS = 2  # the search stops after this many consecutive rejected swaps
MIN_SWAP_IMPROVEMENT = 0.001  # a swap is accepted if it reduces the loss by this fraction
# An iteration removes this many small trades, or the smaller half if that is more. The rest may then grow.
SMALL_TRADE_BATCH_SIZE = 6


def optimize_initial_weights(
    universe: Universe, config: PortfolioConfig, monitor: ProgressMonitor = NULL_MONITOR
) -> np.ndarray:
    """Return the optimal weights for `config`, starting from cash."""
    return optimize_target_weights(universe, config, resolve_constraints(universe, config), monitor)[0]


def optimize_target_weights(
    universe: Universe,
    config: PortfolioConfig,
    resolved_constraints: ResolvedConstraints,
    monitor: ProgressMonitor = NULL_MONITOR,
) -> tuple[np.ndarray, SaleLimits | None]:
    """Return a target weight for every stock, before rounding to lots, and the sale limits that they satisfy.

    With `--goal picks`, existing holdings minimize their tracking error against the selected stocks.
    """
    constraints = resolved_constraints.constraints
    target_weights = (
        universe.benchmark_weights if config.objective.goal == "track" else np.zeros(len(universe.labels))
    )
    if config.objective.goal == "picks":
        if not universe.is_buyable.any():
            return constraints.initial_weights, constraints.sale_limits
        target_weights = constraints.total_weight * _compute_pick_weights(universe, config)
        if not constraints.initial_weights.any():
            return target_weights, constraints.sale_limits
        constraints = replace(
            constraints,
            upper_bounds=np.minimum(
                constraints.upper_bounds, np.maximum(constraints.initial_weights, target_weights)
            ),
        )
    objective = Objective(
        universe.risk_model, target_weights, is_diversification=config.objective.goal == "diversified"
    )

    weights, constraints = optimize_under_gains_cap(objective, constraints, monitor)
    enforce_discrete_constraints = partial(
        _enforce_discrete_constraints, universe, objective, resolved_constraints.max_weight, monitor
    )
    weights = enforce_discrete_constraints(constraints, weights)
    if (purchase_limit := resolved_constraints.purchase_limit) and (
        purchase_constraints := purchase_limit.build_purchase_constraints(constraints, weights)
    ):
        weights = enforce_discrete_constraints(
            purchase_constraints, objective.optimize_weights(purchase_constraints, monitor)
        )
    is_initially_feasible = (
        constraints.initial_weights.any()
        and resolved_constraints.constraints.is_satisfied_by(constraints.initial_weights)
    )
    if is_initially_feasible and objective.compute_loss(weights) > (
        1 - MIN_REBALANCE_IMPROVEMENT
    ) * objective.compute_loss(constraints.initial_weights):
        weights = constraints.initial_weights
    return weights, constraints.sale_limits


def _enforce_discrete_constraints(
    universe: Universe,
    objective: Objective,
    max_weight: float,
    monitor: ProgressMonitor,
    constraints: Constraints,
    weights: np.ndarray,
) -> np.ndarray:
    """Return the convex optimum `weights`, adjusted for share classes, `max_stocks` and the minimum trade size."""
    while tightened := _cap_share_classes(universe, constraints, weights, max_weight):
        constraints, weights = tightened, objective.optimize_weights(tightened, monitor, weights)
    weights, constraints = _enforce_cardinality(objective, constraints, weights, monitor)
    return _remove_small_trades(objective, constraints, weights, monitor)


def _cap_share_classes(
    universe: Universe, constraints: Constraints, weights: np.ndarray, max_weight: float
) -> Constraints | None:
    """Return tighter constraints if a company's share classes together exceed `max_weight`, and otherwise None.

    Only the class with the largest weight may then be bought, and only until their sum reaches `max_weight`.
    """
    scaled_returns = universe.risk_model.sample_risk.scaled_returns
    long_weights = np.maximum(constraints.initial_weights, 0)
    purchase_indices = np.flatnonzero(weights > long_weights + constraints.min_trade_weight / 2)
    purchase_indices = purchase_indices[np.argsort(-weights[purchase_indices], kind="stable")]
    upper_bounds = constraints.upper_bounds.copy()
    position_indices = np.flatnonzero(weights)
    position_returns = scaled_returns[position_indices].astype(np.float32)
    company_weights = (
        scaled_returns[purchase_indices].astype(np.float32) @ position_returns.T > SHARE_CLASS_CORRELATION
    ) @ weights[position_indices]
    for index in purchase_indices[
        company_weights > np.maximum(max_weight, weights[purchase_indices]) + WEIGHT_TOLERANCE
    ]:
        if upper_bounds[index] > long_weights[index]:
            is_same_company = scaled_returns @ scaled_returns[index] > SHARE_CLASS_CORRELATION
            slack = max(max_weight - long_weights[is_same_company].sum(), 0)
            upper_bounds[is_same_company] = np.minimum(
                upper_bounds[is_same_company], long_weights[is_same_company]
            )
            upper_bounds[index] = min(constraints.upper_bounds[index], long_weights[index] + slack)
    tightened = replace(constraints, upper_bounds=upper_bounds)
    return (
        tightened
        if (upper_bounds < constraints.upper_bounds).any() and tightened.restrict_to_max_stocks()
        else None
    )


def _enforce_cardinality(
    objective: Objective, constraints: Constraints, weights: np.ndarray, monitor: ProgressMonitor
) -> tuple[np.ndarray, Constraints]:
    """Return weights in at most `constraints.max_stocks` stocks, and constraints that allow only those stocks.

    The search is greedy backward elimination, followed by swaps.
    """
    if _count_positions(weights) <= constraints.max_stocks:
        return weights, constraints
    pruned = _prune_positions(objective, constraints, weights, monitor)
    assert pruned  # `resolve_constraints` has verified that a feasible selection exists
    weights, restricted = pruned
    # A stock that was eliminated early may suit the final selection, so add candidates and prune again.
    is_rejected, failure_count = np.zeros(len(weights), dtype=bool), 0
    for _ in range(MAX_REBALANCE_SWAPS if constraints.initial_weights.any() else MAX_INITIAL_SWAPS):
        expanded = constraints.restrict_to_top_stocks(
            constraints.max_stocks + CANDIDATES_PER_SWAP,
            np.where(is_rejected, -1, _estimate_entry_benefit(objective, weights)),
        )
        if expanded is None:
            break
        pruned = _prune_positions(
            objective, expanded, objective.optimize_weights(expanded, monitor, weights), monitor
        )
        if pruned and objective.compute_loss(pruned[0]) < (1 - MIN_SWAP_IMPROVEMENT) * objective.compute_loss(
            weights
        ):
            (weights, restricted), failure_count = pruned, 0
            is_rejected[:] = False
        elif (failure_count := failure_count + 1) < MAX_FAILED_SWAPS:
            is_rejected |= (expanded.upper_bounds > 0) & (np.abs(weights) <= WEIGHT_TOLERANCE)
        else:
            break
    return weights, restricted


def _count_positions(weights: np.ndarray) -> int:
    return int(np.count_nonzero(np.abs(weights) > WEIGHT_TOLERANCE))


def _prune_positions(
    objective: Objective, constraints: Constraints, weights: np.ndarray, monitor: ProgressMonitor
) -> tuple[np.ndarray, Constraints] | None:
    """Remove the stocks with the lowest removal cost, in batches. Return None if no feasible selection is found."""
    restricted = constraints
    while (position_count := _count_positions(weights)) > constraints.max_stocks:
        # Remove half of the excess, so that the remaining stocks are reweighted before the next removal.
        target_count = (position_count + constraints.max_stocks) // 2
        candidate = (
            constraints.restrict_to_top_stocks(target_count, _estimate_removal_cost(objective, weights))
            or constraints.restrict_to_max_stocks()
        )
        if candidate is None:
            return None
        weights, restricted = objective.optimize_weights(candidate, monitor, weights), candidate
    return weights, restricted


def _estimate_removal_cost(objective: Objective, weights: np.ndarray) -> np.ndarray:
    """Return the variance that removing each stock would add, if the other positions were reweighted optimally."""
    position_indices = np.flatnonzero(np.abs(weights) > WEIGHT_TOLERANCE)
    added_variance = np.zeros(len(weights))
    precision = np.linalg.inv(
        objective.risk_model.compute_covariance(position_indices) + 1e-12 * np.eye(len(position_indices))
    )
    precision_sums = precision.sum(axis=0)  # for the constraint that the total weight is unchanged
    added_variance[position_indices] = weights[position_indices] ** 2 / np.maximum(
        np.diag(precision) - precision_sums**2 / precision_sums.sum(), 1e-12
    )
    return added_variance


def _estimate_entry_benefit(objective: Objective, weights: np.ndarray) -> np.ndarray:
    """Return the approximate variance reduction from buying each stock, and infinity for existing positions."""
    is_position, risk_model = np.abs(weights) > WEIGHT_TOLERANCE, objective.risk_model
    gradient = objective.approximate_at(weights).compute_gradient(weights)
    advantage = np.maximum(np.median(gradient[is_position]) - gradient, 0)
    specific_variance = risk_model.specific_variance_ratio * risk_model.sample_risk.volatility**2
    return np.where(is_position, np.inf, divide_or_zero(advantage**2, specific_variance))


def _remove_small_trades(
    objective: Objective, constraints: Constraints, weights: np.ndarray, monitor: ProgressMonitor
) -> np.ndarray:
    """Eliminate trades and residual positions below the minimum size, and reoptimize the remaining trades."""
    # Fix the stocks with zero weight first, and then the untraded ones.
    for anchor_weights in (np.zeros(len(weights)), constraints.clipped_weights):
        is_within_bounds = (constraints.lower_bounds <= anchor_weights) & (
            anchor_weights <= constraints.upper_bounds
        )
        fixed_constraints = constraints.fix_weights(
            is_within_bounds & (np.abs(weights - anchor_weights) <= WEIGHT_TOLERANCE), anchor_weights
        )
        if fixed_constraints.is_feasible():
            constraints = fixed_constraints
    unremovable_indices: set[int] = set()
    while True:
        weights = objective.optimize_weights(constraints, monitor, weights)
        small_trade_indices = [
            index for index in _find_small_trades(constraints, weights) if index not in unremovable_indices
        ]
        if not small_trade_indices:
            return weights
        for index in small_trade_indices[: max(len(small_trade_indices) // 2, SMALL_TRADE_BATCH_SIZE)]:
            if tightened := _forbid_small_trade(constraints, index, float(weights[index])):
                constraints = tightened
            else:
                unremovable_indices.add(index)


def _find_small_trades(constraints: Constraints, weights: np.ndarray) -> list[int]:
    """Return the indices of trades and residual positions below `min_trade_weight`, smallest first."""
    sizes = np.minimum(np.abs(weights - constraints.initial_weights), np.abs(weights))
    indices = np.flatnonzero((sizes > 0) & (sizes < constraints.min_trade_weight - WEIGHT_TOLERANCE))
    return indices[np.argsort(sizes[indices], kind="stable")].tolist()


def _forbid_small_trade(constraints: Constraints, index: int, weight: float) -> Constraints | None:
    """Return constraints that make the trade or residual position at `index` zero or at least the minimum size.

    Returns None if every alternative is infeasible.
    """
    initial_weight, min_trade_weight = float(constraints.initial_weights[index]), constraints.min_trade_weight
    untraded_bounds, liquidated_bounds = (initial_weight, initial_weight), (0.0, 0.0)
    if weight > initial_weight:
        candidate_bounds = [untraded_bounds, (initial_weight + min_trade_weight, np.inf)]
    elif weight < initial_weight - weight:
        candidate_bounds = [
            liquidated_bounds,
            (min_trade_weight, initial_weight - min_trade_weight),
            untraded_bounds,
        ]
    else:
        candidate_bounds = [
            untraded_bounds,
            (min_trade_weight, initial_weight - min_trade_weight),
            liquidated_bounds,
        ]
    for low, high in candidate_bounds:
        lower_bounds, upper_bounds = constraints.lower_bounds.copy(), constraints.upper_bounds.copy()
        lower_bounds[index] = max(lower_bounds[index], low)
        upper_bounds[index] = min(upper_bounds[index], high)
        if (
            lower_bounds[index] <= upper_bounds[index]
            and (
                tightened := replace(constraints, lower_bounds=lower_bounds, upper_bounds=upper_bounds)
            ).is_feasible()
        ):
            return tightened
    return None


def _compute_pick_weights(universe: Universe, config: PortfolioConfig) -> np.ndarray:
    """Return a weight for every stock under `--goal picks`. A cluster's picks divide its weight equally."""
    cluster_labels = np.unique(universe.labels[universe.is_buyable & (universe.labels >= 0)])
    picks = [
        _select_cluster_picks(universe, np.flatnonzero(universe.labels == label), config)
        for label in cluster_labels
    ]
    if not picks:
        raise TrendtuiError(
            Message("--goal picks found no buyable stock that belongs to a group. Try another --method.")
        )
    if config.objective.weighting == "equal":
        cluster_weights = np.full(len(picks), 1 / len(picks))
    else:
        cluster_weights = _compute_risk_parity_weights(
            np.array([universe.compute_returns(indices).mean(axis=0) for indices in picks])
        )
    weights = np.zeros(len(universe.labels))
    for indices, cluster_weight in zip(picks, cluster_weights, strict=True):
        weights[indices] = cluster_weight / len(indices)
    return weights


def _select_cluster_picks(
    universe: Universe, member_indices: np.ndarray, config: PortfolioConfig
) -> np.ndarray:
    """Return the indices of the --per-group buyable members that rank highest under --pick."""
    if config.objective.pick == "typical":
        scores = universe.cluster_correlation[member_indices]
    elif config.objective.pick == "low-vol":
        scores = -compute_volatility(universe.compute_returns(member_indices), 1)
    else:
        scores = compute_sharpe_ratio(universe.compute_returns(member_indices), 1)
    # Both members of a two-stock cluster have the same correlation. Rounding makes their order break the tie.
    ranked_indices = member_indices[np.argsort(-scores.round(12), kind="stable")]
    return ranked_indices[universe.is_buyable[ranked_indices]][: config.objective.per_group]


def _compute_risk_parity_weights(returns: np.ndarray) -> np.ndarray:
    """Return positive weights under which every row of `returns` contributes equally to the historical variance.

    The method is coordinate descent on y'Σy / 2 − Σ log y, which never inverts Σ. The ridge term keeps the minimum
    finite if a combination of rows has zero variance, which is possible with more rows than periods.
    """
    covariance = np.atleast_2d(np.cov(returns))
    variances = np.diag(covariance) * (1 + 1e-8) + 1e-18
    np.fill_diagonal(covariance, 0)
    weights = 1 / np.sqrt(variances)
    for _ in range(500):
        previous_weights = weights.copy()
        for index, asset_variance in enumerate(variances):
            cross_covariance = covariance[index] @ weights
            weights[index] = (np.sqrt(cross_covariance**2 + 4 * asset_variance) - cross_covariance) / (
                2 * asset_variance
            )
        if np.allclose(weights, previous_weights, rtol=1e-9, atol=0):
            break
    return weights / weights.sum()
