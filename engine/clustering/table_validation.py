"""Tests whether a table's clusters are separated by gaps, or are only segments of a continuum.

Rows are classified by cross-validation, and the number near each boundary between two clusters is compared with the
number near the centroids. The result depends only on the data and the labels, not on how the labels were obtained.
"""

from dataclasses import dataclass

import numpy as np

from ..decomposition import compute_squared_distances, encode_one_hot, relabel_by_size
from ..preprocessing import Features
from ..progress import ProgressMonitor
from .centroid_model import compute_cluster_means
from .cluster_metrics import has_two_clusters
from .clustering_results import INSUFFICIENT_CLUSTERS_MESSAGE, ValidationLevel, ValidationResult
from .column_usage import describe_used_columns
from .table_model_selection import ScaledFeatures, TableSample

FOLD_COUNT = 5
MIN_ROW_COUNT = 20  # with fewer, the counts near boundaries and centroids are dominated by noise
BAND_WIDTH = 0.25  # of the band in which rows are counted, relative to the distance between two centroids
MAX_GAP_DENSITY = 0.38  # a boundary with a lower density is a gap; a single Gaussian has about 0.5 or more
SIGNIFICANT_Z = 3.0  # standard errors by which a count must differ from its null expectation
# "strong" requires these fractions of the rows to be in separated clusters, and to be classified correctly.
MIN_STRONG_COVERAGE, MIN_STRONG_ACCURACY = 0.9, 0.9
MIN_USER_LABEL_ACCURACY = 0.75  # user-supplied clusters with a lower accuracy are reported as overlapping
MAX_CLUSTER_FRACTION = 0.9  # if one cluster is larger, the others are only its outliers
# Binary or zero-inflated columns concentrate a continuum at its two ends, which can create three spurious clusters.
MAX_DISCRETENESS, MAX_SPURIOUS_CLUSTERS = 0.05, 3
NEIGHBOR_COUNT = 5  # per row, in the test against random labels
CONTINUUM_MESSAGE = "These are segments of a continuum, with no gaps between them."
CONTINUUM_ADVICE_MESSAGE = (
    "Each describes its members, but a fresh search may cut elsewhere. Carry them forward with compare."
)


def validate_table_clustering(
    sample: TableSample, features: Features, labels: np.ndarray, is_user_labeled: bool
) -> ValidationResult:
    """Validate the `labels` of the sampled rows. `is_user_labeled` indicates that the user supplied them."""
    columns_reason = describe_used_columns(features)
    if not has_two_clusters(labels):
        return ValidationResult("none", (INSUFFICIENT_CLUSTERS_MESSAGE, columns_reason))
    if np.sum(labels >= 0) < MIN_ROW_COUNT:
        return ValidationResult("none", ("There are too few items to test these groups.", columns_reason))
    scaling, scores = sample.validation_features
    scaled = ScaledFeatures(scaling, scores[labels >= 0])
    labels = relabel_by_size(labels[labels >= 0])
    predicted_labels, counts = _cross_validate_labels(scaled, labels, sample.monitor)
    cluster_fractions = np.bincount(labels) / len(labels)
    accuracy = float(np.mean(predicted_labels == labels))
    is_separated = counts.find_separated_clusters()
    overlap_reason = (
        f"The groups' overlap is {counts.boundary_density:.2f}: 0 is a clear gap, and 0.5 or more is no gap."
    )

    level: ValidationLevel
    if not _is_predictability_significant(scaled, labels, accuracy):
        level, conclusion = "none", "Members of these groups are no more alike than groups drawn at random."
    elif is_user_labeled and accuracy < MIN_USER_LABEL_ACCURACY:
        level, conclusion = "weak", "These groups differ more than random ones would, but they overlap."
    elif not is_separated.any() and not counts.is_sparse and not sample.mixtures:
        return ValidationResult(
            "none",
            (CONTINUUM_MESSAGE, columns_reason, overlap_reason, CONTINUUM_ADVICE_MESSAGE),
            is_continuum=True,
        )
    elif not is_separated.any():
        level, conclusion = "weak", "The table is more than a continuum, but no gap parts these groups."
    elif cluster_fractions.max() > MAX_CLUSTER_FRACTION:
        level = "weak"
        conclusion = f"A gap sets a few items apart, and one group holds {cluster_fractions.max():.0%}."
    elif cluster_fractions[is_separated].sum() < MIN_STRONG_COVERAGE:
        level = "weak"
        conclusion = (
            f"Gaps set {is_separated.sum()} of the {len(cluster_fractions)} groups apart. "
            "The others run together."
        )
    elif accuracy < MIN_STRONG_ACCURACY:
        level, conclusion = "weak", "The table has gaps, but many members lie on the other side of them."
    elif (
        len(cluster_fractions) <= MAX_SPURIOUS_CLUSTERS
        and _compute_discreteness(scaled, labels) > MAX_DISCRETENESS
    ):
        level = "weak"
        conclusion = (
            "These groups look apart, but columns of mostly equal values put gaps in a continuum too."
        )
    else:
        level, conclusion = "strong", "They are clearly apart: few items lie between them."
    accuracy_reason = (
        f"When items are left out and then placed again, {accuracy:.0%} return to their own group."
    )
    return ValidationResult(level, (conclusion, columns_reason, overlap_reason, accuracy_reason))


