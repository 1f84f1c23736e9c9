"""The validation reason that lists the columns on which a table was clustered."""

from ..diagnostics import format_truncated_list
from ..preprocessing import Features

MAX_LISTED_COLUMNS = 4  # above this, the columns are counted instead of listed


def describe_used_columns(features: Features) -> str:
    """Return the sentence that is the second reason of every validation of a table."""
    numeric_names = features.names[: features.numeric_count]
    text_names = features.names[features.numeric_count :]
    used_text = (
        ", ".join(numeric_names)
        if len(numeric_names) <= MAX_LISTED_COLUMNS
        else f"{len(numeric_names):,} numeric columns"
    )
    unused_text = f". Not used: {format_truncated_list(text_names, MAX_LISTED_COLUMNS)}" if text_names else ""
    return f"Grouped on {used_text}{unused_text}."
