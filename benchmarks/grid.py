"""Times the app's item grid: scrolling a long table against a short one, and sorting and filtering against pandas."""

import asyncio
import math
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

from tests.support.app_driver import AppDriver, run_test_app
from trendtui.engine.analysis import Analysis
from trendtui.engine.config import parse_filter
from trendtui.engine.explanation import DataColumn
from trendtui.engine.reporting.item_grid import ItemGrid
from trendtui.engine.reporting.item_rows import get_cluster_order
from trendtui.tui.app.actions import ACTIONS

from .timing import BenchmarkResult, measure_call

SHORT_ROW_COUNT, LONG_ROW_COUNT, COLUMN_COUNT, CLUSTER_COUNT = 600, 200_000, 50, 5
TERMINAL_SIZE = (140, 42)  # large enough for the pane that shows the page of the item under the cursor
KEY_INTERVAL_SECONDS = 0.04  # a key that is held down
KEY_COUNT = 48
ACTION_CYCLES = {
    "Scrolling by a row": ("down",),
    "Scrolling by a page": ("page_down", "page_down", "page_up"),
    "Scrolling sideways": ("right",) * 12 + ("left",) * 12,
}
# The minimum speedups. The first is below 1 to allow for noise between two equal timings.
SCROLL_TARGET, PANDAS_TARGET = 0.8, 0.5


class KeyTiming(NamedTuple):
    latency_seconds: float  # the median, until the visible lines are rebuilt
    cpu_seconds: float  # the mean on the UI thread, which includes painting and the item's page


def run_benchmarks(data_directory: Path | None) -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory:
        environment = {f"XDG_{kind}_HOME": directory for kind in ("CACHE", "CONFIG", "STATE")}
        with mock.patch.dict(os.environ, environment):
            short_timings, _ = asyncio.run(_measure_app(_simulate_table(SHORT_ROW_COUNT), Path(directory)))
            frame = _simulate_table(LONG_ROW_COUNT)
            long_timings, analysis = asyncio.run(_measure_app(frame, Path(directory)))
    for workload, timing in long_timings.items():
        short_timing = short_timings[workload]
        yield BenchmarkResult(
            f"{workload}, {LONG_ROW_COUNT:,} × {COLUMN_COUNT}",
            timing.latency_seconds,
            f"{SHORT_ROW_COUNT} rows",
            short_timing.latency_seconds,
            SCROLL_TARGET,
            f"UI thread CPU per key: {1000 * timing.cpu_seconds:.0f} ms against {1000 * short_timing.cpu_seconds:.0f}",
        )
    yield from _compare_with_pandas(frame, analysis)


def _simulate_table(row_count: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    values = rng.normal(size=(row_count, COLUMN_COUNT - 1))
    values += 6 * np.eye(CLUSTER_COUNT, COLUMN_COUNT - 1)[rng.integers(CLUSTER_COUNT, size=row_count)]
    accounts = pd.Index([f"AC{number:06}" for number in rng.permutation(row_count)], name="account")
    frame = pd.DataFrame(values.round(4), accounts).add_prefix("ratio_")
    return frame.assign(region=rng.choice(["North", "South", "East", "West"], row_count))


async def _measure_app(frame: pd.DataFrame, directory: Path) -> tuple[dict[str, KeyTiming], Analysis]:
    """Open `frame` in a headless app, stop its tasks once it has clusters, and time the keys in the grid."""
    path = directory / f"table-{len(frame)}.parquet"
    frame.reset_index().to_parquet(path)
    async with run_test_app(path, k=CLUSTER_COUNT, method="kmeans", size=TERMINAL_SIZE) as driver:
        await driver.wait_until(lambda: driver.session.final_fit, timeout=1200)
        driver.session.stop_tasks()
        await driver.press_keys("v")
        await driver.wait_until(lambda: not driver.session.scheduler.is_busy(), timeout=600)
        timings = {name: await _measure_actions(driver, cycle) for name, cycle in ACTION_CYCLES.items()}
        return timings, driver.session.require_analysis()


async def _measure_actions(driver: AppDriver, action_ids: tuple[str, ...]) -> KeyTiming:
    latencies, cpu_start = [], time.thread_time()
    for action_id in action_ids * math.ceil(KEY_COUNT / len(action_ids)):
        start = time.perf_counter()
        await driver.app.run_action(ACTIONS[action_id].textual_action, driver.app.main_screen)
        latencies.append(time.perf_counter() - start)
        await asyncio.sleep(KEY_INTERVAL_SECONDS)
    return KeyTiming(statistics.median(latencies), (time.thread_time() - cpu_start) / len(latencies))


def _compare_with_pandas(frame: pd.DataFrame, analysis: Analysis) -> Iterator[BenchmarkResult]:
    """Time sorting and filtering. pandas too returns only the row order or matching rows, and copies no columns."""
    fit = analysis.selected_fit
    grid, table = ItemGrid(analysis, fit.clustering_key), frame.reset_index()
    item_indices = get_cluster_order(analysis, fit)

    def sort_uncached(name: str) -> np.ndarray:
        return DataColumn(name, grid.resolve_column(name).get_data().values).get_sort_order(
            is_descending=True
        )

    def compare_timings(
        workload: str, function: Callable[[], object], peer: str, peer_function: Callable[[], object]
    ) -> BenchmarkResult:
        seconds, peer_seconds = (measure_call(call, max_repeats=15)[0] for call in (function, peer_function))
        return BenchmarkResult(workload, seconds, peer, peer_seconds, PANDAS_TARGET)

    for name in ("ratio_7", "region", "account"):
        sort_series = partial(table[name].sort_values, ascending=False, kind="stable")
        yield compare_timings(
            f"Sorting by {name}, uncached", partial(sort_uncached, name), "Series.sort_values", sort_series
        )
    for text, expression in (
        ("ratio_7 > 1 and ratio_9 < 0", "ratio_7 > 1 and ratio_9 < 0"),
        ("region = West and ratio_7 > 1", "region == 'West' and ratio_7 > 1"),
    ):
        yield compare_timings(
            f"Filtering by `{text}`",
            lambda text=text: grid.select_rows(item_indices, parse_filter(text)),
            "DataFrame.eval",
            lambda expression=expression: table.index[table.eval(expression)],
        )
