"""A modal form with one field per line."""

import glob
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Grid, VerticalScroll
from textual.content import Content
from textual.reactive import reactive
from textual.suggester import Suggester
from textual.widgets import Label, Static

from ....engine.errors import TrendtuiError
from ....engine.reporting.glyphs import escape_control_characters, escape_multiline_text
from ..form_fields import FieldError, FormField, FormValues
from ..widgets.line_editor import LineEditor
from .dialogs import Dialog, create_dialog_frame


class FormDialog(Dialog):
    """A form that closes once `on_submit` returns. If that raises `TrendtuiError`, the form shows the error instead.

    `get_hidden_fields` returns the names of the fields that do not apply to the current values.
    """

    AUTO_FOCUS = "Input, ChoiceEditor"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,tab", "step(1)", priority=True),
        Binding("up,shift+tab", "step(-1)", priority=True),
        Binding("enter", "submit", priority=True),
    ]

    def __init__(
        self,
        title: str,
        fields: Sequence[FormField],
        on_submit: Callable[[FormValues], object],
        get_hidden_fields: Callable[[FormValues], Collection[str]] = lambda values: (),
    ) -> None:
        super().__init__()
        self._heading, self._submit_callback, self._get_hidden_fields = title, on_submit, get_hidden_fields
        self._labels = {field: Label(field.name, classes="name") for field in fields}
        self._editors = {
            field: ChoiceEditor(field) if field.choices else _create_line_editor(field) for field in fields
        }
        self._message_widget = Static(id="message")
        # The editor that the message is for, so that a late focus event does not replace an error with a hint.
        self._message_editor: object = None

    def compose(self) -> ComposeResult:
        key_hints = ["↑ ↓ field"] if len(self._editors) > 1 else []
        if any(field.choices for field in self._editors):
            key_hints.append("← → choice")
        self._update_field_visibility()
        with create_dialog_frame(self._heading, " · ".join([*key_hints, "enter apply", "esc cancel"])):
            with VerticalScroll(can_focus=False), Grid():
                section = ""
                for field, editor in self._editors.items():
                    if field.section != section:
                        yield Label(section := field.section, classes="section")
                    yield self._labels[field]
                    yield editor
            yield self._message_widget

    def on_descendant_focus(self) -> None:
        for field, editor in self._editors.items():
            if editor is self.focused and editor is not self._message_editor:
                self._show_message(f"{field.hint} · → completes" if field.is_path else field.hint)

    def on_mount(self) -> None:
        for editor in self.query(ChoiceEditor):
            self.watch(editor, "value", self._update_field_visibility, init=False)

    def action_step(self, step: int) -> None:
        self._update_field_visibility()
        visible_editors = [editor for editor in self._editors.values() if editor.display]
        index = visible_editors.index(self.focused) + step if self.focused in visible_editors else 0
        self.set_focus(visible_editors[index % len(visible_editors)])

    def action_submit(self) -> None:
        try:
            for field, editor in self._editors.items():
                if field.required_message and not editor.value.strip():
                    raise FieldError(field.name, field.required_message)
            self._submit_callback(self._values)
        except TrendtuiError as error:
            if isinstance(error, FieldError):
                self.set_focus(
                    next(editor for field, editor in self._editors.items() if field.name == error.field_name)
                )
            self._show_message(str(error), is_error=True)
        else:
            self.close()

    @property
    def _values(self) -> dict[str, str]:
        return {field.name: editor.value for field, editor in self._editors.items()}

    def _update_field_visibility(self) -> None:
        hidden_fields = self._get_hidden_fields(self._values)
        for field, editor in self._editors.items():
            editor.display = self._labels[field].display = field.name not in hidden_fields

    def _show_message(self, text: str, *, is_error: bool = False) -> None:
        self._message_editor = self.focused
        self._message_widget.update(Content(escape_multiline_text(text)))
        self._message_widget.set_class(is_error, "error")


class ChoiceEditor(Static, can_focus=True):
    """An editor that cycles through a field's choices with the arrow keys."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("right,l,space", "step(1)", priority=True),
        Binding("left,h", "step(-1)", priority=True),
    ]

    value = reactive("")

    def __init__(self, field: FormField) -> None:
        super().__init__()
        self.field, self.value = field, field.value

    def render(self) -> Content:
        return Content(escape_control_characters(f"‹ {self.value or self.field.default} ›"))

    def action_step(self, step: int) -> None:
        choices = self.field.choices
        index = choices.index(self.value) + step if self.value in choices else 0
        self.value = choices[index % len(choices)]

    def on_click(self) -> None:
        self.action_step(1)


class _PathSuggester(Suggester):
    async def get_suggestion(self, value: str) -> str | None:
        prefix = os.path.expanduser(value)  # noqa: PTH111 - a trailing slash matters here, and pathlib drops it
        match = min(glob.glob(f"{glob.escape(prefix)}*"), default=None)  # noqa: PTH207
        if match is None:
            return None
        return escape_control_characters(
            value + match[len(prefix) :] + (os.sep if Path(match).is_dir() else "")
        )


def _create_line_editor(field: FormField) -> LineEditor:
    suggester = _PathSuggester(use_cache=False, case_sensitive=True) if field.is_path else None
    return LineEditor(field.value, field.default, suggester)
