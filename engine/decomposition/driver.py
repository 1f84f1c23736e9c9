"""The iteration loop of every solver: stopping rule, error history, progress reporting and cancellation.

k is the number of components, which are called trends. Several values of k iterate together as one batch. A solver's
arrays are stacked along the first axis, one fit per k, and padded with zeros to the largest k, so a batch makes about
as many NumPy calls as a single fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..progress import ProgressMonitor

SolverState = dict[str, np.ndarray]  # always holds "loss", the squared error of each fit in the batch

CONVERGENCE_WINDOW = 5  # number of iterations over which the decrease in loss is measured
MAX_RESTARTS = 3  # per fit; see `Solver.restart_fit`
EPSILON = 1e-20  # prevents division by zero


class Factors(NamedTuple):
    """The factors of one fit, in the solver's units. Convex methods set `baskets` instead of `trends`."""

    weights: np.ndarray  # items × k
    trends: np.ndarray | None = None  # k × observations
    baskets: np.ndarray | None = None  # k × items: each trend as a convex combination of the items


class Solver(ABC):
    """The initialization and the update rule of one method, for a batch of fits."""

    tolerance: float  # of the stopping rule in `run_solver`
    max_iterations: int

    @abstractmethod
    def initialize_state(self, active_mask: np.ndarray) -> SolverState:
        """Return the initial state. `active_mask` is batch size × largest k, and False in the padding."""

    @abstractmethod
    def update_state(self, state: SolverState) -> SolverState:
        """Return the state after one iteration of every fit in the batch."""

    @abstractmethod
    def extract_factors(self, fit_state: SolverState, k: int) -> Factors:
        """Return the factors of `fit_state`, which is one fit's slice of the state, without the padding."""

    def restart_fit(self, fit_state: SolverState, previous_fit_state: SolverState | None) -> bool:
        """Try to move a converged `fit_state` out of a poor local minimum, in place. Return whether to keep iterating.

        `previous_fit_state` is the solution for the preceding k, if there is one.
        """
        return False


@dataclass(frozen=True)
class SolverResult:
    k: int
    factors: Factors
    history: np.ndarray  # the lowest Frobenius error so far, after each iteration
    converged: bool


def run_solver(
    solver: Solver,
    ks: Sequence[int],
    max_loss_reductions: np.ndarray,
    error_scale: float,
    stage: str,
    monitor: ProgressMonitor,
) -> Iterator[SolverResult]:
    """Iterate `solver`, and yield the result for each of the ascending `ks` when it converges or reaches the limit.

    `max_loss_reductions` holds, for each k, how much the k-th trend can reduce the squared error. The tolerance is
    relative to that, because the error of daily returns is mostly irreducible noise, which would mask a trend that is
    still changing.
    `error_scale` converts errors to the units of the data, and `stage` labels the progress reports.
    """
    state = solver.initialize_state(np.arange(ks[-1]) < np.array(ks)[:, None])
    errors = np.full((len(ks), solver.max_iterations), np.inf)  # running minimum
    curves: dict[str, np.ndarray] = {}
    previous_fit_state: SolverState | None = None
    batch_index = restart_count = restart_step = 0  # the fits before `batch_index` are finished
    for step in range(solver.max_iterations):
        state = solver.update_state(state)
        errors[batch_index:, step] = np.minimum(
            error_scale * np.sqrt(np.maximum(state["loss"], 0)), errors[batch_index:, step - 1]
        )
        curves = curves | {
            f"k={ks[index]}": errors[index, : step + 1] for index in range(batch_index, len(ks))
        }
        monitor.report_progress(stage, batch_index, len(ks), curves)  # type: ignore[arg-type]

        while step >= restart_step + CONVERGENCE_WINDOW:
            previous_loss, current_loss = (
                errors[batch_index, [step - CONVERGENCE_WINDOW, step]] / error_scale
            ) ** 2
            has_converged = bool(
                previous_loss - current_loss
                <= solver.tolerance * min(max_loss_reductions[batch_index], current_loss)
            )
            is_last_step = step + 1 == solver.max_iterations
            if not (has_converged or is_last_step):
                break
            fit_state = {key: stack[0, ...] for key, stack in state.items()}
            can_restart = (
                restart_count < MAX_RESTARTS and step + CONVERGENCE_WINDOW + 1 < solver.max_iterations
            )
            if can_restart and solver.restart_fit(fit_state, previous_fit_state):
                restart_count, restart_step = restart_count + 1, step
                break
            yield SolverResult(
                ks[batch_index],
                solver.extract_factors(fit_state, ks[batch_index]),
                errors[batch_index, : step + 1].copy(),
                has_converged,
            )
            batch_index, restart_count, restart_step, previous_fit_state = batch_index + 1, 0, 0, fit_state
            if batch_index == len(ks):
                return
            state = {key: stack[1:] for key, stack in state.items()}


def compute_gram(stack: np.ndarray) -> np.ndarray:
    """Return the Gram matrix of the rows of each matrix in `stack`."""
    return stack @ stack.transpose(0, 2, 1)


def multiply_stack(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return `stack @ matrix`. If the batch shares `matrix`, one large product is faster than one per fit."""
    if matrix.ndim == 3:
        return stack @ matrix
    return (stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], -1)


def compute_inner_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Frobenius inner product of each matrix in `first` with the corresponding one in `second`."""
    return np.einsum("bij,bij->b", first, second, dtype=np.float64)
