"""Times every command and Python call on simulated data, at a typical size and at ten times that size."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import trendtui
from tests.support.pseudo_terminal import TRENDTUI_EXECUTABLE

from .datasets import write_simulated_market, write_simulated_table
from .processes import measure_process
from .timing import BenchmarkResult

DAY_COUNT, FEATURE_COUNT = 1260, 25
STOCK_COUNT, ROW_COUNT = 400, 3000
PEER = "a tenth of the items"  # each timing is compared with that of the smaller input

Timings = Iterator[tuple[str, float, str]]  # (workload, seconds, note)


def run_benchmarks(data_directory: Path | None) -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory:
        for measure_suite, item_count, item_noun in (
            (_measure_price_commands, STOCK_COUNT, "stocks"),
            (_measure_price_api, STOCK_COUNT, "stocks"),
            (_measure_table_commands, ROW_COUNT, "rows"),
            (_measure_table_api, ROW_COUNT, "rows"),
        ):
            small_timings, large_timings = (
                list(measure_suite(Path(tempfile.mkdtemp(dir=directory)), count))
                for count in (item_count, 10 * item_count)
            )
            for (workload, small_seconds, _), (_, seconds, note) in zip(
                small_timings, large_timings, strict=True
            ):
                yield BenchmarkResult(
                    f"{workload}, {10 * item_count:,} {item_noun}", seconds, PEER, small_seconds, note=note
                )
        small, large = (
            measure_process(
                [
                    TRENDTUI_EXECUTABLE,
                    "portfolio",
                    write_simulated_market(Path(directory), stock_count, DAY_COUNT)[0],
                ]
            )
            for stock_count in (2000, 20_000)
        )
        note = f"{large.peak_memory_gib:.2f} GiB"
        yield BenchmarkResult("`portfolio`, 20,000 stocks", large.seconds, PEER, small.seconds, 1 / 15, note)


def _write_holdings(output_directory: Path, info_path: str) -> str:
    tickers = pd.read_csv(info_path).iloc[:30, 0]
    pd.DataFrame({"ticker": tickers, "value": 10_000}).to_csv(output_directory / "holdings.csv", index=False)
    return str(output_directory / "holdings.csv")


def _write_multi_account_holdings(output_directory: Path, info_path: str) -> str:
    tickers, rng = pd.read_csv(info_path).iloc[:, 0], np.random.default_rng(0)
    rows = [
        (f"Account {account}", ticker, rng.integers(2_000, 40_000))
        for account in range(100)
        for ticker in rng.choice(tickers, 30, replace=False)
    ]
    pd.DataFrame(rows, columns=["Account", "Symbol", "Value"]).to_csv(
        output_directory / "accounts.csv", index=False
    )
    return str(output_directory / "accounts.csv")


def _measure_commands(command_lines: dict[str, list[str]]) -> Timings:
    for workload, arguments in command_lines.items():
        measurement = measure_process([TRENDTUI_EXECUTABLE, workload.split()[0], *arguments])
        yield f"`{workload}`", measurement.seconds, f"{measurement.peak_memory_gib:.2f} GiB"


def _measure_price_commands(directory: Path, stock_count: int) -> Timings:
    data_arguments = write_simulated_market(directory, stock_count, DAY_COUNT)
    archive_path = str(directory / "earlier.trendtui")
    holdings_arguments = [*data_arguments, "--holdings", _write_holdings(directory, data_arguments[-1])]
    return _measure_commands(
        {
            "cluster --save": [*data_arguments, "--to", "2024-09", "--save", archive_path],
            "explain": data_arguments,
            "portfolio": data_arguments,
            "portfolio --holdings": holdings_arguments,
            "portfolio --target-risk": [*holdings_arguments, "--target-risk", "15%"],
            "portfolio --by-account, 100 accounts": [
                *data_arguments,
                "--holdings",
                _write_multi_account_holdings(directory, data_arguments[-1]),
                "--by-account",
            ],
            "backtest --holdings": holdings_arguments,
            "misfits": data_arguments,
            "compare": [archive_path, *data_arguments],
            "report --holdings": [*holdings_arguments, "--out", str(directory / "report.html")],
        }
    )


def _measure_table_commands(directory: Path, row_count: int) -> Timings:
    table_path, later_path = (
        write_simulated_table(directory, count, FEATURE_COUNT)
        for count in (row_count, row_count + row_count // 50)
    )
    archive_path = str(directory / "earlier.trendtui")
    return _measure_commands(
        {
            "cluster --save": [table_path, "--save", archive_path],
            "explain": [table_path],
            "misfits": [table_path],
            "assign": [archive_path, later_path],
            "compare": [archive_path, later_path],
            "report": [table_path, "--out", str(directory / "report.html")],
        }
    )


def _measure_calls(calls: dict[str, Callable[[], object]]) -> Timings:
    for workload, call in calls.items():
        start = time.perf_counter()
        call()
        yield f"Python, `{workload}`", time.perf_counter() - start, ""


def _measure_price_api(directory: Path, stock_count: int) -> Timings:
    prices_path, _, info_path = write_simulated_market(directory, stock_count, DAY_COUNT)
    frame = pd.read_csv(prices_path, index_col=0, parse_dates=True)
    holdings_path = _write_holdings(directory, info_path)
    earlier = trendtui.analyze(frame.iloc[:-63], info=info_path)
    study = trendtui.analyze(frame, info=info_path)
    earlier.explain()  # imports torch before the timings start
    return _measure_calls(
        {
            "analyze": lambda: trendtui.analyze(frame, info=info_path),
            "explain": study.explain,
            "portfolio": study.portfolio,
            "portfolio(holdings)": lambda: study.portfolio(holdings=holdings_path),
            "backtest": study.backtest,
            "misfits": study.misfits,
            "assign": lambda: earlier.assign(frame),
            "compare": lambda: study.compare(earlier),
            "save": lambda: study.save(directory / "study.trendtui"),
            "load": lambda: trendtui.load(directory / "study.trendtui"),
        }
    )


def _measure_table_api(directory: Path, row_count: int) -> Timings:
    frame = pd.read_csv(write_simulated_table(directory, row_count, FEATURE_COUNT), index_col=0)
    earlier, study = trendtui.analyze(frame.iloc[: -row_count // 50]), trendtui.analyze(frame)
    return _measure_calls(
        {
            "analyze": lambda: trendtui.analyze(frame),
            "explain": study.explain,
            "misfits": study.misfits,
            "assign": lambda: earlier.assign(frame),
            "compare": lambda: study.compare(earlier),
        }
    )
