"""The command palette, which searches the actions. It filters synchronously, so typed-ahead keys are safe."""

from collections.abc import Awaitable, Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from ....engine.reporting.blocks import Column, Page, Span, TableBlock, build_muted_paragraph
from ....engine.reporting.terminal.page_layout import Viewport
from ..action_spec import ActionGroup, ActionSpec, KeyLabelGetter
from ..actions import get_available_actions
from ..widgets.document_view import Document
from ..widgets.line_editor import LineEditor
from .dialogs import Dialog, create_dialog_frame


class PaletteDialog(Dialog):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,tab", "move(1, 'line')", priority=True),
        Binding("up,shift+tab", "move(-1, 'line')", priority=True),
        Binding("pagedown", "move(1, 'page')", priority=True),
        Binding("pageup", "move(-1, 'page')", priority=True),
        Binding("enter", "select", priority=True),
    ]

    def __init__(
        self,
        get_key_label: KeyLabelGetter,
        run_action: Callable[[str], Awaitable[bool]],
        *,
        is_cross_section: bool,
    ) -> None:
        super().__init__()
        self._get_key_label, self._action_runner = get_key_label, run_action
        groups = get_available_actions(is_cross_section=is_cross_section)
        self._actions = [
            action
            for group, actions in groups.items()
            if group is not ActionGroup.NAVIGATE
            for action in actions
        ]
        self._editor = LineEditor(placeholder="type what you want to do")
        self._action_list = Document(self._build_page)
        self._action_list.can_focus = False

    def compose(self) -> ComposeResult:
        with create_dialog_frame("Commands", "↑ ↓ choose · enter run · esc cancel", "palette"):
            yield self._editor
            yield self._action_list

    def on_mount(self) -> None:
        self.watch(
            self._editor,
            "value",
            lambda: self._action_list.set_page_builder(self._build_page, cursor=0),
            init=False,
        )

    def action_move(self, step: int, unit: str) -> None:
        self._action_list.move_cursor(step, unit)

    async def action_select(self) -> None:
        if (row_index := self._action_list.selected_row_index) is not None and self.close():
            await self._action_runner(self._find_matching_actions()[row_index].textual_action)

    def _build_page(self, viewport: Viewport) -> Page:
        if not (actions := self._find_matching_actions()):
            return [build_muted_paragraph("No action matches.")]
        columns = [
            Column("action", [action.description for action in actions], min_width=20),
            Column("key", actions, lambda action: Span(f"key: {self._get_key_label(action.id)}", "muted")),
        ]
        return [TableBlock("actions", columns, is_selectable=True, has_header=False)]

    def _find_matching_actions(self) -> list[ActionSpec]:
        """Return the actions that contain every word of the query, those that start with the query first."""
        query = self._editor.value.strip().casefold()
        matches = [
            action
            for action in self._actions
            if all(word in f"{action.description} {action.id}".casefold() for word in query.split())
        ]
        return sorted(matches, key=lambda action: not action.description.casefold().startswith(query))
