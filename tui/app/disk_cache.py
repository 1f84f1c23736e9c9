"""The size-limited disk cache, which holds completed results and a snapshot of each opened file.

A snapshot is a saved analysis of a file's contents. When the file changes, its clusters inherit the snapshot's labels.
"""

import hashlib
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from ...engine.config import ARCHIVE_SUFFIX
from ...engine.errors import TrendtuiError
from .user_state import hash_to_file_name, resolve_config_paths, write_private_file

if TYPE_CHECKING:
    from ...engine.analysis import Analysis, AnalysisResults

MAX_CACHE_BYTES = 500 * 2**20


class DiskCache:
    """Reads and writes cached results. It is not thread-safe, so only one worker may use it at a time."""

    def __init__(self) -> None:
        # The path and contents of the last file read or written, so that an unchanged file is not rewritten.
        self._last_signature: tuple[object, ...] = ()

    def restore_results(self, analysis: "Analysis") -> "Analysis":
        """Return `analysis` with the cached results for its data and settings, if it has none and they exist."""
        from ...engine.storage.archive import read_results

        path = _get_results_path(analysis)
        if analysis.config.source.is_archive or analysis.results.model_selection:
            return analysis
        with suppress(TrendtuiError, OSError):
            results = read_results(path)
            analysis, self._last_signature = (
                replace(analysis, results=results),
                _compute_signature(path, results),
            )
            path.touch()  # the least recently used files are pruned first
        return analysis

    def save_results(self, analysis: "Analysis") -> None:
        from ...engine.storage.archive import serialize_results

        if analysis.config.source.is_archive:  # another version may have computed its results
            return
        path, results = _get_results_path(analysis), _drop_pending_explanations(analysis.results)
        if results.model_selection and self._last_signature != _compute_signature(path, results):
            _write_and_prune(path, serialize_results(results))
            self._last_signature = _compute_signature(path, results)


def save_snapshot(analysis: "Analysis", *, overwrite: bool = False) -> None:
    """Store `analysis` for comparison with the file's later contents, and delete the file's other snapshots.

    Set `overwrite` if the cluster labels have changed since the snapshot was written.
    """
    from ...engine.storage.archive import serialize_analysis

    path, source = _get_snapshot_path(analysis), analysis.config.source
    if source.is_archive or not any(
        input_path.exists() for input_path in resolve_config_paths(analysis.config).input_paths[:1]
    ):
        return  # archives and samples do not change
    with suppress(OSError):
        if overwrite or not path.exists():
            _write_and_prune(
                path,
                serialize_analysis(replace(analysis, results=replace(analysis.results, explanations={}))),
            )
        for snapshot_path in _list_snapshot_paths(analysis):
            if snapshot_path != path:
                snapshot_path.unlink()


def find_previous_snapshot(analysis: "Analysis") -> Path | None:
    """Return a snapshot of the same file with other contents, or the current snapshot if the results are missing."""
    current_path = _get_snapshot_path(analysis)
    for path in _list_snapshot_paths(analysis):
        has_changed = path.name.split("-")[1] != current_path.name.split("-")[1]
        if has_changed or (path == current_path and not analysis.results.model_selection):
            return path
    return None


def _get_snapshot_path(analysis: "Analysis") -> Path:
    """Return the path, which is named LOCATION-DATA-SETTINGS by their hashes.

    The location includes the as-of date, so that opening another date is not mistaken for a change of the file.
    """
    location = resolve_config_paths(analysis.config).source.data, analysis.config.settings.end
    parts = map(hash_to_file_name, (location, analysis.digest, _compute_settings_key(analysis)))
    return platformdirs.user_cache_path("trendtui") / f"{'-'.join(parts)}{ARCHIVE_SUFFIX}"


def _list_snapshot_paths(analysis: "Analysis") -> list[Path]:
    path = _get_snapshot_path(analysis)
    with suppress(OSError):
        return sorted(path.parent.glob(f"{path.name.split('-')[0]}-*{ARCHIVE_SUFFIX}"))
    return []


def _drop_pending_explanations(results: "AnalysisResults") -> "AnalysisResults":
    completed = {
        key: explanation for key, explanation in results.explanations.items() if not explanation.is_pending
    }
    return replace(results, explanations=completed)


def _compute_signature(path: Path, results: "AnalysisResults") -> tuple[object, ...]:
    return (
        path,
        results.fits,
        results.is_sweep_complete,
        results.model_selection,
        {*results.validations},
        {*results.explanations},
    )


def _write_and_prune(path: Path, content: bytes) -> None:
    with suppress(TrendtuiError, OSError):
        write_private_file(path, content)
        total_bytes = 0
        for cached_path in sorted(
            path.parent.iterdir(), key=lambda cached_path: -cached_path.stat().st_mtime
        ):
            total_bytes += cached_path.stat().st_size
            if total_bytes > MAX_CACHE_BYTES and cached_path != path:
                cached_path.unlink()


def _get_results_path(analysis: "Analysis") -> Path:
    """Return a path that is named by the hash of all inputs: the engine's source, the data and the settings."""
    name = hash_to_file_name(_hash_engine_source(), analysis.digest, _compute_settings_key(analysis))
    return platformdirs.user_cache_path("trendtui") / f"{name}.zip"


def _compute_settings_key(analysis: "Analysis") -> tuple[object, ...]:
    """Return the settings and the preprocessed data, which holdings and volumes can also affect."""
    preprocessed = analysis.preprocessed
    matrix_hash = hashlib.sha256(preprocessed.matrix.tobytes()).hexdigest()
    return (
        resolve_config_paths(analysis.config).settings,
        preprocessed.items,
        matrix_hash,
        preprocessed.user_labels and preprocessed.user_labels.label_by_item,
    )


@cache
def _hash_engine_source() -> str:
    """Return the SHA-256 of the engine's source, since a checkout can change while its version stays the same."""
    digest = hashlib.sha256()
    for path in sorted((Path(__file__).parents[2] / "engine").rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()
