"""Runs SFIT's first-order tests, which measure the effect of each single feature on each cluster.

A row's *gain* from a feature is `(1 − beta) × baseline loss − loss`. The baseline has every input masked (set to 0),
and the other loss has only that feature restored. A positive gain counts as a *success* in the sign test.
"""

from dataclasses import dataclass, replace

import numpy as np
import scipy

from ..parallel import map_in_threads
from .hierarchical_testing import compute_gain, compute_sign_test_p_values
from .network import FOLD_COUNT, CrossFittedClassifier, FoldNetworks, use_single_torch_thread
from .significance import apply_holm_correction, compute_fisher_p_values

_ROWS_PER_TASK = 2000  # the unit of work for one thread
# The number of randomly initialized networks that calibrate beta, and the rows that each one evaluates.
_CALIBRATION_DRAW_COUNT, _MAX_CALIBRATION_ROWS = 20, 2000


@dataclass(frozen=True, eq=False)
class FirstOrderGains:
    """The gain of every single feature on every row of the classifier's inputs."""

    true_class_gains: np.ndarray  # features × rows: each row's gain for its true class
    # Features × classes: the number of rows, of any class, with a value and a positive gain for that class.
    success_counts: np.ndarray
    is_observed: np.ndarray  # features × rows
    is_categorical: np.ndarray  # by feature: whether it has several one-hot columns
    # Features × rows × classes. It is kept only on request, because of its size.
    class_gains: np.ndarray | None = None

    @classmethod
    def from_model(
        cls, model: CrossFittedClassifier, beta: float, *, keep_class_gains: bool = False
    ) -> "FirstOrderGains":
        """Evaluate `model` on each feature alone. `keep_class_gains` also stores the gains for every class."""
        class_indices, is_observed = model.inputs.class_indices, model.inputs.is_observed
        baseline_losses = np.empty((FOLD_COUNT, class_indices.max() + 1), dtype=np.float32)
        first_row_per_fold = np.unique(model.fold_indices, return_index=True)[1]
        for _, folds, losses in model.iter_loss_batches(first_row_per_fold, [()]):
            baseline_losses[folds] = losses[0]
        true_class_gains = np.empty(is_observed.shape, dtype=np.float32)
        class_gains = (
            np.empty((*is_observed.shape, baseline_losses.shape[1]), dtype=np.float32)
            if keep_class_gains
            else None
        )
        single_feature_sets = [(j,) for j in range(len(is_observed))]

        @use_single_torch_thread()
        def count_successes(task_rows: np.ndarray) -> np.ndarray:
            """Return the success counts over `task_rows`, and fill their columns of `true_class_gains`."""
            success_counts = np.zeros((len(is_observed), baseline_losses.shape[1]), dtype=int)
            for feature_slice, positions, losses in model.iter_loss_batches(task_rows, single_feature_sets):
                rows = task_rows[positions]
                gains = compute_gain(baseline_losses[model.fold_indices[rows]], losses, beta)
                true_class_gains[feature_slice, rows] = gains[:, np.arange(len(rows)), class_indices[rows]]
                if class_gains is not None:
                    class_gains[feature_slice, rows] = gains
                success_counts[feature_slice] += ((gains > 0) & is_observed[feature_slice, rows, None]).sum(
                    axis=1
                )
            return success_counts

        tasks = np.array_split(np.arange(len(class_indices)), 1 + len(class_indices) // _ROWS_PER_TASK)
        success_counts = np.zeros((len(is_observed), baseline_losses.shape[1]), dtype=int)
        for completed_count, task_counts in enumerate(map_in_threads(count_successes, tasks), start=1):
            success_counts += task_counts
            model.monitor.report_progress("Testing features", completed_count, len(tasks))
        is_categorical = (model.inputs.column_blocks >= 0).sum(axis=1) > 1
        return cls(true_class_gains, success_counts, is_observed, is_categorical, class_gains)

    def compute_p_values(self, class_index: int, member_indices: np.ndarray, test_count: int) -> np.ndarray:
        """Return each feature's p-value for one cluster: the larger of two tests, which both skip missing values.

        The paper's sign test requires a positive gain for most members. A noise feature can pass it by shifting
        one class's probability in the same direction for most items, so Fisher's exact test must also find
        positive gains more frequent among members than among the rest. Only Fisher's test is corrected for
        `test_count`: it alone controls false positives, and correcting both would reject a sector that contains
        three quarters of the members.
        """
        gains, is_observed = self.true_class_gains[:, member_indices], self.is_observed[:, member_indices]
        member_success_counts = ((gains > 0) & is_observed).sum(axis=1)
        observed_counts = is_observed.sum(axis=1)
        fisher_p_values = compute_fisher_p_values(
            member_success_counts,
            observed_counts,
            self.success_counts[:, class_index],
            self.is_observed.sum(axis=1),
        )
        corrected_p_values = apply_holm_correction(
            _adjust_for_fold_dependence(fisher_p_values, self.is_categorical), test_count
        )
        return np.maximum(
            compute_sign_test_p_values(member_success_counts, observed_counts), corrected_p_values
        )


def _adjust_for_fold_dependence(p_values: np.ndarray, is_categorical: np.ndarray) -> np.ndarray:
    """Inflate `p_values`, because each network is trained on the other folds' rows, which makes folds dependent.

    A spurious pattern in a numeric feature is learned in either direction, which doubles the p-value. A categorical
    feature has one such pattern per level, and each pair of rows counts twice, once from each row's fold, which
    doubles the variance.
    """
    doubled_variance_p_values = scipy.special.ndtr(scipy.special.ndtri(p_values) / np.sqrt(2))
    return np.maximum(2 * p_values, np.where(is_categorical, doubled_variance_p_values, 0))


def calibrate_beta(model: CrossFittedClassifier, alpha: float, rng: np.random.Generator) -> float:
    """Return the smallest power of ten at which untrained networks find less than `alpha` of the features significant.

    An untrained network has learned nothing, so each of its findings is a false positive.
    """
    inputs = model.inputs
    layer_sizes = [inputs.values.shape[1], *model.networks.hidden_layer_sizes, len(inputs.class_labels)]
    rows = rng.permutation(len(inputs.class_indices))[:_MAX_CALIBRATION_ROWS]
    feature_sets = [(), *((j,) for j in range(len(inputs.feature_names)))]
    betas = np.array([1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1])
    false_positive_rates = np.zeros(len(betas))
    for draw in range(_CALIBRATION_DRAW_COUNT):
        model.monitor.report_progress("Calibrating beta", draw, _CALIBRATION_DRAW_COUNT)
        # One network evaluates every row, because the biases of five different networks would cancel out.
        untrained = FoldNetworks.from_layer_sizes(layer_sizes, rng).copy_first_to_all_folds()
        losses = replace(model, networks=untrained).compute_true_class_losses(rows, feature_sets)
        success_counts = np.array(
            [(compute_gain(losses[0], losses[1:], beta) > 0).sum(axis=1) for beta in betas]
        )
        is_significant = compute_sign_test_p_values(success_counts, len(rows)) < alpha
        false_positive_rates += is_significant.mean(axis=1) / _CALIBRATION_DRAW_COUNT
    return float(betas[false_positive_rates < alpha].min(initial=betas[-1]))
