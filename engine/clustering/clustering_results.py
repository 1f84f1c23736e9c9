"""The results of clustering stocks or table rows: labels, the confidence of each item, and validation.

For prices, confidence comes from votes: the clustering is repeated on resamples of the data, and the label that each
resample gives an item is one vote. For a table, confidence is the model's probability of the item's cluster.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..config import CONSENSUS_METHOD, FIXED_K_METHODS
from ..decomposition import Decomposition, compute_contingency_matrix, encode_one_hot, take_by_label
from .centroid_model import CentroidModel

INSUFFICIENT_CLUSTERS_MESSAGE = "There are not two groups of two or more members to tell apart."

ValidationLevel = Literal["strong", "weak", "none"]

# An item with this confidence is a core member of its cluster, and is unlikely to change cluster.
MIN_CORE_CONFIDENCE = 0.9


@dataclass(frozen=True)
class ValidationResult:
    """How strongly the data supports a clustering, with the reasons."""

    level: ValidationLevel
    reasons: tuple[str, ...]  # sentences, the conclusion first
    is_continuum: bool = False  # whether a table's level is "none" only because its clusters have no gaps


@dataclass(frozen=True, eq=False)
class ClusterAssignment:
    """The cluster labels at one k, with the confidence of each item."""

    method: str  # `CONSENSUS_METHOD`, or the single method that produced the labels
    k: int
    labels: np.ndarray  # each item's cluster; -1 is unassigned
    confidence: np.ndarray  # of each item, from 0 to 1
    is_core: np.ndarray  # True for the items that reach `MIN_CORE_CONFIDENCE`
    votes: np.ndarray  # items × resamples: the label from each resample


class ClusteringResult(NamedTuple):
    """The clustering that a model gives at one k."""

    fit: Decomposition
    assignment: ClusterAssignment
    model: CentroidModel | None = None  # for a table; for prices, the model is `fit.baskets`


@dataclass(frozen=True)
class CrossValidationScore:
    """The out-of-sample scores of k clusters, on the real data and on null data without clusters.

    The null data is shuffled returns for prices, and a single Gaussian with the same correlations for a table.
    """

    k: int
    stability: float  # adjusted Rand index between the clusterings of two disjoint halves of the data
    null_stability: float
    explained_variance_ratio: float  # fraction of one half's variance that the other half's clusters explain
    null_explained_variance_ratio: float
    null_standard_error: float  # of `explained_variance_ratio` on the null data
    # For a table: 0 if the cluster boundaries are empty, and 0.5 if they are as dense as the centroids.
    boundary_density: float | None = None


@dataclass(frozen=True, eq=False)
class ModelSelectionResult:
    """The model's assignments at every k of a sweep, the suggested one, and its validation."""

    assignments: tuple[ClusterAssignment, ...]  # by ascending k
    suggested: ClusterAssignment
    scores: tuple[CrossValidationScore, ...]  # by ascending k; empty if the data is too small to split
    validation_level: ValidationLevel  # of `suggested`
    reasons: tuple[str, ...]
    is_continuum: bool = False

    @classmethod
    def from_validation(
        cls,
        suggested: ClusterAssignment,
        validation: ValidationResult,
        scores: tuple[CrossValidationScore, ...],
    ) -> "ModelSelectionResult":
        """Build a result with empty `assignments`, which the pipeline fills in."""
        return cls((), suggested, scores, validation.level, validation.reasons, validation.is_continuum)


@dataclass(frozen=True, eq=False)
class ConsensusMatrix:
    """How often items share a cluster. Rows and columns are the same blocks of items, sorted by cluster."""

    coassociation: np.ndarray  # blocks × blocks: the fraction of resamples that cluster their items together
    labels: np.ndarray  # each block's cluster
    item_indices: np.ndarray  # sorted by cluster, and then by descending confidence
    block_edges: np.ndarray  # block b holds item_indices[block_edges[b] : block_edges[b + 1]]


def build_assignment_from_memberships(
    fit: Decomposition, votes: np.ndarray | None = None
) -> ClusterAssignment:
    """Build an assignment whose confidence is each item's membership weight. `votes` defaults to `fit.labels`."""
    confidence = np.where(fit.labels >= 0, take_by_label(fit.membership_weights, fit.labels), 0.0)
    votes = fit.labels[:, None].astype(np.int16) if votes is None else votes
    return ClusterAssignment(
        CONSENSUS_METHOD, fit.k, fit.labels, confidence, confidence >= MIN_CORE_CONFIDENCE, votes
    )


def build_assignment_from_votes(fit: Decomposition, votes: np.ndarray) -> ClusterAssignment:
    """Build an assignment whose confidence is the fraction of `votes` that keep an item with most of its cluster."""
    labels = fit.labels
    # Clusters × resamples: the most frequent label that each resample gives to the members of a cluster.
    majority_labels = np.array(
        [compute_contingency_matrix(labels, resample_labels).argmax(axis=1) for resample_labels in votes.T],
        votes.dtype,
    ).T
    agreement_counts = np.count_nonzero(votes == majority_labels[labels], axis=1)
    vote_counts = np.count_nonzero(votes >= 0, axis=1)  # a vote of -1 is not counted
    confidence = np.where(labels >= 0, agreement_counts / np.maximum(vote_counts, 1), 0.0)
    is_confident = confidence >= MIN_CORE_CONFIDENCE
    confident_counts = np.bincount(labels[is_confident], minlength=labels.max() + 2)
    return ClusterAssignment(
        fit.method, fit.k, labels, confidence, is_confident & (confident_counts[labels] > 1), votes
    )


def compute_consensus_matrix(assignment: ClusterAssignment, max_blocks: int = 200) -> ConsensusMatrix:
    """Compute the co-association of at most `max_blocks` blocks of items, with one item per block if they fit."""
    labels = assignment.labels
    order = np.lexsort((-assignment.confidence, labels, labels < 0))
    has_votes = (assignment.votes >= 0).any(axis=1)  # in a long table, only the sampled rows have votes
    order = order[(has_votes | (labels < 0))[order]]
    block_count = min(max_blocks, len(order))
    edges = np.arange(block_count + 1) * len(order) // block_count
    coassociation = np.zeros((block_count, block_count))
    for resample_labels in assignment.votes[order].T:
        label_fractions = np.add.reduceat(encode_one_hot(resample_labels), edges[:-1], axis=1) / np.diff(
            edges
        )
        coassociation += label_fractions.T @ label_fractions
    middle_indices = order[(edges[:-1] + edges[1:]) // 2]
    return ConsensusMatrix(coassociation / assignment.votes.shape[1], labels[middle_indices], order, edges)


def find_single_method_fit(
    methods: tuple[str, ...], fits: Sequence[Decomposition], k: int
) -> tuple[int, Decomposition | None]:
    """Return the k to use and, if `methods` has one entry, its fit with exactly k non-empty clusters, or else None.

    DBSCAN selects its own k, which then replaces `k`.
    """
    method_fits = [fit for fit in fits if (fit.method,) == methods]
    if method_fits and method_fits[0].method in FIXED_K_METHODS:
        k = method_fits[0].k
    return k, next((fit for fit in method_fits if fit.k == fit.clusters == k), None)
