"""Persists the options and the custom cluster names of each dataset that the app has opened.

Both are stored in the user's state directory, which is never pruned. An unreadable file is treated as absent.
"""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import platformdirs

from ...engine.config import (
    OPTIONS,
    AnalysisConfig,
    ClusteringConfig,
    DataInput,
    ReadOptions,
    expand_path,
    merge_configs,
    select_remembered_options,
)
from ...engine.errors import TrendtuiError
from ...engine.storage import decode_recent_entries, encode_recent_entries, list_files, write_atomically

if TYPE_CHECKING:
    from ...engine.analysis import Analysis, CustomName

MAX_RECENT_ENTRIES = 100


class RecentEntry(NamedTuple):
    config: AnalysisConfig  # with absolute paths
    fingerprint: str  # of the data files, when they were read


def compute_fingerprint(paths: Iterable[DataInput | None]) -> str:
    """Return a hash of the names, sizes and modification times of the files at or recursively below `paths`."""
    digest = hashlib.sha256()
    for name in filter(None, paths):
        with suppress(OSError, ValueError):
            for entry in _iter_file_metadata(expand_path(str(name))):
                digest.update(repr(entry).encode())
    return digest.hexdigest()


def _iter_file_metadata(path: Path) -> Iterator[tuple[str, int, int]]:
    root = path if path.is_dir() else path.parent
    for file in list_files(path):
        stat_result = file.stat()
        yield str(file.relative_to(root)), stat_result.st_size, stat_result.st_mtime_ns


def load_recent_entries() -> list[RecentEntry]:
    """Return the stored entries, the most recent first."""
    with suppress(OSError, ValueError):
        return [
            RecentEntry(*fields) for fields in decode_recent_entries(_get_recent_entries_path().read_bytes())
        ]
    return []


def save_recent_entry(config: AnalysisConfig, data_fingerprint: str) -> None:
    """Store `config` as the most recent entry, without the options whose scope is one run."""
    new_entry = RecentEntry(resolve_config_paths(select_remembered_options(config)), data_fingerprint)
    entries = load_recent_entries()
    if entries[:1] != [new_entry]:
        other_entries = [
            entry for entry in entries if entry.config.source.data != new_entry.config.source.data
        ]
        with suppress(TrendtuiError, UnicodeError):  # UnicodeError is raised for an undecodable file name
            write_private_file(
                _get_recent_entries_path(),
                encode_recent_entries([new_entry, *other_entries][:MAX_RECENT_ENTRIES]),
            )


def apply_recent_options(config: AnalysisConfig) -> AnalysisConfig:
    """Return `config` with its dataset's stored options, for each option that it does not set itself."""
    sources = resolve_config_paths(config).source.data
    recent_entry = next(
        (entry for entry in load_recent_entries() if entry.config.source.data == sources), None
    )
    if recent_entry is None or config.source.is_archive:
        return config
    recent_config = recent_entry.config
    # A read option, such as the date order, may be wrong for a file that has changed.
    if recent_entry.fingerprint != compute_fingerprint(sources):
        recent_config = replace(
            recent_config, source=replace(recent_config.source, read_options=ReadOptions())
        )
    # Any explicit clustering option discards all stored ones, so that the result matches the command line's.
    if any(
        option.is_set(config) for option in OPTIONS.values() if option.attribute_path.startswith("settings.")
    ):
        recent_config = replace(recent_config, settings=ClusteringConfig(), use=None)
    holdings_option = OPTIONS["holdings"]
    if holdings_option.get_value(resolve_config_paths(config)) == holdings_option.get_value(recent_config):
        # The same file, perhaps under a relative path, so the constraints stored for it still apply.
        holdings = holdings_option.get_value(config) or holdings_option.get_value(recent_config)
        recent_config = holdings_option.replace_value(recent_config, holdings)
    return merge_configs(recent_config, config)


def save_custom_names(analysis: "Analysis", previous_names: Sequence["CustomName"] | None) -> None:
    """Store the changes since `previous_names`, preserving the names that another running app has stored.

    If `previous_names` is None, replace all stored names. Raise `TrendtuiError` if the file cannot be written.
    """
    names, stored_names = analysis.custom_names, _load_custom_names(analysis.config)
    if stored_names is not None and previous_names is not None:
        retained_names = [name for name in stored_names if name in names or name not in previous_names]
        names = (
            *retained_names,
            *(name for name in names if name not in previous_names and name not in stored_names),
        )
    write_private_file(_get_custom_names_path(analysis.config), msgspec.json.encode(names))


def restore_custom_names(analysis: "Analysis") -> "Analysis":
    stored_names = _load_custom_names(analysis.config)
    return analysis if stored_names is None else replace(analysis, custom_names=stored_names)


def _load_custom_names(config: AnalysisConfig) -> "tuple[CustomName, ...] | None":
    from ...engine.analysis import CustomName

    with suppress(OSError, msgspec.MsgspecError):
        return msgspec.json.decode(_get_custom_names_path(config).read_bytes(), type=tuple[CustomName, ...])
    return None


def _get_custom_names_path(config: AnalysisConfig) -> Path:
    """Return the path of the names file. For an archive, which has its own names, it changes on every save."""
    sources = resolve_config_paths(config).source.data
    version = compute_fingerprint(sources) if config.source.is_archive else ""
    return platformdirs.user_state_path("trendtui") / f"names-{hash_to_file_name(sources, version)}.json"


def _get_recent_entries_path() -> Path:
    return platformdirs.user_state_path("trendtui") / "recent.json"


def hash_to_file_name(*key_parts: object) -> str:
    return hashlib.sha256(repr(key_parts).encode()).hexdigest()[:32]


def write_private_file(path: Path, content: bytes) -> None:
    """Write `content` atomically. A new directory is accessible only to the user, since it holds their data."""
    with suppress(OSError):  # the write below reports the error
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_atomically(path, content, overwrite=True)


def resolve_config_paths(config: AnalysisConfig) -> AnalysisConfig:
    """Return `config` with absolute paths, so that it is independent of the working directory."""

    def resolve_path(name: DataInput) -> str:
        path = os.path.expanduser(str(name))  # noqa: PTH111
        return os.path.abspath(path) if os.path.lexists(path) else str(name)  # noqa: PTH100

    for name in ("info", "labels", "holdings", "glossary"):
        if path := OPTIONS[name].get_value(config):
            config = OPTIONS[name].replace_value(config, resolve_path(path))
    if len(allowlist := config.portfolio.constraints.only) == 1:
        config = OPTIONS["only"].replace_value(config, (resolve_path(allowlist[0]),))
    return replace(config, source=replace(config.source, data=tuple(map(resolve_path, config.source.data))))
