"""Keeps each dataset's decision log in the user's state directory, so that it survives a dropped connection.

The file has one JSON object per line and is only appended to, so several running apps can share it.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from ...engine.config import AnalysisConfig
from ...engine.errors import TrendtuiError
from .user_state import hash_to_file_name, resolve_config_paths

if TYPE_CHECKING:
    from ...engine.analysis import Analysis, Decision


def load_decisions(config: AnalysisConfig) -> "list[Decision]":
    """Return the stored entries for the data of `config`. A line that was left half-written is skipped."""
    from ...engine.storage.decision_lines import decode_decision_lines

    with suppress(OSError):
        return decode_decision_lines(_get_log_path(config).read_bytes())
    return []


def append_decisions(config: AnalysisConfig, records: "Iterable[Decision]") -> None:
    """Append `records` to the stored log. Raise `TrendtuiError` if it cannot be written."""
    from ...engine.storage.decision_lines import encode_decision_lines

    if not (content := encode_decision_lines(records)):
        return
    path = _get_log_path(config)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        with path.open("ab") as file:
            file.write(content)
    except OSError as error:
        raise TrendtuiError(
            f"Cannot write {path}: {error.strerror or error}. "
            "The decisions are lost when you quit, unless you save the analysis."
        ) from error


def restore_decisions(analysis: "Analysis") -> "tuple[Analysis, list[Decision]]":
    """Return `analysis` with the stored entries in its log, and the entries of its log that are not stored yet."""
    from ...engine.review import merge_applicable_decisions

    stored_records = load_decisions(analysis.config)
    stored_set = set(stored_records)
    unstored_records = [record for record in analysis.decisions if record not in stored_set]
    return merge_applicable_decisions(analysis, stored_records), unstored_records


def _get_log_path(config: AnalysisConfig) -> Path:
    sources = resolve_config_paths(config).source.data
    return platformdirs.user_state_path("trendtui") / f"decisions-{hash_to_file_name(sources)}.jsonl"