@dataclass(frozen=True, eq=False)
class BoundaryCounts:
    """The number of rows near each cluster boundary and each centroid, counted in bands of equal width."""

    boundary_counts: np.ndarray  # clusters × clusters, counting both sides of each boundary
    centroid_counts: np.ndarray

    @classmethod
    def from_distances(cls, distances: np.ndarray, centroid_distances: np.ndarray) -> "BoundaryCounts":
        """Count rows, given squared `distances` (rows × k) and squared `centroid_distances` (k × k)."""
        k, rows = len(centroid_distances), np.arange(len(distances))
        if k < 2:
            return cls(np.zeros((1, 1)), np.zeros(1))
        nearest, runner_up = np.argsort(distances, axis=1)[:, :2].T
        # The position along the line between the two nearest centroids: 0 at the boundary, and 0.5 at the nearest.
        margin = distances[rows, runner_up] - distances[rows, nearest]
        position = margin / (2 * np.maximum(centroid_distances[nearest, runner_up], 1e-12))
        pair_counts = np.bincount(
            (nearest * k + runner_up)[position < BAND_WIDTH / 2], minlength=k * k
        ).reshape(k, k)
        return cls(
            pair_counts + pair_counts.T,
            np.bincount(nearest[np.abs(position - 0.5) < BAND_WIDTH / 2], minlength=k),
        )

    def __add__(self, other: "BoundaryCounts") -> "BoundaryCounts":
        return BoundaryCounts(
            self.boundary_counts + other.boundary_counts, self.centroid_counts + other.centroid_counts
        )

    @property
    def boundary_density(self) -> float:
        return float(_compute_boundary_density(self.boundary_counts.sum(), self.centroid_counts.sum()))

    @property
    def is_sparse(self) -> bool:
        """Whether the boundaries, taken together, are significantly less dense than the centroids."""
        return bool(_is_sparse(self.boundary_counts.sum(), self.centroid_counts.sum()))

    def find_separated_clusters(self) -> np.ndarray:
        """Return a mask of the clusters whose boundaries are much less dense than the centroids on both sides."""
        boundary_totals = self.boundary_counts.sum(axis=1)
        min_centroid_counts = np.minimum.outer(self.centroid_counts, self.centroid_counts)
        overlaps = (self.boundary_counts > 0) & (
            _compute_boundary_density(self.boundary_counts, min_centroid_counts) >= MAX_GAP_DENSITY
        )
        # Small samples have random gaps, so require significance for this cluster or for all clusters together.
        is_significant = _is_sparse(boundary_totals, self.centroid_counts) | self.is_sparse
        return (
            (_compute_boundary_density(boundary_totals, self.centroid_counts) < MAX_GAP_DENSITY)
            & ~overlaps.any(axis=1)
            & is_significant
        )


