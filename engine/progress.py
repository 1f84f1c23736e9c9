"""Progress reporting and cooperative cancellation for long-running tasks."""

import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from .errors import OperationCancelledError

ValueT = TypeVar("ValueT")


@dataclass(frozen=True)
class Progress:
    """A snapshot of a task's progress. `curves` holds the error or loss history by name, for live plots."""

    stage: str  # a title for display, such as "Training the classifier"
    completed: float
    total: float
    curves: Mapping[str, Sequence[float]] = field(default_factory=dict)


class ProgressMonitor:
    """The progress callback and cancellation token that a task shares with its caller.

    A task calls `check_cancelled` or `report_progress` about every 50 ms. Both call `checkpoint_hook`, which may
    block while a task of higher priority runs. So never call them while holding a lock, and use
    the `cached_property` of cache.py, which has none.
    """

    def __init__(
        self,
        listener: Callable[[Progress], None] | None = None,
        checkpoint_hook: Callable[[], None] | None = None,
    ) -> None:
        self._listener = listener
        self._checkpoint_hook = checkpoint_hook
        self._cancel_event = threading.Event()

    def cancel(self) -> None:
        self._cancel_event.set()

    def check_cancelled(self) -> None:
        """Raise `OperationCancelledError` if `cancel` has been called."""
        if self._checkpoint_hook:
            self._checkpoint_hook()
        if self._cancel_event.is_set():
            raise OperationCancelledError

    def report_progress(
        self, stage: str, completed: float, total: float, curves: Mapping[str, Sequence[float]] | None = None
    ) -> None:
        """Check for cancellation, and tell the listener that `completed` of the `total` steps of `stage` are done."""
        self.check_cancelled()
        if self._listener:
            self._listener(Progress(stage, completed, total, curves or {}))

    def create_silent_monitor(self) -> "ProgressMonitor":
        """Return a monitor for a subtask, which is cancelled with this one but reports no progress."""
        silent_monitor = ProgressMonitor(checkpoint_hook=self._checkpoint_hook)
        silent_monitor._cancel_event = self._cancel_event
        return silent_monitor


NULL_MONITOR = ProgressMonitor()  # the default, which reports nothing and is never cancelled
