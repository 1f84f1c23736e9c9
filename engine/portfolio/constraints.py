"""Constraints on a portfolio's weights, and their feasibility checks."""

from dataclasses import dataclass, replace

import numpy as np

from .sale_limits import SaleLimits

FEASIBILITY_TOLERANCE = 1e-9  # the constraint violation that is attributed to floating-point error


@dataclass(frozen=True, eq=False)
class Constraints:
    """Constraints on weights. Arrays have one entry per stock, except `cluster_caps`, which has one per cluster."""

    initial_weights: np.ndarray  # the weights before trading; zeros for a new portfolio
    lower_bounds: np.ndarray
    upper_bounds: np.ndarray
    cluster_indices: np.ndarray  # each stock's index into `cluster_caps`
    cluster_caps: np.ndarray
    total_weight: float  # the required sum of the weights
    max_turnover: float  # the maximum total weight sold
    max_stocks: int  # the maximum number of non-zero weights
    min_trade_weight: float  # a smaller position or trade does not justify an order
    sale_limits: SaleLimits | None = None  # None without a cap on gains or a withdrawal from a household

    @property
    def clipped_weights(self) -> np.ndarray:
        """`initial_weights` clipped to each stock's bounds."""
        return self.initial_weights.clip(self.lower_bounds, self.upper_bounds)

    def sum_by_cluster(self, weights: np.ndarray) -> np.ndarray:
        return np.bincount(self.cluster_indices, weights, len(self.cluster_caps))

    def compute_sales(self, weights: np.ndarray) -> np.ndarray:
        return np.maximum(self.initial_weights - weights, 0)

    def compute_capacity(self) -> float:
        """Return the largest total weight that the upper bounds and the cluster caps admit."""
        return float(np.minimum(self.sum_by_cluster(self.upper_bounds), self.cluster_caps).sum())

    def compute_min_turnover(self) -> float:
        """Return the lowest turnover that satisfies the bounds and the cluster caps."""
        clipped_weights = self.clipped_weights
        forced_sales = self.compute_sales(clipped_weights).sum()
        cluster_excess = np.maximum(self.sum_by_cluster(clipped_weights) - self.cluster_caps, 0).sum()
        return float(forced_sales + max(cluster_excess, clipped_weights.sum() - self.total_weight))

    def minimize_gains(self) -> tuple[float, np.ndarray] | None:
        """Return the lowest realized gains, as `sale_limits` approximates them, that satisfy the other constraints.

        The second value is each item's sale. Returns None if no gains satisfy them.
        """
        assert self.sale_limits
        clipped_weights = self.clipped_weights
        sale_indices = np.flatnonzero(self.lower_bounds < clipped_weights)
        clusters = np.arange(len(self.cluster_caps))
        forced_sales = self.compute_sales(clipped_weights)
        # The variables of the linear program are each cluster's total purchase and each stock's additional sale.
        cluster_changes = np.hstack(
            [np.eye(len(clusters)), -1.0 * (self.cluster_indices[sale_indices] == clusters[:, None])]
        )
        max_amounts = np.append(
            self.sum_by_cluster(self.upper_bounds - clipped_weights),
            (clipped_weights - self.lower_bounds)[sale_indices],
        )
        remaining_turnover = min(self.max_turnover, 1e9) - forced_sales.sum()
        slack = np.append(self.cluster_caps - self.sum_by_cluster(clipped_weights), remaining_turnover)
        solution = self.sale_limits.minimize_gains(
            self.sale_limits.build_rows(sale_indices, forced_sales, len(clusters), is_minimizing=True),
            (np.vstack([cluster_changes, np.arange(len(max_amounts)) >= len(clusters)]), slack),
            (
                cluster_changes.sum(axis=0, keepdims=True),
                np.array([self.total_weight - clipped_weights.sum()]),
            ),
            max_amounts,
        )
        if solution is None:
            return None
        forced_sales[sale_indices] += solution[len(clusters) : len(max_amounts)]
        return float(solution[len(solution) - len(self.sale_limits.gain_accounts) :].sum()), forced_sales

    def is_feasible(self) -> bool:
        """Return whether any weights satisfy all the constraints except `max_stocks`."""
        violations = (
            (self.lower_bounds - self.upper_bounds).max(),
            (self.sum_by_cluster(self.lower_bounds) - self.cluster_caps).max(),
            self.lower_bounds.sum() - self.total_weight,
            self.total_weight - self.compute_capacity(),
            self.compute_min_turnover() - self.max_turnover,
        )
        if max(violations) > FEASIBILITY_TOLERANCE or self.sale_limits is None:
            return max(violations) <= FEASIBILITY_TOLERANCE
        forced_sales = self.compute_sales(self.clipped_weights)
        are_forced_sales_sufficient = (
            self.compute_min_turnover() <= forced_sales.sum() + FEASIBILITY_TOLERANCE
        )
        if are_forced_sales_sufficient and self.sale_limits.is_satisfied_greedily(forced_sales):
            return True  # most calls end here, without the linear program
        minimum = self.minimize_gains()
        return minimum is not None and minimum[0] <= self.sale_limits.max_gains + FEASIBILITY_TOLERANCE

    def is_satisfied_by(self, weights: np.ndarray, relative_tolerance: float = 0) -> bool:
        """Return whether `weights` satisfy `total_weight`, the bounds, the cluster caps and `max_stocks`.

        An upper bound or a cluster cap may be exceeded by the fraction `relative_tolerance` of its value.
        """
        upper_bounds, cluster_caps = (
            caps + relative_tolerance * np.abs(caps) for caps in (self.upper_bounds, self.cluster_caps)
        )
        violations = (
            self.lower_bounds - weights,
            weights - upper_bounds,
            self.sum_by_cluster(weights) - cluster_caps,
        )
        has_total_weight = abs(weights.sum() - self.total_weight) <= FEASIBILITY_TOLERANCE
        is_within_bounds = max(violation.max() for violation in violations) <= FEASIBILITY_TOLERANCE
        return bool(has_total_weight and is_within_bounds and np.count_nonzero(weights) <= self.max_stocks)

    def fix_weights(self, mask: np.ndarray, weights: np.ndarray | float) -> "Constraints":
        """Return a copy in which the stocks in `mask` are fixed at `weights`."""
        lower_bounds = np.where(mask, weights, self.lower_bounds)
        upper_bounds = np.where(mask, weights, self.upper_bounds)
        return replace(self, lower_bounds=lower_bounds, upper_bounds=upper_bounds)

    def restrict_to_top_stocks(self, stock_count: int, scores: np.ndarray) -> "Constraints | None":
        """Return a copy in which all but `stock_count` stocks are fixed at 0, preferring the highest `scores`.

        Returns None if the greedy search finds no feasible selection.
        """
        is_required = self.lower_bounds != 0
        if is_required.sum() > stock_count:
            return None
        ranking = np.lexsort((-scores, self.upper_bounds == 0, ~is_required))
        is_selected = np.zeros(len(scores), dtype=bool)
        is_selected[ranking[:stock_count]] = True
        best_shortfall = np.inf
        while not (restricted := self.fix_weights(~is_selected, 0)).is_feasible():
            # Add the stock that reduces the shortfall most, then remove the one whose removal increases it least.
            unselected_indices = ranking[~is_selected[ranking]]
            if not len(unselected_indices):
                return None
            is_selected[
                unselected_indices[self._compute_shortfalls(is_selected)[unselected_indices].argmin()]
            ] = True
            removable_indices = ranking[(is_selected & ~is_required)[ranking]][::-1]
            shortfalls = self._compute_shortfalls(is_selected)[removable_indices]
            if shortfalls.min() >= best_shortfall:
                return None
            is_selected[removable_indices[shortfalls.argmin()]], best_shortfall = False, shortfalls.min()
        return restricted

    def _compute_shortfalls(self, is_selected: np.ndarray) -> np.ndarray:
        """Return, for each stock, the selection's constraint violation if that stock were added or removed.

        The selection needs capacity for `total_weight`, and must retain the weight that `max_turnover` cannot sell.
        """
        requirements = (
            (self.upper_bounds, self.total_weight),
            (
                np.minimum(self.initial_weights, self.upper_bounds),
                self.initial_weights.sum() - self.max_turnover,
            ),
        )
        shortfalls, caps = np.zeros(len(is_selected)), self.cluster_caps
        for amounts, required_total in requirements:
            cluster_sums = self.sum_by_cluster(amounts * is_selected)
            current_sums = np.minimum(cluster_sums, caps)
            toggled_sums = np.minimum(
                cluster_sums[self.cluster_indices] + np.where(is_selected, -amounts, amounts),
                caps[self.cluster_indices],
            )
            shortfalls += np.maximum(
                required_total - (current_sums.sum() - current_sums[self.cluster_indices] + toggled_sums), 0
            )
        return shortfalls.round(12)  # so that the scores, not floating-point error, break ties

    def restrict_to_max_stocks(self) -> "Constraints | None":
        """Return a copy restricted to `max_stocks` stocks, or None if no feasible selection is found."""
        capacities = np.minimum(self.upper_bounds, self.cluster_caps[self.cluster_indices])
        return self.restrict_to_top_stocks(
            self.max_stocks, self.initial_weights
        ) or self.restrict_to_top_stocks(self.max_stocks, capacities)
