"""Fits the clusters of a table at each k, and selects k.

Gaussian mixtures with a shared covariance are compared by integrated completed likelihood (ICL). If a single Gaussian
fits as well, the table is a continuum without clusters, and k-means partitions it into segments.

A small cluster could be a tail or a few outliers, so it must pass limits on size and likelihood. A minority group that
a gap in one column separates (see `column_mixture`) is exempt from them, and initializes a cluster of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from ..cache import cached_property
from ..config import MAX_K
from ..decomposition import (
    SketchedMatrix,
    center_and_scale,
    compute_centroids,
    compute_ward_labels,
    encode_one_hot,
    find_nearest_centroids,
    initialize_kmeans_plusplus,
    relabel_by_size,
    run_lloyd,
    sample_row_indices,
)
from ..preprocessing import ColumnMixtures, FeatureScaler, MinorityGroup, RobustScale, fit_column_mixtures
from ..progress import ProgressMonitor
from .canonical_order import OrderedTable
from .centroid_model import (
    MAX_FULL_COVARIANCE_COLUMNS,
    VARIANCE_REGULARIZATION,
    CentroidModel,
    compute_cluster_means,
    compute_squared_mahalanobis,
    fit_centroid_model,
    impute_conditional_means,
    iter_missing_blocks,
)

MAX_SAMPLE_ROWS = 3_000  # a larger table is sampled, for speed
EXTRA_ROWS_PER_CLUSTER = 30  # added from each known cluster, because the sample might miss a small one
# A row is excluded from the mixtures if a value is this far from its column's median, in `RobustScale` units.
MAX_ROBUST_DISTANCE = 5
# If more rows are excluded, as with real financial ratios, a mixture would describe only the tails.
MAX_OUTLIER_FRACTION = 0.05
# Long tails have gaps by chance. Only minority groups with a higher gain can account for excess outliers.
DECISIVE_LIKELIHOOD_GAIN = 10
MIN_ROWS_PER_COLUMN = 3  # with fewer, any subset of the rows is linearly separable from the rest
MIN_CLUSTER_FRACTION, MIN_CLUSTER_SIZE = 0.02, 5  # a smaller mixture component is only a few outliers
SUFFICIENT_CLUSTER_SIZE = 15  # a cluster needs one member per column, up to this limit
# If one cluster exceeds this fraction, the others may be only its skewed tail, and must add this much ICL per row.
DOMINANT_CLUSTER_FRACTION, MIN_GAIN_WITH_DOMINANT_CLUSTER = 0.85, 0.2
PENALTY_PER_CLUSTER = 0.05  # the ICL per row that an additional cluster must add to be worth reporting
# Every k up to `MAX_EXHAUSTIVE_K` is tried. The search then stops `K_LOOKAHEAD` past the best k.
MAX_EXHAUSTIVE_K, K_LOOKAHEAD = 8, 3
MAX_EM_ITERATIONS, MAX_KMEANS_ITERATIONS = 15, 30
EM_TOLERANCE = 0.01  # EM stops when no row's probability changes by this much
INIT_COUNT = 4  # random initializations of k-means


class TableSample:
    """A sample of a table's rows in canonical order, with their scores under each scaler."""

    def __init__(
        self,
        data: OrderedTable,
        transform: str | None,
        monitor: ProgressMonitor,
        labels: np.ndarray | None = None,
    ) -> None:
        """Sample the rows. `transform` is the user's choice, if any. With `labels`, every cluster is represented."""
        self.columns, self.all_values = data.column_names, data.get_raw_values()
        self.row_indices = sample_row_indices(len(self.all_values), MAX_SAMPLE_ROWS, np.random.default_rng(0))
        if labels is not None:
            extra_indices = [
                np.flatnonzero(labels == label)[:EXTRA_ROWS_PER_CLUSTER] for label in np.unique(labels)
            ]
            self.row_indices = np.union1d(self.row_indices, np.concatenate(extra_indices))
        self.values, self._transform, self.monitor = self.all_values[self.row_indices], transform, monitor

    @cached_property
    def segment_features(self) -> "ScaledFeatures":
        """The scores on which k-means partitions a table without mixtures into segments: by default, ranks."""
        scaling = FeatureScaler.from_values(self.columns, self.values, self._transform or "rank")
        return ScaledFeatures(scaling, scaling(self.values))

    @cached_property
    def column_mixtures(self) -> ColumnMixtures:
        return fit_column_mixtures(self.columns, self.values)

    @cached_property
    def mixture_features(self) -> "ScaledFeatures":
        """The scores for mixtures: by default from `column_mixtures`, because ranks would remove gaps."""
        if self._transform:
            return self.segment_features
        scaling = self.column_mixtures.scaling
        return ScaledFeatures(scaling, scaling(self.values))

    @cached_property
    def model_features(self) -> "ScaledFeatures":
        """The scores of the stored mixtures: by default, power-transformed unless there is a minority group.

        The log and arcsinh transforms that `column_mixtures` can select would shrink the distances of outliers.
        """
        if self._transform or self.column_mixtures.minority_groups:
            return self.mixture_features
        return self._power_features

    @property
    def validation_features(self) -> "ScaledFeatures":
        """The scores that validation tests for gaps: by default, power-transformed if there are no mixtures.

        A log or arcsinh transform would stretch a narrow peak of the density, and create spurious gaps.
        """
        return self.model_features if self._transform or self.mixtures else self._power_features

    @cached_property
    def _power_features(self) -> "ScaledFeatures":
        scaling = self.column_mixtures.power_scaling
        return ScaledFeatures(scaling, scaling(self.values))

    @cached_property
    def segment_points(self) -> np.ndarray:
        """`segment_features` as input to k-means (sampled rows × columns)."""
        return self.segment_features.compute_points()

    @cached_property
    def mixtures(self) -> "MixtureSelection | None":
        return _select_mixtures(self)


