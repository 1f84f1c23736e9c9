"""Trains one classifier per cross-validation fold, all together as one batched model."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.optim.adamw import adamw  # the optimizer classes import torch's compiler, which takes a second

from ..progress import ProgressMonitor
from .classifier_inputs import ClassifierInputs
from .network import FOLD_COUNT, FoldNetworks

DEFAULT_HIDDEN_LAYER_SIZES = (100, 50, 25)
MAX_EPOCHS = 50
_LEARNING_RATE, _WEIGHT_DECAY = 0.01, 0.1
# Training stops after this many consecutive epochs with a validation loss above this multiple of the lowest.
_EARLY_STOPPING_EPOCHS, _MAX_VALIDATION_LOSS_RATIO = 10, 1.25
_MIN_STEPS_PER_EPOCH = 6  # a small table gets smaller batches, so that it still has this many updates
_MAX_BATCH_SIZE = 128
_VALIDATION_FRACTION, _MAX_VALIDATION_ROWS = 0.1, 400
_FIRST_LAYER_SCALE = 0.1  # so that the data determines the first layer, not the random initialization
_MIN_EFFECTIVE_CLASS_SIZE = 30  # caps oversampling: a smaller class's rows are weighted as for this size
# `SPARSE_CONFIG` is tried below either recall, and kept only if it improves the mean recall by the margin. A small
# class's recall is noisy, and switching configurations on noise would reorder the features between seeds.
_MIN_MEAN_RECALL, _MIN_CLASS_RECALL, _MIN_RECALL_IMPROVEMENT = 0.85, 0.4, 0.02


@dataclass(frozen=True)
class TrainingConfig:
    """The hyperparameters for training and regularization."""

    epsilon: float  # Adam's; a large value keeps each weight's step proportional to its gradient
    noise_std: float  # of the noise added to the scaled inputs
    max_steps_per_epoch: int  # on a large table, an epoch covers only a sample of the rows
    initial_bias: float = 0  # a positive value activates every unit, so the network starts out linear
    ridge_penalty: float = 0  # extra weight decay on the first layer
    group_lasso_penalty: float = 0  # shrinks each input's weights as a group
    masked_row_fraction: float = (
        0  # the fraction of rows in which random inputs are set to 0, as the tests do
    )
    hidden_layer_sizes: tuple[int, ...] = DEFAULT_HIDDEN_LAYER_SIZES


# With many correlated features, many networks fit equally well, and each ranks the features differently.
# SMOOTH_CONFIG converges to the same one for every seed, but is too regularized to learn a weak interaction.
SMOOTH_CONFIG = TrainingConfig(
    epsilon=1e-2, noise_std=0.15, max_steps_per_epoch=_MIN_STEPS_PER_EPOCH, initial_bias=0.7, ridge_penalty=7
)
SPARSE_CONFIG = TrainingConfig(
    epsilon=1e-8, noise_std=0.1, max_steps_per_epoch=12, group_lasso_penalty=3.3, masked_row_fraction=0.5
)


@dataclass(frozen=True, eq=False)
class TrainingResult:
    """The trained networks of all folds, with their configuration and validation scores."""

    networks: FoldNetworks
    config: TrainingConfig
    loss_history: dict[str, list[float]]  # by epoch: training and validation
    validation_loss: float
    recalls: np.ndarray  # on the validation rows, for each class that has enough of them


def assign_stratified_folds(class_indices: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each row's fold, assigned round-robin within classes so that even a class of two is split."""
    shuffled = rng.permutation(len(class_indices))
    fold_indices = np.empty(len(class_indices), dtype=int)
    fold_indices[shuffled[np.argsort(class_indices[shuffled], kind="stable")]] = (
        np.arange(len(class_indices)) % FOLD_COUNT
    )
    return fold_indices


