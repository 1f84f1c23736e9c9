"""The baseline clustering methods: k-means, Ward and DBSCAN, at a cost that is linear in the number of points.

k-means is implemented here, with many initializations or many values of k iterating together as the slices of one
array. Importing scikit-learn's takes longer than clustering a typical table.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from ..progress import ProgressMonitor
from .driver import multiply_stack
from .label_arrays import encode_one_hot
from .sketch import SketchedMatrix, sample_row_indices

# The numbers of k-means initializations on a narrow matrix (a table), and on the sketch of a wide one (returns). A
# table's clusters are less distinct, so with few initializations the result would depend on the seed.
EXACT_INIT_COUNT, SKETCH_INIT_COUNT = 20, 4
MAX_INIT_ROWS = 1_500  # size of the sample on which the initializations are compared
REFINED_RUN_COUNT = 3  # number of best runs that are then refined on a larger sample
MAX_REFINEMENT_ROWS = 20_000  # more rows would barely change a centroid
MAX_EXACT_COLUMNS = 100  # wider matrices are clustered on their sketch
# Ward and DBSCAN need all pairwise distances, so they run on a sample, which is smaller if other methods also run.
MAX_PAIRWISE_ROWS_SINGLE_METHOD, MAX_PAIRWISE_ROWS = 6_000, 1_500
# The radii that DBSCAN tries, each given as the fraction of points that it makes core points.
RADIUS_QUANTILES = np.linspace(0.95, 0.15, 9)
MIN_SCORE_IMPROVEMENT = 0.01  # required to prefer a smaller radius

MAX_ITERATIONS = 300
TOLERANCE = 1e-4  # convergence threshold on the squared centroid shift, relative to the mean column variance
INIT_CANDIDATE_COUNT = 4  # candidates that k-means++ samples for each centroid
MAX_BATCH_CELLS = 1_000_000  # maximum number of distances in memory

MAX_WARD_ROWS = 500  # the default sample size, which suffices where Ward only initializes k-means


class Partition(NamedTuple):
    """The cluster labels that a baseline method gives the rows at one k."""

    k: int
    labels: np.ndarray
    iterations: int = 1
    converged: bool = True


class BaselineInput(NamedTuple):
    """The input of a baseline clustering method."""

    rows: np.ndarray
    is_exact: bool  # whether `rows` is the matrix itself rather than its sketch
    max_pairwise_rows: int  # maximum number of rows for which all pairwise distances are computed
    rng: np.random.Generator

    @classmethod
    def from_matrix(cls, data: SketchedMatrix, *, is_only_method: bool) -> "BaselineInput":
        """Build the input. `is_only_method` allows a larger sample, because this method's result is then final."""
        is_exact = data.matrix.shape[1] <= MAX_EXACT_COLUMNS
        rows = data.matrix if is_exact else data.sketch.scores
        return cls(
            rows,
            is_exact,
            MAX_PAIRWISE_ROWS_SINGLE_METHOD if is_only_method else MAX_PAIRWISE_ROWS,
            np.random.default_rng(data.seed),
        )


def fit_ward(data: BaselineInput, ks: Sequence[int], monitor: ProgressMonitor) -> Iterator[Partition]:
    """Yield the partition at each of `ks`, by cutting one Ward linkage."""
    return map(Partition, ks, compute_ward_labels(data.rows, ks, data.rng, data.max_pairwise_rows))


def fit_kmeans(data: BaselineInput, ks: Sequence[int], monitor: ProgressMonitor) -> Iterator[Partition]:
    """Yield the partition with the lowest inertia at each of `ks`."""
    points, rng = center_and_scale(data.rows), data.rng
    init_count = EXACT_INIT_COUNT if data.is_exact else SKETCH_INIT_COUNT
    init_points, refinement_points = (
        points[sample_row_indices(len(points), max(max_rows, *ks), rng)]
        for max_rows in (MAX_INIT_ROWS, MAX_REFINEMENT_ROWS)
    )
    initial_centroids = initialize_kmeans_plusplus(init_points, max(ks), init_count, rng)
    for k in ks:
        runs = sorted(run_lloyd(init_points, list(initial_centroids[:, :k])), key=lambda run: run.inertia)
        if len(refinement_points) > len(init_points):
            runs = run_lloyd(refinement_points, [run.centroids for run in runs[:REFINED_RUN_COUNT]])
        best_run = min(runs, key=lambda run: run.inertia)
        yield Partition(
            k,
            find_nearest_centroids(points, best_run.centroids),
            best_run.iterations,
            best_run.iterations < MAX_ITERATIONS,
        )