class ScaledFeatures(NamedTuple):
    """A feature scaler and the scores, or scaled values, that it gives."""

    scaling: FeatureScaler
    scores: np.ndarray  # sampled rows × columns; NaN where a value is missing

    def fit_model(self, labels: np.ndarray, k: int, *, is_euclidean: bool) -> CentroidModel:
        return fit_centroid_model(self.scaling, self.scores, labels, k, is_euclidean=is_euclidean)

    def compute_points(self, model: CentroidModel | None = None) -> np.ndarray:
        """Return the rows for k-means: imputed, centered, and whitened so that Euclidean distance matches `model`."""
        zero_labels = np.zeros(len(self.scores), int)
        model = model or self.fit_model(zero_labels, 1, is_euclidean=True)
        means = model.centroids[model.compute_logits(self.scores).argmax(axis=1)]
        points = impute_conditional_means(self.scores, means, model.precision)
        if model.metric.ndim == 2:
            return center_and_scale(points @ np.linalg.cholesky(model.metric))
        if points.shape[1] > MAX_FULL_COVARIANCE_COLUMNS:
            points = SketchedMatrix(points, MAX_K).sketch.scores
        return center_and_scale(points)


class MixtureSelection(NamedTuple):
    models: dict[int, CentroidModel]  # by k, for the mixtures without an undersized cluster
    best_k: int


@dataclass(frozen=True, eq=False)
class _Mixture:
    labels: np.ndarray
    points: np.ndarray  # the rows, whitened by the within-cluster covariance
    icl: float  # the integrated completed likelihood (Biernacki, Celeux and Govaert, 2000), per row
    has_undersized_cluster: bool
    minority_cluster_count: int  # the clusters that coincide with a column's minority group


