"""Times loading each file format and layout against the underlying library call, on simulated prices and ratios."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from trendtui.engine.config import DataSource
from trendtui.engine.io.source_loader import read_dataset

from .timing import BenchmarkResult, measure_call


def simulate_prices(series_count: int, day_count: int = 2520) -> pd.DataFrame:
    returns = np.random.default_rng(0).normal(0, 0.015, (day_count, series_count))
    dates = pd.bdate_range("2010-01-04", periods=day_count, name="date")
    tickers = pd.Index([f"S{number:05}" for number in range(series_count)], name="ticker")
    return pd.DataFrame((50 * np.exp(returns.cumsum(axis=0))).round(4), dates, tickers)


def run_benchmarks(data_directory: Path | None) -> Iterator[BenchmarkResult]:
    def compare_loading(
        workload: str,
        path: Path,
        peer: str,
        read_with_peer: Callable[[Path], object],
        target: float | None = None,
    ) -> BenchmarkResult:
        megabytes = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path])) / 1e6
        seconds, _ = measure_call(lambda: read_dataset(DataSource((str(path),))))
        peer_seconds, _ = measure_call(lambda: read_with_peer(path))
        note = "real data" if data_directory and path.is_relative_to(data_directory) else "simulated"
        return BenchmarkResult(
            f"Load {workload}, {megabytes:.0f} MB", seconds, peer, peer_seconds, target, note
        )

    wide = simulate_prices(2000)
    subset = wide.iloc[:, :400]
    ratios = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 64)).round(5)).add_prefix("ratio_")
    decimal_comma_options = {"sep": ";", "decimal": ","}
    with TemporaryDirectory() as directory:
        path = Path(directory) / "data.csv"
        for workload, frame, csv_options, target in (
            ("a wide CSV, 2,000 × 2,520", wide, {}, 1),
            ("a wide CSV with decimal commas", wide, decimal_comma_options, None),
            ("a transposed CSV", wide.T, {}, None),
            ("a long CSV, 400 × 2,520", subset.stack().rename("close"), {}, 0.5),
            ("a table of ratios, 60,000 × 64", ratios, {}, None),
        ):
            frame.to_csv(path, **csv_options)
            yield compare_loading(
                workload, path, "pandas.read_csv", partial(pd.read_csv, **csv_options), target
            )

        wide.to_parquet(path := Path(directory) / "data.parquet")
        yield compare_loading("wide Parquet", path, "pandas.read_parquet", pd.read_parquet)

        subset.iloc[:, :100].to_excel(path := Path(directory) / "data.xlsx")
        yield compare_loading(
            "a workbook, 100 × 2,520", path, "pandas.read_excel", partial(pd.read_excel, engine="calamine")
        )

        yield _measure_directory_inspection(Path(directory) / "folder")

    if data_directory:
        yield compare_loading(
            "us_large, gzipped", data_directory / "us_large" / "prices.csv.gz", "pandas.read_csv", pd.read_csv
        )
        yield compare_loading(
            "sp500, gzipped", data_directory / "sp500" / "prices.csv.gz", "pandas.read_csv", pd.read_csv
        )


def _measure_directory_inspection(
    directory: Path, file_count: int = 3000, day_count: int = 1260
) -> BenchmarkResult:
    """Time the `inspect` command against a script that reads each file with pandas, both as complete processes."""
    directory.mkdir()
    for ticker, close in simulate_prices(file_count, day_count).items():
        fields = dict.fromkeys(["Open", "High", "Low", "Close", "Adj Close"], close)
        pd.DataFrame(fields).assign(Volume=1_000_000).to_csv(directory / f"{ticker}.csv")

    def measure_script(code: str, *arguments: str) -> float:
        command = [sys.executable, "-c", code, *arguments, str(directory)]
        return measure_call(
            lambda: subprocess.run(command, capture_output=True, check=True), budget_seconds=10
        )[0]

    inspect_seconds = measure_script(
        "from trendtui.tui.cli.main import run_console_script; run_console_script()", "inspect"
    )
    pandas_seconds = measure_script(
        "import sys, pathlib, pandas; [*map(pandas.read_csv, pathlib.Path(sys.argv[1]).iterdir())]"
    )
    workload = f"`inspect` on a folder of {file_count:,} files of {day_count:,} days"
    return BenchmarkResult(
        workload, inspect_seconds, "a loop of pandas.read_csv", pandas_seconds, 0.5, "simulated"
    )
