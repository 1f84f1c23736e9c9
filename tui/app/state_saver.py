"""Stores what the app restores in its next run: the recent options, the cached results and a snapshot.

A snapshot is the analysis of a file's current contents, whose cluster labels are reused after the file changes.
"""

from functools import partial

from . import user_state
from .analysis_loader import LoadedAnalysis
from .disk_cache import DiskCache, save_snapshot
from .scheduler import ErrorCallback, Scheduler, TaskKind


def save_recent_options(loaded: LoadedAnalysis) -> None:
    user_state.save_recent_entry(loaded.analysis.config, loaded.fingerprints.data)


class StateSaver:
    def __init__(self, scheduler: Scheduler, disk_cache: DiskCache, on_error: ErrorCallback) -> None:
        self._scheduler, self._disk_cache, self._on_error = scheduler, disk_cache, on_error

    def start_saving(self, loaded: LoadedAnalysis, *, has_new_labels: bool) -> None:
        """Store `loaded` in background tasks. `has_new_labels` overwrites a snapshot that has the earlier labels."""
        scheduler, analysis = self._scheduler, loaded.analysis

        def save_state() -> None:
            save_recent_options(loaded)
            self._disk_cache.save_results(analysis)

        scheduler.start_background_task(TaskKind.PERSIST_STATE, save_state, self._on_error)
        if analysis.results.model_selection and (
            has_new_labels or not scheduler.is_busy(TaskKind.SAVE_SNAPSHOT)
        ):
            write_snapshot = partial(save_snapshot, analysis, overwrite=has_new_labels)
            scheduler.start_background_task(TaskKind.SAVE_SNAPSHOT, write_snapshot, self._on_error)
