"""Converts cells to Rich text."""

from rich.console import Console
from rich.text import Text

from ..blocks import Cell, to_span
from ..glyphs import escape_control_characters

WRAP_CONSOLE = Console()  # `Text.wrap` requires a console


def to_rich_text(*parts: Cell) -> Text:
    return Text.assemble(
        *((escape_control_characters(span.text), span.style) for span in map(to_span, parts)), end=""
    )