def train_best_classifier(
    inputs: ClassifierInputs,
    fold_indices: np.ndarray,
    trial_count: int,
    rng: np.random.Generator,
    monitor: ProgressMonitor,
) -> TrainingResult:
    """Train several classifiers, and return the best.

    It trains `SMOOTH_CONFIG`, then `SPARSE_CONFIG` if the recalls are low, then `trial_count` random layer sizes.
    """
    trainer = _Trainer(
        inputs.values,
        inputs.class_indices,
        *_split_train_validation(inputs.class_indices, fold_indices, rng),
        rng,
        monitor,
    )
    best_result = trainer.train_networks(SMOOTH_CONFIG, "Training the classifier")
    if best_result.recalls.mean() < _MIN_MEAN_RECALL or best_result.recalls.min() < _MIN_CLASS_RECALL:
        sparse_result = trainer.train_networks(SPARSE_CONFIG, "Training a sparser classifier")
        if sparse_result.recalls.mean() > best_result.recalls.mean() + _MIN_RECALL_IMPROVEMENT:
            best_result = sparse_result
    for trial in range(trial_count):
        # Three hidden layers of 16 to 256 units, log-uniformly distributed, widest first.
        layer_sizes = tuple(
            sorted((round(2**power) for power in rng.uniform(4, 8, 3).tolist()), reverse=True)
        )
        trial_result = trainer.train_networks(
            replace(best_result.config, hidden_layer_sizes=layer_sizes),
            f"Trying size {trial + 1} of {trial_count}",
        )
        if trial_result.validation_loss < best_result.validation_loss:
            best_result = trial_result
    return best_result


