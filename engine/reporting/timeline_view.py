"""The state of the timeline page. The app imports it before the first frame, so it loads no numeric library."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TimelineView:
    """How the app displays a timeline. Column indices count back from the table's last column of values."""

    is_relative: bool = True  # whether the market's return is subtracted
    marked_column: int | None = None  # None in printed output, which has no cursor
    sort_column: int = 0
    is_ascending: bool = False
    selected_item: str | None = None  # the table row whose path is shown, unless `--item` names another
