"""Writes output files in a worker, one at a time, and asks for confirmation before overwriting."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path

from ...engine.errors import TrendtuiError
from ...engine.progress import ProgressMonitor
from ...engine.storage import OutputExistsError, check_output_path, write_atomically
from .base_app import BaseApp
from .scheduler import TaskKind

# Takes the overwrite flag and a monitor, and returns the paths that it wrote.
WriteFunction = Callable[[bool, ProgressMonitor], Sequence[Path]]


class FileWriter:
    def __init__(self, app: BaseApp) -> None:
        self._app, self._scheduler = app, app.session.scheduler
        self._write_future: Future[Sequence[Path]] = Future()

    @property
    def is_writing(self) -> bool:
        return self._scheduler.is_busy(TaskKind.WRITE)

    def wait_for_write(self) -> Sequence[Path]:
        """Cancel all other tasks, block until the running write ends, and return its paths. Call this after exit."""
        self._scheduler.cancel_tasks(*set(TaskKind) - {TaskKind.WRITE})
        return self._write_future.result()

    def cancel_write(self) -> None:
        self._scheduler.cancel_tasks(TaskKind.WRITE)
        self._app.show_notification("Cancelled: the file was not written.")

    def write_bytes(
        self, path: Path, build_content: Callable[[ProgressMonitor], bytes], input_paths: Sequence[Path]
    ) -> None:
        """Write the result of `build_content` to `path`, which must not be one of `input_paths`."""

        def write(overwrite: bool, monitor: ProgressMonitor) -> Sequence[Path]:
            content = build_content(monitor)
            monitor.check_cancelled()
            write_atomically(path, content, overwrite=overwrite)
            return [path]

        self.write_with_confirmation(path, write, partial(check_output_path, path, input_paths=input_paths))

    def write_with_confirmation(
        self, path: Path, write: WriteFunction, check_path: Callable[..., None]
    ) -> None:
        """Start `write`. Ask for confirmation first if `check_path(overwrite=False)` raises `OutputExistsError`."""
        try:
            check_path(overwrite=False)
        except OutputExistsError as error:
            self._app.confirm_overwrite(error.path, partial(self._start_write, path, partial(write, True)))
        else:
            self._start_write(path, partial(write, False))

    def _start_write(self, path: Path, write: Callable[[ProgressMonitor], Sequence[Path]]) -> None:
        if self.is_writing:
            return self._app.show_notification(
                "Another file is still being written. Try again when it is done."
            )
        future = self._write_future = Future()

        def run_write(monitor: ProgressMonitor) -> Iterator[str]:
            try:
                future.set_result(write(monitor))
            except Exception as error:
                future.set_exception(error)
            yield "\n".join(f"Wrote {written_path}" for written_path in future.result())

        self._scheduler.start_task(TaskKind.WRITE, run_write, self._app.show_notification, self._handle_error)
        self._app.show_notification(f"Writing {path}…")

    def _handle_error(self, error: TrendtuiError) -> None:
        self._app.dismiss_notifications()
        self._app.session.report_error(error)
