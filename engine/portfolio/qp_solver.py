"""Constrained minimization of forecast variance, by quadratic programs over a small working set of stocks.

At the optimum, most stocks are untraded or at a bound. So only the stocks in the working set are variables, and each
iteration adds those whose reduced costs, computed from the dual values, show that trading them lowers the objective.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..errors import TrendtuiError
from ..progress import ProgressMonitor
from .constraints import FEASIBILITY_TOLERANCE, Constraints
from .risk_model import RiskModel
from .sale_limits import append_rows

# The minimum and maximum number of purchases, and likewise of sales, that enter the working set per iteration.
BATCH_SIZE, MAX_BATCH_SIZE = 40, 150
MAX_SMALL_TRADES = 80  # with this many trades below the minimum size, more stocks would only add more of them
MAX_WORKING_SET_ITERATIONS = 200  # a guard against cycling
FRANK_WOLFE_STEPS = 20  # they only choose the initial working set, so the solution does not depend on this
MAX_DENSE_AUXILIARY_COUNT = 100  # with more auxiliary variables in `SaleRows`, the sparse solver is faster
WEIGHT_TOLERANCE = 1e-6  # a smaller change of weight is numerical error
# The minimum benefit per unit of weight traded, relative to the objective's scale.
REDUCED_COST_TOLERANCE = 1e-5
MAX_DIVERSIFICATION_ITERATIONS = 20
DIVERSIFICATION_TOLERANCE = 1e-3  # the relative change of `volatility_reward` that ends those iterations


@dataclass(frozen=True, eq=False)
class Objective:
    """Minimum tracking error against `target_weights` (zeros for minimum variance), or maximum diversification."""

    risk_model: RiskModel
    target_weights: np.ndarray
    is_diversification: bool = False
    volatility_reward: float = 0.0  # λ below: the reward for each unit of weighted mean volatility

    def compute_loss(self, weights: np.ndarray) -> float:
        """Return the volatility, the tracking error, or the inverse of the diversification ratio."""
        volatility = self.risk_model.predict_volatility(weights - self.target_weights)
        return (
            volatility / self._compute_weighted_volatility(weights) if self.is_diversification else volatility
        )

    def optimize_weights(
        self, constraints: Constraints, monitor: ProgressMonitor, warm_start: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the weights that minimize the loss under `constraints`, ignoring `max_stocks`."""
        if not self.is_diversification:
            return minimize_objective(self, constraints, monitor, warm_start)
        # The w that maximizes σ'w / √(w'Σw) also minimizes w'Σw / 2 − λ σ'w, for λ = w'Σw / σ'w.
        approximation = self.approximate_at(
            np.full(len(self.target_weights), 1 / len(self.target_weights))
            if warm_start is None
            else warm_start
        )
        for _ in range(MAX_DIVERSIFICATION_ITERATIONS):
            warm_start = minimize_objective(approximation, constraints, monitor, warm_start)
            approximation, previous = self.approximate_at(warm_start), approximation
            if (
                abs(approximation.volatility_reward - previous.volatility_reward)
                <= DIVERSIFICATION_TOLERANCE * approximation.volatility_reward
            ):
                break
        assert warm_start is not None
        return warm_start

    def approximate_at(self, weights: np.ndarray) -> "Objective":
        """Return the objective whose quadratic form has a gradient parallel to that of the loss at `weights`."""
        if not self.is_diversification:
            return self
        return replace(
            self,
            volatility_reward=self.risk_model.predict_volatility(weights) ** 2
            / self._compute_weighted_volatility(weights),
        )

    def compute_gradient(self, weights: np.ndarray) -> np.ndarray:
        """Return the gradient of (w − t)'Σ(w − t) / 2 − λ σ'w, where w is `weights` and t is `target_weights`."""
        return (
            self.risk_model.multiply_covariance(weights - self.target_weights)
            - self.volatility_reward * self.risk_model.sample_risk.volatility
        )

    def _compute_weighted_volatility(self, weights: np.ndarray) -> float:
        return float(self.risk_model.sample_risk.volatility @ np.abs(weights)) or 1.0


