"""The limit on each trend's fraction of the purchases, which keeps trades from creating a new concentration.

The limit is relative to the total purchase, which the optimizer chooses. So the sales are chosen without the limit,
which fixes that total, and the purchases are then chosen again under it.

Here a *trend* is one cluster of stocks, identified by its label.
"""

from dataclasses import dataclass, replace

import numpy as np

from .constraints import FEASIBILITY_TOLERANCE, Constraints
from .qp_solver import WEIGHT_TOLERANCE

DEFAULT_MAX_PURCHASE_FRACTION = 1 / 3


@dataclass(frozen=True, eq=False)
class PurchaseLimit:
    """A cap of `max_fraction` of the total purchase on each trend. Unclustered series (label -1) have no cap."""

    max_fraction: float
    labels: np.ndarray  # each stock's cluster
    lot_weights: np.ndarray  # the weight of one trading lot of each stock; 0 if it is traded by value

    def sum_by_trend(self, weights: np.ndarray) -> np.ndarray:
        """Return the sum of `weights` for each label + 1, so that entry 0 is that of the unclustered series."""
        return np.bincount(self.labels + 1, weights)

    def is_satisfied_by(self, purchases: np.ndarray) -> bool:
        largest_purchase = self.sum_by_trend(purchases)[1:].max(initial=0)
        return bool(largest_purchase <= self.max_fraction * purchases.sum() + WEIGHT_TOLERANCE)

    def build_purchase_constraints(self, constraints: Constraints, weights: np.ndarray) -> Constraints | None:
        """Return constraints that fix the sales of `weights`, and reallocate its purchases within the limit.

        Returns None if `weights` already satisfy the limit, if a trend's part would be below the minimum trade, or if
        too few trends can be bought.
        """
        weights_after_sales = np.minimum(weights, constraints.initial_weights)
        purchases, sales = weights - weights_after_sales, constraints.compute_sales(weights)
        max_purchase = self.max_fraction * purchases.sum()
        if self.is_satisfied_by(purchases) or max_purchase < constraints.min_trade_weight:
            return None
        is_buyable = (sales <= WEIGHT_TOLERANCE) & (self.lot_weights <= max_purchase)
        trend_purchases = self.sum_by_trend(purchases)
        max_purchases = np.full(len(trend_purchases), max_purchase)
        max_purchases[0] = purchases.sum()
        # The trend with the largest sales is the one being reduced, so the limit must not force purchases in it.
        if (trend_sales := self.sum_by_trend(sales)[1:]).max() > WEIGHT_TOLERANCE:
            reduced_index = 1 + trend_sales.argmax()
            max_purchases[reduced_index] = min(max_purchase, trend_purchases[reduced_index])
        # The caps on the clusters' total weights still apply.
        cluster_slacks = constraints.cluster_caps - constraints.sum_by_cluster(weights_after_sales)
        capped_count = len(cluster_slacks)
        max_purchases[1:capped_count] = max_purchases[1:capped_count].clip(0, cluster_slacks[1:].clip(0))
        purchase_constraints = replace(
            constraints,
            initial_weights=weights_after_sales,
            lower_bounds=weights_after_sales,
            upper_bounds=np.where(
                is_buyable, np.maximum(constraints.upper_bounds, weights_after_sales), weights_after_sales
            ),
            cluster_indices=self.labels + 1,
            cluster_caps=self.sum_by_trend(weights_after_sales) + max_purchases + FEASIBILITY_TOLERANCE / 10,
            total_weight=float(weights.sum()),
            max_turnover=0.0,
            sale_limits=None,
        )
        return purchase_constraints if purchase_constraints.restrict_to_max_stocks() else None
