"""The page that shows, period by period, the return of each cluster of stocks or the clusters of a dated table."""

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

from ....engine.commands import COMMANDS
from ....engine.config import OPTIONS
from ....engine.reporting.blocks import Page
from ....engine.reporting.terminal.page_layout import Viewport
from ....engine.reporting.timeline_view import TimelineView
from ..action_spec import ActionGroup, ActionHandlers, ActionSpec, KeyHints
from ..comparison_context import ComparisonContext
from ..config_updates import edit_config
from ..page_tasks import create_command_task
from ..result_cache import PageTask
from ..view_state import ViewState
from .command_page import CommandPage, create_open_action

if TYPE_CHECKING:
    from ....engine.analysis import Analysis
    from ....engine.commands.timeline import PriceTimelineResult, TableTimelineResult  # noqa: F401
    from ....engine.decomposition import Decomposition

_INITIAL_VIEW = TimelineView(marked_column=0)


class TimelinePage(CommandPage["PriceTimelineResult | TableTimelineResult"]):
    """A table by period with a column cursor and a sort order, followed by the other results of `timeline`."""

    command = COMMANDS["timeline"]
    action_group = ActionGroup.MONITOR
    open_action = create_open_action(command)
    related_actions = (ActionSpec("timeline_period", "Y", "Period: month, quarter or year"),)
    settings_section = "Timeline"

    _view = _INITIAL_VIEW

    def get_action_handlers(self) -> ActionHandlers:
        return super().get_action_handlers() | {"timeline_period": self.select_next_period}

    def open(self) -> None:
        self._view = _INITIAL_VIEW
        super().open()

    def select_next_period(self) -> None:
        """Cycle `--period`, which also sets the step of the as-of date."""
        config, periods = self.session.require_analysis().config, OPTIONS["period"].option_type.choices
        period = periods[(periods.index(config.timeline.period) + 1) % len(periods)]
        self._view = replace(_INITIAL_VIEW, is_relative=self._view.is_relative)
        self.session.set_config(edit_config(config, {"period": period}))
        if not self.is_open:
            self.host.show_notification(f"A period is now a {period}.")

    def create_task(
        self, analysis: "Analysis", fit: "Decomposition | None", context: ComparisonContext
    ) -> PageTask | None:
        task = create_command_task(self.command, self.command.module.compute_result, analysis, fit)
        return task and replace(task, cache_key=(task.cache_key, analysis.config.timeline))

    def show_next_view(self) -> bool:
        self._view = replace(self._view, is_relative=not self._view.is_relative)
        return not self.session.view_state.is_cross_section

    def move_column_cursor(self, step: int) -> bool:
        if result := self.get_result():
            marked_column = (self._view.marked_column or 0) - step
            last_column = result.presenter.count_value_columns() - 1
            self._view = replace(self._view, marked_column=max(0, min(marked_column, last_column)))
        return True

    def sort_rows(self) -> bool:
        """Sort by the marked column in descending order, or reverse the order if it is already sorted by that."""
        view, column = self._view, self._view.marked_column or 0
        is_ascending = column == view.sort_column and not view.is_ascending
        self._view = replace(view, sort_column=column, is_ascending=is_ascending)
        return True

    def build_title(self, view_state: ViewState) -> str:
        return (
            f"{self.title} by {view_state.analysis.config.timeline.period}"
            if view_state.analysis
            else self.title
        )

    def get_content_key(self, view_state: ViewState) -> Hashable:
        return super().get_content_key(view_state), self._get_view(view_state)

    def _get_view(self, view_state: ViewState) -> TimelineView:
        """Return the view, with the item under the membership pane's cursor."""
        preprocessed, item_index = view_state.preprocessed, view_state.item_index
        if preprocessed is None or item_index is None or not view_state.is_item_row:
            return self._view
        return replace(self._view, selected_item=preprocessed.items[item_index])

    def build_content(
        self, analysis: "Analysis", view_state: ViewState, viewport: Viewport, *, is_expanded: bool
    ) -> Page:
        from ....engine.commands.timeline import PriceTimelineResult, TableTimelineResult

        if isinstance(result := view_state.command_result, PriceTimelineResult | TableTimelineResult):
            return result.presenter.build_page(self._get_view(view_state))  # the header shows the verdict
        return super().build_content(analysis, view_state, viewport, is_expanded=is_expanded)

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        market_label = "with the market" if self._view.is_relative else "less the market"
        view_hints = {} if view_state.is_cross_section else {"view": market_label}
        return {"left right": "column", "sort": "sort", **view_hints, "timeline_period": "period"}