def fit_dbscan(data: BaselineInput, ks: Sequence[int], monitor: ProgressMonitor) -> Iterator[Partition]:
    """Yield one partition, ignoring `ks`.

    DBSCAN runs on a sample, at the radius that separates the most pairs of points. Every point then takes the label
    of the nearest sampled point within that radius, or -1.
    """
    from sklearn.cluster import DBSCAN
    from sklearn.neighbors import NearestNeighbors

    points = data.rows
    sample = points[sample_row_indices(len(points), data.max_pairwise_rows, data.rng)]
    min_samples = min(max(4, round(np.log(len(sample)))), len(sample))
    core_distances = NearestNeighbors(n_neighbors=min_samples).fit(sample).kneighbors(sample)[0][:, -1]
    best_labels, best_radius, best_score = np.full(len(sample), -1), 0.0, -1.0
    for radius in np.maximum(np.quantile(core_distances, RADIUS_QUANTILES), 1e-12):
        monitor.check_cancelled()
        labels = DBSCAN(radius, min_samples=min_samples).fit_predict(sample)
        sizes = np.bincount(labels[labels >= 0], minlength=1)
        # The fraction of pairs whose points are assigned to two different clusters.
        score = (sizes.sum() ** 2 - sizes @ sizes) / len(sample) ** 2
        if score > best_score + MIN_SCORE_IMPROVEMENT:
            best_labels, best_radius, best_score = labels, radius, score
    batch_labels = []
    for batch in np.array_split(points, 1 + len(points) // MAX_PAIRWISE_ROWS_SINGLE_METHOD):
        monitor.check_cancelled()
        nearest_indices = find_nearest_centroids(batch, sample)
        batch_labels.append(
            np.where(
                np.linalg.norm(batch - sample[nearest_indices], axis=1) <= best_radius,
                best_labels[nearest_indices],
                -1,
            )
        )
    yield Partition(max(int(best_labels.max()) + 1, 1), np.concatenate(batch_labels))


class KMeansResult(NamedTuple):
    """The result of one k-means run."""

    centroids: np.ndarray  # k × columns
    inertia: float  # the sum of squared distances from the points to their nearest centroids
    iterations: int


def compute_squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the squared Euclidean distance from each row of `first` to each row of `second`."""
    squared_distances = first @ (-2 * second.T)
    squared_distances += np.einsum("ij,ij->i", first, first)[:, None]
    squared_distances += np.einsum("ij,ij->i", second, second)
    return np.maximum(squared_distances, 0, out=squared_distances)


def find_nearest_centroids(points: np.ndarray, centroids: np.ndarray) -> np.ndarray:
    """Return the index of the centroid nearest to each point."""
    origin = centroids.mean(axis=0)  # centering prevents cancellation when the coordinates are large
    directions = (centroids - origin).T
    offsets = origin @ directions + np.einsum("ij,ij->j", directions, directions) / 2
    batches = np.array_split(points, 1 + len(points) * len(centroids) // MAX_BATCH_CELLS)
    return np.concatenate([(batch @ directions - offsets).argmax(axis=1) for batch in batches])


def initialize_kmeans_plusplus(
    points: np.ndarray, k: int, init_count: int, rng: np.random.Generator
) -> np.ndarray:
    """Return initial centroids (`init_count` × k × columns) by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    Any prefix of an initialization is a valid initialization for a smaller k.
    """
    init_indices = np.arange(init_count)
    selected_indices = [rng.integers(len(points), size=init_count)]
    # Initializations × points: the squared distance to the nearest centroid selected so far.
    min_distances = compute_squared_distances(points[selected_indices[0]], points)
    for _ in range(1, k):
        cumulative_distances = np.cumsum(min_distances, axis=1)
        draws = rng.random((init_count, INIT_CANDIDATE_COUNT)) * cumulative_distances[:, -1:]
        candidates = np.minimum(
            (cumulative_distances[:, None] < draws[:, :, None]).sum(axis=2), len(points) - 1
        )
        candidate_distances = compute_squared_distances(points[candidates.ravel()], points).reshape(
            init_count, INIT_CANDIDATE_COUNT, -1
        )
        updated_distances = np.minimum(candidate_distances, min_distances[:, None])
        best_candidates = updated_distances.sum(axis=2).argmin(axis=1)
        selected_indices.append(candidates[init_indices, best_candidates])
        min_distances = updated_distances[init_indices, best_candidates]
    return points[np.column_stack(selected_indices)]


def run_lloyd(
    points: np.ndarray, initial_centroids: Sequence[np.ndarray], max_iterations: int = MAX_ITERATIONS
) -> list[KMeansResult]:
    """Run Lloyd's algorithm from each array in `initial_centroids` (k × columns, where k may differ).

    `points` should be centered.
    """
    ks = np.array([len(run_centroids) for run_centroids in initial_centroids])
    active_mask = np.arange(ks.max()) < ks[:, None]
    centroids = np.zeros((*active_mask.shape, points.shape[1]), points.dtype)
    centroids[active_mask] = np.concatenate(initial_centroids)
    padding = np.where(active_mask, 0, np.inf).astype(points.dtype)
    squared_norm = float(np.einsum("ij,ij->", points, points, dtype=np.float64))
    inertias, iteration_counts = np.zeros(len(ks)), np.zeros(len(ks), int)
    active_runs = np.arange(len(ks))
    for _ in range(max_iterations):
        current = centroids[active_runs]
        similarities = multiply_stack(current, points.T)
        similarities -= (np.einsum("bij,bij->bi", current, current) / 2 + padding[active_runs])[:, :, None]
        max_similarities = similarities.max(axis=1, keepdims=True)
        memberships = np.equal(similarities, max_similarities, out=similarities)
        sizes = memberships.sum(axis=2, keepdims=True)
        updated = np.where(sizes > 0, multiply_stack(memberships, points) / np.maximum(sizes, 1), current)
        centroids[active_runs] = updated
        inertias[active_runs] = squared_norm - 2 * max_similarities.sum(axis=(1, 2), dtype=np.float64)
        iteration_counts[active_runs] += 1
        active_runs = active_runs[
            ((updated - current) ** 2).sum(axis=(1, 2)) > TOLERANCE * squared_norm / points.size
        ]
        if not len(active_runs):
            break
    return [
        KMeansResult(centroids[index, :k], float(inertias[index]), int(iteration_counts[index]))
        for index, k in enumerate(ks)
    ]


def center_and_scale(matrix: np.ndarray) -> np.ndarray:
    """Return the rows as float32, centered and scaled to a mean squared norm of 1."""
    points = matrix - matrix.mean(axis=0)
    points /= np.sqrt(np.vdot(points, points) / len(points)) or 1
    return points.astype(np.float32)


def compute_centroids(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the mean of each non-empty cluster."""
    memberships = encode_one_hot(labels)
    memberships = memberships[memberships.any(axis=1)]
    return memberships @ points / memberships.sum(axis=1, keepdims=True)


def _compute_ward_linkage(points: np.ndarray) -> np.ndarray:
    """Return SciPy's Ward linkage of two or more points, computing their distances with one matrix product."""
    centered = points - points.mean(axis=0)
    return scipy.cluster.hierarchy.ward(
        np.sqrt(
            scipy.spatial.distance.squareform(compute_squared_distances(centered, centered), checks=False)
        )
    )


def compute_ward_labels(
    points: np.ndarray, ks: Sequence[int], rng: np.random.Generator, max_rows: int = MAX_WARD_ROWS
) -> list[np.ndarray]:
    """Return Ward's cluster labels for each k in `ks`.

    With more than `max_rows` points, a sample is clustered and the other points take the nearest centroid.
    """
    sample_indices = sample_row_indices(len(points), max(max_rows, *ks), rng)
    if len(sample_indices) < 2:
        return [np.zeros(len(points), int) for _ in ks]
    sample = points[sample_indices]
    sample_labels_by_k = _cut_linkage(_compute_ward_linkage(sample), ks)
    if len(sample_indices) == len(points):
        return sample_labels_by_k
    labels_by_k = [
        find_nearest_centroids(points, compute_centroids(sample, sample_labels))
        for sample_labels in sample_labels_by_k
    ]
    for labels, sample_labels in zip(labels_by_k, sample_labels_by_k, strict=True):
        labels[sample_indices] = sample_labels
    return labels_by_k


def _cut_linkage(linkage: np.ndarray, ks: Sequence[int]) -> list[np.ndarray]:
    """Return the labels of `linkage` cut at each k. Duplicate points are never split, so there may be fewer clusters.

    SciPy's `fcluster` validates the entire tree on every call, which costs more than Ward's method itself.
    """
    leaf_count, merge_distances = len(linkage) + 1, linkage[:, 2]
    nodes = np.arange(2 * leaf_count - 1)
    parents = nodes.copy()
    parents[linkage[:, :2].astype(int)] = nodes[leaf_count:, None]
    merge_counts = np.maximum(leaf_count - np.array(ks), np.count_nonzero(merge_distances == 0))
    roots = np.where(parents < leaf_count + merge_counts[:, None], parents, nodes)
    for _ in range(
        leaf_count.bit_length()
    ):  # pointer jumping: each round doubles the distance to the ancestor
        roots = np.take_along_axis(roots, roots, axis=1)
    return [np.unique(node_roots[:leaf_count], return_inverse=True)[1] for node_roots in roots]
