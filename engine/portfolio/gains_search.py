"""The search for sales under a cap on realized capital gains, by the convex-concave procedure.

The gains are not convex in the weight sold. Each iteration replaces them by a convex upper bound that is exact at the
previous sales, and solves again. So every iterate satisfies the cap, and none is worse than the one before. The result
is a local optimum.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..errors import TrendtuiError
from ..progress import ProgressMonitor
from .constraints import FEASIBILITY_TOLERANCE, Constraints
from .qp_solver import Objective

MAX_ITERATIONS = 8
# The search stops within this fraction of the previous loss, or of the lowest possible one.
MIN_IMPROVEMENT = 0.001


def optimize_under_gains_cap(
    objective: Objective, constraints: Constraints, monitor: ProgressMonitor
) -> tuple[np.ndarray, Constraints]:
    """Return the best weights found, ignoring `max_stocks`, and convex constraints that imply the exact cap.

    `constraints.sale_limits` must approximate the gains by their convex hull, as `SaleLimits.from_account` does, and
    `find_min_gains` must have found sales within the cap.
    """
    hull_weights = objective.optimize_weights(constraints, monitor)
    if constraints.sale_limits is None or constraints.sale_limits.is_exact:
        return hull_weights, constraints
    loss_bound, solutions = (1 + MIN_IMPROVEMENT) * objective.compute_loss(hull_weights), []
    # The hull's optimum finds a lot at a loss behind one at a gain, which a search from no sales cannot.
    for sales in (constraints.compute_sales(hull_weights), np.zeros(len(hull_weights))):
        start = _majorize_at(constraints, sales)
        if start.restrict_to_max_stocks():
            solutions.append(_iterate_majorization(objective, start, hull_weights, loss_bound, monitor))
            if solutions[-1][0] <= loss_bound:
                break
    if not solutions:
        # Only the selection of stocks for which the sales were found is known to be feasible.
        start = find_min_gains(constraints.restrict_to_max_stocks() or constraints)[1]
        solutions.append(_iterate_majorization(objective, start, hull_weights, loss_bound, monitor))
    return min(solutions, key=lambda solution: solution[0])[1:]


def find_min_gains(constraints: Constraints) -> tuple[float, Constraints]:
    """Return the lowest exact gains found within the other constraints, and constraints that are exact at those sales.

    The gains are infinite if no sales satisfy the other constraints.
    """
    assert constraints.sale_limits
    best_gains, best_constraints = np.inf, constraints
    for current in (_majorize_at(constraints, 0 * constraints.initial_weights), constraints):
        previous_gains = np.inf
        for _ in range(MAX_ITERATIONS):
            if (minimum := current.minimize_gains()) is None:
                return np.inf, constraints
            assert current.sale_limits
            gains = current.sale_limits.compute_gains(current.sale_limits.allocate_sales(minimum[1]))
            current = _majorize_at(current, minimum[1])
            if gains < best_gains:
                best_gains, best_constraints = gains, current
            if gains <= constraints.sale_limits.max_gains + FEASIBILITY_TOLERANCE:
                return best_gains, best_constraints
            if gains >= previous_gains - FEASIBILITY_TOLERANCE:
                break
            previous_gains = gains
    return best_gains, best_constraints


def _iterate_majorization(
    objective: Objective,
    constraints: Constraints,
    warm_start: np.ndarray,
    loss_bound: float,
    monitor: ProgressMonitor,
) -> tuple[float, np.ndarray, Constraints]:
    """Return the loss, weights and constraints of the last iterate. It stops early at a loss within `loss_bound`."""
    weights = objective.optimize_weights(constraints, monitor, warm_start)
    loss = objective.compute_loss(weights)
    with suppress(TrendtuiError):  # the solver may stall where the cap has no slack
        for _ in range(MAX_ITERATIONS - 1):
            candidate = _majorize_at(constraints, constraints.compute_sales(weights))
            if loss <= loss_bound or not candidate.restrict_to_max_stocks():
                break
            weights, constraints = objective.optimize_weights(candidate, monitor, weights), candidate
            loss, previous_loss = objective.compute_loss(weights), loss
            if loss > (1 - MIN_IMPROVEMENT) * previous_loss:
                break
    return loss, weights, constraints


def _majorize_at(constraints: Constraints, sales: np.ndarray) -> Constraints:
    """Return `constraints` with a convex upper bound on the gains that is exact at each item's `sales`."""
    sale_limits = constraints.sale_limits
    assert sale_limits
    position_sales = sale_limits.allocate_sales(sales) if sales.any() else 0 * sale_limits.sellable_weights
    return replace(constraints, sale_limits=sale_limits.majorize_at(position_sales))
