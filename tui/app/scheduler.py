"""Runs the app's computations in threads, one at a time, in priority order.

Textual's thread workers delay quitting until they return, and several running at once starve the UI thread of the
GIL. These workers are daemon threads and are cooperatively scheduled: only the one that holds the run slot computes,
and it passes the slot to a worker of higher priority at its next progress check.
"""

import threading
import time
import traceback
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from enum import StrEnum, auto
from functools import partial
from typing import Any, TypeVar

from ...engine.errors import OperationCancelledError, TrendtuiError
from ...engine.progress import Progress, ProgressMonitor

PROGRESS_DELAY_SECONDS = 0.3  # a task that ends within this time shows no progress indicator


class NotReadyError(TrendtuiError):
    """An action requires a result that a worker is still computing. The app retries the action when results arrive."""


class TaskKind(StrEnum):
    """The kinds of task, in descending priority."""

    WRITE = auto()  # an output file
    LOAD = auto()
    STEP_DATE = auto()  # the analysis as of another date
    ITEM_PAGE = auto()  # of the item under the cursor
    PAGE = auto()
    HOLDINGS_REVIEW = auto()
    VALIDATE = auto()  # of the displayed clustering
    PERSIST_STATE = auto()  # the recent options and the cached results
    COMPARE_SNAPSHOT = auto()  # a file's current contents with the cached analysis of its previous contents
    SELECT_MODEL = auto()  # the suggested clustering and its validation
    EXPLAIN = auto()
    SWEEP = auto()  # the other methods and values of k
    IMPORT = auto()
    DOWNLOAD = auto()
    PRECOMPUTE_NAMES = auto()  # of the clusterings adjacent to the displayed one
    INDEX_COLUMNS = auto()  # the sort order of each column of the grid
    SAVE_SNAPSHOT = auto()  # the analysis of the file's current contents, for the next run

    @property
    def is_cooperative(self) -> bool:
        """Whether the task takes the run slot.

        Saving a snapshot is one long call that cannot yield, and an item's page is too short to wait for the slot.
        """
        return self not in (TaskKind.SAVE_SNAPSHOT, TaskKind.ITEM_PAGE)


# The foreground task kinds, each with the label that is shown until its worker reports progress.
_PROGRESS_LABELS = {
    TaskKind.WRITE: "Writing",
    TaskKind.LOAD: "Opening",
    TaskKind.STEP_DATE: "Preparing",
    TaskKind.DOWNLOAD: "Downloading",
    TaskKind.PAGE: "Working",
    TaskKind.HOLDINGS_REVIEW: "Reviewing holdings",
    TaskKind.VALIDATE: "Validating clusters",
    TaskKind.COMPARE_SNAPSHOT: "Comparing with the snapshot",
    TaskKind.SELECT_MODEL: "Finding the groups",
    TaskKind.EXPLAIN: "Explaining",
    TaskKind.SWEEP: "Fitting other groupings",
}

ResultT = TypeVar("ResultT")
WorkFunction = Callable[[ProgressMonitor], Iterable[ResultT]]  # each result is delivered as it is produced
ErrorCallback = Callable[[TrendtuiError], None]


class WorkerHandle:
    """The priority, the latest progress and the cancellation token of one running task."""

    def __init__(self, kind: TaskKind, key: Hashable, checkpoint: Callable[["WorkerHandle"], None]) -> None:
        self.kind, self.key = kind, key
        self.priority = -list(TaskKind).index(kind)
        self._start_time = time.monotonic()
        self.progress = Progress(_PROGRESS_LABELS.get(kind, ""), 0, 1)
        self.monitor = ProgressMonitor(self._set_progress, partial(checkpoint, self))

    def _set_progress(self, progress: Progress) -> None:
        self.progress = progress

    @property
    def is_progress_delayed(self) -> bool:
        """Whether the task is too recent to show its progress, which would flicker."""
        return (
            self.kind in (TaskKind.PAGE, TaskKind.HOLDINGS_REVIEW)
            and time.monotonic() - self._start_time < PROGRESS_DELAY_SECONDS
        )


