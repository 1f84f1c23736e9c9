"""The file format of the app's list of recent datasets. Importing this module loads no numeric library."""

from collections.abc import Iterable
from typing import Any

import msgspec

from ..config import AnalysisConfig
from .stored_config import StoredOptions, deserialize_config, migrate_format_1_options, serialize_config

RECENT_FORMAT_VERSION = 2


class _StoredEntry(msgspec.Struct, forbid_unknown_fields=True):
    data: tuple[str, ...]
    options: StoredOptions
    # Identifies the version of the files for which the read options were given.
    fingerprint: str = msgspec.field(name="stamp")


class _RecentFile(msgspec.Struct, forbid_unknown_fields=True):
    format: int
    entries: list[_StoredEntry] = msgspec.field(name="visits")


class _Format1Entry(msgspec.Struct, forbid_unknown_fields=True):
    request: dict[str, Any]
    fingerprint: str = msgspec.field(name="stamp")


def encode_recent_entries(entries: Iterable[tuple[AnalysisConfig, str]]) -> bytes:
    """Return the JSON for `entries`, each a configuration and the fingerprint of its files."""
    stored = [
        _StoredEntry(tuple(map(str, config.source.data)), serialize_config(config), fingerprint)
        for config, fingerprint in entries
    ]
    return msgspec.json.encode(_RecentFile(RECENT_FORMAT_VERSION, stored))


def decode_recent_entries(content: bytes) -> list[tuple[AnalysisConfig, str]]:
    """Return the entries in a file of any format version. Raises a `ValueError` if `content` is corrupt."""
    stored = msgspec.json.decode(content, type=_RecentFile | list[_Format1Entry])
    entries = stored.entries if isinstance(stored, _RecentFile) else map(_migrate_from_format_1, stored)
    return [(deserialize_config(entry.options, entry.data), entry.fingerprint) for entry in entries]


def _migrate_from_format_1(entry: _Format1Entry) -> _StoredEntry:
    try:
        return _StoredEntry(
            tuple(entry.request["source"]["data"]), migrate_format_1_options(entry.request), entry.fingerprint
        )
    except (AttributeError, KeyError, TypeError) as error:
        raise ValueError(f"a recent entry lacks {error}") from error
