"""The page that shows the validation of the displayed clustering, and the model selection scores."""

from typing import TYPE_CHECKING

from ....engine.reporting.blocks import Heading, Page, build_muted_paragraph
from ....engine.reporting.terminal.page_layout import Viewport
from ..action_spec import ActionGroup, ActionSpec
from ..view_state import ViewState
from .app_page import AppPage

if TYPE_CHECKING:
    from ....engine.analysis import Analysis

MAX_MAP_SIZE = 48  # cells along each side of the consensus map


class ValidationPage(AppPage):
    title = "Trust"
    action_group = ActionGroup.INSPECT
    open_action = ActionSpec("trust", "t", "Trust: can the groups be believed?")

    def build_content(
        self, analysis: "Analysis", view_state: ViewState, viewport: Viewport, *, is_expanded: bool
    ) -> Page:
        from ....engine.reporting import validation_summary

        validation = (
            validation_summary.build_validation_page(analysis, view_state.fit) if view_state.fit else []
        )
        model_selection = analysis.results.model_selection
        suggested_fit = analysis.results.get_fit(analysis.suggested_key)
        if not (model_selection and suggested_fit):
            return [
                *validation,
                build_muted_paragraph("The evidence for each k comes with the suggested groups."),
            ]
        map_size = max(2, min(MAX_MAP_SIZE, viewport.width // 2 - 2, viewport.height - 2))
        return [
            *validation,
            *validation_summary.build_model_selection_page(model_selection),
            Heading("The suggested groups"),
            validation_summary.build_confidence_table(analysis, suggested_fit),
            *validation_summary.build_consensus_map_page(model_selection, map_size),
        ]
