"""The base class of the pages that have a constraint bar, in which the user edits the objective and constraints."""

from collections.abc import Mapping
from typing import ClassVar

from ....engine.config import OPTIONS, AnalysisConfig, find_unused_options
from ....engine.errors import TrendtuiError
from ....engine.reporting.blocks import Page, Paragraph, Span
from ....engine.reporting.formatters import draw_progress_bar
from ..action_spec import ActionGroup, ActionHandlers, ActionSpec, KeyHints
from ..config_updates import edit_config
from ..form_fields import FormField, build_option_field
from ..scheduler import TaskKind
from ..view_state import ViewState
from ..widgets.bar_layout import BarSegment, fit_segments
from .command_page import CommandPage, ResultT
from .constraint_controls import CONSTRAINT_CONTROLS, OBJECTIVE_CONTROL, ConstraintControl, ResolvedCaps

_SEPARATOR = Span(" · ", "muted")


class ConstrainedPage(CommandPage[ResultT]):
    """A page whose result depends on the portfolio config, and is recomputed whenever a control changes."""

    action_group = ActionGroup.INVEST
    editing_actions: ClassVar[tuple[ActionSpec, ...]] = (
        ActionSpec("next_limit", "L", "Choose the limit to change"),
        ActionSpec("raise_limit", "plus,equals_sign", "Raise that limit"),
        ActionSpec("lower_limit", "minus", "Lower that limit"),
    )

    def get_action_handlers(self) -> ActionHandlers:
        # All subclasses share these actions, so each handler acts on the page that is open.
        return super().get_action_handlers() | {
            "next_limit": lambda: self._require_open_page().select_next_control(),
            "raise_limit": lambda: self._require_open_page().step_selected_control(1),
            "lower_limit": lambda: self._require_open_page().step_selected_control(-1),
        }

    def select_next_control(self) -> None:
        view_state = self.session.view_state
        controls = self._list_controls(view_state)
        index = controls.index(self._get_selected_control(view_state))
        self.session.select_constraint(controls[(index + 1) % len(controls)].option_name)

    def step_selected_control(self, step: int) -> None:
        """Step the selected control, or prompt for its value if it has no steps."""
        control = self._get_selected_control(self.session.view_state)
        if control.steps:
            self._step_control(control, step)
        else:
            self._prompt_for_value(control)

    def activate_row(self, row_index: int | None) -> None:
        if self._list_controls(view_state := self.session.view_state):
            self._prompt_for_value(self._get_selected_control(view_state))

    def show_next_view(self) -> bool:
        """Switch to the next objective."""
        if controls := self._list_controls(self.session.view_state):
            self._step_control(OBJECTIVE_CONTROL, 1)
        return bool(controls)

    def get_key_hints(self, view_state: ViewState) -> KeyHints:
        hints = dict(super().get_key_hints(view_state))
        if self._list_controls(view_state):
            hints |= {
                "next_limit": "limit",
                "lower_limit raise_limit": "change",
                "view": "goal",
                "select": "type",
            }
        return hints

    def build_summary_bar(self, view_state: ViewState, width: int) -> Page:
        """Return one line with the selected control, the active controls that fit, and a count of the others.

        Controls that have their default value are omitted first.
        """
        if not (view_state.analysis and (controls := self._list_controls(view_state))):
            return []
        config, caps = view_state.analysis.config, self.get_resolved_caps(view_state)
        selected_control, segments = self._get_selected_control(view_state), []
        for control in controls:
            label = control.format_label(config, caps)
            if control is selected_control:
                segments.append(BarSegment([Span(f"[{label}]", "accent"), _SEPARATOR], 0))
            elif control.is_active(config):
                segments.append(BarSegment([Span(label), _SEPARATOR], 2 if control.is_default(config) else 1))
        status, key_label = self.format_status(view_state), self.host.get_key_label("next_limit")
        segments = fit_segments(segments, width - len(f"{status}{key_label}: 10 more"))
        spans = [Span(status, "warn"), *(span for segment in segments for span in segment.spans)]
        if omitted_count := len(controls) - len(segments):
            return [Paragraph(*spans, Span(f"{key_label}: {omitted_count} more", "muted"), is_clipped=True)]
        return [Paragraph(*spans[:-1], is_clipped=True)]

    def format_status(self, view_state: ViewState) -> str:
        """Return the prefix of the constraint bar: a progress bar while a stale result is being recomputed."""
        progress = view_state.progress
        if (
            view_state.is_stale
            and progress
            and view_state.task_kind in (TaskKind.PAGE, TaskKind.HOLDINGS_REVIEW)
        ):
            return f"{draw_progress_bar(progress.completed, progress.total, 6)} updating  "
        return ""

    def get_effective_config(self, config: AnalysisConfig) -> AnalysisConfig:
        """Return the config that determines which controls apply."""
        return config

    def get_resolved_caps(self, view_state: ViewState) -> ResolvedCaps | None:
        """Return the displayed result's value if it reports the caps that it used."""
        result = view_state.command_result
        return result.value if result else None

    def build_control_fields(self, control: ConstraintControl) -> list[FormField]:
        """Return the fields of the form in which the user types the value of `control`."""
        return [build_option_field(OPTIONS[control.option_name], self.config)]

    @property
    def config(self) -> AnalysisConfig:
        return self.session.require_analysis().config

    def update_options(self, options: Mapping[str, object]) -> None:
        self.session.set_config(edit_config(self.config, options))

    def _require_open_page(self) -> "ConstrainedPage":
        """Return the open page. Raise `TrendtuiError` unless it has controls."""
        self.session.require_analysis()
        page = self.session.page
        if isinstance(page, ConstrainedPage) and page._list_controls(self.session.view_state):
            return page
        raise TrendtuiError("Limits are changed on the portfolio, holdings and backtest pages.")

    def _list_controls(self, view_state: ViewState) -> list[ConstraintControl]:
        """Return the controls whose options the command uses under the current objective."""
        if view_state.analysis is None or view_state.is_cross_section:
            return []
        used_options = self.command.options - set(
            find_unused_options(self.get_effective_config(view_state.analysis.config))
        )
        return [control for control in CONSTRAINT_CONTROLS if control.option_name in used_options]

    def _get_selected_control(self, view_state: ViewState) -> ConstraintControl:
        """Return the control that the user selected or, if that does not apply, the first after the objective."""
        controls = self._list_controls(view_state)
        matches = (control for control in controls if control.option_name == view_state.selected_constraint)
        return next(matches, controls[1])

    def _step_control(self, control: ConstraintControl, step: int) -> None:
        caps = self.get_resolved_caps(self.session.view_state)
        self.update_options({control.option_name: control.compute_next_value(self.config, caps, step)})

    def _prompt_for_value(self, control: ConstraintControl) -> None:
        self.host.show_form("Change a limit", self.build_control_fields(control), self.update_options)


def format_account_title(title: str, view_state: ViewState) -> str:
    """Return `title`, followed by the name of the selected account if there is one."""
    account = view_state.portfolio_config.accounts.account
    return f"{title} · {account}" if account else title
