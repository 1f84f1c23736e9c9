"""The pane that displays the open page in place of the four other panes."""

from collections.abc import Hashable

from ....engine.config import PortfolioConfig
from ....engine.reporting.blocks import Page
from ....engine.reporting.terminal.page_layout import Viewport
from ..action_spec import KeyHints
from ..view_state import ViewState
from .base import Pane


class PagePane(Pane):
    """Owns the cursor and the scroll position, and delegates everything else to the `AppPage`."""

    _is_expanded = False  # whether a page that has a collapsed form is shown in full

    def get_content_key(self, view_state: ViewState) -> Hashable:
        page = view_state.page
        return page and (page, page.get_content_key(view_state), self._is_expanded)

    def build_title(self, view_state: ViewState) -> str:
        return view_state.page.build_title(view_state) if view_state.page else ""

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        page_hints = view_state.page.get_key_hints(view_state) if view_state.page else {}
        return {"back": "back", **page_hints, "copy": "copy"}

    def build_page(self, view_state: ViewState, viewport: Viewport) -> Page:
        page, analysis = view_state.page, view_state.analysis
        if page is None:
            return []
        if analysis is None:
            return page.build_placeholder(view_state)
        return page.build_content(analysis, view_state, viewport, is_expanded=self._is_expanded)

    def activate_row(self) -> str | None:
        if page := self.view_state.page:
            page.activate_row(self.selected_row_index)
        return None

    def show_next_view(self) -> None:
        if not (self.view_state.page and self.view_state.page.show_next_view()):
            super().show_next_view()

    def watch_view_state(self, previous_state: ViewState, view_state: ViewState) -> None:
        """Keep the cursor on the same row, unless the page, the account or a constraint has changed."""
        page, account = view_state.page, view_state.portfolio_config.accounts.account
        is_new_page = (
            page is not previous_state.page or account != previous_state.portfolio_config.accounts.account
        )
        if is_new_page:
            row_key = page.get_initial_row_key(previous_state, view_state) if page else None
        else:
            previous_keys = _list_row_keys(previous_state)
            row_key = previous_keys[self.cursor] if self.cursor < len(previous_keys) else None
        row_keys = _list_row_keys(view_state)
        if row_key is not None and row_key in row_keys:
            self.cursor = row_keys.index(row_key)
        if is_new_page and row_key is None:
            self.cursor = 0
        elif not is_new_page and _drop_orders(view_state.portfolio_config) != _drop_orders(
            previous_state.portfolio_config
        ):
            self.reset_cursor()  # the new result's summary is at the top
        self.update_content(cursor=self.cursor if is_new_page else None)

    def toggle_expanded(self) -> None:
        """Expand the page and scroll to the first line that changes, or collapse it and scroll to the top."""
        previous_lines, self._is_expanded = self.lines.to_list(), not self._is_expanded
        self.update_content()
        changed_indices = (
            index
            for index, line in enumerate(self.lines.to_list())
            if [line] != previous_lines[index : index + 1]
        )
        if (first_index := next(changed_indices, None)) is not None:
            self.call_after_refresh(self._scroll_to_line, first_index if self._is_expanded else 0)


def _list_row_keys(view_state: ViewState) -> list[str]:
    return view_state.page.list_row_keys(view_state) if view_state.page else []


def _drop_orders(portfolio_config: PortfolioConfig) -> PortfolioConfig:
    return portfolio_config.replace_options(sell=(), buy=())
