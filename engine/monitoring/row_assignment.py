"""Assigns new rows to the clusters of a saved table, with the values that explain each assignment."""

import numpy as np
import pandas as pd

from ..analysis import Analysis
from ..clustering import CentroidModel
from ..dataset import Dataset, Diagnostic
from ..decomposition import Decomposition, find_runner_up_labels, take_by_label
from ..diagnostics import format_count
from ..preprocessing import RobustScale
from ..progress import ProgressMonitor
from .compatibility import (
    check_required_columns,
    extract_model_features,
    get_member_features,
    report_unknown_categories,
)
from .monitoring_results import Assignments
from .reason_codes import compute_cluster_medians, select_top_reasons

MIN_TRAINING_ACCURACY = 0.9  # a model that reproduces a smaller fraction of its labels triggers a warning


def assign_rows(
    model: CentroidModel, saved: Analysis, fit: Decomposition, new_dataset: Dataset, monitor: ProgressMonitor
) -> Assignments:
    """Return the label, confidence and reasons of each row of `new_dataset` under `model`, the model of `fit`."""
    check_required_columns(model.scaling.columns, new_dataset)
    values, diagnostics = extract_model_features(model.scaling, new_dataset)
    member_values = get_member_features(model.scaling, saved)
    prediction = model.predict(values, monitor)
    saved_labels = _get_unchanged_member_labels(saved, fit, member_values, new_dataset, values)
    labels, nearest_labels = (
        np.where(saved_labels >= 0, saved_labels, predicted_labels)
        for predicted_labels in (prediction.labels, prediction.nearest_labels)
    )
    if incomplete_count := int(np.isnan(values).any(axis=1).sum()):
        diagnostics.append(
            Diagnostic(
                "gap",
                f"{format_count(incomplete_count, 'item')} with missing values: placed by the values given.",
            )
        )
    diagnostics += _check_training_accuracy(model, member_values, fit.labels, monitor)
    diagnostics += report_unknown_categories(saved, new_dataset)

    is_unassigned, has_enough_data = labels < 0, nearest_labels >= 0
    weights = _compute_reason_weights(model, values, nearest_labels, is_unassigned)
    extremeness = RobustScale.from_values(member_values).compute_extremeness(values)
    is_extreme = extremeness.any(axis=1) & has_enough_data
    weights[is_extreme] = extremeness[is_extreme]
    weights[~has_enough_data] = 0
    medians = compute_cluster_medians(member_values, fit.labels, len(fit.trends))
    reasons = select_top_reasons(model.scaling.columns, weights, values, medians, nearest_labels)
    runner_up_labels = np.where(
        has_enough_data, find_runner_up_labels(prediction.probabilities, nearest_labels), -1
    )
    memberships = prediction.probabilities * ~is_unassigned[:, None]
    return Assignments(
        new_dataset,
        labels,
        nearest_labels,
        runner_up_labels,
        take_by_label(memberships, labels),
        is_extreme,
        reasons,
        memberships,
        tuple(diagnostics),
    )


def _compute_reason_weights(
    model: CentroidModel, values: np.ndarray, nearest_labels: np.ndarray, is_unassigned: np.ndarray
) -> np.ndarray:
    """Return how much each value (rows × columns) explains the row's cluster, or why the row is unassigned."""
    scores, centroids = model.scaling(values), model.centroids[nearest_labels]
    # A column's weight grows as its score moves from the mean towards the centroid, and is capped at the centroid.
    weights = np.minimum(scores * centroids, centroids**2)
    unclipped = scores[is_unassigned] + model.scaling.extrapolate_excess(values[is_unassigned])
    weights[is_unassigned] = np.abs(model.compute_residuals(unclipped, nearest_labels[is_unassigned])[0])
    return weights


def _get_unchanged_member_labels(
    saved: Analysis, fit: Decomposition, member_values: np.ndarray, new_dataset: Dataset, values: np.ndarray
) -> np.ndarray:
    """Return the saved label of each new row that is a saved item with unchanged values, and -1 for other rows.

    This matters if the model does not reproduce every label, as with user-supplied labels.
    """
    member_indices = pd.Index(saved.preprocessed.items).get_indexer(pd.Index(new_dataset.items))
    is_unchanged = np.isclose(member_values[member_indices], values, atol=0, equal_nan=True).all(axis=1)
    return np.where((member_indices >= 0) & is_unchanged, fit.labels[member_indices], -1)


def _check_training_accuracy(
    model: CentroidModel, member_values: np.ndarray, labels: np.ndarray, monitor: ProgressMonitor
) -> list[Diagnostic]:
    """Return a warning if `model` reproduces less than `MIN_TRAINING_ACCURACY` of the saved `labels`."""
    monitor.check_cancelled()
    predicted_labels = model.compute_logits(model.scaling(member_values[labels >= 0])).argmax(axis=1)
    if (accuracy := np.mean(predicted_labels == labels[labels >= 0])) >= MIN_TRAINING_ACCURACY:
        return []
    message = (
        f"The numbers do not settle these groups: only {accuracy:.0%} of the saved members are nearest to their "
        "own. Expect the same of new items, and go by their confidence."
    )
    return [Diagnostic("suspicious", message)]
