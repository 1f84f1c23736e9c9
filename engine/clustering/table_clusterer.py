"""Clusters table rows: `table_model_selection` fits a `CentroidModel` at each k, and `table_validation` validates it.

Each k is also cross-validated here. The rows are split in two, and k-means is fitted on each half and scored on the
other. The same procedure on a single Gaussian, which has no clusters, gives the null baseline.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..cache import cached_property
from ..config import CONSENSUS_METHOD, MAX_K, USER_LABELS, ClusteringConfig
from ..decomposition import (
    Decomposition,
    build_decomposition_from_labels,
    center_and_scale,
    compute_centroids,
    compute_squared_distances,
    compute_ward_labels,
    map_labels,
    run_lloyd,
)
from ..parallel import map_in_threads
from ..preprocessing import PreprocessedData
from ..progress import ProgressMonitor
from .canonical_order import OrderedTable
from .centroid_model import CentroidModel
from .cluster_metrics import compute_adjusted_rand_index
from .clustering_results import (
    ClusterAssignment,
    ClusteringResult,
    CrossValidationScore,
    ValidationResult,
    build_assignment_from_memberships,
)
from .label_alignment import compute_label_mapping
from .table_model_selection import MIN_CLUSTER_SIZE, TableSample, fit_segment_model, fit_surrogate_model
from .table_validation import BoundaryCounts, validate_table_clustering

SPLIT_COUNT = 6  # random splits of the table into two halves
NULL_SPLIT_COUNT = 3  # splits of a Gaussian sample with the table's correlations


class TableClusterer:
    """The `Clusterer` for a table. `user_settings` holds the user's options, without defaults applied.

    The clusters at one k and their validation do not depend on which other ks were requested.
    """

    def __init__(
        self, preprocessed: PreprocessedData, user_settings: ClusteringConfig, monitor: ProgressMonitor
    ) -> None:
        self._preprocessed, self._user_settings, self._monitor = preprocessed, user_settings, monitor
        self._ordered_data = OrderedTable(preprocessed)
        self._transform = preprocessed.transform if user_settings.transform or user_settings.preset else None
        self._sample = TableSample(self._ordered_data, self._transform, monitor)

    @cached_property
    def ks(self) -> list[int]:
        """The candidate ks: those in the settings and, unless the user fixed them, all up to the best k plus one."""
        ks = self._preprocessed.settings.ks
        if self._user_settings.ks or self._user_settings.preset or not (mixtures := self._sample.mixtures):
            return list(ks)
        return sorted({*ks, *range(2, min(mixtures.best_k + 1, MAX_K) + 1)})

    def select_k(self) -> int:
        if (mixtures := self._sample.mixtures) and mixtures.best_k in self.ks:
            return mixtures.best_k
        # A larger k explains more variance but is less stable, so the product balances the two.
        scores = self.get_cross_validation_scores()
        return (
            max(scores, key=lambda score: score.explained_variance_ratio * score.stability).k
            if scores
            else self.ks[0]
        )

    def fit_clusterings(
        self, ks: Sequence[int], reference_fits: Sequence[Decomposition]
    ) -> list[ClusteringResult]:
        """Return the clustering at each of `ks`, with labels aligned to `reference_fits` and to the preceding ks."""
        data, sample, monitor = self._ordered_data, self._sample, self._monitor
        mixtures, points = sample.mixtures.models if sample.mixtures else {}, sample.segment_points

        def fit_model_for_k(k: int) -> CentroidModel:
            monitor.check_cancelled()
            return mixtures.get(k) or fit_segment_model(sample.segment_features, points, k)

        fits, results = list(reference_fits), list[ClusteringResult]()
        for k, model in zip(ks, list(map_in_threads(fit_model_for_k, ks)), strict=True):
            monitor.report_progress("Assigning items", len(results), len(ks))
            prediction = model.predict(sample.all_values, monitor)
            labels = data.restore_row_order(prediction.labels)
            probabilities = data.restore_row_order(prediction.probabilities)
            label_mapping = compute_label_mapping(labels, k, CONSENSUS_METHOD, fits)
            labels = map_labels(labels, label_mapping)
            probabilities = probabilities[:, np.argsort(label_mapping)]
            fits.append(
                build_decomposition_from_labels(
                    self._preprocessed.matrix, CONSENSUS_METHOD, labels, k, probabilities
                )
            )
            assignment = build_assignment_from_memberships(fits[-1], self._collect_votes(k))
            results.append(ClusteringResult(fits[-1], assignment, model.relabel_clusters(label_mapping, k)))
        return results

    def get_cross_validation_scores(self) -> tuple[CrossValidationScore, ...]:
        return self._cross_validation[0]

    def validate_clustering(self, fit: Decomposition) -> ValidationResult:
        labels = fit.labels[self._ordered_data.row_order][self._sample.row_indices]
        return validate_table_clustering(
            self._sample, self._preprocessed.features, labels, fit.method == USER_LABELS
        )

    def describe_assignment(self, assignment: ClusterAssignment) -> tuple[str, ...]:
        return ()

    def fit_model(self, fit: Decomposition) -> CentroidModel:
        """Fit a model to labels that have none: the user's, another method's, or those of an older saved analysis."""
        labels = fit.labels[self._ordered_data.row_order]
        sample = TableSample(self._ordered_data, self._transform, self._monitor, labels)
        return fit_surrogate_model(sample, labels[sample.row_indices], len(fit.trends))

    def _collect_votes(self, k: int) -> np.ndarray | None:
        """Return the label from each cross-validation half (items × halves), with -1 for rows outside the sample."""
        if (sample_votes := self._cross_validation[1].get(k)) is None:
            return None
        votes = np.full((len(self._ordered_data.row_order), sample_votes.shape[1]), -1, np.int16)
        votes[self._sample.row_indices] = sample_votes
        return self._ordered_data.restore_row_order(votes)

    @cached_property
    def _cross_validation(self) -> tuple[tuple[CrossValidationScore, ...], dict[int, np.ndarray]]:
        sample, mixtures = self._sample, self._sample.mixtures
        points = (
            sample.model_features.compute_points(mixtures.models[mixtures.best_k])
            if mixtures
            else sample.segment_points
        )
        ks = [k for k in self.ks if 1 < k <= len(points) // MIN_CLUSTER_SIZE]
        return _cross_validate_kmeans(points, ks, self._monitor) if ks else ((), {})


class _SplitResult(NamedTuple):
    """The scores of k-means fitted on each half of the rows and evaluated on the other, with one entry per k."""

    adjusted_rand_index: np.ndarray
    explained_variance_ratio: np.ndarray
    boundary_density: np.ndarray
    labels: np.ndarray  # ks × 2 halves × rows


def _cross_validate_kmeans(
    points: np.ndarray, ks: Sequence[int], monitor: ProgressMonitor
) -> tuple[tuple[CrossValidationScore, ...], dict[int, np.ndarray]]:
    """Return the score at each k and, by k, the label that each half predicts for every row (rows × halves)."""
    singular_values = np.linalg.svd(points, compute_uv=False)

    def run_split(split_index: int) -> _SplitResult:
        monitor.report_progress(
            "Testing whether the groups come back", split_index, SPLIT_COUNT + NULL_SPLIT_COUNT
        )
        rng = np.random.default_rng(split_index)
        rows = (
            points
            if split_index < SPLIT_COUNT
            else center_and_scale(rng.normal(size=(len(points), len(singular_values))) * singular_values)
        )
        return _evaluate_split(rows, ks, rng)

    splits = list(map_in_threads(run_split, range(SPLIT_COUNT + NULL_SPLIT_COUNT)))
    real_results = _SplitResult(*map(np.array, zip(*splits[:SPLIT_COUNT], strict=True)))
    null_results = _SplitResult(*map(np.array, zip(*splits[SPLIT_COUNT:], strict=True)))
    scores = tuple(
        CrossValidationScore(
            k,
            stability=float(real_results.adjusted_rand_index[:, k_index].mean()),
            null_stability=float(null_results.adjusted_rand_index[:, k_index].mean()),
            explained_variance_ratio=float(real_results.explained_variance_ratio[:, k_index].mean()),
            null_explained_variance_ratio=float(null_results.explained_variance_ratio[:, k_index].mean()),
            null_standard_error=float(null_results.explained_variance_ratio[:, k_index].std(ddof=1)),
            boundary_density=float(real_results.boundary_density[:, k_index].mean()),
        )
        for k_index, k in enumerate(ks)
    )
    return scores, {
        k: real_results.labels[:, k_index].reshape(-1, len(points)).T for k_index, k in enumerate(ks)
    }


def _evaluate_split(points: np.ndarray, ks: Sequence[int], rng: np.random.Generator) -> _SplitResult:
    """Split the rows randomly into two halves, and run k-means on each half at every k."""
    is_first_half = rng.permutation(len(points)) % 2 == 0
    labels = np.empty((len(ks), 2, len(points)), np.int16)
    inertia, boundary_density = np.zeros((2, len(ks)))
    for half_index, is_training in enumerate((is_first_half, ~is_first_half)):
        training_points = points[is_training]
        for k_index, run in enumerate(
            run_lloyd(
                training_points,
                [
                    compute_centroids(training_points, ward_labels)
                    for ward_labels in compute_ward_labels(training_points, ks, rng)
                ],
            )
        ):
            distances = compute_squared_distances(points, run.centroids)
            labels[k_index, half_index] = distances.argmin(axis=1)
            inertia[k_index] += distances[~is_training].min(axis=1).sum(dtype=float)
            centroid_distances = compute_squared_distances(run.centroids, run.centroids)
            boundary_density[k_index] += (
                BoundaryCounts.from_distances(distances[~is_training], centroid_distances).boundary_density
                / 2
            )
    rand_indices = np.array([compute_adjusted_rand_index(*half_labels) for half_labels in labels])
    # The mean squared norm of the points is 1, so their total sum of squares equals their count.
    return _SplitResult(rand_indices, 1 - inertia / len(points), boundary_density, labels)
