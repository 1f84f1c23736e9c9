"""A single-line text input that handles typed-ahead keys in order."""

from dataclasses import replace
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.suggester import Suggester
from textual.widgets import Input

from ....engine.reporting.glyphs import escape_control_characters


class LineEditor(Input):
    # Without priority, a backspace would be handled after the characters that were typed later.
    BINDINGS: ClassVar[list[BindingType]] = [
        replace(binding, priority=True) for binding in Binding.make_bindings(Input.BINDINGS)
    ]

    def __init__(self, value: str = "", placeholder: str = "", suggester: Suggester | None = None) -> None:
        super().__init__(
            escape_control_characters(value),
            escape_control_characters(placeholder),
            suggester=suggester,
            compact=True,
        )
        self.cursor_blink = False  # so that an idle app writes nothing to the terminal
