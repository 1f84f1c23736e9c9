"""The model of a table's clusters: a nearest-centroid classifier for the fitted rows, new rows and later periods.

Values are converted to scores by the scaler of the original table. Missing values are excluded from every distance.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy

from ..decomposition import encode_one_hot
from ..parallel import map_in_threads
from ..preprocessing import FeatureScaler
from ..progress import NULL_MONITOR, ProgressMonitor

# A wider table has too many correlations to estimate, so its covariance is assumed to be diagonal.
MAX_FULL_COVARIANCE_COLUMNS = 100
# Added to the variance of each column, so that duplicate columns do not make the covariance singular.
VARIANCE_REGULARIZATION = 0.003
# A row is not assigned if it has less than this fraction of the median member's number of observed values.
MIN_OBSERVED_FRACTION = 1 / 3
# A row is an outlier if its log distance exceeds the members' median by this multiple of the gap between their median
# and 90th percentile. About 1 in 1,000 rows of Gaussian data exceeds that, and 1 in 100 rows of real financial ratios.
OUTLIER_SPREAD_MULTIPLIER = 2.4
# The lower bound on `distance_threshold`, because tied values can put most members at distance 0.
MIN_DISTANCE_THRESHOLD = 1.5
# About ten standard deviations outside the fitted range. A value beyond that is probably a data error.
MAX_PLAUSIBLE_OVERSHOOT = 3.0
ROW_BATCH_SIZE, MAX_BATCH_CELLS = 4_096, 2_000_000


class Prediction(NamedTuple):
    """The model's prediction for each row."""

    labels: np.ndarray  # -1 for outliers, and for rows with too few observed values
    nearest_labels: np.ndarray  # the nearest cluster, even for outliers; -1 if too few values are observed
    probabilities: np.ndarray  # rows × clusters; each row sums to 1
    relative_distances: np.ndarray  # squared distance to the nearest centroid, over the outlier threshold


