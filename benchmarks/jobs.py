"""Times complete commands, with default options, against starting Python and reading their file with pandas."""

import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.pseudo_terminal import TRENDTUI_EXECUTABLE, PseudoTerminal

from .datasets import PANEL_SHAPES, find_prices_file, write_simulated_market, write_simulated_table
from .processes import measure_process, select_median_measurement
from .timing import BenchmarkResult

REPEAT_COUNT = 5
TALL_TABLE_SHAPE = (200_000, 30)
QUARTERLY_TABLE_SHAPE = (30_000, 25)
READING_PEER = "Python reading the file"
_READING_SCRIPT = "import sys, pandas; pandas.read_csv(sys.argv[1])"


def run_benchmarks(data_directory: Path | None) -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        sp500, us_large = (
            _build_price_arguments(panel_name, data_directory, directory)
            for panel_name in ("sp500", "us_large")
        )
        yield _compare_with_reading("`cluster`, 443 stocks", "cluster", sp500, max_ratio=2.2)
        yield _compare_with_reading(
            "`cluster --json`, which fits every method too", "cluster", [*sp500, "--json"]
        )
        yield _compare_with_reading("`cluster`, 2,459 stocks", "cluster", us_large, max_ratio=2.2)
        yield _compare_with_reading("`portfolio`, 443 stocks", "portfolio", sp500)
        yield _compare_with_reading("`timeline`, 443 stocks", "timeline", sp500, max_ratio=4)
        yield _compare_with_reading("`timeline`, 2,459 stocks", "timeline", us_large, max_ratio=4)
        yield _compare_with_reading("`backtest`, 443 stocks", "backtest", sp500, max_ratio=4)
        report_arguments = [*sp500, "--out", str(directory / "report.html"), "--force"]
        yield _compare_with_reading("`report`, 443 stocks", "report", report_arguments, imports_torch=True)
        yield _measure_app_startup("The app to its named groups and verdict, 443 stocks", sp500, directory)
        yield from _measure_tables(data_directory, directory)


def _measure_tables(data_directory: Path | None, directory: Path) -> Iterator[BenchmarkResult]:
    polish = (
        str(data_directory / "polish" / "ratios.csv.gz")
        if data_directory
        else write_simulated_table(directory, 5910, 64)
    )
    yield _compare_with_reading(
        "`explain`, 5,910 × 64", "explain", [polish], max_ratio=1.3, imports_torch=True
    )
    tall_table = write_simulated_table(directory, *TALL_TABLE_SHAPE)
    yield _compare_with_reading(
        "`explain`, 200,000 × 30, simulated", "explain", [tall_table], imports_torch=True
    )
    if data_directory:
        arguments = [str(data_directory / "accounts" / "values.csv.gz"), "--kind", "performance"]
        yield _compare_with_reading(
            "`review`, 600 accounts' values", "review", [*arguments, "--sample", "60"]
        )
        yield _compare_with_reading("`timeline`, 600 accounts' values", "timeline", arguments, max_ratio=4)

    earlier, later = write_simulated_table(directory, *QUARTERLY_TABLE_SHAPE), str(directory / "later.csv")
    values = pd.read_csv(earlier, index_col=0)
    (values * np.random.default_rng(0).normal(1, 0.05, values.shape)).round(4).to_csv(later)
    archive_path = str(directory / "earlier.trendtui")
    measure_process([TRENDTUI_EXECUTABLE, "cluster", earlier, "--save", archive_path])
    for name in ("compare", "assign"):
        workload = f"`{name}`, {QUARTERLY_TABLE_SHAPE[0]:,} × {QUARTERLY_TABLE_SHAPE[1]}, simulated"
        yield _compare_with_reading(workload, name, [archive_path, later], data_index=1)


def _build_price_arguments(name: str, data_directory: Path | None, output_directory: Path) -> list[str]:
    if prices_path := find_prices_file(name, data_directory):
        return [str(prices_path), "--info", str(prices_path.with_name("info.csv"))]
    return write_simulated_market(output_directory, *PANEL_SHAPES[name])


def _build_reading_command(path: str, *, imports_torch: bool = False) -> list[str]:
    return [sys.executable, "-c", ("import torch; " if imports_torch else "") + _READING_SCRIPT, path]


def _compare_with_reading(
    workload: str,
    command_name: str,
    arguments: Sequence[str],
    *,
    max_ratio: float | None = None,
    data_index: int = 0,
    imports_torch: bool = False,
) -> BenchmarkResult:
    """Time the command and the reading of `arguments[data_index]` alternately, so that they share any load.

    `max_ratio` is the target for the command's time over the peer's.
    """
    commands = (
        [TRENDTUI_EXECUTABLE, command_name, *arguments],
        _build_reading_command(arguments[data_index], imports_torch=imports_torch),
    )
    rounds = [[measure_process(command) for command in commands] for _ in range(REPEAT_COUNT)]
    job, reading = map(select_median_measurement, zip(*rounds, strict=True))
    return BenchmarkResult(
        workload,
        job.seconds,
        READING_PEER + (", with torch" if imports_torch else ""),
        reading.seconds,
        max_ratio and 1 / max_ratio,
        f"{job.seconds / reading.seconds:.1f} times as long; {job.peak_memory_gib:.2f} GiB",
    )


def _measure_app_startup(workload: str, arguments: Sequence[str], directory: Path) -> BenchmarkResult:
    def measure_startup() -> float:
        home_directory = Path(tempfile.mkdtemp(dir=directory))
        with PseudoTerminal([TRENDTUI_EXECUTABLE, *arguments], home_directory, (160, 48)) as terminal:
            return terminal.wait_for_text("verdict:")

    rounds = [
        (measure_startup(), measure_process(_build_reading_command(arguments[0])).seconds)
        for _ in range(REPEAT_COUNT)
    ]
    seconds, reading_seconds = map(statistics.median, zip(*rounds, strict=True))
    return BenchmarkResult(
        workload,
        seconds,
        READING_PEER,
        reading_seconds,
        note=f"{seconds / reading_seconds:.1f} times as long",
    )
