"""Runs the pages' tasks, and keeps their results and errors in an LRU cache."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from ...engine.errors import TrendtuiError
from ...engine.progress import ProgressMonitor
from .scheduler import Scheduler, TaskKind

if TYPE_CHECKING:
    from ...engine.commands.result import CommandResult

MAX_CACHED_RESULTS = 64  # enough to step a constraint up and back down without recomputing

TaskResult: TypeAlias = "CommandResult[Any] | TrendtuiError"


@dataclass(frozen=True)
class PageTask:
    """A computation for a page. `cache_key` and `variant` define equality, so must cover all inputs."""

    cache_key: Hashable
    compute: Callable[[ProgressMonitor], "CommandResult[Any]"] = field(compare=False)
    # The inputs that the user edits on the page. While the task runs, the result of another variant is displayed.
    variant: Hashable = None
    has_dataset: bool = False  # the result holds a second dataset, so only the latest such result is cached


class ResultCache:
    def __init__(self, scheduler: Scheduler, on_result: Callable[[TaskKind, TaskResult], None]) -> None:
        self._scheduler, self._on_result = scheduler, on_result
        self._entries: dict[PageTask, TaskResult] = {}  # the most recently used entry is last

    def get_result(self, task: PageTask | None) -> "TaskResult | None":
        return self._entries.get(task) if task else None

    def get_latest_result(self, task: PageTask | None) -> "TaskResult | None":
        """Return the result of `task` or, while that is pending, the latest one for another variant."""
        if task is None:
            return None
        stale_results = (
            result
            for cached_task, result in reversed(self._entries.items())
            if cached_task.cache_key == task.cache_key
        )
        return self.get_result(task) or next(stale_results, None)

    def request_result(self, kind: TaskKind, task: PageTask | None) -> None:
        """Run `task` as the worker of `kind`. If it is None or already cached, cancel that worker instead."""
        if task is None or task in self._entries:
            if task:
                self._store_result(task, self._entries[task])
            return self._scheduler.cancel_tasks(kind)

        def handle_result(result: TaskResult) -> None:
            self._store_result(task, result)
            self._on_result(kind, result)

        self._scheduler.start_task(
            kind, lambda monitor: [task.compute(monitor)], handle_result, handle_result, task
        )

    def discard_errors(self) -> None:
        self._entries = {
            task: result for task, result in self._entries.items() if not isinstance(result, TrendtuiError)
        }

    def clear(self) -> None:
        self._entries.clear()

    def _store_result(self, task: PageTask, result: TaskResult) -> None:
        self._entries.pop(task, None)
        if task.has_dataset:
            self._entries = {key: entry for key, entry in self._entries.items() if not key.has_dataset}
        self._entries[task] = result
        if len(self._entries) > MAX_CACHED_RESULTS:
            del self._entries[next(iter(self._entries))]
