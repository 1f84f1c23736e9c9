"""The protocol through which the pipeline clusters prices and tables, and the choice of its implementation."""

from collections.abc import Sequence
from typing import Protocol

from ..config import ClusteringConfig
from ..decomposition import Decomposition
from ..preprocessing import PreprocessedData
from ..progress import ProgressMonitor
from .clustering_results import ClusterAssignment, ClusteringResult, CrossValidationScore, ValidationResult
from .stock_clusterer import StockClusterer
from .table_clusterer import TableClusterer


class Clusterer(Protocol):
    """Selects k, fits and validates clusterings of one dataset. Its methods share their intermediate results."""

    @property
    def ks(self) -> Sequence[int]:
        """The candidate numbers of clusters."""

    def select_k(self) -> int:
        """Return the suggested number of clusters."""

    def fit_clusterings(
        self, ks: Sequence[int], reference_fits: Sequence[Decomposition]
    ) -> list[ClusteringResult]:
        """Return the clustering at each of `ks`, with labels aligned to `reference_fits` and to the preceding ks."""

    def validate_clustering(self, fit: Decomposition) -> ValidationResult:
        """Return the validation of `fit`, which may be any clustering of the dataset."""

    def get_cross_validation_scores(self) -> tuple[CrossValidationScore, ...]:
        """Return the score of each k that was cross-validated, by ascending k."""

    def describe_assignment(self, assignment: ClusterAssignment) -> tuple[str, ...]:
        """Return the sentences to append to the validation reasons if the suggested clusters pass validation."""


def create_clusterer(
    preprocessed: PreprocessedData, user_settings: ClusteringConfig, monitor: ProgressMonitor
) -> Clusterer:
    """Return the clusterer for `preprocessed`. `user_settings` holds the user's options, without defaults applied."""
    clusterer_type = StockClusterer if preprocessed.panel else TableClusterer
    return clusterer_type(preprocessed, user_settings, monitor)
