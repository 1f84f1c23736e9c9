"""Schedules the pipeline stages whose results an analysis does not have yet."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

from ...engine.config import ClusteringKey
from ...engine.errors import TrendtuiError
from ...engine.progress import ProgressMonitor
from .clustering_selection import get_displayed_key, list_adjacent_keys
from .display_cache import fill_display_cache
from .scheduler import Scheduler, TaskKind, WorkFunction

if TYPE_CHECKING:
    from ...engine.analysis import Analysis, AnalysisResults
    from ...engine.decomposition import Decomposition

STAGE_TASK_KINDS = (TaskKind.SWEEP, TaskKind.SELECT_MODEL, TaskKind.VALIDATE, TaskKind.EXPLAIN)

# The fit is None for a stage that creates fits.
_StageKey: TypeAlias = "tuple[TaskKind, Decomposition | None]"


class StageRunner:
    """Starts stage tasks. A stage that has failed is not restarted until `clear_failures` is called."""

    def __init__(
        self,
        scheduler: Scheduler,
        on_results: Callable[["AnalysisResults"], None],
        on_failure: Callable[[TaskKind, TrendtuiError], None],
    ) -> None:
        self._scheduler, self._on_results, self._on_failure = scheduler, on_results, on_failure
        self._error_messages: dict[_StageKey, str] = {}
        self._prefetch_key: tuple[object, ...] = ()  # the inputs of the last PRECOMPUTE_NAMES task

    def has_failed(self, kind: TaskKind, fit: "Decomposition | None" = None) -> bool:
        return (kind, fit) in self._error_messages

    def get_error_message(self, kind: TaskKind, fit: "Decomposition | None") -> str:
        """Return the error message of a failed stage, or "" if it has not failed."""
        return self._error_messages.get((kind, fit), "")

    def clear_failures(self) -> None:
        self._error_messages.clear()

    def schedule_stages(
        self, analysis: "Analysis", fit: "Decomposition | None", pinned_key: ClusteringKey | None
    ) -> None:
        """Start the missing stages and cancel the others. `fit` is the clustering to validate and explain."""
        from ...engine.pipeline import stages

        results, explanation = analysis.results, analysis.get_explanation(fit) if fit else None
        missing_stages: dict[_StageKey, WorkFunction[AnalysisResults]] = {}
        if not results.model_selection:
            missing_stages[TaskKind.SELECT_MODEL, None] = partial(
                _run_fitting_stage, stages.run_model_selection, analysis, pinned_key
            )
        elif not results.is_sweep_complete:
            missing_stages[TaskKind.SWEEP, None] = partial(
                _run_fitting_stage, stages.run_sweep, analysis, pinned_key
            )
        if fit and not analysis.get_validation(fit):
            missing_stages[TaskKind.VALIDATE, fit] = partial(stages.run_validation, analysis, fit)
        if fit and (explanation is None or explanation.is_pending):
            missing_stages[TaskKind.EXPLAIN, fit] = partial(stages.run_explanation, analysis, fit)

        runnable_stages = {key: work for key, work in missing_stages.items() if not self.has_failed(*key)}
        self._scheduler.cancel_tasks(*set(STAGE_TASK_KINDS) - {kind for kind, _ in runnable_stages})
        for key, work in runnable_stages.items():
            self._scheduler.start_task(
                key[0], work, self._on_results, partial(self._record_failure, *key), key
            )
        if results.model_selection:
            self._prefetch_adjacent_fits(analysis, pinned_key)

    def _prefetch_adjacent_fits(self, analysis: "Analysis", pinned_key: ClusteringKey | None) -> None:
        """Fill the display cache for the clusterings that the user can reach with one key."""
        fits = tuple(filter(None, map(analysis.results.get_fit, list_adjacent_keys(analysis, pinned_key))))
        if (prefetch_key := (fits, analysis.custom_names)) == self._prefetch_key:
            return
        self._prefetch_key = prefetch_key

        def prefetch(monitor: ProgressMonitor) -> Iterable["AnalysisResults"]:
            fill_display_cache(analysis, monitor, fits)
            return ()

        kind = TaskKind.PRECOMPUTE_NAMES
        self._scheduler.start_task(
            kind, prefetch, self._on_results, partial(self._record_failure, kind, None)
        )

    def _record_failure(self, kind: TaskKind, fit: "Decomposition | None", error: TrendtuiError) -> None:
        self._error_messages[kind, fit] = str(error)
        self._on_failure(kind, error)


def _run_fitting_stage(
    stage: Callable[["Analysis", ProgressMonitor], Iterator["AnalysisResults"]],
    analysis: "Analysis",
    pinned_key: ClusteringKey | None,
    monitor: ProgressMonitor,
) -> Iterator["AnalysisResults"]:
    """Yield the results of `stage`, each after filling the display cache for the fit that it will display."""
    for new_results in stage(analysis, monitor):
        analysis = analysis.merge_results(new_results)
        if fit := analysis.results.get_fit(get_displayed_key(analysis, pinned_key)):
            fill_display_cache(analysis, monitor, [fit])
        yield new_results
