"""Measures the time and peak memory of subprocesses, and extracts the baseline release to compare with."""

import compileall
import io
import os
import subprocess
import sys
import tarfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

BASELINE_COMMIT = "7af3d23"  # release 0.3.0, which the key latency is compared with
# The command runs under a small launcher; otherwise the benchmark's memory would count toward its peak.
_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
try:
    subprocess.run(sys.argv[2:], stdout=subprocess.DEVNULL, check=True, timeout=float(sys.argv[1]))
    print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
except subprocess.TimeoutExpired:
    print("inf 0")
"""


class ProcessMeasurement(NamedTuple):
    seconds: float  # infinite after a timeout
    peak_memory_gib: float


def compile_bytecode(package_directory: Path) -> None:
    """Precompile the package, as pip does on installation, so that timings exclude compilation."""
    for subpackage in ("api", "engine", "tui", "samples"):
        if (package_directory / subpackage).is_dir():
            compileall.compile_dir(package_directory / subpackage, quiet=1)


def extract_baseline_release(output_directory: Path) -> list[str]:
    """Extract `BASELINE_COMMIT` from git into `output_directory`, and return the command that runs it."""
    git_command = ["git", "archive", "--prefix=trendtui/", BASELINE_COMMIT]
    archive_bytes = subprocess.run(
        git_command, cwd=Path(__file__).parents[1], capture_output=True, check=True
    ).stdout
    with tarfile.open(fileobj=io.BytesIO(archive_bytes)) as archive:
        archive.extractall(output_directory, filter="data")
    compile_bytecode(output_directory / "trendtui")
    script = (
        f"import sys; sys.path.insert(0, {str(output_directory)!r}); "
        "from trendtui.tui.cli.main import script; script()"  # the baseline release's entry point
    )
    return [sys.executable, "-c", script]


def measure_process(
    command: Sequence[str], *, timeout: float = 600, use_single_core: bool = False
) -> ProcessMeasurement:
    """Run `command`, and return its wall-clock time and peak memory. `timeout` is in seconds."""

    def pin_to_single_core() -> None:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    process = subprocess.run(
        [sys.executable, "-c", _LAUNCHER_SCRIPT, str(timeout), *command],
        capture_output=True,
        text=True,
        preexec_fn=pin_to_single_core if use_single_core else None,
    )
    if process.returncode:
        raise RuntimeError(process.stderr)
    seconds, memory = map(float, process.stdout.split())
    return ProcessMeasurement(seconds, memory / 2 ** (30 if sys.platform == "darwin" else 20))


def select_median_measurement(measurements: Sequence[ProcessMeasurement]) -> ProcessMeasurement:
    return sorted(measurements)[(len(measurements) - 1) // 2]
