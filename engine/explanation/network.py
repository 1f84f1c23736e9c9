"""Stores one ReLU classifier per fold, and evaluates them all as one batched model on the CPU."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..progress import ProgressMonitor
from .classifier_inputs import ClassifierInputs
from .hierarchical_testing import FeatureSet

FOLD_COUNT = 5  # of the cross-validation
# Forward passes (rows × feature sets); the limit keeps the activations in the processor's cache.
_MAX_PASSES_PER_BATCH = 8192


@contextmanager
def use_single_torch_thread() -> Iterator[None]:
    """Restrict torch to one thread, so that floating-point sums do not depend on the number of cores."""
    previous_thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(previous_thread_count)


@dataclass(frozen=True, eq=False)
class FoldNetworks:
    """One network per fold: weights are folds × inputs × outputs, and biases folds × 1 × outputs."""

    weights: list[Tensor]
    biases: list[Tensor]

    @classmethod
    def from_layer_sizes(cls, layer_sizes: Sequence[int], rng: np.random.Generator) -> "FoldNetworks":
        """Create networks with Glorot initialization, drawn from `rng` so that torch's global RNG is unchanged."""
        weights = [
            rng.uniform(-1, 1, (FOLD_COUNT, m, n)) * (6 / (m + n)) ** 0.5 for m, n in pairwise(layer_sizes)
        ]
        biases = [np.zeros((FOLD_COUNT, 1, n)) for n in layer_sizes[1:]]
        return cls(*([torch.from_numpy(array).float() for array in arrays] for arrays in (weights, biases)))

    @property
    def hidden_layer_sizes(self) -> tuple[int, ...]:
        return tuple(weight.shape[2] for weight in self.weights[:-1])

    def copy(self) -> "FoldNetworks":
        return FoldNetworks(
            [weight.detach().clone() for weight in self.weights],
            [bias.detach().clone() for bias in self.biases],
        )

    def copy_first_to_all_folds(self) -> "FoldNetworks":
        """Return networks in which every fold has the parameters of the first."""
        return FoldNetworks(
            *([tensor[[0] * FOLD_COUNT] for tensor in tensors] for tensors in (self.weights, self.biases))
        )

    def compute_logits(self, inputs: Tensor) -> Tensor:
        """Return the logits (folds × rows × classes) for `inputs` (folds × rows × input columns)."""
        return self.apply_remaining_layers(torch.baddbmm(self.biases[0], inputs, self.weights[0]))

    def apply_remaining_layers(self, activations: Tensor) -> Tensor:
        """Return the logits, given the first layer's output before ReLU. `activations` is modified in place."""
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            activations = torch.baddbmm(bias, activations.relu_(), weight)
        return activations


@dataclass(frozen=True, eq=False)
class FeatureSubstitution:
    """Replacement values for one feature of each feature set, as in a permutation test."""

    index_in_set: int  # the position of the replaced feature in each set
    values: np.ndarray  # tested rows × input columns


@dataclass(frozen=True, eq=False)
class CrossFittedClassifier:
    """The fold networks with their data. Each row is evaluated by the network that was not trained on it."""

    networks: FoldNetworks
    inputs: ClassifierInputs
    fold_indices: np.ndarray  # the fold of each row
    monitor: ProgressMonitor

    def compute_true_class_losses(
        self,
        row_indices: np.ndarray,
        feature_sets: Sequence[FeatureSet],
        substitution: FeatureSubstitution | None = None,
    ) -> np.ndarray:
        """Return the loss for each row's true class, shaped sets × rows."""
        true_class_losses = np.empty((len(feature_sets), len(row_indices)), dtype=np.float32)
        class_indices = self.inputs.class_indices[row_indices]
        for set_slice, positions, losses in self.iter_loss_batches(row_indices, feature_sets, substitution):
            true_class_losses[set_slice, positions] = losses[
                :, np.arange(len(positions)), class_indices[positions]
            ]
        return true_class_losses

    def iter_loss_batches(
        self,
        row_indices: np.ndarray,
        feature_sets: Sequence[FeatureSet],
        substitution: FeatureSubstitution | None = None,
    ) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield the cross-entropy for every class, with all features masked except those of each set.

        Each batch has a bounded size, and consists of a slice of `feature_sets`, positions in `row_indices`, and
        losses shaped sets × positions × classes.
        """
        columns = self.inputs.get_input_columns(feature_sets)
        widths = (columns >= 0).sum(axis=1)
        is_substituted = (
            self._is_in_feature_block(
                columns, [feature_set[substitution.index_in_set] for feature_set in feature_sets]
            )
            if substitution
            else None
        )
        positions = _group_rows_by_fold(self.fold_indices[row_indices])
        for chunk_start in range(0, positions.shape[1], _MAX_PASSES_PER_BATCH // FOLD_COUNT):
            position_chunk = positions[:, chunk_start : chunk_start + _MAX_PASSES_PER_BATCH // FOLD_COUNT]
            is_valid = position_chunk >= 0  # False for padding
            original_values = self.inputs.values[row_indices[position_chunk]].transpose(0, 2, 1).copy()
            substituted_values = (
                substitution.values[position_chunk].transpose(0, 2, 1).copy() if substitution else None
            )
            sets_per_batch = max(1, _MAX_PASSES_PER_BATCH // position_chunk.size)
            for set_start in range(0, len(feature_sets), sets_per_batch):
                self.monitor.check_cancelled()
                set_slice = slice(set_start, set_start + sets_per_batch)
                max_width = max(1, widths[set_slice].max())
                active_columns = columns[set_slice, :max_width]
                values = original_values[:, active_columns]
                if substituted_values is not None and is_substituted is not None:
                    values = np.where(
                        is_substituted[set_slice, :max_width, None],
                        substituted_values[:, active_columns],
                        values,
                    )
                yield (
                    set_slice,
                    position_chunk[is_valid],
                    self._compute_cross_entropy(values, active_columns)[:, is_valid],
                )

    def _is_in_feature_block(self, columns: np.ndarray, feature_indices: list[int]) -> np.ndarray:
        """Return whether each of `columns` (sets × input columns) encodes that set's entry of `feature_indices`."""
        blocks = self.inputs.column_blocks[feature_indices]
        return (columns >= blocks[:, :1]) & (columns <= blocks.max(axis=1, keepdims=True))

    def _compute_cross_entropy(self, values: np.ndarray, active_columns: np.ndarray) -> np.ndarray:
        """Return losses (sets × folds × rows × classes) for `values` (folds × sets × active columns × rows).

        Masked inputs contribute nothing to the first layer, so only `active_columns` are multiplied.
        """
        fold_count, set_count, _, row_count = values.shape
        weights = torch.from_numpy(
            self.networks.weights[0].numpy()[:, active_columns] * (active_columns >= 0)[:, :, None]
        )
        activations = (torch.from_numpy(values).transpose(2, 3) @ weights).view(
            fold_count, set_count * row_count, -1
        )
        logits = self.networks.apply_remaining_layers(activations.add_(self.networks.biases[0]))
        return (
            -logits.view(fold_count, set_count, row_count, -1)
            .transpose(2, 3)
            .log_softmax(dim=2)
            .permute(1, 0, 3, 2)
            .numpy()
        )


def _group_rows_by_fold(fold_indices: np.ndarray) -> np.ndarray:
    """Return the positions of each fold's rows, shaped folds × rows and padded with -1."""
    positions = np.full((FOLD_COUNT, np.bincount(fold_indices).max()), -1)
    for fold, fold_positions in enumerate(positions):
        held_out = np.flatnonzero(fold_indices == fold)
        fold_positions[: len(held_out)] = held_out
    return positions
