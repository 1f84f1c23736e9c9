"""Builds the audit table, from which every median, interval and p-value of an explanation can be recomputed.

An `Explanation` stores neither each item's cross-validation fold nor the loss differences (gains) of non-members, so
the classifier is trained again with the same seed. docs/explaining.md defines the columns.
"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..config import ClusteringConfig
from ..errors import TrendtuiError
from ..messages import Message
from ..preprocessing import Features
from ..progress import NULL_MONITOR, ProgressMonitor
from .cluster_explanation import initialize_cluster_explanations
from .explanation_types import Explanation
from .profiles import validate_cluster_labels
from .torch_import import wait_for_torch_import

if TYPE_CHECKING:
    from .explainer import Explainer

_RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE = 1e-4, 1e-6  # for float32 losses


def build_audit_frame(
    features: Features,
    labels: np.ndarray,
    items: Sequence[str],
    settings: ClusteringConfig,
    explanation: Explanation,
    monitor: ProgressMonitor = NULL_MONITOR,
) -> pd.DataFrame:
    """Return one row per tested cluster, effect and item. The column `cluster` holds labels.

    Raise `TrendtuiError` if nothing was tested, or if training again does not reproduce `explanation`.
    """
    labels = validate_cluster_labels(features, labels)
    clusters = initialize_cluster_explanations(features, labels, settings.alpha, monitor)
    if not any(cluster.is_tested for cluster in clusters):
        raise TrendtuiError("No group could be tested, so there are no loss differences to export.")
    wait_for_torch_import(monitor)
    from .explainer import Explainer

    explainer = Explainer(features, labels, clusters, settings, monitor)
    recomputed = explainer.explain_first_order()
    if recomputed.is_pending:
        recomputed = explainer.add_interactions(recomputed)
    if not _have_equal_statistics(recomputed, explanation):
        raise TrendtuiError(
            Message(
                "The saved explanation comes from another version or machine, and its loss differences cannot be "
                "reproduced here. Pass another --seed, which explains the same groups again."
            )
        )
    tested_labels = [cluster.label for cluster in clusters if cluster.is_tested]
    frames = _iter_effect_frames(explainer, tested_labels, np.array(items, dtype=object))
    return pd.concat(frames, ignore_index=True)


def _iter_effect_frames(
    explainer: "Explainer", labels: list[int], items: np.ndarray
) -> Iterator[pd.DataFrame]:
    """Yield the audit rows of each feature and each significant interaction, for the clusters `labels`."""
    from .feature_tests import FirstOrderGains
    from .network import use_single_torch_thread

    inputs = explainer.inputs
    with use_single_torch_thread():
        gains = FirstOrderGains.from_model(explainer.model, explainer.beta, keep_class_gains=True)
    assert gains.class_gains is not None

    def build_frame(
        label: int, features: Sequence[str], rows: np.ndarray, differences: np.ndarray, **columns: object
    ) -> pd.DataFrame:
        item_indices = inputs.item_indices[rows]
        common_columns = {
            "cluster": label,
            "feature": " × ".join(features),
            "order": len(features),
            "item": items[item_indices],
            "fold": explainer.model.fold_indices[rows] + 1,
            "member": inputs.class_indices[rows] == inputs.class_labels.index(label),
            "loss_difference": differences.astype(float),
        }
        return pd.DataFrame(common_columns | columns, item_indices).sort_index()

    for label in labels:
        for j, name in enumerate(inputs.feature_names):
            yield build_frame(
                label,
                [name],
                np.arange(len(inputs.item_indices)),
                gains.class_gains[j, :, inputs.class_labels.index(label)],
                observed=inputs.is_observed[j],
                test_count=explainer.first_order_test_count,
                categorical=gains.is_categorical[j],
            )
        for result in explainer.interaction_results.get(label, ()):
            yield build_frame(
                label,
                result.effect.features,
                result.member_indices,
                result.gains,
                observed=result.is_observed,
                test_count=result.test_count,
                categorical=False,
                **{f"needs_{number}": mask for number, mask in enumerate(result.is_necessary, start=1)},
            )


def _have_equal_statistics(first: Explanation, second: Explanation) -> bool:
    """Return whether both explanations have the same effects, with equal medians and p-values up to rounding."""
    first_statistics, second_statistics = (
        {
            (cluster.label, effect.features): (effect.median, effect.p)
            for cluster in explanation.clusters
            for effect in cluster.effects
        }
        for explanation in (first, second)
    )
    return first_statistics.keys() == second_statistics.keys() and all(
        np.allclose(values, second_statistics[key], _RELATIVE_TOLERANCE, _ABSOLUTE_TOLERANCE)
        for key, values in first_statistics.items()
    )