def _select_mixtures(sample: TableSample) -> MixtureSelection | None:
    """Fit the mixtures. Return None if one Gaussian fits as well, or if there are too many columns or outliers."""
    row_count, column_count = sample.values.shape
    if column_count > min(MAX_FULL_COVARIANCE_COLUMNS, row_count / MIN_ROWS_PER_COLUMN):
        return None
    groups = sample.column_mixtures.minority_groups
    robust_distances = np.abs(RobustScale.from_values(sample.values).compute_deviations(sample.values))
    is_extreme = robust_distances > MAX_ROBUST_DISTANCE
    if _is_long_tailed(is_extreme, groups):
        return None
    scaled, is_inlier = sample.mixture_features, ~_find_outliers(is_extreme, groups)
    mixtures = _fit_mixtures_by_k(
        ScaledFeatures(scaled.scaling, scaled.scores[is_inlier]),
        [group._replace(is_member=group.is_member[is_inlier]) for group in groups],
        sample.monitor,
    )
    best_k = _select_k(mixtures)
    if best_k == 1 or _is_one_skewed_cluster(mixtures[best_k], mixtures[1]):
        return None
    models = {}
    for k, mixture in mixtures.items():
        if k > 1 and not mixture.has_undersized_cluster:
            labels = np.full(row_count, -1)
            labels[is_inlier] = relabel_by_size(mixture.labels)
            models[k] = sample.model_features.fit_model(labels, k, is_euclidean=False)
    return MixtureSelection(models, best_k)


def _find_outliers(is_extreme: np.ndarray, groups: Sequence[MinorityGroup]) -> np.ndarray:
    """Return the mask of rows with an extreme value (`is_extreme`: rows × columns) outside that column's `groups`."""
    is_unexplained = is_extreme.copy()
    for group in groups:
        is_unexplained[group.is_member, group.column_index] = False
    return np.asarray(is_unexplained.any(axis=1))


def _is_long_tailed(is_extreme: np.ndarray, groups: Sequence[MinorityGroup]) -> bool:
    """Return whether too many rows have an extreme value, unless decisive `groups` account for most of those rows."""
    decisive_groups = [group for group in groups if group.likelihood_gain > DECISIVE_LIKELIHOOD_GAIN]
    extreme_fraction = is_extreme.any(axis=1).mean()
    outlier_fraction = _find_outliers(is_extreme, decisive_groups).mean()
    return bool(
        extreme_fraction > MAX_OUTLIER_FRACTION
        and outlier_fraction > min(MAX_OUTLIER_FRACTION, extreme_fraction / 2)
    )


def _is_one_skewed_cluster(mixture: _Mixture, single_gaussian: _Mixture) -> bool:
    """Return whether `mixture` is only one dominant cluster and its tails."""
    return bool(
        np.bincount(mixture.labels).max() > DOMINANT_CLUSTER_FRACTION * len(mixture.labels)
        and mixture.icl - single_gaussian.icl < MIN_GAIN_WITH_DOMINANT_CLUSTER
        and mixture.minority_cluster_count == 0
    )


def fit_segment_model(scaled: ScaledFeatures, points: np.ndarray, k: int) -> CentroidModel:
    """Run k-means on the imputed `points`, refine the labels on the observed scores only, and fit their model."""
    labels = _run_kmeans(points, k, np.random.default_rng(k), 3 * INIT_COUNT)
    for _ in range(MAX_KMEANS_ITERATIONS):
        means = compute_cluster_means(scaled.scores, encode_one_hot(labels))
        previous_labels = labels
        labels = relabel_by_size(
            compute_squared_mahalanobis(scaled.scores, means, np.ones(means.shape[1])).argmin(axis=1)
        )
        if np.array_equal(previous_labels, labels):
            break
    return scaled.fit_model(labels, k, is_euclidean=True)


def fit_surrogate_model(sample: TableSample, labels: np.ndarray, k: int) -> CentroidModel:
    """Fit three model variants to existing `labels`, and return the one that reproduces the most of them."""
    variants = (
        (sample.segment_features, True),
        (sample.segment_features, False),
        (sample.model_features, False),
    )
    models = [scaled.fit_model(labels, k, is_euclidean=is_euclidean) for scaled, is_euclidean in variants]
    predicted_labels = np.array(
        [model.compute_logits(model.scaling(sample.values)).argmax(axis=1) for model in models]
    )
    return models[np.sum(predicted_labels == labels, axis=1).argmax()]


