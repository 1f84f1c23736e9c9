"""The worker step that computes, in advance, the slow values that rendering needs.

The page builders in `engine.reporting` run on the UI thread. They take an analysis, and obtain derived values from
engine functions that memoize them on that analysis's data. `fill_display_cache` calls those functions in a worker
first, so that the UI thread only gets cache hits. A page builder that needs another slow value must add it here.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ...engine.progress import ProgressMonitor

if TYPE_CHECKING:
    from ...engine.analysis import Analysis
    from ...engine.decomposition import Decomposition


def fill_display_cache(
    analysis: "Analysis", monitor: ProgressMonitor, fits: Iterable["Decomposition"] = ()
) -> None:
    """Compute the derived values of `analysis` and of each of `fits` that are not cached yet.

    For prices, these are the features and the mean returns (`drift`); for cross-sectional data, the PCA embedding; and
    for both, the columns of the grid, the sortable table of all items. For each fit, they are the cluster names and,
    for cross-sectional data, the decision rules.
    """
    from ...engine.decomposition import compute_pca_embedding
    from ...engine.explanation import get_data_columns
    from ...engine.labeling import get_cluster_name, get_decision_rules

    preprocessed = analysis.preprocessed
    if preprocessed.panel:
        _ = preprocessed.features, preprocessed.drift  # cached properties
    else:
        compute_pca_embedding(preprocessed)
    get_data_columns(preprocessed, analysis.dataset)
    for fit in fits:
        monitor.check_cancelled()
        get_cluster_name(analysis, fit, 0)  # computes the names of all labels
        if not preprocessed.panel:
            get_decision_rules(analysis, fit)


def index_grid_columns(analysis: "Analysis", monitor: ProgressMonitor) -> Iterable[None]:
    """Compute the value range, the levels and the sort order of each column of the grid. Yield no result."""
    from ...engine.explanation import get_data_columns

    for column in get_data_columns(analysis.preprocessed, analysis.dataset).to_list():
        monitor.check_cancelled()
        _ = column.summary if column.is_numeric else column.levels  # cached properties
        column.get_sort_order(is_descending=False)
    return ()
