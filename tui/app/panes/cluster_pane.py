"""Pane 4, which describes the cluster or the item under the membership pane's cursor."""

from collections.abc import Hashable

from ....engine.reporting.blocks import Page, Paragraph, Span, build_muted_paragraph, collect_table_blocks
from ....engine.reporting.terminal.page_layout import Viewport
from ..action_spec import KeyHints
from ..scheduler import NotReadyError
from ..view_state import ViewState
from .base import PANE_HINTS, Pane

CLUSTER_VIEW, ITEM_VIEW = "features", "item"


class ClusterPane(Pane):
    TITLE = "4 Cluster"
    views = (CLUSTER_VIEW, ITEM_VIEW, "members", "trend")

    _is_expanded = False  # whether the features that are not significant are listed
    _is_item_view_requested = False  # whether the user selected the item's page, instead of the cursor's row

    @property
    def shows_item(self) -> bool:
        return self.view == ITEM_VIEW

    @property
    def selected_features(self) -> tuple[str, ...]:
        """The features of the effect or profile under the cursor; empty on the row that expands the list."""
        if self.selected_row_index is None:
            return ()
        from ....engine.explanation import ClusterEffect, FeatureProfile

        row_value = collect_table_blocks(self.page)[0].columns[0].values[self.selected_row_index]
        if isinstance(row_value, FeatureProfile):
            return (row_value.feature,)
        return row_value.features if isinstance(row_value, ClusterEffect) else ()

    def follow_cursor(self, view_state: ViewState) -> None:
        """Select the view for the kind of row under the membership pane's cursor, if that kind has changed."""
        if view_state.is_item_row != self.view_state.is_item_row:
            self.show_view(ITEM_VIEW if view_state.is_item_row else CLUSTER_VIEW)
        if (view_state.item_index, view_state.is_item_row) != (
            self.view_state.item_index,
            self.view_state.is_item_row,
        ):
            self._is_item_view_requested = False

    def toggle_item_view(self, *, is_visible: bool) -> None:
        """Show the item's page or, if the user has already requested it, the cluster's features."""
        is_shown = is_visible and self.shows_item and self._is_item_view_requested
        self.show_view(CLUSTER_VIEW if is_shown else ITEM_VIEW)
        self._is_item_view_requested = not is_shown

    def collect_export_blocks(self) -> Page:
        item_page = self.view_state.item_page
        is_pending = self.view_state.label is not None and (
            item_page is None or item_page.item_index != self.view_state.item_index
        )
        if self.shows_item and is_pending:
            raise NotReadyError("The item's page is still being built.")
        return self.page

    def get_content_key(self, view_state: ViewState) -> Hashable:
        if self.shows_item:
            return view_state.item_page or view_state.label is None
        explanation = (
            view_state.analysis and view_state.fit and view_state.analysis.get_explanation(view_state.fit)
        )
        return (
            view_state.display_key,
            view_state.fit,
            view_state.label,
            explanation,
            view_state.explanation_error,
            self._is_expanded,
        )

    def build_title(self, view_state: ViewState) -> str:
        if not view_state.analysis or not view_state.fit or view_state.label is None:
            return self.TITLE
        if self.shows_item:
            from ....engine.labeling import format_cluster_title

            index = view_state.item_page.item_index if view_state.item_page else view_state.item_index or 0
            cluster_title = format_cluster_title(
                view_state.analysis, view_state.fit, int(view_state.fit.labels[index])
            )
            return f"4 {view_state.analysis.preprocessed.items[index]} · {cluster_title}"
        from ....engine.reporting.cluster_detail import format_cluster_heading

        return (
            f"{self.TITLE} · {format_cluster_heading(view_state.analysis, view_state.fit, view_state.label)}"
        )

    def build_tab_title(self) -> str:
        return "4 Item" if self.shows_item else self.TITLE

    def watch_view_state(self, previous_state: ViewState, view_state: ViewState) -> None:
        is_new_subject = (view_state.fit, view_state.label) != (previous_state.fit, previous_state.label) or (
            self.shows_item and view_state.item_index != previous_state.item_index
        )
        self.update_content(cursor=0 if is_new_subject else None)

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        if view_state.label is None:
            return PANE_HINTS
        hints = {"back": "back"}
        if self.selected_features:
            hints["select"] = "see its spread"
        elif self.selected_row_index is not None:
            hints["select"] = "fold" if self._is_expanded else "open"
        if self.shows_item:
            return hints | {"up down": "scroll", "view": "view"} | PANE_HINTS
        return hints | {"next_cluster": "next group", "view": "view", "rename": "rename"} | PANE_HINTS

    def build_page(self, view_state: ViewState, viewport: Viewport) -> Page:
        analysis, fit, label = view_state.analysis, view_state.fit, view_state.label
        if analysis is None or fit is None or label is None or view_state.item_index is None:
            return [build_muted_paragraph("The group or item under the cursor of pane 3 will show here.")]
        from ....engine.reporting import cluster_detail

        if self.shows_item:
            return view_state.item_page.blocks if view_state.item_page else []
        if self.view == "members":
            return cluster_detail.build_members_page(analysis.preprocessed, fit, label)
        if self.view == "trend":
            return cluster_detail.build_cluster_trend_page(analysis, fit, label)
        if view_state.explanation_error:
            return [Paragraph(Span(view_state.explanation_error, "bad"))]
        return cluster_detail.build_cluster_page(
            analysis, fit, label, viewport.width, is_expanded=self._is_expanded
        )

    def activate_row(self) -> str | None:
        if self.selected_features:
            return "open_feature"
        if self.selected_row_index is not None:
            self.toggle_expanded()
        return None

    def toggle_expanded(self) -> None:
        self._is_expanded = not self._is_expanded
        self.update_content()
