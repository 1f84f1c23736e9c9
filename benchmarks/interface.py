"""Times the app on a pseudo-terminal against an empty Textual app."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from tests.support.pseudo_terminal import TRENDTUI_EXECUTABLE, PseudoTerminal

from .datasets import PANEL_SHAPES, find_prices_file, write_simulated_market
from .processes import extract_baseline_release
from .timing import BenchmarkResult, measure_call

PEER = "empty Textual app"
_EMPTY_APP_SCRIPT = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    BINDINGS = [("left_square_bracket", "show(4)"), ("right_square_bracket", "show(5)"), ("q", "quit")]
    def compose(self): yield Static("Datasets", markup=False)
    def action_show(self, k): self.query_one(Static).update(f"· k={k}", layout=False)
Empty().run()
"""
_EMPTY_APP_COMMAND = [sys.executable, "-c", _EMPTY_APP_SCRIPT]
TERMINAL_SIZE = (160, 48)
LONG_TABLE_SHAPE = (20_000, 12)  # items × features
KEY_LATENCY_TARGET = "50 ms at the 95th percentile"
KEY_INTERVAL_SECONDS = 0.1
ANY_OUTPUT = "\x1b"  # every redraw contains an escape sequence
DOWN, UP, PAGE_DOWN = "\x1b[B", "\x1b[A", "\x1b[6~"
# Pairs of a key and the output that it is expected to produce.
K_STEPS = (("[", "k=4"), ("]", "k=5"))
VIEW_STEPS = (("v", "[items]"), ("v", "[weights]"), ("v", "[groups]"))
EXPLANATION_MARKER = "95% interval"  # appears once the features have been tested


@dataclass(frozen=True)
class BaselineTimings:
    """The timings of the empty app, in seconds."""

    startup_seconds: float
    key_latencies: Sequence[float]
    quit_seconds: float


def run_benchmarks(data_directory: Path | None) -> Iterator[BenchmarkResult]:
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        startup_seconds = np.median(
            [
                [
                    _measure_first_frame(command, directory)
                    for command in (_EMPTY_APP_COMMAND, [TRENDTUI_EXECUTABLE])
                ]
                for _ in range(7)
            ],
            axis=0,
        )
        with PseudoTerminal(_EMPTY_APP_COMMAND, directory, TERMINAL_SIZE) as terminal:
            terminal.wait_for_text("Datasets")
            baseline = BaselineTimings(
                startup_seconds[0], _measure_key_latencies(terminal, K_STEPS, 2), terminal.measure_quit_time()
            )
        yield BenchmarkResult("First frame", startup_seconds[1], PEER, baseline.startup_seconds, 1 / 1.5)
        seconds, _ = measure_call(
            lambda: subprocess.run([TRENDTUI_EXECUTABLE, "--help"], capture_output=True)
        )
        yield BenchmarkResult("`--help`", seconds, PEER, baseline.startup_seconds, 1 / 1.5)

        if prices_path := find_prices_file("sp500", data_directory):
            data_arguments = [str(prices_path), "--info", str(prices_path.with_name("info.csv"))]
        else:
            data_arguments = write_simulated_market(directory, *PANEL_SHAPES["sp500"])
        yield from measure_startup(data_arguments, directory, baseline)
        yield from measure_latency_during_fit(data_arguments, directory, baseline)
        yield from measure_constraint_change(data_arguments, directory, baseline)
        yield from measure_long_table_latency(directory, baseline)


