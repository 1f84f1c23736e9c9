"""The page that assigns the items of a second dataset to the current clusters."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from ....engine.commands import COMMANDS
from ....engine.config import AnalysisConfig, DataSource, apply_options
from ....engine.progress import ProgressMonitor
from ..action_spec import ActionGroup, ActionSpec, KeyHints
from ..comparison_context import ComparisonContext
from ..form_fields import FormField, FormValues, drop_empty_values
from ..page_interface import ReportInputs
from ..result_cache import PageTask
from ..view_state import ViewState
from .command_page import CommandPage, compute_source_key

if TYPE_CHECKING:
    from ....engine.analysis import Analysis
    from ....engine.commands.assign import AssignResult
    from ....engine.decomposition import Decomposition

_FIELDS = (
    FormField(
        "new items",
        hint="a file like the one that is open, with other rows or other stocks",
        is_path=True,
        required_message="Type the name of a file.",
    ),
    FormField("info", hint="optional: a file of their names, sectors and ratios", is_path=True),
)


class AssignPage(CommandPage["AssignResult"]):
    command = COMMANDS["assign"]
    action_group = ActionGroup.MONITOR
    open_action = ActionSpec("assign", "a", "Assign new items to these groups")

    def open(self) -> None:
        """Show the page. Prompt for a file if none is set or the page is already open."""
        self.session.require_analysis()
        if self.can_show(self.session.comparison_context) and not self.is_open:
            return self.session.show_page(self)

        def submit(values: FormValues) -> None:
            values = drop_empty_values(values)
            self._show_items(AnalysisConfig(DataSource((values["new items"],), values.get("info"))))

        self.host.show_form("Assign new items", _FIELDS, submit)

    def can_show(self, context: ComparisonContext) -> bool:
        return context.new_items_config is not None

    def apply_read_options(self, options: FormValues) -> bool:
        if config := self.session.comparison_context.new_items_config:
            self._show_items(apply_options(config, options))
        return config is not None

    def create_task(
        self, analysis: "Analysis", fit: "Decomposition | None", context: ComparisonContext
    ) -> PageTask | None:
        if not (fit and (config := context.new_items_config)):
            return None
        compute = partial(_assign_new_items, config, analysis.select_fit(fit))
        return PageTask((_assign_new_items, fit, compute_source_key(config)), compute, has_dataset=True)

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        return {**super().get_key_hints(view_state), self.open_action.id: "another file"}

    def extend_report(self, inputs: ReportInputs) -> ReportInputs:
        return inputs._replace(assign_result=self.get_result())

    def _show_items(self, new_items_config: AnalysisConfig) -> None:
        context = replace(self.session.comparison_context, new_items_config=new_items_config)
        self.session.set_comparison_context(context, self)


def _assign_new_items(
    new_items_config: AnalysisConfig, analysis: "Analysis", monitor: ProgressMonitor
) -> "AssignResult":
    from ....engine.commands import assign
    from ....engine.pipeline.loader import load_new_items

    return assign.compute_result(analysis, monitor, load_new_items(analysis, new_items_config, monitor))
