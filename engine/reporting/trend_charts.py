"""The plots that compare the clusters of either kind of data."""

from ..analysis import Analysis
from ..decomposition import Decomposition
from ..labeling import get_cluster_id
from .blocks import Chart, Page
from .feature_charts import MAX_PROFILE_FEATURES, build_scatter_chart
from .presenters import create_presenter


def build_trends_page(
    analysis: Analysis,
    fit: Decomposition,
    selected_label: int | None = None,
    max_lines: int = MAX_PROFILE_FEATURES,
) -> Page:
    """Return the clusters' growth chart or profile table, highlighting `selected_label`.

    `max_lines` is the available height, which limits the number of traces or features.
    """
    return create_presenter(analysis).build_trends_page(fit, selected_label, max_lines)


def build_overview_chart(analysis: Analysis, fit: Decomposition) -> Chart:
    """Return the growth chart for price data, or else the PCA plot, labelled with the clusters' titles."""
    return create_presenter(analysis).build_overview_chart(fit)


def build_pca_chart(analysis: Analysis, fit: Decomposition, selected_label: int | None = None) -> Chart:
    """Return the PCA plot, labelled with the clusters' ids, with cluster `selected_label` on top."""
    return build_scatter_chart(analysis, fit, get_cluster_id, selected_label)
