"""The attributes of a `Study`: its clusters as pandas objects."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from ..analysis import Analysis, require_panel
from ..clustering import (
    TrendModel,
    ValidationResult,
    build_trend_model,
    compute_cluster_growth,
    find_nearest_peers,
)
from ..decomposition import Decomposition, attach_frame_labels
from ..errors import TrendtuiError
from ..labeling import get_cluster_name, list_cluster_labels
from ..pipeline.stages import ensure_clustered
from ..reporting import dataset_summary, trend_charts, validation_summary
from ..reporting.blocks import Heading, Page
from ..reporting.cluster_tables import build_cluster_table, serialize_clusters
from ..reporting.result_summary import build_result_summary
from .item_keys import ItemKeys
from .rendering import render_error_messages, render_method_error_messages, render_text
from .study_results import (
    PageReprMixin,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@render_method_error_messages
class StudyAttributes(PageReprMixin):
    """The part of `Study` that reads the selected clustering of an analysis, and runs no command."""

    def __init__(self, analysis: Analysis, keys: ItemKeys | None = None) -> None:
        self._analysis = ensure_clustered(analysis)
        has_integer_items = analysis.config.display.has_integer_items
        self._item_keys = keys or (
            ItemKeys.from_integer_ids(analysis.dataset.items) if has_integer_items else ItemKeys()
        )

    @property
    def verdict(self) -> str:
        """The strength of the evidence that the data has these clusters: "strong", "weak" or "none"."""
        return self._validation.level

    @property
    def reasons(self) -> list[str]:
        """The reasons for the verdict, with the conclusion first."""
        return list(map(render_text, self._validation.reasons))

    @property
    def warnings(self) -> list[str]:
        """The warnings on data that was excluded, filled or repaired."""
        messages = dataset_summary.list_warning_messages(self._analysis.preprocessed.diagnostics)
        return list(map(render_text, messages))

    @property
    def where(self) -> str | None:
        """The filter that selected the items, or None."""
        item_filter = self._analysis.preprocessed.settings.where
        return str(item_filter) if item_filter else None

    @property
    def k(self) -> int:
        """The number of clusters."""
        return self._fit.k

    @property
    def labels(self) -> pd.Series:
        """Each item's cluster label: 0 is cluster A, and -1 is unassigned."""
        return pd.Series(self._fit.labels, self._items, name="label", copy=True)

    @property
    def groups(self) -> pd.DataFrame:
        """One row per cluster, indexed by label.

        The columns are `name`, `size`, `mark` (the letter or user-supplied label), `sentence` (a description) and, for
        a table of features, `rule` (thresholds that approximate the cluster).
        """
        records = serialize_clusters(self._analysis, self._fit)
        columns = None if records else ["label", "name", "size", "mark", "sentence"]
        return pd.DataFrame(records, columns=columns).set_index("label")

    @property
    def members(self) -> pd.DataFrame:
        """One row per item: its cluster's `label` and name (`group`), and its own `name` and sector where known.

        `confidence` is from 0 to 1, and `core` marks the items whose confidence is high.
        """
        analysis, fit = self._analysis, self._fit
        columns: dict[str, Any] = {
            "label": fit.labels,
            "group": list(map(self._cluster_names.get, fit.labels)),
        }
        if assignment := analysis.get_assignment(fit.clustering_key):
            columns |= {"confidence": assignment.confidence, "core": assignment.is_core}
        metadata = {"name": analysis.preprocessed.names, "sector": analysis.preprocessed.sectors}
        return pd.DataFrame(
            columns | {name: values for name, values in metadata.items() if values}, self._items
        )

    @property
    def trends(self) -> pd.DataFrame:
        """One column per cluster: the value by date of 100 invested in its members, or its median of each feature."""
        preprocessed, labels = self._analysis.preprocessed, self._fit.labels
        if preprocessed.panel:
            cluster_profiles = pd.DataFrame(compute_cluster_growth(preprocessed.panel, labels), self._dates)
        else:
            features = preprocessed.features
            values = pd.DataFrame(features.raw, columns=pd.Index(features.names, name="feature"))
            cluster_profiles = (
                values.iloc[labels >= 0, : features.numeric_count].groupby(labels[labels >= 0]).median().T
            )
        return cluster_profiles.rename(columns=self._cluster_names).rename_axis(columns="group")

    @property
    def blends(self) -> pd.DataFrame:
        """Items × cluster labels: membership weights that sum to 1, or to 0 if no cluster explains the item."""
        return pd.DataFrame(self._fit.membership_weights, self._items, copy=True).rename_axis(columns="label")

    @property
    def baskets(self) -> pd.DataFrame:
        """Cluster labels × items: the long-only basket of stocks that defines each trend. Each row sums to 1."""
        baskets = pd.DataFrame(self._trend_model.baskets, columns=self._items, copy=True)
        return baskets.rename_axis(index="label")

    @property
    def explained(self) -> pd.Series:
        """The fraction of each stock's variance that the trends explain."""
        return pd.Series(
            self._trend_model.member_loadings.r_squared, self._items, name="explained", copy=True
        )

    def peers(self, item: Any) -> pd.Series:
        """Return the correlations of the stocks that are most correlated with `item`."""
        require_panel(self._analysis)
        items = self._items
        if item not in items:
            raise TrendtuiError(f"{item} is not among the stocks of this study.")
        [rows], [correlations] = find_nearest_peers(self._analysis.preprocessed, [items.get_loc(item)])
        return pd.Series(correlations, items[rows], name="correlation")

    @property
    def fit(self) -> Decomposition:
        """The decomposition of the transformed data, as `factorize` returns it for a DataFrame."""
        preprocessed, observation_count = self._analysis.preprocessed, self._fit.trends.shape[1]
        observations = (
            self._dates[-observation_count:]
            if preprocessed.panel
            else preprocessed.features.names[:observation_count]
        )
        return attach_frame_labels(
            self._fit, pd.DataFrame(preprocessed.matrix, self._items, observations, copy=False)
        )

    def plot(self) -> "Figure":
        """Return the report's overview figure: the growth of the largest clusters, or a scatter plot of the items."""
        from ..reporting.html.charts import build_figure

        return build_figure(trend_charts.build_overview_chart(self._analysis, self._fit))

    def _build_page(self) -> Page:
        analysis, fit = self._analysis, self._fit
        return [
            Heading(dataset_summary.format_dataset_headline(analysis.preprocessed), "strong"),
            validation_summary.build_validation_summary(analysis, fit),
            build_result_summary(analysis, fit),
            build_cluster_table(analysis, fit),
            *dataset_summary.build_warning_sections(analysis.preprocessed.diagnostics),
        ]

    @property
    def _fit(self) -> Decomposition:
        return self._analysis.selected_fit

    @property
    def _validation(self) -> ValidationResult:
        validation = self._analysis.get_validation(self._fit)
        assert validation
        return validation

    @property
    @render_error_messages()
    def _trend_model(self) -> TrendModel:
        require_panel(self._analysis)
        return build_trend_model(self._analysis.preprocessed, self._fit)

    @property
    def _items(self) -> pd.Index:
        return self._item_keys.to_user_index(self._analysis.preprocessed.items)

    @property
    def _dates(self) -> pd.DatetimeIndex:
        assert self._analysis.preprocessed.panel
        return pd.DatetimeIndex(self._analysis.preprocessed.panel.dates, name="date")

    @property
    def _cluster_names(self) -> dict[int, str]:
        return {
            label: get_cluster_name(self._analysis, self._fit, label)
            for label in list_cluster_labels(self._fit)
        }
