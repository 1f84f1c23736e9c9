"""The worker functions that load a dataset and compare it with its previous snapshot.

A *snapshot* is the analysis that the app cached when it last opened the same file (see disk_cache.py). If the file has
changed since, the new clusters take their labels from it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...engine.config import OPTIONS, AnalysisConfig, reset_options
from ...engine.errors import AmbiguousInputError, TrendtuiError
from ...engine.progress import ProgressMonitor
from . import decision_store, user_state
from .config_updates import edit_config
from .disk_cache import DiskCache, find_previous_snapshot
from .display_cache import fill_display_cache

if TYPE_CHECKING:
    from ...engine.analysis import Analysis
    from ...engine.commands.compare import CompareResult

_COMMAND_MODULES = ("assign", "compare", "exportable_tables", "portfolio", "review", "timeline")
_REPORTING_MODULES = (
    "result_summary",
    "outline",
    "trend_charts",
    "fit_summary",
    "drilldown",
    "validation_summary",
    "exports",
    "terminal.plots",
)
_FILE_OPTIONS = ("info", "labels", "holdings", "glossary")


class SourceFingerprints(NamedTuple):
    """The fingerprints of a config's input files. Compute them before reading, so that no change is missed."""

    data: str
    auxiliary_files: str  # the info file and the labels file

    @classmethod
    def from_config(cls, config: AnalysisConfig) -> "SourceFingerprints":
        auxiliary_files = [config.source.info, config.settings.labels]
        return cls(
            user_state.compute_fingerprint(config.source.data),
            user_state.compute_fingerprint(auxiliary_files),
        )


@dataclass(frozen=True)
class LoadedAnalysis:
    """An analysis, and the state of its input files when they were read."""

    analysis: "Analysis"
    fingerprints: SourceFingerprints
    previous_snapshot: Path | None = None  # the archive whose cluster labels are to be adopted
    has_recent_options: bool = False  # whether stored options were applied in addition to the requested ones
    fallback_reason: str = ""  # why some of the stored options were dropped


class LoadFailure(NamedTuple):
    config: AnalysisConfig  # of the last attempt
    error: TrendtuiError


def load_with_fallbacks(
    config: AnalysisConfig,
    previous: LoadedAnalysis | None,
    disk_cache: DiskCache,
    monitor: ProgressMonitor,
    *,
    use_recent_options: bool,
) -> Iterator[LoadedAnalysis | LoadFailure]:
    """Load `config`, reusing the valid parts of `previous`, and yield one result.

    With `use_recent_options`, apply the dataset's stored options, and retry with fewer of them if loading fails.
    """
    preload_reporting_modules()
    configs, fallback_reason = _build_fallback_configs(config) if use_recent_options else ([config], "")
    for candidate_config in configs:
        try:
            loaded = _load_analysis(candidate_config, previous, disk_cache, monitor)
        except TrendtuiError as error:
            if candidate_config is configs[-1] or isinstance(error, AmbiguousInputError):
                yield LoadFailure(candidate_config, error)
                return
            fallback_reason = fallback_reason or str(error)
        else:
            has_recent_options = replace(candidate_config, use=None) != replace(config, use=None)
            yield replace(loaded, has_recent_options=has_recent_options, fallback_reason=fallback_reason)
            return


def preload_reporting_modules() -> None:
    """Import the modules that the UI thread needs for results, so that no key press waits for an import."""
    import_module(".panes.membership_model", __package__)
    import_module("...engine.pipeline.stepping", __package__)
    for name in _COMMAND_MODULES:
        import_module(f"...engine.commands.{name}", __package__)
    for name in _REPORTING_MODULES:
        import_module(f"...engine.reporting.{name}", __package__)


def _build_fallback_configs(config: AnalysisConfig) -> tuple[list[AnalysisConfig], str]:
    """Return the configs to try in order, and a message that lists the stored files that no longer exist.

    The first config has the stored options, the second omits their files, and the last is `config` itself.
    """
    recent_config = user_state.apply_recent_options(config)
    paths = {
        name: OPTIONS[name].get_value(recent_config)
        for name in _FILE_OPTIONS
        if not OPTIONS[name].is_set(config)
    }
    # Stored paths are absolute, which distinguishes a labels file from a column name.
    missing_options = [
        name for name, path in paths.items() if path and Path(path).is_absolute() and not Path(path).exists()
    ]
    fallbacks = (edit_config(recent_config, dict.fromkeys(names)) for names in (missing_options, paths))
    message = " ".join(f"{paths[name]} has gone." for name in missing_options)
    return list(dict.fromkeys((*fallbacks, config))), message


def _load_analysis(
    config: AnalysisConfig, previous: LoadedAnalysis | None, disk_cache: DiskCache, monitor: ProgressMonitor
) -> LoadedAnalysis:
    from ...engine.pipeline.loader import open_analysis

    fingerprints = SourceFingerprints.from_config(config)
    is_unchanged = (
        previous
        and previous.analysis.config.source == config.source
        and previous.fingerprints == fingerprints
    )
    analysis = open_analysis(
        config,
        monitor,
        previous.analysis if previous and is_unchanged else None,
        stored_decisions=decision_store.load_decisions(config),
    )
    if config.review.decisions_file:  # reading it again later would undo the decisions made since
        analysis = replace(analysis, config=reset_options(analysis.config, ["decisions"]))
    if not is_unchanged:
        analysis = user_state.restore_custom_names(analysis)
    fill_display_cache(analysis, monitor)
    analysis = disk_cache.restore_results(analysis)
    return LoadedAnalysis(analysis, fingerprints, find_previous_snapshot(analysis))


def compare_with_snapshot(
    analysis: "Analysis", snapshot_path: Path, monitor: ProgressMonitor
) -> Iterator["CompareResult | None"]:
    """Yield the comparison with the archive at `snapshot_path`, or None if that is unreadable or not comparable."""
    from ...engine.commands import compare
    from ...engine.storage.archive import read_archive

    try:
        earlier = read_archive(snapshot_path)
        clustering_key = analysis.config.use if earlier.results.get_fit(analysis.config.use) else None
        earlier = replace(
            earlier, config=replace(earlier.config, use=clustering_key), custom_names=analysis.custom_names
        )
        # Cross-sectional data keeps its model unless the settings have changed. Prices are always refitted,
        # because they would otherwise keep their first factor model indefinitely.
        earlier_settings = user_state.resolve_config_paths(earlier.config).settings
        has_new_settings = earlier_settings != user_state.resolve_config_paths(analysis.config).settings
        refit = has_new_settings or analysis.preprocessed.panel is not None
        later = replace(analysis, config=replace(analysis.config, refit=refit))
        yield compare.compute_result(later, monitor, earlier)
    except TrendtuiError:
        yield None
