"""The base class of the pages, and the interface through which a page uses the app."""

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Protocol

from ....engine.config import AnalysisConfig
from ....engine.errors import TrendtuiError
from ....engine.reporting.blocks import Page, Paragraph, build_muted_paragraph
from ....engine.reporting.formatters import draw_progress_bar
from ..action_spec import ActionHandlers
from ..form_fields import FormField, FormValues
from ..page_interface import PageInterface
from ..view_state import ViewState

if TYPE_CHECKING:
    from ..session import Session


class PageHost(Protocol):
    """The services that a page requires from the app."""

    @property
    def session(self) -> "Session": ...
    def get_key_label(self, action_id: str) -> str: ...
    def show_notification(self, message: str) -> None: ...
    def show_form(
        self, title: str, fields: Sequence[FormField], on_submit: Callable[[FormValues], None]
    ) -> None: ...
    def open_dataset(self, config: AnalysisConfig, page: "AppPage | None" = None) -> None: ...
    def prompt_for_holdings_and_prices(self) -> None: ...
    def reveal_selected_row(self) -> int | None: ...


class AppPage(PageInterface[ViewState]):
    """A page with access to the app and its session. The app creates one instance of each subclass."""

    def __init__(self, host: PageHost) -> None:
        self.host, self.session = host, host.session

    @property
    def is_open(self) -> bool:
        return self.session.page is self

    def get_action_handlers(self) -> ActionHandlers:
        """Return a handler for each action that the class declares. They can be called while any page is open."""
        return {self.open_action.id: self.open}

    def open(self) -> None:
        """Show the page, or close it if it is open."""
        if self.session.require_analysis().preprocessed.panel is None and self.needs_prices:
            raise TrendtuiError(
                f"The {self.open_action.id} view needs prices, and this is a table of features."
            )
        self.session.show_page(None if self.is_open else self)

    def navigate_back(self) -> None:
        self.session.show_page(None)

    def build_placeholder(self, view_state: ViewState) -> Page:
        get_key_label = self.host.get_key_label
        if view_state.is_stopped or view_state.error_message:
            return [build_muted_paragraph(f"The work has stopped. {get_key_label('suggested')} resumes it.")]
        if view_state.progress is None:
            return []
        return [
            Paragraph(f"{_format_progress(view_state)}…"),
            build_muted_paragraph(f"{get_key_label('back')} cancels."),
        ]

    def get_content_key(self, view_state: ViewState) -> Hashable:
        analysis = view_state.analysis
        analysis_key = analysis and (analysis.results, analysis.custom_names, id(analysis.glossary))
        placeholder_key = _format_progress(view_state), view_state.is_stopped, view_state.error_message
        return analysis_key, view_state.fit, view_state.page_result or placeholder_key


def _format_progress(view_state: ViewState) -> str:
    progress = view_state.progress
    return f"{draw_progress_bar(progress.completed, progress.total, 16)} {progress.stage}" if progress else ""