def _split_train_validation(
    class_indices: np.ndarray, fold_indices: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return each network's training and validation row indices, both from outside its held-out fold."""
    row_count = len(fold_indices) - np.bincount(fold_indices).max()
    validation_count = int(np.clip(_VALIDATION_FRACTION * row_count, 1, _MAX_VALIDATION_ROWS))
    rows = np.array(
        [rng.permutation(np.flatnonzero(fold_indices != fold))[:row_count] for fold in range(FOLD_COUNT)]
    )
    rows = np.take_along_axis(rows, np.argsort(class_indices[rows], axis=1, kind="stable"), axis=1)
    # The rows are sorted by class, so evenly spaced positions give a stratified sample.
    validation_positions = ((np.arange(validation_count) + 0.5) * row_count / validation_count).astype(int)
    return np.delete(rows, validation_positions, axis=1), rows[:, validation_positions]


@dataclass(frozen=True, eq=False)
class _Trainer:
    """The data and the splits that every trained configuration shares."""

    values: np.ndarray  # rows × input columns
    class_indices: np.ndarray  # by row
    training_indices: np.ndarray  # folds × training rows
    validation_indices: np.ndarray  # folds × validation rows
    rng: np.random.Generator
    monitor: ProgressMonitor

    @torch.enable_grad()
    def train_networks(self, config: TrainingConfig, stage: str) -> TrainingResult:
        """Train one network per fold, with early stopping. `stage` is the title of the progress reports."""
        class_sizes = np.bincount(self.class_indices)
        networks = FoldNetworks.from_layer_sizes(
            [self.values.shape[1], *config.hidden_layer_sizes, len(class_sizes)], self.rng
        )
        networks.weights[0].mul_(_FIRST_LAYER_SCALE)
        for bias in networks.biases[:-1]:
            bias.fill_(config.initial_bias)
        optimizer = _Optimizer(networks, config)
        generator = torch.Generator().manual_seed(int(self.rng.integers(2**63)))
        batch_size = int(np.clip(self.training_indices.shape[1] // _MIN_STEPS_PER_EPOCH, 1, _MAX_BATCH_SIZE))
        steps_per_epoch = min(self.training_indices.shape[1] // batch_size, config.max_steps_per_epoch)
        # Every cluster must be explained, so classes are sampled about equally often. Adding `logit_offsets`
        # during training removes that bias from the predicted probabilities.
        class_weights = 1 / np.maximum(class_sizes, _MIN_EFFECTIVE_CLASS_SIZE)
        logit_offsets = torch.from_numpy(np.log(class_weights, dtype=np.float32))
        cumulative_weights = np.cumsum(class_weights[self.class_indices[self.training_indices]], axis=1)
        validation_x, validation_y = self._gather_rows(self.validation_indices)
        loss_history: dict[str, list[float]] = {"training": [], "validation": []}
        best_networks, best_epoch = networks, 0
        for epoch in range(MAX_EPOCHS):
            total_loss = 0.0
            sampled_rows = self._sample_training_rows(cumulative_weights, steps_per_epoch * batch_size)
            for step, rows in enumerate(np.hsplit(sampled_rows, steps_per_epoch), epoch * steps_per_epoch):
                self.monitor.check_cancelled()
                x, y = self._gather_rows(rows)
                loss = _compute_mean_loss(
                    networks.compute_logits(_augment_inputs(x, config, generator)) + logit_offsets, y
                )
                optimizer.step(loss, step / (MAX_EPOCHS * steps_per_epoch))
                total_loss += loss.item()
            loss_history["training"].append(total_loss / steps_per_epoch)
            with torch.no_grad():
                loss_history["validation"].append(
                    _compute_mean_loss(networks.compute_logits(validation_x), validation_y).item()
                )
            self.monitor.report_progress(
                stage, epoch + 1, MAX_EPOCHS, {name: (*curve,) for name, curve in loss_history.items()}
            )
            if loss_history["validation"][-1] <= _MAX_VALIDATION_LOSS_RATIO * min(loss_history["validation"]):
                best_networks, best_epoch = networks.copy(), epoch
            elif epoch - best_epoch >= _EARLY_STOPPING_EPOCHS:
                break
        predictions = best_networks.compute_logits(validation_x).argmax(dim=2).numpy()
        return TrainingResult(
            best_networks,
            config,
            loss_history,
            loss_history["validation"][best_epoch],
            self._compute_recalls(predictions),
        )

    def _gather_rows(self, row_indices: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return copies of the inputs and classes of `row_indices` (folds × rows). NumPy gathers faster than torch."""
        inputs, classes = self.values.take(row_indices, axis=0), self.class_indices.take(row_indices)
        return torch.from_numpy(inputs), torch.from_numpy(classes)

    def _sample_training_rows(self, cumulative_weights: np.ndarray, row_count: int) -> np.ndarray:
        """Return `row_count` row indices per network, drawn by weighted systematic sampling."""
        samples = []
        for rows, boundaries in zip(self.training_indices, cumulative_weights, strict=True):
            sample_points = (np.arange(row_count) + self.rng.random()) / row_count * boundaries[-1]
            samples.append(rows[np.searchsorted(boundaries, sample_points)])
        return self.rng.permuted(np.array(samples), axis=1)

    def _compute_recalls(self, predictions: np.ndarray) -> np.ndarray:
        """Return the recall of each class that has enough validation rows. `predictions` is folds × rows."""
        true_classes = self.class_indices[self.validation_indices].ravel()
        counts = np.bincount(true_classes)
        has_enough_rows = counts >= min(FOLD_COUNT, counts.max())
        return (
            np.bincount(true_classes, predictions.ravel() == true_classes)[has_enough_rows]
            / counts[has_enough_rows]
        )


def _augment_inputs(x: Tensor, config: TrainingConfig, generator: torch.Generator) -> Tensor:
    """Add noise to `x` in place, mask random inputs in `config.masked_row_fraction` of its rows, and return it."""
    noise_bound = config.noise_std * 3**0.5  # uniform noise works as well as normal, and is faster to draw
    x += torch.empty_like(x).uniform_(-noise_bound, noise_bound, generator=generator)
    if config.masked_row_fraction:
        keep_probability = x.new_empty(*x.shape[:2], 1).uniform_(
            0, 1 / config.masked_row_fraction, generator=generator
        )
        x *= torch.empty_like(x).uniform_(generator=generator) < keep_probability
    return x


def _compute_mean_loss(logits: Tensor, y: Tensor) -> Tensor:
    """Return the mean cross-entropy of `logits` (folds × rows × classes) for the classes `y` (folds × rows)."""
    return cross_entropy(logits.transpose(1, 2), y)


class _Optimizer:
    """AdamW with a linearly decaying learning rate, followed by ridge and group-lasso shrinkage of the first layer."""

    def __init__(self, networks: FoldNetworks, config: TrainingConfig) -> None:
        self._config = config
        self._parameters = [tensor.requires_grad_() for tensor in networks.weights + networks.biases]
        self._first_moments = [torch.zeros_like(tensor) for tensor in self._parameters]
        self._second_moments = [torch.zeros_like(tensor) for tensor in self._parameters]
        self._step_counts = [tensor.new_zeros(()) for tensor in self._parameters]

    def step(self, loss: Tensor, progress: float) -> None:
        """Update the parameters. `progress` is the fraction of the maximum number of steps already taken."""
        config = self._config
        learning_rate = _LEARNING_RATE * (1 - progress)
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, self._parameters)]
        with torch.no_grad():
            adamw(
                self._parameters,
                gradients,
                self._first_moments,
                self._second_moments,
                [],
                self._step_counts,
                fused=True,
                amsgrad=False,
                maximize=False,
                lr=learning_rate,
                beta1=0.9,
                beta2=0.99,
                eps=config.epsilon,
                weight_decay=_WEIGHT_DECAY,
            )
            first_layer = self._parameters[0].mul_(1 - learning_rate * config.ridge_penalty)
            # The lasso penalty ramps up, because an interaction's inputs appear useless until it is learned.
            if shrinkage := learning_rate * config.group_lasso_penalty * min(1, 2 * progress):
                first_layer.mul_((1 - shrinkage / first_layer.norm(dim=2, keepdim=True)).clamp_min_(0))