def _compute_boundary_density(boundary_counts: np.ndarray, centroid_counts: np.ndarray) -> np.ndarray:
    """Return 0 for an empty boundary, and 0.5 for one as dense as the centroid."""
    return (boundary_counts + 0.5) / (boundary_counts + centroid_counts + 1)


def _is_sparse(boundary_counts: np.ndarray, centroid_counts: np.ndarray) -> np.ndarray:
    return centroid_counts - boundary_counts > SIGNIFICANT_Z * np.sqrt(centroid_counts + 2 * boundary_counts)


def _cross_validate_labels(
    scaled: ScaledFeatures, labels: np.ndarray, monitor: ProgressMonitor
) -> tuple[np.ndarray, BoundaryCounts]:
    """Return out-of-sample predicted labels and boundary counts. In sample, many columns can separate any labels."""
    rng, k = np.random.default_rng(0), labels.max() + 1
    # Rounded values have meaningless gaps between them, so add noise with the variance of the rounding error.
    dithered_scores = scaled.scores + rng.normal(size=scaled.scores.shape) * np.sqrt(
        scaled.scaling.quantization_variance
    )
    predicted_labels, counts = np.zeros(len(labels), int), BoundaryCounts(np.zeros((k, k)), np.zeros(k))
    order = np.argsort(labels, kind="stable")
    for fold in range(FOLD_COUNT):
        monitor.report_progress("Testing the groups", fold, FOLD_COUNT)
        test_indices, training_labels = order[fold::FOLD_COUNT], labels.copy()
        training_labels[test_indices] = -1
        model = scaled.fit_model(training_labels, k, is_euclidean=False)
        predicted_labels[test_indices] = model.compute_logits(scaled.scores[test_indices]).argmax(axis=1)
        counts += BoundaryCounts.from_distances(
            model.compute_squared_distances(dithered_scores[test_indices]),
            model.compute_squared_distances(model.centroids),
        )
    return predicted_labels, counts


def _compute_discreteness(scaled: ScaledFeatures, labels: np.ndarray) -> float:
    """Return the mean quantization variance of the columns, weighted by their variance between clusters."""
    between_variances = compute_cluster_means(scaled.scores, encode_one_hot(labels)).var(axis=0)
    return float(np.average(scaled.scaling.quantization_variance, weights=between_variances + 1e-12))


def _is_predictability_significant(scaled: ScaledFeatures, labels: np.ndarray, accuracy: float) -> bool:
    """Return whether the columns predict `labels` better than chance, by centroids or else by nearest neighbors."""
    cluster_fractions, row_count = np.bincount(labels) / len(labels), len(labels)

    def exceeds_null_rate(rate: float, null_rate: float, trial_count: float) -> bool:
        return bool(rate > null_rate + SIGNIFICANT_Z * np.sqrt(null_rate * (1 - null_rate) / trial_count))

    if exceeds_null_rate(accuracy, cluster_fractions.max(), row_count):
        return True
    points = scaled.compute_points()
    distances = compute_squared_distances(points, points)
    np.fill_diagonal(distances, np.inf)
    neighbor_indices = np.argpartition(distances, NEIGHBOR_COUNT, axis=1)[:, :NEIGHBOR_COUNT]
    # Neighbors are often mutual, so only half of the pairs count as independent trials.
    neighbor_agreement = np.mean(labels[neighbor_indices] == labels[:, None])
    return exceeds_null_rate(
        neighbor_agreement, float(cluster_fractions @ cluster_fractions), row_count * NEIGHBOR_COUNT / 2
    )
