"""The sketch of a matrix: a low-rank approximation by its leading singular vectors, shared by every k and method."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..cache import cached_property
from ..errors import TrendtuiError
from ..progress import NULL_MONITOR, ProgressMonitor

# Every k up to 12 uses the same rank, so that a fit does not depend on which other ks were requested.
MIN_RANK = 24
OVERSAMPLING_RANK = 12  # axes in addition to the largest k
POWER_ITERATIONS = 3
SIGNAL_AXIS_COUNT = 8  # the variance outside this many leading axes counts as noise
MIN_FLOAT32_NOISE_FRACTION = 1e-3  # with less noise, float32 rounding would exceed the error of a fit


@dataclass(frozen=True, eq=False)
class Sketch:
    """A low-rank approximation of a scaled matrix: `scores @ axes`, with orthonormal axes by descending eigenvalue."""

    scores: np.ndarray  # rows × rank
    axes: np.ndarray  # rank × columns
    residual_squared_norms: np.ndarray  # each row's squared norm outside the axes
    eigenvalues: np.ndarray  # squared singular values
    squared_norm: float  # of the entire scaled matrix

    @property
    def noise_fraction(self) -> float:
        """The fraction of the squared norm that lies outside the first `SIGNAL_AXIS_COUNT` axes."""
        return float(1 - self.eigenvalues[:SIGNAL_AXIS_COUNT].sum() / self.squared_norm)

    @property
    def dtype(self) -> type[np.floating]:
        """The solver's dtype: float32, unless a few trends fit so closely that rounding would exceed their error."""
        return np.float32 if self.noise_fraction > MIN_FLOAT32_NOISE_FRACTION else np.float64


class SketchedMatrix:
    """A validated matrix and its lazily computed sketches."""

    def __init__(
        self,
        matrix: ArrayLike,
        max_k: int,
        seed: int = 0,
        monitor: ProgressMonitor = NULL_MONITOR,
        dtype: type = np.float64,
    ) -> None:
        """Validate `matrix`. Fit errors need the default `dtype`; for a sketch alone, float32 avoids a copy."""
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise TrendtuiError(f"The seed must be a non-negative integer, not {seed!r}.")
        try:
            self.matrix: np.ndarray = np.asarray(matrix, dtype=dtype)
        except (TypeError, ValueError) as error:
            raise TrendtuiError(f"The matrix must hold numbers only: {error}") from error
        if self.matrix.ndim != 2 or 0 in self.matrix.shape:
            raise TrendtuiError(f"The matrix must be items × observations; its shape is {self.matrix.shape}.")
        self._row_squared_norms = np.einsum("ij,ij->i", self.matrix, self.matrix)
        self.squared_norm = float(self._row_squared_norms.sum())
        if not np.isfinite(self.squared_norm):
            raise TrendtuiError("The matrix holds NaN or infinite values. Fill or drop them first.")
        if self.squared_norm == 0:
            raise TrendtuiError("The matrix is all zeros, so it has no trends.")
        # Solvers work on rows with a norm of about 1, so that float32 neither overflows nor underflows.
        self.scale = float(np.sqrt(self.squared_norm / len(self.matrix)))
        self.rank = max(MIN_RANK, max_k + OVERSAMPLING_RANK)
        self.seed = seed
        self._monitor = monitor

    @cached_property
    def is_signed(self) -> bool:
        return bool(self.matrix.min() < 0)

    @cached_property
    def sketch(self) -> Sketch:
        return self._compute_sketch(self.to_scaled(np.float32))

    @cached_property
    def nonnegative_sketch(self) -> Sketch:
        return self._compute_sketch(self.to_nonnegative(np.float32)) if self.is_signed else self.sketch

    def to_scaled(self, dtype: type) -> np.ndarray:
        """Return a copy of the matrix whose rows have a mean squared norm of 1."""
        return np.multiply(self.matrix, 1 / self.scale, out=np.empty(self.matrix.shape, dtype))

    def to_nonnegative(self, dtype: type) -> np.ndarray:
        """Return the scaled matrix or, if it is signed, its positive and negative parts stacked horizontally."""
        if not self.is_signed:
            return self.to_scaled(dtype)
        return split_by_sign(self.matrix, 1 / self.scale, dtype)

    def _compute_sketch(self, matrix: np.ndarray) -> Sketch:
        """Compute a sketch by randomized subspace iteration (Halko, Martinsson and Tropp, 2011).

        Importing scikit-learn's implementation takes longer than an entire sweep.
        """
        # A small matrix keeps its full rank, so its sketch is exact.
        rank = self.rank if min(matrix.shape) > 3 * self.rank else min(matrix.shape)
        projections = np.random.default_rng(self.seed).standard_normal((rank, len(matrix)), dtype=np.float32)
        for _ in range(1 if rank == min(matrix.shape) else POWER_ITERATIONS):
            self._monitor.check_cancelled()
            axes = _compute_orthonormal_basis(_compute_orthonormal_basis(projections) @ matrix)
            projections = axes @ matrix.T
        eigenvalues, rotation = _decompose_gram(projections)
        scores, axes = projections.T @ rotation, rotation.T.astype(np.float32) @ axes
        row_squared_norms = self._row_squared_norms / self.scale**2
        residual_squared_norms = np.maximum(row_squared_norms - np.einsum("ij,ij->i", scores, scores), 0)
        return Sketch(scores, axes, residual_squared_norms, eigenvalues, float(row_squared_norms.sum()))


def sample_row_indices(row_count: int, max_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return all indices below `row_count`, or a sorted random sample of `max_rows` if there are more."""
    return (
        np.arange(row_count)
        if row_count <= max_rows
        else np.sort(rng.choice(row_count, max_rows, replace=False))
    )


def split_by_sign(matrix: np.ndarray, scale: float = 1.0, dtype: type = np.float64) -> np.ndarray:
    """Return the positive and negative parts of `matrix * scale`, stacked horizontally."""
    row_count, column_count = matrix.shape
    split = np.empty((row_count, 2 * column_count), dtype)
    np.multiply(matrix, scale, out=split[:, :column_count])
    np.negative(split[:, :column_count], out=split[:, column_count:])
    return np.maximum(split, 0, out=split)


def _decompose_gram(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the descending eigenvalues and the eigenvectors of `rows @ rows.T`, omitting negligible eigenvalues."""
    float64_rows = rows.astype(np.float64)
    eigenvalues, eigenvectors = np.linalg.eigh(float64_rows @ float64_rows.T)
    retained_indices = np.flatnonzero(eigenvalues > 1e-12 * eigenvalues[-1])[::-1]
    return eigenvalues[retained_indices], eigenvectors[:, retained_indices]


def _compute_orthonormal_basis(rows: np.ndarray) -> np.ndarray:
    eigenvalues, eigenvectors = _decompose_gram(rows)
    return ((eigenvectors / np.sqrt(eigenvalues)).T @ rows).astype(np.float32)