def measure_startup(
    data_arguments: Sequence[str], directory: Path, baseline: BaselineTimings
) -> Iterator[BenchmarkResult]:
    """Time the launch until the validation result and the explanations appear, then a relaunch from the cache."""
    home_directory = Path(tempfile.mkdtemp(dir=directory))
    with PseudoTerminal([TRENDTUI_EXECUTABLE, *data_arguments], home_directory, TERMINAL_SIZE) as terminal:
        validation_seconds, explanation_seconds = map(
            terminal.wait_for_text, ("verdict:", EXPLANATION_MARKER)
        )
        terminal.wait_until_idle()
        idle_bytes = terminal.read_for_duration(2)
    yield BenchmarkResult(
        "Groups and their verdict, 443 stocks", validation_seconds, PEER, baseline.startup_seconds
    )
    yield BenchmarkResult(
        "Their explanations",
        explanation_seconds,
        PEER,
        baseline.startup_seconds,
        note=f"then {idle_bytes} bytes while idle",
    )
    with PseudoTerminal([TRENDTUI_EXECUTABLE, *data_arguments], home_directory, TERMINAL_SIZE) as terminal:
        yield BenchmarkResult(
            "Reopening, with every result",
            terminal.wait_for_text(EXPLANATION_MARKER),
            PEER,
            baseline.startup_seconds,
        )
    with PseudoTerminal(
        [TRENDTUI_EXECUTABLE, *data_arguments, "--use", "nmf:5"], home_directory, TERMINAL_SIZE
    ) as terminal:
        terminal.wait_for_text("verdict:")
        for key, expected_text in K_STEPS:
            terminal.measure_response_time(key, expected_text)
            terminal.wait_until_idle()
        yield _summarize_latencies(
            "Changing k after the sweep", _measure_key_latencies(terminal, K_STEPS, 4), baseline
        )


def measure_latency_during_fit(
    data_arguments: Sequence[str], directory: Path, baseline: BaselineTimings
) -> Iterator[BenchmarkResult]:
    """Time key presses, cancellation and quitting while the app is clustering."""
    slow_arguments = [*data_arguments, "--solver", "multiplicative", "--transform", "growth"]

    def measure_latencies(command: Sequence[str], arguments: Sequence[str]) -> list[float]:
        with _launch_app(arguments, directory, command) as terminal:
            terminal.wait_for_text("Finding the groups")  # keys are queued until the data has loaded
            return _measure_key_latencies(terminal, VIEW_STEPS, 3)

    commands = [TRENDTUI_EXECUTABLE], extract_baseline_release(directory / "released")
    for title, arguments in (
        ("from opening to the explanations", data_arguments),
        ("multiplicative solver", slow_arguments),
    ):
        rounds = [[measure_latencies(command, arguments) for command in commands] for _ in range(5)]
        latencies, released_latencies = (np.concatenate(runs).tolist() for runs in zip(*rounds, strict=True))
        yield (result := _summarize_latencies(f"A key while fitting, {title}", latencies, baseline))
        released_seconds = float(np.percentile(released_latencies, 95))
        yield BenchmarkResult(result.workload, result.seconds, "trendtui 0.3.0", released_seconds, 1 / 0.4)
    with _launch_app(slow_arguments, directory) as terminal:
        terminal.wait_for_text("by iteration")
        note = f"{terminal.read_for_duration(4) / 4000:.0f} kB/s while fitting"
        cancel_seconds = terminal.measure_response_time("\x1b", "stopped")
        yield BenchmarkResult(
            "Cancel in mid-fit", cancel_seconds, PEER, statistics.median(baseline.key_latencies), note=note
        )
        terminal.measure_response_time("g", "Finding the groups")
        yield BenchmarkResult("Quit in mid-fit", terminal.measure_quit_time(), PEER, baseline.quit_seconds)


