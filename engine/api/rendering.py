"""Renders the engine's messages for Python callers, so that an option appears as `start` and not as `--from`.

Only the flags that a `Message` records (see engine/messages.py) change. All other text, which may be users' data, is
left as it is.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

import pandas as pd

from ..config import OPTIONS
from ..errors import TrendtuiError
from ..messages import Message, render_message
from ..reporting.blocks import (
    Block,
    Cell,
    Chart,
    Column,
    Heading,
    Page,
    Paragraph,
    SideBySide,
    Span,
    TableBlock,
)

ClassT = TypeVar("ClassT", bound=type)

_KEYWORD_BY_FLAG = {option.flag: option.keyword for option in OPTIONS.values()} | {
    "--force": "force",
    "--since": "since",
}


def render_text(text: str) -> str:
    """Return `text` as a plain string, with each option reference as its keyword if it has one."""
    return render_message(text, lambda flag: _KEYWORD_BY_FLAG.get(flag, flag))


@contextmanager
def render_error_messages() -> Iterator[None]:
    """Apply `render_text` to the message of any `TrendtuiError` that leaves the block or decorated function."""
    try:
        yield
    except TrendtuiError as error:
        error.args = (render_text(error.message),)
        raise


def render_method_error_messages(cls: ClassT) -> ClassT:
    """Decorate each public method of `cls` with `render_error_messages`."""
    for name, member in list(vars(cls).items()):
        if callable(member) and not name.startswith("_"):
            setattr(cls, name, render_error_messages()(member))
    return cls


def render_page(page: Page) -> Page:
    """Return `page` with `render_text` applied to its headings, paragraphs, cells and chart titles."""
    return [_render_block(block) for block in page]


def _render_block(block: Block) -> Block:
    match block:
        case Paragraph():
            return Paragraph(
                *map(_render_cell, block.parts), is_clipped=block.is_clipped, bullet=block.bullet
            )
        case Heading():
            return replace(block, text=render_text(block.text))
        case TableBlock():
            return replace(block, columns=[_render_column(column) for column in block.columns])
        case Chart():
            return replace(block, title=render_text(block.title))
        case SideBySide():
            return replace(block, left=render_page(block.left), right=render_page(block.right))


def _render_column(column: Column) -> Column:
    def format_cell(value: Any) -> Cell:
        # A formatter such as `str` would drop the references of a value, so the value is rendered first.
        return _render_cell(column.formatter(render_text(value) if isinstance(value, Message) else value))

    return replace(column, name=render_text(column.name), formatter=format_cell)


def _render_cell(cell: Cell) -> Cell:
    return cell._replace(text=render_text(cell.text)) if isinstance(cell, Span) else render_text(cell)


def convert_messages_to_str(value: Any) -> Any:
    """Return `value` with each `Message` in its nested lists and dicts as a plain string. Flags stay flags."""
    if isinstance(value, dict):
        return {key: convert_messages_to_str(child) for key, child in value.items()}
    if isinstance(value, list):
        return [convert_messages_to_str(element) for element in value]
    return str(value) if isinstance(value, Message) else value


def convert_message_cells_to_str(frame: pd.DataFrame) -> pd.DataFrame:
    """Return `frame` with each `Message` cell as a plain string. Flags stay flags."""
    frame = frame.copy(deep=False)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O" and any(isinstance(cell, Message) for cell in column):
            frame.isetitem(position, pd.array(convert_messages_to_str(column.tolist()), dtype=column.dtype))
    return frame