@dataclass(frozen=True, eq=False)
class CentroidModel:
    """A feature scaler and cluster centroids. A precision is an inverse covariance matrix, or only its diagonal."""

    scaling: FeatureScaler
    centroids: np.ndarray  # clusters × columns, as scores
    log_priors: np.ndarray  # of each cluster; minus infinity for an empty cluster
    metric: np.ndarray  # the precision used to find the nearest centroid
    precision: np.ndarray  # within clusters; used to measure a row's distance from its centroid
    # The squared distance per observed value above which a row is an outlier. A typical member has about 1.
    distance_threshold: float
    min_observed_count: float  # observed values that a row needs to be assigned

    def predict(self, values: np.ndarray, monitor: ProgressMonitor = NULL_MONITOR) -> Prediction:
        """Classify the rows of `values` (rows × `scaling.columns`, in the table's original units)."""

        def predict_batch(start: int) -> Prediction:
            monitor.check_cancelled()
            return self._predict_batch(values[start : start + ROW_BATCH_SIZE])

        batches = map_in_threads(predict_batch, range(0, len(values), ROW_BATCH_SIZE))
        return Prediction(*map(np.concatenate, zip(*batches, strict=True)))

    def _predict_batch(self, values: np.ndarray) -> Prediction:
        scores = self.scaling(values)
        logits = self.compute_logits(scores)
        nearest_labels, probabilities = logits.argmax(axis=1), scipy.special.softmax(logits, axis=1)
        observed_counts, overshoot = (~np.isnan(scores)).sum(axis=1), self.scaling.extrapolate_excess(values)
        nearest_labels = np.where(observed_counts >= self.min_observed_count, nearest_labels, -1)
        # An implausible value is reported as a possible error, so only the other values decide the outlier status.
        plausible_scores = np.where(np.abs(overshoot) < MAX_PLAUSIBLE_OVERSHOOT, scores + overshoot, np.nan)
        plausible_counts = (~np.isnan(plausible_scores)).sum(axis=1)
        relative_distances = self.compute_residuals(plausible_scores, nearest_labels)[1] / (
            self.distance_threshold * np.maximum(plausible_counts, 1)
        )
        relative_distances[2 * plausible_counts < observed_counts] = np.inf
        return Prediction(
            np.where(relative_distances <= 1, nearest_labels, -1),
            nearest_labels,
            probabilities,
            relative_distances,
        )

    def compute_logits(self, scores: np.ndarray) -> np.ndarray:
        """Return the log probability of each cluster (rows × clusters), up to a constant per row."""
        return self.log_priors - self.compute_squared_distances(scores) / 2

    def compute_squared_distances(self, scores: np.ndarray, points: np.ndarray | None = None) -> np.ndarray:
        """Return the squared distances under `metric` from each row to each centroid, or to `points` if given."""
        return compute_squared_mahalanobis(scores, self.centroids if points is None else points, self.metric)

    def compute_residuals(self, scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the standardized residuals, and each row's squared Mahalanobis distance from its centroid.

        A residual is the score minus its expectation given the cluster and the row's other scores, in standard
        deviations.
        """
        deviations = (
            impute_conditional_means(scores, self.centroids[labels], self.precision) - self.centroids[labels]
        )
        if self.precision.ndim == 1:
            weighted, diagonal = deviations * self.precision, self.precision
        else:
            weighted, diagonal = deviations @ self.precision, self.precision.diagonal()
        return weighted / np.sqrt(diagonal), np.einsum("ij,ij->i", weighted, deviations)

    def relabel_clusters(self, label_mapping: np.ndarray, k: int) -> "CentroidModel":
        """Return a model with k clusters, in which cluster `i` has the label `label_mapping[i]`."""
        centroids, log_priors = np.zeros((k, self.centroids.shape[1])), np.full(k, -np.inf)
        centroids[label_mapping], log_priors[label_mapping] = self.centroids, self.log_priors
        return replace(self, centroids=centroids, log_priors=log_priors)


def fit_centroid_model(
    scaling: FeatureScaler, scores: np.ndarray, labels: np.ndarray, k: int, *, is_euclidean: bool
) -> CentroidModel:
    """Fit a model to the rows of `scores` with the given `labels`, ignoring rows labeled -1.

    With `is_euclidean`, the nearest centroid is found as in k-means. Otherwise it is found as in linear discriminant
    analysis: by Mahalanobis distance, with priors proportional to the cluster sizes.
    """
    scores, labels = scores[labels >= 0], labels[labels >= 0]
    row_count = len(labels)
    sizes = np.bincount(labels, minlength=k)
    observed_counts = (~np.isnan(scores)).sum(axis=1)
    centroids = compute_cluster_means(scores, encode_one_hot(labels, k))
    deviations = np.nan_to_num(scores - centroids[labels])
    precision = _estimate_precision(deviations, scaling.quantization_variance)
    if observed_counts.min() < scores.shape[1]:
        # Imputing the centroid weakens the correlations, so estimate again with the conditional means imputed.
        deviations = impute_conditional_means(scores, centroids[labels], precision) - centroids[labels]
        precision = _estimate_precision(deviations, scaling.quantization_variance)
    if is_euclidean:
        metric = np.full(
            scores.shape[1], 1 / _compute_variance_along_centroids(deviations, centroids[sizes > 0])
        )
        log_priors = np.zeros(k)
    else:
        metric, log_priors = precision, np.log(np.maximum(sizes, 1) / row_count)
    log_priors[sizes == 0] = -np.inf
    min_observed_count = max(1.0, MIN_OBSERVED_FRACTION * float(np.median(observed_counts)))
    model = CentroidModel(scaling, centroids, log_priors, metric, precision, np.inf, min_observed_count)
    return replace(
        model,
        distance_threshold=_compute_distance_threshold(
            model.compute_residuals(scores, labels)[1], observed_counts
        ),
    )


def compute_cluster_means(scores: np.ndarray, memberships: np.ndarray) -> np.ndarray:
    """Return the means of the observed scores (clusters × columns). `memberships` (clusters × rows) may be soft."""
    return memberships @ np.nan_to_num(scores) / np.maximum(memberships @ ~np.isnan(scores), 1e-9)


def compute_squared_mahalanobis(
    scores: np.ndarray, centroids: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """Return the squared Mahalanobis distances (rows × centroids) over the observed columns of each row."""
    is_missing = np.isnan(scores)
    points = np.where(is_missing, 0, scores)
    if precision.ndim == 1:
        squared_norms = points**2 @ precision
        return (
            squared_norms[:, None]
            - 2 * points @ (centroids * precision).T
            + ~is_missing @ (centroids**2 * precision).T
        )
    weighted, weighted_centroids = points @ precision, centroids @ precision
    distances = (
        np.einsum("ij,ij->i", weighted, points)[:, None]
        - 2 * weighted @ centroids.T
        + np.einsum("ij,ij->i", weighted_centroids, centroids)
    )
    # Marginalize the missing columns, using the Schur complement of their block of the precision matrix.
    for rows, columns, blocks in iter_missing_blocks(is_missing, precision):
        missing_terms = weighted[rows[:, None], columns][:, :, None] - weighted_centroids.T[columns]
        distances[rows] -= (missing_terms * np.linalg.solve(blocks, missing_terms)).sum(axis=1)
    return distances


def impute_conditional_means(scores: np.ndarray, means: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Return `scores` with each NaN replaced by its conditional mean, given the row's other scores and `means`."""
    is_missing = np.isnan(scores)
    points = np.where(is_missing, means, scores)
    if precision.ndim == 2:
        for rows, columns, blocks in iter_missing_blocks(is_missing, precision):
            weighted = np.take_along_axis((points[rows] - means[rows]) @ precision, columns, axis=1)
            points[rows[:, None], columns] -= np.linalg.solve(blocks, weighted[:, :, None])[:, :, 0]
    return points


def iter_missing_blocks(is_missing: np.ndarray, precision: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield `(row indices, missing column indices, precision blocks)` for batches of rows with equally many NaNs."""
    missing_counts = is_missing.sum(axis=1)
    for missing_count in np.unique(missing_counts[missing_counts > 0]).tolist():
        matching_rows = np.flatnonzero(missing_counts == missing_count)
        for rows in np.array_split(
            matching_rows, 1 + len(matching_rows) * missing_count**2 // MAX_BATCH_CELLS
        ):
            columns = np.nonzero(is_missing[rows])[1].reshape(len(rows), missing_count)
            yield rows, columns, precision[columns[:, :, None], columns[:, None, :]]


def _estimate_precision(deviations: np.ndarray, rounding_variance: np.ndarray) -> np.ndarray:
    row_count, column_count = deviations.shape
    variances = np.mean(deviations**2, axis=0)
    if column_count > MAX_FULL_COVARIANCE_COLUMNS:
        return 1 / (variances + rounding_variance + VARIANCE_REGULARIZATION)
    # Shrink towards the diagonal, because with few rows per column, sample correlations are mostly noise.
    regularization = (column_count / row_count) ** 2 * variances + rounding_variance + VARIANCE_REGULARIZATION
    return np.linalg.inv(deviations.T @ deviations / row_count + np.diag(regularization))


def _compute_variance_along_centroids(deviations: np.ndarray, centroids: np.ndarray) -> float:
    """Return the within-cluster variance along the directions between centroids, which calibrates probabilities."""
    directions = centroids - centroids.mean(axis=0)
    variance = np.mean(np.sum((deviations @ directions.T) ** 2, axis=1)) / max(np.sum(directions**2), 1e-12)
    return float(variance) + VARIANCE_REGULARIZATION


def _compute_distance_threshold(distances: np.ndarray, observed_counts: np.ndarray) -> float:
    """Return the outlier threshold, from leave-one-out estimates of the members' squared `distances`."""
    leave_one_out = distances / np.maximum(1 - distances / len(distances), 0.1)
    log_median, log_p90 = np.log(
        np.quantile(leave_one_out / np.maximum(observed_counts, 1), [0.5, 0.9]).clip(min=1e-3)
    )
    return max(
        float(np.exp(log_median + OUTLIER_SPREAD_MULTIPLIER * (log_p90 - log_median))), MIN_DISTANCE_THRESHOLD
    )
