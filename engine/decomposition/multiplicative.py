"""The multiplicative update rules of the original papers, run on the full matrix from a random initialization.

The components are called trends. In Convex NMF, `baskets` expresses each trend as a convex combination of the items.
"""

import numpy as np

from ..errors import TrendtuiError
from ..messages import Message
from .driver import (
    EPSILON,
    Factors,
    Solver,
    SolverState,
    compute_gram,
    compute_inner_products,
    multiply_stack,
)

MAX_POINTS = 5000  # Convex NMF's rules need two points × points matrices
MIN_FACTOR_VALUE = 1e-30  # an entry that reaches zero stays zero, and subnormal numbers are slow to multiply


class _MultiplicativeSolver(Solver):
    tolerance = 1e-4  # small, because these rules reduce the loss only slightly per iteration
    max_iterations = 5000  # as in Pazienza et al., who cluster stock trends with NMF

    def __init__(self, matrix: np.ndarray, seed: int) -> None:
        self.matrix = matrix
        self.squared_norm = float(np.vdot(matrix, matrix))
        self.seed = seed

    def _sample_initial_factors(self, active_mask: np.ndarray, *widths: int) -> list[np.ndarray]:
        """Return a stack of uniform random rows that sum to 1 for each width. They depend only on the seed and k."""
        stacks = [np.zeros((*active_mask.shape, width)) for width in widths]
        for batch_index, k in enumerate(active_mask.sum(axis=1)):
            rng = np.random.default_rng([self.seed, k])
            for stack in stacks:
                draws = rng.random((k, stack.shape[2]))
                stack[batch_index, :k] = draws / draws.sum(axis=1, keepdims=True)
        return stacks


def _apply_multiplicative_update(rows: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    return np.maximum(rows * ratio, MIN_FACTOR_VALUE * (rows > 0))


class MultiplicativeNMF(_MultiplicativeSolver):
    """The rules of Lee and Seung (2001) for the Frobenius norm. Pazienza et al. print their rule for another loss."""

    def initialize_state(self, active_mask: np.ndarray) -> SolverState:
        weights, trends = self._sample_initial_factors(active_mask, *self.matrix.shape)
        return {"weights": weights, "trends": trends}

    def update_state(self, state: SolverState) -> SolverState:
        weights, trends = state["weights"], state["trends"]
        trends = _apply_multiplicative_update(
            trends, multiply_stack(weights, self.matrix) / (compute_gram(weights) @ trends + EPSILON)
        )
        targets, gram = multiply_stack(trends, self.matrix.T), compute_gram(trends)
        weights = _apply_multiplicative_update(weights, targets / (gram @ weights + EPSILON))
        loss = (
            self.squared_norm
            - 2 * compute_inner_products(weights, targets)
            + compute_inner_products(compute_gram(weights), gram)
        )
        return {"weights": weights, "trends": trends, "loss": loss}

    def extract_factors(self, fit_state: SolverState, k: int) -> Factors:
        return Factors(fit_state["weights"][:k].T, trends=fit_state["trends"][:k])


class MultiplicativeConvexNMF(_MultiplicativeSolver):
    """The rules of Ding, Li and Jordan (2010), which use the positive and negative parts of the Gram matrix."""

    def __init__(self, matrix: np.ndarray, seed: int) -> None:
        if len(matrix) > MAX_POINTS:
            raise TrendtuiError(
                Message(
                    "The multiplicative solver for C-NMF takes at most {max_count:,} points, and this data has "
                    "{point_count:,}. Use --solver fast.",
                    max_count=MAX_POINTS,
                    point_count=len(matrix),
                )
            )
        super().__init__(matrix, seed)
        self.gram = matrix @ matrix.T
        self.negative_gram = np.maximum(-self.gram, 0) if self.gram.min() < 0 else None

    def initialize_state(self, active_mask: np.ndarray) -> SolverState:
        weights, baskets = self._sample_initial_factors(active_mask, len(self.matrix), len(self.matrix))
        return self._build_state(weights, baskets)

    def update_state(self, state: SolverState) -> SolverState:
        weights, baskets = state["weights"], state["baskets"]
        positive, negative = state["positive"], state["negative"]
        transposed_baskets = baskets.transpose(0, 2, 1)
        numerator = positive + negative @ transposed_baskets @ weights
        denominator = negative + positive @ transposed_baskets @ weights
        weights = _apply_multiplicative_update(weights, np.sqrt(numerator / (denominator + EPSILON)))
        gram = compute_gram(weights)
        positive_targets, negative_targets = self._multiply_by_gram_parts(weights)
        numerator, denominator = positive_targets + gram @ negative, negative_targets + gram @ positive
        return self._build_state(
            weights, _apply_multiplicative_update(baskets, np.sqrt(numerator / (denominator + EPSILON)))
        )

    def extract_factors(self, fit_state: SolverState, k: int) -> Factors:
        totals = fit_state["baskets"][:k].sum(axis=1, keepdims=True)
        return Factors((fit_state["weights"][:k] * totals).T, baskets=fit_state["baskets"][:k] / totals)

    def _multiply_by_gram_parts(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the products of `rows` with the positive and with the negative part of the Gram matrix."""
        is_tall = 2 * self.matrix.shape[1] < len(self.matrix)
        full_product = (
            multiply_stack(multiply_stack(rows, self.matrix), self.matrix.T)
            if is_tall
            else multiply_stack(rows, self.gram)
        )
        negative = (
            np.zeros_like(full_product)
            if self.negative_gram is None
            else multiply_stack(rows, self.negative_gram)
        )
        return np.maximum(full_product + negative, 0), negative

    def _build_state(self, weights: np.ndarray, baskets: np.ndarray) -> SolverState:
        positive, negative = self._multiply_by_gram_parts(baskets)
        gram = (positive - negative) @ baskets.transpose(0, 2, 1)
        loss = (
            self.squared_norm
            - 2 * compute_inner_products(weights, positive - negative)
            + compute_inner_products(compute_gram(weights), gram)
        )
        return {
            "weights": weights,
            "baskets": baskets,
            "positive": positive,
            "negative": negative,
            "loss": loss,
        }
