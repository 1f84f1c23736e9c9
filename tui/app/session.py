"""The transitions of the app's state, and the scheduling of the tasks that each state requires.

A *pinned* clustering stays on screen when model selection suggests another. A *snapshot* is the cached analysis of the
same file's previous contents. To *adopt* a comparison is to make its later side the current analysis.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Final

from ...engine.config import AnalysisConfig, ClusteringKey
from ...engine.errors import AmbiguousInputError, TrendtuiError
from . import clustering_selection, decision_store, user_state
from .analysis_loader import LoadedAnalysis, SourceFingerprints, compare_with_snapshot
from .comparison_context import ComparisonContext
from .date_stepper import DateStepper
from .disk_cache import DiskCache
from .display_cache import index_grid_columns
from .item_page_loader import ItemPageLoader
from .page_interface import PageInterface
from .result_cache import ResultCache, TaskResult
from .scheduler import NotReadyError, Scheduler, TaskKind
from .session_state import SessionHost, SessionState
from .stage_runner import STAGE_TASK_KINDS, StageRunner
from .state_saver import StateSaver, save_recent_options
from .view_state import ViewState

if TYPE_CHECKING:
    from ...engine.analysis import Analysis, AnalysisResults, CustomName, Decision
    from ...engine.commands.compare import CompareResult
    from ...engine.decomposition import Decomposition

_ANALYSIS_TASK_KINDS = (TaskKind.PAGE, TaskKind.HOLDINGS_REVIEW, TaskKind.COMPARE_SNAPSHOT, *STAGE_TASK_KINDS)


class Session(SessionState):
    """The state changes only through these methods, which also start and cancel tasks accordingly."""

    def __init__(self, host: SessionHost) -> None:
        scheduler = Scheduler(host.post_callback, host.schedule_redraw)
        super().__init__(
            host,
            scheduler,
            StageRunner(scheduler, self._add_results, self._handle_stage_error),
            ResultCache(scheduler, self._handle_task_result),
            DateStepper(scheduler, self._show_step, self._handle_step_error),
        )
        self.disk_cache: Final = DiskCache()
        self.item_page_loader: Final = ItemPageLoader(scheduler, host.redraw)
        self._state_saver = StateSaver(scheduler, self.disk_cache, self.report_error)

    def unload_analysis(self, next_config: AnalysisConfig) -> LoadedAnalysis | None:
        """Clear the analysis before `next_config` loads. Return the analysis whose results the load can reuse."""
        self._date_stepper.cancel_step()
        self.scheduler.cancel_tasks(*_ANALYSIS_TASK_KINDS)
        self.save_recent_options()
        self._loaded_analysis = self._current_loaded_analysis or self._loaded_analysis
        self._analysis, self._error_message = None, ""
        self.resume_tasks()
        return self._loaded_analysis and self._date_stepper.undo_steps(self._loaded_analysis, next_config)

    def restore_analysis(self) -> None:
        """Undo `unload_analysis` after loading has failed or was cancelled."""
        if self._loaded_analysis and not self._analysis:
            self._analysis = self._loaded_analysis.analysis
        self._schedule_tasks()

    def set_analysis(self, loaded: LoadedAnalysis) -> None:
        """Make `loaded` the current analysis, and discard the state that does not apply to it."""
        previous = self._loaded_analysis.analysis if self._loaded_analysis else None
        analysis = loaded.analysis
        if not previous or previous.preprocessed is not analysis.preprocessed:
            self._result_cache.clear()
            self.scheduler.start_task(
                TaskKind.INDEX_COLUMNS,
                partial(index_grid_columns, analysis),
                lambda _: None,
                self.report_error,
            )
            is_same_data = previous is not None and previous.digest == analysis.digest
            context = self._comparison_context if is_same_data else ComparisonContext()
            self._comparison_context = replace(
                context, previous_snapshot=loaded.previous_snapshot, adopted_comparison=None, is_unread=False
            )
            if self._page and not self._page.can_show(self._comparison_context):
                self._page = None
        self._stage_runner.clear_failures()
        self._date_stepper.discard_outdated_step(analysis)
        analysis, unstored_decisions = decision_store.restore_decisions(analysis)
        self._analysis, self._loaded_analysis = analysis, loaded
        self._store_decisions(analysis.config, unstored_decisions)
        requested_key = analysis.config.use
        self._pinned_key = (
            requested_key if requested_key and requested_key.method in analysis.methods else None
        )
        self.resume_tasks()
        self._persist_state()
        self._host.redraw()

    def adopt_comparison(self, comparison: "CompareResult") -> None:
        """Make the later side of `comparison` the current analysis. It has the earlier side's labels and names."""
        later, current, loaded = comparison.analysis, self.require_analysis(), self._loaded_analysis
        assert loaded
        self.scheduler.cancel_tasks(*_ANALYSIS_TASK_KINDS)
        context = self._comparison_context
        if context.period_config and not context.is_earlier:
            self.save_recent_options()
            self.set_analysis(LoadedAnalysis(later, SourceFingerprints.from_config(context.period_config)))
        else:  # the later side is the current dataset, whose options may have changed since the comparison
            config = replace(current.config, use=later.config.use)
            self.set_analysis(LoadedAnalysis(replace(later, config=config), loaded.fingerprints))
        self._comparison_context = ComparisonContext(adopted_comparison=comparison)
        if later.custom_names:
            self.set_custom_names(later.custom_names, replace_all=True)
        self._persist_state(has_new_labels=True)
        self._schedule_tasks()

    def set_comparison_context(self, context: ComparisonContext, page: PageInterface[ViewState]) -> None:
        """Replace the comparison context, and show the `page` that uses it."""
        self._comparison_context = context
        self.show_page(page)

    def set_config(self, config: AnalysisConfig) -> None:
        """Change options that affect neither the data nor the fits, such as portfolio constraints."""
        self._analysis = replace(self.require_analysis(), config=config)
        self.resume_tasks()

    def set_custom_names(self, names: tuple["CustomName", ...], *, replace_all: bool = False) -> None:
        """Set and store the custom cluster names. Unless `replace_all` is set, merge them with the stored ones."""
        previous_names = None if replace_all else self.require_analysis().custom_names
        self._analysis = replace(self.require_analysis(), custom_names=names)
        self._schedule_tasks()
        try:
            user_state.save_custom_names(self._analysis, previous_names)
        except TrendtuiError as error:
            self.show_error(f"The names hold only until you quit, unless you save the analysis. {error}")

    def record_decision(self, record: "Decision") -> None:
        """Append `record` to the decision log, and write it to disk before the next key is handled."""
        analysis = self.require_analysis()
        self._analysis = replace(analysis, decisions=(*analysis.decisions, record), decision_diagnostics=())
        self._store_decisions(analysis.config, [record])
        self.resume_tasks()

    def _store_decisions(self, config: AnalysisConfig, records: list["Decision"]) -> None:
        try:
            decision_store.append_decisions(config, records)
        except TrendtuiError as error:
            self.report_error(error)

    def select_constraint(self, option_name: str) -> None:
        self._selected_constraint = option_name

    def select_suggested_clustering(self) -> None:
        """Unpin the clustering, and restart the tasks that failed or were stopped."""
        self._stage_runner.clear_failures()
        self._result_cache.discard_errors()
        if self.has_data():
            self._select_clustering(None)

    def step_clustering(
        self, step_function: Callable[["Analysis", ClusteringKey | None, int], ClusteringKey], step: int
    ) -> None:
        """Pin an adjacent k or method. Raise `NotReadyError` until there is a clustering to step from."""
        if self.fit is None and not self._pinned_key and self.scheduler.is_busy(TaskKind.SELECT_MODEL):
            raise NotReadyError("The groups are still being found.")
        if self.has_data():
            self._select_clustering(step_function(self.require_analysis(), self._pinned_key, step))

    def step_date(self, direction: int) -> None:
        """Move the as-of date one period back (`direction` is -1) or forward (1). The panes follow when fitted."""
        fit = self.final_fit if self._date_stepper.pending_date else self.require_fit()
        assert self._analysis and fit
        self._date_stepper.request_step(self._analysis.select_fit(fit), direction)
        self.scheduler.cancel_tasks(*_ANALYSIS_TASK_KINDS)
        self.dismiss_error()
        self.resume_tasks()

    def cancel_date_step(self) -> None:
        self._date_stepper.cancel_step()
        self._schedule_tasks()

    def pin_clustering(self) -> None:
        """Prevent the suggested clustering from replacing the displayed one, which the user is inspecting."""
        if self._analysis and not self._pinned_key and not self._comparison_context.previous_snapshot:
            self._pinned_key = clustering_selection.get_target_key(self._analysis, None)
            self._schedule_tasks()

    def show_page(self, page: PageInterface[ViewState] | None) -> None:
        """Show `page` and retry failed page tasks, or return to the panes if `page` is None."""
        if page:
            self._result_cache.discard_errors()
        self._page = page
        self.resume_tasks()

    def resume_tasks(self) -> None:
        self._is_stopped = False
        self._schedule_tasks()

    def stop_tasks(self) -> None:
        """Cancel loading, downloading and analysis tasks. Completed results are retained."""
        self.scheduler.cancel_tasks(TaskKind.LOAD, TaskKind.DOWNLOAD, *_ANALYSIS_TASK_KINDS)
        self._date_stepper.cancel_step()
        self._is_stopped = True
        self.restore_analysis()

    def save_recent_options(self) -> None:
        """Store the current options for the next time that this dataset is opened."""
        if loaded := self._current_loaded_analysis:
            save_recent_options(self._date_stepper.undo_steps(loaded))

    def show_error(self, message: str) -> None:
        """Display `message` in the error bar until it is dismissed."""
        self._error_message = message

    def report_error(self, error: TrendtuiError) -> None:
        self.show_error(str(error))

    def dismiss_error(self) -> None:
        self._error_message = ""

    def _show_step(self, analysis: "Analysis") -> None:
        assert self._loaded_analysis
        self.set_analysis(LoadedAnalysis(analysis, self._loaded_analysis.fingerprints))

    def _handle_step_error(self, error: TrendtuiError) -> None:
        self.report_error(error)
        self._schedule_tasks()

    def _handle_stage_error(self, kind: TaskKind, error: TrendtuiError) -> None:
        if kind != TaskKind.EXPLAIN:  # the cluster pane displays explanation errors
            self.report_error(error)
        self._schedule_tasks()

    def _handle_task_result(self, kind: TaskKind, result: TaskResult) -> None:
        if isinstance(result, AmbiguousInputError):
            self._host.post_question(result, self._page if kind == TaskKind.PAGE else None)
        self._schedule_tasks()
        self._host.redraw()

    def _add_results(self, new_results: "AnalysisResults") -> None:
        self._analysis = self.require_analysis().merge_results(new_results)
        self._schedule_tasks()
        is_explained = any(not explanation.is_pending for explanation in new_results.explanations.values())
        if (
            new_results.model_selection
            or new_results.is_sweep_complete
            or new_results.validations
            or is_explained
        ):
            self._host.redraw()
            self._persist_state()

    def _select_clustering(self, pinned_key: ClusteringKey | None) -> None:
        self._pinned_key = pinned_key
        self.set_config(
            replace(self.require_analysis().config, use=self.clustering_key if pinned_key else None)
        )

    def _persist_state(self, *, has_new_labels: bool = False) -> None:
        loaded = self._current_loaded_analysis
        if loaded and not self._comparison_context.previous_snapshot:  # otherwise the labels are not final
            self._state_saver.start_saving(
                self._date_stepper.undo_steps(loaded), has_new_labels=has_new_labels
            )

    def _adopt_snapshot_labels(self, comparison: "CompareResult | None") -> None:
        """Give the clusters the labels of the previous snapshot. `comparison` is None if that was not comparable."""
        if comparison:
            self._comparison_context = ComparisonContext()
            self.adopt_comparison(comparison)
            has_changed = comparison.earlier.digest != comparison.analysis.digest
            self._comparison_context = ComparisonContext(
                adopted_comparison=comparison if has_changed else None, is_unread=has_changed
            )
        else:
            self._comparison_context = replace(self._comparison_context, previous_snapshot=None)
            self._persist_state(has_new_labels=True)
        self._schedule_tasks()
        self._host.redraw()

    def _handle_snapshot_error(self, error: TrendtuiError) -> None:
        self.report_error(error)
        self._adopt_snapshot_labels(None)

    def _apply_requested_names(self, analysis: "Analysis", fit: "Decomposition") -> None:
        """Apply `--names` once, using the cluster ids of the first final fit."""
        from ...engine.labeling import apply_requested_names

        display_options = replace(analysis.config.display, names=())
        self._analysis = replace(analysis, config=replace(analysis.config, display=display_options))
        try:
            self.set_custom_names(apply_requested_names(analysis, fit).custom_names)
        except TrendtuiError as error:
            self.report_error(error)

    def _schedule_tasks(self) -> None:
        """Start the tasks that the current state requires, and cancel those that it no longer requires."""
        self._host.schedule_redraw()
        fit = self.final_fit
        if self._analysis and fit and self._analysis.config.display.names:
            self._apply_requested_names(self._analysis, fit)
        self._page_runner.update_tasks(self._analysis, fit, self._page, self._comparison_context)
        if (analysis := self._analysis) is None or self._is_stopped or self._date_stepper.pending_date:
            return
        self._stage_runner.schedule_stages(analysis, fit, self._pinned_key)
        if (snapshot_path := self._comparison_context.previous_snapshot) and analysis.results.model_selection:
            self.scheduler.start_task(
                TaskKind.COMPARE_SNAPSHOT,
                partial(compare_with_snapshot, analysis, snapshot_path),
                self._adopt_snapshot_labels,
                self._handle_snapshot_error,
                snapshot_path,
            )
        self._page_runner.start_tasks()