def minimize_objective(
    objective: Objective,
    constraints: Constraints,
    monitor: ProgressMonitor,
    warm_start: np.ndarray | None = None,
) -> np.ndarray:
    """Return the weights that minimize the quadratic objective under feasible `constraints`, ignoring `max_stocks`."""
    clipped_weights = constraints.clipped_weights
    is_free = constraints.lower_bounds < constraints.upper_bounds
    if not is_free.any():
        return clipped_weights
    if is_free.sum() <= 2 * BATCH_SIZE:
        working_set, weights = is_free, clipped_weights
    elif (
        warm_start is None
        and not constraints.initial_weights.any()
        and constraints.total_weight > MAX_BATCH_SIZE * constraints.upper_bounds.max()
    ):
        working_set, weights = _initialize_by_frank_wolfe(objective, constraints)
    else:
        working_set, weights = _initialize_working_set(
            objective, constraints, clipped_weights if warm_start is None else warm_start
        )
    for _ in range(MAX_WORKING_SET_ITERATIONS):
        monitor.check_cancelled()
        weights, cluster_duals, (last_sale_duals, next_sale_duals), objective_scale = (
            _solve_quadratic_program(objective, constraints.fix_weights(~working_set, weights))
        )
        is_candidate, changes = is_free & ~working_set, np.abs(weights - clipped_weights)
        is_small_trade = (
            (weights > WEIGHT_TOLERANCE)
            & (changes > WEIGHT_TOLERANCE)
            & (changes < constraints.min_trade_weight)
        )
        if not is_candidate.any() or is_small_trade.sum() >= MAX_SMALL_TRADES:
            break
        # The marginal benefit of raising or lowering each weight. Below the initial weight, the sale limits apply.
        benefit = -objective.compute_gradient(weights) - cluster_duals[constraints.cluster_indices]
        increase_benefit = np.where(weights < constraints.initial_weights, benefit + last_sale_duals, benefit)
        decrease_benefit = np.where(
            weights <= constraints.initial_weights, -benefit - next_sale_duals, -benefit
        )
        min_benefit = REDUCED_COST_TOLERANCE * objective_scale
        batch_size = min(max(BATCH_SIZE, int(np.count_nonzero(changes)) // 2), MAX_BATCH_SIZE)
        is_entering = _select_top_batch(
            increase_benefit, is_candidate & (weights < constraints.upper_bounds), min_benefit, batch_size
        )
        is_entering |= _select_top_batch(
            decrease_benefit, is_candidate & (weights > constraints.lower_bounds), min_benefit, batch_size
        )
        if not is_entering.any():
            break
        if working_set.sum() > 3 * BATCH_SIZE:
            is_interior, rounded_weights = _round_to_bounds(constraints, weights)
            if constraints.fix_weights(~is_interior, rounded_weights).is_feasible():
                working_set, weights = is_interior, rounded_weights
        working_set = working_set | is_entering
    return weights


def _round_to_bounds(constraints: Constraints, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of the traded stocks that are not at a bound, and `weights` with the others set exactly.

    A weight within `WEIGHT_TOLERANCE` of a bound or of its untraded value is set to that value.
    """
    is_interior = np.ones(len(weights), dtype=bool)
    weights = weights.clip(constraints.lower_bounds, constraints.upper_bounds)
    for bound in (constraints.lower_bounds, constraints.upper_bounds, constraints.clipped_weights):
        is_at_bound = np.abs(weights - bound) <= WEIGHT_TOLERANCE
        is_interior, weights = is_interior & ~is_at_bound, np.where(is_at_bound, bound, weights)
    return is_interior, weights


def _select_top_batch(
    benefit: np.ndarray, is_candidate: np.ndarray, min_benefit: float = -np.inf, batch_size: int = BATCH_SIZE
) -> np.ndarray:
    """Return a mask of up to `batch_size` candidates with the highest `benefit` above `min_benefit`."""
    indices = np.flatnonzero(is_candidate & (benefit > min_benefit))
    is_selected = np.zeros(len(benefit), dtype=bool)
    is_selected[indices[np.argsort(-benefit[indices], kind="stable")[:batch_size]]] = True
    return is_selected


def _initialize_working_set(
    objective: Objective, constraints: Constraints, warm_start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of a feasible working set, and weights at which to fix the stocks outside it."""
    clipped_weights = constraints.clipped_weights
    working_set, weights = _round_to_bounds(constraints, warm_start)
    if working_set.any() and constraints.fix_weights(~working_set, weights).is_feasible():
        return working_set, weights
    # At zero weights the gradient does not distinguish the stocks, so evaluate it at equal weights.
    gradient = objective.compute_gradient(
        clipped_weights if clipped_weights.any() else np.full(len(clipped_weights), 1 / len(clipped_weights))
    )
    can_buy, can_sell = constraints.upper_bounds > clipped_weights, constraints.lower_bounds < clipped_weights
    working_set = (
        (weights != clipped_weights)
        | _select_top_batch(-gradient, can_buy)
        | _select_top_batch(gradient, can_sell)
    )
    while not (restricted := constraints.fix_weights(~working_set, clipped_weights)).is_feasible():
        max_cluster_weights = restricted.sum_by_cluster(restricted.upper_bounds)
        min_cluster_weights = restricted.sum_by_cluster(restricted.lower_bounds)
        has_slack = (max_cluster_weights < constraints.cluster_caps)[constraints.cluster_indices]
        is_over_cap = (min_cluster_weights > constraints.cluster_caps + FEASIBILITY_TOLERANCE)[
            constraints.cluster_indices
        ]
        is_entering = _select_top_batch(-gradient, can_buy & has_slack & ~working_set)
        is_entering |= _select_top_batch(
            gradient, can_sell & ~working_set & (is_over_cap if is_over_cap.any() else True)
        )
        if not is_entering.any():
            return can_buy | can_sell, clipped_weights
        working_set = working_set | is_entering
    return working_set, clipped_weights


def _initialize_by_frank_wolfe(
    objective: Objective, constraints: Constraints
) -> tuple[np.ndarray, np.ndarray]:
    """Return a working set and weights for a new portfolio in which many stocks must be at a tight cap.

    A few Frank-Wolfe steps identify nearly all of those stocks, so only the marginal ones enter the working set.
    """
    iterate = _allocate_greedily(
        constraints, objective.compute_gradient(constraints.upper_bounds / constraints.upper_bounds.sum())
    )
    for step in range(FRANK_WOLFE_STEPS):
        iterate += (
            (_allocate_greedily(constraints, objective.compute_gradient(iterate)) - iterate) * 2 / (step + 3)
        )
    gradient = objective.compute_gradient(iterate)
    weights = _allocate_greedily(constraints, gradient)
    has_slack = (constraints.sum_by_cluster(weights) < constraints.cluster_caps - FEASIBILITY_TOLERANCE)[
        constraints.cluster_indices
    ]
    working_set = _select_top_batch(gradient, weights > constraints.lower_bounds)
    working_set |= _select_top_batch(-gradient, has_slack & (weights < constraints.upper_bounds))
    return working_set | _round_to_bounds(constraints, weights)[0], weights


def _allocate_greedily(constraints: Constraints, gradient: np.ndarray) -> np.ndarray:
    """Allocate the total weight in ascending order of `gradient`, up to each stock's bound and its cluster's cap."""
    order = np.argsort(gradient, kind="stable")
    allocations = constraints.upper_bounds - constraints.lower_bounds
    cluster_slacks = constraints.cluster_caps - constraints.sum_by_cluster(constraints.lower_bounds)
    for cluster_index, cluster_slack in enumerate(cluster_slacks):
        member_indices = order[constraints.cluster_indices[order] == cluster_index]
        allocations[member_indices] = np.diff(
            np.minimum(allocations[member_indices].cumsum(), cluster_slack), prepend=0
        )
    allocations[order] = np.diff(
        np.minimum(allocations[order].cumsum(), constraints.total_weight - constraints.lower_bounds.sum()),
        prepend=0,
    )
    return constraints.lower_bounds + allocations


def _solve_quadratic_program(
    objective: Objective, constraints: Constraints
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
    """Solve one quadratic program, whose variables are the purchases and sales that the bounds allow.

    Returns the weights, the dual value of each cluster's capacity, the dual costs of each stock's last and next unit
    sold as two rows, and the scale by which the objective was divided. Raises `TrendtuiError` if the solver finds no
    feasible point.
    """
    import piqp

    clipped_weights = constraints.clipped_weights
    purchase_indices = np.flatnonzero(constraints.upper_bounds > clipped_weights)
    sale_indices = np.flatnonzero(constraints.lower_bounds < clipped_weights)
    indices = np.concatenate([purchase_indices, sale_indices])
    signs = np.concatenate([np.ones(len(purchase_indices)), -np.ones(len(sale_indices))])
    max_amounts = np.concatenate(
        [
            (constraints.upper_bounds - clipped_weights)[purchase_indices],
            (clipped_weights - constraints.lower_bounds)[sale_indices],
        ]
    )
    covariance = objective.risk_model.compute_covariance(indices)
    # Dividing by this scale keeps the objective near 1 for any data.
    objective_scale = float(np.median(np.diag(covariance))) / 10 or 1.0

    active_clusters = np.unique(constraints.cluster_indices[indices])
    cluster_slacks = (constraints.cluster_caps - constraints.sum_by_cluster(clipped_weights))[active_clusters]
    forced_sales, sale_limits = constraints.compute_sales(clipped_weights), constraints.sale_limits
    # Floating-point error may make the turnover slack negative.
    turnover_slack = max(constraints.max_turnover - forced_sales.sum(), 0)
    quadratic_terms = covariance * np.outer(signs, signs / objective_scale)
    linear_terms = signs * objective.compute_gradient(clipped_weights)[indices] / objective_scale
    equalities = np.asfortranarray(signs[None]), np.array([constraints.total_weight - clipped_weights.sum()])
    inequalities = (
        np.asfortranarray(
            np.vstack([(constraints.cluster_indices[indices] == active_clusters[:, None]) * signs, signs < 0])
        ),
        np.append(cluster_slacks, turnover_slack),
    )
    is_sparse = False
    if sale_limits:
        rows = sale_limits.build_rows(sale_indices, forced_sales, len(purchase_indices))
        is_sparse = len(rows.max_amounts) > MAX_DENSE_AUXILIARY_COUNT
        equalities = append_rows(equalities, rows.equalities, rows.totals, is_sparse=is_sparse)
        inequalities = append_rows(inequalities, rows.inequalities, rows.limits, is_sparse=is_sparse)
        max_amounts = np.append(max_amounts, rows.max_amounts)
    padding = (0, len(max_amounts) - len(indices))
    if is_sparse:
        solver, quadratic_matrix = piqp.SparseSolver(), scipy.sparse.csc_matrix(np.triu(quadratic_terms))
        quadratic_matrix.resize(len(max_amounts), len(max_amounts))
    else:
        solver, quadratic_matrix = piqp.DenseSolver(), np.asfortranarray(np.pad(quadratic_terms, padding))
    solver.settings.eps_abs, solver.settings.eps_rel = FEASIBILITY_TOLERANCE / 10, 0.0
    solver.setup(
        P=quadratic_matrix,
        c=np.pad(linear_terms, padding),
        A=equalities[0],
        b=equalities[1],
        G=inequalities[0],
        h_u=inequalities[1],
        x_l=np.zeros(len(max_amounts)),
        x_u=max_amounts,
    )
    status, result = solver.solve(), solver.result
    changes = np.bincount(indices, signs * result.x[: len(indices)], len(clipped_weights))
    weights = (clipped_weights + changes).clip(constraints.lower_bounds, constraints.upper_bounds)
    if status != piqp.PIQP_SOLVED and not _is_nearly_feasible(constraints, weights):
        raise TrendtuiError(
            f"The optimizer found no feasible solution (status {status.name}). "
            "Relax a cap, the turnover or the limit on gains."
        )

    cluster_duals = np.full(len(constraints.cluster_caps), result.y[0])
    cluster_duals[active_clusters] += result.z_u[: len(active_clusters)]
    sale_duals = np.full((2, len(weights)), result.z_u[len(active_clusters)])
    if sale_limits:
        sale_duals += sale_limits.compute_marginal_costs(
            constraints.compute_sales(weights), result.z_u[len(active_clusters) + 1 :]
        )
    return weights, objective_scale * cluster_duals, objective_scale * sale_duals, objective_scale


def _is_nearly_feasible(constraints: Constraints, weights: np.ndarray) -> bool:
    """Return whether `weights` nearly satisfy `constraints`. With no slack, the solver can stall at such a point."""
    sales, sale_limits = constraints.compute_sales(weights), constraints.sale_limits
    violations = (
        abs(weights.sum() - constraints.total_weight),
        (constraints.sum_by_cluster(weights) - constraints.cluster_caps).max(),
        sales.sum() - constraints.max_turnover,
    )
    tolerance = 10 * FEASIBILITY_TOLERANCE
    return bool(np.max(violations) < tolerance) and (
        sale_limits is None or sale_limits.compute_violation(sale_limits.allocate_sales(sales)) < tolerance
    )
