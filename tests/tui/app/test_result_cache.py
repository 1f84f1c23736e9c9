from trendtui.tui.app.result_cache import MAX_CACHED_RESULTS, PageTask, ResultCache
from trendtui.tui.app.scheduler import TaskKind


class SynchronousScheduler:
    def start_task(self, kind, work, on_result, on_error, key):
        on_result(*work(None))


def test_cache_is_bounded_and_holds_one_dataset():
    cache = ResultCache(SynchronousScheduler(), lambda kind, result: None)
    small_tasks = [PageTask(index, lambda monitor: "figures") for index in range(2 * MAX_CACHED_RESULTS)]
    dataset_tasks = [PageTask(name, lambda monitor: "data", has_dataset=True) for name in ("june", "july")]
    for task in (*small_tasks, *dataset_tasks):
        cache.request_result(TaskKind.PAGE, task)
    assert [task for task in (*small_tasks, *dataset_tasks) if cache.get_result(task)] == [
        *small_tasks[1 - MAX_CACHED_RESULTS :],
        dataset_tasks[1],
    ]
