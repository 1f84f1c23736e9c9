"""Runs independent tasks on several cores, with results that do not depend on the core count.

A multithreaded BLAS sums a matrix product in a different order on each machine, which can move a borderline stock to
another cluster. So each task runs with one library thread, and the tasks are distributed over the cores.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from functools import lru_cache
from multiprocessing import active_children, get_context, parent_process
from typing import Any, TypeVar

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

TaskT = TypeVar("TaskT")
ResultT = TypeVar("ResultT")

MAX_WORKERS = 8  # tasks hold the GIL between library calls, so more workers would only add memory

_lock = threading.Lock()
_limit_reference_count = 0  # the number of active `limit_library_threads` contexts
# By library path. The limits are restored when the last context exits.
_original_thread_limits: dict[str, tuple[LibController, int]] = {}
_thread_state = threading.local()
_is_fork_allowed = False
_forked_function: Callable[[Any], Any] | None = None


def get_worker_count() -> int:
    """Return the number of cores that this process may use, capped by OMP_NUM_THREADS and `MAX_WORKERS`."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    thread_limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(core_count, MAX_WORKERS, int(thread_limit) if thread_limit.isdecimal() else core_count))


@contextmanager
def limit_library_threads() -> Iterator[None]:
    """Limit the loaded BLAS and OpenMP libraries to one thread, and restore their limits on exit."""
    global _limit_reference_count
    per_thread, process_wide = _find_thread_controllers(len(sys.modules))
    with _lock:
        _limit_reference_count += 1
        for library in process_wide:
            _original_thread_limits.setdefault(library.filepath, (library, library.num_threads))
            _set_process_thread_limit(library, 1)
    try:
        with per_thread.limit(limits=1):
            yield
    finally:
        with _lock:
            _limit_reference_count -= 1
            while not _limit_reference_count and _original_thread_limits:
                _set_process_thread_limit(*_original_thread_limits.popitem()[1])


def _set_process_thread_limit(library: LibController, thread_count: int) -> None:
    """Set a process-wide limit from any thread.

    threadpoolctl accepts an OpenBLAS limit only from its controlling thread, so that is reset before and after.
    """
    OpenBLASController.clear_controlling_thread(force=True)
    library.set_num_threads(thread_count)
    OpenBLASController.clear_controlling_thread()


def map_in_threads(function: Callable[[TaskT], ResultT], tasks: Iterable[TaskT]) -> Iterator[ResultT]:
    """Yield `function(task)` for each task, in order. A call from a worker thread runs its tasks serially.

    Each task must use its own random generator, and should check its monitor for cancellation.
    """
    tasks = list(tasks)
    if getattr(_thread_state, "is_worker", False):
        yield from map(function, tasks)
        return
    with limit_library_threads():
        if (worker_count := min(get_worker_count(), len(tasks))) < 2:
            yield from map(function, tasks)
            return
        with ThreadPoolExecutor(worker_count, initializer=_initialize_worker_thread) as pool:
            yield from pool.map(function, tasks)


def allow_forking() -> None:
    """Let `map_in_processes` fork. Only the command line calls this: a library must not fork its host process."""
    global _is_fork_allowed
    _is_fork_allowed = sys.platform == "linux"


def map_in_processes(function: Callable[[TaskT], ResultT], tasks: Sequence[TaskT]) -> Iterator[ResultT]:
    """Yield the same results as `map_in_threads`, using processes so that tasks do not contend for the GIL.

    It forks only after `allow_forking` and while no other thread runs. Results must be picklable, and side effects
    may be lost.
    """
    global _forked_function
    worker_count = min(get_worker_count(), len(tasks))
    if not _is_fork_allowed or worker_count < 2 or threading.active_count() > 1:
        yield from map_in_threads(function, tasks)
        return
    _forked_function = function  # a closure cannot be pickled, but a forked process inherits it
    with limit_library_threads():
        pool = ProcessPoolExecutor(worker_count, get_context("fork"), _initialize_worker_process)
        try:
            yield from pool.map(_run_forked_task, tasks)
        except BrokenProcessPool as error:  # the operating system kills a worker when memory runs out
            raise MemoryError from error
        finally:
            for process in active_children():
                process.kill()
            pool.shutdown(cancel_futures=True)


def _initialize_worker_process() -> None:
    _initialize_worker_thread()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent process handles ctrl+c

    def exit_with_parent() -> None:
        if parent := parent_process():
            parent.join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _run_forked_task(task: object) -> Any:
    assert _forked_function
    return _forked_function(task)


@lru_cache(maxsize=1)
def _find_thread_controllers(module_count: int) -> tuple[ThreadpoolController, list[LibController]]:
    """Return the loaded libraries with a per-thread limit, and those with a process-wide limit.

    The search takes milliseconds, so `module_count` is a cache key that repeats it only after new imports.
    """
    controller = ThreadpoolController()
    per_thread = controller.select(user_api="openmp", threading_layer="openmp", internal_api="mkl")
    return per_thread, [
        library for library in controller.lib_controllers if library not in per_thread.lib_controllers
    ]


def _initialize_worker_thread() -> None:
    _thread_state.is_worker = True
    per_thread, _ = _find_thread_controllers(len(sys.modules))
    per_thread.limit(limits=1)
