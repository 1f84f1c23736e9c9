"""Ranks items by how poorly they fit their cluster."""

from ..analysis import Analysis
from ..decomposition import Decomposition
from ..progress import NULL_MONITOR, ProgressMonitor
from .fitted_model import get_fitted_model
from .monitoring_results import OutlierRanking


def detect_outliers(
    analysis: Analysis, fit: Decomposition, monitor: ProgressMonitor = NULL_MONITOR
) -> OutlierRanking:
    """Return every analyzed item by descending outlier score, and the values that may be data errors."""
    model = get_fitted_model(analysis, fit)
    outliers = sorted(model.score_outliers(monitor), key=lambda outlier: -outlier.score)
    return OutlierRanking(tuple(outliers), model.find_extreme_values())
