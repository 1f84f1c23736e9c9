"""Formats lists of names and counts for diagnostics, the notes and warnings on the user's data."""

from collections.abc import Sequence

from .dataset import Category, Diagnostic

_MAX_NAME_LENGTH = 160  # in characters; a misparsed file can have a whole line as one name


def format_truncated_list(names: Sequence[str], max_count: int = 8) -> str:
    """Return the first `max_count` names, separated by commas and followed by the number of the others."""
    listed_names = ", ".join(
        name if len(name) <= _MAX_NAME_LENGTH else f"{name[:_MAX_NAME_LENGTH]}…" for name in names[:max_count]
    )
    return listed_names + (f" and {len(names) - max_count:,} more" if len(names) > max_count else "")


def build_list_diagnostics(
    category: Category, heading: str, names: Sequence[str], max_count: int = 8, option: str = ""
) -> list[Diagnostic]:
    """Return a list of one diagnostic that names `names` after `heading`, or an empty list if there are none."""
    if not len(names):
        return []
    details = tuple(names) if len(names) > max_count else ()
    return [Diagnostic(category, heading + f": {format_truncated_list(names, max_count)}.", details, option)]


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, with a regular plural: "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
