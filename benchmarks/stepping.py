"""Measures the CPU time of a step of the as-of date, against that of a fresh fit as of the same date.

Both start from data that is already read, and end when the app can draw the named groups.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path

from trendtui.engine.analysis import Analysis
from trendtui.engine.config import AnalysisConfig, DataSource, update_config
from trendtui.engine.pipeline.loader import open_analysis
from trendtui.engine.pipeline.stages import ensure_model_selected
from trendtui.engine.pipeline.stepping import list_step_dates, step_to_date
from trendtui.engine.progress import NULL_MONITOR
from trendtui.tui.app.display_cache import fill_display_cache

from .timing import BenchmarkResult

PEER = "a fresh fit"
TARGET_SPEEDUP = 3
STEP_COUNT = 5  # each median is over this many of the last quarters


def run_benchmarks(data_directory: Path | None) -> Iterator[BenchmarkResult]:
    sources = {"443 stocks": "sp500", "600 accounts": "account-values"}
    if data_directory and (ratings_path := data_directory / "ratings" / "ratios.csv.gz").exists():
        sources["340 rated firms"] = str(ratings_path)
    for title, source in sources.items():
        yield from _measure_steps(title, open_analysis(AnalysisConfig(DataSource((source,)))))


def _measure_steps(title: str, opened: Analysis) -> Iterator[BenchmarkResult]:
    def fit_afresh(as_of: date) -> Analysis:
        config = update_config(opened.config, {"to": str(as_of)})
        return _prepare_display(ensure_model_selected(open_analysis(config, NULL_MONITOR, opened)))

    dates = list_step_dates(opened, "quarter")[-STEP_COUNT - 1 :]
    fresh_seconds, analyses = zip(*(_measure_cpu_time(fit_afresh, as_of) for as_of in dates), strict=True)
    for direction, starts, target_dates in (("forward", analyses, dates[1:]), ("back", analyses[1:], dates)):
        step_seconds, validation_seconds = [], []
        for start, as_of in zip(starts, target_dates, strict=False):
            seconds, stepped = _measure_cpu_time(_run_step, start, as_of)
            step_seconds.append(seconds)
            validation_seconds.append(_measure_cpu_time(ensure_model_selected, stepped)[0])
        yield BenchmarkResult(
            f"A quarter {direction}, {title}",
            statistics.median(step_seconds),
            PEER,
            statistics.median(fresh_seconds),
            TARGET_SPEEDUP,
            f"CPU time; the verdict follows in {statistics.median(validation_seconds):.2f} s",
        )


def _run_step(start: Analysis, as_of: date) -> Analysis:
    return _prepare_display(step_to_date(start, None, as_of).analysis)


def _prepare_display(analysis: Analysis) -> Analysis:
    fill_display_cache(analysis, NULL_MONITOR, [analysis.selected_fit])
    return analysis


def _measure_cpu_time(function: Callable[..., Analysis], *arguments: object) -> tuple[float, Analysis]:
    start = time.process_time()
    analysis = function(*arguments)
    return time.process_time() - start, analysis
