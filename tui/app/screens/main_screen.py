"""The main screen: a summary bar above four panes or, on a small terminal, above a tab bar and one pane."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from textual import getters
from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Horizontal, VerticalGroup
from textual.content import Content
from textual.events import DescendantFocus
from textual.geometry import Size
from textual.screen import Screen

from ....engine.reporting.blocks import Paragraph
from .. import clustering_selection
from ..action_spec import KeyHints
from ..actions import build_bindings
from ..panes.base import Pane
from ..panes.cluster_pane import ITEM_VIEW, ClusterPane
from ..panes.convergence_pane import ConvergencePane
from ..panes.datasets_pane import DatasetsPane
from ..panes.membership_pane import MembershipPane
from ..panes.page_pane import PagePane
from ..session import Session
from ..themes import ThemedApp
from ..view_state import ViewState
from ..widgets import bars
from ..widgets.filter_bar import FilterBar
from ..widgets.line_editor import LineEditor

MIN_SIZE_FOR_FOUR_PANES = Size(110, 32)
SUBMIT_ACTION, COMPLETION_ACTIONS = "select", ("step_pane(1)", "step_pane(-1)")


class MainScreen(Screen[None], inherit_bindings=False):
    """Lays out the panes and the bars. The app calls `redraw` after each of its actions."""

    AUTO_FOCUS = ""
    ALLOW_IN_MAXIMIZED_VIEW = "#top, #bottom"
    BINDINGS: ClassVar[list[BindingType]] = build_bindings("main", "documents")
    app = getters.app(ThemedApp)

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.datasets_pane = DatasetsPane(id="datasets")
        self.convergence_pane = ConvergencePane(id="convergence")
        self.membership_pane = MembershipPane(id="membership")
        self.cluster_pane = ClusterPane(id="cluster")
        self.panes: tuple[Pane, ...] = (
            self.datasets_pane,
            self.convergence_pane,
            self.membership_pane,
            self.cluster_pane,
        )
        self.page_pane = PagePane(id="page")
        self.search_input = LineEditor(placeholder="find a ticker, name or sector")
        self.search_input.display = False
        self.filter_bar = FilterBar()
        self._active_pane: Pane = self.datasets_pane
        self._is_zoomed = False
        self._header_inputs = ViewState(), 0  # the state and the width that were last drawn
        self._header, self._footer = bars.Bar(id="header"), bars.Bar(id="footer")
        self._summary_bar, self._tab_bar, self._error_bar = bars.Bar(), bars.Bar(), bars.Bar(id="error")

    @property
    def current_pane(self) -> Pane:
        """The pane that receives key presses."""
        return self.page_pane if self._session.page else self._active_pane

    @property
    def view_state(self) -> ViewState:
        """The session's view state, with the item under the membership pane's cursor."""
        self.membership_pane.view_state = view_state = self._session.view_state
        pane = self.membership_pane
        return replace(view_state, item_index=pane.item_index, is_item_row=pane.is_item_row)

    @property
    def active_editor(self) -> LineEditor | None:
        """The input of the search or of the filter, while one is open."""
        if self.filter_bar.display:
            return self.filter_bar.editor
        return self.search_input if self.search_input.display else None

    def is_editor_key(self, action: str) -> bool:
        """Return whether the key that is bound to `action` must go to the open input instead."""
        is_completion = self.filter_bar.display and action in COMPLETION_ACTIONS
        return self.active_editor is not None and action != SUBMIT_ACTION and not is_completion

    @property
    def is_redraw_pending(self) -> bool:
        return self.convergence_pane.is_stale

    def compose(self) -> ComposeResult:
        self._error_bar.border_subtitle = Content(f"{self.app.get_key_label('back')} dismisses")
        yield VerticalGroup(self._header, self._summary_bar, self._tab_bar, id="top")
        yield Horizontal(self.datasets_pane, self.convergence_pane, id="upper")
        yield Horizontal(self.membership_pane, self.cluster_pane, id="lower")
        yield self.page_pane
        yield VerticalGroup(self._error_bar, self.search_input, self.filter_bar, self._footer, id="bottom")

    def redraw(self) -> None:
        if not self.is_mounted and not self.children:
            return
        view_state, (width, height) = self.view_state, self.app.size
        if view_state.is_empty != self.has_class("starting"):
            self.set_class(view_state.is_empty, "starting")
            self._active_pane = self.datasets_pane if view_state.is_empty else self.membership_pane
        is_small = width < MIN_SIZE_FOR_FOUR_PANES.width or height < MIN_SIZE_FOR_FOUR_PANES.height
        self.maximized = self.current_pane if is_small or self._is_zoomed or view_state.page else None
        self.set_focus(self.active_editor or self.current_pane, scroll_visible=False)
        view_state = self._attach_item_page(view_state)
        for pane in (self.datasets_pane, self.convergence_pane, self.cluster_pane, self.page_pane):
            pane.view_state = view_state
        self._draw_bars(view_state)

    def _attach_item_page(self, view_state: ViewState) -> ViewState:
        """Return `view_state` with `item_page`, the details of the selected item, requested only if a pane shows it.

        While the membership pane is maximized, it previews those details below the search results.
        """
        if view_state.page and (item_index := view_state.page.get_item_index(view_state)) is not None:
            item_page = self._session.item_page_loader.request_page(
                replace(view_state, item_index=item_index)
            )
            return replace(view_state, item_page=item_page)
        self.cluster_pane.follow_cursor(view_state)
        is_previewed = self.maximized is self.membership_pane and self.membership_pane.can_preview_item
        is_required = is_previewed or (self._is_cluster_pane_visible and self.cluster_pane.shows_item)
        item_page = self._session.item_page_loader.request_page(view_state if is_required else ViewState())
        self.membership_pane.set_preview(item_page if is_previewed else None)
        return replace(view_state, item_page=item_page)

    @property
    def _is_cluster_pane_visible(self) -> bool:
        return self.maximized in (None, self.cluster_pane)

    def _draw_header_and_summary(self, view_state: ViewState, width: int) -> None:
        """Draw the header and the summary bar. They read every item's label, so a cursor move skips them."""
        drawn_state, drawn_width = self._header_inputs
        if (
            width == drawn_width
            and view_state.fit
            and not view_state.page
            and view_state.has_same_session_state(drawn_state)
        ):
            return
        self._header_inputs, get_key_label = (view_state, width), self.app.get_key_label
        self._header.update_content(bars.build_header(view_state, get_key_label, width))
        summary = (
            view_state.page.build_summary_bar(view_state, width)
            if view_state.page
            else bars.build_summary_bar(view_state, get_key_label)
        )
        self._summary_bar.update_content(summary, height_key=(view_state.preprocessed, view_state.page))

    def _draw_bars(self, view_state: ViewState) -> None:
        get_key_label, width, error_message = (
            self.app.get_key_label,
            self._header.text_width,
            view_state.error_message,
        )
        self._draw_header_and_summary(view_state, width)
        tabs = bars.build_tab_bar(
            [pane.build_tab_title() for pane in self.panes], self._active_pane.build_tab_title()
        )
        self._tab_bar.update_content(tabs if self.maximized in self.panes else [])
        self._error_bar.update_content(
            [Paragraph(line) for line in error_message.splitlines()], height_key=error_message
        )
        if self.active_editor:
            completion_hints = {"next_pane": "complete"} if self.filter_bar.display else {}
            hints: Sequence[KeyHints] = [
                {**completion_hints, "select": "keep these rows", "back": "show all"}
            ]
        else:
            hints = bars.select_footer_hints(self.current_pane.get_key_hints(view_state), view_state)
        self._footer.update_content([bars.build_footer_line(line, get_key_label, width) for line in hints])

    def on_mount(self) -> None:
        # A watcher runs immediately, whereas the input's message would be queued behind typed-ahead keys.
        self.watch(self.search_input, "value", self._apply_search, init=False)
        self.watch(self.filter_bar.editor, "value", self._apply_filter, init=False)
        self.redraw()

    def on_resize(self) -> None:
        self.redraw()

    def on_descendant_focus(self, event: DescendantFocus) -> None:
        pane = event.widget
        was_clicked = pane is self.focused and (pane is not self._active_pane or self.active_editor)
        if was_clicked and isinstance(pane, Pane) and pane in self.panes:
            self._active_pane = pane
            self.end_search(keep_filter=True)
            self.filter_bar.close()
            self.redraw()

    def _apply_search(self, text: str) -> None:
        self.membership_pane.set_search_text(text)
        self.redraw()

    def _apply_filter(self) -> None:
        self.filter_bar.parse_text()
        self.membership_pane.set_filter(self.filter_bar.item_filter)
        self.redraw()

    def on_membership_pane_row_selected(self) -> None:
        self._session.pin_clustering()
        # The rows differ only after a click, since a key press has already caused a redraw.
        pane, drawn_state = self.membership_pane, self.cluster_pane.view_state
        if (pane.item_index, pane.is_item_row) != (drawn_state.item_index, drawn_state.is_item_row):
            self.redraw()

    def action_step_k(self, step: int) -> None:
        self._session.step_clustering(clustering_selection.step_k, step)

    def action_step_method(self, step: int) -> None:
        self._session.step_clustering(clustering_selection.step_method, step)

    def action_step_date(self, direction: int) -> None:
        self._session.step_date(direction)

    def action_select_suggested(self) -> None:
        self._session.select_suggested_clustering()

    def action_go_to(self, name: str) -> None:
        self._active_pane = next(pane for pane in self.panes if pane.id == name)
        if self._session.page:
            self._session.show_page(None)

    def action_step_pane(self, step: int) -> None:
        if self.filter_bar.display:
            return self.filter_bar.complete_text(step)
        self.action_go_to(str(self.panes[(self.panes.index(self._active_pane) + step) % len(self.panes)].id))

    def action_zoom(self) -> None:
        self._is_zoomed = not self._is_zoomed

    def action_move(self, step: int, unit: str) -> None:
        """Move the cursor. A chart has no rows, so it forwards the move to the membership pane that it follows."""
        if unit == "line" and self._session.page and self._session.page.move_selection(step):
            return self.page_pane.reset_cursor()
        follows_membership = (
            self.current_pane is self.convergence_pane and self.convergence_pane.is_linked_to_cursor
        )
        (self.membership_pane if follows_membership else self.current_pane).move_cursor(step, unit)

    def action_move_sideways(self, step: int) -> None:
        if self._session.page and self._session.page.move_column_cursor(step):
            return
        if self.current_pane is self.membership_pane and self.membership_pane.shows_grid:
            self.membership_pane.move_column_cursor(step, "column")
        else:
            self.action_step_k(step)

    def action_page_columns(self, step: int) -> None:
        self._go_to_membership_rows().move_column_cursor(step, "page")

    def _go_to_membership_rows(self) -> MembershipPane:
        """Focus the membership pane and return it, with the rows of the current analysis. Raise if none is open."""
        self._session.require_analysis()
        self.action_go_to("membership")
        self.membership_pane.view_state = self._session.view_state
        return self.membership_pane

    def action_open_row(self) -> None:
        if self.membership_pane.is_item_row:
            self.cluster_pane.show_view(ITEM_VIEW)
        self.action_go_to("cluster")

    async def action_select(self) -> None:
        self._session.require_not_loading()
        if self.filter_bar.display:
            self.filter_bar.submit()
        elif self.search_input.display:
            self.end_search(keep_filter=True)
        elif action := self.current_pane.activate_row():
            await self.app.run_action(action)

    def action_next_view(self) -> None:
        self._session.require_not_loading()
        self.current_pane.show_next_view()

    def action_toggle_why(self) -> None:
        self.cluster_pane.toggle_item_view(is_visible=self._is_cluster_pane_visible)
        if not self._is_cluster_pane_visible:
            self.action_go_to("cluster")

    def action_sort_rows(self) -> None:
        if not (self._session.page and self._session.page.sort_rows()):
            self._go_to_membership_rows().sort_rows()

    def action_edit_filter(self) -> None:
        pane = self._go_to_membership_rows()
        self.filter_bar.open(pane.show_grid(), pane.item_filter)

    def action_step_cluster(self, step: int) -> None:
        self.membership_pane.step_cluster(step)

    def action_toggle_expanded(self) -> None:
        if self.current_pane is self.page_pane:
            self.page_pane.toggle_expanded()
        elif self.current_pane is self.cluster_pane:
            self.cluster_pane.toggle_expanded()
        else:
            self.membership_pane.toggle_all_expanded()
            self.action_go_to("membership")

    def action_find(self) -> None:
        self.search_input.value, self.search_input.display = "", True
        self.action_go_to("membership")

    def end_search(self, *, keep_filter: bool) -> None:
        """Close the search input. The cursor stays on the matched item, whether or not the filter is kept."""
        if self.membership_pane.search_text:
            self.membership_pane.handle_cursor_move()
        if not keep_filter:
            self.search_input.value = ""
        self.search_input.display = False

    def clear_filter(self) -> None:
        self.filter_bar.close()
        self.membership_pane.set_filter(None)

    def navigate_back(self) -> bool:
        """Undo the last search, filter, zoom or drill-down. Return False if there is none."""
        if self.filter_bar.display:
            self.clear_filter()
        elif self.search_input.display:
            self.end_search(keep_filter=False)
        elif self._is_zoomed:
            self._is_zoomed = False
        elif self.current_pane is self.cluster_pane:
            self.action_go_to("membership")
        elif self.membership_pane.search_text:
            self.end_search(keep_filter=False)
        elif self.membership_pane.item_filter:
            self.clear_filter()
        elif self.current_pane is self.membership_pane and self.membership_pane.is_cluster_expanded:
            self.membership_pane.toggle_expanded()
        else:
            return False
        return True
