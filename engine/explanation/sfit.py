"""Provides the Single Feature Introduction Test (SFIT) of Horel and Giesecke (2019), for any model and loss."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..errors import TrendtuiError
from .hierarchical_testing import EffectList, FeatureSet, HierarchicalTest

# The limits on one call of the user's `predict`, which bound its memory.
_MAX_CELLS_PER_CALL = 1_000_000
_MAX_ROWS_PER_CALL = 32_768


def sfit(
    predict: Callable[[Any], Any],
    loss: Callable[[Any, np.ndarray], ArrayLike],
    x: ArrayLike,
    y: ArrayLike,
    alpha: float = 0.01,
    beta: float = 0.001,
    order: int = 2,
) -> EffectList:
    """Find the features and interactions, up to `order`, that lower a trained model's loss.

    `x` is rows × features, held out from training and centered, since a feature is masked by setting it
    to 0. `loss(predict(x), y)` must return one number per row. `predict` may receive more or fewer rows than `x`
    has. Each interval is exact, at level `1 − alpha`. No p-value is corrected for the number of tests. `beta` is
    the fraction of the loss that a feature must save, and `order` the largest number of features in an interaction.

    If `x` is a data frame, each effect's `features` are its column labels. `predict` receives arrays, unless
    it is a method of a scikit-learn model that was fitted on a data frame.
    """
    _validate_parameters(alpha, beta, order)
    inputs, targets = _validate_arrays(x, y)
    row_count, feature_count = inputs.shape
    feature_names = list(x.columns) if isinstance(x, pd.DataFrame) else list(range(feature_count))
    model = getattr(predict, "__self__", None)
    expects_data_frames = isinstance(x, pd.DataFrame) and hasattr(model, "feature_names_in_")
    rows_per_call = max(1, min(_MAX_ROWS_PER_CALL, _MAX_CELLS_PER_CALL // feature_count))

    def compute_losses(feature_sets: Sequence[FeatureSet]) -> np.ndarray:
        masks = np.zeros((len(feature_sets), feature_count), dtype=bool)
        for mask, feature_set in zip(masks, feature_sets, strict=True):
            mask[list(feature_set)] = True
        flat_losses = np.empty(len(feature_sets) * row_count)
        for start in range(0, len(flat_losses), rows_per_call):
            set_indices, row_indices = np.divmod(
                np.arange(start, min(start + rows_per_call, len(flat_losses))), row_count
            )
            masked = np.where(masks[set_indices], inputs[row_indices], 0)
            predicted = predict(
                pd.DataFrame(masked, columns=feature_names) if expects_data_frames else masked
            )
            flat_losses[start : start + len(row_indices)] = _validate_row_losses(
                loss(predicted, targets[row_indices]), len(row_indices)
            )
        return flat_losses.reshape(len(feature_sets), row_count)

    test = HierarchicalTest(compute_losses, row_count, feature_count, alpha, beta, confidence_level=1 - alpha)
    effects = test.test_orders(order)
    effects[:] = [
        replace(effect, features=tuple(feature_names[j] for j in effect.columns)) for effect in effects
    ]
    return effects


def _validate_parameters(alpha: float, beta: float | None, order: int) -> None:
    if not 0 < alpha < 1:
        raise TrendtuiError(f"alpha must be in (0, 1), got {alpha}.")
    if beta is None:
        raise TrendtuiError("beta is None, but sfit cannot calibrate it. Pass a number with 0 <= beta < 1.")
    if not 0 <= beta < 1:
        raise TrendtuiError(f"beta must be in [0, 1), got {beta}.")
    if not isinstance(order, int | np.integer) or order < 1:
        raise TrendtuiError(f"order must be an integer >= 1, got {order!r}.")


def _validate_arrays(x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    inputs, targets = np.asarray(x), np.asarray(y)
    if inputs.dtype.kind != "f":  # float inputs keep their dtype, since a model may require float32
        try:
            inputs = inputs.astype(float)
        except (TypeError, ValueError):
            raise TrendtuiError(
                "x contains non-numeric values. One-hot encode categorical columns."
            ) from None
    if inputs.ndim != 2 or not inputs.size:
        raise TrendtuiError(f"x has shape {inputs.shape}. Pass rows × features, with at least one of each.")
    if not np.isfinite(inputs).all():
        raise TrendtuiError("x contains NaN or infinite values. Impute them as in the training data.")
    if targets.shape[:1] != inputs.shape[:1]:
        raise TrendtuiError(f"y must have {len(inputs)} rows to match x, got shape {targets.shape}.")
    return inputs, targets


def _validate_row_losses(losses: ArrayLike, row_count: int) -> np.ndarray:
    values = np.asarray(losses, dtype=float)
    if values.shape not in {(row_count,), (row_count, 1)}:
        raise TrendtuiError(
            f"loss returned shape {values.shape} for {row_count} rows. Return one number per row, "
            "and check that the predictions and y have matching shapes."
        )
    if not np.isfinite(values).all():
        raise TrendtuiError(
            "loss returned NaN or infinity. Keep it finite, for example by clipping probabilities."
        )
    return values.reshape(row_count)
