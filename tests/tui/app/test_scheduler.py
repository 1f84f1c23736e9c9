import queue
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from trendtui.engine import factorize
from trendtui.tui.app.scheduler import Scheduler, TaskKind


def create_scheduler():
    callbacks = queue.Queue()
    scheduler = Scheduler(callbacks.put, lambda: None)
    scheduler.release_workers()

    def run_until_idle():
        while scheduler.is_busy():
            callbacks.get(timeout=30)()

    return scheduler, run_until_idle


def test_high_priority_task_fits_while_another_is_paused():
    (scheduler, run_until_idle), results = create_scheduler(), []
    matrix, started, preempted = (
        np.random.default_rng(0).normal(size=(30, 40)),
        threading.Event(),
        threading.Event(),
    )

    def run_low_priority(monitor):
        started.set()
        preempted.wait()
        yield "slow", factorize(matrix, "nmf", [2], monitor=monitor)[0].k

    def run_high_priority(monitor):
        yield "urgent", factorize(matrix, "nmf", [3], monitor=monitor)[0].k

    scheduler.start_task(TaskKind.SELECT_MODEL, run_low_priority, results.append, results.append)
    started.wait()
    scheduler.start_task(TaskKind.PAGE, run_high_priority, results.append, results.append)
    preempted.set()
    run_until_idle()
    assert results == [("urgent", 3), ("slow", 2)]


def test_replaced_task_delivers_no_result():
    (scheduler, run_until_idle), results, finished = create_scheduler(), [], threading.Event()

    def run_replaced(monitor):
        yield "old"
        finished.set()

    scheduler.start_task(TaskKind.SWEEP, run_replaced, results.append, results.append)
    finished.wait()
    scheduler.start_task(TaskKind.SWEEP, lambda monitor: ["new"], results.append, results.append)
    run_until_idle()
    assert results == ["new"]


def test_multithreaded_task_pauses_and_resumes_all_threads():
    (scheduler, run_until_idle), results = create_scheduler(), []
    started, preempted = threading.Barrier(4), threading.Event()

    def run_subtask(monitor):
        started.wait()
        while not preempted.is_set():
            monitor.check_cancelled()
        monitor.check_cancelled()
        return 1

    def run_low_priority(monitor):
        with ThreadPoolExecutor(3) as pool:
            yield sum(pool.map(run_subtask, [monitor] * 3))

    def run_high_priority(monitor):
        preempted.set()
        yield "urgent"

    scheduler.start_task(TaskKind.SELECT_MODEL, run_low_priority, results.append, results.append)
    started.wait()
    scheduler.start_task(TaskKind.PAGE, run_high_priority, results.append, results.append)
    run_until_idle()
    assert results == ["urgent", 3]
