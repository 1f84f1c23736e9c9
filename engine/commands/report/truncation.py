"""Truncates tables and lists, so that each of the report's first two pages fits A4 and Letter."""

from dataclasses import replace
from itertools import groupby

from ...reporting.blocks import Block, Page, Paragraph, TableBlock
from ...reporting.reason_text import build_truncation_notice

MAX_TABLE_ROWS = 12
MAX_BARS = 6
MAX_BULLETS = 4  # per run of bullets of one kind, such as warnings
APPENDIX_REFERENCE = "the full report's appendix"


def truncate_page(page: Page, max_rows: int = MAX_TABLE_ROWS) -> Page:
    """Return `page` with at most `max_rows` rows per table and `MAX_BULLETS` per run of bullets."""
    blocks: list[Block] = []
    for bullet, run in groupby(page, lambda block: block.bullet if isinstance(block, Paragraph) else ""):
        if bullet:
            bullet_blocks = list(run)
            blocks += [
                *bullet_blocks[:MAX_BULLETS],
                *build_truncation_notice(len(bullet_blocks), MAX_BULLETS, APPENDIX_REFERENCE),
            ]
            continue
        for block in run:
            if isinstance(block, TableBlock):
                blocks.append(replace(block, row_order=block.row_indices[:max_rows]))
                blocks += build_truncation_notice(len(block.row_indices), max_rows, APPENDIX_REFERENCE)
            else:
                blocks.append(block)
    return blocks