def _fit_mixtures_by_k(
    scaled: ScaledFeatures, groups: Sequence[MinorityGroup], monitor: ProgressMonitor
) -> dict[int, _Mixture]:
    """Return the best mixture at each k from 1. Each k is also initialized from the mixtures at k − 1 and k + 1."""
    rng, unwhitened, row_count = np.random.default_rng(0), scaled.compute_points(), len(scaled.scores)
    mixtures = {1: _fit_mixture(scaled, groups, np.zeros(row_count, int), 1)}
    for k in range(2, min(MAX_K, row_count // MIN_CLUSTER_SIZE) + 1):
        if k > MAX_EXHAUSTIVE_K and k > _select_k(mixtures) + K_LOOKAHEAD:
            break
        monitor.report_progress("Looking for groups", k, max(k, MAX_EXHAUSTIVE_K))
        whitened = mixtures[k - 1].points
        initial_labelings = [
            _run_kmeans(points, k, rng) for points in (unwhitened, mixtures[1].points, whitened)
        ]
        initial_labelings += compute_ward_labels(whitened, [k], rng)
        initial_labelings += _split_minority_group(scaled, groups, mixtures[k - 1].labels, k)
        mixtures[k] = _select_best_mixture(
            [_fit_mixture(scaled, groups, initial_labels, k) for initial_labels in initial_labelings]
        )
    for k in range(len(mixtures) - 1, 1, -1):
        monitor.check_cancelled()
        finer_labels = relabel_by_size(mixtures[k + 1].labels)
        finer_centroids = compute_centroids(mixtures[k + 1].points, finer_labels)
        # Merge the two most similar clusters.
        merged_labels = compute_ward_labels(finer_centroids, [k], rng)[0][finer_labels]
        mixtures[k] = _select_best_mixture([mixtures[k], _fit_mixture(scaled, groups, merged_labels, k)])
    return mixtures


def _split_minority_group(
    scaled: ScaledFeatures, groups: Sequence[MinorityGroup], labels: np.ndarray, k: int
) -> list[np.ndarray]:
    """Return `labels` with the one of `groups` that adds the most likelihood as cluster k − 1, or nothing if none adds.

    k-means rarely finds such a group, because halving the majority reduces the inertia more.
    """

    def compute_log_likelihood(column_index: int, labels: np.ndarray) -> float:
        scores, sizes = np.nan_to_num(scaled.scores[:, column_index]), np.bincount(labels)
        means = np.bincount(labels, scores) / np.maximum(sizes, 1)
        variance = np.var(scores - means[labels]) + VARIANCE_REGULARIZATION
        return float(-np.log(variance) / 2 - scipy.special.entr(sizes / len(labels)).sum())

    best_gain, best_labelings = 0.0, []
    for column_index, is_member, _ in groups:
        split_labels = np.where(is_member, k - 1, labels)
        gain = compute_log_likelihood(column_index, split_labels) - compute_log_likelihood(
            column_index, labels
        )
        if gain > best_gain and np.bincount(split_labels, minlength=k).min() >= MIN_CLUSTER_SIZE:
            best_gain, best_labelings = gain, [split_labels]
    return best_labelings


def _select_best_mixture(mixtures: Sequence[_Mixture]) -> _Mixture:
    return max(mixtures, key=lambda mixture: (not mixture.has_undersized_cluster, mixture.icl))


def _select_k(mixtures: dict[int, _Mixture]) -> int:
    """Return the k with the highest penalized ICL, or 1 if no mixture is better than a single Gaussian."""
    candidates = [
        k
        for k, mixture in mixtures.items()
        if mixture.icl > mixtures[1].icl and not mixture.has_undersized_cluster
    ]
    return max(
        candidates,
        key=lambda k: mixtures[k].icl - PENALTY_PER_CLUSTER * (k - mixtures[k].minority_cluster_count),
        default=1,
    )


def _fit_mixture(
    scaled: ScaledFeatures, groups: Sequence[MinorityGroup], initial_labels: np.ndarray, k: int
) -> _Mixture:
    """Run expectation-maximization from `initial_labels`. scikit-learn's `GaussianMixture` does not accept NaN."""
    scores, regularization = scaled.scores, scaled.scaling.quantization_variance + VARIANCE_REGULARIZATION
    (row_count, column_count), probabilities = scores.shape, encode_one_hot(initial_labels, k).T.astype(float)
    is_missing = np.isnan(scores)
    points = np.where(is_missing, probabilities @ compute_cluster_means(scores, probabilities.T), scores)
    for _ in range(MAX_EM_ITERATIONS):
        sizes = probabilities.sum(axis=0) + 1e-9
        means = probabilities.T @ points / sizes[:, None]
        covariance = (points.T @ points - means.T * sizes @ means) / row_count + np.diag(regularization)
        precision = np.linalg.inv(covariance)
        log_odds = np.log(sizes / row_count) - compute_squared_mahalanobis(scores, means, precision) / 2
        previous_probabilities, probabilities = probabilities, scipy.special.softmax(log_odds, axis=1)
        points = impute_conditional_means(scores, probabilities @ means, precision)
        if np.abs(probabilities - previous_probabilities).max() < EM_TOLERANCE:
            break
    log_volume = np.linalg.slogdet(covariance)[1] + precision.diagonal() @ regularization
    missing_log_volume = sum(
        np.linalg.slogdet(blocks)[1].sum() for *_, blocks in iter_missing_blocks(is_missing, precision)
    )
    log_volume += missing_log_volume / row_count
    parameter_count = k * (column_count + 1)
    icl = (
        np.sum(probabilities * log_odds) / row_count
        - log_volume / 2
        - parameter_count * np.log(row_count) / (2 * row_count)
    )
    labels = log_odds.argmax(axis=1)
    is_minority_group = _match_minority_groups(labels, k, groups)
    is_undersized = np.bincount(labels, minlength=k) < _compute_min_cluster_size(row_count, column_count)
    return _Mixture(
        labels,
        center_and_scale(points @ np.linalg.cholesky(precision)),
        float(icl),
        has_undersized_cluster=bool((is_undersized & ~is_minority_group).any()),
        minority_cluster_count=int(is_minority_group.sum()),
    )


def _match_minority_groups(labels: np.ndarray, k: int, groups: Sequence[MinorityGroup]) -> np.ndarray:
    """Return the mask of the k clusters that share most of their rows with one of `groups`, and most of its rows."""
    sizes, is_matched = np.bincount(labels, minlength=k), np.zeros(k, bool)
    for group in groups:
        shared_counts = np.bincount(labels[group.is_member], minlength=k)
        is_matched |= 2 * shared_counts > np.maximum(sizes, shared_counts.sum())
    return is_matched & (sizes >= MIN_CLUSTER_SIZE)


def _compute_min_cluster_size(row_count: int, column_count: int) -> float:
    """Return the minimum cluster size. It grows with `column_count`, because many columns separate any few rows."""
    return max(
        MIN_CLUSTER_SIZE,
        MIN_CLUSTER_FRACTION * row_count,
        min(column_count, SUFFICIENT_CLUSTER_SIZE, row_count / 10),
    )


def _run_kmeans(
    points: np.ndarray, k: int, rng: np.random.Generator, init_count: int = INIT_COUNT
) -> np.ndarray:
    initial_centroids = [
        *initialize_kmeans_plusplus(points, k, init_count, rng),
        compute_centroids(points, compute_ward_labels(points, [k], rng)[0]),
    ]
    best_run = min(run_lloyd(points, initial_centroids, MAX_KMEANS_ITERATIONS), key=lambda run: run.inertia)
    return relabel_by_size(find_nearest_centroids(points, best_run.centroids))
