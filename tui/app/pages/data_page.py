"""The page that describes the loaded dataset and its diagnostics."""

from typing import TYPE_CHECKING

from ....engine.reporting.blocks import Page
from ....engine.reporting.terminal.page_layout import Viewport
from ..action_spec import ActionGroup, ActionSpec
from ..view_state import ViewState
from .app_page import AppPage

if TYPE_CHECKING:
    from ....engine.analysis import Analysis


class DataPage(AppPage):
    title = "Data"
    action_group = ActionGroup.INSPECT
    open_action = ActionSpec("data", "d", "Data: what was read, and what was odd")
    settings_section = "Reading"

    def build_content(
        self, analysis: "Analysis", view_state: ViewState, viewport: Viewport, *, is_expanded: bool
    ) -> Page:
        from ....engine.reporting.dataset_summary import build_dataset_page

        return build_dataset_page(analysis.dataset, analysis.preprocessed.diagnostics)
