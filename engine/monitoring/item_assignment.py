"""Assigns new items to the clusters of a saved analysis, without refitting."""

from ..analysis import Analysis
from ..dataset import Dataset
from ..decomposition import Decomposition
from ..progress import NULL_MONITOR, ProgressMonitor
from .fitted_model import get_fitted_model
from .monitoring_results import Assignments


def assign_items(
    saved: Analysis, fit: Decomposition, new_dataset: Dataset, monitor: ProgressMonitor = NULL_MONITOR
) -> Assignments:
    """Assign each item of `new_dataset` to a cluster of `fit`, or leave it unassigned."""
    return get_fitted_model(saved, fit).predict(new_dataset, monitor)
