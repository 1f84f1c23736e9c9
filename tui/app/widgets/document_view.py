"""A scrolling view of blocks, with a row cursor if one table is selectable. Only visible lines are rendered."""

from collections.abc import Callable
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import events, getters
from textual.geometry import Region, Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from ....engine.reporting.blocks import Page
from ....engine.reporting.terminal.page_layout import PageLines, Viewport
from ..themes import ThemedApp

PageBuilder = Callable[[Viewport], Page]
FALLBACK_SIZE = Size(80, 20)  # used for layout while the widget is hidden and has no size


class Document(ScrollView, can_focus=True, inherit_bindings=False):
    ALLOW_SELECT: ClassVar[bool] = False
    COMPONENT_CLASSES: ClassVar[set[str]] = {"document--cursor"}
    DEFAULT_CSS = """
    Document {
        overflow: hidden auto;
        scrollbar-gutter: stable;
        scrollbar-size-vertical: 1;
        scrollbar-color: $foreground 35%;
        scrollbar-background: $background;
        & > .document--cursor { background: $foreground 12%; }
        &:focus > .document--cursor { background: $primary 30%; text-style: bold; }
        &:ansi > .document--cursor { background: transparent; text-style: bold underline; }
        &:ansi:focus > .document--cursor { background: transparent; text-style: reverse; }
    }
    """
    app = getters.app(ThemedApp)

    def __init__(self, page_builder: PageBuilder = lambda viewport: (), *, id: str | None = None) -> None:
        super().__init__(id=id)
        self.cursor = 0
        self._page_builder = page_builder
        self._lines: PageLines | None = None
        self._strips: list[Strip] = []  # the visible lines
        self._strip_cache: dict[tuple[int, Style], Strip] = {}  # the same strips, by line index and style

    @property
    def lines(self) -> PageLines:
        """The page, laid out for the widget's current size."""
        width, height = self.size if self.size else FALLBACK_SIZE
        viewport = Viewport(max(1, width - self.styles.scrollbar_size_vertical), height, self.app.plot_marker)
        if self._lines is None or self._lines.viewport != viewport:
            self._lines, self._strip_cache = PageLines(self._page_builder(viewport), viewport), {}
        return self._lines

    @property
    def page(self) -> Page:
        return self.lines.page

    @property
    def selected_row_index(self) -> int | None:
        """The index in the table's values of the row under the cursor; None if no row is selectable."""
        rows = self.lines.selectable_rows
        return int(rows[min(self.cursor, len(rows) - 1)]) if len(rows) else None

    def set_page_builder(self, page_builder: PageBuilder, *, cursor: int | None = None) -> None:
        self._page_builder, self._lines = page_builder, None
        if cursor == 0:
            self.reset_cursor()
        if cursor is not None:
            self.cursor = cursor
        self._repaint_changed_lines(follow_cursor=cursor is not None)

    def reset_cursor(self) -> None:
        self.cursor = 0
        self._scroll_to_line(0)

    def move_cursor(self, step: int, unit: str = "line") -> None:
        """Move the cursor by `step` units ("line", "page" or "all"). Scroll if it is not visible or cannot move."""
        distance = step * {"line": 1, "page": max(1, self.size.height - 2), "all": len(self.lines)}[unit]
        previous_cursor, first_row_line, row_count = (
            self.cursor,
            self.lines.first_row_line,
            len(self.lines.selectable_rows),
        )
        top_line = self.scroll_offset.y
        are_rows_visible = (
            not self.size or top_line - row_count < first_row_line < top_line + self.size.height
        )
        if are_rows_visible or unit == "all":
            self.cursor = max(0, min(previous_cursor + distance, row_count - 1))
        has_moved = self.cursor != previous_cursor
        if unit != "line" or not has_moved:
            self._scroll_to_line(top_line + distance)
        if has_moved:
            self.handle_cursor_move()
        self._repaint_changed_lines(follow_cursor=self.cursor == previous_cursor + distance)

    def handle_cursor_move(self) -> None:
        """React to the user moving the cursor. Subclasses override this."""

    def count_child_rows(self) -> int:
        """Return the number of rows below the cursor that belong to its row and should also be visible."""
        return 0

    def render_line(self, y: int) -> Strip:
        size = self.size
        if len(self._strips) != size.height or (self._strips and self._strips[0].cell_length != size.width):
            self._strips = self._build_visible_strips()
        return self._strips[y] if y < len(self._strips) else Strip.blank(size.width)

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._strips, self._strip_cache = [], {}

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        self._strips = []
        super().watch_scroll_y(old_value, new_value)

    def on_resize(self) -> None:
        self._repaint_changed_lines(follow_cursor=self.cursor > 0)

    def on_show(self) -> None:
        self._repaint_changed_lines(follow_cursor=self.cursor > 0)

    def on_click(self, event: events.Click) -> None:
        if (offset := event.get_content_offset(self)) is None:
            return
        row_index = self._list_visible_lines()[offset.y] - self.lines.first_row_line
        if 0 <= row_index < len(self.lines.selectable_rows):
            self.move_cursor(row_index - self.cursor)
            if event.chain > 1:  # a double click is equivalent to enter
                self.app.call_later(self.app.run_action, "select", self.screen)

    def _scroll_to_line(self, top_line: int) -> None:
        self.scroll_to(y=top_line, animate=False, force=True)

    def _repaint_changed_lines(self, *, follow_cursor: bool = False) -> None:
        """Repaint only the lines that changed, which limits the bandwidth over SSH."""
        if not (self.display and self.size):
            self._strips = []
            return
        self.virtual_size = Size(self.lines.viewport.width, len(self.lines))
        self.cursor = max(0, min(self.cursor, len(self.lines.selectable_rows) - 1))
        self._scroll_to_line(self._compute_top_line() if follow_cursor else self.scroll_offset.y)
        previous_strips, self._strips = self._strips, self._build_visible_strips()
        if len(previous_strips) != len(self._strips):
            self.refresh()
        elif changed_lines := [y for y, strip in enumerate(self._strips) if strip != previous_strips[y]]:
            self.refresh(*(Region(0, y, self.size.width, 1) for y in changed_lines))

    def _compute_top_line(self) -> int:
        """Return the top line that is nearest to the current one and keeps the cursor visible."""
        table, top_line = self.lines.selectable_table, self.scroll_offset.y
        if table is None:
            return top_line
        cursor_line = self.lines.first_row_line + self.cursor
        height = self.size.height
        if not top_line - 1 <= cursor_line <= top_line + height:  # after a jump, center the cursor
            top_line = cursor_line - height // 2
        min_top_line = max(0, cursor_line + min(self.count_child_rows(), height // 2) - height + 1)
        if self.cursor == 0:  # show as much as possible of the content above the table
            return min_top_line
        return min(max(top_line, min_top_line), cursor_line - table.has_header)

    def _list_visible_lines(self) -> list[int]:
        """Return the page's line index for each screen line. A table's header stays pinned above its rows."""
        lines, top_line = self.lines, self.scroll_offset.y
        line_indices = list(range(top_line, top_line + self.size.height))
        has_header = lines.selectable_table is not None and lines.selectable_table.has_header
        if line_indices and has_header and 0 <= top_line - lines.first_row_line < len(lines.selectable_rows):
            line_indices[0] = lines.first_row_line - 1
        return line_indices

    def _build_visible_strips(self) -> list[Strip]:
        lines, console, base_style, width = (
            self.lines,
            self.app.style_console,
            self.rich_style,
            self.size.width,
        )
        cursor_style = base_style + self.get_component_rich_style("document--cursor")
        cursor_line = lines.first_row_line + self.cursor if len(lines.selectable_rows) else None

        def build_strip(line: int, style: Style) -> Strip:
            segments = lines[line].render(console) if line < len(lines) else ()
            styled_strip = Strip(Segment.simplify(Segment.apply_style(segments, style)))
            return styled_strip.adjust_cell_length(lines.viewport.width, style).adjust_cell_length(
                width, base_style
            )

        visible_keys = [
            (line, cursor_style if line == cursor_line else base_style) for line in self._list_visible_lines()
        ]
        self._strip_cache = {key: self._strip_cache.get(key) or build_strip(*key) for key in visible_keys}
        return [self._strip_cache[key] for key in visible_keys]
