"""The base class of the panes, which provides a title and a set of views that one key cycles through."""

from collections.abc import Hashable
from typing import ClassVar

from textual.content import Content
from textual.reactive import var

from ....engine.reporting.blocks import Page
from ....engine.reporting.glyphs import escape_control_characters
from ....engine.reporting.terminal.page_layout import Viewport
from ..action_spec import KeyHints
from ..view_state import ViewState
from ..widgets.document_view import Document

PANE_HINTS = {"pane_1-pane_4": "pane", "zoom": "zoom"}
LEGEND_MARGIN = 4  # cells between the legend and the view names, and at the ends of the border
CLUSTERING_HINTS = {"smaller_k larger_k": "k", "next_method": "method"}


class Pane(Document):
    """A document that is rebuilt when `view_state` is assigned, if its content key has changed."""

    TITLE: ClassVar[str] = ""
    views: tuple[str, ...] = ("",)

    view_state = var(ViewState(), init=False, always_update=True)

    def __init__(self, *, id: str) -> None:
        super().__init__(lambda viewport: self.build_page(self.view_state, viewport), id=id)
        self.view = self.views[0]
        self._rendered_key: Hashable = None
        self._captions = ("", "")

    def build_page(self, view_state: ViewState, viewport: Viewport) -> Page:
        raise NotImplementedError

    def get_content_key(self, view_state: ViewState) -> Hashable:
        """Return a value that changes whenever the content does, so that unchanged content is not laid out again."""
        raise NotImplementedError

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        """Return the hints that the footer shows while this pane has the focus."""
        raise NotImplementedError

    def build_title(self, view_state: ViewState) -> str:
        return self.TITLE

    def get_legend(self) -> str:
        """Return the explanation of the current view's symbols, which the bottom border shows if it fits."""
        return ""

    def build_tab_title(self) -> str:
        return self.TITLE

    def collect_export_blocks(self) -> Page:
        """Return the blocks whose tables are copied or exported."""
        return self.page

    def activate_row(self) -> str | None:
        """Activate the row under the cursor. If that affects more than this pane, return the action to run instead.

        Posting a message would not work, because it would be handled after any typed-ahead keys.
        """
        return None

    @property
    def is_stale(self) -> bool:
        """Whether the rendered content is older than `view_state`."""
        return (self.view, self.get_content_key(self.view_state)) != self._rendered_key

    def watch_view_state(self, previous_state: ViewState, view_state: ViewState) -> None:
        self.update_content()

    def update_content(self, *, cursor: int | None = None) -> None:
        view_state = self.view_state
        if (content_key := (self.view, self.get_content_key(view_state))) != self._rendered_key:
            self._rendered_key = content_key
            self.set_page_builder(self._page_builder, cursor=cursor)
        view_names = " · ".join(f"[{name}]" if name == self.view else name for name in self.views)
        subtitle = (
            f"{self.app.get_key_label('view')}: {view_names}" if self.view and view_state.analysis else ""
        )
        if (legend := self.get_legend()) and len(legend) + len(subtitle) + LEGEND_MARGIN <= self.size.width:
            subtitle = f"{legend}   {subtitle}"
        if (captions := (self.build_title(view_state), subtitle)) != self._captions:
            self._captions = captions
            self.border_title, self.border_subtitle = (
                Content(escape_control_characters(caption)) for caption in captions
            )

    def on_resize(self) -> None:
        if self.get_legend():
            self.update_content()

    def show_next_view(self) -> None:
        self.show_view(self.views[(self.views.index(self.view) + 1) % len(self.views)])

    def show_view(self, view: str) -> None:
        self.view = view
        self.reset_cursor()
