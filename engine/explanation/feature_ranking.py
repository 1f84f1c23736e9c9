"""Ranks the features by how much they differ between clusters, or by their loadings on the principal axes."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..decomposition import Decomposition, compute_pca_embedding
from ..preprocessing import Features, PreprocessedData


class FeatureContrasts(NamedTuple):
    """The most discriminative features. Each array has one value per entry of `feature_names`."""

    feature_names: list[str]  # by descending variance between clusters
    # By label: the cluster's mean, in standard deviations from the overall mean.
    z_scores: dict[int, np.ndarray]
    medians: dict[int, np.ndarray]  # by label, in the data's original units


class AxisLoading(NamedTuple):
    feature: str
    loading: float


def get_feature_contrasts(features: Features, fit: Decomposition, max_features: int) -> FeatureContrasts:
    """Return the `max_features` features that differ most between the clusters. The latest result is cached."""
    return features.cache.get_latest(
        _compute_feature_contrasts,
        (fit, max_features),
        lambda: _compute_feature_contrasts(features, fit, max_features),
    )


def _compute_feature_contrasts(features: Features, fit: Decomposition, max_features: int) -> FeatureContrasts:
    labels = list(fit.cluster_sizes)
    member_mask = fit.labels == np.array(labels, dtype=int)[:, None]  # clusters × items
    sizes, scaled = member_mask.sum(axis=1), features.matrix
    z_scores = (member_mask @ scaled / sizes[:, None] - scaled.mean(axis=0)) / scaled.std(axis=0).clip(1e-12)
    feature_indices = np.argsort(-(sizes @ z_scores**2), kind="stable")[:max_features]
    medians = pd.DataFrame(features.raw[:, feature_indices]).groupby(fit.labels).median()
    return FeatureContrasts(
        [features.names[feature_index] for feature_index in feature_indices],
        dict(zip(labels, z_scores[:, feature_indices], strict=True)),
        {label: medians.loc[label].to_numpy() for label in labels},
    )


def rank_axis_loadings(preprocessed: PreprocessedData, max_features: int) -> list[list[AxisLoading]]:
    """Return, for each of the first two principal axes, the `max_features` loadings of largest magnitude."""
    features = preprocessed.features
    return [
        [
            AxisLoading(features.names[feature_index], float(loadings[feature_index]))
            for feature_index in np.argsort(-np.abs(loadings))[:max_features]
        ]
        for loadings in compute_pca_embedding(preprocessed).T @ features.matrix
    ]
