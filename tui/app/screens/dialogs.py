"""The dialog base classes, and the dialogs that show a document or a list of choices."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Static

from ....engine.reporting.blocks import Column, Span, TableBlock
from ....engine.reporting.glyphs import escape_control_characters, escape_multiline_text
from ..actions import build_bindings
from ..widgets.document_view import Document, PageBuilder


class Dialog(ModalScreen[None]):
    CSS_PATH = "dialogs.tcss"

    def close(self) -> bool:
        """Close the dialog. Return False if it was already closed, as happens when two clicks arrive together."""
        if is_open := self.app.screen is self:
            self.app.pop_screen()
        return is_open


def create_dialog_frame(title: str, hint: str, classes: str = "") -> Vertical:
    frame = Vertical(classes=f"dialog {classes}")
    frame.border_title, frame.border_subtitle = Content(escape_control_characters(title)), Content(hint)
    return frame


class DocumentDialog(Dialog):
    """A dialog whose `Document` receives the navigation and selection keys."""

    BINDINGS: ClassVar[list[BindingType]] = build_bindings("documents")

    def action_move(self, step: int, unit: str) -> None:
        self.query_one(Document).move_cursor(step, unit)

    def action_select(self) -> None:
        """Do nothing. A subclass with selectable rows overrides this."""


class PageDialog(DocumentDialog):
    def __init__(self, title: str, page_builder: PageBuilder) -> None:
        super().__init__()
        self._heading, self._page_builder = title, page_builder

    def compose(self) -> ComposeResult:
        with create_dialog_frame(self._heading, "↑ ↓ scroll · esc close", "tall"):
            yield Document(self._page_builder)


class ChoiceDialog(DocumentDialog):
    """Asks a question. `choices` holds (value, description) pairs, and `on_answer` receives the selected value."""

    def __init__(
        self,
        title: str,
        question: str,
        choices: Sequence[tuple[str, str]],
        on_answer: Callable[[str], object],
    ) -> None:
        super().__init__()
        self._heading, self._question, self._answer_callback = title, question, on_answer
        self._values, descriptions = zip(*choices, strict=True)
        columns = [
            Column("answer", self._values, min_width=20),
            Column("meaning", descriptions, lambda text: Span(text, "muted"), min_width=10),
        ]
        self._choice_list = Document(
            lambda viewport: [TableBlock("answers", columns, is_selectable=True, has_header=False)]
        )
        self._choice_list.styles.height = min(len(choices), 12)

    def compose(self) -> ComposeResult:
        with create_dialog_frame(self._heading, "↑ ↓ choose · enter answer · esc cancel"):
            yield Static(Content(escape_multiline_text(self._question)), classes="question")
            yield self._choice_list

    def action_select(self) -> None:
        if self.close():
            self._answer_callback(self._values[self._choice_list.cursor])