def measure_constraint_change(
    data_arguments: Sequence[str], directory: Path, baseline: BaselineTimings
) -> Iterator[BenchmarkResult]:
    """Time the new trades after a key raises the turnover limit, and after one drops a trade, for 30 holdings."""
    tickers = pd.read_csv(data_arguments[-1]).iloc[:30, 0]
    holdings_path = directory / "holdings.csv"
    pd.DataFrame({"ticker": tickers, "value": 1000 * np.arange(1, 31)}).to_csv(holdings_path, index=False)
    with _launch_app(
        [*data_arguments, "--holdings", str(holdings_path), "--turnover", "0.05"], directory
    ) as terminal:
        terminal.wait_for_text(EXPLANATION_MARKER)
        terminal.wait_until_idle()
        terminal.measure_response_time("H", "of it comes from")
        latencies = []
        for percent in (10, 15, 20, 25, 30):
            terminal.wait_until_idle(0.3)
            latencies.append(terminal.measure_response_time("+", f"selling {percent}% "))
        edit_latencies = []
        for _ in range(5):
            terminal.wait_until_idle(0.3)
            edit_latencies.append(terminal.measure_response_time("X", "Your "))
    note = f"median of {len(latencies)}; worst {1000 * max(latencies):.0f} ms"
    workload = "New trades after a changed limit, 443 stocks"
    yield BenchmarkResult(
        workload, statistics.median(latencies), PEER, statistics.median(baseline.key_latencies), note=note
    )
    workload, note = "New figures after a dropped trade", f"worst {1000 * max(edit_latencies):.0f} ms"
    yield BenchmarkResult(
        workload,
        statistics.median(edit_latencies),
        PEER,
        statistics.median(baseline.key_latencies),
        note=note,
    )


def measure_long_table_latency(directory: Path, baseline: BaselineTimings) -> Iterator[BenchmarkResult]:
    """Time key presses on a simulated table with five clusters, all expanded."""
    rng, (item_count, feature_count) = np.random.default_rng(0), LONG_TABLE_SHAPE
    values = (
        rng.normal(size=LONG_TABLE_SHAPE) + 4 * np.eye(5, feature_count)[rng.integers(5, size=item_count)]
    )
    names = pd.Index([f"AC{number:05}" for number in range(item_count)], name="account")
    table_path = directory / "long.csv"
    pd.DataFrame(values.round(3), names).add_prefix("ratio ").to_csv(table_path)
    with _launch_app([str(table_path)], directory) as terminal:
        terminal.wait_for_text("verdict:", timeout=600)
        terminal.wait_until_idle(5)
        terminal.measure_response_time("u", "▾")
        terminal.wait_until_idle()
        navigation_steps = [(key, ANY_OUTPUT) for key in (DOWN, DOWN, PAGE_DOWN, UP, "n")]
        yield _summarize_latencies(
            f"Moving through {item_count:,} unfolded items",
            _measure_key_latencies(terminal, navigation_steps, 6),
            baseline,
        )
        yield _summarize_latencies(
            f"Changing k with {item_count:,} unfolded items",
            _measure_key_latencies(terminal, K_STEPS, 6),
            baseline,
        )


def _launch_app(
    arguments: Sequence[str], directory: Path, command: Sequence[str] = (TRENDTUI_EXECUTABLE,)
) -> PseudoTerminal:
    """Start the app in a new home directory, so that it has no cache or saved state."""
    return PseudoTerminal([*command, *arguments], Path(tempfile.mkdtemp(dir=directory)), TERMINAL_SIZE)


def _measure_first_frame(command: Sequence[str], home_directory: Path) -> float:
    with PseudoTerminal(command, home_directory, TERMINAL_SIZE) as terminal:
        return terminal.wait_for_text("Datasets")


def _measure_key_latencies(
    terminal: PseudoTerminal, steps: Sequence[tuple[str, str]], seconds: float
) -> list[float]:
    """Repeat `steps`, pairs of a key and its expected output, for `seconds`, and return each response time."""
    latencies, deadline = [], time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        for key, expected_text in steps:
            latencies.append(terminal.measure_response_time(key, expected_text))
            terminal.read_for_duration(KEY_INTERVAL_SECONDS)
    return latencies


def _summarize_latencies(
    workload: str, latencies: Sequence[float], baseline: BaselineTimings
) -> BenchmarkResult:
    median, worst = 1000 * np.percentile(latencies, [50, 100])
    note = f"95th percentile; median {median:.0f} ms, worst {worst:.0f} ms; target {KEY_LATENCY_TARGET}"
    seconds, peer_seconds = (
        float(np.percentile(sample, 95)) for sample in (latencies, baseline.key_latencies)
    )
    return BenchmarkResult(workload, seconds, PEER, peer_seconds, note=note)
