"""Removes from a report's later sections what an earlier section has printed, so that they continue it."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from itertools import zip_longest

from ...reporting.blocks import Block, Chart, Heading, Page, Paragraph, TableBlock, flatten_blocks, to_span


class PrintedContent:
    """The paragraphs, charts and table rows that a report has so far, identified by their text."""

    def __init__(self) -> None:
        self._keys: set[Hashable] = set()
        self._table_names: set[str] = set()

    def add_page(self, page: Iterable[Block]) -> None:
        for block in flatten_blocks(list(page)):
            if isinstance(block, TableBlock):
                self._table_names.add(block.name)
                self._keys.update(_build_row_key(block, row) for row in block.row_indices)
            elif isinstance(block, Paragraph | Chart):
                self._keys.add(_build_block_key(block))

    def omit_from_page(self, page: Page) -> Page:
        """Return `page` without the printed content, and without the headings that are then left with none."""
        blocks: list[Block] = []
        for block in page:
            if new_block := self._omit_from_block(block):
                blocks.append(new_block)
            elif isinstance(block, TableBlock) and blocks and isinstance(blocks[-1], Heading):
                blocks.pop()  # the title of that table
        return [
            block
            for block, next_block in zip_longest(blocks, blocks[1:])
            if not (isinstance(block, Heading) and isinstance(next_block, Heading | None))
        ]

    def _omit_from_block(self, block: Block) -> Block | None:
        """Return the part of `block` that is not printed yet, or None if there is none."""
        if isinstance(block, TableBlock) and block.name in self._table_names:
            rows = [row for row in block.row_indices if _build_row_key(block, row) not in self._keys]
            return replace(block, row_order=rows) if rows else None
        return (
            None if isinstance(block, Paragraph | Chart) and _build_block_key(block) in self._keys else block
        )


def _build_block_key(block: Paragraph | Chart) -> str:
    return block.title if isinstance(block, Chart) else "".join(to_span(part).text for part in block.parts)


def _build_row_key(table: TableBlock, row: int) -> tuple[str, ...]:
    return table.name, *(to_span(column.formatter(column.values[row])).text for column in table.columns)
