"""The input for the grid's filter, below a line that offers completions or explains an error."""

import re
from typing import TYPE_CHECKING, NamedTuple

from textual.app import ComposeResult
from textual.containers import VerticalGroup

from ....engine.config import Filter, parse_filter, quote_column, quote_value
from ....engine.errors import TrendtuiError
from ....engine.reporting.blocks import Cell, Paragraph, Span
from .bars import Bar
from .line_editor import LineEditor

if TYPE_CHECKING:
    from ....engine.explanation import DataColumn
    from ....engine.reporting.item_grid import ItemGrid

# The text up to the last `and` that is not quoted.
_EARLIER_CONDITIONS_PATTERN = re.compile(r"""(?:(?:"[^"]*"|[^"])*\sand\s)?\s*""", re.IGNORECASE)
_CONDITION_PATTERN = re.compile(r"""("[^"]*"|[^"=!<>]+?)\s*(?:([=!<>]+)\s*(.*))?""")
_EQUALITY_OPERATORS = ("=", "==", "!=")


class Completion(NamedTuple):
    """The alternatives for the end of a filter's text."""

    prefix: str  # the text that precedes each alternative
    candidates: list[str]
    column: "DataColumn | None" = None  # the column of the last condition, while that has no value yet


def complete_filter(text: str, grid: "ItemGrid") -> Completion:
    """Return the column names, or the values of a text column, that complete the last condition of `text`."""
    earlier_match = _EARLIER_CONDITIONS_PATTERN.match(text)
    prefix = earlier_match[0] if earlier_match else ""
    condition = text[len(prefix) :]
    names = grid.column_names[grid.first_data_index :] + grid.column_names[: grid.first_data_index]
    name_candidates = [quote_column(name) for name in _find_matches(condition, names)]
    if not (match := _CONDITION_PATTERN.fullmatch(condition)):
        return Completion(prefix, name_candidates)
    name, operator, value = match.groups("")
    try:
        column = grid.resolve_column(name.strip('"')).get_data()
    except TrendtuiError:
        return Completion(prefix, name_candidates)
    if not operator:
        return Completion(prefix, name_candidates, None if name_candidates[1:] else column)
    levels = _find_matches(value, column.levels) if operator in _EQUALITY_OPERATORS else []
    return Completion(
        text[: len(text) - len(value)], list(map(quote_value, levels)), None if value else column
    )


def _find_matches(typed_text: str, options: list[str]) -> list[str]:
    """Return the `options` that start with `typed_text`, followed by those that contain it, ignoring case."""
    query = typed_text.strip('"').casefold()
    matches = [option for option in options if query in option.casefold()]
    return sorted(
        matches, key=lambda option: (option.casefold() != query, not option.casefold().startswith(query))
    )


class FilterBar(VerticalGroup):
    """Parses its text on every change. While the text is incomplete, `item_filter` keeps its last valid value."""

    def __init__(self) -> None:
        super().__init__()
        self.editor = LineEditor(placeholder="filter: a column, then > < or = and a value; join with and")
        self.item_filter: Filter | None = None
        self.display = False
        self._hint_bar = Bar()
        self._grid: ItemGrid | None = None
        self._error_message = ""
        self._alternatives: list[str] = []  # the texts that repeated completions cycle through

    def compose(self) -> ComposeResult:
        yield self._hint_bar
        yield self.editor

    def open(self, grid: "ItemGrid", item_filter: Filter | None) -> None:
        """Show the bar, with the text of `item_filter` to edit."""
        self._grid, self.item_filter, self.display = grid, item_filter, True
        self._set_text(f"{item_filter} " if item_filter else "")

    def close(self) -> None:
        self._grid, self.display = None, False

    def submit(self) -> None:
        """Close the bar if its text is a valid filter or is empty, and otherwise show the error in full."""
        if self._error_message:
            self._show_hint(Paragraph(Span(self._error_message, "bad")))
        else:
            self.close()

    def complete_text(self, step: int) -> None:
        """Insert the first completion or, directly after a completion, the one that is `step` further."""
        if self._grid is None:
            return
        if len(self._alternatives) > 1 and self.editor.value in self._alternatives:
            index = self._alternatives.index(self.editor.value) + step
        else:
            prefix, candidates, _ = complete_filter(self.editor.value, self._grid)
            self._alternatives, index = [f"{prefix}{candidate} " for candidate in candidates], min(step, 0)
        if self._alternatives:
            self._set_text(self._alternatives[index % len(self._alternatives)])

    def parse_text(self) -> None:
        """Update `item_filter` and the hint from the editor's text."""
        if self._grid is None:
            return
        text, self._error_message = self.editor.value, ""
        try:
            item_filter = parse_filter(text) if text.strip() else None
            if item_filter:
                self._grid.match_items(item_filter)
            self.item_filter = item_filter
        except TrendtuiError as error:
            self._error_message = str(error)
        _, candidates, column = complete_filter(text, self._grid)
        if column:
            self._show_hint(Paragraph(_describe_column(column), is_clipped=True))
        elif candidates and (self._error_message or not text.strip()):
            cells: list[Cell] = [Span(candidates[0], "accent"), *(f"  {name}" for name in candidates[1:])]
            self._show_hint(Paragraph(*cells, is_clipped=True))
        else:
            hint = (
                self._error_message or "Add a condition with and. in (A, B), between and contains also work."
            )
            self._show_hint(Paragraph(Span(hint, "warn" if self._error_message else "muted")))

    def _set_text(self, text: str) -> None:
        self.editor.value = text
        self.editor.cursor_position = len(text)
        self.parse_text()

    def _show_hint(self, hint: Paragraph) -> None:
        self._hint_bar.update_content([hint], height_key=hint.parts)


def _describe_column(column: "DataColumn") -> str:
    name = quote_column(column.name)
    if column.is_numeric:
        summary = column.summary
        return (
            f"{name} runs from {summary.minimum:,.4g} to {summary.maximum:,.4g}. "
            f"Try {name} > {float(f'{summary.high_threshold:.2g}'):g}"
        )
    if column.levels:
        return f"{name} has the values {', '.join(map(quote_value, column.levels))}"
    return f"{name} holds text. Use = or contains."