class Scheduler:
    """Holds at most one worker per `TaskKind`. The callbacks of a replaced or cancelled worker are dropped."""

    def __init__(
        self, post_callback: Callable[[Callable[[], None]], object], on_change: Callable[[], None]
    ) -> None:
        """`post_callback` runs a function on the UI thread. `on_change` is called when a worker starts or ends."""
        self._post_callback, self._on_change = post_callback, on_change
        self._workers: dict[TaskKind, WorkerHandle] = {}  # accessed only on the UI thread
        self._condition = threading.Condition()
        self._queued_workers: list[WorkerHandle] = []  # every cooperative worker whose thread is alive
        self._running_worker: WorkerHandle | None = None
        self._is_released = False
        self.tracebacks: list[str] = []  # of unexpected exceptions in workers

    def start_task(
        self,
        kind: TaskKind,
        work: WorkFunction[ResultT],
        on_result: Callable[[ResultT], None],
        on_error: ErrorCallback,
        key: Hashable | None = None,
    ) -> None:
        """Start `work`, replacing the worker of `kind`. Do nothing if that worker has the same non-None `key`."""
        if key is not None and kind in self._workers and self._workers[kind].key == key:
            return
        self.cancel_tasks(kind)
        worker = self._workers[kind] = WorkerHandle(kind, key, self._acquire_run_slot)
        if kind.is_cooperative:
            with self._condition:
                self._queued_workers.append(worker)
        threading.Thread(
            target=self._run_worker, args=(worker, work, on_result, on_error), daemon=True
        ).start()
        self._on_change()

    def start_background_task(
        self, kind: TaskKind, function: Callable[[], None], on_error: ErrorCallback
    ) -> None:
        """Start a worker that has no result."""

        def run_function(monitor: ProgressMonitor) -> Iterable[None]:
            function()
            return ()

        self.start_task(kind, run_function, lambda result: None, on_error)

    def cancel_tasks(self, *kinds: TaskKind) -> None:
        for kind in kinds:
            if worker := self._workers.pop(kind, None):
                worker.monitor.cancel()

    def is_busy(self, *kinds: TaskKind) -> bool:
        """Return whether a worker of one of `kinds`, or of any kind if none is given, is active."""
        return any(kind in self._workers for kind in kinds or TaskKind)

    @property
    def foreground_worker(self) -> WorkerHandle | None:
        """The highest-priority worker whose progress should be displayed."""
        workers = (self._workers[kind] for kind in _PROGRESS_LABELS if kind in self._workers)
        return next((worker for worker in workers if not worker.is_progress_delayed), None)

    def release_workers(self) -> None:
        """Let the workers run. They block until this call, so that they cannot delay the first frame."""
        with self._condition:
            self._is_released = True
            self._condition.notify_all()

    def _run_worker(
        self,
        worker: WorkerHandle,
        work: WorkFunction[Any],
        on_result: Callable[[Any], None],
        on_error: ErrorCallback,
    ) -> None:
        def deliver(callback: Callable[..., None], *arguments: object) -> None:
            self._post_callback(
                lambda: callback(*arguments) if self._workers.get(worker.kind) is worker else None
            )

        try:
            with suppress(OperationCancelledError):
                worker.monitor.check_cancelled()
                for result in work(worker.monitor):
                    deliver(on_result, result)
        except Exception as error:
            deliver(lambda error: on_error(self._to_user_error(error)), error)
        finally:
            deliver(self._remove_worker, worker)
            with self._condition:
                self._queued_workers = [queued for queued in self._queued_workers if queued is not worker]
                self._release_run_slot(worker)
                self._condition.notify_all()

    def _to_user_error(self, error: Exception) -> TrendtuiError:
        if isinstance(error, TrendtuiError):
            return error
        if isinstance(error, MemoryError):
            return TrendtuiError(
                "Out of memory. Reduce the date range, the range of k, or the number of methods."
            )
        self.tracebacks.append("".join(traceback.format_exception(error)))
        return TrendtuiError(f"Internal error: {error!r}. The traceback is printed on exit.")

    def _remove_worker(self, worker: WorkerHandle) -> None:
        del self._workers[worker.kind]
        self._on_change()

    def _acquire_run_slot(self, worker: WorkerHandle) -> None:
        """Block until `worker` has the highest priority and the run slot is free. Thread-safe."""

        def has_top_priority() -> bool:
            return self._is_released and worker is max(
                self._queued_workers, key=lambda queued: queued.priority
            )

        with self._condition:
            while worker in self._queued_workers and not (
                self._running_worker in (None, worker) and has_top_priority()
            ):
                self._release_run_slot(worker)
                self._condition.wait()
            # A worker is not queued if it is not cooperative, or if its main thread has ended.
            if worker in self._queued_workers:
                self._running_worker = worker

    def _release_run_slot(self, worker: WorkerHandle) -> None:
        if self._running_worker is worker:
            self._running_worker = None
            self._condition.notify_all()
