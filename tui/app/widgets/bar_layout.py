"""Fits the segments of a one-line bar into the available width."""

from collections.abc import Sequence
from typing import NamedTuple

from rich.cells import cell_len

from ....engine.reporting.blocks import Span


class BarSegment(NamedTuple):
    """A part of a line that is shown or omitted as a unit."""

    spans: Sequence[Span]
    drop_priority: int  # the highest value is omitted first; 0 is never omitted

    @property
    def width(self) -> int:
        return sum(cell_len(span.text) for span in self.spans)


def fit_segments(segments: Sequence[BarSegment], width: int) -> list[BarSegment]:
    """Return the segments that fit in `width` terminal cells, in their original order."""
    visible_segments = []
    for segment in sorted(segments, key=lambda segment: segment.drop_priority):
        if not segment.drop_priority or segment.width <= width:
            visible_segments.append(segment)
            width -= segment.width
    return [segment for segment in segments if segment in visible_segments]
