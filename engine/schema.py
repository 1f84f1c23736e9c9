"""Declares the external keys of a record type, so that renaming an attribute cannot change a file format."""

from typing import TypeAlias

KeyMap: TypeAlias = dict[str, str]  # external key -> attribute name, in output order


def declare_keys(*entries: str | tuple[str, str]) -> KeyMap:
    """Return a key map. Each entry is a `(key, attribute)` pair, or one name that is both."""
    return dict((entry, entry) if isinstance(entry, str) else entry for entry in entries)
