"""Lays out a page as lines of terminal text. Table rows are rendered lazily."""

import io
from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import accumulate, zip_longest

from rich.console import Console
from rich.segment import Segment, Segments
from rich.text import Text

from ..blocks import (
    Block,
    Chart,
    Heading,
    Page,
    Paragraph,
    RowIndices,
    SideBySide,
    Span,
    TableBlock,
    flatten_blocks,
)
from ..colors import build_rich_theme
from .rich_text import WRAP_CONSOLE, to_rich_text
from .table_layout import TableLines

MIN_CHART_HEIGHT = 6
MAX_WORD_LENGTH = 16  # at the end of a clipped line, a longer word is truncated instead of omitted
GUTTER_WIDTH = 3


@dataclass(frozen=True)
class Viewport:
    """The size available to a page, in cells and lines, and the marker type for its charts."""

    width: int
    height: int = 16
    marker: str = "braille"
    measure_all_rows: bool = False  # for printed output: size the columns from all rows, not from a sample


_Lines = list[Text] | TableLines


class PageLines:
    """The rendered lines of a page, as a sequence.

    `selectable_table` is the table that has a cursor, if any, and `first_row_line` is the line index of its first row.
    """

    def __init__(self, page: Page, viewport: Viewport) -> None:
        fixed_height_lines = {
            id(block): _render_block(block, viewport) for block in page if not _has_flexible_height(block)
        }
        gap_flags = [index > 0 and _is_section_start(block) for index, block in enumerate(page)]
        remaining_height = viewport.height - sum(map(len, fixed_height_lines.values())) - sum(gap_flags)
        flexible_viewport = replace(
            viewport,
            height=max(MIN_CHART_HEIGHT, remaining_height // max(1, len(page) - len(fixed_height_lines))),
        )
        self.page, self.viewport = page, viewport
        self.selectable_table: TableBlock | None = None
        self.first_row_line = 0
        self._parts: list[_Lines] = []
        for block, has_gap in zip(page, gap_flags, strict=True):
            if has_gap:
                self._parts.append([Text()])
            if isinstance(block, TableBlock) and block.is_selectable:
                self.selectable_table = block
                self.first_row_line = sum(map(len, self._parts)) + block.has_header
            self._parts.append(
                _render_block(block, flexible_viewport)
                if _has_flexible_height(block)
                else fixed_height_lines[id(block)]
            )
        self._part_offsets = [0, *accumulate(map(len, self._parts))]

    @property
    def selectable_rows(self) -> RowIndices:
        return self.selectable_table.row_indices if self.selectable_table else ()

    def __len__(self) -> int:
        return self._part_offsets[-1]

    def __getitem__(self, line: int) -> Text:
        part_index = bisect_right(self._part_offsets, line) - 1
        return self._parts[part_index][line - self._part_offsets[part_index]]

    def to_list(self) -> list[Text]:
        return [self[line] for line in range(len(self))]


def render_page_text(
    page: Page, width: int | None, marker: str = "braille", *, use_color: bool = False
) -> str:
    """Render `page` as one string for printing. If `width` is None, use the width of the terminal."""
    buffer = io.StringIO()
    console = Console(
        file=buffer, theme=build_rich_theme(), width=width, force_terminal=use_color, force_jupyter=False
    )
    segments = []
    for line in PageLines(page, Viewport(console.width, marker=marker, measure_all_rows=True)).to_list():
        line.rstrip()
        segments += [*line.render(console), Segment.line()]
    console.print(Segments(segments), crop=False)
    return buffer.getvalue()


def _is_section_start(block: Block) -> bool:
    return isinstance(next(flatten_blocks([block]), None), Heading)


def _has_flexible_height(block: Block) -> bool:
    """Return whether `block` shares the height that the fixed-height blocks leave unused."""
    return isinstance(block, SideBySide) or (isinstance(block, Chart) and block.height is None)


def _render_block(block: Block, viewport: Viewport) -> _Lines:
    match block:
        case Heading():
            return _wrap_paragraph(Paragraph(Span(block.text, block.style)), viewport.width)
        case Paragraph():
            return _wrap_paragraph(block, viewport.width)
        case TableBlock():
            lines = TableLines(block, viewport.width, viewport.measure_all_rows)
            # A cursor requires exactly one line per row.
            may_wrap = viewport.measure_all_rows or not block.is_selectable
            return lines.wrap_lines() if may_wrap and block.columns[-1].is_wrapped else lines
        case SideBySide():
            return _render_side_by_side(block, viewport)
        case Chart():
            from .plots import draw_chart  # importing plotext and NumPy would delay the first frame

            return draw_chart(block, viewport.width, block.height or viewport.height, viewport.marker)


def _wrap_paragraph(paragraph: Paragraph, width: int) -> list[Text]:
    text, bullet = to_rich_text(*paragraph.parts), to_rich_text(paragraph.bullet)
    if paragraph.is_clipped:
        return [_truncate_line(bullet + text, width)]
    indent = Text(" " * bullet.cell_len)
    lines = text.wrap(WRAP_CONSOLE, max(1, width - bullet.cell_len))
    return [Text.assemble(indent if index else bullet, line) for index, line in enumerate(lines)]


def _truncate_line(line: Text, width: int) -> Text:
    """Truncate `line` to `width` at a word boundary, because a truncated number would read as a different number."""
    if line.cell_len > width:
        line.truncate(width)
        if (space_index := line.plain.rfind(" ")) > max(0, len(line) - MAX_WORD_LENGTH):
            line = line[:space_index]
        line.truncate(max(0, width - 1))
        line.append("…", "muted")
    return line


def _render_side_by_side(block: SideBySide, viewport: Viewport) -> list[Text]:
    if viewport.width < 2 * block.min_width + GUTTER_WIDTH:
        return [
            *PageLines(block.left, viewport).to_list(),
            Text(),
            *PageLines(block.right, viewport).to_list(),
        ]
    total_width = viewport.width - GUTTER_WIDTH
    right_width = (
        total_width - block.left_width if block.left_width else int(total_width * block.max_right_fraction)
    )
    right_lines = PageLines(block.right, replace(viewport, width=right_width)).to_list()
    left_width = block.left_width or total_width - max((line.cell_len for line in right_lines), default=0)
    left_lines = PageLines(block.left, replace(viewport, width=left_width)).to_list()
    pairs = zip_longest(left_lines, right_lines, fillvalue=Text())
    return [
        Text.assemble(left_line, " " * (left_width + GUTTER_WIDTH - left_line.cell_len), right_line)
        for left_line, right_line in pairs
    ]
