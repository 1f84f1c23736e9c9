"""The parts of the pages that differ between price data and tables of features.

Pages call `create_presenter` instead of testing the kind of data. The modules that this one imports must not call it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Protocol

import numpy as np

from ..analysis import Analysis
from ..dataset import Diagnostic
from ..decomposition import Decomposition
from ..explanation import ItemReconstruction
from ..labeling import format_cluster_title, format_feature_phrase, get_cluster_id
from ..monitoring import Reason, find_extreme_values
from ..preprocessing import Panel
from . import feature_charts, growth_charts, loading_tables
from .blocks import (
    Chart,
    Column,
    Heading,
    Page,
    Paragraph,
    Span,
    TableBlock,
    Trace,
    build_muted_paragraph,
    get_cluster_style,
)
from .formatters import build_numeric_column, build_text_column, format_integer_percent, format_signed
from .row_page import build_row_page
from .stock_page import build_stock_page

TableBuilder = Callable[[Analysis, Decomposition], TableBlock]

# The caption of a chart of one stock's transformed prices, by `--transform`.
_TRANSFORM_CAPTIONS = {
    "returns": "cumulated standardised returns",
    "neutral": "cumulated market-neutral returns",
    "log": "log price",
}


class Presenter(Protocol):
    """Builds the blocks, tables and phrases that depend on the kind of data in one analysis."""

    item_noun: ClassVar[str]  # "stock" or "item"
    variance_phrase: ClassVar[str]  # what an explained variance ratio is a fraction of

    def build_overview_chart(self, fit: Decomposition) -> Chart:
        """Return the chart of all clusters, labelled with their titles."""

    def build_overview_page(self, fit: Decomposition) -> Page:
        """Return the overview chart, with any blocks that supplement it in the full report."""

    def build_trends_page(self, fit: Decomposition, selected_label: int | None, max_lines: int) -> Page:
        """Return a comparison of the clusters in `max_lines` lines, highlighting `selected_label`."""

    def build_cluster_lines(self, fit: Decomposition, label: int, width: int) -> Page:
        """Return the lines above the member list of cluster `label`. `width` is the pane's, or 0 outside a pane."""

    def build_cluster_trend_blocks(self, fit: Decomposition, label: int) -> Page:
        """Return the cumulative return or the centroid of cluster `label`, which must have members."""

    def build_item_page(self, fit: Decomposition, item_index: int) -> Page:
        """Return the page that explains one item's cluster."""

    def build_reconstruction_blocks(
        self, reconstruction: ItemReconstruction, title: str, formula: Paragraph, max_features: int | None
    ) -> Page:
        """Return the actual and fitted values, with `title` and `formula`. A table has at most `max_features` rows."""

    def build_membership_columns(self, fit: Decomposition) -> list[Column]:
        """Return the columns that show how strongly each item belongs to its cluster."""

    def build_observation_column(self, observation_count: int) -> Column:
        """Return the column that identifies each of the `observation_count` values of a trend."""

    def build_outlier_legend(self) -> Page:
        """Return the definitions of the terms in a list of outliers."""

    def get_extreme_values(self) -> Mapping[int, Sequence[Reason]]:
        """Return the values that pages mark as possible data errors, by item index."""

    def select_urgent_warnings(self, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
        """Return those `diagnostics` on new items that may invalidate every predicted cluster."""

    def get_extra_table_builders(self) -> dict[str, TableBuilder]:
        """Return, by name, the exportable tables that only this kind of data has."""

    def serialize_cluster_details(self, fit: Decomposition, label: int) -> dict[str, object]:
        """Return the keys that the `cluster` command adds to the JSON record of cluster `label`."""


def create_presenter(analysis: Analysis) -> Presenter:
    panel = analysis.preprocessed.panel
    return PricePresenter(analysis, panel) if panel else TablePresenter(analysis)


@dataclass(frozen=True)
class PricePresenter:
    """Presents clusters of stocks by their returns over time, their constituents and their factor loadings."""

    analysis: Analysis
    panel: Panel

    item_noun: ClassVar[str] = "stock"
    variance_phrase: ClassVar[str] = "the stocks' moves, the market's included"

    def build_overview_chart(self, fit: Decomposition) -> Chart:
        return growth_charts.build_growth_chart(self.analysis, fit)

    def build_overview_page(self, fit: Decomposition) -> Page:
        return [self.build_overview_chart(fit)]

    def build_trends_page(self, fit: Decomposition, selected_label: int | None, max_lines: int) -> Page:
        max_traces = min(growth_charts.MAX_TRACES, max(1, max_lines - 1))
        return [
            growth_charts.build_growth_chart(
                self.analysis, fit, selected_label=selected_label, max_traces=max_traces
            )
        ]

    def build_cluster_lines(self, fit: Decomposition, label: int, width: int) -> Page:
        paragraphs = []
        if width and label in fit.cluster_sizes:
            heading = Span("trend   ", "muted")
            _, growth = growth_charts.get_growth_curve(self.analysis, fit, label)
            sparkline = growth_charts.draw_sparkline(growth, width - len(heading.text))
            paragraphs.append(Paragraph(heading, Span(sparkline, get_cluster_style(label)), is_clipped=True))
        if fit.baskets is not None:
            constituents = loading_tables.format_top_constituents(self.analysis, fit, label)
            paragraphs.append(Paragraph(Span("basket  ", "muted"), constituents, is_clipped=True))
        return paragraphs

    def build_cluster_trend_blocks(self, fit: Decomposition, label: int) -> Page:
        return [growth_charts.build_trend_chart(self.analysis, fit, label)]

    def build_item_page(self, fit: Decomposition, item_index: int) -> Page:
        return build_stock_page(self.analysis, fit, item_index)

    def build_reconstruction_blocks(
        self, reconstruction: ItemReconstruction, title: str, formula: Paragraph, max_features: int | None
    ) -> Page:
        traces = [
            Trace(reconstruction.item, self.panel.dates, reconstruction.actual, "group0"),
            Trace("fitted", self.panel.dates, reconstruction.fitted, "group1"),
        ]
        caption = _TRANSFORM_CAPTIONS.get(self.analysis.preprocessed.transform, "growth of 1")
        return [Chart(title, traces, caption), formula]

    def build_membership_columns(self, fit: Decomposition) -> list[Column]:
        if fit.model_memberships is None:
            return _build_confidence_columns(self.analysis, fit)
        format_loadings = partial(
            loading_tables.format_item_loadings, self.analysis, fit, get_name=get_cluster_id
        )
        return [Column("blend", range(len(fit.labels)), format_loadings)]

    def build_observation_column(self, observation_count: int) -> Column:
        return Column("date", self.panel.dates[-observation_count:])

    def build_outlier_legend(self) -> Page:
        return []

    def get_extreme_values(self) -> Mapping[int, Sequence[Reason]]:
        return {}

    def select_urgent_warnings(self, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
        return []

    def get_extra_table_builders(self) -> dict[str, TableBuilder]:
        return {"blends": loading_tables.build_loadings_table, "peers": loading_tables.build_peers_table}

    def serialize_cluster_details(self, fit: Decomposition, label: int) -> dict[str, object]:
        return (
            {}
            if fit.baskets is None
            else {"basket": loading_tables.serialize_basket(self.analysis, fit, label)}
        )


@dataclass(frozen=True)
class TablePresenter:
    """Presents clusters of table rows by their feature values."""

    analysis: Analysis

    item_noun: ClassVar[str] = "item"
    variance_phrase: ClassVar[str] = "the variance between items"

    def build_overview_chart(self, fit: Decomposition) -> Chart:
        return feature_charts.build_scatter_chart(self.analysis, fit, format_cluster_title)

    def build_overview_page(self, fit: Decomposition) -> Page:
        return [
            self.build_overview_chart(fit),
            *self.build_trends_page(fit, None, feature_charts.MAX_PROFILE_FEATURES),
        ]

    def build_trends_page(self, fit: Decomposition, selected_label: int | None, max_lines: int) -> Page:
        legend = Span(" · medians; ▲ high, ▼ low", "muted")
        return [
            Paragraph(Span("Profiles", "strong"), legend, is_clipped=True),
            feature_charts.build_profile_table(self.analysis, fit, selected_label, max_lines),
        ]

    def build_cluster_lines(self, fit: Decomposition, label: int, width: int) -> Page:
        return []

    def build_cluster_trend_blocks(self, fit: Decomposition, label: int) -> Page:
        return feature_charts.build_centroid_blocks(self.analysis, fit, label)

    def build_item_page(self, fit: Decomposition, item_index: int) -> Page:
        return build_row_page(self.analysis, fit, item_index)

    def build_reconstruction_blocks(
        self, reconstruction: ItemReconstruction, title: str, formula: Paragraph, max_features: int | None
    ) -> Page:
        features = self.analysis.preprocessed.features.names[: len(reconstruction.actual)]
        columns = [
            build_text_column(
                "feature", [format_feature_phrase(self.analysis, feature) for feature in features]
            ),
            build_numeric_column("scaled", reconstruction.actual, format_signed),
            build_numeric_column("fitted", reconstruction.fitted, format_signed),
        ]
        row_order = np.argsort(-np.abs(reconstruction.actual))[:max_features]
        return [Heading(title, "strong"), formula, TableBlock("reconstruction", columns, row_order)]

    def build_membership_columns(self, fit: Decomposition) -> list[Column]:
        return _build_confidence_columns(self.analysis, fit)

    def build_observation_column(self, observation_count: int) -> Column:
        return Column("feature", self.analysis.preprocessed.features.names[:observation_count])

    def build_outlier_legend(self) -> Page:
        return [
            build_muted_paragraph(
                "Typical is the median of the item's group, or of the nearest. A value is odd if the item's other "
                "values do not predict it."
            )
        ]

    def get_extreme_values(self) -> Mapping[int, Sequence[Reason]]:
        return find_extreme_values(self.analysis)

    def select_urgent_warnings(self, diagnostics: Sequence[Diagnostic]) -> list[Diagnostic]:
        return [diagnostic for diagnostic in diagnostics if diagnostic.category == "suspicious"]

    def get_extra_table_builders(self) -> dict[str, TableBuilder]:
        return {}

    def serialize_cluster_details(self, fit: Decomposition, label: int) -> dict[str, object]:
        return {}


def _build_confidence_columns(analysis: Analysis, fit: Decomposition) -> list[Column]:
    assignment = analysis.get_assignment(fit.clustering_key)
    return (
        [build_numeric_column("confidence", assignment.confidence, format_integer_percent)]
        if assignment
        else []
    )
