"""The base class of the pages that display the result of an engine command."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, cast

from ....engine.commands import Command, InputKind
from ....engine.config import AnalysisConfig, Option
from ....engine.errors import TrendtuiError
from ....engine.reporting.blocks import Page, Paragraph, Span, TableBlock
from ....engine.reporting.terminal.page_layout import Viewport
from ..action_spec import ActionSpec, KeyHints
from ..comparison_context import ComparisonContext
from ..config_updates import edit_config
from ..form_fields import FormValues, build_option_field
from ..page_tasks import create_command_task
from ..result_cache import PageTask
from ..user_state import compute_fingerprint
from ..view_state import ViewState
from .app_page import AppPage

if TYPE_CHECKING:
    from ....engine.analysis import Analysis
    from ....engine.commands.result import CommandResult
    from ....engine.decomposition import Decomposition

ResultT = TypeVar("ResultT", bound="CommandResult[Any]")


class CommandPage(AppPage, Generic[ResultT]):
    """A page whose task runs `command` in a worker and returns a `ResultT`."""

    command: ClassVar[Command]

    @property
    def title(self) -> str:
        return self.command.title

    @property
    def needs_prices(self) -> bool:
        return self.command.needs_prices

    @property
    def export_command(self) -> Command:
        return self.command if self.command.input_kind is InputKind.DATA else super().export_command

    def get_result(self) -> ResultT | None:
        """Return the result for the current clustering and options, or None if it is pending or has failed."""
        return cast("ResultT | None", self.session.get_page_result(self))

    def create_task(
        self, analysis: "Analysis", fit: "Decomposition | None", context: ComparisonContext
    ) -> PageTask | None:
        return create_command_task(self.command, self.command.module.compute_result, analysis, fit)

    def build_content(
        self, analysis: "Analysis", view_state: ViewState, viewport: Viewport, *, is_expanded: bool
    ) -> Page:
        from ....engine.reporting.dataset_summary import build_warning_sections

        if isinstance(view_state.page_result, TrendtuiError):
            return [Paragraph(Span(str(view_state.page_result), "bad"), self.get_error_hint(view_state))]
        if (result := view_state.command_result) is None:
            return self.build_placeholder(view_state)
        if not is_expanded and (collapsed := result.build_collapsed_page()):
            page, _ = collapsed
        elif result.get_extra_provenance():  # the data page has no warnings about a second dataset
            page = [*result.build_page(), *build_warning_sections(result.get_diagnostics())]
        else:
            page = result.build_page()
        return page

    def get_error_hint(self, view_state: ViewState) -> str:
        """Return the text to append to the error message of a failed task."""
        return ""

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        if (result := view_state.command_result) and (collapsed := result.build_collapsed_page()):
            _, expansion_label = collapsed
            return {"unfold": expansion_label}
        return {}

    def build_export_tables(self, view_state: ViewState) -> Sequence[TableBlock]:
        result = view_state.command_result
        return result.build_export_tables() if result else ()

    def show_or_prompt(
        self, option: Option, title: str, hint: str, other_options: Sequence[Option] = ()
    ) -> None:
        """Show a page that requires `option`. Prompt for its value if it is unset or the page is already open."""
        analysis = self.session.require_analysis()
        if option.get_value(analysis.config) and not self.is_open:
            return self.session.show_page(self)

        def submit(values: FormValues) -> None:
            config = edit_config(analysis.config, values)
            self.session.show_page(None)
            self.host.open_dataset(config, self if option.get_value(config) else None)

        fields = [replace(build_option_field(option, analysis.config, analysis), hint=hint)]
        fields += [build_option_field(other_option, analysis.config) for other_option in other_options]
        self.host.show_form(title, fields, submit)


def create_open_action(command: Command) -> ActionSpec:
    """Return the action that `command.key_binding` declares."""
    assert command.key_binding
    key, description = command.key_binding
    return ActionSpec(command.name, key, f"{command.title}: {description}")


def compute_source_key(config: AnalysisConfig) -> tuple[object, ...]:
    """Return a cache key that changes when `config`, its data files or its info file change."""
    return config, compute_fingerprint([*config.source.data, config.source.info])
